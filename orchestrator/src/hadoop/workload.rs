//! The jobs that users run, and the client command for each.

use std::{
    path::{Path, PathBuf},
    slice,
};

use itertools::Itertools;
use morpho_testbed::{Bytes, Testbed};
use serde::{Deserialize, Serialize};

use super::{
    Files, guests,
    settings::Settings,
    step::{Emits, Jar, Location, Reads, Step, shipped_as},
};
use crate::{
    blocks::BlockMap,
    names::HdfsPath,
    placement::{
        Layout,
        tasks::{self, Reader},
    },
    plan::{Mode, Plan},
};

pub const REDUCERS: &str = "mapreduce.job.reduces";
pub const STREAMING_CLASS: &str = "org.apache.hadoop.streaming.HadoopStreaming";

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase", deny_unknown_fields)]
pub enum Workload {
    WordCount,
    Sort,
    TeraSort,
    /// TestDFSIO's read test.
    Dfsio,
    Grep {
        pattern: String,
    },
    Jar {
        file: PathBuf,
        class: Option<String>,
        #[serde(default)]
        arguments: Vec<String>,
    },
    /// Commands that read and write lines.
    Streaming {
        mapper: String,
        combiner: Option<String>,
        reducer: Option<String>,
        /// Each task has them in its folder.
        #[serde(default)]
        files: Vec<PathBuf>,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    pub workload: Workload,
    pub input: HdfsPath,
    pub output: HdfsPath,
    /// By default, the cluster's reduce slots.
    pub reducers: Option<u32>,
    pub settings: Settings,
    /// Whether the external HDFS is known to have the same input. Checking that warms its caches.
    pub is_mirrored: bool,
}

impl Workload {
    pub fn name(&self) -> &'static str {
        match self {
            Self::WordCount => "wordcount",
            Self::Sort => "sort",
            Self::TeraSort => "terasort",
            Self::Dfsio => "dfsio",
            Self::Grep { .. } => "grep",
            Self::Jar { .. } => "jar",
            Self::Streaming { .. } => "streaming",
        }
    }

    /// Those on the controller that it needs.
    pub fn files(&self) -> &[PathBuf] {
        match self {
            Self::Jar { file, .. } => slice::from_ref(file),
            Self::Streaming { files, .. } => files,
            _ => &[],
        }
    }

    pub fn move_files(&mut self, to: impl Fn(&Path) -> PathBuf) {
        match self {
            Self::Jar { file, .. } => *file = to(file),
            Self::Streaming { files, .. } => files.iter_mut().for_each(|file| *file = to(file)),
            _ => {}
        }
    }

    /// The settings that its tasks would find, with `given` on top.
    pub fn task_settings(
        &self,
        plan: &Plan,
        (size, largest_block): (Bytes, Bytes),
        given: Settings,
    ) -> Settings {
        let step = Step {
            name: "job",
            jar: self.jar(),
            class: None,
            arguments: Vec::new(),
            settings: given,
            reads: Some(Reads { size, largest_block, emits: self.emits() }),
            files: Files::new(),
        };
        guests::task_settings(plan, &step)
    }

    fn jar(&self) -> Jar {
        match self {
            Self::WordCount | Self::Sort | Self::TeraSort | Self::Grep { .. } => Jar::Examples,
            Self::Dfsio => Jar::Tests,
            Self::Jar { file, .. } => Jar::Local(file.clone()),
            Self::Streaming { files, .. } => Jar::Streaming(files.clone()),
        }
    }

    fn emits(&self) -> Emits {
        match self {
            Self::WordCount | Self::Grep { .. } | Self::Dfsio => Emits::Little,
            Self::Sort | Self::TeraSort => Emits::All,
            Self::Jar { .. } | Self::Streaming { .. } => Emits::Unknown,
        }
    }
}

impl Job {
    /// The step that reads `input` and writes `output`, which stand in for the user's paths.
    pub fn step(
        &self,
        testbed: &Testbed,
        plan: &Plan,
        (input, blocks): (&Location, &BlockMap),
        output: &Location,
    ) -> Step {
        // Sort goes by its own option, whatever the setting says.
        let reducers = (self.settings.get(REDUCERS).map(|it| it.trim().to_string()))
            .unwrap_or_else(|| self.reducers.unwrap_or(plan.total_reduce_slots()).to_string());
        let mut settings = Settings::default().set(REDUCERS, &reducers);
        if !plan.mode.is_external() {
            // Raised after the job. HDFS then keeps the second replica in the writer's rack, as in
            // the paper, where a write of three replicas would send two to another rack.
            // Only the client has this variable: a job's own files must outlive a DataNode.
            settings = settings.set("dfs.replication", "${env.MORPHO_REPLICATION-1}");
        }
        let mut files = Files::new();
        if plan.rotate {
            // A reducer would keep a worker at work that has been replaced.
            settings = settings.set("mapreduce.job.reduce.slowstart.completedmaps", 1);
        } else if plan.mode == Mode::Morpho {
            settings = settings.set("fs.hdfs.impl", "morpho.PlannedFileSystem");
            files.push(("readers.tsv".into(), readers(testbed, plan, blocks)));
        }
        let paths = vec![input.glob(), output.uri()];
        let example = |class| Some(format!("org.apache.hadoop.examples.{class}"));
        let (class, arguments) = match &self.workload {
            Workload::WordCount => (example("WordCount"), paths),
            Workload::Sort => (example("Sort"), [paths, vec!["-r".into(), reducers]].concat()),
            Workload::TeraSort => {
                // Its own scheduler would cut each split's locations down to one host.
                settings = settings.set("mapreduce.terasort.use.terascheduler", false);
                (example("terasort.TeraSort"), paths)
            }
            Workload::Dfsio => (Some("morpho.DfsioRead".into()), paths),
            Workload::Grep { pattern } => {
                // Grep passes data between its two jobs through the user's home folder.
                settings = settings.set("dfs.user.home.dir.prefix", output.path.parent());
                // Hadoop would take a leading dash for one of its options.
                let escape = if pattern.starts_with('-') { r"\" } else { "" };
                (example("Grep"), [paths, vec![format!("{escape}{pattern}")]].concat())
            }
            Workload::Jar { class, arguments, .. } => {
                (class.clone(), with_paths(arguments, &paths[0], &paths[1]))
            }
            Workload::Streaming { mapper, combiner, reducer, files } => {
                let shipped = files.iter().map(|it| shipped_as(it)).join(",");
                let options = [
                    ("-files", Some(&shipped).filter(|it| !it.is_empty())),
                    ("-input", Some(&paths[0])),
                    ("-output", Some(&paths[1])),
                    ("-mapper", Some(mapper)),
                    ("-combiner", combiner.as_ref()),
                    ("-reducer", reducer.as_ref()),
                ];
                let given = options
                    .into_iter()
                    .filter_map(|(name, value)| Some([name.into(), value?.clone()]));
                (Some(STREAMING_CLASS.into()), given.flatten().collect())
            }
        };
        Step {
            name: "job",
            jar: self.workload.jar(),
            class,
            arguments,
            settings: settings.overridden_by(&self.settings),
            reads: Some(Reads::of(blocks, self.workload.emits())),
            files,
        }
    }
}

/// The list that `PlannedFileSystem` adds to the input's locations. A worker takes tasks that name
/// it before those that name its host, so it reads its local blocks first. What an idle worker
/// then takes from another was not local in any case.
fn readers(testbed: &Testbed, plan: &Plan, input: &BlockMap) -> String {
    let (workers, hosts): (Vec<_>, Vec<_>) = plan.worker_hosts(testbed).unzip();
    let mut readers = tasks::assign(&Layout::new(testbed, Some(input)), input, &hosts).into_iter();
    let mut text = String::new();
    for file in &input.files {
        let mut offset = 0;
        for (block, Reader { worker, local }) in file.blocks.iter().zip(&mut readers) {
            let name = if local {
                workers[worker].hostname()
            } else {
                testbed.hosts[hosts[worker]].address.to_string()
            };
            // Java would take it for the end of a line.
            if !file.path.as_str().contains('\r') {
                text += &format!("{name}\t{offset}\t{}\n", file.path);
            }
            offset += block.size.0;
        }
    }
    text
}

fn with_paths(arguments: &[String], input: &str, output: &str) -> Vec<String> {
    if !arguments.iter().any(|it| it.contains("{input}") || it.contains("{output}")) {
        return [arguments, &[input.into(), output.into()]].concat();
    }
    // The output is our own plain path, so it cannot bring in another placeholder.
    arguments.iter().map(|it| it.replace("{output}", output).replace("{input}", input)).collect()
}

#[cfg(test)]
mod tests {
    use super::with_paths;

    #[test]
    fn paths_replace_placeholders_or_else_are_appended() {
        let fill = |arguments: &[&str]| {
            with_paths(&arguments.iter().map(|it| it.to_string()).collect::<Vec<_>>(), "IN", "OUT")
        };
        assert_eq!(fill(&["-x"]), ["-x", "IN", "OUT"]);
        assert_eq!(fill(&["--to={output}", "{input}"]), ["--to=OUT", "IN"]);
        assert_eq!(fill(&["{input}"]), ["IN"]);
    }
}
