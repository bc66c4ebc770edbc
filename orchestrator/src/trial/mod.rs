//! What one run measured. A measurement that could not be made is absent, never zero.

pub mod digest;
pub mod record;

use morpho_testbed::{Bytes, Hypervisor};
use serde::{Deserialize, Serialize};

use crate::{
    counters::Span,
    distance::ByDistance,
    names::HdfsPath,
    plan::{Mode, Policy, Tuning},
};

pub const FORMAT: u32 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Trial {
    pub format: u32,
    pub mode: Mode,
    pub workload: String,
    pub policy: Policy,
    #[serde(default)]
    pub tuning: Tuning,
    pub workers: usize,
    pub vm_type: String,
    pub hypervisor: Hypervisor,
    pub emulated: bool,
    pub input: HdfsPath,
    pub output: HdfsPath,
    pub total_seconds: f64,
    pub phases: Phases,
    /// What the DataNodes sent to map tasks from the input's blocks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input_bytes: Option<ByDistance<Bytes>>,
    /// In `emr` mode, what the lasting HDFS sent to the guests.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub load_bytes: Option<ByDistance<Bytes>>,
    /// In `emr` mode, what the guests sent to the lasting HDFS, before it made more replicas.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub store_bytes: Option<ByDistance<Bytes>>,
    /// The most guests at one time, with the master and those that were retiring.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peak_guests: Option<u32>,
    /// The sum of the guests' lives. Those that the run began with count for all of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub guest_seconds: Option<f64>,
    /// What could not be ensured or measured.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub caveats: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    Up,
    Load,
    Job,
    Store,
    Down,
}

/// When things happened in a benchmark's trial. Untimed work lies between some phases.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Timeline {
    /// Seconds since 1970. All else counts from this.
    pub start: f64,
    pub phases: Vec<(Phase, Span)>,
    /// While guests were sampled too: from the end of `up` until the output was on its disks.
    pub sampled: Span,
}

impl Timeline {
    pub fn job(&self) -> Option<Span> {
        self.phases.iter().find(|(phase, _)| *phase == Phase::Job).map(|(_, span)| *span)
    }
}

/// Seconds.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Phases {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub up: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub load: Option<f64>,
    pub job: f64,
    pub store: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub down: Option<f64>,
}

impl Phases {
    pub fn in_order(&self) -> [(Phase, Option<f64>); 5] {
        [
            (Phase::Up, self.up),
            (Phase::Load, self.load),
            (Phase::Job, Some(self.job)),
            (Phase::Store, Some(self.store)),
            (Phase::Down, self.down),
        ]
    }

    pub fn total(&self) -> f64 {
        self.in_order().iter().filter_map(|(_, seconds)| *seconds).sum()
    }
}
