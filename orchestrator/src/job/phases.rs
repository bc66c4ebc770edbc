//! A job's phases on a cluster that is up, with their times and their locality.

use std::time::{Duration, Instant};

use anyhow::Result;
use morpho_testbed::Bytes;

use super::{
    Witness,
    input::{self, Input},
    reach,
    store::{OUTPUT, reach_stage, store},
};
use crate::{
    blocks::BlockMap,
    cluster::{Cluster, rotate::Census},
    counters::Span,
    data::{Hdfs, inspect},
    hadoop::{
        needs, step,
        workload::{Job, Workload},
    },
    local, measure,
    names::HdfsPath,
    plan::{Mode, Plan, sizing},
    progress::{self, Event},
    remote::ssh::Lost,
    task::{self, Stage, Task},
    trial::{self, Phase, Phases, Trial},
};

/// What an HDFS that our roles did not set up leaves open.
async fn unmet_needs(lasting: &Hdfs<'_>, mode: Mode) -> Vec<String> {
    let instance = lasting.instance;
    match lasting.namenode.settings(needs::is_needed).await {
        Ok(actual) => (needs::unmet(&actual, "").iter())
            .filter(|need| !mode.is_external() || !need.for_locality)
            .map(|need| {
                format!(
                    "the {instance} HDFS lacks settings that `check` lists, so {}",
                    need.otherwise
                )
            })
            .collect(),
        Err(error) => vec![format!("the {instance} HDFS's settings are not known: {error:#}")],
    }
}

pub struct Clock {
    since: Instant,
    pub laps: Vec<(Phase, Span)>,
}

impl Clock {
    pub fn start() -> Self {
        Self { since: Instant::now(), laps: Vec::new() }
    }

    pub fn leave_out(&mut self, time: Duration) {
        self.since += time;
    }

    /// Ends a phase, and returns its seconds.
    pub fn lap(&mut self, phase: Phase) -> f64 {
        let (seconds, to) = (self.since.elapsed().as_secs_f64(), local::now());
        self.laps.push((phase, Span { from: to - seconds, to }));
        self.skip();
        seconds
    }

    /// What has happened since the last phase is in none.
    fn skip(&mut self) {
        self.since = Instant::now();
    }
}

pub struct Run<'t, 'a> {
    pub task: &'t Task<'a>,
    pub job: &'a Job,
    pub input: Input<'a>,
    /// The HDFS that has the input, and gets the output.
    pub lasting: Hdfs<'a>,
    pub fingerprint: String,
    pub replication: u16,
    pub deadline: Duration,
    pub clock: Clock,
    pub census: Census,
}

impl<'a> Run<'_, 'a> {
    pub async fn on(
        &mut self,
        cluster: &Cluster<'a>,
        up: Option<f64>,
        witness: &mut impl Witness,
    ) -> Result<Trial> {
        let mut trial = new_trial(&cluster.plan, self.job, up);
        if up.is_some() {
            witness.before(cluster).await;
            self.clock.skip();
        }
        let work = self.task.work_in(self.lasting.instance).await?;
        let applications = match cluster.plan.mode {
            Mode::Emr => self.with_copies(cluster, &work, &mut trial).await,
            _ => self.in_place(cluster, &work, &mut trial).await,
        };
        let applications = match applications {
            Err(error) if !error.is::<Lost>() => {
                return Err(reach::diagnose(cluster, &self.lasting, error).await);
            }
            applications => applications?,
        };
        witness.after(cluster, &work, &applications).await;
        trial.caveats.extend(unmet_needs(&self.lasting, trial.mode).await);
        self.clock.skip();
        Ok(trial)
    }

    /// `blocks` is the input as the lasting HDFS has it.
    async fn begin(&self, cluster: &Cluster<'_>, blocks: &BlockMap, trial: &Trial) -> Result<()> {
        // A job that is picked up may have read all that it needs.
        if self.task.record().job.is_some() {
            return Ok(());
        }
        reach::check(cluster, &self.lasting, blocks).await?;
        let job = task::Job {
            fingerprint: self.fingerprint.clone(),
            hdfs: self.lasting.instance,
            output: self.job.output.clone(),
            replication: self.replication,
            stage: Stage::Running,
            trial: trial.clone(),
        };
        self.task.update(|record| record.job = Some(job)).await
    }

    async fn in_place(
        &mut self,
        cluster: &Cluster<'a>,
        work: &HdfsPath,
        trial: &mut Trial,
    ) -> Result<Vec<String>> {
        let (job, input, lasting, hosts) = (self.job, &self.input, &self.lasting, cluster.hosts);
        let read = match input.instance() == lasting.instance {
            true => &input.blocks,
            // In `remote` mode the job reads the external HDFS's copy, whose blocks are others.
            false => &inspect::job_input(&lasting.namenode, &job.input).await?,
        };
        progress::tell(Event::Began(Phase::Job));
        self.begin(cluster, read, trial).await?;
        let (source, output) = (lasting.namenode.location(&job.input), work.join(OUTPUT));
        let step = job.step(
            &hosts.testbed,
            &cluster.plan,
            (&source, &input.blocks),
            &lasting.namenode.location(&output),
        );
        let applications;
        (applications, self.census) = match cluster.plan.rotate {
            true => Box::pin(self.rotating(cluster, (work, &step), trial)).await?,
            false => (cluster.run_step(work, &step, self.deadline).await?, Census::new()),
        };
        trial.phases.job = self.clock.lap(Phase::Job);

        reach_stage(self.task, Stage::Unnamed(output), Some(trial)).await;
        store(self.task, Some(cluster), self.deadline).await?;
        trial.phases.store = self.clock.lap(Phase::Store);

        let transfers = measure::on_hosts(hosts, lasting.instance, &applications).await;
        let reads = transfers.and_then(|all| measure::reads(&hosts.testbed, &all, read));
        trial.input_bytes = measure::if_complete(
            "locality",
            self.must_read(input.blocks.size()),
            reads,
            &mut trial.caveats,
        );
        Ok(applications)
    }

    async fn with_copies(
        &mut self,
        cluster: &Cluster<'a>,
        work: &HdfsPath,
        trial: &mut Trial,
    ) -> Result<Vec<String>> {
        let (job, lasting, plan, hosts) = (self.job, &self.lasting, &cluster.plan, cluster.hosts);
        let temporary = cluster.temporary_hdfs().await?;
        let original = inspect::job_input(&lasting.namenode, &job.input).await?;
        progress::tell(Event::Began(Phase::Load));
        self.begin(cluster, &original, trial).await?;
        let (folder, output) = (work.join("input"), work.join(OUTPUT));
        let source = temporary.location(&folder.join(job.input.name()));

        temporary.make_folder(&folder).await?;
        let replication = sizing::emr_replication(plan.workers().len());
        let from = (&lasting.namenode.location(&job.input), &original);
        let load = step::copy("load", plan, from, &temporary.location(&folder), replication);
        let loaders = cluster.run_step(work, &load, self.deadline).await?;
        let loaded = inspect::job_input(&temporary, &source.path).await?;
        input::check_copy(&original, &loaded)?;
        trial.phases.load = Some(self.clock.lap(Phase::Load));

        progress::tell(Event::Began(Phase::Job));
        let step = job.step(&hosts.testbed, plan, (&source, &loaded), &temporary.location(&output));
        let applications = cluster.run_step(work, &step, self.deadline).await?;
        trial.phases.job = self.clock.lap(Phase::Job);

        reach_stage(self.task, Stage::InGuests, Some(trial)).await;
        let (storers, stored) = store(self.task, Some(cluster), self.deadline).await?;
        trial.phases.store = self.clock.lap(Phase::Store);

        let testbed = &hosts.testbed;
        let reads = measure::in_guests(cluster, &applications)
            .await
            .and_then(|all| measure::reads(testbed, &all, &loaded));
        trial.input_bytes = measure::if_complete(
            "locality",
            self.must_read(loaded.size()),
            reads,
            &mut trial.caveats,
        );
        let reads = measure::on_hosts(hosts, lasting.instance, &loaders)
            .await
            .and_then(|all| measure::reads(testbed, &all, &original));
        trial.load_bytes =
            measure::if_complete("the copy in", original.size(), reads, &mut trial.caveats);
        let writes = measure::on_hosts(hosts, lasting.instance, &storers)
            .await
            .and_then(|all| measure::writes(testbed, &all));
        trial.store_bytes =
            measure::if_complete("the copy out", stored, writes, &mut trial.caveats);
        Ok(applications)
    }

    /// A user's jar may read as little of its input as it likes.
    fn must_read(&self, input: Bytes) -> Bytes {
        if matches!(self.job.workload, Workload::Jar { .. }) { Bytes::ZERO } else { input }
    }
}

fn new_trial(plan: &Plan, job: &Job, up: Option<f64>) -> Trial {
    Trial {
        format: trial::FORMAT,
        mode: plan.mode,
        workload: job.workload.name().into(),
        policy: plan.policy,
        tuning: plan.tuning,
        workers: plan.workers().len(),
        vm_type: plan.vm_type.clone(),
        hypervisor: plan.hypervisor,
        emulated: plan.emulated,
        input: job.input.clone(),
        output: job.output.clone(),
        total_seconds: 0.0,
        phases: Phases { up, ..Phases::default() },
        input_bytes: None,
        load_bytes: None,
        store_bytes: None,
        peak_guests: None,
        guest_seconds: None,
        caveats: Vec::new(),
    }
}
