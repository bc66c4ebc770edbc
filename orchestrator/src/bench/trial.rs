//! One trial: a run with its preparation before it, samples beside it, and a verdict after it.

use std::time::Duration;

use anyhow::{Context, Result};

use super::{Campaign, datasets, datasets::Datasets, prepare, verify, watch::Watch};
use crate::{
    blocks::BlockMap,
    bundle::Details,
    cluster::Cluster,
    counters::{Metric, Samples, Span, Subject, track},
    data::{Hdfs, inspect},
    experiment::schedule::Case,
    hadoop::{guests, history, hosts::Instance, workload::Job},
    interrupt::or_stop,
    job::{self, Target, Witness},
    local,
    measure::sampler::{Sampled, Sampler},
    names::HdfsPath,
    plan::{GuestRole, Plan},
    remote::script::Script,
    trial::{
        Timeline, Trial,
        digest::{Digest, Readings},
        record::{Flaw, FlawKind, Ran},
    },
};

/// The least of its input that a cold trial has the disks read.
const COLD_SHARE: f64 = 0.9;

pub(super) async fn run(
    campaign: &Campaign<'_>,
    id: &str,
    repeat: u32,
    case: &Case,
    datasets: &Datasets,
) -> Result<Ran> {
    let (hosts, bundle, owner) = (campaign.hosts, campaign.bundle, &campaign.options.owner);
    let (mut workload, _) =
        bundle.experiment.workload(&case.setup.workload).context("the workload is unknown")?;
    workload.move_files(|file| bundle.folder.join(file));
    let job = Job {
        workload,
        input: datasets::path(owner, &case.setup.data),
        output: campaign.output.clone(),
        reducers: bundle.experiment.reducers,
        settings: case.setup.settings.iter().collect(),
        is_mirrored: true,
    };
    let lasting =
        or_stop(Hdfs::open(hosts, Instance::for_mode(&hosts.testbed, case.arm.mode))).await?;
    let input = or_stop(inspect::job_input(&lasting.namenode, &job.input)).await?;
    let cpu_probe_seconds = or_stop(prepare::settle(&lasting, &input)).await?;

    let (watch, sampler) = (Watch::default(), Sampler::start(hosts).await);
    let start = local::now();
    let mut observer = Observer {
        job: &job,
        lasting: &lasting,
        watch: &watch,
        sampler: Some(sampler),
        start,
        from: start,
        seen: None,
    };
    let target =
        Target::New(case.request(&bundle.experiment, repeat, campaign.cluster.clone(), owner));
    let (mut result, phases) = tokio::select! {
        ran = job::run(hosts, &job, &target, campaign.options.timeout, &mut observer) => ran?,
        never = watch.run(hosts, &campaign.cluster) => match never {},
    };
    lasting.namenode.delete(&job.output).await?;
    let Seen { plan, sampled, span, histories, output } =
        observer.seen.context("the run ended unseen")?;
    result.workload = case.setup.workload.clone();

    let mut flaws = watch.flaws();
    let moved = inspect::job_input(&lasting.namenode, &job.input)
        .await
        .map(|after| replicas_moved(&input, &after));
    let retried =
        histories.as_deref().map_err(|error| anyhow::anyhow!("{error:#}")).and_then(retried_tasks);
    let wrong = output.as_ref().map_err(|error| anyhow::anyhow!("{error:#}")).map(|output| {
        output
            .fault(&job.workload, datasets.digest(case), input.size().0)
            .map(|it| FlawKind::WrongOutput.with(it))
    });
    for check in [wrong, retried, moved] {
        flaws.extend(
            check.unwrap_or_else(|error| Some(FlawKind::Unchecked.with(format!("{error:#}")))),
        );
    }
    let from_disks = |subject| {
        share_read(&lasting, &sampled.samples, &subject, span.to - start, &result, &input)
    };
    // Without root there is only the disks' own count, which has the guests' reads in it too.
    let (by_datanodes, at_most) = (from_disks(Subject::Hdfs), from_disks(Subject::Disk));
    match by_datanodes.or(at_most).filter(|share| *share < COLD_SHARE) {
        Some(share) => flaws.push(
            FlawKind::InputCached.with(format!("the disks read {:.0}% of it", share * 100.0)),
        ),
        None if by_datanodes.is_some() => {}
        None => result.caveats.push(
            "the DataNodes' reads were not all counted, so the input may have come from a cache"
                .into(),
        ),
    }

    let settings = guests::configuration(&hosts.testbed, &plan, GuestRole::Master, &job.settings);
    let details =
        Details { plan, samples: sampled.samples, histories: histories.unwrap_or_default() };
    bundle.add_details(id, &details, &settings)?;
    let since_start = |span: Span| Span { from: span.from - start, to: span.to - start };
    let phases = phases.into_iter().map(|(phase, span)| (phase, since_start(span))).collect();
    let timeline = Timeline { start, phases, sampled: since_start(span) };
    Ok(Ran {
        result,
        timeline,
        flaws,
        output: output.ok(),
        counted_traffic: sampled.counted_traffic,
        cpu_probe_seconds,
    })
}

struct Observer<'a> {
    job: &'a Job,
    lasting: &'a Hdfs<'a>,
    watch: &'a Watch,
    sampler: Option<Sampler<'a>>,
    start: f64,
    /// Since when guests are sampled too.
    from: f64,
    seen: Option<Seen>,
}

struct Seen {
    plan: Plan,
    sampled: Sampled,
    span: Span,
    histories: Result<String>,
    output: Result<Digest>,
}

impl Witness for Observer<'_> {
    async fn before(&mut self, cluster: &Cluster<'_>) {
        if let Some(sampler) = &mut self.sampler {
            sampler.add_guests(cluster).await;
        }
        self.from = local::now();
        self.watch.guests_are_working.set(true);
    }

    async fn after(&mut self, cluster: &Cluster<'_>, work: &HdfsPath, applications: &[String]) {
        self.watch.guests_are_working.set(false);
        // A DataNode's writes count when it makes them, and its disk's only when they reach it.
        or_stop(prepare::flush(cluster.hosts))
            .await
            .unwrap_or_else(|error| tracing::warn!("{error:#}"));
        let (span, Some(sampler)) =
            (Span { from: self.from, to: local::now() }, self.sampler.take())
        else {
            return;
        };
        let sampled = sampler.finish(self.start).await;

        let output = async {
            let Readings { output, pattern, .. } = Readings::of(&self.job.workload);
            let blocks = inspect::visible(&self.lasting.namenode, &self.job.output).await?;
            verify::digest(cluster, &self.lasting.namenode, &blocks, output, pattern).await
        };
        let (output, histories) =
            (or_stop(output).await, or_stop(histories(cluster, work, applications)).await);
        self.seen = Some(Seen { plan: cluster.plan.clone(), sampled, span, histories, output });
    }
}

async fn histories(
    cluster: &Cluster<'_>,
    work: &HdfsPath,
    applications: &[String],
) -> Result<String> {
    let folder = guests::history_folder(work);
    let script = Script::as_hadoop("reading the job's history", r#"hadoop fs -cat "$@""#)
        .args(applications.iter().map(|id| format!("{folder}/*/job_{id}-*.jhist")))
        .within(Duration::from_secs(120).mul_f64(cluster.plan.slowdown()));
    cluster.login(cluster.plan.master()).await?.run(script).await
}

fn retried_tasks(histories: &str) -> Result<Option<Flaw>> {
    let retries = history::read(histories)?.retries;
    Ok(retries.first().map(|first| {
        FlawKind::TaskRetried.with(format!("{} attempts were lost, first {first}", retries.len()))
    }))
}

fn replicas_moved(before: &BlockMap, after: &BlockMap) -> Option<Flaw> {
    let kept =
        before.blocks().zip(after.blocks()).filter(|(before, after)| before == after).count();
    let moved = before.blocks().count().max(after.blocks().count()) - kept;
    (moved > 0).then(|| FlawKind::ReplicasMoved.with(format!("those of {moved} blocks")))
}

/// What `subject` read on the DataNodes' hosts, over what the job took from them. Nothing unless
/// each host was sampled `until` then.
fn share_read(
    lasting: &Hdfs,
    samples: &Samples,
    subject: &Subject,
    until: f64,
    result: &Trial,
    input: &BlockMap,
) -> Option<f64> {
    let read = |host: &morpho_testbed::Host| {
        let track = track(samples.get(&host.name)?, subject)?;
        track.times.last().filter(|last| **last > until - 2.0)?;
        track.growth(Metric::ReadBytes, Span::ALWAYS)
    };
    let read: f64 =
        lasting.instance.datanodes(&lasting.hosts.testbed).map(read).sum::<Option<_>>()?;
    let taken = result
        .load_bytes
        .or(result.input_bytes)
        .map_or(input.size(), |it| it.total().min(input.size()));
    Some(if taken.0 == 0 { 1.0 } else { read / taken.0 as f64 })
}
