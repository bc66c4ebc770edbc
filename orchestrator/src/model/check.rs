//! Holds a model against measured trials and heaps.

use anyhow::Result;
use itertools::Itertools;
use serde::Serialize;

use super::{Model, hdfs::HdfsModel, shape::Shape};
use crate::{
    experiment::schedule::Case,
    stats::{CONFIDENCE, median},
    trial::record::Heap,
};

/// A few dozen trials say little about the widest alone.
pub const CLAIMS: [f64; 3] = [0.5, 0.8, CONFIDENCE];

/// Seconds of the job phase.
#[derive(Serialize)]
pub struct Checked {
    pub allocation: String,
    #[serde(flatten)]
    pub case: Case,
    pub held_out: bool,
    pub measured: f64,
    pub predicted: f64,
    /// One for each of `CLAIMS`.
    pub intervals: Vec<[f64; 2]>,
    pub published: f64,
}

/// Medians of how far times are from measured ones, as shares of those.
#[derive(Serialize)]
pub struct Errors {
    pub count: usize,
    pub model: Option<f64>,
    pub published: Option<f64>,
    /// For each of `CLAIMS`, how many fell within that interval.
    pub covered: Vec<usize>,
}

pub fn median_error(pairs: impl Iterator<Item = (f64, f64)>) -> Option<f64> {
    median(pairs.map(|(estimated, measured)| (estimated / measured - 1.0).abs()))
}

impl Checked {
    pub fn of(
        model: &Model,
        shape: &Shape,
        (allocation, case): (&str, &Case),
        measured: f64,
        held_out: bool,
    ) -> Result<Self> {
        let predictions: Vec<_> =
            CLAIMS.iter().map(|it| model.predict(shape, *it)).try_collect()?;
        Ok(Self {
            allocation: allocation.into(),
            case: case.clone(),
            held_out,
            measured,
            predicted: predictions[0].job_seconds,
            intervals: predictions.iter().map(|it| it.interval).collect(),
            published: predictions[0].published_job_seconds,
        })
    }
}

impl Errors {
    pub fn of(trials: &[Checked], held_out: bool) -> Self {
        let chosen = || trials.iter().filter(|it| it.held_out == held_out);
        let covers = |it: &&Checked, at: usize| {
            (it.intervals[at][0]..=it.intervals[at][1]).contains(&it.measured)
        };
        Self {
            count: chosen().count(),
            model: median_error(chosen().map(|it| (it.predicted, it.measured))),
            published: median_error(chosen().map(|it| (it.published, it.measured))),
            covered: (0..CLAIMS.len())
                .map(|at| chosen().filter(|it| covers(it, at)).count())
                .collect(),
        }
    }
}

/// Each repeat of a case, with its next.
pub fn repeats(trials: &[Checked]) -> Vec<(f64, f64)> {
    let cases = trials.iter().into_group_map_by(|it| (&it.allocation, &it.case));
    cases.values().flat_map(|all| all.iter().map(|it| it.measured).tuple_windows()).collect()
}

#[derive(Serialize)]
pub struct CheckedHeap {
    #[serde(flatten)]
    pub measured: Heap,
    pub held_out: bool,
    pub predicted: f64,
    pub error: f64,
    /// The same for what files and blocks add, which the idle heap would otherwise hide.
    pub growth_error: f64,
}

impl CheckedHeap {
    pub fn of(model: &HdfsModel, measured: Heap) -> Self {
        let (predicted, bytes) = (
            model.heap_bytes(measured.files.into(), measured.blocks.into()),
            measured.bytes.0 as f64,
        );
        Self {
            measured,
            held_out: measured.files > model.most_files,
            predicted,
            error: predicted / bytes - 1.0,
            growth_error: (predicted - bytes) / (bytes - model.base_bytes),
        }
    }
}
