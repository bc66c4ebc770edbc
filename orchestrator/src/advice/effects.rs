//! What each choice does to the job's time, with all the others held equal: an analysis of variance
//! on its logarithm. A choice's values are not taken to lie on a line.

use std::{collections::BTreeMap, ops::Range};

use itertools::Itertools;
use nalgebra::{DMatrix, DVector};
use serde::Serialize;
use statrs::distribution::{ContinuousCDF, FisherSnedecor};

use crate::{
    model::shape::{Choices, value_of},
    regression::Sums,
    stats::{self, CONFIDENCE, students},
};

/// The chance that anything is reported of choices that all do nothing.
const FALSE_ALARMS: f64 = 0.01;
/// A smaller gain is not worth a change, however sure.
const LEAST_RATIO: f64 = 1.02;
/// An effect that may still be this large is not ruled out.
const NOTABLE_RATIO: f64 = 1.15;
/// Trials beyond those that the effects use up. Fewer say nothing about the noise.
const FEWEST_SPARE: usize = 4;
/// The work grows with the cube of the values that all choices take.
pub const MOST_VALUES: usize = 300;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Finding {
    Matters,
    /// It may matter, or be noise.
    Unsettled,
    Small,
    /// It never changed without another.
    Entangled,
    TooFewTrials,
}

#[derive(Debug, Serialize)]
pub struct Effect {
    pub setting: String,
    pub finding: Finding,
    /// How many trials had each.
    pub values: BTreeMap<String, usize>,
    #[serde(flatten)]
    pub contrast: Option<Contrast>,
}

#[derive(Debug, Serialize)]
pub struct Contrast {
    pub best: String,
    pub worst: String,
    /// The job's time with the worst over that with the best.
    pub ratio: f64,
    pub interval: [f64; 2],
    /// Of the F test, raised by Holm's rule for the number of tests.
    pub p: f64,
}

/// Each choice that varied, and how many trials had each of its values.
pub fn varied<'a>(
    all: impl Iterator<Item = &'a Choices> + Clone,
) -> Vec<(String, BTreeMap<String, usize>)> {
    let counts = |name: &String| {
        let counts = all.clone().counts_by(|it| value_of(it, name));
        (name.clone(), counts.into_iter().map(|(value, count)| (value.into(), count)).collect())
    };
    let names = all.clone().flat_map(|it| it.keys()).unique().sorted();
    names.map(counts).filter(|(_, values): &(_, BTreeMap<_, _>)| values.len() > 1).collect()
}

struct Solution {
    weights: DVector<f64>,
    inverse: DMatrix<f64>,
    rank: usize,
    /// Of the sum of squares.
    explained: f64,
}

/// Columns may depend on each other, so it takes the pseudo-inverse.
fn solve(sums: &Sums, without: Range<usize>) -> Solution {
    let kept: Vec<_> = (0..sums.moment.len()).filter(|at| !without.contains(at)).collect();
    let mut eigen = sums.gram.select_rows(&kept).select_columns(&kept).symmetric_eigen();
    let (least, moment) = (eigen.eigenvalues.max() * 1e-10, sums.moment.select_rows(&kept));
    eigen.eigenvalues.apply(|it| *it = if *it > least { it.recip() } else { 0.0 });
    let (rank, inverse) =
        (eigen.eigenvalues.iter().filter(|it| **it > 0.0).count(), eigen.recompose());
    let weights = &inverse * &moment;
    Solution { explained: weights.dot(&moment), weights, inverse, rank }
}

/// Each trial is its choices and its seconds. Those that matter come first, the largest on top.
pub fn rank(trials: &[(Choices, f64)]) -> Vec<Effect> {
    let varied = varied(trials.iter().map(|it| &it.0));
    // The first column is the mean's, and each value has one.
    let (mut columns, mut width) = (Vec::new(), 1);
    for (_, values) in &varied {
        columns.push(width..width + values.len());
        width += values.len();
    }
    let centre = stats::mean(trials.iter().map(|it| it.1.ln())).unwrap_or(0.0);
    let (mut sums, mut squares) = (Sums::new(width), 0.0);
    for (choices, seconds) in trials {
        let is_own = varied.iter().flat_map(|(name, values)| {
            values.keys().map(|it| f64::from(u8::from(it == value_of(choices, name))))
        });
        let row = DVector::from_iterator(width, [1.0].into_iter().chain(is_own));
        sums.add(&row, seconds.ln() - centre, 1.0);
        squares += (seconds.ln() - centre).powi(2);
    }
    let full = solve(&sums, 0..0);
    let spare = trials.len().saturating_sub(full.rank);
    let noise = (squares - full.explained).max(1e-12) / spare as f64;

    let contrast = |values: Vec<&String>, own: Range<usize>| {
        let (rest, freedom) = (solve(&sums, own.clone()), own.len() - 1);
        if full.rank != rest.rank + freedom {
            return None;
        }
        let gain = (full.explained - rest.explained).max(0.0) / freedom as f64;
        let (best, worst) = own.clone().minmax_by_key(|at| full.weights[*at]).into_option()?;
        let at = |row, column| full.inverse[(row, column)];
        let variance = noise * (at(best, best) + at(worst, worst) - 2.0 * at(best, worst));
        let (gap, margin) = (
            full.weights[worst] - full.weights[best],
            students(CONFIDENCE, spare as f64)? * variance.sqrt(),
        );
        Some(Contrast {
            best: values[best - own.start].clone(),
            worst: values[worst - own.start].clone(),
            ratio: gap.exp(),
            interval: [(gap - margin).exp(), (gap + margin).exp()],
            p: FisherSnedecor::new(freedom as f64, spare as f64).ok()?.sf(gain / noise),
        })
    };
    let effect = |((setting, values), own): ((_, BTreeMap<_, _>), _)| match spare {
        ..FEWEST_SPARE => {
            Effect { setting, finding: Finding::TooFewTrials, values, contrast: None }
        }
        _ => {
            let contrast = contrast(values.keys().collect(), own);
            Effect { setting, finding: Finding::Entangled, values, contrast }
        }
    };
    let mut effects: Vec<_> = varied.into_iter().zip(columns).map(effect).collect();
    judge(&mut effects);
    let ratio = |it: &Effect| it.contrast.as_ref().map_or(0.0, |it| it.ratio);
    effects.sort_by(|a, b| a.finding.cmp(&b.finding).then(ratio(b).total_cmp(&ratio(a))));
    effects
}

fn judge(effects: &mut [Effect]) {
    let tested = effects.iter_mut().filter_map(|it| Some((&mut it.finding, it.contrast.as_mut()?)));
    let (tested, mut raised) = (tested.sorted_by(|a, b| a.1.p.total_cmp(&b.1.p)), 0.0);
    for (left, (finding, contrast)) in (1..=tested.len()).rev().zip(tested) {
        raised = (contrast.p * left as f64).clamp(raised, 1.0);
        contrast.p = raised;
        *finding = match contrast {
            it if it.p < FALSE_ALARMS && it.ratio >= LEAST_RATIO => Finding::Matters,
            it if it.interval[1] >= NOTABLE_RATIO => Finding::Unsettled,
            _ => Finding::Small,
        };
    }
}
