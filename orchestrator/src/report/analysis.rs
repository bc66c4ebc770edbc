//! What a campaign's trials say: which count, and how its arms compare. Touches nothing.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use serde::Serialize;

use crate::{
    counters::contention::Contention,
    distance::ByDistance,
    experiment::{
        Experiment,
        schedule::{Arm, Case, Setup},
    },
    model::observation::Observation,
    plan::Mode,
    stats::{self, SpeedUp},
    trial::{
        Trial,
        record::{Allocation, Flaw, FlawKind, Record},
    },
};

pub struct Entry {
    pub record: Record,
    /// With those that only other trials show.
    pub flaws: Vec<Flaw>,
    pub predicted: Option<ByDistance<f64>>,
    /// Or why there are no such figures.
    pub contention: Result<Contention, String>,
    /// Absent if the trial is invalid, or its history lacks something.
    pub observation: Option<Observation>,
}

pub struct Analysis {
    pub name: String,
    pub seed: u32,
    pub planned: usize,
    pub allocations: Vec<Allocation>,
    pub entries: Vec<Entry>,
    /// Where each case's trials are in `entries`.
    cases: BTreeMap<Case, Vec<usize>>,
    labels: BTreeMap<Setup, String>,
    pub comparisons: Vec<Comparison>,
}

#[derive(Serialize)]
pub struct Comparison {
    #[serde(flatten)]
    pub setup: Setup,
    pub subject: Arm,
    pub baseline: Arm,
    /// From valid trials, like `job`. Absent if no repeat has both.
    pub total: Option<SpeedUp>,
    pub job: Option<SpeedUp>,
    pub total_with_invalid: Option<SpeedUp>,
    /// For an `emr` baseline whose copy in is ever repaid.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub break_even_jobs: Option<f64>,
}

impl Entry {
    pub fn new(record: Record) -> Self {
        let flaws = record.ran().map(|it| it.flaws.clone()).unwrap_or_default();
        Self {
            record,
            flaws,
            predicted: None,
            contention: Err("the trial failed".into()),
            observation: None,
        }
    }

    pub fn result(&self) -> Option<&Trial> {
        self.record.ran().map(|ran| &ran.result)
    }

    pub fn is_valid(&self) -> bool {
        self.result().is_some() && self.flaws.is_empty()
    }
}

impl Analysis {
    pub fn new(
        experiment: &Experiment,
        allocations: Vec<Allocation>,
        mut entries: Vec<Entry>,
    ) -> Self {
        flag_odd_outputs(experiment, &mut entries);
        let cases = BTreeMap::from_iter(
            (0..entries.len()).into_group_map_by(|at| entries[*at].record.case.clone()),
        );
        let setups: BTreeSet<_> = cases.keys().map(|case| &case.setup).collect();
        let labels = Setup::labels(setups.iter().copied())
            .into_iter()
            .zip(setups)
            .map(|(label, it)| (it.clone(), label))
            .collect();
        let (name, seed, planned) = (
            experiment.name.clone(),
            experiment.seed,
            experiment.cases().len() * experiment.repeats as usize,
        );
        let mut analysis = Self {
            name,
            seed,
            planned,
            allocations,
            entries,
            cases,
            labels,
            comparisons: Vec::new(),
        };
        analysis.comparisons = analysis.compare_arms();
        analysis
    }

    /// In order, so those of one set-up are together.
    pub fn cases(&self) -> impl Iterator<Item = &Case> {
        self.cases.keys()
    }

    /// Without what all set-ups have in common.
    pub fn label(&self, setup: &Setup) -> &str {
        &self.labels[setup]
    }

    pub fn trials_of<'a>(
        &'a self,
        case: &Case,
    ) -> impl Iterator<Item = &'a Entry> + Clone + use<'a> {
        self.cases.get(case).into_iter().flatten().map(|at| &self.entries[*at])
    }

    pub fn valid<'a>(&'a self, case: &Case) -> impl Iterator<Item = &'a Entry> + Clone + use<'a> {
        self.trials_of(case).filter(|entry| entry.is_valid())
    }

    /// Over the valid trials that have the figure.
    pub fn mean(&self, case: &Case, figure: impl Fn(&Entry) -> Option<f64>) -> Option<f64> {
        stats::mean(self.valid(case).filter_map(figure))
    }

    /// `morpho` against every other arm; in a campaign without it, the first arm.
    fn compare_arms(&self) -> Vec<Comparison> {
        let cases: Vec<_> = self.cases().collect();
        let pairs = cases.chunk_by(|a, b| a.setup == b.setup).flat_map(|arms| {
            let is_subject = move |case: &Case| case.arm.mode == Mode::Morpho || case == arms[0];
            arms.iter().array_combinations().filter(move |[subject, _]| is_subject(subject))
        });
        pairs.map(|[subject, baseline]| self.compare(subject, baseline)).collect()
    }

    fn compare(&self, subject: &Case, baseline: &Case) -> Comparison {
        // Only trials of the same repeat on the same hosts are ever set against each other.
        let pairs = |counts: fn(&Entry) -> bool| {
            let together = |a: &Entry, b: &Entry| {
                (&a.record.allocation, a.record.repeat) == (&b.record.allocation, b.record.repeat)
            };
            let partner = |ours: &Entry| {
                self.trials_of(baseline).find(|it| counts(it) && together(it, ours))?.result()
            };
            let pairs = self
                .trials_of(subject)
                .filter(|it| counts(it))
                .filter_map(|it| Some((it.record.repeat, (it.result()?, partner(it)?))));
            // A repeat that was begun again on other hosts is still one draw, so its last pair counts.
            BTreeMap::from_iter(pairs).into_values().collect::<Vec<_>>()
        };
        let speed_up = |pairs: &[(&Trial, &Trial)], time: fn(&Trial) -> f64| {
            stats::paired(
                &pairs.iter().map(|(ours, theirs)| (time(ours), time(theirs))).collect::<Vec<_>>(),
            )
        };
        let (valid, all) = (pairs(Entry::is_valid), pairs(|entry| entry.result().is_some()));
        Comparison {
            setup: subject.setup.clone(),
            subject: subject.arm,
            baseline: baseline.arm,
            total: speed_up(&valid, |it| it.total_seconds),
            job: speed_up(&valid, |it| it.phases.job),
            total_with_invalid: speed_up(&all, |it| it.total_seconds),
            break_even_jobs: break_even(&valid),
        }
    }
}

/// How many jobs must share one cluster, and so one copy in, for `emr` to take no longer.
fn break_even(pairs: &[(&Trial, &Trial)]) -> Option<f64> {
    let per_job = |it: &Trial| it.phases.job + it.phases.store;
    let once = |it: &Trial| it.total_seconds - per_job(it);
    let copying = || pairs.iter().filter(|(_, theirs)| theirs.mode == Mode::Emr);
    let saved_per_job =
        stats::mean(copying().map(|(ours, theirs)| per_job(ours) - per_job(theirs)))?;
    let paid_once = stats::mean(copying().map(|(ours, theirs)| once(theirs) - once(ours)))?;
    (saved_per_job > 0.0).then(|| (paid_once / saved_per_job).ceil().max(1.0))
}

/// A jar's right output is not known, so it is taken to be what most of its trials on one dataset gave.
fn flag_odd_outputs(experiment: &Experiment, entries: &mut [Entry]) {
    let output =
        |entry: &Entry| entry.record.ran()?.output.as_ref().map(|it| (it.records, it.sum.clone()));
    let of_jars = entries.iter_mut().filter(|it| {
        experiment.jars.contains_key(&it.record.case.setup.workload) && output(it).is_some()
    });
    let alike = of_jars.into_group_map_by(|it| {
        let Record { allocation, case: Case { setup, .. }, .. } = &it.record;
        format!("{allocation} {} {} {:?}", setup.workload, setup.data.name(), setup.settings)
    });
    for trials in alike.into_values() {
        let (counts, total) = (trials.iter().counts_by(|it| output(it)), trials.len());
        for entry in trials.into_iter().filter(|it| counts[&output(it)] * 2 <= total) {
            entry.flaws.push(FlawKind::WrongOutput.with("most of this jar's trials gave another"));
        }
    }
}
