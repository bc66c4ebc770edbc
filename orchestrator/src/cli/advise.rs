//! `advise`.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::Result;
use clap::Args;
use itertools::Itertools;
use serde_json::json;

use super::Output;
use crate::{
    advice::{
        self, Advice, design,
        effects::{Effect, Finding},
    },
    chart::number,
    local,
    model::observation::GuestMetrics,
    study::{self, Trial},
    table::{percent, row, table},
};

#[derive(Args)]
pub struct Arguments {
    /// Folders that `bench` wrote
    #[arg(required = true, value_name = "DIR")]
    bundles: Vec<PathBuf>,
    /// Where to write the experiments that would tell more [default: the last DIR]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub fn run(Arguments { bundles, out }: &Arguments) -> Result<Output> {
    let trials = study::open(bundles)?;
    let by_workload = trials.iter().into_group_map_by(|it| &it.record.case.setup.workload);
    let (mut all, mut parts) = (Vec::new(), Vec::new());
    for (workload, trials) in BTreeMap::from_iter(by_workload) {
        let advice = advice::advise(&Vec::from_iter(&study::observe(&trials, true)?))?;
        let (mut json, mut text) = (json!(advice), describe(&advice));
        if let Some(folder) = out.as_ref().or(bundles.last()).filter(|_| !advice.doubts.is_empty())
        {
            let (file, (content, count)) =
                (folder.join(format!("next-{workload}.toml")), next(trials[0], &advice)?);
            write_beside(&file, &content).map(|file| {
                text += &format!(
                    "\n\n{count} trials would tell what {} more settings do:\n  morpho-orch bench {} --out DIR",
                    advice.doubts.len(),
                    shell_words::quote(&file.to_string_lossy())
                );
                json["experiment"] = json!(file);
            })?;
        }
        all.push(json);
        parts.push(text);
    }
    Output::new(&json!({"workloads": all}), parts.join("\n\n\n"))
}

/// A file of that name with other content may have been edited, so it stays.
fn write_beside(file: &std::path::Path, content: &str) -> Result<PathBuf> {
    let is_free =
        |file: &PathBuf| !file.exists() || local::read(file).is_ok_and(|it| it == content);
    let numbered = (2..1000).map(|number| file.with_extension(format!("{number}.toml")));
    let Some(file) = [file.into()].into_iter().chain(numbered).find(is_free) else {
        anyhow::bail!("there are too many files like {}; remove some", file.display());
    };
    local::replace(&file, content).map(|()| file)
}

/// The file's text, and its number of trials.
fn next(Trial { bundle, record, .. }: &Trial, advice: &Advice) -> Result<(String, usize)> {
    let mut experiment = design::experiment(&bundle.experiment, &record.case, &advice.doubts);
    for jar in experiment.jars.values_mut() {
        jar.file = std::path::absolute(bundle.folder.join(&jar.file))?;
    }
    Ok((toml::to_string(&experiment)?, experiment.cases().len() * experiment.repeats as usize))
}

fn describe(advice: &Advice) -> String {
    let Advice { workload, trials, effects, never_varied, .. } = advice;
    let verdict = match &effects[..] {
        _ if !advice.advice.is_empty() => {
            advice.advice.iter().map(|it| format!("- {it}")).join("\n")
        }
        [] => "No setting was varied, so there is no advice.".into(),
        [Effect { finding: Finding::TooFewTrials, .. }, ..] => {
            "These are too few to tell a setting's effect from noise, so there is no advice.".into()
        }
        _ => "No setting that you can choose has shown an effect, so there is no advice.".into(),
    };
    let tables = [
        [row!["setting", "finding", "best", "worst", "worst over best", "95% interval", "p"]]
            .into_iter()
            .chain(effects.iter().map(effect))
            .collect(),
        advice.components.table(),
        [row!["guest", "response time, s", "I/O, MB/s", "CPU ratio", "network, MB"]]
            .into_iter()
            .chain(advice.guests.iter().map(guest))
            .collect(),
    ];
    let never = (!never_varied.is_empty())
        .then(|| format!("Never varied:\n  {}", never_varied.join("\n  ")));
    [format!("{workload}, from {trials} valid trials\n{verdict}")]
        .into_iter()
        .chain(tables.into_iter().filter(|rows: &Vec<_>| rows.len() > 1).map(table))
        .chain(never)
        .join("\n\n")
}

fn effect(Effect { setting, finding, contrast, .. }: &Effect) -> Vec<String> {
    let finding = match finding {
        Finding::Matters => "matters",
        Finding::Unsettled => "may be noise",
        Finding::Small => "small, if any",
        Finding::Entangled => "never varied alone",
        Finding::TooFewTrials => "too few trials",
    };
    let figures = contrast.as_ref().map(|it| {
        let interval = format!("{:.2} to {:.2}", it.interval[0], it.interval[1]);
        let p = if it.p < 0.001 { "under 0.001".into() } else { format!("{:.3}", it.p) };
        row![it.best, it.worst, format!("{:.2}", it.ratio), interval, p]
    });
    [row![setting, finding], figures.unwrap_or_default()].concat()
}

fn guest(it: &GuestMetrics) -> Vec<String> {
    let shown = |value: Option<f64>, unit: f64| value.map_or("-".into(), |it| number(it / unit));
    row![
        it.guest,
        shown(it.response_seconds, 1.0),
        shown(it.io_bytes_per_second, 1e6),
        it.cpu_ratio.map_or("-".into(), percent),
        shown(it.network_bytes, 1e6)
    ]
}
