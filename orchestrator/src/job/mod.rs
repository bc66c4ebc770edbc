//! A job from start to finish: its cluster, its phases and its measurements.

mod input;
mod store;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
pub use input::{has_mirror, make_mirror, source};
use morpho_testbed::Bytes;
pub use store::store_kept;

use self::{input::Input, store::Unstored};
use crate::{
    cluster::{self, Cluster},
    counters::Span,
    data::{self, Hdfs, inspect},
    error::refuse,
    hadoop::{
        hosts::{Instance, output_replication},
        needs, step,
        workload::{Job, Workload},
    },
    interrupt::or_stop,
    local, measure,
    names::HdfsPath,
    plan::{Mode, Plan, Request, sizing},
    remote::Hosts,
    trial::{self, Phase, Phases, Trial},
};

pub enum Target<'a> {
    /// A cluster for this job alone.
    New(Request),
    Existing(Box<Cluster<'a>>),
}

/// Is shown a run's cluster at two moments. What it does then is in no phase.
pub trait Witness {
    /// The guests are up, and have not been given work.
    async fn before(&mut self, _: &Cluster<'_>) {}

    /// The output is stored. `applications` are the job's own, without `emr` mode's copies.
    async fn after(&mut self, _: &Cluster<'_>, _applications: &[String]) {}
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
    let mut clock = Clock { since: Instant::now(), laps: Vec::new() };
    let (mode, id) = match target {
        Target::New(request) => (request.mode, request.name.to_string()),
        Target::Existing(cluster) => {
            (cluster.plan.mode, format!("{}-{}", cluster.plan.name, local::random_id()))
        }
    };
    let (lasting, input, replication) = or_stop(check(hosts, job, mode)).await?;
    if lasting.instance == Instance::External && !job.is_mirrored {
        // On EMR the input is in the external store to begin with, so this is not timed.
        let start = Instant::now();
        input::mirror(&lasting, &input, target, deadline).await?;
        clock.since += start.elapsed();
    }
    let work = HdfsPath::work_folder(&id);
    let mut run = Run { job, lasting, work, replication, deadline, clock, holds_output: false };

    let result = match target {
        Target::Existing(cluster) => run.on(cluster, &input, None, witness).await,
        Target::New(request) => {
            let cluster = cluster::up(hosts, Some(&input.blocks), request).await?;
            let up = run.clock.lap(Phase::Up);
            let result = run.on(&cluster, &input, Some(up), witness).await;
            if run.holds_output && mode == Mode::Emr {
                result
            } else {
                tracing::info!("removing {}", cluster.plan.name);
                cluster.remove_after(result).await
            }
        }
    };
    if !run.holds_output {
        run.lasting.namenode.discard(&run.work).await;
    }
    let mut trial = result?;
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
        data::check_is_new(hosts, &job.output),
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

struct Clock {
    since: Instant,
    laps: Vec<(Phase, Span)>,
}

impl Clock {
    /// Ends a phase, and returns its seconds.
    fn lap(&mut self, phase: Phase) -> f64 {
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

struct Run<'a> {
    job: &'a Job,
    /// The HDFS that has the input, and gets the output.
    lasting: Hdfs<'a>,
    /// For temporary files, in the lasting HDFS and in a temporary one.
    work: HdfsPath,
    replication: u16,
    deadline: Duration,
    clock: Clock,
    /// Whether `work` has the only copy of a finished output: in `emr` mode, in the guests.
    holds_output: bool,
}

impl Run<'_> {
    async fn on(
        &mut self,
        cluster: &Cluster<'_>,
        input: &Input<'_>,
        up: Option<f64>,
        witness: &mut impl Witness,
    ) -> Result<Trial> {
        let mut trial = new_trial(&cluster.plan, self.job, up);
        if up.is_some() {
            witness.before(cluster).await;
            self.clock.skip();
        }
        let applications = match cluster.plan.mode {
            Mode::Emr => self.with_copies(cluster, &mut trial).await?,
            _ => self.in_place(cluster, input, &mut trial).await?,
        };
        witness.after(cluster, &applications).await;
        trial.caveats.extend(unmet_needs(&self.lasting, trial.mode).await);
        self.clock.skip();
        Ok(trial)
    }

    async fn in_place(
        &mut self,
        cluster: &Cluster<'_>,
        input: &Input<'_>,
        trial: &mut Trial,
    ) -> Result<Vec<String>> {
        let (job, lasting, hosts) = (self.job, &self.lasting, cluster.hosts);
        let (source, output) = (lasting.namenode.location(&job.input), self.work.join("output"));
        let step = job.step(
            &hosts.testbed,
            &cluster.plan,
            (&source, &input.blocks),
            &lasting.namenode.location(&output),
        );
        let applications = cluster.run_step(&self.work, &step, self.deadline).await?;
        trial.phases.job = self.clock.lap(Phase::Job);

        self.holds_output = true;
        if store::has_output(&lasting.namenode, &output).await? {
            or_stop(lasting.publish(&output, &job.output, self.replication)).await.with_context(|| {
                format!("the job's output is complete, but is still at {output}, where it may have one replica")
            })?;
        }
        self.holds_output = false;
        trial.phases.store = self.clock.lap(Phase::Store);

        let transfers = measure::on_hosts(hosts, lasting.instance, &applications).await;
        let reads = async {
            if input.instance() == lasting.instance {
                return measure::reads(&hosts.testbed, &transfers?, &input.blocks);
            }
            // In `remote` mode the job read the external HDFS's copy, whose blocks are others.
            let copy = inspect::job_input(&lasting.namenode, &job.input).await?;
            measure::reads(&hosts.testbed, &transfers?, &copy)
        }
        .await;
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
        cluster: &Cluster<'_>,
        trial: &mut Trial,
    ) -> Result<Vec<String>> {
        let (job, lasting, plan, hosts) = (self.job, &self.lasting, &cluster.plan, cluster.hosts);
        let temporary = cluster.temporary_hdfs().await?;
        let original = inspect::job_input(&lasting.namenode, &job.input).await?;
        let (folder, output) = (self.work.join("input"), self.work.join("output"));
        let source = temporary.location(&folder.join(job.input.name()));

        let load_and_run = async {
            temporary.make_folder(&folder).await?;
            let replication = sizing::emr_replication(plan.workers().len());
            let from = (&lasting.namenode.location(&job.input), &original);
            let load = step::copy("load", plan, from, &temporary.location(&folder), replication);
            let loaders = cluster.run_step(&self.work, &load, self.deadline).await?;
            let loaded = inspect::job_input(&temporary, &source.path).await?;
            input::check_copy(&original, &loaded)?;
            trial.phases.load = Some(self.clock.lap(Phase::Load));

            let step =
                job.step(&hosts.testbed, plan, (&source, &loaded), &temporary.location(&output));
            let applications = cluster.run_step(&self.work, &step, self.deadline).await?;
            trial.phases.job = self.clock.lap(Phase::Job);
            anyhow::Ok((loaders, loaded, applications))
        };
        let (loaders, loaded, applications) = match load_and_run.await {
            Ok(ran) => ran,
            Err(error) => {
                temporary.discard(&self.work).await;
                return Err(error);
            }
        };

        let unstored = Unstored::new(&self.work, &job.output, self.replication);
        self.holds_output = true;
        let (storers, stored) = (unstored.keep_and_store(cluster, lasting, self.deadline).await)
            .map_err(|error| anyhow!("{error:#}\n{}", cluster::kept_for_its_output(&plan.name)))?;
        self.holds_output = false;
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
        caveats: Vec::new(),
    }
}
