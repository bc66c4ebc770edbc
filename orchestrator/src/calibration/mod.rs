//! How fast tasks are, how much they write and what starting costs, as a campaign measured it.

pub mod measure;
pub mod reading;

use std::collections::BTreeMap;

use morpho_testbed::{Invalid, Problem, Source, is_plain};
use serde::{Deserialize, Serialize};

use crate::{
    error::BadInput,
    plan::{Guest, Mode, Plan},
    trial::record::Allocation,
};

pub const FORMAT: u32 = 1;
/// `morpho-orch calibrate` wrote it, and it says from what.
pub const BUILT_IN: &str = include_str!("default.toml");

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Calibration {
    pub format: u32,
    /// Which trials it is from, and on what they ran.
    pub origin: String,
    pub overheads: Overheads,
    /// In place of `overheads.up_seconds`, for guests that start an HDFS. Absent if none was seen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub emr_up_seconds: Option<f64>,
    pub workloads: BTreeMap<String, Speeds>,
}

/// What does not grow with the data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Overheads {
    pub up_seconds: f64,
    /// From a Hadoop client's start until its first task's, on a new cluster and on a used one.
    pub first_submit_seconds: f64,
    pub later_submit_seconds: f64,
    /// What a task costs more if it has to start a JVM.
    pub jvm_core_seconds: f64,
    /// Handing a slot from one task to the next, and setting that one up.
    pub task_seconds: f64,
    /// From a job's last task until its client has exited.
    pub commit_seconds: f64,
    /// Learning that the output has its replicas, and naming it.
    pub publish_seconds: f64,
    pub down_seconds: f64,
    /// A job's jar and settings.
    pub job_file_bytes: f64,
    /// Between the master and each worker.
    pub heartbeat_bytes_per_second: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Speeds {
    pub map_bytes_per_core_second: f64,
    pub reduce_bytes_per_core_second: f64,
    /// What the maps write over what they read, and the same for the reducers.
    pub map_output: f64,
    pub reduce_output: f64,
}

impl Overheads {
    /// A calibration's are those of guests that have their cores to themselves.
    pub fn crowded(self, by: f64) -> Self {
        Self {
            up_seconds: self.up_seconds * by,
            jvm_core_seconds: self.jvm_core_seconds * by,
            ..self
        }
    }
}

/// Of the one machine under an emulated testbed.
pub fn machine_threads(allocation: &Allocation) -> Option<usize> {
    allocation.hosts.values().next().filter(|_| allocation.testbed.emulated).map(|it| it.threads)
}

/// How many times over the guests would fill that machine. While they and their JVMs start, each
/// wants all of its cores at once.
pub fn crowding(plan: &Plan, machine_threads: Option<usize>) -> f64 {
    let wanted: f64 = plan.vms.iter().map(cores).sum();
    machine_threads.map_or(1.0, |threads| (wanted / threads as f64).max(1.0))
}

/// What its quota leaves a guest.
pub fn cores(guest: &Guest) -> f64 {
    f64::from(guest.vcpus) * guest.vcpu_quota.unwrap_or(1.0)
}

impl Calibration {
    pub fn parse(text: &str, origin: &str) -> Result<Self, Invalid> {
        let source = Source { text, origin, kind: "calibration" };
        let (calibration, root): (Self, _) = source.read(FORMAT)?;
        source.report(&root, calibration.problems())?;
        Ok(calibration)
    }

    fn problems(&self) -> Vec<Problem> {
        let it = self.overheads;
        let seconds = [
            ("overheads.up_seconds", it.up_seconds),
            ("overheads.first_submit_seconds", it.first_submit_seconds),
            ("overheads.later_submit_seconds", it.later_submit_seconds),
            ("overheads.jvm_core_seconds", it.jvm_core_seconds),
            ("overheads.task_seconds", it.task_seconds),
            ("overheads.commit_seconds", it.commit_seconds),
            ("overheads.publish_seconds", it.publish_seconds),
            ("overheads.down_seconds", it.down_seconds),
            ("emr_up_seconds", self.emr_up_seconds.unwrap_or(0.0)),
        ];
        (seconds
            .into_iter()
            .filter_map(|(key, value)| Problem::outside(key, value, [0.0, 86_400.0])))
        .chain(Problem::outside("overheads.job_file_bytes", it.job_file_bytes, [0.0, 1e12]))
        .chain(Problem::outside(
            "overheads.heartbeat_bytes_per_second",
            it.heartbeat_bytes_per_second,
            [0.0, 1e9],
        ))
        .chain(check_workloads(&self.workloads))
        .collect()
    }

    pub fn speeds(&self, workload: &str) -> Result<Speeds, BadInput> {
        self.workloads.get(workload).copied().ok_or_else(|| {
            let known: Vec<_> = self.workloads.keys().map(String::as_str).collect();
            BadInput(format!(
                "the calibration has no workload `{workload}`, only {}; calibrate on trials of \
                 it, or give its speeds in a [workloads.{workload}] table",
                known.join(", ")
            ))
        })
    }

    pub fn overheads_in(&self, mode: Mode) -> Result<Overheads, BadInput> {
        match (mode, self.emr_up_seconds) {
            (Mode::Emr, Some(up_seconds)) => Ok(Overheads { up_seconds, ..self.overheads }),
            (Mode::Emr, None) => Err(BadInput(
                "the calibration has no `emr_up_seconds`, which TCC needs; calibrate on trials \
                 in emr mode too"
                    .into(),
            )),
            _ => Ok(self.overheads),
        }
    }
}

/// For a file's `[workloads.NAME]` tables.
pub fn check_workloads(workloads: &BTreeMap<String, Speeds>) -> Vec<Problem> {
    let check = |(name, it): (&String, &Speeds)| {
        let unnamed = (!is_plain(name)).then(|| Problem {
            key: format!("workloads.{name}"),
            message: format!("`{}` cannot name a workload", name.escape_debug()),
            fix: "use letters, digits, `.`, `_` and `-`".into(),
        });
        [
            ("map_bytes_per_core_second", it.map_bytes_per_core_second, [1e3, 1e15]),
            ("reduce_bytes_per_core_second", it.reduce_bytes_per_core_second, [1e3, 1e15]),
            ("map_output", it.map_output, [0.0, 10.0]),
            ("reduce_output", it.reduce_output, [0.0, 10.0]),
        ]
        .map(|(key, value, range)| {
            Problem::outside(&format!("workloads.{name}.{key}"), value, range)
        })
        .into_iter()
        .chain([unnamed])
    };
    workloads.iter().flat_map(check).flatten().collect()
}
