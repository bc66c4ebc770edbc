//! Holds the simulator against trials that really ran. It is told a trial's testbed, request and
//! input, and nothing of what the trial measured.

use anyhow::Result;
use itertools::Itertools;
use morpho_testbed::Bytes;
use serde::Serialize;

use super::{Arrival, Setting, outcome::Outcome, storage::Input, world};
use crate::{
    blocks::BlockMap,
    calibration::{Calibration, machine_threads},
    experiment::{Experiment, schedule::Case},
    hadoop::hosts::{Instance, output_replication},
    names::ClusterName,
    placement::data::Dataset,
    stats::{mean, median},
    trial::record::{Allocation, Record},
};

/// HDFS's own choices differ from run to run, so a prediction is the mean over this many.
const SEEDS: u64 = 20;
/// HDFS's default, which the output gets whatever the input's is.
const OUTPUT_BLOCK: Bytes = Bytes::mib(128);

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Totals {
    /// As a trial's, so with the guests' removal.
    pub total_seconds: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cross_rack_bytes: Option<f64>,
}

#[derive(Serialize)]
pub struct Replayed {
    pub id: String,
    pub allocation: String,
    #[serde(flatten)]
    pub case: Case,
    pub held_out: bool,
    pub measured: Totals,
    pub simulated: Totals,
}

/// Medians of how far figures are from measured ones, as shares of those.
#[derive(Debug, PartialEq, Serialize)]
pub struct Errors {
    pub count: usize,
    pub total_seconds: Option<f64>,
    pub cross_rack_bytes: Option<f64>,
}

/// `blocks` is the trial's input in the first HDFS.
pub fn predict(
    calibration: &Calibration,
    (experiment, allocation): (&Experiment, &Allocation),
    record: &Record,
    blocks: BlockMap,
) -> Result<Totals> {
    let (testbed, case) = (&allocation.testbed, &record.case);
    let (replication, block_size) = (output_replication(testbed), case.setup.data.block_size);
    let setting = Setting {
        testbed,
        calibration,
        block_size: OUTPUT_BLOCK,
        replication,
        disk_contention: true,
        is_generated: false,
        machine_threads: machine_threads(allocation),
        step_seconds: 0.0,
    };
    // A bundle does not say where the external HDFS put its copy.
    let input = match Instance::for_mode(testbed, case.arm.mode) {
        Instance::First => Input::Recorded(blocks),
        Instance::External => {
            let size = case.setup.data.size;
            Input::Random(Dataset { size, block_size, replication, confine: false, workers: None })
        }
    };
    let request =
        case.request(experiment, record.repeat, ClusterName::for_owner("job", ""), "simulator");
    let job = [Arrival { at: 0.0, workload: case.setup.workload.clone(), request, input }];
    let runs = (0..SEEDS).map(|seed| world::run(&setting, &job, seed, &|_| ()));
    let outcomes: Vec<Outcome> = runs.flatten_ok().try_collect()?;
    let seconds: f64 = outcomes.iter().map(|it| it.seconds() + it.down_seconds).sum();
    Ok(Totals {
        total_seconds: seconds / SEEDS as f64,
        cross_rack_bytes: mean(outcomes.iter().map(Outcome::cross_rack_bytes)),
    })
}

impl Totals {
    /// Signed, for time and for bytes.
    pub fn errors_from(self, measured: Self) -> [Option<f64>; 2] {
        let error =
            |(ours, theirs): (f64, f64)| if ours == theirs { 0.0 } else { ours / theirs - 1.0 };
        [
            Some((self.total_seconds, measured.total_seconds)),
            self.cross_rack_bytes.zip(measured.cross_rack_bytes),
        ]
        .map(|pair| pair.map(error))
    }
}

impl Errors {
    fn of(pairs: impl Iterator<Item = (Totals, Totals)>) -> Self {
        let all: Vec<_> = pairs.map(|(ours, measured)| ours.errors_from(measured)).collect();
        let [total_seconds, cross_rack_bytes] =
            [0, 1].map(|at| median(all.iter().filter_map(|errors| errors[at]).map(f64::abs)));
        Self { count: all.len(), total_seconds, cross_rack_bytes }
    }

    pub fn of_simulator(trials: &[Replayed], held_out: bool) -> Self {
        let chosen = trials.iter().filter(|it| it.held_out == held_out);
        Self::of(chosen.map(|it| (it.simulated, it.measured)))
    }

    /// Of taking each repeat of a case as the prediction of its next.
    pub fn between_repeats(trials: &[Replayed]) -> Self {
        let cases = trials.iter().into_group_map_by(|it| (&it.allocation, &it.case));
        Self::of(cases.values().flat_map(|all| all.iter().map(|it| it.measured).tuple_windows()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples;

    #[test]
    fn errors_are_medians_and_keep_held_out_trials_apart() {
        let cases = samples::experiment().cases();
        let trial = |case: usize, held_out, measured, simulated, counted: bool| Replayed {
            id: String::new(),
            allocation: String::new(),
            case: cases[case].clone(),
            held_out,
            measured: Totals { total_seconds: measured, cross_rack_bytes: counted.then_some(8.0) },
            simulated: Totals { total_seconds: simulated, cross_rack_bytes: Some(6.0) },
        };
        let trials = [
            trial(0, false, 10.0, 10.0, true),
            trial(1, true, 20.0, 10.0, true),
            trial(1, true, 16.0, 18.0, false),
            trial(1, true, 32.0, 96.0, false),
        ];
        let errors = |count, seconds, cross_rack_bytes| Errors {
            count,
            total_seconds: Some(seconds),
            cross_rack_bytes,
        };
        assert_eq!(Errors::of_simulator(&trials, false), errors(1, 0.0, Some(0.25)));
        assert_eq!(Errors::of_simulator(&trials, true), errors(3, 0.5, Some(0.25)));
        assert_eq!(Errors::between_repeats(&trials), errors(2, 0.375, None));
    }
}
