//! Linear regression from sums, so that its cost grows only with the number of rows.

use nalgebra::{DMatrix, DVector};

/// The normal equations.
#[derive(Clone)]
pub struct Sums {
    pub gram: DMatrix<f64>,
    pub moment: DVector<f64>,
}

/// What is known of the weights, as a normal distribution.
pub struct Belief {
    pub mean: DVector<f64>,
    pub covariance: DMatrix<f64>,
}

/// Each sweep solves for one weight at a time, from a start that is nearly right.
const SWEEPS: usize = 400;

impl Sums {
    pub fn new(columns: usize) -> Self {
        Self { gram: DMatrix::zeros(columns, columns), moment: DVector::zeros(columns) }
    }

    /// Starts from a mean and a standard deviation for each weight. They decide what the rows cannot.
    pub fn believing(priors: impl IntoIterator<Item = (f64, f64)>) -> Self {
        let (moment, precision): (Vec<_>, Vec<_>) =
            priors.into_iter().map(|(mean, doubt)| (mean / doubt.powi(2), doubt.powi(-2))).unzip();
        Self { gram: DMatrix::from_diagonal(&precision.into()), moment: moment.into() }
    }

    /// `noise` is the standard deviation of `value`.
    pub fn add(&mut self, row: &DVector<f64>, value: f64, noise: f64) {
        self.gram.ger(noise.powi(-2), row, row, 1.0);
        self.moment.axpy(value / noise.powi(2), row, 1.0);
    }

    /// Nothing unless all that was added was finite.
    pub fn solve(&self) -> Option<Belief> {
        let factors = self.gram.clone().cholesky()?;
        let belief = Belief { mean: factors.solve(&self.moment), covariance: factors.inverse() };
        belief.mean.iter().all(|it| it.is_finite()).then_some(belief)
    }

    /// For weights that are costs, and so never negative.
    pub fn solve_for_costs(&self) -> Option<Belief> {
        let Belief { mean, covariance } = self.solve()?;
        let (sweeps, mut mean) =
            (if mean.min() < 0.0 { SWEEPS } else { 0 }, mean.map(|it| it.max(0.0)));
        for at in (0..mean.len()).cycle().take(sweeps * mean.len()) {
            let slope = self.moment[at] - self.gram.column(at).dot(&mean);
            mean[at] = (mean[at] + slope / self.gram[(at, at)]).max(0.0);
        }
        Some(Belief { mean, covariance })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(points: &[(f64, f64)]) -> Sums {
        let mut sums = Sums::believing([(0.0, 1e6); 2]);
        points.iter().for_each(|(x, y)| sums.add(&vec![1.0, *x].into(), *y, 1.0));
        sums
    }

    #[test]
    fn a_cost_that_would_be_negative_leaves_the_rest_to_the_others() {
        // They lie on 2x - 1. The best line through the origin has the slope 22 / 14.
        let sums = line(&[(1.0, 1.0), (2.0, 3.0), (3.0, 5.0)]);
        assert!((sums.solve().unwrap().mean - DVector::from(vec![-1.0, 2.0])).norm() < 1e-6);
        let costs = sums.solve_for_costs().unwrap().mean;
        assert!((costs - DVector::from(vec![0.0, 22.0 / 14.0])).norm() < 1e-6);
        assert!(line(&[(1.0, f64::NAN)]).solve().is_none());
    }
}
