//! Chooses the settings to try next, by Thompson sampling. A variant is expected to take the time
//! that the performance model gives it, and trials teach a factor on top of that for each value.

pub mod knobs;

use itertools::Itertools;
use nalgebra::DVector;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use statrs::distribution::{ContinuousCDF, Normal};

use self::knobs::Knob;
use crate::{
    experiment::settings::Variant,
    model::stage::Stages,
    regression::{Belief, Sums},
};

/// Standard deviations of logarithms: of a trial, of the model's error for the default, and of
/// what a value does to the stages that it acts on.
const NOISE: f64 = 0.05;
const MODEL_ERROR: f64 = 0.3;
const VALUE_EFFECT: f64 = 0.25;
/// For a variant that has not been tried.
const MOST_DRAWS: usize = 200;

pub struct Search<'a> {
    knobs: Vec<Knob>,
    /// The user's settings that are no knob's.
    fixed: Variant,
    /// For the default.
    stages: Stages,
    /// The model's seconds.
    expected: &'a dyn Fn(&Variant) -> f64,
}

/// The position of each knob's value.
type Point = Vec<usize>;

/// `start` without the settings that are searched.
pub fn default_of(start: &Variant, knobs: &[Knob]) -> Variant {
    let is_searched = |key: &String| knobs.iter().any(|knob| knob.key == key);
    start.clone().into_iter().filter(|(key, _)| !is_searched(key)).collect()
}

impl<'a> Search<'a> {
    /// The values of `start` are searched too.
    pub fn new(
        mut knobs: Vec<Knob>,
        start: &Variant,
        stages: Stages,
        expected: &'a dyn Fn(&Variant) -> f64,
    ) -> Self {
        for knob in &mut knobs {
            let own = start.get(knob.key).cloned();
            knob.values = knob.values.drain(..).chain([own]).unique().collect();
        }
        Self { fixed: default_of(start, &knobs), knobs, stages, expected }
    }

    /// Nothing if every promising variant has been tried. `tried` has each one's seconds.
    pub fn next(&self, tried: &[(Variant, f64)], seed: u64) -> Option<Variant> {
        let Belief { mean, covariance } = self.belief(tried)?;
        let (spread, normal) = (covariance.cholesky()?.unpack(), Normal::standard());
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        random.set_stream(tried.len() as u64);
        let draw = |_| {
            let chance = mean.map(|_| normal.inverse_cdf(random.random_range(1e-9..1.0)));
            let factors = &mean + &spread * chance;
            self.descend(|point| self.logarithm(point) + factors.dot(&self.row(point)))
        };
        (0..MOST_DRAWS).map(draw).find(|it| tried.iter().all(|(old, _)| old != it))
    }

    /// It departs from the default only where the gain is more than its own doubt.
    pub fn best(&self, tried: &[(Variant, f64)]) -> Option<Variant> {
        let Belief { mean, covariance } = self.belief(tried)?;
        Some(self.descend(|point| {
            let mut changes = self.row(point);
            changes[0] = 0.0;
            let doubt = changes.dot(&covariance.diagonal().map(f64::sqrt));
            self.logarithm(point) + mean.dot(&changes) + doubt
        }))
    }

    fn belief(&self, tried: &[(Variant, f64)]) -> Option<Belief> {
        let priors = self.knobs.iter().flat_map(|knob| {
            let seconds: f64 = knob.stages.iter().map(|it| self.stages.of(*it)).sum();
            let reach = (seconds / self.stages.job()).max(NOISE);
            std::iter::repeat_n((0.0, VALUE_EFFECT * reach), knob.values.len() - 1)
        });
        let mut sums = Sums::believing([(0.0, MODEL_ERROR)].into_iter().chain(priors));
        for (variant, seconds) in tried {
            let position = |knob: &Knob| {
                knob.values.iter().position(|it| it.as_ref() == variant.get(knob.key))
            };
            let point = self.knobs.iter().map(position).collect::<Option<Point>>()?;
            // Far from the default, values act on each other, and the model is further off.
            let noise = NOISE.hypot((seconds / self.stages.job()).ln().max(0.0) / 4.0);
            sums.add(&self.row(&point), seconds.ln() - self.logarithm(&point), noise);
        }
        sums.solve()
    }

    /// A one for the model's own error, and one for each value that is not the default.
    fn row(&self, point: &Point) -> DVector<f64> {
        let marks = self.knobs.iter().zip(point).flat_map(|(knob, chosen)| {
            (1..knob.values.len()).map(move |at| f64::from(u8::from(at == *chosen)))
        });
        Vec::from_iter([1.0].into_iter().chain(marks)).into()
    }

    fn logarithm(&self, point: &Point) -> f64 {
        (self.expected)(&self.variant(point)).ln()
    }

    fn variant(&self, point: &Point) -> Variant {
        let value =
            |(knob, at): (&Knob, &usize)| Some((knob.key.into(), knob.values[*at].clone()?));
        self.knobs.iter().zip(point).filter_map(value).chain(self.fixed.clone()).collect()
    }

    /// From the default, one knob at a time. The second round sees what the first has changed.
    fn descend(&self, cost: impl Fn(&Point) -> f64) -> Variant {
        let mut point = vec![0; self.knobs.len()];
        for at in (0..point.len()).cycle().take(2 * point.len()) {
            let costs = (0..self.knobs[at].values.len()).map(|value| {
                point[at] = value;
                cost(&point)
            });
            point[at] = costs.position_min_by(f64::total_cmp).unwrap_or(0);
        }
        self.variant(&point)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::tests::shape;

    const SLOW_START: &str = "mapreduce.job.reduce.slowstart.completedmaps";

    /// What 15 trials find, as its true time over the best. The model knows none of the `effects`.
    fn searched(effects: &[(&str, &str, f64)], seed: u64) -> (Variant, f64) {
        let truth = |variant: &Variant| {
            let applies =
                |it: &&(&str, &str, f64)| variant.get(it.0).is_some_and(|value| value == it.1);
            20.0 * effects.iter().filter(applies).map(|it| it.2).product::<f64>()
        };
        let start = Variant::from([
            ("mapreduce.task.io.sort.mb".into(), "1".into()),
            ("own".into(), "x".into()),
        ]);
        let stages = Stages([0.0, 0.0, 3.0, 8.0, 4.0, 1.0, 3.0, 1.0, 0.0, 0.0]);
        let search = Search::new(knobs::all(&shape("sort", 256, 4)), &start, stages, &|_| 20.0);
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let mut run = |variant: Variant| {
            let seconds = truth(&variant) * random.random_range(0.95..1.05);
            (variant, seconds)
        };
        let mut tried = vec![run(search.fixed.clone()), run(start.clone())];
        for _ in 2..15 {
            tried.extend(search.next(&tried, seed).map(&mut run));
        }
        let (best, least) = (search.best(&tried).unwrap(), effects.iter().map(|it| it.2.min(1.0)));
        let excess = truth(&best) / 20.0 / least.product::<f64>();
        (best, excess)
    }

    #[test]
    fn gains_beyond_the_default_are_found_within_fifteen_trials() {
        let effects = [
            ("mapreduce.task.io.sort.mb", "1", 1.8),
            ("mapreduce.map.output.compress", "true", 1.5),
            (SLOW_START, "0.05", 0.8),
            ("mapreduce.job.reduces", "2", 0.85),
        ];
        let found: Vec<_> = (0..20).map(|seed| searched(&effects, seed)).collect();
        assert!(found.iter().all(|(best, _)| best["own"] == "x"));
        assert!(found.iter().filter(|(_, excess)| *excess <= 1.1).count() >= 16, "{found:?}");
    }
}
