//! A task's beginning and end: whatever its record names is cleared away, by it or by the next.

use anyhow::{Context, Result, anyhow};

use super::{Cluster, down::remove_from, survey::survey};
use crate::{
    error::refuse,
    interrupt::or_stop,
    names::ClusterName,
    plan::Mode,
    remote::{
        Hosts, for_each,
        lease::{Busy, LAPSE},
        ssh::Lost,
        webhdfs::NameNode,
    },
    task::{Record, Stage, Task},
};

/// Claims the name, with what an earlier command of the same owner left under it.
pub async fn take<'a>(hosts: &'a Hosts, name: &ClusterName, fresh: &Record) -> Result<Task<'a>> {
    let task = match or_stop(Task::take(hosts, name, fresh.clone())).await {
        Err(error) if error.is::<Busy>() => refuse!(
            "another command is at work on {name}; let it end, or interrupt it. If its controller \
             was cut off, try again in {} s",
            LAPSE.as_secs()
        ),
        task => task?,
    };
    let Record { owner, .. } = task.record();
    if owner != fresh.owner {
        refuse!("{owner} has an unfinished {name}; choose another --name");
    }
    Ok(task)
}

/// Claims the name, and clears away what was left under it.
pub async fn begin<'a>(hosts: &'a Hosts, name: &ClusterName, fresh: Record) -> Result<Task<'a>> {
    let task = take(hosts, name, &fresh).await?;
    if task.record().holds_output() {
        refuse!("{}", kept_for_its_output(name, &task.record()));
    }
    start_over(&task, fresh).await.map(|()| task)
}

/// Gives up all that an earlier command left.
pub async fn start_over(task: &Task<'_>, fresh: Record) -> Result<()> {
    if task.is_recorded() {
        tracing::info!("clearing away what an earlier `{}` left", task.record().command);
        task.lease.during(Box::pin(clear(task, true))).await?;
    }
    task.start_over(fresh);
    Ok(())
}

/// Does the task's work, and then clears up however that ended, but for what must not be lost.
pub fn attend<T>(
    task: &Task<'_>,
    work: impl Future<Output = Result<T>>,
) -> impl Future<Output = Result<T>> {
    let (name, work) = (&task.name, Box::pin(work));
    let work_and_clear = async move {
        let (result, record) = (work.await, task.record());
        let result = result.map_err(|error| match record.holds_output() {
            true => anyhow!("{error:#}\n{}", kept_for_its_output(name, &record)),
            false => error,
        });
        match (result, record.stage()) {
            (Err(error), Some(Stage::Running)) if error.is::<Lost>() => Err(anyhow!(
                "{error:#}\nthe job goes on by itself. The same command picks it up again, and \
                 `morpho-orch down --name {name}` ends it"
            )),
            (Err(error), Some(Stage::InGuests)) => Err(error),
            (result, _) => match (result, clear(task, false).await) {
                (Err(error), Err(also)) => Err(anyhow!("{error:#}\n{also:#}")),
                (Ok(_), Err(error)) => {
                    Err(error.context("the work is done, but clearing up failed"))
                }
                (result, Ok(())) => result,
            },
        }
    };
    task.lease.during(Box::pin(work_and_clear))
}

pub fn kept_for_its_output(name: &ClusterName, record: &Record) -> String {
    let what = match record.stage() {
        Some(Stage::Unnamed(path)) => format!("{path} is kept, because it is"),
        _ => {
            format!("the cluster {} is kept, because it holds", record.cluster(name))
        }
    };
    format!(
        "{what} the only copy of a job's output. `morpho-orch store --name {name}` stores that, and \
         `morpho-orch down --name {name} --discard-output` gives it up"
    )
}

pub(super) fn may_remain(name: &ClusterName) -> String {
    format!("part of {name} may remain; run `morpho-orch down --name {name}` once this is mended")
}

/// Removes the task's cluster and its files. An output in a lasting HDFS stays unless it is discarded.
async fn clear(task: &Task<'_>, discard_output: bool) -> Result<()> {
    if !task.is_recorded() {
        return Ok(());
    }
    let attempt = async || {
        task.lease.confirm().await?;
        remove(task).await?;
        clear_files(task, discard_output).await
    };
    // A connection may drop in the midst of it, though its host is there.
    let cleared = match attempt().await {
        Err(_) => attempt().await,
        cleared => cleared,
    };
    cleared.with_context(|| may_remain(&task.name))
}

/// Removes the task's cluster.
pub async fn remove(task: &Task<'_>) -> Result<()> {
    let (hosts, record) = (task.hosts, task.record());
    if !record.hosts.is_empty() {
        tracing::info!("removing {}", task.name);
    }
    let remove = async |host: &String| {
        let survey = survey(hosts, hosts.named(host)?).await?;
        remove_from(hosts, &survey, &task.name, Some(&record.owner)).await
    };
    for_each(&record.hosts, remove).await?;
    task.forget_cluster();
    Ok(())
}

/// For a task whose own cluster is gone.
pub(super) async fn clear_files(task: &Task<'_>, discard_output: bool) -> Result<()> {
    let (hosts, record) = (task.hosts, task.record());
    if let Some(name) = &record.on
        && let Some(cluster) = Cluster::look_for(hosts, name).await?
        && let Err(error) = cluster.clear_work(&record).await
    {
        // A cluster that has failed takes all this with it.
        tracing::warn!("{error:#}");
    }
    if record.holds_output() && !discard_output {
        return Ok(());
    }
    let delete = async |instance| NameNode::of(hosts, instance).await?.delete(&record.work).await;
    for_each(record.work_in.iter().copied(), delete).await?;
    task.erase().await
}

impl Cluster<'_> {
    /// Ends what a task still runs here, and deletes its files in the guests' HDFS.
    async fn clear_work(&self, record: &Record) -> Result<()> {
        if record.stage() != Some(&Stage::Stored) {
            self.stop_steps(&record.work).await?;
        }
        if self.plan.mode == Mode::Emr {
            self.temporary_hdfs().await?.delete(&record.work).await?;
        }
        Ok(())
    }
}
