//! Reads a calibration off trials. Each figure is a median or a ratio of sums of what the trials
//! recorded. None is fitted to their total times.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{
    Calibration, FORMAT, Overheads, Speeds,
    reading::{Map, Reading, TELLING_BYTES, Work},
};
use crate::{error::BadInput, plan::Mode, stats::median};

pub fn calibrate(readings: &[&Reading], origin: String) -> Result<Calibration, BadInput> {
    let (emr, direct): (Vec<_>, Vec<_>) =
        readings.iter().copied().partition(|it| it.mode == Mode::Emr);
    let over = |readings: &[&Reading], figure: fn(&Reading) -> Option<f64>| {
        median(readings.iter().filter_map(|it| figure(it))).map(|it| it.max(0.0))
    };
    let workloads: BTreeMap<_, _> =
        readings.iter().copied().into_group_map_by(|it| &it.workload).into_iter().collect();
    // Waiting for data only adds to these, so the workload that waits least shows them best.
    let least = |figure: &dyn Fn(&[&Reading]) -> Option<f64>| {
        workloads.values().filter_map(|it| figure(it)).reduce(f64::min).map(|it| it.max(0.0))
    };
    let lacking = |what: &str| BadInput(format!("calibrating needs {what}; choose more trials"));

    // Trials that are all in `emr` mode stand in for the others.
    let direct = if direct.is_empty() { emr.clone() } else { direct };
    let first_submit_seconds =
        over(&direct, |it| Some(it.submit_seconds)).ok_or_else(|| lacking("a valid trial"))?;
    let measured = workloads.iter().map(|(name, all)| {
        let wanted = || lacking(&format!("a trial of {name} whose maps read something"));
        Ok(((*name).clone(), speeds(all).ok_or_else(wanted)?))
    });
    let speeds: BTreeMap<_, _> = measured.collect::<Result<_, _>>()?;
    // What the speed of a map's workload leaves unexplained of its time.
    let overhead = |reading: &Reading, map: &Map| {
        map.seconds
            - map.work.read / speeds[&reading.workload].map_bytes_per_core_second / map.cores
    };
    let task_seconds =
        least(&|all| median(maps(all, false).map(|(it, map)| overhead(it, map)))).unwrap_or(0.0);
    let jvm =
        |(it, map): (&Reading, &Map)| (overhead(it, map) - task_seconds) * map.cores / it.crowding;
    let up = |it: &Reading| Some(it.phases.up? / it.crowding);
    let overheads = Overheads {
        up_seconds: over(&direct, up).ok_or_else(|| lacking("a cluster's start"))?,
        first_submit_seconds,
        later_submit_seconds: over(&emr, |it| Some(it.submit_seconds))
            .unwrap_or(first_submit_seconds),
        jvm_core_seconds: median(maps(&direct, true).map(jvm)).unwrap_or(0.0).max(0.0),
        task_seconds,
        commit_seconds: least(&|all| over(all, |it| Some(it.commit_seconds))).unwrap_or(0.0),
        publish_seconds: least(&|all| {
            over(all, |it| (it.mode != Mode::Emr).then_some(it.phases.store))
        })
        .unwrap_or(0.0),
        down_seconds: over(readings, |it| it.phases.down).unwrap_or(0.0),
        job_file_bytes: over(readings, |it| it.job_file_bytes).unwrap_or(0.0),
        heartbeat_bytes_per_second: over(readings, |it| it.heartbeat_bytes_per_second)
            .unwrap_or(0.0),
    };
    Ok(Calibration {
        format: FORMAT,
        origin,
        overheads,
        emr_up_seconds: over(&emr, up),
        workloads: speeds,
    })
}

fn maps<'a>(readings: &'a [&Reading], cold: bool) -> impl Iterator<Item = (&'a Reading, &'a Map)> {
    let all =
        readings.iter().flat_map(|reading| reading.maps.iter().map(move |map| (*reading, map)));
    all.filter(move |(_, map)| map.is_cold == cold)
}

fn speed(work: Work) -> Option<f64> {
    Some(work.read / work.cpu_seconds).filter(|it| it.is_normal())
}

/// A slot's first map also compiles the job's code, which is no cost of its bytes. It counts only
/// if there is no other.
pub fn map_speed(readings: &[&Reading]) -> Option<f64> {
    let warm = Work::sum(maps(readings, false).map(|(_, map)| map.work));
    speed(warm).or_else(|| speed(Work::sum(readings.iter().map(|it| it.mapping))))
}

fn speeds(readings: &[&Reading]) -> Option<Speeds> {
    let mapping = Work::sum(readings.iter().map(|it| it.mapping));
    let reducing = Work::sum(readings.iter().map(|it| it.reducing));
    let reducers: usize = readings.iter().map(|it| it.reducers).sum();
    let is_telling = reducing.read >= TELLING_BYTES * reducers as f64;
    let map_speed = map_speed(readings)?;
    Some(Speeds {
        map_bytes_per_core_second: map_speed,
        reduce_bytes_per_core_second: speed(reducing).filter(|_| is_telling).unwrap_or(map_speed),
        map_output: mapping.ratio(),
        reduce_output: reducing.ratio(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        counters::{Span, contention::Evidence},
        hadoop::history::{Attempt, History},
        plan::{self, observed::Observed},
        samples,
        trial::{Phase, Phases, Timeline},
    };

    /// One worker with half a core runs two maps of 8 MB, a reducer, and then a second job's map.
    #[test]
    fn speeds_ratios_and_overheads_are_read_off_a_history() {
        let testbed = morpho_testbed::Testbed { vcpu_quota: Some(0.5), ..samples::demo() };
        let plan = plan::plan(&testbed, &Observed::new(), None, &samples::request(1)).unwrap();
        let attempt = |is_map, start: f64, end: f64, cpu_seconds| Attempt {
            is_map,
            guest: "morpho-w01".into(),
            start: 1000.0 + start,
            end: 1000.0 + end,
            hdfs_bytes_read: 8_000_000,
            shuffled_bytes: if is_map { 2_000_000 } else { 4_000_000 },
            hdfs_bytes_written: 3_000_000,
            cpu_seconds: Some(cpu_seconds),
            ..Attempt::default()
        };
        let attempts = vec![
            attempt(true, 8.0, 19.0, 3.0),
            attempt(true, 19.5, 24.0, 2.0),
            attempt(false, 24.0, 26.0, 0.5),
            attempt(true, 27.0, 28.0, 9.0),
        ];
        let span = Span { from: 5.0, to: 30.0 };
        let evidence = Evidence {
            testbed: &testbed,
            plan: &plan,
            timeline: &Timeline { start: 1000.0, phases: vec![(Phase::Job, span)], sampled: span },
            history: &History { attempts, retries: Vec::new() },
            samples: &Default::default(),
            counted_traffic: false,
        };
        let phases = Phases { up: Some(5.0), load: None, job: 25.0, store: 1.5, down: Some(0.5) };
        let reading = Reading::of("grep", &phases, evidence, None).unwrap();
        let found = calibrate(&[&reading], String::new()).unwrap();

        let speeds = Speeds {
            map_bytes_per_core_second: 4e6,
            reduce_bytes_per_core_second: 8e6,
            map_output: 0.25,
            reduce_output: 0.75,
        };
        assert_eq!(found.workloads["grep"], speeds);
        // A warm map held its slot for 5 s, of which it computed for 4. The first took 6 s more.
        let overheads = Overheads {
            up_seconds: 5.0,
            first_submit_seconds: 3.0,
            later_submit_seconds: 3.0,
            jvm_core_seconds: 3.0,
            task_seconds: 1.0,
            commit_seconds: 4.0,
            publish_seconds: 1.5,
            down_seconds: 0.5,
            ..Overheads::default()
        };
        assert_eq!(found.overheads, overheads);
        assert!(found.overheads_in(Mode::Emr).is_err());

        // The master's two cores and the worker's half would fill one thread 2.5 times.
        let crowded = Reading::of("grep", &phases, evidence, Some(1)).unwrap();
        let found = calibrate(&[&crowded], String::new()).unwrap().overheads;
        assert_eq!((found.up_seconds, found.crowded(2.5)), (2.0, overheads));
    }
}
