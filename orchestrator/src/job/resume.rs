//! Decides what becomes of the job that an earlier `run` to the same output left.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result};

use super::{Target, input::Input};
use crate::{
    cluster::{self, Cluster},
    data::Hdfs,
    error::refuse,
    hadoop::workload::Job,
    task::{self, Stage, Task},
    trial::Trial,
};

pub const CAVEAT: &str =
    "it was picked up from a command that had ended, so its times are not those of a whole run";

pub fn picked_up(mut trial: Trial) -> Trial {
    trial.caveats.push(CAVEAT.into());
    trial
}

pub enum Earlier<'a> {
    /// Nothing that is of use.
    Nothing,
    /// The job is still at work in this cluster, or has ended there unseen.
    Running(Box<Cluster<'a>>),
    Finished(Box<Trial>),
}

/// Equal for commands that ask for the same of the same blocks.
pub fn fingerprint(job: &Job, target: &Target, input: &Input) -> Result<String> {
    let digest = |file: &PathBuf| {
        fs::read(file).map(task::fingerprint).with_context(|| format!("reading {}", file.display()))
    };
    let files = job.workload.files().iter().map(digest).collect::<Result<String>>()?;
    let cluster = match target {
        Target::New(request) => serde_json::to_string(request)?,
        Target::Existing { cluster, .. } => cluster.plan.name.to_string(),
    };
    let blocks: Vec<_> = input.blocks.blocks().map(|block| (block.id.0, block.size.0)).collect();
    Ok(task::fingerprint(format!("{job:?} {files} {cluster} {blocks:?}")))
}

pub async fn look<'a>(
    task: &Task<'a>,
    lasting: &Hdfs<'_>,
    fingerprint: &str,
) -> Result<Earlier<'a>> {
    let record = task.record();
    let Some(job) = record.job.as_ref().filter(|job| job.fingerprint == fingerprint) else {
        if record.holds_output() {
            refuse!("{}", cluster::kept_for_its_output(&task.name, &record));
        }
        return Ok(Earlier::Nothing);
    };
    let exists = async |path| anyhow::Ok(lasting.namenode.kind(path).await?.is_some());
    let cluster = async || Cluster::look_for(task.hosts, record.cluster(&task.name)).await;
    let is_finished = match &job.stage {
        Stage::Running => match cluster().await? {
            Some(cluster) if cluster.has_begun(&record.work).await? => {
                tracing::info!("picking up the job on {}", cluster.plan.name);
                return Ok(Earlier::Running(Box::new(cluster)));
            }
            _ => false,
        },
        Stage::InGuests => cluster().await?.is_some(),
        Stage::Unnamed(path) => exists(path).await? || exists(&job.output).await?,
        Stage::Stored => exists(&job.output).await?,
    };
    if !is_finished {
        return Ok(Earlier::Nothing);
    }
    tracing::info!("an earlier command has run this job already");
    Ok(Earlier::Finished(Box::new(job.trial.clone())))
}
