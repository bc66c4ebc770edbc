//! What one trial's history and samples say of its tasks and overheads.

use anyhow::{Context, Result};
use itertools::Itertools;
use morpho_testbed::Role;

use super::{cores, crowding};
use crate::{
    counters::{Metric, Span, Subject, contention::Evidence},
    hadoop::{history::Attempt, hosts::output_replication},
    plan::Mode,
    trial::Phases,
};

/// A reducer with less input than this shows only its overhead.
pub(super) const TELLING_BYTES: f64 = (1 << 20) as f64;

/// What calibration needs of one valid trial.
pub struct Reading {
    pub(super) workload: String,
    pub(super) mode: Mode,
    pub(super) phases: Phases,
    pub(super) submit_seconds: f64,
    pub(super) commit_seconds: f64,
    pub(super) maps: Vec<Map>,
    /// Sums over the maps, and over the reducers.
    pub(super) mapping: Work,
    pub(super) reducing: Work,
    pub(super) reducers: usize,
    pub(super) crowding: f64,
    pub(super) job_file_bytes: Option<f64>,
    pub(super) heartbeat_bytes_per_second: Option<f64>,
}

pub(super) struct Map {
    /// Since its slot came free.
    pub seconds: f64,
    pub work: Work,
    /// The cores that it could use.
    pub cores: f64,
    /// Whether it was the first task of its slot.
    pub is_cold: bool,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Work {
    pub read: f64,
    pub written: f64,
    pub cpu_seconds: f64,
}

impl Work {
    fn of(attempt: &Attempt) -> Option<Self> {
        let (read, written) = match attempt.is_map {
            true => (attempt.hdfs_bytes_read, attempt.shuffled_bytes),
            false => (attempt.shuffled_bytes, attempt.hdfs_bytes_written),
        };
        Some(Self { read: read as f64, written: written as f64, cpu_seconds: attempt.cpu_seconds? })
    }

    pub fn sum(all: impl IntoIterator<Item = Self>) -> Self {
        all.into_iter().fold(Self::default(), |a, b| Self {
            read: a.read + b.read,
            written: a.written + b.written,
            cpu_seconds: a.cpu_seconds + b.cpu_seconds,
        })
    }

    pub fn ratio(self) -> f64 {
        if self.read > 0.0 { self.written / self.read } else { 0.0 }
    }
}

impl Reading {
    pub fn of(
        workload: &str,
        phases: &Phases,
        evidence: Evidence,
        machine_threads: Option<usize>,
    ) -> Result<Self> {
        let Evidence { plan, timeline, history, .. } = evidence;
        let job = timeline.job().context("it has no job phase")?;
        // A second job counts as committing.
        let (maps, reduces) = history.first_job();
        let first_start = maps.iter().map(|it| it.start).reduce(f64::min);
        let first_start = first_start.context("it has no tasks")?;
        let last_end = maps.iter().chain(&reduces).map(|it| it.end).fold(first_start, f64::max);
        let sum = |attempts: &[&Attempt]| {
            let each: Option<Vec<_>> = attempts.iter().map(|it| Work::of(it)).collect();
            each.map(Work::sum).context("its history lacks the tasks' CPU time")
        };

        let mut timed = Vec::new();
        for guest in plan.workers() {
            let (hostname, slots) = (guest.hostname(), plan.map_slots as usize);
            let own = || maps.iter().filter(|it| it.guest == hostname);
            let ends: Vec<_> = own().map(|it| it.end).sorted_by(f64::total_cmp).collect();
            let cores = (cores(guest) / slots as f64).min(1.0);
            for (turn, map) in own().sorted_by(|a, b| a.start.total_cmp(&b.start)).enumerate() {
                let freed = turn.checked_sub(slots).map(|before| ends[before]);
                let (seconds, work) = (map.end - freed.unwrap_or(first_start), sum(&[map])?);
                // In `emr` mode the copy has used the slot before.
                if freed.is_some() || plan.mode != Mode::Emr {
                    timed.push(Map { seconds, work, cores, is_cold: freed.is_none() });
                }
            }
        }
        let (reducing, worker_seconds) =
            (sum(&reduces)?, plan.workers().len() as f64 * timeline.sampled.to);
        Ok(Self {
            workload: workload.into(),
            mode: plan.mode,
            phases: phases.clone(),
            submit_seconds: first_start - timeline.start - job.from,
            commit_seconds: timeline.start + job.to - last_end,
            maps: timed,
            mapping: sum(&maps)?,
            reducing,
            reducers: reduces.len(),
            crowding: crowding(plan, machine_threads),
            job_file_bytes: job_file_bytes(evidence, reducing.written),
            heartbeat_bytes_per_second: sent(evidence, Metric::OtherBytes)
                .map(|[bytes, _]| bytes / worker_seconds),
        })
    }
}

/// What hosts sent each other of one kind: to and from the master host, and among the rest.
/// Nothing if that host also carried the job's data.
fn sent(evidence: Evidence, metric: Metric) -> Option<[f64; 2]> {
    let (master, span) =
        (evidence.testbed.master(), Span { from: 0.0, ..evidence.timeline.sampled });
    let mut sums = [0.0; 2];
    for (from, tracks) in evidence.samples {
        for track in tracks {
            let Subject::SentTo(to) = &track.subject else { continue };
            let is_among_the_rest = ![from, to].contains(&&master.name);
            sums[usize::from(is_among_the_rest)] += track.growth(metric, span).unwrap_or(0.0);
        }
    }
    (evidence.counted_traffic && master.roles == [Role::Master]).then_some(sums)
}

/// DataNodes pass on a job's files as they do its output, so only a small output leaves them to be seen.
fn job_file_bytes(evidence: Evidence, output: f64) -> Option<f64> {
    let ([_, passed_on], hops) =
        (sent(evidence, Metric::HdfsWriteBytes)?, output_replication(evidence.testbed) - 1);
    let is_visible = output < TELLING_BYTES && hops > 0 && !evidence.plan.mode.is_external();
    is_visible.then(|| passed_on / f64::from(hops) - output)
}
