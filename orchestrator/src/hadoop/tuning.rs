//! All that `fast` tuning sets beyond `stock`, which has only what `guests` sets.

use morpho_testbed::Bytes;

use super::{
    guests,
    settings::{self, QUICK_COMPILER, Settings},
    step::{Emits, Jar, Reads, Step},
};
use crate::plan::{GuestRole, Mode, Plan};

/// The image's `hadoop` script starts YARN's daemons without web servers if it finds this file.
pub const LEAN_FILE: &str = "lean";
/// Its `bin/java` is the image's `java` script.
const LAUNCHER_HOME: &str = "JAVA_HOME=/opt/hadoop/launcher";
/// Hadoop 1's setting, which YARN ignores.
pub const TASKS_PER_JVM: &str = "mapreduce.job.jvm.numtasks";
/// Among a task's JVM options, it keeps the JVM for the next task.
pub const REUSE: &str = "-Dmorpho.reuse --add-opens=java.base/java.util=ALL-UNNAMED";
/// A JVM that reads less than this ends before the optimising compiler has paid for itself.
/// No usual input divides into exactly this, where a few bytes would decide.
const WORTH_OPTIMISING: Bytes = Bytes::mib(104);

pub fn cluster(plan: &Plan, role: GuestRole) -> Settings {
    let master_jvm = format!("{} {QUICK_COMPILER}", container_jvm(plan.master().vcpus));
    let mut all = (timers(plan).overridden_by(&unused_services(role)))
        .overridden_by(&settings::patient_clients())
        .overridden_by(&silence_limits(plan))
        .overridden_by(&task_jvms(plan, ""))
        .set("io.file.buffer.size", 64 << 10)
        .set("mapreduce.task.io.sort.factor", 64)
        .set("fs.file.impl", "morpho.LocalFiles")
        .set("fs.AbstractFileSystem.file.impl", "morpho.LocalFiles$ForContext")
        .set("yarn.app.mapreduce.am.admin-command-opts", master_jvm)
        .set("yarn.app.mapreduce.am.admin.user.env", LAUNCHER_HOME)
        .set("mapreduce.admin.user.env", LAUNCHER_HOME);
    if plan.mode == Mode::Emr {
        all = all.overridden_by(&settings::prompt_replication());
    }
    all
}

/// Each hand-over of a task waits for a heartbeat or a poll. Those cost CPU, so they slow down with
/// the guests, and the ResourceManager hears about 500 a second however many workers there are.
/// None is slower than Hadoop's default.
fn timers(plan: &Plan) -> Settings {
    let milliseconds = |base: f64| (base * plan.slowdown()).min(1000.0) as u32;
    let workers = plan.workers().len() as f64;
    let heartbeat = milliseconds((2.0 * workers).max(100.0));
    let allocation = milliseconds((workers / 2.0).max(50.0));
    let poll = milliseconds(50.0);
    Settings::default()
        .set("yarn.resourcemanager.nodemanagers.heartbeat-interval-ms", heartbeat)
        .set("yarn.resourcemanager.connect.retry-interval.ms", heartbeat)
        .set("yarn.app.mapreduce.am.scheduler.heartbeat.interval-ms", allocation)
        .set("yarn.client.application-client-protocol.poll-interval-ms", poll.min(200))
        .set("mapreduce.client.completion.pollinterval", poll)
        .set("mapreduce.client.progressmonitor.pollinterval", poll)
}

/// By default a job waits ten minutes for a worker that has died, and then five for the slots that
/// its reducers hold. A live worker sends over a hundred heartbeats within the limit set here.
fn silence_limits(plan: &Plan) -> Settings {
    let seconds = |base: f64, default: f64| (base * plan.slowdown()).min(default) as u32;
    let worker = seconds(20.0 + plan.workers().len() as f64 / 4.0, 600.0);
    Settings::default()
        .set("yarn.nm.liveness-monitor.expiry-interval-ms", worker * 1000)
        .set("yarn.client.nodemanager-connect.max-wait-ms", seconds(5.0, 180.0) * 1000)
        .set("yarn.client.nodemanager-connect.retry-interval-ms", 1000)
        .set("mapreduce.job.reducer.unconditional-preempt.delay.sec", seconds(10.0, 300.0))
}

/// With memory checks off, these only feed web pages and metrics.
fn unused_services(role: GuestRole) -> Settings {
    let all = Settings::default()
        .set("yarn.nodemanager.container-monitor.enabled", false)
        .set("yarn.nodemanager.container-metrics.enable", false)
        .set("yarn.nodemanager.resource-monitor.interval-ms", 0)
        .set("yarn.nodemanager.log-container-debug-info.enabled", false);
    match role {
        // No map runs there.
        GuestRole::Master => all.set("yarn.nodemanager.aux-services", ""),
        GuestRole::Worker => all,
    }
}

/// YARN puts a container's folder first on its class path, but the class-data archive is used
/// only if Hadoop's jar is. The shell that starts the container moves the folder to the end.
const ARCHIVE_CLASS_PATH: &str = "-cp ${CLASSPATH#$PWD:}:$PWD";

fn container_jvm(vcpus: u32) -> String {
    format!("{} {} {ARCHIVE_CLASS_PATH}", guests::container_jvm(vcpus), settings::QUICK_START)
}

fn task_jvms(plan: &Plan, more: &str) -> Settings {
    // Sort and shuffle buffers must fit the old generation.
    guests::task_jvms(&format!("{} -XX:NewRatio=5 {more}", container_jvm(plan.workers()[0].vcpus)))
}

pub fn job(plan: &Plan, step: &Step) -> Settings {
    // A user's classes may keep state in static fields, and expect each task to start afresh.
    let reuses_jvms = match step.settings.get(TASKS_PER_JVM) {
        // Its commands must start in their container's folder.
        _ if matches!(step.jar, Jar::Streaming(_)) => false,
        Some(tasks) => tasks.trim() != "1",
        None => !matches!(step.jar, Jar::Local(_)),
    };
    let per_jvm = step.reads.map(|reads| match reuses_jvms {
        true => reads.largest_block.max(reads.size / plan.total_map_slots()),
        false => reads.largest_block,
    });
    let options = [
        per_jvm.is_some_and(|bytes| bytes < WORTH_OPTIMISING).then_some(QUICK_COMPILER),
        // A warm JVM gives each task its container's environment.
        reuses_jvms.then_some(REUSE),
    ];
    task_jvms(plan, &options.into_iter().flatten().collect::<Vec<_>>().join(" "))
        // The daemons are up by now, so one that refuses a connection has gone.
        .set("ipc.client.connect.max.retries", 3)
        .set("ipc.client.connect.max.retries.on.timeouts", 2)
        .overridden_by(&step.reads.map(|reads| sort_buffer(plan, reads)).unwrap_or_default())
}

fn sort_buffer(plan: &Plan, reads: Reads) -> Settings {
    /// It stays in the processor's cache while it is sorted.
    const SMALL_MIB: u64 = 16;
    /// The most that Hadoop takes.
    const LARGEST_MIB: u64 = 2047;
    let size = |mib| Settings::default().set("mapreduce.task.io.sort.mb", mib);
    match reads.emits {
        Emits::Little => size(SMALL_MIB),
        // A block that fits, with 16 bytes more for each record, is written once and never merged.
        Emits::All => {
            let room = (guests::task_heap_mib(plan) * 13 / 20).min(LARGEST_MIB);
            size((reads.largest_block.whole_mib() * 5 / 4).clamp(SMALL_MIB, room))
                .set("mapreduce.map.sort.spill.percent", 0.99)
        }
        // The job's own code may need the heap.
        Emits::Unknown => Settings::default(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        plan::{Request, Tuning, observed::Observed, plan},
        samples,
    };

    fn planned(workers: u32, tuning: Tuning) -> Plan {
        let request = Request { tuning, mode: Mode::Emr, ..samples::request(workers) };
        plan(&samples::paper(), &Observed::new(), None, &request).unwrap()
    }

    #[test]
    fn the_resource_manager_hears_no_more_from_a_large_cluster() {
        for workers in [1, 16, 64, 128] {
            let timers = timers(&planned(workers, Tuning::Fast));
            let interval = timers.get("yarn.resourcemanager.nodemanagers.heartbeat-interval-ms");
            assert!(workers * 1000 / interval.unwrap().parse::<u32>().unwrap() <= 500);
        }
    }

    /// `docs/performance.md` lists these.
    #[test]
    fn stock_sets_only_what_fitting_and_locality_need() {
        let (testbed, plan) = (samples::paper(), planned(4, Tuning::Stock));
        let files = guests::configuration(&testbed, &plan, GuestRole::Worker, &Settings::default());
        let property = |node: roxmltree::Node| {
            let text: Vec<_> = node
                .children()
                .filter(|it| it.is_element())
                .map(|it| it.text().unwrap_or_default())
                .collect();
            format!("{}\n", text.join("="))
        };
        let describe = |(name, text): &(String, String)| match roxmltree::Document::parse(text) {
            Ok(file) => {
                file.descendants().filter(|it| it.has_tag_name("property")).map(property).collect()
            }
            Err(_) if name.ends_with(".jvm") => format!("{name}: {text}"),
            Err(_) => format!("{name}\n"),
        };
        insta::assert_snapshot!(files.iter().map(describe).collect::<String>());
    }
}
