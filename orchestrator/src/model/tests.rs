//! The model, on trials of a made-up cluster whose times are known.

use morpho_testbed::Bytes;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::{
    Model,
    check::{CLAIMS, Checked, Errors},
    observation::Observation,
    predict::{lay_out, plan_for},
    shape::Shape,
    stage::Stage,
    terms::Cause,
};
use crate::{
    counters::contention::Evidence,
    experiment::schedule::Case,
    hadoop::history::{Attempt, History},
    names::ClusterName,
    samples,
    stats::CONFIDENCE,
    trial::record::{Allocation, Racks},
};

const BLOCK: Bytes = Bytes::mib(16);

pub fn allocation() -> Allocation {
    let [id, version, image, tuning, guest_cpu] =
        ["a", "0", "none", "fast", "host"].map(Into::into);
    let (testbed, hosts) = (samples::demo(), Default::default());
    Allocation { id, version, image, tuning, guest_cpu, racks: Racks::Labels, testbed, hosts }
}

pub fn case(workload: &str, mib: u64, workers: u32) -> Case {
    let mut case = samples::experiment().cases().remove(0);
    (case.setup.workload, case.setup.workers) = (workload.into(), workers);
    (case.setup.data.size, case.setup.data.block_size) = (Bytes::mib(mib), BLOCK);
    case.setup.data.hosts = Some(2);
    case
}

/// A job takes 4 s to start and 1 s to end. A map computes for 2 s and is set up in 0.5 s, and a
/// slot's first takes 3 s more. Reducers start with the last wave, and compute for 0.25 s for each
/// block. All of it then takes `pace` times as long.
pub fn observe(case: &Case, pace: f64) -> Observation {
    let (experiment, allocation) = (samples::experiment(), allocation());
    let input = lay_out(&allocation.testbed, &case.setup.data).unwrap();
    let request = case.request(&experiment, 1, ClusterName::for_owner("job", ""), "ada");
    let plan = plan_for(&allocation.testbed, &input, &request).unwrap();
    let (blocks, workers) = (input.blocks().count(), plan.workers().len());
    let wave_end = |wave: usize| if wave == 0 { 4.0 } else { 7.0 + 2.5 * wave as f64 };
    let (waves, share) = (blocks.div_ceil(workers), blocks as f64 / workers as f64);
    let (copied, reduced) = (wave_end(waves) + 0.5, wave_end(waves) + 0.5 + share / 4.0);
    let attempt = |at: usize, times: [f64; 3], bytes: u64, cpu: f64| Attempt {
        is_map: at < blocks,
        guest: plan.workers()[at % workers].hostname(),
        start: times[0] * pace,
        copied: times[1] * pace,
        sorted: times[1] * pace,
        end: times[2] * pace,
        hdfs_bytes_read: bytes,
        hdfs_bytes_written: bytes,
        shuffled_bytes: bytes,
        cpu_seconds: Some(cpu * pace),
    };
    let map =
        |at| attempt(at, [wave_end(at / workers), 0.0, wave_end(at / workers + 1)], BLOCK.0, 2.0);
    let reduce = |at| {
        attempt(
            at,
            [wave_end(waves - 1), copied, reduced],
            (share * BLOCK.0 as f64) as u64,
            share / 4.0,
        )
    };
    let attempts = (0..blocks).map(map).chain((blocks..blocks + workers).map(reduce)).collect();

    let mut record = samples::record("a", 1, case, (reduced + 1.0) * pace);
    if let crate::trial::record::Outcome::Ran(ran) = &mut record.outcome {
        ran.result.phases.up = Some(5.0 * pace);
    }
    let evidence = Evidence {
        testbed: &allocation.testbed,
        plan: &plan,
        timeline: &record.ran().unwrap().timeline,
        history: &History { attempts, retries: Vec::new() },
        samples: &Default::default(),
        counted_traffic: false,
    };
    Observation::of((&experiment, &allocation), &record, &input, evidence).unwrap()
}

pub fn shape(workload: &str, mib: u64, workers: u32) -> Shape {
    observe(&case(workload, mib, workers), 1.0).shape
}

/// On 128 and 256 MiB with 2 and 4 workers.
pub fn fitted(repeats: usize, mut pace: impl FnMut() -> f64) -> Model {
    let cases = itertools::iproduct!(0..repeats, [128, 256], [2, 4]);
    let trials: Vec<_> =
        cases.map(|(_, mib, workers)| observe(&case("sort", mib, workers), pace())).collect();
    Model::fit(&Vec::from_iter(&trials), &allocation(), String::new()).unwrap().0
}

#[test]
fn stages_add_up_and_hide_what_overlaps() {
    let seconds = observe(&case("sort", 128, 2), 1.0).seconds;
    assert_eq!(Stage::JOB.map(|it| seconds.of(it)), [4.0, 13.0, 0.5, 0.0, 1.0, 1.0]);
    assert_eq!((seconds.job(), seconds.total()), (19.5, 24.5));
}

#[test]
fn the_published_formulas_give_back_their_own_phases_and_no_start() {
    let trial = observe(&case("sort", 128, 2), 1.0);
    let model = Model::fit(&[&trial], &allocation(), String::new()).unwrap().0;
    let seconds = model.workloads["sort"]
        .published
        .seconds(&trial.shape, &model.calibration.workloads["sort"]);
    let expected = [13.0, 3.0, 0.0, 1.0];
    assert!(seconds.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-6), "{seconds:?}");
}

#[test]
fn other_sizes_and_clusters_are_predicted_and_said_to_be_outside() {
    let model = fitted(2, || 1.0);
    for (mib, workers, outside) in [(192, 3, 0), (384, 4, 1), (256, 5, 2)] {
        let trial = observe(&case("sort", mib, workers), 1.0);
        let found = model.predict(&trial.shape, CONFIDENCE).unwrap();
        let error = found.job_seconds / trial.seconds.job() - 1.0;
        assert!(error.abs() < 0.1, "{error} for {mib} MiB on {workers}");
        assert_eq!(found.outside.len(), outside, "{:?}", found.outside);
        let phases: f64 = found.phases.iter().map(|it| it.seconds).sum();
        assert!((phases - found.total_seconds).abs() < 1e-9);
    }
    // No trial spilled, or had four workers on a disk. So the priors decide, and doubt grows.
    for far in [case("sort", 2048, 4), case("sort", 512, 8)].map(|it| observe(&it, 1.0)) {
        let [low, high] = model.predict(&far.shape, CONFIDENCE).unwrap().interval;
        assert!((low..high).contains(&far.seconds.job()) && high < 4.0 * low, "{low} to {high}");
    }
    let bottleneck =
        |mib| model.predict(&shape("sort", mib, 4), CONFIDENCE).unwrap().bottleneck.cause;
    assert_eq!([64, 2048].map(bottleneck), [Cause::StartUp, Cause::Cpu]);
    let outside = model.predict(&shape("sort", 512, 2), CONFIDENCE).unwrap().outside;
    assert_eq!(outside, ["size is 512MiB, and the trials had 128MiB to 256MiB"]);
}

#[test]
fn intervals_cover_about_what_they_claim() {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let mut pace = || (0..4).map(|_| random.random_range(-0.08..0.08)).sum::<f64>().exp();
    let asked = itertools::iproduct!([64, 192, 384], [2, 3, 4]);
    let asked: Vec<_> =
        asked.map(|(mib, workers)| observe(&case("sort", mib, workers), 1.0)).collect();
    let mut checked = Vec::new();
    for _ in 0..20 {
        let model = fitted(3, &mut pace);
        let check = |it: &Observation| {
            Checked::of(&model, &it.shape, ("a", &it.case), it.seconds.job() * pace(), true)
        };
        checked.extend(asked.iter().map(check).map(Result::unwrap));
    }
    let errors = Errors::of(&checked, true);
    let shares = errors.covered.iter().map(|it| *it as f64 / errors.count as f64);
    let is_near = |(share, claim): (f64, f64)| (claim - 0.05..claim + 0.15).contains(&share);
    assert!(shares.zip(CLAIMS).all(is_near), "{:?} of {}", errors.covered, errors.count);
}

#[test]
fn a_model_is_read_back_unless_it_is_newer_or_damaged() {
    let (model, question) = (fitted(1, || 1.0), shape("sort", 192, 3));
    let text = serde_json::to_string(&model).unwrap();
    let answer = |text: &str| Model::parse(text, "m")?.seconds(&question).map(|it| it.job());
    assert!((answer(&text).unwrap() - model.seconds(&question).unwrap().job()).abs() < 1e-9);
    for (old, new, cause) in [
        ("{\"format\":1", "{\"format\":2", "upgrade"),
        ("\"waves\",", "", "damaged"),
        ("\"stages\"", "\"stage\"", "is not a model"),
    ] {
        let error = answer(&text.replacen(old, new, 1)).unwrap_err();
        assert!(
            error.to_string().contains(cause) && crate::error::exit_code(&error) == 2,
            "{error}"
        );
    }
}
