//! `plan` and `up`, and the options that describe a cluster.

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, value_parser};
use morpho_testbed::{Bytes, Testbed};

use super::{Global, Name, Output, blocks::read_report, plan_text::describe};
use crate::{
    blocks::BlockMap,
    cluster,
    data::inspect,
    error::{BadInput, refuse},
    interrupt::or_stop,
    job,
    names::{ClusterName, HdfsPath},
    plan::{self, Mode, Policy, Request, Tuning, observed::Observed},
    remote::Hosts,
};

/// Global, so that they may follow `run`'s job.
#[derive(Args, PartialEq, Default)]
#[command(next_help_heading = "Cluster options")]
pub struct ClusterOptions {
    /// How many workers, without the master [default: the file's, or one for each data host]
    #[arg(long, global = true, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    workers: Option<u32>,
    /// Pack the workers onto hosts, this many on each
    #[arg(long, global = true, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    guests_per_host: Option<u32>,
    /// a, b, or a type from the testbed file [default: the file's, or a]
    #[arg(long, global = true, value_name = "TYPE")]
    vm_type: Option<String>,
    /// Where guests go and what they read [default: morpho]
    #[arg(long, global = true)]
    mode: Option<Mode>,
    /// How workers are placed [default: locality in morpho mode, otherwise round-robin]
    #[arg(long, global = true)]
    policy: Option<Policy>,
    /// Seeds the policy's draws [default: 0]
    #[arg(long, global = true)]
    seed: Option<u64>,
    /// How Hadoop and its JVMs are set up [default: fast]
    #[arg(long, global = true)]
    tuning: Option<Tuning>,
    /// Each worker's scratch disk [default: enough to sort the input]
    #[arg(long, global = true, value_name = "SIZE")]
    scratch: Option<Bytes>,
}

const SMALLEST_SCRATCH: Bytes = Bytes::mib(256);

impl ClusterOptions {
    pub fn request(
        &self,
        global: &Global,
        testbed: &Testbed,
        name: ClusterName,
    ) -> Result<Request> {
        if self.scratch.is_some_and(|size| size < SMALLEST_SCRATCH) {
            refuse!("--scratch must be at least {SMALLEST_SCRATCH}");
        }
        let mode = self.mode.unwrap_or(Mode::Morpho);
        Ok(Request {
            guests_per_host: self.guests_per_host,
            workers: self.workers.or(testbed.cluster.workers),
            vm_type: self.vm_type.as_deref().unwrap_or(testbed.default_vm_type()).into(),
            policy: self.policy.unwrap_or(mode.default_policy()),
            seed: self.seed.unwrap_or(0),
            tuning: self.tuning.unwrap_or_default(),
            // QEMU's direct I/O needs a whole number of sectors.
            scratch: self.scratch.map(|size| Bytes::mib(size.whole_mib())),
            ..Request::new(name, &global.owner()?, mode)
        })
    }
}

/// The input on the command line, or else the one in the file.
pub fn input_path(given: Option<HdfsPath>, testbed: &Testbed) -> Result<Option<HdfsPath>> {
    let Some(text) = testbed.cluster.input.as_ref().filter(|_| given.is_none()) else {
        return Ok(given);
    };
    Ok(Some(text.parse().map_err(|reason| {
        BadInput(format!("`input` in the testbed file's [cluster]: {reason}"))
    })?))
}

#[derive(Args)]
pub struct UpArguments {
    #[command(flatten)]
    name: Name,
    /// The HDFS path that the workers should be near
    #[arg(long, value_name = "PATH")]
    input: Option<HdfsPath>,
    /// Or a saved `hdfs fsck` report of it, or - for standard input
    #[arg(long, value_name = "REPORT", conflicts_with = "input")]
    blocks: Option<PathBuf>,
    /// Accept a report that is cut off
    #[arg(long)]
    partial: bool,
    #[command(flatten)]
    cluster: ClusterOptions,
}

#[derive(Args)]
pub struct PlanArguments {
    /// Contact nothing, and take every host as empty
    #[arg(long, conflicts_with = "input")]
    offline: bool,
    #[command(flatten)]
    up: UpArguments,
}

impl UpArguments {
    async fn resolve(
        self,
        global: &Global,
        hosts: &Hosts,
        offline: bool,
    ) -> Result<(Request, Option<BlockMap>)> {
        let testbed = &hosts.testbed;
        let request = self.cluster.request(global, testbed, self.name.resolve(global)?)?;
        let report_in_file = testbed.cluster.blocks.as_ref().filter(|_| self.input.is_none());
        let map = match (self.blocks.as_ref().or(report_in_file), input_path(self.input, testbed)?)
        {
            (Some(report), _) => Some(read_report(report, self.partial).await?),
            (None, Some(path)) if !offline => Some(
                inspect::visible(&job::source(hosts, &path, request.mode).await?.namenode, &path)
                    .await?,
            ),
            _ => None,
        };
        Ok((request, map))
    }
}

pub async fn plan(global: &Global, PlanArguments { offline, up }: PlanArguments) -> Result<Output> {
    let hosts = global.hosts()?;
    let (request, map) = up.resolve(global, &hosts, offline).await?;
    let request = Request { compare: true, ..request };
    let plan = match offline {
        true => plan::plan(&hosts.testbed, &Observed::new(), map.as_ref(), &request)?,
        false => cluster::plan_live(&hosts, map.as_ref(), &request).await?,
    };
    let notes: String = plan.notes.iter().map(|note| format!("\n{note}")).collect();
    Output::new(&plan, describe(&plan) + &notes)
}

pub async fn up(global: &Global, arguments: UpArguments) -> Result<Output> {
    let hosts = global.hosts()?;
    let (request, map) = or_stop(arguments.resolve(global, &hosts, false)).await?;
    let plan = cluster::up_and_leave(&hosts, map.as_ref(), &request).await?.plan;
    let next = format!(
        "\nIt is up. Use it with `run --on {0}`, and remove it with `down --name {0}`.",
        plan.name
    );
    Output::new(&plan, describe(&plan) + &next)
}
