//! The sections on the performance model: the maps' share, estimates, and principal components.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{
    analysis::{Analysis, Entry},
    page::{Figure, Section, or_dash},
    results::{heading, stacked},
};
use crate::{
    advice,
    chart::{
        COLOURS,
        plot::{self, Kind, Point, Series},
    },
    experiment::schedule::Case,
    model::{Model, check::median_error, observation::Observation, stage::Stage},
    stats::mean,
    table::{percent, row},
};

const STAGES: [(&str, &str); Stage::JOB.len()] = [
    ("start", "#b5b5b5"),
    ("map", COLOURS[0]),
    ("copy", COLOURS[1]),
    ("sort", COLOURS[3]),
    ("reduce", COLOURS[2]),
    ("finish", "#6b6b6b"),
];
/// With fewer trials, any variables seem to go together.
const FEWEST_FOR_COMPONENTS: usize = 5;

pub fn sections(analysis: &Analysis) -> Vec<Section> {
    let valid = analysis.entries.iter().filter(|it| it.is_valid());
    let trials: Vec<_> = valid.filter_map(|it| it.observation.as_ref()).collect();
    if trials.is_empty() {
        return Vec::new();
    }
    [Some(maps_share(analysis)), estimates(analysis, &trials), components(&trials)]
        .into_iter()
        .flatten()
        .collect()
}

fn maps_share(analysis: &Analysis) -> Section {
    let line = |case: &Case| {
        let share = |part: fn(&Observation) -> f64| {
            analysis.mean(case, |entry| {
                entry.observation.as_ref().map(|it| part(it) / it.seconds.job())
            })
        };
        let (stage, tasks) = (share(|it| it.seconds.of(Stage::Map))?, share(|it| it.tasks.map)?);
        Some(row![analysis.label(&case.setup), case.arm, percent(stage), format!("{tasks:.2}")])
    };
    let parts = |entry: &Entry| {
        entry.observation.as_ref().map(|it| Stage::JOB.map(|stage| it.seconds.of(stage)))
    };
    let heading = row!["set-up", "arm", "share of the job", "all maps' time over the job's"];
    Section {
        heading: "The maps' share of the time",
        text: vec![
            "Each stage lasts until the last task has finished it, so copy is only what mapping did not hide. \
             Maps run side by side, so their times may add up to more than the job's."
                .into(),
        ],
        figures: stacked(analysis, ["stages", "Time in each stage of the job", "seconds"], &STAGES, parts),
        tables: vec![[heading].into_iter().chain(analysis.cases().filter_map(line)).collect()],
        ..Section::default()
    }
}

fn estimates(analysis: &Analysis, trials: &[&Observation]) -> Option<Section> {
    let counts = trials.iter().counts_by(|it| &it.shape.workload);
    let trials: Vec<_> =
        trials.iter().copied().filter(|it| counts[&it.shape.workload] > 1).collect();
    let (model, estimates) =
        Model::fit(&trials, analysis.allocations.first()?, String::new()).ok()?;
    let mut cases = BTreeMap::<_, Vec<_>>::new();
    for (trial, estimate) in trials.iter().zip(estimates) {
        let times =
            [trial.seconds.job(), estimate.job(), model.published_seconds(&trial.shape).ok()?];
        cases.entry(&trial.case).or_default().push(times);
    }
    let means =
        |all: &Vec<[f64; 3]>| [0, 1, 2].map(|at| mean(all.iter().map(|it| it[at])).unwrap_or(0.0));
    let all = || cases.values().flatten();
    let series = [("the model", 1), ("formulas 3 to 6", 2)].map(|(name, at)| Series {
        name: name.into(),
        points: cases
            .values()
            .map(means)
            .map(|it| Point { at: [it[0], it[at]], interval: None })
            .collect(),
        cloud: all().map(|it| [it[0], it[at]]).collect(),
    });
    let title =
        heading(analysis, "Job time, estimated against measured".into(), cases.keys().copied());
    let most = all().flatten().copied().fold(0.0, f64::max);
    let svg = plot::draw(&title, Kind::Agreement(most), &series, ["measured, s", "estimated, s"]);
    let [ours, theirs] =
        [1, 2].map(|at| or_dash(median_error(all().map(|it| (it[at], it[0]))).map(percent)));
    let line = |(case, times): (&&Case, _)| {
        [
            row![analysis.label(&case.setup), case.arm],
            means(times).map(|it| format!("{it:.1}")).into(),
        ]
        .concat()
    };
    let columns = row!["set-up", "arm", "measured, s", "the model", "formulas 3 to 6"];
    Some(Section {
        heading: "Estimated against measured",
        text: vec![format!(
            "The model's median error is {ours}. It estimates each set-up with weights fitted to the others. \
             Formulas 3 to 6 of Liu et al., with speeds from all of these trials, are off by {theirs}."
        )],
        figures: vec![Figure { name: "estimates".into(), svg }],
        tables: vec![[columns].into_iter().chain(cases.iter().map(line)).collect()],
        ..Section::default()
    })
}

fn components(trials: &[&Observation]) -> Option<Section> {
    let by_workload =
        BTreeMap::from_iter(trials.iter().copied().into_group_map_by(|it| &it.shape.workload));
    let enough = by_workload.values().filter(|it| it.len() >= FEWEST_FOR_COMPONENTS);
    let all: Vec<_> = enough.filter_map(|trials| advice::advise(trials).ok()).collect();
    let loadings = |it: &advice::Advice| {
        let mut table = it.components.table();
        table[0][0] = format!("{}: loading", it.workload);
        table
    };
    let meaning = "Settings and metrics are standardised, and a loading is one's correlation with a component. \
        Components show what varies together, and not what a setting does to the job's time. \
        Advice comes from each setting's own effect.";
    let advice =
        all.iter().flat_map(|it| it.advice.iter().map(|line| format!("{}: {line}", it.workload)));
    (!all.is_empty()).then(|| Section {
        heading: "Principal components",
        text: [meaning.into()].into_iter().chain(advice).collect(),
        tables: all.iter().map(loadings).collect(),
        ..Section::default()
    })
}
