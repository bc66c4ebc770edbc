use itertools::Itertools;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::{
    components::principal,
    effects::{Finding, rank},
    *,
};
use crate::{
    experiment::{Experiment, schedule::Case},
    model::tests::{case, observe},
    samples,
};

#[test]
fn components_agree_with_scikit_learn() {
    let columns = [
        [12.0, 15.5, 9.1, 20.3, 17.7, 11.4, 14.0, 22.9],
        [100.0, 64.0, 128.0, 16.0, 32.0, 100.0, 64.0, 16.0],
        [0.31, 0.52, 0.48, 0.29, 0.77, 0.66, 0.40, 0.58],
        [5.0, 5.0, 20.0, 20.0, 2.0, 2.0, 5.0, 20.0],
        [7.0; 8],
    ];
    // Its PCA of the first four, standardised: explained_variance_ratio_, and each component's
    // correlation with each column.
    let expected = [
        [0.528326984, 0.983141991, -0.950405918, -0.002536618, 0.493418606],
        [0.330507882, 0.137355763, -0.219912537, 0.880288188, -0.692745340],
        [0.136506880, -0.069907871, 0.199338351, 0.474399581, 0.525689709],
        [0.004658253, 0.098377385, 0.092904732, -0.005595415, -0.017096892],
    ];
    let found =
        principal(columns.iter().zip(0..).map(|(it, at)| (format!("{at}"), it.to_vec())).collect());
    assert_eq!((found.variables.join(""), found.components.len()), ("0123".into(), 4));
    for (component, expected) in found.components.iter().zip(expected) {
        let figures = [component.variance_share].into_iter().chain(component.loadings.clone());
        assert!(
            figures.zip(expected).all(|(a, b): (f64, f64)| (a - b).abs() < 1e-8),
            "{component:?}"
        );
    }
}

/// Ten settings with three values each, drawn at random, and 5% of noise.
fn trials(count: usize, seed: u64, factor: impl Fn(&[usize]) -> f64) -> Vec<(Choices, f64)> {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let trial = |_| {
        let values: Vec<_> = (0..10).map(|_| random.random_range(0..3)).collect();
        let noise: f64 = (0..3).map(|_| random.random_range(-0.05..0.05)).sum();
        // The settings with the most variance are not those that matter.
        let choice = |(at, value): (usize, &usize)| {
            (format!("-D s{at}"), (value * 10_usize.pow(at as u32)).to_string())
        };
        (values.iter().enumerate().map(choice).collect(), 60.0 * factor(&values) * noise.exp())
    };
    (0..count).map(trial).collect()
}

#[test]
fn the_settings_that_matter_are_found_in_order_with_their_best_values() {
    for seed in 0..10 {
        let factor =
            |it: &[usize]| [1.0, 1.1, 1.2][it[1]] * [1.4, 1.0, 1.4][it[4]] * [1.8, 1.3, 1.0][it[2]];
        let effects = rank(&trials(60, seed, factor));
        let found = effects.iter().filter(|it| it.finding == Finding::Matters);
        let found =
            found.map(|it| format!("{}={}", it.setting, it.contrast.as_ref().unwrap().best));
        assert_eq!(found.collect::<Vec<_>>(), ["-D s2=200", "-D s4=10000", "-D s1=0"]);
    }
}

#[test]
fn noise_is_taken_for_an_effect_no_more_often_than_stated() {
    let alarms = |seed: &u64| {
        rank(&trials(40, *seed, |_| 1.0)).iter().any(|it| it.finding == Finding::Matters)
    };
    assert!((0..60).filter(alarms).count() <= 2);
}

#[test]
fn too_few_trials_and_settings_that_move_together_give_no_advice() {
    let findings = |trials: &[_]| rank(trials).into_iter().map(|it| it.finding).counts();
    assert_eq!(
        findings(&trials(12, 1, |it| 1.0 + it[0] as f64)),
        [(Finding::TooFewTrials, 10)].into()
    );
    let mut twinned = trials(60, 1, |it| 1.0 + it[0] as f64);
    twinned
        .iter_mut()
        .for_each(|(choices, _)| drop(choices.insert("-D twin".into(), choices["-D s0"].clone())));
    let findings = findings(&twinned);
    assert_eq!((findings[&Finding::Entangled], findings.get(&Finding::Matters)), (2, None));
}

#[test]
fn the_experiment_that_is_written_tells_what_never_varied() {
    let first = case("sort", 128, 4);
    let before = advise(&[&observe(&first, 1.0), &observe(&first, 1.02)]).unwrap();
    assert!(before.advice.is_empty() && before.effects.is_empty());
    assert_eq!(before.never_varied.len(), 10);

    let text = toml::to_string(&design::experiment(&samples::experiment(), &first, &before.doubts))
        .unwrap();
    let (next, mut random) =
        (Experiment::parse(&text, "next", |_| ()).unwrap(), ChaCha8Rng::seed_from_u64(1));
    let run = |case: Case| {
        let has = |key: &str| case.setup.settings.contains_key(key);
        let factor = match (has("mapreduce.map.output.compress"), has("io.file.buffer.size")) {
            (true, true) => 1.5 * 0.8,
            (true, false) => 1.5,
            (false, true) => 0.8,
            (false, false) => 1.0,
        };
        observe(&case, factor * random.random_range(0.95..1.05))
    };
    let trials: Vec<_> =
        (1..=next.repeats).flat_map(|repeat| next.order(repeat)).map(run).collect();
    let after = advise(&Vec::from_iter(&trials)).unwrap();
    assert_eq!((trials.len(), after.effects.len(), after.doubts.len()), (32, 10, 0));
    let actions: Vec<_> = after.advice.iter().filter_map(|it| it.split(':').next()).collect();
    assert_eq!(
        actions,
        ["Leave out -D mapreduce.map.output.compress", "Use -D io.file.buffer.size=262144"]
    );
}
