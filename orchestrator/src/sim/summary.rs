//! Means and intervals over a scenario's seeds.

use morpho_testbed::Bytes;
use serde::Serialize;

use super::{
    outcome::{Outcome, Phases},
    scenario::Arm,
};
use crate::{
    counters::contention::Traffic,
    stats::{self, SpeedUp},
};

/// One load under one arm.
pub struct Cell {
    pub load: String,
    pub arm: Arm,
    pub runs: Vec<Run>,
}

pub struct Run {
    /// From 1. The same repeat of another arm has the same jobs.
    pub repeat: u32,
    pub jobs: Vec<Outcome>,
}

/// A cell's figures. Times are means over a run's jobs, and bytes are sums over them.
#[derive(Serialize)]
pub struct Figures<'a> {
    pub simulated: bool,
    pub load: &'a str,
    #[serde(flatten)]
    pub arm: Arm,
    pub jobs: usize,
    pub repeats: usize,
    pub mean_job_seconds: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job_seconds_interval: Option<[f64; 2]>,
    pub cross_rack_bytes: Bytes,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cross_rack_interval: Option<[f64; 2]>,
    pub phases: Phases,
    pub cross_rack: Traffic,
    /// The share of the maps' input.
    pub host_local: f64,
    /// From the first job's arrival until the last one's output is stored.
    pub span_seconds: f64,
}

/// An arm against the last arm of its load, seed by seed.
#[derive(Serialize)]
pub struct Comparison<'a> {
    pub simulated: bool,
    pub load: &'a str,
    pub subject: Arm,
    pub baseline: Arm,
    pub time_saved: Option<Saving>,
    /// Absent if either sent nothing across racks.
    pub cross_rack_saved: Option<Saving>,
}

/// The share of the baseline's amount that the subject does without. Below zero, it needs more.
#[derive(Clone, Copy, Serialize)]
pub struct Saving {
    pub share: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interval: Option<[f64; 2]>,
}

impl Run {
    fn sum(&self, figure: impl Fn(&Outcome) -> f64) -> f64 {
        self.jobs.iter().map(figure).sum()
    }

    fn mean_seconds(&self) -> f64 {
        self.sum(Outcome::seconds) / self.jobs.len() as f64
    }

    fn cross_rack_bytes(&self) -> f64 {
        self.sum(Outcome::cross_rack_bytes)
    }

    fn span_seconds(&self) -> f64 {
        let end = self.jobs.iter().map(|job| job.arrival + job.seconds()).fold(0.0, f64::max);
        end - self.jobs[0].arrival
    }
}

impl Cell {
    pub fn figures(&self) -> Figures<'_> {
        let (jobs, repeats) = (self.runs[0].jobs.len(), self.runs.len());
        let each = |figure: &dyn Fn(&Run) -> f64| self.runs.iter().map(figure).collect::<Vec<_>>();
        let mean = |figure: &dyn Fn(&Run) -> f64| each(figure).iter().sum::<f64>() / repeats as f64;
        let total = |figure: &dyn Fn(&Outcome) -> f64| mean(&|run| run.sum(figure));
        let [queue, up, load, job, store] =
            std::array::from_fn(|at| total(&|job| job.phases.parts()[at]) / jobs as f64);
        let [input, shuffle, output, copying, other] =
            std::array::from_fn(|at| total(&|job| job.cross_rack().parts()[at]).round());
        let near = total(&|job| job.moved.input.host_local);
        let far = total(&|job| job.moved.input.rack_local + job.moved.input.cross_rack);
        Figures {
            simulated: true,
            load: &self.load,
            arm: self.arm,
            jobs,
            repeats,
            mean_job_seconds: mean(&Run::mean_seconds),
            job_seconds_interval: stats::interval_of_mean(&each(&Run::mean_seconds)),
            cross_rack_bytes: Bytes(mean(&Run::cross_rack_bytes).round() as u64),
            cross_rack_interval: stats::interval_of_mean(&each(&Run::cross_rack_bytes)),
            phases: Phases { queue, up, load, job, store },
            cross_rack: Traffic { input, shuffle, output, copying, other },
            host_local: near / (near + far),
            span_seconds: mean(&Run::span_seconds),
        }
    }

    fn saving(&self, baseline: &Self, figure: fn(&Run) -> f64) -> Option<Saving> {
        let pairs: Vec<_> =
            self.runs.iter().zip(&baseline.runs).map(|(a, b)| (figure(a), figure(b))).collect();
        let SpeedUp { ratio, interval, .. } =
            stats::paired(&pairs).filter(|it| it.ratio.is_normal())?;
        let saved = |ratio: f64| 1.0 - 1.0 / ratio;
        Some(Saving { share: saved(ratio), interval: interval.map(|ends| ends.map(saved)) })
    }
}

/// `loads` has each load's cells.
pub fn comparisons<'a>(loads: impl Iterator<Item = &'a [Cell]>) -> Vec<Comparison<'a>> {
    let compare = |(baseline, subjects): (&'a Cell, &'a [Cell])| {
        subjects.iter().map(move |subject| Comparison {
            simulated: true,
            load: &subject.load,
            subject: subject.arm,
            baseline: baseline.arm,
            time_saved: subject.saving(baseline, Run::mean_seconds),
            cross_rack_saved: subject.saving(baseline, Run::cross_rack_bytes),
        })
    };
    loads.filter_map(<[Cell]>::split_last).flat_map(compare).collect()
}
