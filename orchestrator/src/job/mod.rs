//! A job from start to finish: its cluster, its phases and its measurements.

mod input;
mod phases;
mod reach;
mod resume;
mod rotation;
mod store;
mod validate;

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
pub use input::{Input, has_mirror, make_mirror, source};
pub use store::store_kept;
pub use validate::{LARGEST_FILES, validate, validate_files};

use self::{
    phases::{Clock, Run},
    resume::Earlier,
};
use crate::{
    cluster::{self, Cluster, rotate::Census},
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
    progress::{self, Event},
    remote::Hosts,
    task::{self, Record},
    trial::{Phase, Trial},
};

pub const USUAL_TIMEOUT: Duration = Duration::from_secs(24 * 3600);

pub enum Target<'a> {
    /// A cluster for this job alone.
    New(Request),
    /// `owner` is the job's.
    Existing { cluster: Box<Cluster<'a>>, owner: String },
}

/// Is shown a run's cluster at a few moments. What it does then is in no phase.
pub trait Witness {
    /// The guests are up, and have not been given work.
    async fn before(&mut self, _: &Cluster<'_>) {}

    /// The output is stored. `applications` are the job's own, without `emr` mode's copies.
    async fn after(&mut self, _: &Cluster<'_>, _work: &HdfsPath, _applications: &[String]) {}

    /// The job has ended so. Nothing has been cleared away yet, so a later run still picks it up.
    fn ended(&mut self, _: &Result<Trial>) {}
}

pub struct Unwatched;

impl Witness for Unwatched {}

/// Also returns when each phase ran, in seconds since 1970. `deadline` bounds each of the copy in,
/// the job and the copy out.
pub async fn run<'a>(
    hosts: &'a Hosts,
    job: &'a Job,
    target: &Target<'a>,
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

    let census = Census::new();
    let mut run =
        Run { task: &task, job, input, lasting, fingerprint, replication, deadline, clock, census };
    let work = async {
        let mut ended = match earlier {
            Earlier::Nothing => run.afresh(target, witness).await,
            Earlier::Running(cluster) => {
                progress::tell(Event::Claimed);
                run.on(&cluster, None, witness).await.map(resume::picked_up)
            }
            Earlier::Finished(trial) => run.only_store(*trial).await.map(resume::picked_up),
        };
        ended.iter_mut().for_each(|trial| trial.total_seconds = trial.phases.total());
        witness.ended(&ended);
        progress::tell(Event::Began(Phase::Down));
        ended
    };
    let mut trial = cluster::attend(&task, work).await?;
    trial.phases.down = trial.phases.up.map(|_| run.clock.lap(Phase::Down));
    trial.total_seconds = trial.phases.total();
    rotation::count_guests(&mut trial, &run.census);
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

impl<'a> Run<'_, 'a> {
    async fn only_store(&mut self, mut trial: Trial) -> Result<Trial> {
        progress::tell(Event::Claimed);
        store::store(self.task, None, self.deadline).await?;
        trial.phases.store = self.clock.lap(Phase::Store);
        Ok(trial)
    }

    async fn afresh(&mut self, target: &Target<'a>, witness: &mut impl Witness) -> Result<Trial> {
        progress::tell(Event::Began(Phase::Up));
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
