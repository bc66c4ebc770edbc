//! An experiment's trials, and their order.

use std::{collections::BTreeMap, fmt};

use itertools::Itertools;
use morpho_testbed::Bytes;
use rand::{SeedableRng, seq::SliceRandom};
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};

use super::{Experiment, Sweep, settings};
use crate::{
    hadoop::step::Generated,
    names::ClusterName,
    plan::{Mode, Policy, Request},
};

/// What is run once in each repeat.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Case {
    #[serde(flatten)]
    pub setup: Setup,
    #[serde(flatten)]
    pub arm: Arm,
}

/// What is held equal when arms are compared.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Setup {
    pub workload: String,
    pub data: Dataset,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub settings: BTreeMap<String, String>,
    pub vm_type: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub guests_per_host: Option<u32>,
    pub workers: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Arm {
    pub mode: Mode,
    pub policy: Policy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Dataset {
    pub kind: Generated,
    pub size: Bytes,
    pub block_size: Bytes,
    pub hosts: Option<u32>,
    pub replication: Option<u16>,
    pub confine: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub files: Option<u32>,
}

impl fmt::Display for Arm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.mode, self.policy)
    }
}

impl Dataset {
    /// Says all that it was made with, so that a later campaign can use it too.
    pub fn name(&self) -> String {
        let mut name =
            format!("{}-{}-in-{}", self.kind, self.size.exact(), self.block_size.exact());
        name.extend(self.hosts.map(|it| format!("-on-{it}")));
        name.extend(self.replication.map(|it| format!("-x{it}")));
        name.extend(self.files.map(|it| format!("-as-{it}-files")));
        name + if self.confine { "-confined" } else { "" }
    }
}

impl Setup {
    /// Each of its choices, in words. Workers come last.
    pub fn choices(&self) -> Vec<String> {
        let Self { data, workers, .. } = self;
        let mut all = vec![
            self.workload.clone(),
            data.size.exact(),
            format!("{} blocks", data.block_size.exact()),
            data.hosts.map(|it| format!("data on {it} hosts")).unwrap_or_default(),
            data.replication.map(|it| format!("replication {it}")).unwrap_or_default(),
            if data.confine { "confined" } else { "" }.into(),
            data.files.map(|it| format!("{it} files")).unwrap_or_default(),
        ];
        all.extend(self.settings.iter().map(|(key, value)| format!("{key}={value}")));
        all.push(format!("type {}", self.vm_type));
        all.push(self.guests_per_host.map(|it| format!("{it} per host")).unwrap_or_default());
        all.push(format!("{workers} worker{}", if *workers == 1 { "" } else { "s" }));
        all.retain(|it| !it.is_empty());
        all
    }

    /// The choices that `all` share.
    pub fn common<'a>(all: impl IntoIterator<Item = &'a Self>) -> Vec<String> {
        let shared = |common: Vec<String>, other: Vec<String>| {
            common.into_iter().filter(|it| other.contains(it)).collect()
        };
        all.into_iter().map(Self::choices).reduce(shared).unwrap_or_default()
    }

    /// For each, the choices that set it apart.
    pub fn differences<'a>(all: impl Iterator<Item = &'a Self> + Clone) -> Vec<Vec<String>> {
        let common = Self::common(all.clone());
        all.map(|setup| setup.choices().into_iter().filter(|it| !common.contains(it)).collect())
            .collect()
    }

    /// Short names that tell them apart.
    pub fn labels<'a>(all: impl Iterator<Item = &'a Self> + Clone) -> Vec<String> {
        let label = |(own, setup): (Vec<String>, &Self)| {
            if own.is_empty() { setup.workload.clone() } else { own.join(", ") }
        };
        Self::differences(all.clone()).into_iter().zip(all).map(label).collect()
    }
}

impl Case {
    pub fn request(
        &self,
        experiment: &Experiment,
        repeat: u32,
        name: ClusterName,
        owner: &str,
    ) -> Request {
        Request {
            workers: Some(self.setup.workers),
            guests_per_host: self.setup.guests_per_host,
            vm_type: self.setup.vm_type.clone(),
            policy: self.arm.policy,
            // Each repeat draws afresh, so that no arm lives off one lucky placement.
            seed: u64::from(experiment.seed) << 32 | u64::from(repeat),
            reducers: settings::reducers(&self.setup.settings).or(experiment.reducers),
            tuning: experiment.tuning,
            ..Request::new(name, owner, self.arm.mode)
        }
    }
}

fn length<T>(sweep: &Option<Sweep<T>>) -> usize {
    sweep.as_ref().map_or(1, |it| it.0.len())
}

impl Experiment {
    pub fn arms(&self) -> Vec<Arm> {
        let policies = |mode: Mode| mode.policies(&self.policies.0);
        self.modes
            .0
            .iter()
            .flat_map(|&mode| policies(mode).into_iter().map(move |policy| Arm { mode, policy }))
            .collect()
    }

    /// How many values each swept key has, in the order in which `cases` takes them.
    pub(super) fn axes(&self) -> Vec<usize> {
        let data = &self.data;
        let mut axes = vec![
            self.workloads.0.len(),
            data.size.0.len(),
            data.block_size.0.len(),
            length(&data.hosts),
            length(&data.replication),
            data.confine.0.len(),
            self.vm_types.0.len(),
            length(&self.guests_per_host),
            self.workers.0.len(),
            self.arms().len(),
            self.variants.len().max(1),
        ];
        axes.extend(self.swept_settings().iter().map(|(_, values)| values.len()));
        axes
    }

    /// Every combination.
    pub fn cases(&self) -> Vec<Case> {
        let (data, arms, settings) = (&self.data, self.arms(), self.swept_settings());
        let case = |at: Vec<usize>| {
            let workload = self.workloads.0[at[0]].clone();
            let data = Dataset {
                kind: self.workload(&workload).expect("parse checks each workload").1,
                size: data.size.0[at[1]].0,
                block_size: data.block_size.0[at[2]].0,
                hosts: data.hosts.as_ref().map(|it| it.0[at[3]]),
                replication: data.replication.as_ref().map(|it| it.0[at[4]]),
                confine: data.confine.0[at[5]],
                files: data.files,
            };
            let setup = Setup {
                workload,
                data,
                vm_type: self.vm_types.0[at[6]].clone(),
                guests_per_host: self.guests_per_host.as_ref().map(|it| it.0[at[7]]),
                workers: self.workers.0[at[8]],
                settings: settings
                    .iter()
                    .zip(&at[11..])
                    .map(|((key, values), at)| (key.clone(), values[*at].clone()))
                    .chain(self.variants.get(at[10]).map(settings::variant).unwrap_or_default())
                    .collect(),
            };
            Case { setup, arm: arms[at[9]] }
        };
        self.axes()
            .into_iter()
            .map(|length| 0..length)
            .multi_cartesian_product()
            .map(case)
            // A variant may override a key that is swept.
            .unique()
            .collect()
    }

    /// Set-ups come in a fresh order in each repeat, and so do the arms of each. Those run back to
    /// back, because they are what is compared. More repeats leave the earlier ones as they were.
    pub fn order(&self, repeat: u32) -> Vec<Case> {
        let mut random = ChaCha8Rng::seed_from_u64(self.seed.into());
        random.set_stream(repeat.into());
        let mut cases = self.cases();
        cases.sort();
        let mut setups: Vec<_> =
            cases.chunk_by(|a, b| a.setup == b.setup).map(<[_]>::to_vec).collect();
        setups.shuffle(&mut random);
        setups.iter_mut().for_each(|arms| arms.shuffle(&mut random));
        setups.concat()
    }
}
