//! A job from start to finish: its cluster, its phases and its measurements.

mod input;
mod phases;
mod reach;
mod resume;
mod store;

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
pub use input::{has_mirror, make_mirror, source};
pub use store::store_kept;

use self::{
    input::Input,
    phases::{Clock, Run},
    resume::Earlier,
};
use crate::{
    cluster::{self, Cluster},
    counters::Span,
    data::{self, Hdfs},
    error::refuse,
    hadoop::{
        hosts::{Instance, output_replication},
        workload::Job,
    },
    interrupt::or_stop,
    names::HdfsPath,
    plan::{Mode, Request},
    remote::Hosts,
    task::{self, Record},
    trial::{Phase, Trial},
};

pub enum Target<'a> {
    /// A cluster for this job alone.
    New(Request),
    /// `owner` is the job's.
    Existing { cluster: Box<Cluster<'a>>, owner: String },
}

/// Is shown a run's cluster at two moments. What it does then is in no phase.
pub trait Witness {
    /// The guests are up, and have not been given work.
    async fn before(&mut self, _: &Cluster<'_>) {}

    /// The output is stored. `applications` are the job's own, without `emr` mode's copies.
    async fn after(&mut self, _: &Cluster<'_>, _work: &HdfsPath, _applications: &[String]) {}
}

pub struct Unwatched;

impl Witness for Unwatched {}

/// Also returns when each phase ran, in seconds since 1970. `deadline` bounds each of the copy in,
/// the job and the copy out.
pub async fn run(
    hosts: &Hosts,
    job: &Job,
    target: &Target<'_>,
    deadline: Duration,
    witness: &mut impl Witness,
) -> Result<(Trial, Vec<(Phase, Span)>)> {
    let clock = Clock::start();
    let (mode, name, fresh) = match target {
        Target::New(request) => {
            (request.mode, request.name.clone(), Record::new(&request.owner, "run"))
        }
        Target::Existing { cluster, owner } => {
            let mut fresh = Record::new(owner, "run");
            fresh.on = Some(cluster.plan.name.clone());
            (cluster.plan.mode, task::name_for(owner, "run", &job.output), fresh)
        }
    };
    let (checked, task, is_new) = tokio::join!(
        or_stop(check(hosts, job, mode)),
        cluster::take(hosts, &name, &fresh),
        or_stop(data::check_is_new(hosts, &job.output))
    );
    let ((lasting, input, replication), task) = (checked?, task?);
    let fingerprint = resume::fingerprint(job, target, &input)?;
    let earlier = or_stop(resume::look(&task, &lasting, &fingerprint)).await?;
    if matches!(earlier, Earlier::Nothing) {
        cluster::start_over(&task, fresh).await?;
    }
    if !matches!(earlier, Earlier::Finished(_)) {
        is_new?;
    }

    let mut run =
        Run { task: &task, job, input, lasting, fingerprint, replication, deadline, clock };
    let work = async {
        let mut trial = match earlier {
            Earlier::Nothing => return run.afresh(target, witness).await,
            Earlier::Running(cluster) => run.on(&cluster, None, witness).await?,
            Earlier::Finished(mut trial) => {
                store::store(&task, None, deadline).await?;
                trial.phases.store = run.clock.lap(Phase::Store);
                *trial
            }
        };
        trial.caveats.push(resume::CAVEAT.into());
        Ok(trial)
    };
    let mut trial = cluster::attend(&task, work).await?;
    trial.phases.down = trial.phases.up.map(|_| run.clock.lap(Phase::Down));
    trial.total_seconds = trial.phases.total();
    Ok((trial, run.clock.laps))
}

/// Finds what would make the job fail, before anything is created.
async fn check<'a>(hosts: &'a Hosts, job: &Job, mode: Mode) -> Result<(Hdfs<'a>, Input<'a>, u16)> {
    let replication = match job.settings.get("dfs.replication").map(str::parse) {
        None => output_replication(&hosts.testbed),
        Some(Ok(replication @ 1..)) => replication,
        Some(_) => refuse!("dfs.replication must be a whole number, at least 1"),
    };
    let lasting = Hdfs::open(hosts, Instance::for_mode(&hosts.testbed, mode)).await?;
    let (input, (), live) = tokio::try_join!(
        Input::find(hosts, &job.input, mode),
        lasting.namenode.check_is_writable(),
        lasting.namenode.live_datanodes()
    )?;
    ensure!(
        live.len() >= replication.into(),
        "the output needs {replication} replicas, but the {} HDFS has {} live DataNodes",
        lasting.instance,
        live.len()
    );
    Ok((lasting, input, replication))
}

impl Run<'_, '_> {
    async fn afresh(&mut self, target: &Target<'_>, witness: &mut impl Witness) -> Result<Trial> {
        if self.lasting.instance == Instance::External && !self.job.is_mirrored {
            // On EMR the input is in the external store to begin with, so this is not timed.
            let start = Instant::now();
            input::mirror(self.task, &self.lasting, &self.input, target, self.deadline).await?;
            self.clock.leave_out(start.elapsed());
        }
        match target {
            Target::Existing { cluster, .. } => self.on(cluster, None, witness).await,
            Target::New(request) => {
                let cluster = cluster::up(self.task, Some(&self.input.blocks), request).await?;
                let up = self.clock.lap(Phase::Up);
                self.on(&cluster, Some(up), witness).await
            }
        }
    }
}
