//! Weighs one workload's terms by its trials, and learns how far the result may be off by leaving
//! set-ups out in turn.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use itertools::Itertools;
use nalgebra::DVector;
use serde::{Deserialize, Serialize};

use super::{
    observation::Observation,
    published::Published,
    shape::{Shape, value_of},
    spread::{Estimate, Part, Spread},
    stage::{Stage, Stages},
    terms::{Term, terms},
};
use crate::{
    calibration::{Calibration, measure::map_speed},
    experiment::schedule::Dataset,
    regression::Sums,
};

const FOLDS: usize = 10;
/// How much a stage varies between repeats, as a share of the job. It only sets how many trials
/// outweigh a prior: intervals come from measured errors.
const NOISE: f64 = 0.04;

#[derive(Clone, Serialize, Deserialize)]
pub struct Fitted {
    pub trials: usize,
    /// Its first trial's. A question's data lies like it, unless the question says otherwise.
    pub data: Dataset,
    /// Each circumstance, with the values that it had.
    pub measured: BTreeMap<String, BTreeSet<String>>,
    pub published: Published,
    pub map_speeds: MapSpeeds,
    pub stages: BTreeMap<Stage, StageFit>,
    pub job_spread: Spread,
    pub total_spread: Spread,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct StageFit {
    pub terms: Vec<String>,
    pub weights: Vec<f64>,
    /// Of the weights, row by row.
    pub covariance: Vec<f64>,
    pub spread: Spread,
}

/// Bytes for each second of CPU, by the tasks' Java compiler. The calibration has one for both.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct MapSpeeds {
    quick: Option<f64>,
    optimising: Option<f64>,
}

impl MapSpeeds {
    fn of(trials: &[&Observation]) -> Self {
        let [quick, optimising] = [false, true].map(|optimises| {
            let own = trials.iter().filter(|it| it.shape.optimises == optimises);
            map_speed(&Vec::from_iter(own.map(|it| &it.reading)))
        });
        Self { quick, optimising }
    }

    pub fn terms(
        self,
        stage: Stage,
        shape: &Shape,
        calibration: &Calibration,
    ) -> Result<Vec<Term>> {
        // A mode that was never measured is answered with the others' start, and said to be outside.
        let overheads = calibration.overheads_in(shape.mode).unwrap_or(calibration.overheads);
        let mut speeds = calibration.speeds(&shape.workload)?;
        let own = if shape.optimises { self.optimising } else { self.quick };
        speeds.map_bytes_per_core_second = own.unwrap_or(speeds.map_bytes_per_core_second);
        Ok(terms(stage, shape, &overheads, &speeds))
    }
}

pub fn row(terms: &[Term]) -> DVector<f64> {
    DVector::from_iterator(terms.len(), terms.iter().map(|it| it.seconds))
}

/// `trials` are of one workload, and at least one. Also returns each one's estimate by a fit that
/// lacked its set-up or, if all have the same, by one that lacked the trial.
pub fn fit(trials: &[&Observation], calibration: &Calibration) -> Result<(Fitted, Vec<Stages>)> {
    let cases: BTreeSet<_> = trials.iter().map(|it| &it.case).collect();
    let cases: BTreeMap<_, _> = cases.into_iter().zip(0..).collect();
    let fold = |(at, trial): (usize, &&Observation)| {
        (if cases.len() > 1 { cases[&trial.case] } else { at }) % FOLDS
    };
    let folds: Vec<_> = trials.iter().enumerate().map(fold).collect();
    let measured = || trials.iter().map(|it| &it.seconds);

    let map_speeds = MapSpeeds::of(trials);
    let (mut stages, mut estimates) = (BTreeMap::new(), vec![Estimate::default(); trials.len()]);
    for stage in Stage::ALL {
        let kinds = map_speeds.terms(stage, &trials[0].shape, calibration)?;
        let rows = trials
            .iter()
            .map(|it| map_speeds.terms(stage, &it.shape, calibration).map(|it| row(&it)));
        let rows: Vec<_> = rows.try_collect()?;
        let without = |left_out: Option<usize>| {
            let mut sums = Sums::believing(kinds.iter().map(|it| it.prior));
            for at in (0..trials.len()).filter(|at| Some(folds[*at]) != left_out) {
                let seconds = trials[at].seconds;
                sums.add(&rows[at], seconds.of(stage), NOISE * seconds.job());
            }
            sums.solve_for_costs().with_context(|| format!("the times of {stage} are not numbers"))
        };
        for left_out in folds.iter().copied().unique() {
            let weights = without(Some(left_out))?;
            for at in folds.iter().positions(|it| *it == left_out) {
                estimates[at].set(stage, &rows[at], &weights);
            }
        }
        let belief = without(None)?;
        let fit = StageFit {
            terms: kinds.iter().map(|it| it.name.into()).collect(),
            weights: belief.mean.as_slice().into(),
            covariance: belief.covariance.as_slice().into(),
            spread: Spread::of(Part::Stage(stage), &estimates, measured()),
        };
        stages.insert(stage, fit);
    }

    let circumstances: Vec<_> = trials.iter().map(|it| it.shape.circumstances()).collect();
    let values = |name: &String| {
        (name.clone(), circumstances.iter().map(|it| value_of(it, name).to_string()).collect())
    };
    let fitted = Fitted {
        trials: trials.len(),
        data: trials[0].case.setup.data,
        measured: circumstances.iter().flat_map(|it| it.keys()).unique().map(values).collect(),
        published: Published::fit(trials, &calibration.speeds(&trials[0].shape.workload)?),
        map_speeds,
        stages,
        job_spread: Spread::of(Part::Job, &estimates, measured()),
        total_spread: Spread::of(Part::Whole, &estimates, measured()),
    };
    Ok((fitted, estimates.iter().map(|it| it.seconds).collect()))
}
