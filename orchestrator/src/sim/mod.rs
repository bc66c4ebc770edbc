//! The simulator. Data, guests and tasks are placed, and jobs are queued, by the code that does it
//! for real clusters. What is modelled here is Hadoop, and the hardware that it runs on.

mod backlog;
mod cores;
mod engine;
mod fabric;
mod filling;
mod hdfs;
mod job;
pub mod outcome;
pub mod replay;
pub mod scenario;
mod share;
mod storage;
pub mod summary;
#[cfg(test)]
mod tests;
mod world;

use anyhow::{Context, Result};
use morpho_testbed::{Bytes, Host, Testbed};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use self::{
    scenario::{Load, Scenario},
    storage::{Input, Storage},
    summary::{Cell, Run},
};
use crate::{
    blocks::BlockMap, calibration::Calibration, hadoop::hosts::Instance, placement::data::Dataset,
    plan::Request,
};

/// What the jobs of a run meet.
pub struct Setting<'a> {
    testbed: &'a Testbed,
    calibration: &'a Calibration,
    /// Of the output, like `replication`.
    block_size: Bytes,
    replication: u16,
    disk_contention: bool,
    /// A generated data centre has room for any number of master guests, and addresses to spare.
    is_generated: bool,
    /// Of the machine under an emulated testbed.
    machine_threads: Option<usize>,
    step_seconds: f64,
}

struct Arrival {
    at: f64,
    workload: String,
    request: Request,
    input: Input,
}

/// Each has random numbers of its own for each job, so that all schemes get the same jobs, and
/// those with random data the same data.
#[derive(Clone, Copy)]
enum Purpose {
    Mix,
    Guests,
    Hdfs,
}

impl Purpose {
    fn random(self, seed: u64, job: usize) -> ChaCha8Rng {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        random.set_stream((self as u64) << 32 | job as u64);
        random
    }
}

/// Where the first HDFS would keep a dataset that is yet to be generated: in `files`, or else in
/// one for each of its hosts.
pub fn lay_out(testbed: &Testbed, data: Dataset, files: Option<u32>) -> Result<BlockMap> {
    let racks = testbed.racks();
    let rack_of = |host: &Host| racks.iter().take_while(|it| **it != host.rack).count();
    let rack_of: Vec<_> = testbed.hosts.iter().map(rack_of).collect();
    let mut storage = Storage::new(testbed, Instance::First, &rack_of);
    storage.put(&Input::Compact(data), files, &mut Purpose::Hdfs.random(0, 0))
}

/// Runs each of the scenario's loads under each of its arms, once for each seed.
pub fn simulate(
    scenario: &Scenario,
    testbed: &Testbed,
    calibration: &Calibration,
    progress: &dyn Fn(&dyn Fn() -> String),
) -> Result<Vec<Cell>> {
    let (calibration, loads, arms) =
        (&scenario.adjust(calibration)?, scenario.loads(), scenario.arms());
    let setting = Setting {
        testbed: &scenario.equip(testbed)?,
        calibration,
        block_size: scenario.data.block_size,
        replication: scenario.data.replication,
        disk_contention: scenario.disk_contention,
        is_generated: scenario.data_centre.is_some(),
        machine_threads: None,
        step_seconds: scenario.step_seconds,
    };
    let names = Load::names(&loads);
    let (mut cells, total) = (Vec::new(), loads.len() * arms.len() * scenario.repeats as usize);
    for ((load, name), &arm) in itertools::iproduct!(loads.iter().zip(&names), &arms) {
        let (mut runs, before) = (Vec::new(), cells.len() * scenario.repeats as usize);
        for repeat in 1..=scenario.repeats {
            let seed = u64::from(scenario.seed) << 32 | u64::from(repeat);
            let (arrivals, number) = (scenario.arrivals(load, arm, seed), before + repeat as usize);
            let report = |ended| {
                progress(&|| {
                    format!("run {number} of {total}, {ended} of {} jobs done", arrivals.len())
                });
            };
            let jobs = world::run(&setting, &arrivals, seed, &report)
                .with_context(|| format!("simulating {name} under {arm}"))?;
            runs.push(Run { repeat, jobs });
        }
        cells.push(Cell { load: name.clone(), arm, runs });
    }
    Ok(cells)
}
