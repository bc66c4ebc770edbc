//! The scenario file: a data centre, the jobs that arrive at it, and the schemes to run them under.

mod centre;
mod check;
mod jobs;

use std::{collections::BTreeMap, fmt, path::PathBuf};

use anyhow::Result;
use morpho_testbed::{Bytes, Invalid, Source, Testbed, VmType, with_unit};
use serde::{Deserialize, Serialize};

use self::jobs::{Mix, Traced};
pub use self::{centre::DataCentre, jobs::Load};
use crate::{
    calibration::{Calibration, Speeds},
    error::{BadInput, refuse},
    experiment::Sweep,
    plan::{Mode, Policy},
};

pub const FORMAT: u32 = 1;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Scenario {
    pub format: u32,
    pub name: String,
    /// The last is the baseline.
    pub schemes: Sweep<Scheme>,
    /// For the schemes that place guests by the data.
    pub policies: Sweep<Policy>,
    /// Each has a seed of its own.
    pub repeats: u32,
    pub seed: u32,
    pub disk_contention: bool,
    /// Multiplies the speed of every map and reducer.
    pub task_speed: f64,
    /// The longest that rates stay as they are after an event.
    pub step_seconds: f64,
    /// Both are relative to the scenario file.
    pub calibration: Option<PathBuf>,
    pub testbed: Option<PathBuf>,
    pub data_centre: Option<DataCentre>,
    pub vm_type: String,
    pub vm_types: BTreeMap<String, VmType>,
    pub data: Data,
    /// Beside the calibration's, or in their place.
    pub workloads: BTreeMap<String, Speeds>,
    mixes: Vec<Mix>,
    trace: Vec<Traced>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Data {
    #[serde(with = "with_unit")]
    pub block_size: Bytes,
    pub replication: u16,
    pub confine: bool,
}

impl Default for Scenario {
    fn default() -> Self {
        Self {
            format: 1,
            name: String::new(),
            schemes: Sweep(vec![Scheme::Dlcc, Scheme::Rdlcc, Scheme::Odcc, Scheme::Tcc]),
            policies: Sweep(vec![Policy::Paper]),
            repeats: 5,
            seed: 0,
            disk_contention: true,
            task_speed: 1.0,
            step_seconds: 5.0,
            calibration: None,
            testbed: None,
            data_centre: None,
            vm_type: "a".into(),
            vm_types: BTreeMap::new(),
            data: Data::default(),
            workloads: BTreeMap::new(),
            mixes: Vec::new(),
            trace: Vec::new(),
        }
    }
}

impl Default for Data {
    fn default() -> Self {
        Self { block_size: Bytes::mib(128), replication: 3, confine: false }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "UPPERCASE")]
#[value(rename_all = "UPPER")]
pub enum Scheme {
    /// Data placed by Algorithm 1, and guests and tasks by the data
    Dlcc,
    /// Data placed at random, and guests and tasks by the data
    Rdlcc,
    /// Data placed at random, and guests and tasks that know nothing of it
    Odcc,
    /// Data placed at random, and copied through a temporary HDFS in the guests
    Tcc,
}

impl Scheme {
    pub fn mode(self) -> Mode {
        match self {
            Self::Dlcc | Self::Rdlcc => Mode::Morpho,
            Self::Odcc => Mode::Blind,
            Self::Tcc => Mode::Emr,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Arm {
    pub scheme: Scheme,
    pub policy: Policy,
}

impl fmt::Display for Arm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.scheme.serialize(&mut *f)?;
        if self.scheme.mode() == Mode::Morpho { write!(f, " ({})", self.policy) } else { Ok(()) }
    }
}

impl Scenario {
    /// `change` applies the command line's overrides, which are then checked with the rest.
    pub fn parse(
        text: &str,
        origin: &str,
        change: impl FnOnce(&mut Self),
    ) -> Result<Self, Invalid> {
        let source = Source { text, origin, kind: "scenario" };
        let (mut scenario, root): (Self, _) = source.read(FORMAT)?;
        change(&mut scenario);
        source.report(&root, check::all(&scenario))?;
        Ok(scenario)
    }

    pub fn arms(&self) -> Vec<Arm> {
        let arms = |&scheme: &Scheme| {
            let policies = scheme.mode().policies(&self.policies.0);
            policies.into_iter().map(move |policy| Arm { scheme, policy })
        };
        self.schemes.0.iter().flat_map(arms).collect()
    }

    /// With this scenario's VM types.
    pub fn equip(&self, testbed: &Testbed) -> Result<Testbed> {
        let (mut testbed, name) = (testbed.clone(), &self.vm_type);
        testbed.vm_types.extend(self.vm_types.clone());
        let vm_type = testbed.vm_type(name).map_err(BadInput)?;
        if vm_type.disk_rate.is_some() || vm_type.disk_iops.is_some() {
            refuse!("VM type `{name}` limits its disk, which is not simulated; use another type");
        }
        if let Some(host) = testbed.hosts.iter().find(|it| it.guest_vcpus() > it.guest_cores()) {
            refuse!(
                "{} overcommits its cores, which is not simulated; drop `overcommit`",
                host.name
            );
        }
        Ok(testbed)
    }

    /// With this scenario's workloads and task speed. Refuses one that lacks what a job needs.
    pub fn adjust(&self, calibration: &Calibration) -> Result<Calibration> {
        let mut adjusted = calibration.clone();
        adjusted.workloads.extend(self.workloads.clone());
        for speeds in adjusted.workloads.values_mut() {
            speeds.map_bytes_per_core_second *= self.task_speed;
            speeds.reduce_bytes_per_core_second *= self.task_speed;
        }
        let mixed = self.mixes.iter().flat_map(|mix| mix.inputs.keys());
        for workload in mixed.chain(self.trace.iter().map(|job| &job.workload)) {
            adjusted.speeds(workload)?;
        }
        for scheme in &self.schemes.0 {
            adjusted.overheads_in(scheme.mode())?;
        }
        Ok(adjusted)
    }
}
