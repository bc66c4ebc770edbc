//! What each stage's time is made of. The quantities of formulas 3 to 6 are here, and beside them
//! what those leave out. A term is in seconds by the simulator's calibration; fitting weighs it.

use serde::Serialize;

use super::{published::merge_passes, shape::Shape, stage::Stage};
use crate::{
    calibration::{Overheads, Speeds},
    plan::Mode,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    StartUp,
    Cpu,
    SharedCores,
    Disk,
    Network,
}

pub struct Term {
    pub name: &'static str,
    pub cause: Cause,
    pub seconds: f64,
    /// Its weight before any trial is seen, and the standard deviation of that.
    pub prior: (f64, f64),
}

/// For time that the calibration measured.
const MEASURED: (f64, f64) = (1.0, 0.5);
/// For CPU time that Hadoop counted.
const COUNTED: (f64, f64) = (1.0, 0.2);
/// The calibration's is for a machine that is idle otherwise.
const JVM: (f64, f64) = (1.0, 1.0);
/// The optimising compiler's work, in starts of a JVM.
const COMPILING: (f64, f64) = (1.0, 2.0);
/// For time that other work may hide.
const OVERLAPPING: (f64, f64) = (0.5, 0.5);
/// For a count, whose weight is then in seconds.
const UNKNOWN_SECONDS: (f64, f64) = (0.0, 2.0);
const UNKNOWN_MOMENTS: (f64, f64) = (0.02, 0.1);

/// A stage has the same terms for every job. Those that do not apply are zero.
pub fn terms(stage: Stage, job: &Shape, overheads: &Overheads, speeds: &Speeds) -> Vec<Term> {
    use Cause::*;
    let when = |applies: bool| f64::from(u8::from(applies));
    let emr = when(job.mode == Mode::Emr);
    let shuffled = job.bytes * speeds.map_output;
    let output = shuffled * speeds.reduce_output;
    // The time for which the busiest disk, a worker's link or a rack's carries its share of so much.
    let disk = |bytes: f64| bytes * job.workers_per_disk / job.workers / job.disk_rate;
    let links = |bytes: f64| {
        let across = (1.0 - 1.0 / job.racks) / job.racks / job.rack_link;
        bytes * (job.workers_per_disk / job.workers / job.host_link).max(across)
    };
    let external = |bytes: f64| links(bytes).max(bytes / job.rack_link);
    let jvm = overheads.jvm_core_seconds / job.task_cores;
    let jvms = |waves: f64| if job.reuses_jvms { waves.min(1.0) } else { waves };
    let copy_job = overheads.later_submit_seconds + overheads.commit_seconds;
    let (waiting, optimises) = (job.sharing - 1.0, when(job.optimises));

    let (split, waves, turns) = (job.bytes / job.maps, job.map_waves(), job.reduce_waves());
    let mapping = waves * split / speeds.map_bytes_per_core_second / job.task_cores;
    let moving = |bytes: f64| bytes / speeds.reduce_bytes_per_core_second / job.task_cores;
    let spills = split * speeds.map_output / job.sort_buffer;
    let (map_merges, fetched) = (merge_passes(spills, job.merge_factor), job.per_reducer(shuffled));
    let reduce_merges = merge_passes(fetched / job.shuffle_buffer, job.merge_factor);
    // Reducers that start early fetch all but the last wave's output while maps run.
    let exposed = if turns > 1.0 { 1.0 } else { job.slow_start.max(1.0 / waves) };
    // In `emr` mode the copy has left JVMs that are warm.
    let map_jvms = jvm * (jvms(waves) - emr * when(job.reuses_jvms));
    // A reducer takes over a map's JVM, unless a whole wave of maps is still running.
    let maps_left = job.maps - (job.maps * job.slow_start).ceil();
    let reduce_jvms = jvm * jvms(turns) * when(maps_left >= job.map_slots || !job.reuses_jvms);
    let handing_over = waves * overheads.task_seconds;

    let fixed = ("fixed", StartUp, if stage == Stage::Load { emr } else { 1.0 }, UNKNOWN_SECONDS);
    let own = match stage {
        Stage::Up => vec![("boot", StartUp, overheads.up_seconds * job.crowding, MEASURED)],
        Stage::Load => vec![
            ("copy job", StartUp, emr * (copy_job + jvm), MEASURED),
            ("links", Network, emr * external(job.bytes), MEASURED),
            ("disk", Disk, emr * disk(job.bytes * job.written_replicas), OVERLAPPING),
        ],
        Stage::Start => vec![
            ("first submit", StartUp, (1.0 - emr) * overheads.first_submit_seconds, MEASURED),
            ("later submit", StartUp, emr * overheads.later_submit_seconds, MEASURED),
            ("shared cores", SharedCores, waiting, UNKNOWN_SECONDS),
        ],
        Stage::Map => vec![
            ("jvm", StartUp, map_jvms, JVM),
            ("compiling", StartUp, jvm * optimises, COMPILING),
            ("reducers' jvm", StartUp, reduce_jvms, OVERLAPPING),
            ("waves", StartUp, handing_over, MEASURED),
            ("cpu", Cpu, mapping, COUNTED),
            ("merging", Cpu, moving(waves * split * speeds.map_output * map_merges), OVERLAPPING),
            ("shared cores", SharedCores, (map_jvms + handing_over + mapping) * waiting, MEASURED),
            ("disk", Disk, disk(job.bytes + shuffled * (1.0 + map_merges)), OVERLAPPING),
            ("far reads", Network, job.far_read_seconds, OVERLAPPING),
        ],
        Stage::Copy => vec![
            ("jvm", StartUp, reduce_jvms, OVERLAPPING),
            ("compiling", StartUp, reduce_jvms * optimises, OVERLAPPING),
            ("fetches", StartUp, turns * exposed * job.maps / job.copy_threads, UNKNOWN_MOMENTS),
            ("cpu", Cpu, exposed * moving(turns * fetched), OVERLAPPING),
            ("links", Network, exposed * links(shuffled), OVERLAPPING),
            ("disk", Disk, exposed * disk(shuffled * reduce_merges.min(1.0)), OVERLAPPING),
        ],
        Stage::Sort => vec![
            ("cpu", Cpu, moving(fetched), OVERLAPPING),
            ("disk", Disk, disk(2.0 * shuffled * reduce_merges), OVERLAPPING),
        ],
        Stage::Reduce => vec![
            ("cpu", Cpu, moving(fetched), OVERLAPPING),
            ("shared cores", SharedCores, moving(fetched) * waiting, MEASURED),
            ("disk", Disk, disk(output * job.written_replicas), OVERLAPPING),
            ("links", Network, links(output * (job.written_replicas - 1.0)), OVERLAPPING),
        ],
        Stage::Finish => vec![
            ("commit", StartUp, overheads.commit_seconds, MEASURED),
            ("parts", StartUp, job.reducers, UNKNOWN_MOMENTS),
        ],
        Stage::Store => vec![
            ("publish", StartUp, overheads.publish_seconds, MEASURED),
            ("copy job", StartUp, emr * copy_job, MEASURED),
            ("copy out", Network, emr * external(output * job.replicas), OVERLAPPING),
            (
                "replicas",
                Network,
                (1.0 - emr) * links(output * (job.replicas - job.written_replicas)),
                MEASURED,
            ),
        ],
        Stage::Down => vec![("removal", StartUp, overheads.down_seconds, MEASURED)],
    };
    let term = |(name, cause, seconds, prior)| Term { name, cause, seconds, prior };
    own.into_iter().chain([fixed]).map(term).collect()
}
