//! Whole runs: cases whose answer can be worked out by hand, and what must hold of any.

use super::{outcome::Outcome, *};
use crate::{
    calibration::{Overheads, Speeds},
    distance::ByDistance,
    error::exit_code,
    samples,
};

/// Disks do 100 MB/s, host links 50 and rack links 20. A host has room for two workers.
const CENTRE: &str = r#"
cores = 3
memory = "8GiB"
reserve = { cores = 1, memory = "1GiB" }
host_link = "50MB/s"
rack_link = "20MB/s"
disk_rate = "100MB/s"
disk_size = "1TB"
"#;

/// Nothing costs time but data: `scan` only reads, `think` computes, and `sort` moves all it reads.
fn calibration(overheads: Overheads) -> Calibration {
    let speeds = |speed, output| Speeds {
        map_bytes_per_core_second: speed,
        reduce_bytes_per_core_second: speed,
        map_output: output,
        reduce_output: output,
    };
    let workloads =
        [("scan", speeds(1e15, 0.0)), ("think", speeds(1e6, 0.0)), ("sort", speeds(1e15, 1.0))];
    Calibration {
        format: 1,
        origin: "a test".into(),
        overheads,
        emr_up_seconds: Some(overheads.up_seconds),
        workloads: workloads.map(|(name, it)| (name.into(), it)).into(),
    }
}

fn scenario([racks, hosts]: [u32; 2], keys: &str) -> Scenario {
    let text = format!(
        "name = 't'\nrepeats = 1\ndata.block_size = '100MB'\n{keys}\n\
         [data_centre]\nracks = {racks}\nhosts_per_rack = {hosts}{CENTRE}"
    );
    Scenario::parse(&text, "test", |_| ()).unwrap()
}

/// Each arm's jobs.
fn run(scenario: &Scenario, overheads: Overheads) -> Result<Vec<Vec<Outcome>>> {
    let testbed = scenario.data_centre.as_ref().unwrap().testbed();
    let cells = simulate(scenario, &testbed, &calibration(overheads), &|_| ())?;
    Ok(cells.into_iter().map(|mut cell| cell.runs.remove(0).jobs).collect())
}

/// Exactly simulated jobs of 1,200 MB, which all arrive at once.
fn jobs(shape: [u32; 2], scheme: &str, jobs: &[(&str, u32)], keys: &str) -> Scenario {
    let job = |(workload, workers): &_| {
        format!("{{ at = 0, workload = '{workload}', size = '1200MB', workers = {workers} }}")
    };
    let trace = itertools::join(jobs.iter().map(job), ", ");
    let replication = if keys.contains("replication") { "" } else { "data.replication = 1" };
    scenario(
        shape,
        &format!(
            "schemes = '{scheme}'\nstep_seconds = 0\ntrace = [{trace}]\n{replication}\n{keys}"
        ),
    )
}

fn outcomes(scenario: &Scenario) -> Vec<Outcome> {
    run(scenario, Overheads::default()).unwrap().remove(0)
}

#[track_caller]
fn assert_close(found: f64, expected: f64) {
    assert!((found - expected).abs() <= 1e-5 * expected.max(1.0), "{found} is not {expected}");
}

#[test]
fn maps_run_in_waves_and_reuse_their_jvms() {
    let overheads = Overheads {
        up_seconds: 7.0,
        first_submit_seconds: 3.0,
        jvm_core_seconds: 2.0,
        task_seconds: 0.5,
        commit_seconds: 1.0,
        publish_seconds: 0.25,
        down_seconds: 9.0,
        ..Overheads::default()
    };
    let job = &run(&jobs([1, 4], "DLCC", &[("think", 4)], ""), overheads).unwrap()[0][0];
    // Three waves of 100 s. Reducers start at the tenth map's end, so two of them find no idle JVM.
    assert_close(job.phases.job, 3.0 + 2.0 + 3.0 * 100.5 + 2.0 + 0.5 + 1.0);
    assert_close(job.seconds(), 7.0 + job.phases.job + 0.25);
    assert_close(job.moved.input.host_local, 1.2e9);
}

#[test]
fn slots_share_their_guests_core() {
    let crowded = "vm_type = 'c'\nvm_types.c = { vcpus = 1, memory = '2GiB', map_slots = 3, reduce_slots = 1 }";
    assert_close(outcomes(&jobs([1, 2], "DLCC", &[("think", 2)], crowded))[0].seconds(), 600.0);
    assert_close(
        outcomes(&jobs([1, 2], "DLCC", &[("think", 2)], "vm_type = 'b'"))[0].seconds(),
        300.0,
    );
}

#[test]
fn guests_share_a_disk_unless_contention_is_off() {
    for (keys, seconds) in [("", 24.0), ("disk_contention = false", 12.0)] {
        for job in outcomes(&jobs([1, 1], "DLCC", &[("scan", 1); 2], keys)) {
            assert_close(job.seconds(), seconds);
        }
    }
}

#[test]
fn a_job_without_room_waits_for_the_one_before() {
    let jobs = outcomes(&jobs([1, 1], "DLCC", &[("think", 2); 2], ""));
    assert_close(jobs[0].seconds(), 600.0);
    assert_close(jobs[1].phases.queue, 600.0);
    assert_close(jobs[1].seconds(), 1200.0);
}

/// Two hosts with all the data each map 600 MB in one wave, and send half of that to the other.
#[test]
fn the_shuffle_and_the_replicas_pass_the_narrowest_link() {
    for (shape, link, crossing) in [([1, 2], 50.0, 0.0), ([2, 1], 20.0, 1.0)] {
        let mut scenario = jobs(shape, "ODCC", &[("sort", 2)], "data.replication = 2");
        scenario.data.block_size = Bytes(600_000_000);
        let job = &outcomes(&scenario)[0];
        // Maps, and then reducers, read and write 600 MB on each disk. So does the shuffle.
        assert_close(job.phases.job, 12.0 + f64::max(12.0, 300.0 / link) + 12.0);
        assert_close(job.phases.store, 600.0 / link);
        assert_close(job.cross_rack_bytes(), crossing * (6e8 + 1.2e9));
    }
}

#[test]
fn tcc_pays_for_a_copy_in_and_a_copy_out() {
    let job = &outcomes(&jobs([1, 1], "TCC", &[("sort", 1)], ""))[0];
    // Each copy reads and writes all of it on the one disk, as do the maps, the shuffle and the reducer.
    assert_close(job.phases.load, 24.0);
    assert_close(job.phases.job, 3.0 * 24.0);
    assert_close(job.phases.store, 24.0);
}

#[test]
fn tcc_uses_the_external_hdfs_of_a_testbed_that_has_one() {
    let scenario = jobs([1, 1], "TCC", &[("scan", 4)], "data.replication = 3");
    let cells = simulate(&scenario, &samples::demo(), &calibration(Overheads::default()), &|_| ());
    let job = &cells.unwrap()[0].runs[0].jobs[0];
    // Every block comes from the third rack, and its second replica goes to the other of the two.
    assert_close(job.moved.copying.cross_rack, 2.0 * 1.2e9);
    assert!(job.phases.load >= 1.2e9 / 125e6);
}

/// More workers than there is room for, under every scheme and policy.
fn crowd(keys: &str) -> Scenario {
    let mix = "mixes = [{ jobs = 8, inputs = { sort = '1250MB' }, workers = { from = 4, to = 9 }, \
               arrivals = { from = 0, to = 60 } }]";
    scenario([3, 4], &format!("{mix}\n{keys}"))
}

#[test]
fn every_byte_is_read_shuffled_and_stored_once_and_no_link_is_overdrawn() {
    let scenario = crowd("policies = ['paper', 'round-robin']");
    let total = |it: ByDistance<f64>| (it.host_local + it.rack_local + it.cross_rack) / 1.25e9;
    for (arm, jobs) in scenario.arms().iter().zip(run(&scenario, Overheads::default()).unwrap()) {
        // The guests' HDFS keeps two replicas, and each copy has a hop from its source as well.
        let (output, copying) =
            if arm.scheme == scenario::Scheme::Tcc { (2.0, 3.0 + 4.0) } else { (3.0, 0.0) };
        for Outcome { moved, .. } in &jobs {
            assert_close(total(moved.input), 1.0);
            assert_close(total(moved.shuffle), 1.0);
            assert_close(total(moved.output), output);
            assert_close(total(moved.copying), copying);
        }
        let end = jobs.iter().map(|job| job.arrival + job.seconds()).fold(0.0, f64::max);
        let crossed: f64 = jobs.iter().map(Outcome::cross_rack_bytes).sum();
        assert!(crossed < 3.0 * 20e6 * end, "{arm} sent {crossed} bytes in {end} s");
        assert!(jobs.iter().any(|job| job.phases.queue > 0.0), "{arm}");
    }
}

#[test]
fn the_same_seed_gives_the_same_run_and_every_scheme_the_same_jobs() {
    let run = |seed| run(&crowd(&format!("seed = {seed}")), Overheads::default()).unwrap();
    let drawn =
        |jobs: &[Outcome]| jobs.iter().map(|it| (it.arrival, it.workers)).collect::<Vec<_>>();
    let first = run(1);
    assert_eq!(first, run(1));
    assert_ne!(first, run(2));
    assert!(first.iter().all(|jobs| drawn(jobs) == drawn(&first[0])));
}

#[test]
fn what_can_never_fit_is_refused() {
    for (scenario, expected, cause) in [
        (jobs([1, 2], "DLCC", &[("scan", 1), ("scan", 5)], ""), 3, "planning job 2: 5 workers"),
        (jobs([1, 2], "ODCC", &[("scan", 1)], "data.replication = 3"), 3, "in 2 DataNodes"),
        (jobs([1, 2], "DLCC", &[("grep", 1)], ""), 2, "[workloads.grep]"),
    ] {
        let error = run(&scenario, Overheads::default()).unwrap_err();
        assert!(format!("{error:#}").contains(cause), "{error:#}");
        assert_eq!(exit_code(&error), expected);
    }
}

#[test]
fn a_generated_data_centre_is_a_valid_testbed() {
    let testbed = crowd("").data_centre.unwrap().testbed();
    assert_eq!(Testbed::parse(&testbed.to_toml().unwrap(), "generated").unwrap(), testbed);
    assert_eq!((testbed.hosts.len(), testbed.racks().len()), (13, 3));
}

#[test]
fn the_papers_scenarios_are_valid_and_have_speeds_for_their_jobs() {
    let built_in = Calibration::parse(crate::calibration::BUILT_IN, "built in").unwrap();
    for text in [
        include_str!("../../../testbed/scenarios/paper-fig8.toml"),
        include_str!("../../../testbed/scenarios/paper-fig9.toml"),
        include_str!("../../../testbed/scenarios/paper-fig10.toml"),
        include_str!("../../../testbed/scenarios/paper-fig11.toml"),
    ] {
        let scenario = Scenario::parse(text, "file", |_| ()).unwrap();
        scenario.adjust(&built_in).unwrap();
        assert_eq!(scenario.data_centre.unwrap().testbed().hosts.len(), 401);
    }
}

#[test]
fn a_mistake_in_a_scenario_is_shown_with_its_fix() {
    let sound = include_str!("../../../testbed/scenarios/paper-fig11.toml");
    for (from, to, fix) in [
        ("repeats", "repeat", "did you mean `repeats`?"),
        ("format = 1", "format = 2", "upgrade morpho-orch"),
        ("racks = 10", "racks = 251", "1 to 10000"),
        ("to = 50", "to = 19", "give 20 to 2000"),
        ("to = 2000", "to = nan", "give 200 to"),
        ("\"40GB\"", "\"40TB\"", "1 to 100000"),
        ("jobs = 60", "jobs = 9000", "run fewer jobs"),
        ("vm_type =", "testbed = 'x'\nvm_type =", "give one of"),
    ] {
        let error = Scenario::parse(&sound.replace(from, to), "file", |_| ()).unwrap_err();
        assert!(error.to_string().contains(fix), "{error}");
    }
}
