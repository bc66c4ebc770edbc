//! `bench --dry-run`.

use std::collections::BTreeMap;

use anyhow::Result;
use morpho_testbed::Testbed;
use serde_json::json;

use super::Output;
use crate::{
    bench::forecast,
    experiment::{Experiment, schedule::Case},
    model::{Model, predict::Prediction},
    progress::Ticker,
    stats::CONFIDENCE,
    table::{row, table},
};

/// For the cases whose workload the model has.
fn expect(
    testbed: &Testbed,
    experiment: &Experiment,
    model: &Model,
) -> Result<BTreeMap<Case, Prediction>> {
    let (cases, ticker) = (experiment.cases(), Ticker::new("predicting"));
    let predict = |(case, number): (&Case, usize)| {
        ticker.show(|| format!("{number} of {}", cases.len()));
        let shape = model.shape_of_case(testbed, experiment, case)?;
        Ok((case.clone(), model.predict(&shape, CONFIDENCE)?))
    };
    let known = cases.iter().filter(|it| model.workloads.contains_key(&it.setup.workload));
    known.zip(1..).map(predict).collect()
}

pub fn describe(
    testbed: &Testbed,
    experiment: &Experiment,
    model: Option<&Model>,
) -> Result<Output> {
    let disk = forecast::disk_needed(testbed, experiment)?;
    let expected = model.map(|it| expect(testbed, experiment, it)).transpose()?.unwrap_or_default();
    let trials: Vec<_> = (1..=experiment.repeats)
        .flat_map(|repeat| experiment.order(repeat).into_iter().map(move |it| (repeat, it)))
        .collect();
    let rows = trials.iter().zip(1..).map(|((repeat, case), number)| {
        let times = expected.get(case).map(|it| {
            let mark = if it.outside.is_empty() { "" } else { "outside the measured" };
            row![format!("{:.1}", it.job_seconds), format!("{:.1}", it.total_seconds), mark]
        });
        [row![number, repeat, case.arm, case.setup.choices().join(", ")], times.unwrap_or_default()]
            .concat()
    });
    let mut heading = row!["trial", "repeat", "arm", "set-up"];
    heading.extend(model.map(|_| row!["job, s", "whole run, s"]).unwrap_or_default());
    let mut text = format!(
        "{}\n\n{} trials. With all replicas they need {} in the first HDFS and {} in the external one, and up to {} for the guests of one host.",
        table([heading].into_iter().chain(rows)),
        trials.len(),
        disk.first_hdfs,
        disk.external_hdfs,
        disk.scratch_per_host
    );
    if model.is_some() {
        let known = || trials.iter().filter_map(|(_, case)| expected.get(case));
        text += &format!(
            "\nThe model has a time for {} of the {} trials: {:.0} min in all, without their datasets and checks.",
            known().count(),
            trials.len(),
            (known().map(|it| it.total_seconds).sum::<f64>() / 60.0).ceil().abs()
        );
    }
    let in_full = |(repeat, case): &(u32, Case)| {
        let mut trial = json!(case);
        trial["repeat"] = json!(repeat);
        expected.get(case).iter().for_each(|it| trial["expected"] = json!(it));
        trial
    };
    Output::new(
        &json!({"trials": Vec::from_iter(trials.iter().map(in_full)), "disk_bytes": disk}),
        text,
    )
}
