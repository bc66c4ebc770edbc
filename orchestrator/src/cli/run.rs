//! `run`, and `store` for an output that a run could not store.

use anyhow::Result;
use clap::Args;

use super::{
    Global, Name, Output, compare,
    job::{Deadline, JobArguments},
    plan::input_path,
    settings::fill_in,
};
use crate::{
    cluster::Cluster,
    error::refuse,
    hadoop::workload::Job,
    interrupt::or_stop,
    job::{self, Target},
    names::{ClusterName, HdfsPath},
    plan::{Request, options::ClusterOptions},
    task,
};

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    job: JobArguments,
    /// Use this cluster, which is up, and leave it up
    #[arg(long, global = true, value_name = "NAME")]
    on: Option<ClusterName>,
    #[command(flatten)]
    cluster: ClusterOptions,
}

pub async fn run(global: &Global, arguments: Arguments) -> Result<Output> {
    let (hosts, given) = (global.hosts()?, arguments.job);
    let (output, deadline) = (given.output()?, given.deadline.get());
    let Some(input) = input_path(given.input.clone(), &hosts.testbed)? else {
        refuse!("a job needs --input PATH and --output PATH");
    };
    let (workload, reducers, settings) = given.into_workload()?;
    let mut job = Job { workload, input, output, reducers, settings, is_mirrored: false };
    job::validate(&job)?;
    job::validate_files(&job.workload)?;

    let owner = global.owner()?;
    let target = match &arguments.on {
        Some(_) if arguments.cluster != ClusterOptions::default() => {
            refuse!(
                "a cluster that is up has its mode and size already; drop --on or the cluster options"
            )
        }
        Some(name) => {
            let cluster = Box::new(or_stop(Cluster::find(&hosts, name)).await?);
            fill_in(cluster.plan.settings.clone(), &mut job.reducers, &mut job.settings);
            Target::Existing { cluster, owner }
        }
        None => {
            let name = task::name_for(&owner, "run", &job.output);
            Target::New(Request {
                reducers: job.reducers,
                ..arguments.cluster.request(&hosts.testbed, name, &owner)?
            })
        }
    };
    let trial = job::run(&hosts, &job, &target, deadline, &mut job::Unwatched).await?.0;
    Output::new(&trial, compare::describe(std::slice::from_ref(&trial)))
}

#[derive(Args)]
pub struct StoreArguments {
    #[command(flatten)]
    name: Name,
    /// Store it here, instead of where the run was told to
    #[arg(long, value_name = "PATH")]
    output: Option<HdfsPath>,
    #[command(flatten)]
    deadline: Deadline,
}

pub async fn store(global: &Global, arguments: StoreArguments) -> Result<Output> {
    let (hosts, name) = (global.hosts()?, arguments.name.resolve(global)?);
    let (owner, deadline) = (global.owner()?, arguments.deadline.get());
    let stored = job::store_kept(&hosts, (&name, &owner), arguments.output, deadline).await?;
    let paths = stored.iter().map(HdfsPath::as_str).collect::<Vec<_>>().join(", ");
    let text = format!("Stored {paths}.");
    Output::new(&serde_json::json!({"stored": stored}), text)
}
