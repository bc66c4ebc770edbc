//! What the model and the advisor take from one valid trial.

use anyhow::{Context, Result};
use itertools::Itertools;
use serde::Serialize;

use super::{
    shape::{Job, Shape},
    stage::Stages,
};
use crate::{
    blocks::BlockMap,
    calibration::{cores, machine_threads, reading::Reading},
    counters::{Metric, Span, Subject, contention::Evidence},
    experiment::{Experiment, schedule::Case},
    hadoop::history::Attempt,
    plan::Guest,
    stats::mean,
    trial::record::{Allocation, Record},
};

pub struct Observation {
    pub case: Case,
    pub allocation: String,
    pub shape: Shape,
    pub seconds: Stages,
    pub tasks: TaskSeconds,
    pub guests: Vec<GuestMetrics>,
    pub reading: Reading,
}

/// Sums over the first job's tasks.
#[derive(Clone, Copy, Default)]
pub struct TaskSeconds {
    pub map: f64,
    pub copy: f64,
    pub sort: f64,
    pub reduce: f64,
}

/// The paper's four figures for a worker, over the job phase.
#[derive(Clone, Serialize)]
pub struct GuestMetrics {
    pub guest: String,
    /// The mean time that it took over a task.
    pub response_seconds: Option<f64>,
    /// On its scratch disk.
    pub io_bytes_per_second: Option<f64>,
    /// Of the CPU time that it was allowed.
    pub cpu_ratio: Option<f64>,
    /// What its tasks exchanged with HDFS, fetched from maps and left for reducers.
    pub network_bytes: Option<f64>,
}

impl GuestMetrics {
    pub const NAMES: [&str; 4] =
        ["response time", "I/O throughput", "CPU ratio", "network traffic"];

    pub fn figures(&self) -> [Option<f64>; 4] {
        [self.response_seconds, self.io_bytes_per_second, self.cpu_ratio, self.network_bytes]
    }

    /// Each figure over those that have it.
    pub fn mean<'a>(guest: &str, all: impl Iterator<Item = &'a Self> + Clone) -> Self {
        let [response_seconds, io_bytes_per_second, cpu_ratio, network_bytes] =
            [0, 1, 2, 3].map(|at| mean(all.clone().filter_map(|it| it.figures()[at])));
        Self {
            guest: guest.into(),
            response_seconds,
            io_bytes_per_second,
            cpu_ratio,
            network_bytes,
        }
    }

    fn of(guest: &Guest, tasks: &[&Attempt], evidence: Evidence, job: Span) -> Self {
        let outside = evidence.on(&guest.host, &Subject::Guest(guest.label.clone()));
        let disk = evidence.on(&guest.host, &Subject::InGuest(guest.label.clone())).or(outside);
        let moved = |metric| disk?.growth(metric, job);
        let moved = moved(Metric::ReadBytes).zip(moved(Metric::WrittenBytes));
        let computed = outside.and_then(|it| it.growth(Metric::CpuMicroseconds, job));
        let exchanged = |it: &&Attempt| {
            it.hdfs_bytes_read as f64 + it.hdfs_bytes_written as f64 + it.shuffled_bytes as f64
        };
        Self {
            guest: guest.label.clone(),
            response_seconds: mean(tasks.iter().map(|it| it.end - it.start)),
            io_bytes_per_second: moved.map(|(read, written)| (read + written) / job.seconds()),
            cpu_ratio: computed.map(|it| it / 1e6 / job.seconds() / cores(guest)),
            network_bytes: Some(tasks.iter().map(exchanged).sum()),
        }
    }
}

impl Observation {
    pub fn of(
        (experiment, allocation): (&Experiment, &Allocation),
        record: &Record,
        input: &BlockMap,
        evidence: Evidence,
    ) -> Result<Self> {
        let Evidence { testbed, plan, timeline, history, .. } = evidence;
        let (setup, threads) = (&record.case.setup, machine_threads(allocation));
        let phases = &record.ran().context("it failed")?.result.phases;
        let (job, (maps, reduces)) =
            (timeline.job().context("it has no job phase")?, history.first_job());

        let last = |tasks: &[&Attempt], time: fn(&Attempt) -> f64| {
            tasks.iter().map(|it| time(it)).fold(0.0, f64::max)
        };
        let ends = [
            maps.iter().map(|it| it.start).fold(f64::MAX, f64::min),
            last(&maps, |it| it.end),
            last(&reduces, |it| it.copied),
            last(&reduces, |it| it.sorted),
            last(&reduces, |it| it.end),
            f64::MAX,
        ];
        // The guests' clocks may differ a little from the controller's.
        let mut before = 0.0;
        let [start, map, copy, sort, reduce, finish] = ends.map(|end| {
            let end = (end - timeline.start - job.from).max(before).min(phases.job);
            end - std::mem::replace(&mut before, end)
        });
        let [up, load, down] = [phases.up, phases.load, phases.down].map(Option::unwrap_or_default);

        let sum = |tasks: &[&Attempt], time: fn(&Attempt) -> f64| {
            tasks.iter().map(|it| time(it).max(0.0)).sum()
        };
        let by_guest = history.attempts.iter().into_group_map_by(|it| it.guest.as_str());
        let metrics = |guest: &Guest| {
            let tasks = by_guest.get(guest.hostname().as_str()).map_or(&[][..], Vec::as_slice);
            GuestMetrics::of(guest, tasks, evidence, job)
        };
        Ok(Self {
            case: record.case.clone(),
            allocation: record.allocation.clone(),
            shape: Shape::of(
                Job::in_campaign(experiment, &record.case, input),
                testbed,
                plan,
                threads,
            ),
            seconds: Stages([up, load, start, map, copy, sort, reduce, finish, phases.store, down]),
            tasks: TaskSeconds {
                map: sum(&maps, |it| it.end - it.start),
                copy: sum(&reduces, |it| it.copied - it.start),
                sort: sum(&reduces, |it| it.sorted - it.copied),
                reduce: sum(&reduces, |it| it.end - it.sorted),
            },
            guests: plan.workers().iter().map(metrics).collect(),
            reading: Reading::of(&setup.workload, phases, evidence, threads)?,
        })
    }
}

impl<'a> Job<'a> {
    pub fn in_campaign(
        experiment: &Experiment,
        Case { setup, .. }: &'a Case,
        input: &'a BlockMap,
    ) -> Self {
        Self {
            workload: &setup.workload,
            input,
            size: setup.data.size,
            block_size: setup.data.block_size,
            reducers: experiment.reducers,
            settings: &setup.settings,
        }
    }
}
