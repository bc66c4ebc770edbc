//! `predict`.

use std::{path::PathBuf, time::Duration};

use anyhow::Result;
use clap::{Args, value_parser};
use itertools::Itertools;
use morpho_testbed::{Bytes, Testbed};
use serde_json::json;

use super::{
    Global, Output, blocks::read_report, job::time, model, plan::block_map, settings::SettingsFile,
    stoppable,
};
use crate::{
    blocks::BlockMap,
    chart::number,
    error::{DoesNotFit, refuse},
    experiment::schedule::Dataset,
    interrupt::or_stop,
    model::{
        Model,
        predict::{Prediction, lay_out, plan_for},
        shape::Job,
        terms::Cause,
    },
    names::{ClusterName, HdfsPath},
    plan::{Request, options::ClusterOptions},
    progress::Ticker,
    stats::CONFIDENCE,
    table::{row, table},
};

#[derive(Args)]
pub struct Arguments {
    /// A file that `model fit` wrote
    #[arg(long, value_name = "MODEL")]
    model: PathBuf,
    /// One that the model was fitted on
    #[arg(long, value_name = "NAME")]
    workload: String,
    /// Of the input
    #[arg(long, required_unless_present_any = ["input", "blocks"])]
    size: Option<Bytes>,
    /// Of its blocks [default: the measured data's]
    #[arg(long, value_name = "SIZE")]
    block_size: Option<Bytes>,
    /// How many hosts hold its first replicas [default: as many as held the measured data's]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    data_hosts: Option<u32>,
    /// How many files it is in [default: as the measured data]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    files: Option<u32>,
    /// An input in HDFS, in place of one that is described
    #[arg(long, value_name = "PATH")]
    input: Option<HdfsPath>,
    /// Or a saved `hdfs fsck` report of it
    #[arg(long, value_name = "REPORT", conflicts_with = "input")]
    blocks: Option<PathBuf>,
    /// How many reduce tasks [default: the cluster's reduce slots]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    reducers: Option<u32>,
    #[command(flatten)]
    settings: SettingsFile,
    /// Compare these numbers of workers, with commas [default with --deadline: all that fit]
    #[arg(long, value_name = "N", value_delimiter = ',', value_parser = value_parser!(u32).range(1..), conflicts_with = "workers")]
    sweep_workers: Vec<u32>,
    /// Compare these VM types [default with --deadline: those that were measured]
    #[arg(long, value_name = "TYPE", value_delimiter = ',', conflicts_with = "vm_type")]
    sweep_vm_types: Vec<String>,
    /// Recommend the fewest vCPUs with which the whole run very likely takes no longer
    #[arg(long, value_name = "TIME", value_parser = time)]
    deadline: Option<Duration>,
    #[command(flatten)]
    cluster: ClusterOptions,
}

pub async fn run(global: &Global, arguments: Arguments) -> Result<Output> {
    let model = model::read(&arguments.model)?;
    let like = model.workload(&arguments.workload)?.data;
    let testbed = if global.testbed.is_some() { global.testbed()? } else { model.testbed.clone() };
    let request =
        arguments.cluster.request(&testbed, ClusterName::for_owner("job", ""), "model")?;
    let input = match (&arguments.blocks, &arguments.input) {
        (Some(report), _) => Some(or_stop(read_report(report, false)).await?),
        (_, Some(path)) => Some(or_stop(block_map(&global.hosts()?, path, request.mode)).await?),
        (None, None) => None,
    };
    if input.is_some()
        && (arguments.size.or(arguments.block_size).is_some()
            || arguments.files.or(arguments.data_hosts).is_some())
    {
        tracing::warn!("going by the input as it is, and not by the options that describe one");
    }
    stoppable(move || {
        let (input, size, block_size) = match input {
            Some(input) => {
                let (size, block_size) = (input.size(), input.largest_block());
                (input, size, block_size)
            }
            None => {
                let data = Dataset {
                    size: arguments.size.unwrap_or_default(),
                    block_size: arguments.block_size.unwrap_or(like.block_size),
                    hosts: arguments.data_hosts.or(like.hosts),
                    files: arguments.files.or(like.files),
                    ..like
                };
                (lay_out(&testbed, &data)?, data.size, data.block_size)
            }
        };
        let (workload, reducers, settings) =
            (&arguments.workload, arguments.reducers, &arguments.settings.read()?);
        let job = Job { workload, input: &input, size, block_size, reducers, settings };
        Question { model: &model, testbed: &testbed, job, request }.answer(&arguments)
    })
    .await
}

struct Question<'a> {
    model: &'a Model,
    testbed: &'a Testbed,
    job: Job<'a>,
    request: Request,
}

impl Question<'_> {
    fn predict(&self, request: &Request) -> Result<Prediction> {
        let plan = plan_for(self.testbed, self.job.input, request)?;
        self.model.predict(&self.model.shape(self.job, self.testbed, &plan), CONFIDENCE)
    }

    fn answer(&self, arguments: &Arguments) -> Result<Output> {
        let all = self.sweep(arguments)?;
        let vcpus = |it: &Prediction| {
            self.testbed.vm_type(&it.vm_type).map_or(0, |kind| kind.vcpus as usize * it.workers)
        };
        let deadline = arguments.deadline.map(|it| it.as_secs_f64());
        let in_time = all
            .iter()
            .filter(|it| deadline.is_some_and(|deadline| it.total_interval[1] <= deadline));
        let recommended = in_time.min_by(|a, b| {
            vcpus(a).cmp(&vcpus(b)).then(a.total_seconds.total_cmp(&b.total_seconds))
        });
        let fastest = all.iter().min_by(|a, b| a.total_seconds.total_cmp(&b.total_seconds));
        let Some(chosen) = recommended.or(fastest) else {
            refuse!("there is no cluster to predict for")
        };

        let (mut json, mut parts) = (json!(chosen), Vec::new());
        if all.len() > 1 {
            json["sweep"] = json!(all);
            parts.push(compare("cluster", all.iter().map(|it| (name(it), it))));
        }
        match recommended {
            Some(it) => {
                parts.push(format!("The smallest that meets the deadline is {}.", name(it)))
            }
            None if all.len() > 1 => parts.push(format!("The fastest is {}.", name(chosen))),
            None => {}
        }
        parts.push(describe(self.job.workload, chosen));
        if let Some((hdfs, text)) = self.hdfs(self.job.input) {
            json["hdfs"] = hdfs;
            parts.push(text);
        }
        deadline.iter().for_each(|_| json["meets_deadline"] = recommended.is_some().into());
        let output = Output::new(&json, parts.join("\n\n"))?;
        Ok(match deadline.filter(|_| recommended.is_none()) {
            Some(deadline) => {
                let surest = all.iter().map(|it| it.total_interval[1]).fold(f64::MAX, f64::min);
                let refusal = format!(
                    "no cluster is sure to end within {deadline} s; allow {} s",
                    surest.ceil()
                );
                output.failing(&refusal, 3)
            }
            None => output,
        })
    }

    fn sweep(&self, arguments: &Arguments) -> Result<Vec<Prediction>> {
        let (request, has_deadline) = (&self.request, arguments.deadline.is_some());
        let measured = self.model.workload(self.job.workload)?.measured.get("--vm-type");
        let types: Vec<_> = match (&arguments.sweep_vm_types[..], measured) {
            ([], Some(measured)) if has_deadline && arguments.cluster.vm_type.is_none() => {
                measured.iter().collect()
            }
            ([], _) => vec![&request.vm_type],
            (given, _) => given.iter().unique().collect(),
        };
        let counts: Vec<_> = match &arguments.sweep_workers[..] {
            // Past 16, one more worker changes less than the interval's width.
            [] if has_deadline && arguments.cluster.workers.is_none() => {
                std::iter::successors(Some(1_u32), |it| it.checked_add((it / 8).max(1)))
                    .map(Some)
                    .collect()
            }
            [] => vec![request.workers],
            given => given.iter().copied().sorted().dedup().map(Some).collect(),
        };
        let (mut all, mut refusal, ticker) = (Vec::new(), None, Ticker::new("predicting"));
        for vm_type in types {
            for &workers in &counts {
                ticker.show(|| format!("{} clusters so far", all.len()));
                match self.predict(&Request {
                    workers,
                    vm_type: vm_type.clone(),
                    ..request.clone()
                }) {
                    Ok(prediction) => all.push(prediction),
                    Err(error) if error.is::<DoesNotFit>() => {
                        if !arguments.sweep_workers.is_empty() {
                            tracing::warn!(
                                "{} or more workers of type {vm_type} do not fit",
                                workers.unwrap_or(1)
                            );
                        }
                        refusal = Some(error);
                        break;
                    }
                    Err(error) => return Err(error),
                }
            }
        }
        refusal.filter(|_| all.is_empty()).map_or(Ok(all), Err)
    }

    fn hdfs(&self, input: &BlockMap) -> Option<(serde_json::Value, String)> {
        let (hdfs, files, blocks) = (self.model.hdfs?, input.files.len(), input.blocks().count());
        let heap = Bytes(hdfs.heap_bytes(files as f64, blocks as f64) as u64);
        let seconds = hdfs.read_seconds(files as f64, blocks as f64, input.size().0 as f64);
        let text = format!(
            "A NameNode with just these {files} files and {blocks} blocks would hold {heap} (measured with up to {} files).\n\
             One client would read them from the page cache in {} s.",
            hdfs.most_files,
            number(seconds)
        );
        Some((
            json!({"namenode_bytes": heap, "read_seconds": seconds, "most_files_measured": hdfs.most_files}),
            text,
        ))
    }
}

fn name(it: &Prediction) -> String {
    format!("{} of type {}", it.workers, it.vm_type)
}

fn range([low, high]: [f64; 2]) -> String {
    format!("{low:.1} to {high:.1}")
}

pub fn compare<'a>(kind: &str, all: impl Iterator<Item = (String, &'a Prediction)>) -> String {
    let rows = all.map(|(name, it)| {
        let [job, total] = [it.job_seconds, it.total_seconds].map(|it| format!("{it:.1}"));
        let mark = if it.outside.is_empty() { "" } else { "outside the measured" };
        row![
            name,
            job,
            range(it.interval),
            total,
            range(it.total_interval),
            it.bottleneck.cause,
            mark
        ]
    });
    let heading = row![
        kind,
        "predicted job, s",
        "95% interval",
        "whole run, s",
        "95% interval",
        "bottleneck"
    ];
    table([heading].into_iter().chain(rows))
}

fn describe(workload: &str, it: &Prediction) -> String {
    let rows =
        it.phases.iter().map(|it| row![it.phase, format!("{:.1}", it.seconds), range(it.interval)]);
    let cause = match it.bottleneck.cause {
        Cause::StartUp => "starting JVMs and tasks",
        Cause::Cpu => "the tasks' computing",
        Cause::SharedCores => "waiting for cores that guests share",
        Cause::Disk => "the disks",
        Cause::Network => "the network",
    };
    let outside: String = it.outside.iter().map(|it| format!("\n- {it}")).collect();
    let warning = "\n\nThis lies outside what was measured, so the intervals may not hold:";
    format!(
        "Predicted: {workload} on {} workers of type {} takes {:.1} s (95% interval {}), and the whole run {:.1} s ({}).\n\
         The bottleneck is {cause}: {:.0}% of the job, and most in the {} phase.\n\n{}{}{outside}",
        it.workers,
        it.vm_type,
        it.job_seconds,
        range(it.interval),
        it.total_seconds,
        range(it.total_interval),
        it.bottleneck.share * 100.0,
        it.bottleneck.phase,
        table([row!["phase", "seconds", "95% interval"]].into_iter().chain(rows)),
        if outside.is_empty() { "" } else { warning },
    )
}
