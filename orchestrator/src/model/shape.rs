//! All that is known of a job before it runs, in the quantities that the formulas take.

use std::collections::BTreeMap;

use itertools::Itertools;
use morpho_testbed::{Bytes, Rate, Testbed};

use crate::{
    blocks::BlockMap,
    calibration::{cores, crowding},
    experiment::{built_in, settings::Variant},
    hadoop::{
        guests::task_heap_mib,
        hosts::output_replication,
        settings::{QUICK_COMPILER, Settings},
        tuning::REUSE,
        workload::{REDUCERS, Workload},
    },
    plan::{Mode, Plan, network, sizing},
};

/// Of a disk whose rate the testbed file does not give. Fitting corrects it.
const USUAL_DISK_BYTES_PER_SECOND: f64 = 100e6;
/// What the master and HDFS take of the machine under a lab while a job runs.
const HELPER_CORES: f64 = 0.5;
const MIB: f64 = (1 << 20) as f64;
/// Before the key of one of Hadoop's settings, among `Choices`.
pub const SETTING: &str = "-D ";
/// The value of a choice that a job lacks.
pub const UNSET: &str = "unset";

/// What sets jobs apart, as text. What a user chooses is named by its option.
pub type Choices = BTreeMap<String, String>;

#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub workload: &'a str,
    pub input: &'a BlockMap,
    /// As asked for. Generated data is only about that large.
    pub size: Bytes,
    pub block_size: Bytes,
    pub reducers: Option<u32>,
    pub settings: &'a Variant,
}

/// Rates are bytes a second, and sizes bytes.
#[derive(Clone, Debug)]
pub struct Shape {
    pub workload: String,
    pub mode: Mode,
    pub choices: Choices,
    pub bytes: f64,
    pub maps: f64,
    pub reducers: f64,
    pub workers: f64,
    /// Of all workers, like `reduce_slots`.
    pub map_slots: f64,
    pub reduce_slots: f64,
    /// Those that have a worker.
    pub racks: f64,
    /// On the host with the most.
    pub workers_per_disk: f64,
    /// What a task may use, if no other guest wants its core.
    pub task_cores: f64,
    /// How many times over the workers would fill their cores during a job, and all guests as they boot.
    pub sharing: f64,
    pub crowding: f64,
    /// The least that links need for the reads that the plan expects not to be host-local.
    pub far_read_seconds: f64,
    pub disk_rate: f64,
    pub host_link: f64,
    /// Infinite unless the testbed file gives it.
    pub rack_link: f64,
    /// Of the output: those that the job writes, and those that it has in the end.
    pub written_replicas: f64,
    pub replicas: f64,
    pub heap: f64,
    /// What a map gathers before it spills, and a reducer before it merges to disk.
    pub sort_buffer: f64,
    pub shuffle_buffer: f64,
    pub merge_factor: f64,
    pub copy_threads: f64,
    pub slow_start: f64,
    pub reuses_jvms: bool,
    pub optimises: bool,
}

impl Shape {
    /// `machine_threads` are those under an emulated testbed.
    pub fn of(job: Job, testbed: &Testbed, plan: &Plan, machine_threads: Option<usize>) -> Self {
        let jar = || Workload::Jar { file: Default::default(), class: None, arguments: Vec::new() };
        let workload = built_in(job.workload, "").map_or_else(jar, |(it, _)| it);
        let given: Settings = job.reducers.map(|it| (REDUCERS, it)).into_iter().collect();
        let given = given.overridden_by(&job.settings.iter().collect());
        let settings =
            workload.task_settings(plan, (job.input.size(), job.input.largest_block()), given);
        // The defaults here are Hadoop's.
        let number = |key: &str, default: f64, least: f64| {
            let value = settings.get(key).and_then(|it| it.trim().parse::<f64>().ok());
            value.filter(|it| it.is_finite()).unwrap_or(default).max(least)
        };
        let jvm = settings.get("mapreduce.admin.map.child.java.opts").unwrap_or_default();

        let (files, workers) = (job.input.files.iter(), plan.workers());
        let (maps, reducers) = match workload {
            Workload::Dfsio => (files.len(), 1.0),
            _ => {
                let splits =
                    files.flat_map(|it| (0..it.blocks.len()).filter(|at| !it.is_tail(*at)));
                (splits.count(), number(REDUCERS, 1.0, 0.0))
            }
        };
        let per_host = workers.iter().counts_by(|it| &it.host);
        let hosts =
            || per_host.iter().filter_map(|(name, count)| Some((testbed.host(name)?, *count)));
        let wanted = |count: usize| cores(&workers[0]) * count as f64;
        let sharing = (hosts()
            .map(|(host, count)| wanted(count) / f64::from(host.guest_cores().max(1))))
        .chain(
            machine_threads.map(|threads| (wanted(workers.len()) + HELPER_CORES) / threads as f64),
        )
        .fold(1.0, f64::max);
        let disk_rates = hosts().filter_map(|(host, _)| host.disk_rate).map(Rate::bytes_per_second);
        let replicas = job.settings.get("dfs.replication").and_then(|it| it.parse::<u16>().ok());
        let (heap, replicas) =
            (task_heap_mib(plan) as f64 * MIB, replicas.unwrap_or(output_replication(testbed)));
        let far = |reads| network::seconds(testbed, job.input.size(), reads, workers.len());
        Self {
            workload: job.workload.into(),
            mode: plan.mode,
            choices: choices(job, testbed, plan),
            bytes: job.input.size().0 as f64,
            maps: maps.max(1) as f64,
            reducers,
            workers: workers.len() as f64,
            map_slots: plan.total_map_slots().into(),
            reduce_slots: plan.total_reduce_slots().max(1).into(),
            racks: workers.iter().unique_by(|it| &it.rack).count() as f64,
            workers_per_disk: per_host.values().copied().max().unwrap_or(1) as f64,
            task_cores: (wanted(1) / f64::from(plan.map_slots)).min(1.0),
            sharing,
            crowding: crowding(plan, machine_threads).max(sharing),
            far_read_seconds: plan.predicted.map_or(0.0, far),
            disk_rate: disk_rates.reduce(f64::min).unwrap_or(USUAL_DISK_BYTES_PER_SECOND),
            host_link: network::host_link(testbed),
            rack_link: testbed.network.rack_link.map_or(f64::INFINITY, Rate::bytes_per_second),
            written_replicas: f64::from(match plan.mode {
                Mode::Emr => sizing::emr_replication(workers.len()),
                Mode::Remote => replicas,
                Mode::Morpho | Mode::Blind => 1,
            }),
            replicas: replicas.into(),
            heap,
            sort_buffer: number("mapreduce.task.io.sort.mb", 100.0, 1.0)
                * MIB
                * number("mapreduce.map.sort.spill.percent", 0.8, 0.01),
            shuffle_buffer: heap
                * number("mapreduce.reduce.shuffle.input.buffer.percent", 0.7, 0.01),
            merge_factor: number("mapreduce.task.io.sort.factor", 10.0, 2.0),
            copy_threads: number("mapreduce.reduce.shuffle.parallelcopies", 5.0, 1.0),
            slow_start: number("mapreduce.job.reduce.slowstart.completedmaps", 0.05, 0.0).min(1.0),
            reuses_jvms: jvm.contains(REUSE),
            optimises: !jvm.contains(QUICK_COMPILER),
        }
    }

    pub fn map_waves(&self) -> f64 {
        (self.maps / self.map_slots).ceil()
    }

    pub fn reduce_waves(&self) -> f64 {
        (self.reducers / self.reduce_slots).ceil()
    }

    /// What one reducer gets of `total`.
    pub fn per_reducer(&self, total: f64) -> f64 {
        if self.reducers > 0.0 { total / self.reducers } else { 0.0 }
    }

    /// With those that follow from the others, but that a model has seen only so many of.
    pub fn circumstances(&self) -> Choices {
        let compiler = if self.optimises { "optimising" } else { "quick" };
        let more = [
            ("the most workers on one host".into(), self.workers_per_disk.to_string()),
            ("the tasks' Java compiler".into(), compiler.into()),
        ];
        self.choices.clone().into_iter().chain(more).collect()
    }
}

fn choices(job: Job, testbed: &Testbed, plan: &Plan) -> Choices {
    let emulated = if testbed.emulated { ", emulated" } else { "" };
    let own = [
        ("testbed", format!("{} ({}{emulated})", testbed.name, testbed.hypervisor)),
        ("size", job.size.exact()),
        ("--block-size", job.block_size.exact()),
        ("--workers", plan.workers().len().to_string()),
        ("--vm-type", plan.vm_type.clone()),
        ("--mode", plan.mode.to_string()),
        ("--tuning", plan.tuning.to_string()),
    ];
    // The other modes have one policy each.
    let policy = (plan.policy != plan.mode.default_policy()).then(|| plan.policy.to_string());
    let optional = [
        ("--policy", policy),
        ("--reducers", job.reducers.map(|it| it.to_string())),
        ("--rotate", plan.rotate.then(|| "on".into())),
    ];
    (own.into_iter().chain(optional.into_iter().filter_map(|(name, it)| Some((name, it?)))))
        .map(|(name, value)| (name.into(), value))
        .chain(job.settings.iter().map(|(key, value)| (format!("{SETTING}{key}"), value.clone())))
        .collect()
}

/// A choice's value, if it is a number or a size.
pub fn amount(value: &str) -> Option<f64> {
    let size = || value.parse::<Bytes>().ok().map(|it| it.0 as f64);
    value.parse::<f64>().ok().filter(|it| it.is_finite()).or_else(size)
}

pub fn value_of<'a>(choices: &'a Choices, name: &str) -> &'a str {
    choices.get(name).map_or(UNSET, String::as_str)
}
