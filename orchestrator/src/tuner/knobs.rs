//! The settings that `tune` may change, and the values worth trying. None changes a job's records.

use crate::{
    hadoop::{tuning::TASKS_PER_JVM, workload::REDUCERS},
    model::{shape::Shape, stage::Stage},
};

pub struct Knob {
    pub key: &'static str,
    /// The first is nothing, which leaves it to the cluster's tuning.
    pub values: Vec<Option<String>>,
    /// Those whose time it can change.
    pub stages: &'static [Stage],
}

/// For a job like this one, but with no settings of its own.
pub fn all(job: &Shape) -> Vec<Knob> {
    use Stage::{Copy, Map, Reduce, Sort};
    const MAPPING: &[Stage] = &[Map];
    const SHUFFLING: &[Stage] = &[Copy, Sort];
    const REDUCING: &[Stage] = &[Copy, Sort, Reduce];
    const TASKS: &[Stage] = &[Map, Copy, Sort, Reduce];
    let knob = |key, values: &[&str], stages| Knob {
        key,
        values: [None].into_iter().chain(values.iter().map(|it| Some(it.to_string()))).collect(),
        stages,
    };
    let whole = |amount: f64| amount.ceil().to_string();
    let heap_mib = (job.heap / f64::from(1 << 20)).min(2047.0);
    // A user's job may depend on how its output is divided.
    let is_ours = crate::experiment::built_in(&job.workload, "").is_some();
    let reducers = [whole(job.reduce_slots / 2.0), whole(job.reduce_slots * 2.0)];
    let reducers: Vec<_> =
        reducers.iter().map(String::as_str).filter(|it| *it != whole(job.reduce_slots)).collect();
    let mut all = vec![
        knob(
            "mapreduce.task.io.sort.mb",
            &[&whole(heap_mib / 2.0), &whole(heap_mib / 8.0)],
            MAPPING,
        ),
        knob("mapreduce.map.sort.spill.percent", &["0.9"], MAPPING),
        knob("mapreduce.task.io.sort.factor", &["100"], &[Map, Sort]),
        knob("mapreduce.map.output.compress", &["true"], TASKS),
        knob("mapreduce.job.reduce.slowstart.completedmaps", &["0.05", "1"], &[Map, Copy]),
        knob("mapreduce.reduce.shuffle.parallelcopies", &["20", "2"], SHUFFLING),
        knob("mapreduce.reduce.shuffle.input.buffer.percent", &["0.4"], SHUFFLING),
        knob("mapreduce.reduce.input.buffer.percent", &["0.6"], &[Sort, Reduce]),
        knob("io.file.buffer.size", &["262144"], REDUCING),
    ];
    if is_ours {
        all.extend([knob(REDUCERS, &reducers, REDUCING), knob(TASKS_PER_JVM, &[], TASKS)]);
    }
    all
}
