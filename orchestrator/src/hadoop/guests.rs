//! Hadoop inside the guests: what it needs to fit them, which is all of `stock` tuning. Modes differ
//! only in `file_system` and `locality`.

use std::net::SocketAddrV4;

use morpho_testbed::{Bytes, Testbed};

use super::{
    Files,
    hosts::{self, Instance},
    settings::{self, STANDARD_PORTS, Settings, TOPOLOGY_FILE},
    step::Step,
    tuning,
};
use crate::{
    names::HdfsPath,
    plan::{GuestRole, Mode, Plan, Tuning, sizing},
};

/// Where a guest's init puts the folder for its role.
pub const CONF: &str = "/run/morpho/conf";
pub const LOGS: &str = "/scratch/logs";
/// In the master's configuration folder: the workers that YARN, and the guests' HDFS, are to let go.
pub const RETIRED_NAMES: &str = "retired-names";
pub const RETIRED_ADDRESSES: &str = "retired-addresses";
/// The share of the maps that are done when reducers start.
pub const SLOW_START: f64 = 0.8;
/// A finished application master lingers for five seconds, and must not hold up the next job.
const APPLICATION_MASTERS: u32 = 2;
const HEAP_SHARE_OF_CONTAINER: f64 = 0.75;

/// The master has a NodeManager too, for application masters alone.
pub fn daemons(plan: &Plan, role: GuestRole) -> Vec<&'static str> {
    let (yarn, hdfs): (&[_], _) = match (role, plan.tuning) {
        // It runs in the ResourceManager's JVM.
        (GuestRole::Master, Tuning::Fast) => (&["resourcemanager"], "namenode"),
        (GuestRole::Master, Tuning::Stock) => (&["resourcemanager", "nodemanager"], "namenode"),
        (GuestRole::Worker, _) => (&["nodemanager"], "datanode"),
    };
    yarn.iter().copied().chain((plan.mode == Mode::Emr).then_some(hdfs)).collect()
}

/// The NameNode of the HDFS that this cluster's jobs read and write.
pub fn namenode(testbed: &Testbed, plan: &Plan) -> SocketAddrV4 {
    match plan.mode {
        Mode::Emr => SocketAddrV4::new(plan.master().address, STANDARD_PORTS.namenode_rpc),
        mode => Instance::for_mode(testbed, mode).rpc_address(testbed),
    }
}

/// The configuration folder of a guest of this role. A job's client adds `overrides` to it.
pub fn configuration(
    testbed: &Testbed,
    plan: &Plan,
    role: GuestRole,
    overrides: &Settings,
) -> Files {
    let (topology, locality) = locality(testbed, plan);
    let is_fast = plan.tuning == Tuning::Fast;
    let mut parts = vec![yarn(plan, role), mapreduce(plan), locality];
    parts.extend((role == GuestRole::Master).then(|| membership(plan)));
    parts.extend(is_fast.then(|| tuning::cluster(plan, role)));
    parts.push(plan.settings.iter().collect());
    let all =
        parts.iter().chain([overrides]).fold(file_system(testbed, plan), Settings::overridden_by);

    let mut files = all.to_files();
    let guest = if role == GuestRole::Master { plan.master() } else { &plan.workers()[0] };
    for command in daemons(plan, role).iter().chain(&["client"]) {
        let heap = match *command {
            "nodemanager" | "datanode" => Bytes::mib(128),
            _ => guest.memory / 6,
        };
        files.push(settings::jvm_file(command, plan.tuning, guest.vcpus, heap, LOGS));
    }
    files.extend(settings::common_files(testbed));
    files.extend(is_fast.then(|| (tuning::LEAN_FILE.into(), String::new())));
    if role == GuestRole::Master {
        files.extend([RETIRED_NAMES, RETIRED_ADDRESSES].map(|name| (name.into(), String::new())));
    }
    files.extend(topology.map(|table| (TOPOLOGY_FILE.into(), table)));
    files
}

/// What lets workers come and go.
fn membership(plan: &Plan) -> Settings {
    let settings = Settings::default()
        .set("yarn.resourcemanager.nodes.exclude-path", format!("{CONF}/{RETIRED_NAMES}"))
        .set("dfs.hosts.exclude", format!("{CONF}/{RETIRED_ADDRESSES}"))
        .set("dfs.namenode.decommission.interval", "3s");
    match plan.rotate {
        true => settings.set("yarn.scheduler.app-placement-allocator.class", "morpho.HeldMaps"),
        false => settings,
    }
}

fn file_system(testbed: &Testbed, plan: &Plan) -> Settings {
    match plan.mode {
        Mode::Emr => settings::hdfs(plan.master().address, STANDARD_PORTS, "/scratch/hadoop")
            .set("dfs.replication", sizing::emr_replication(plan.workers().len()))
            // By default a DataNode leaves its last GiB unused, which scratch disks do not allow for.
            .set("dfs.datanode.round-robin-volume-choosing-policy.additional-available-space", 0),
        _ => Settings::default()
            .set("fs.defaultFS", format!("hdfs://{}", namenode(testbed, plan)))
            .set("dfs.replication", hosts::output_replication(testbed)),
    }
    .set("hadoop.tmp.dir", "/scratch/hadoop/tmp")
}

/// What the guests know of where they are, and how long YARN holds a task for a nearer worker.
fn locality(testbed: &Testbed, plan: &Plan) -> (Option<String>, Settings) {
    // Without a DataNode in the guests no task is ever node-local, so waiting for one is waste.
    let no_node_delay = Settings::default().set("yarn.scheduler.capacity.node-locality-delay", 0);
    match plan.mode {
        Mode::Morpho => {
            let settings = (settings::table_mapping(CONF).overridden_by(&no_node_delay))
                .set("yarn.scheduler.capacity.rack-locality-additional-delay", 10_000);
            (Some(hosts::topology(testbed)), settings)
        }
        Mode::Emr => {
            // Every address, since a worker may be added anywhere.
            let lines = |host| testbed.pool(host).map(move |it| format!("{it} /{}\n", host.rack));
            let table = testbed.guest_hosts().flat_map(lines);
            (Some(table.collect()), settings::table_mapping(CONF))
        }
        Mode::Blind | Mode::Remote => (None, no_node_delay),
    }
}

fn container(plan: &Plan) -> Bytes {
    sizing::container(plan.workers()[0].memory, plan.map_slots + plan.reduce_slots)
}

/// Slots are YARN resource types, which gives the paper's slots exactly and keeps tasks off the
/// master. YARN's memory figures only size heaps: the hypervisor enforces the real limit.
fn yarn(plan: &Plan, role: GuestRole) -> Settings {
    let (maps, reduces, masters) = match role {
        GuestRole::Master => (0, 0, APPLICATION_MASTERS),
        GuestRole::Worker => (plan.map_slots, plan.reduce_slots, 0),
    };
    let slots = maps + reduces + masters;
    let largest_request = container(plan) * (plan.map_slots + plan.reduce_slots);
    Settings::default()
        .set("yarn.resourcemanager.hostname", plan.master().address)
        .set("yarn.resource-types", "map-slot,reduce-slot,am-slot")
        .set("yarn.nodemanager.resource-type.map-slot", maps)
        .set("yarn.nodemanager.resource-type.reduce-slot", reduces)
        .set("yarn.nodemanager.resource-type.am-slot", masters)
        .set("yarn.nodemanager.resource.cpu-vcores", slots)
        .set("yarn.nodemanager.resource.memory-mb", (container(plan) * slots).whole_mib())
        .set("yarn.scheduler.minimum-allocation-mb", sizing::CONTAINER_STEP_MIB)
        .set("yarn.scheduler.maximum-allocation-mb", largest_request.whole_mib())
        .set("yarn.nodemanager.pmem-check-enabled", false)
        .set("yarn.nodemanager.vmem-check-enabled", false)
        .set("yarn.nodemanager.aux-services", "mapreduce_shuffle")
        .set("yarn.nodemanager.log-dirs", format!("{LOGS}/containers"))
        .set("yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage", 99)
        .set("yarn.application.classpath", format!("/opt/hadoop/hadoop.jar,{CONF}"))
        .set("yarn.scheduler.capacity.root.queues", "default")
        .set("yarn.scheduler.capacity.root.default.capacity", 100)
        .set("yarn.scheduler.capacity.maximum-am-resource-percent", 1)
        .set("yarn.scheduler.capacity.schedule-asynchronously.enable", false)
        .set(
            "yarn.scheduler.capacity.resource-calculator",
            "org.apache.hadoop.yarn.util.resource.DominantResourceCalculator",
        )
        // A worker that is up before its master would otherwise wait for 30 s.
        .set("yarn.resourcemanager.connect.retry-interval.ms", 1000)
}

/// Hadoop's default flags for a container's JVM, and its cores.
pub(super) fn container_jvm(vcpus: u32) -> String {
    format!(
        "-Djava.net.preferIPv4Stack=true -Dhadoop.metrics.log.level=WARN {}",
        settings::processors(vcpus)
    )
}

pub fn task_heap_mib(plan: &Plan) -> u64 {
    (container(plan).whole_mib() as f64 * HEAP_SHARE_OF_CONTAINER) as u64
}

fn mapreduce(plan: &Plan) -> Settings {
    let container_mib = container(plan).whole_mib();
    let master = plan.master();
    let mut settings = Settings::default()
        .set("mapreduce.framework.name", "yarn")
        .set("mapreduce.application.classpath", format!("/opt/hadoop/hadoop.jar,{CONF}"))
        .set("mapreduce.job.heap.memory-mb.ratio", HEAP_SHARE_OF_CONTAINER)
        // Hadoop's default, where the heap can hold that.
        .set("mapreduce.task.io.sort.mb", (task_heap_mib(plan) / 2).min(100))
        .set("yarn.app.mapreduce.am.resource.am-slot", 1)
        .set("yarn.app.mapreduce.am.resource.mb", container_mib)
        .set("yarn.app.mapreduce.am.admin-command-opts", container_jvm(master.vcpus))
        .set(
            "yarn.app.mapreduce.am.command-opts",
            format!("-Xmx{}m", (master.memory / 4).whole_mib()),
        )
        .set("mapreduce.input.fileinputformat.input.dir.recursive", true)
        .set("mapreduce.job.reduces", plan.total_reduce_slots())
        // Reducers have slots of their own, so they may start early. One that waited for a slot
        // would reserve a worker, though, and keep from it the maps that the others wait for.
        .set("mapreduce.job.reduce.slowstart.completedmaps", SLOW_START)
        .set("yarn.app.mapreduce.am.job.reduce.rampup.limit", 1)
        .set("mapreduce.job.running.reduce.limit", plan.total_reduce_slots())
        // There is no history server. A client needs an empty address not to wait for one, and an
        // application master needs a valid one, so only clients set this variable, to nothing.
        .set("mapreduce.jobhistory.address", "${env.MORPHO_HISTORY-0.0.0.0:10020}")
        .set("mapreduce.jobhistory.jhist.format", "json");
    for task in ["map", "reduce"] {
        settings = settings
            .set(&format!("mapreduce.{task}.resource.{task}-slot"), 1)
            .set(&format!("mapreduce.{task}.memory.mb"), container_mib)
            // A second attempt would read the input twice, and from afar.
            .set(&format!("mapreduce.{task}.speculative"), false);
    }
    settings.overridden_by(&task_jvms(&container_jvm(plan.workers()[0].vcpus)))
}

pub(super) fn task_jvms(options: &str) -> Settings {
    // These keys leave `mapreduce.map.java.opts` and its twin to the user.
    ["map", "reduce"]
        .into_iter()
        .map(|task| (format!("mapreduce.admin.{task}.child.java.opts"), options))
        .collect()
}

/// Where jobs leave their histories.
pub fn history_folder(work: &HdfsPath) -> HdfsPath {
    work.join("history")
}

/// What the step's tasks find, as far as it bears on their speed.
pub fn task_settings(plan: &Plan, step: &Step) -> Settings {
    let tuned = |master| tuning::cluster(plan, master).overridden_by(&tuning::job(plan, step));
    let tuned = (plan.tuning == Tuning::Fast).then(|| tuned(GuestRole::Master));
    mapreduce(plan).overridden_by(&tuned.unwrap_or_default()).overridden_by(&step.settings)
}

/// What a step runs with. Its temporary files go below `work`.
pub fn job_settings(plan: &Plan, work: &HdfsPath, step: &Step) -> Settings {
    let tuned = (plan.tuning == Tuning::Fast).then(|| tuning::job(plan, step));
    (tuned.unwrap_or_default())
        .set("yarn.app.mapreduce.am.staging-dir", work.join("staging"))
        .set("mapreduce.jobhistory.intermediate-done-dir", history_folder(work))
        // The default of 10 asks for more replicas than most testbeds have DataNodes.
        .set("mapreduce.client.submit.file.replication", "${dfs.replication}")
        .overridden_by(&step.settings)
}
