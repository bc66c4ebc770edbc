//! Runs a job's step on a cluster whose workers rotate, and counts the guests that a run has used.

use anyhow::Result;

use super::{phases::Run, resume};
use crate::{
    cluster::{
        Cluster,
        rotate::{Census, Rotor},
    },
    hadoop::step::Step,
    names::HdfsPath,
    task::Task,
    trial::Trial,
};

impl<'a> Run<'_, 'a> {
    pub(super) async fn rotating(
        &self,
        cluster: &Cluster<'a>,
        (work, step): (&HdfsPath, &Step),
        trial: &mut Trial,
    ) -> Result<(Vec<String>, Census)> {
        let (record, deadline) = (self.task.record(), self.deadline);
        let job = Box::pin(cluster.run_step(work, step, deadline));
        let rotate = async |task: &Task<'a>| {
            let mut rotor = Rotor::start(task, cluster, &self.input.blocks).await?;
            let (applications, mut rotated) = rotor.during(job).await;
            if record.on.is_some() && rotated.is_ok() {
                rotated = rotor.see_off_retired(deadline).await;
            }
            anyhow::Ok((applications?, rotated, rotor.census))
        };
        let (applications, rotated, census) = match &record.on {
            None => rotate(self.task).await?,
            Some(name) => {
                let (task, _) = Cluster::take(cluster.hosts, name, &record.owner).await?;
                task.lease.during(Box::pin(rotate(&task))).await?
            }
        };
        trial
            .caveats
            .extend(rotated.err().map(|error| format!("workers stopped rotating: {error:#}")));
        Ok((applications, census))
    }
}

/// For a run that has just ended. A cluster that it only used is counted if the run changed it.
pub fn count_guests(trial: &mut Trial, census: &Census) {
    let is_whole = !trial.caveats.iter().any(|it| it == resume::CAVEAT);
    if !is_whole || (trial.phases.up.is_none() && census.is_empty()) {
        return;
    }
    let first = trial.workers as i32 + 1;
    let counts = census.iter().scan(first, |count, (_, change)| {
        *count += change;
        Some(*count)
    });
    let more: f64 =
        census.iter().map(|(at, change)| at.elapsed().as_secs_f64() * f64::from(*change)).sum();
    trial.peak_guests = Some(counts.fold(first, i32::max) as u32);
    trial.guest_seconds = Some(f64::from(first) * trial.total_seconds + more);
}
