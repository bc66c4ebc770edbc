//! `plan`, `up` and `resize`.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::Result;
use clap::{Args, value_parser};
use morpho_testbed::Testbed;

use super::{
    Global, Name, Output, blocks::read_report, job::Deadline, model, plan_text::describe, predict,
    settings::SettingsFile,
};
use crate::{
    blocks::BlockMap,
    cluster::{self, Cluster},
    data::inspect,
    error::{BadInput, refuse},
    experiment::settings,
    interrupt::or_stop,
    job,
    model::shape::Job,
    names::HdfsPath,
    plan::{self, Mode, Request, observed::Observed, options::ClusterOptions},
    remote::Hosts,
    stats::CONFIDENCE,
};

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
    settings: SettingsFile,
    #[command(flatten)]
    cluster: ClusterOptions,
}

#[derive(Args)]
pub struct PlanArguments {
    /// Contact nothing, and take every host as empty
    #[arg(long, conflicts_with = "input")]
    offline: bool,
    /// Also show how long each of this model's workloads would take on the input
    #[arg(long, value_name = "MODEL")]
    model: Option<PathBuf>,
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
        let request =
            self.cluster.request(testbed, self.name.resolve(global)?, &global.owner()?)?;
        let settings = self.settings.read()?;
        let request = Request { reducers: settings::reducers(&settings), settings, ..request };
        let report_in_file = testbed.cluster.blocks.as_ref().filter(|_| self.input.is_none());
        let map = match (self.blocks.as_ref().or(report_in_file), input_path(self.input, testbed)?)
        {
            (Some(report), _) => Some(read_report(report, self.partial).await?),
            (None, Some(path)) if !offline => Some(block_map(hosts, &path, request.mode).await?),
            _ => None,
        };
        Ok((request, map))
    }
}

pub async fn plan(
    global: &Global,
    PlanArguments { offline, model, up }: PlanArguments,
) -> Result<Output> {
    let (hosts, model) = (global.hosts()?, model.as_deref().map(model::read).transpose()?);
    let (request, map) = up.resolve(global, &hosts, offline).await?;
    let request = Request { compare: true, ..request };
    let plan = match offline {
        true => plan::plan(&hosts.testbed, &Observed::new(), map.as_ref(), &request)?,
        false => cluster::plan_live(&hosts, map.as_ref(), &request).await?,
    };
    let notes: String = plan.notes.iter().map(|note| format!("\n{note}")).collect();
    let Some(model) = model else { return Output::new(&plan, describe(&plan) + &notes) };
    let Some(input) = &map else {
        refuse!(
            "--model needs to know the input; give --input or --blocks, or ask `predict` by --size"
        );
    };
    let (size, block_size) = (input.size(), input.largest_block());
    let expect = |workload: &String| {
        let job =
            Job { workload, input, size, block_size, reducers: None, settings: &plan.settings };
        Ok((workload.clone(), model.predict(&model.shape(job, &hosts.testbed, &plan), CONFIDENCE)?))
    };
    let expected = model.workloads.keys().map(expect).collect::<Result<BTreeMap<_, _>>>()?;
    let rows = predict::compare("workload", expected.iter().map(|(name, it)| (name.clone(), it)));
    let mut json = serde_json::to_value(&plan)?;
    json["expected"] = serde_json::to_value(&expected)?;
    Output::new(&json, format!("{}\n{rows}\n{notes}", describe(&plan)))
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

pub async fn block_map(hosts: &Hosts, path: &HdfsPath, mode: Mode) -> Result<BlockMap> {
    inspect::visible(&job::source(hosts, path, mode).await?.namenode, path).await
}

#[derive(Args)]
pub struct ResizeArguments {
    #[command(flatten)]
    name: Name,
    /// How many workers it should have, without the master
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    workers: u32,
    /// The HDFS path that the workers should be near [default: the cluster's]
    #[arg(long, value_name = "PATH")]
    input: Option<HdfsPath>,
    #[command(flatten)]
    deadline: Deadline,
}

pub async fn resize(global: &Global, arguments: ResizeArguments) -> Result<Output> {
    let (hosts, name) = (global.hosts()?, arguments.name.resolve(global)?);
    let (task, mut cluster) = Cluster::take(&hosts, &name, &global.owner()?).await?;
    let mode = cluster.plan.mode;
    let resize = async {
        let input = match (&arguments.input, &cluster.plan.input) {
            (Some(path), _) => Some(or_stop(block_map(&hosts, path, mode)).await?),
            (None, Some(path)) => match or_stop(block_map(&hosts, path, mode)).await {
                Err(error) if error.is::<BadInput>() => {
                    tracing::warn!("there is no data to go by: {error:#}");
                    None
                }
                map => Some(map?),
            },
            (None, None) => None,
        };
        cluster.resize(&task, arguments.workers, input.as_ref(), arguments.deadline.get()).await
    };
    task.lease.during(Box::pin(resize)).await?;
    Output::new(&cluster.plan, describe(&cluster.plan))
}
