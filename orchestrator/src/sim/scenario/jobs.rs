//! The jobs of a scenario: drawn from a mix, or listed in a trace.

use std::collections::BTreeMap;

use itertools::Itertools;
use morpho_testbed::{Bytes, with_unit};
use rand::{Rng, RngExt};
use serde::Deserialize;

use super::{Arm, Scenario, Scheme};
use crate::{
    experiment::{Size, Sweep},
    names::ClusterName,
    placement::data::Dataset,
    plan::Request,
    sim::{Arrival, Purpose, storage::Input},
};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Mix {
    /// Each count is simulated apart.
    pub jobs: Sweep<u32>,
    /// Each workload's input. The workloads take turns.
    pub inputs: BTreeMap<String, Size>,
    pub workers: Between<u32>,
    /// In seconds. Without it all jobs arrive at once.
    #[serde(default)]
    pub arrivals: Between<f64>,
}

/// Every value in it is as likely.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Between<T> {
    pub from: T,
    pub to: T,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Traced {
    /// In seconds.
    pub at: f64,
    pub workload: String,
    #[serde(with = "with_unit")]
    pub size: Bytes,
    pub workers: u32,
}

/// The jobs that share the data centre in one run.
pub enum Load<'a> {
    Mix(&'a Mix, u32),
    Trace(&'a [Traced]),
}

impl Load<'_> {
    /// They are numbered if two would otherwise have the same.
    pub fn names(all: &[Self]) -> Vec<String> {
        let are_distinct = all.iter().map(Self::name).all_unique();
        let name = |(load, number): (&Self, usize)| match are_distinct {
            true => load.name(),
            false => format!("{number}: {}", load.name()),
        };
        all.iter().zip(1..).map(name).collect()
    }

    fn name(&self) -> String {
        let (count, kinds) = match self {
            Self::Mix(mix, count) => {
                (*count as usize, itertools::join(mix.inputs.keys().take(*count as usize), ", "))
            }
            Self::Trace(jobs) => (jobs.len(), "the trace".into()),
        };
        format!("{count} job{} of {kinds}", if count == 1 { "" } else { "s" })
    }

    fn jobs(&self, seed: u64) -> Vec<Traced> {
        let (mix, count) = match *self {
            Self::Mix(mix, count) => (mix, count as usize),
            Self::Trace(jobs) => return jobs.to_vec(),
        };
        let draw = |(job, (workload, size)): (usize, (&String, &Size))| {
            let mut random = Purpose::Mix.random(seed, job);
            Traced {
                workers: random.random_range(mix.workers.from..=mix.workers.to),
                at: random.random_range(mix.arrivals.from..=mix.arrivals.to),
                workload: workload.clone(),
                size: size.0,
            }
        };
        mix.inputs.iter().cycle().take(count).enumerate().map(draw).collect()
    }
}

impl Scenario {
    /// A bound on the input's blocks over all runs, which is what simulating takes time for.
    pub fn most_blocks(&self) -> f64 {
        let blocks = |size: Bytes| size.0.div_ceil(self.data.block_size.0.max(1)) as f64;
        let of_mix = |mix: &Mix| {
            let largest = mix.inputs.values().map(|it| it.0).max().unwrap_or_default();
            blocks(largest) * mix.jobs.0.iter().map(|it| f64::from(*it)).sum::<f64>()
        };
        let all = self.mixes.iter().map(of_mix).chain(self.trace.iter().map(|it| blocks(it.size)));
        all.sum::<f64>() * self.arms().len() as f64 * f64::from(self.repeats)
    }

    pub(in crate::sim) fn loads(&self) -> Vec<Load<'_>> {
        let mixes =
            self.mixes.iter().flat_map(|mix| mix.jobs.0.iter().map(move |it| Load::Mix(mix, *it)));
        mixes.chain((!self.trace.is_empty()).then_some(Load::Trace(&self.trace))).collect()
    }

    pub(in crate::sim) fn arrivals(&self, load: &Load, arm: Arm, seed: u64) -> Vec<Arrival> {
        let mut jobs = load.jobs(seed);
        jobs.sort_by(|a, b| a.at.total_cmp(&b.at));
        let arrival = |(id, Traced { at, workload, size, workers })| {
            let super::Data { block_size, replication, confine } = self.data;
            let data = Dataset { size, block_size, replication, confine, workers: Some(workers) };
            let name = ClusterName::for_owner("job", &format!("-{}", id + 1));
            let request = Request {
                workers: Some(workers),
                vm_type: self.vm_type.clone(),
                policy: arm.policy,
                seed: Purpose::Guests.random(seed, id).next_u64(),
                ..Request::new(name, "simulator", arm.scheme.mode())
            };
            let input =
                if arm.scheme == Scheme::Dlcc { Input::Compact(data) } else { Input::Random(data) };
            Arrival { at, workload, request, input }
        };
        jobs.into_iter().enumerate().map(arrival).collect()
    }
}
