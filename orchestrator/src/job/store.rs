//! Takes a finished output from wherever the task's record says it is to the path that was asked for.

use std::time::Duration;

use anyhow::{Context, Result};
use morpho_testbed::Bytes;

use super::input::check_copy;
use crate::{
    cluster::{self, Cluster},
    data::{self, Hdfs},
    error::refuse,
    hadoop::step,
    interrupt::or_stop,
    local,
    names::{ClusterName, HdfsPath},
    progress::{self, Event},
    remote::Hosts,
    task::{self, Job, Record, Stage, Task},
    trial::{Phase, Trial},
};

/// Where a job writes, in its work folder.
pub const OUTPUT: &str = "output";

/// The applications that copied an output from the guests, and its size.
pub type Copied = (Vec<String>, Bytes);

/// Storing is worth trying even if the master host cannot be told.
pub async fn reach_stage(task: &Task<'_>, stage: Stage, trial: Option<&Trial>) {
    let advance = |record: &mut Record| {
        let job = record.job.as_mut().expect("its job was recorded when it began");
        job.stage = stage;
        trial.iter().for_each(|trial| job.trial = (*trial).clone());
    };
    task.update(advance).await.unwrap_or_else(|error| tracing::warn!("{error:#}"));
}

/// `cluster` is the job's, if the caller has it.
pub async fn store(
    task: &Task<'_>,
    cluster: Option<&Cluster<'_>>,
    deadline: Duration,
) -> Result<Copied> {
    progress::tell(Event::Began(Phase::Store));
    let record = task.record();
    let job = record.job.as_ref().context("the task has no job")?;
    let lasting = Hdfs::open(task.hosts, job.hdfs).await?;
    let stored = async {
        match (&job.stage, cluster) {
            (Stage::InGuests, Some(cluster)) => {
                copy_out(task, cluster, &lasting, job, deadline).await
            }
            (Stage::InGuests, None) => {
                let cluster = Cluster::find(task.hosts, record.cluster(&task.name)).await?;
                // An earlier copy may still be running.
                cluster.stop_steps(&record.work).await?;
                copy_out(task, &cluster, &lasting, job, deadline).await
            }
            (Stage::Unnamed(path), _) => {
                name(&lasting, path, job).await.map(|()| Copied::default())
            }
            (Stage::Running | Stage::Stored, _) => Ok(Copied::default()),
        }
    };
    let copied = stored.await.with_context(|| format!("storing the output as {}", job.output))?;
    reach_stage(task, Stage::Stored, None).await;
    Ok(copied)
}

async fn name(lasting: &Hdfs<'_>, finished: &HdfsPath, job: &Job) -> Result<()> {
    if lasting.namenode.kind(finished).await?.is_some() {
        return or_stop(lasting.publish(finished, &job.output, job.replication)).await;
    }
    // A command may have been killed just after it renamed it. And a user's jar need not write any.
    if lasting.namenode.kind(&job.output).await?.is_none() {
        tracing::warn!("the job wrote nothing at {{output}}, so there is nothing to store");
    }
    Ok(())
}

async fn copy_out(
    task: &Task<'_>,
    cluster: &Cluster<'_>,
    lasting: &Hdfs<'_>,
    job: &Job,
    deadline: Duration,
) -> Result<Copied> {
    let (work, temporary) = (task.record().work, cluster.temporary_hdfs().await?);
    let (output, attempt) =
        (work.join(OUTPUT), work.join(&format!("store-{}", local::random_id())));
    let (copy, mut copied) = (attempt.join(OUTPUT), Copied::default());
    if temporary.kind(&output).await?.is_some() {
        let original = temporary.block_map(&output).await?;
        lasting.namenode.make_folder(&attempt).await?;
        let (from, to) =
            ((&temporary.location(&output), &original), lasting.namenode.location(&attempt));
        let step = step::copy("store", &cluster.plan, from, &to, job.replication);
        copied = (cluster.run_step(&attempt, &step, deadline).await?, original.size());
        check_copy(&original, &lasting.namenode.block_map(&copy).await?)?;
    }
    reach_stage(task, Stage::Unnamed(copy.clone()), None).await;
    if let Err(error) = name(lasting, &copy, job).await {
        // The guests' copy is the one that is known to be sound.
        reach_stage(task, Stage::InGuests, None).await;
        return Err(error);
    }
    Ok(copied)
}

/// Stores what runs on `name` could not, and returns where. `instead` replaces the first one's path.
pub async fn store_kept(
    hosts: &Hosts,
    (name, owner): (&ClusterName, &str),
    mut instead: Option<HdfsPath>,
    deadline: Duration,
) -> Result<Vec<HdfsPath>> {
    let (tasks, mut stored) = (or_stop(task::list(hosts)).await?, Vec::new());
    for kept in tasks.iter().filter(|it| it.concerns(name) && it.record.holds_output()) {
        let task = cluster::take(hosts, &kept.name, &kept.record).await?;
        let Some(mut job) = task.record().job.filter(|_| task.is_recorded()) else { continue };
        if let Some(path) = instead.take() {
            or_stop(data::check_is_new(hosts, &path)).await?;
            job.output = path;
            task.update(|record| record.job = Some(job.clone())).await?;
        }
        let work = store(&task, None, deadline);
        match kept.record.owner == owner {
            true => cluster::attend(&task, work).await?,
            false => task.lease.during(work).await?,
        };
        stored.push(job.output);
    }
    if stored.is_empty() {
        refuse!("{name} holds no output that is not stored; `morpho-orch status` shows what does");
    }
    Ok(stored)
}
