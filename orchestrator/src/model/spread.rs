//! How far a run may be from its estimate.

use nalgebra::DVector;
use serde::{Deserialize, Serialize};
use statrs::distribution::{ContinuousCDF, Normal};

use super::stage::{Stage, Stages};
use crate::{regression::Belief, stats::students};

/// A stage's error counts as a share of its time and this, since some take none.
const SHORT_STAGE_SECONDS: f64 = 1.0;

#[derive(Clone, Copy, Default)]
pub struct Estimate {
    pub seconds: Stages,
    /// What the weights' doubt adds. It grows with the distance from the trials.
    variance: Stages,
}

#[derive(Clone, Copy)]
pub enum Part {
    Stage(Stage),
    Job,
    Whole,
}

/// Of estimates by fits that lacked their set-ups. Both are mean squares of shares of the time.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Spread {
    errors: f64,
    doubt: f64,
}

/// How many standard deviations an interval has to either side. Errors are known from only so many trials.
#[derive(Clone, Copy)]
pub struct Reach {
    measured: f64,
    believed: f64,
}

impl Reach {
    pub fn of(confidence: f64, trials: usize) -> Option<Self> {
        let measured = students(confidence, trials as f64 - 1.0)?;
        Some(Self { measured, believed: Normal::standard().inverse_cdf(0.5 + confidence / 2.0) })
    }
}

impl Part {
    fn of(self, all: &Stages) -> f64 {
        match self {
            Self::Stage(stage) => all.of(stage),
            Self::Job => all.job(),
            Self::Whole => all.total(),
        }
    }

    fn margin(self) -> f64 {
        if let Self::Stage(_) = self { SHORT_STAGE_SECONDS } else { 0.0 }
    }

    fn padded(self, seconds: &Stages) -> f64 {
        self.of(seconds) + self.margin()
    }
}

impl Estimate {
    pub fn set(&mut self, stage: Stage, row: &DVector<f64>, weights: &Belief) {
        self.seconds.0[stage as usize] = row.dot(&weights.mean);
        self.variance.0[stage as usize] = row.dot(&(&weights.covariance * row));
    }

    fn doubt(&self, part: Part) -> f64 {
        part.of(&self.variance) / part.padded(&self.seconds).powi(2)
    }
}

impl Spread {
    /// `measured` has the times of each of `estimates`.
    pub fn of<'a>(
        part: Part,
        estimates: &[Estimate],
        measured: impl Iterator<Item = &'a Stages>,
    ) -> Self {
        let error = |(ours, real): (&Estimate, &Stages)| {
            (part.padded(real) / part.padded(&ours.seconds)).ln().powi(2)
        };
        let count = estimates.len() as f64;
        Self {
            errors: estimates.iter().zip(measured).map(error).sum::<f64>() / count,
            doubt: estimates.iter().map(|it| it.doubt(part)).sum::<f64>() / count,
        }
    }

    /// As a share of the time.
    pub fn usual_error(self) -> f64 {
        self.errors.sqrt().exp_m1()
    }

    /// The errors already have as much of the weights' doubt in them as their own estimates had, so
    /// only more than that widens it.
    pub fn interval(self, part: Part, estimate: &Estimate, reach: Reach) -> [f64; 2] {
        // A logarithm has this variance, if the time has that share of its own square.
        let doubt = (estimate.doubt(part) - self.doubt).max(0.0).ln_1p();
        let width = (reach.measured * self.errors.sqrt()).hypot(reach.believed * doubt.sqrt());
        let middle = part.padded(&estimate.seconds);
        [-width, width].map(|it| (middle * it.exp() - part.margin()).max(0.0))
    }
}
