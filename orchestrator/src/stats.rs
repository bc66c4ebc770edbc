//! How two sets of times compare. Times vary by factors, so all of it works on their logarithms.

use serde::Serialize;
use statrs::{
    distribution::{ContinuousCDF, StudentsT},
    statistics::Statistics,
};

pub const CONFIDENCE: f64 = 0.95;
/// Two repeats give an interval too, but one that no real difference would clear.
pub const FEWEST_REPEATS: usize = 3;

/// How many times as fast a subject is as its baseline.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct SpeedUp {
    pub ratio: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interval: Option<[f64; 2]>,
    pub repeats: usize,
    pub verdict: Verdict,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Verdict {
    #[serde(rename = "faster")]
    Faster,
    #[serde(rename = "slower")]
    Slower,
    #[serde(rename = "no detectable difference")]
    NoDetectableDifference,
    #[serde(rename = "too few repeats")]
    TooFewRepeats,
}

/// From pairs of a subject's and a baseline's time that were taken together, so that drift cancels.
pub fn paired(pairs: &[(f64, f64)]) -> Option<SpeedUp> {
    let gains: Vec<_> = pairs.iter().map(|(subject, baseline)| (baseline / subject).ln()).collect();
    let count = gains.len() as f64;
    speed_up((&gains).mean(), (&gains).variance() / count, count - 1.0, gains.len())
}

/// By Welch's test, for times that were not taken together.
pub fn unpaired(subject: &[f64], baseline: &[f64]) -> Option<SpeedUp> {
    let [(ours, our_doubt, our_count), (theirs, their_doubt, their_count)] = [subject, baseline]
        .map(|times| {
            let (logs, count) = (times.iter().map(|it| it.ln()), times.len() as f64);
            (logs.clone().mean(), logs.variance() / count, count)
        });
    let variance = our_doubt + their_doubt;
    let freedom = variance.powi(2)
        / (our_doubt.powi(2) / (our_count - 1.0) + their_doubt.powi(2) / (their_count - 1.0));
    speed_up(theirs - ours, variance, freedom, subject.len().min(baseline.len()))
}

fn speed_up(gain: f64, variance: f64, freedom: f64, repeats: usize) -> Option<SpeedUp> {
    let margin = margin(variance, freedom, repeats);
    let interval = margin.map(|margin| [(gain - margin).exp(), (gain + margin).exp()]);
    let verdict = match interval {
        None => Verdict::TooFewRepeats,
        Some([low, _]) if low > 1.0 => Verdict::Faster,
        Some([_, high]) if high < 1.0 => Verdict::Slower,
        Some(_) => Verdict::NoDetectableDifference,
    };
    (repeats > 0).then(|| SpeedUp { ratio: gain.exp(), interval, repeats, verdict })
}

/// Half the width of Student's interval, for an estimate of this variance.
fn margin(variance: f64, freedom: f64, repeats: usize) -> Option<f64> {
    Some(students(CONFIDENCE, freedom).filter(|_| repeats >= FEWEST_REPEATS)? * variance.sqrt())
}

/// How many estimated standard deviations an interval reaches to each side.
pub fn students(confidence: f64, freedom: f64) -> Option<f64> {
    Some(StudentsT::new(0.0, 1.0, freedom).ok()?.inverse_cdf(0.5 + confidence / 2.0))
}

/// Around the plain mean, of amounts that may be zero but no less.
pub fn interval_of_mean(amounts: &[f64]) -> Option<[f64; 2]> {
    let (count, mean) = (amounts.len() as f64, amounts.mean());
    let margin = margin(amounts.variance() / count, count - 1.0, amounts.len())?;
    Some([(mean - margin).max(0.0), mean + margin])
}

/// Nothing for no values.
pub fn mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    Some(values.mean()).filter(|it| it.is_finite())
}

pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    use statrs::statistics::{Data, Median};
    Some(Data::new(Vec::from_iter(values)).median()).filter(|it| it.is_finite())
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    /// The share of campaigns of five repeats that get each verdict, if the baseline takes `gap`
    /// times as long. Runs vary by about 5%, with a longer tail of slow ones, and the machine's speed by `drift`.
    fn verdicts(
        gap: f64,
        drift: f64,
        compare: fn(&[(f64, f64)]) -> Option<SpeedUp>,
    ) -> impl Fn(Verdict) -> f64 {
        let mut random = ChaCha8Rng::seed_from_u64(1);
        let mut repeat = || {
            let machine = 100.0 * (1.0 + drift * random.random::<f64>());
            let mut noise =
                || 1.0 - 0.03 * (0..3).map(|_| random.random::<f64>().ln()).sum::<f64>();
            (machine * noise(), machine * noise() * gap)
        };
        let all: Vec<_> =
            (0..2000).map(|_| compare(&[(); 5].map(|()| repeat())).unwrap().verdict).collect();
        move |verdict| all.iter().filter(|it| **it == verdict).count() as f64 / 2000.0
    }

    fn as_two_campaigns(pairs: &[(f64, f64)]) -> Option<SpeedUp> {
        let (subject, baseline): (Vec<_>, Vec<_>) = pairs.iter().copied().unzip();
        unpaired(&subject, &baseline)
    }

    #[test]
    fn false_alarms_come_at_the_stated_rate() {
        for share in [verdicts(1.0, 0.7, paired), verdicts(1.0, 0.0, as_two_campaigns)] {
            let alarms = share(Verdict::Faster) + share(Verdict::Slower);
            assert!((0.03..0.065).contains(&alarms), "{alarms}");
        }
    }

    #[test]
    fn a_gap_of_a_fifth_is_found_although_the_machine_drifts() {
        assert!(verdicts(1.2, 0.7, paired)(Verdict::Faster) > 0.95);
        assert!(verdicts(1.0 / 1.2, 0.0, as_two_campaigns)(Verdict::Slower) > 0.95);
    }

    #[test]
    fn the_interval_is_students() {
        // The gains are 1, 2 and 3, and t is 4.303 for two degrees of freedom.
        let found = paired(&[1.0, 2.0, 3.0].map(|gain: f64| (1.0, gain.exp()))).unwrap();
        assert!((found.interval.unwrap()[1].ln() - (2.0 + 4.303 / 3_f64.sqrt())).abs() < 1e-3);
        assert_eq!(paired(&[(1.0, 2.0), (1.0, 2.0)]).unwrap().verdict, Verdict::TooFewRepeats);
        assert_eq!(paired(&[]), None);
        let [low, high] = interval_of_mean(&[1.0, 2.0, 3.0]).unwrap();
        assert!(low == 0.0 && (high - (2.0 + 4.303 / 3_f64.sqrt())).abs() < 1e-3);
    }
}
