//! A campaign's folder. It holds all that its report is made from, and only ever gains files.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{BufReader, Read, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    blocks::BlockMap,
    counters::Samples,
    error::{BadInput, refuse},
    experiment::{Experiment, schedule::Dataset},
    hadoop::Files,
    local,
    plan::Plan,
    trial::{
        digest::Digest,
        record::{Allocation, Record},
    },
};

const FORMAT: u32 = 1;
/// Its presence makes the folder a bundle.
pub const MANIFEST: &str = "bundle.json";
/// With the command line's overrides, and its jars in the bundle.
pub const EXPERIMENT: &str = "experiment.toml";
const RECORD: &str = "trial.json";

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    format: u32,
    /// Names the campaign's cluster and output on the testbed.
    pub id: String,
}

pub struct Bundle {
    pub folder: PathBuf,
    pub id: String,
    pub experiment: Experiment,
}

#[derive(Serialize, Deserialize)]
pub struct KnownDataset {
    /// Where they lay in the first HDFS.
    pub blocks: BlockMap,
    /// By workload.
    pub digests: BTreeMap<String, Digest>,
}

/// The bulky part of a trial that ran.
pub struct Details {
    pub plan: Plan,
    pub samples: Samples,
    /// As Hadoop wrote them, one after the other.
    pub histories: String,
}

impl Bundle {
    pub fn open(folder: &Path) -> Result<Self> {
        let shown = folder.display();
        if !folder.join(MANIFEST).exists() {
            refuse!(
                "{shown} has no {MANIFEST}; give the folder that `morpho-orch bench --out` wrote"
            );
        }
        let Manifest { format, id } = read_json(&folder.join(MANIFEST))?;
        if format > FORMAT {
            refuse!("a newer morpho-orch wrote {shown}, in format {format}; upgrade this one");
        }
        let file = folder.join(EXPERIMENT);
        let experiment =
            Experiment::parse(&local::read(&file)?, &file.display().to_string(), |_| ())?;
        Ok(Self { folder: folder.into(), id, experiment })
    }

    /// Starts a bundle, or opens the one of the same experiment. That may get more or fewer repeats,
    /// and more variants.
    pub fn start_or_resume(folder: &Path, experiment: &Experiment) -> Result<Self> {
        let (shown, mut stored, mut jars) = (folder.display(), experiment.clone(), Vec::new());
        for (name, jar) in &mut stored.jars {
            let unreadable =
                |error| BadInput(format!("cannot read the jar {}: {error}", jar.file.display()));
            let content = fs::read(&jar.file).map_err(unreadable)?;
            jar.file = format!("jars/{name}.jar").into();
            jars.push((folder.join(&jar.file), content));
        }
        let id = if folder.join(MANIFEST).exists() {
            let old = Self::open(folder)?;
            let same_jars =
                jars.iter().all(|(file, content)| fs::read(file).is_ok_and(|it| it == *content));
            let mut grown = Experiment { repeats: stored.repeats, ..old.experiment };
            grown.variants.extend(stored.variants.iter().skip(grown.variants.len()).cloned());
            if grown != stored || !same_jars {
                refuse!(
                    "{shown} holds another experiment; choose another --out, or resume that one with {shown}/{EXPERIMENT}"
                );
            }
            old.id
        } else if folder.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
            refuse!("{shown} is not empty, and holds no campaign; choose another --out");
        } else {
            jars.iter().try_for_each(|(file, content)| local::write(file, content))?;
            local::random_id()
        };
        local::replace(&folder.join(EXPERIMENT), toml::to_string(&stored)?)?;
        write_json(&folder.join(MANIFEST), &Manifest { format: FORMAT, id: id.clone() })?;
        Ok(Self { folder: folder.into(), id, experiment: stored })
    }

    pub fn allocation_file(&self, allocation: &str, name: &str) -> PathBuf {
        self.folder.join("allocations").join(allocation).join(name)
    }

    pub fn allocation(&self, id: &str) -> Result<Allocation> {
        read_json(&self.allocation_file(id, "allocation.json"))
    }

    pub fn dataset_file(&self, allocation: &str, dataset: &Dataset) -> PathBuf {
        self.allocation_file(allocation, &format!("{}.json", dataset.name()))
    }

    pub fn probe_file(&self, allocation: &str) -> PathBuf {
        self.allocation_file(allocation, "hdfs-probe.json")
    }

    pub fn blocks(&self, allocation: &str, dataset: &Dataset) -> Result<BlockMap> {
        read_json(&self.dataset_file(allocation, dataset)).map(|it: KnownDataset| it.blocks)
    }

    pub fn add_allocation(&self, allocation: &Allocation) -> Result<()> {
        write_json(&self.allocation_file(&allocation.id, "allocation.json"), allocation)
    }

    fn trial_file(&self, id: &str, name: &str) -> PathBuf {
        self.folder.join("trials").join(id).join(name)
    }

    /// Oldest first.
    pub fn records(&self) -> Result<Vec<Record>> {
        let folders = self.folder.join("trials").read_dir().into_iter().flatten();
        let mut files =
            folders.map(|it| Ok(it?.path().join(RECORD))).collect::<Result<Vec<_>>>()?;
        files.retain(|file| file.exists());
        files.sort();
        files.iter().map(|file| read_json(file)).collect()
    }

    /// `settings` is the job client's configuration folder.
    pub fn add_details(&self, id: &str, details: &Details, settings: &Files) -> Result<()> {
        write_json(&self.trial_file(id, "plan.json"), &details.plan)?;
        for (name, text) in settings {
            local::write(&self.trial_file(id, "settings").join(name), text)?;
        }
        write_packed(
            &self.trial_file(id, "samples.json.gz"),
            &serde_json::to_vec(&details.samples)?,
        )?;
        write_packed(&self.trial_file(id, "history.jhist.gz"), details.histories.as_bytes())
    }

    /// Comes last: a trial without its record was cut short, and counts for nothing.
    pub fn add_record(&self, record: &Record) -> Result<()> {
        write_json(&self.trial_file(&record.id, RECORD), record)
    }

    /// The samples are by far the most to read.
    pub fn details(&self, id: &str, with_samples: bool) -> Result<Details> {
        let samples = || {
            serde_json::from_str(&read_packed(&self.trial_file(id, "samples.json.gz"))?)
                .with_context(|| format!("reading the samples of {id}"))
        };
        Ok(Details {
            plan: read_json(&self.trial_file(id, "plan.json"))?,
            samples: with_samples.then(samples).transpose()?.unwrap_or_default(),
            histories: read_packed(&self.trial_file(id, "history.jhist.gz"))?,
        })
    }
}

pub fn read_json<T: DeserializeOwned>(file: &Path) -> Result<T> {
    serde_json::from_str(&local::read(file)?).with_context(|| format!("reading {}", file.display()))
}

pub fn write_json(file: &Path, value: &impl Serialize) -> Result<()> {
    local::replace(file, serde_json::to_string_pretty(value)?)
}

fn write_packed(file: &Path, content: &[u8]) -> Result<()> {
    let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
    packed.write_all(content)?;
    local::replace(file, packed.finish()?)
}

fn read_packed(file: &Path) -> Result<String> {
    let mut text = String::new();
    (File::open(file).and_then(|it| GzDecoder::new(BufReader::new(it)).read_to_string(&mut text)))
        .with_context(|| format!("reading {}", file.display()))?;
    Ok(text)
}
