//! What a scenario must satisfy beyond its syntax. Its limits are here too.

use morpho_testbed::{Bytes, Problem, Problems};

use super::{DataCentre, Scenario};
use crate::calibration::check_workloads;

const MOST_HOSTS: f64 = 10_000.0;
const MOST_CORES: f64 = 256.0;
const MOST_WORKERS: f64 = 2000.0;
const MOST_BLOCKS_PER_JOB: u64 = 100_000;
const MOST_JOBS_AT_ONCE: f64 = 10_000.0;
/// Over all loads, arms and repeats. Each job's outcome is kept for the report.
const MOST_JOBS: f64 = 200_000.0;
/// Over all of those jobs: about an hour of simulating.
const MOST_BLOCKS: f64 = 1e8;
/// About three years, within which times are still exact to far below a millisecond.
const LATEST_ARRIVAL: f64 = 1e8;

pub fn all(scenario: &Scenario) -> Vec<Problem> {
    let Scenario { name, data, .. } = scenario;
    let mut problems = Problems(check_workloads(&scenario.workloads));
    let is_unnamed = name.trim().is_empty() || name.contains(char::is_control);
    problems.add_if(is_unnamed, "name", "the scenario has no name", "give `name` one line of text");
    problems.within("repeats", scenario.repeats, [1.0, 1000.0]);
    problems.within("task_speed", scenario.task_speed, [0.001, 1000.0]);
    problems.within("step_seconds", scenario.step_seconds, [0.0, 10.0]);
    problems.within("data.replication", data.replication, [1.0, 10.0]);
    let is_small = data.block_size < Bytes::mib(1);
    problems.add_if(
        is_small,
        "data.block_size",
        "HDFS needs blocks of at least 1MiB",
        "try 128MiB",
    );
    problems.add_if(
        scenario.testbed.is_some() == scenario.data_centre.is_some(),
        "testbed",
        "a scenario runs on either a testbed file or a generated data centre",
        "give one of `testbed = \"FILE\"` and a [data_centre] table",
    );
    scenario.data_centre.iter().for_each(|centre| check_centre(centre, &mut problems));
    for (name, it) in &scenario.vm_types {
        for (key, count) in
            [("vcpus", it.vcpus), ("map_slots", it.map_slots), ("reduce_slots", it.reduce_slots)]
        {
            problems.within(&format!("vm_types.{name}.{key}"), count, [1.0, MOST_CORES]);
        }
    }
    check_jobs(scenario, &mut problems);
    problems.0
}

fn check_centre(centre: &DataCentre, problems: &mut Problems) {
    let hosts = f64::from(centre.racks) * f64::from(centre.hosts_per_rack);
    problems.add_if(
        !(1.0..=MOST_HOSTS).contains(&hosts),
        "data_centre.racks",
        &format!("that makes {hosts} hosts"),
        &format!("give `racks` and `hosts_per_rack` whose product is 1 to {MOST_HOSTS}"),
    );
    problems.within("data_centre.cores", centre.cores, [1.0, MOST_CORES]);
    problems.add_if(
        centre.reserve.cores >= centre.cores || centre.reserve.memory >= centre.memory,
        "data_centre.reserve",
        "the reservation leaves nothing for guests",
        "reserve less than the host's `cores` and `memory`",
    );
}

fn check_jobs(scenario: &Scenario, problems: &mut Problems) {
    let Scenario { mixes, trace, data, .. } = scenario;
    let check_size = |problems: &mut Problems, key: &str, size: Bytes| {
        let blocks = size.0.div_ceil(data.block_size.0.max(1));
        problems.add_if(
            !(1..=MOST_BLOCKS_PER_JOB).contains(&blocks),
            key,
            &format!("that input has {blocks} blocks"),
            &format!("change it or `data.block_size`, so that it has 1 to {MOST_BLOCKS_PER_JOB}"),
        );
    };
    for (at, mix) in mixes.iter().enumerate() {
        let key = |name: &str| format!("mixes.{at}.{name}");
        let (workers, arrivals) = (mix.workers, mix.arrivals);
        mix.jobs
            .0
            .iter()
            .for_each(|it| problems.within(&key("jobs"), *it, [1.0, MOST_JOBS_AT_ONCE]));
        problems.within(&key("workers.from"), workers.from, [1.0, MOST_WORKERS]);
        problems.within(&key("workers.to"), workers.to, [workers.from.into(), MOST_WORKERS]);
        problems.within(&key("arrivals.from"), arrivals.from, [0.0, LATEST_ARRIVAL]);
        problems.within(&key("arrivals.to"), arrivals.to, [arrivals.from, LATEST_ARRIVAL]);
        let example = "write it like `inputs = { sort = \"40GB\" }`";
        problems.add_if(mix.inputs.is_empty(), &key("inputs"), "the mix has no workload", example);
        for (workload, size) in &mix.inputs {
            check_size(problems, &key(&format!("inputs.{workload}")), size.0);
        }
    }
    for (at, job) in trace.iter().enumerate() {
        problems.within(&format!("trace.{at}.at"), job.at, [0.0, LATEST_ARRIVAL]);
        problems.within(&format!("trace.{at}.workers"), job.workers, [1.0, MOST_WORKERS]);
        check_size(problems, &format!("trace.{at}.size"), job.size);
    }
    problems.add_if(
        trace.len() as f64 > MOST_JOBS_AT_ONCE,
        "trace",
        &format!("the trace has {} jobs, and the limit is {MOST_JOBS_AT_ONCE}", trace.len()),
        "split it",
    );
    let is_idle = mixes.is_empty() && trace.is_empty();
    problems.add_if(is_idle, "mixes", "there are no jobs", "add a [[mixes]] or a [[trace]] table");

    let mixed: f64 = mixes.iter().flat_map(|mix| &mix.jobs.0).map(|it| f64::from(*it)).sum();
    let jobs =
        (mixed + trace.len() as f64) * scenario.arms().len() as f64 * f64::from(scenario.repeats);
    for (what, count, limit) in
        [("jobs", jobs, MOST_JOBS), ("blocks", scenario.most_blocks(), MOST_BLOCKS)]
    {
        let message =
            format!("all runs together have up to {count} {what}, and the limit is {limit}");
        problems.add_if(count > limit, "repeats", &message, "run fewer jobs, schemes or repeats");
    }
}
