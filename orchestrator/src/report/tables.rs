//! The report for programs: `summary.json`, and the same figures as tidy CSV.

use std::collections::BTreeMap;

use anyhow::Result;
use itertools::Itertools;
use serde::Serialize;
use serde_json::{Value, json};

use super::analysis::{Analysis, Entry};
use crate::trial::{self, record::Outcome};

/// Later objects' keys replace earlier ones'.
pub(super) fn merged(objects: impl IntoIterator<Item = Value>) -> Value {
    let entries = objects
        .into_iter()
        .filter_map(|it| if let Value::Object(map) = it { Some(map) } else { None });
    Value::Object(entries.flatten().filter(|(_, value)| !value.is_null()).collect())
}

fn identity(analysis: &Analysis, entry: &Entry) -> Value {
    let record = &entry.record;
    let allocation = analysis.allocations.iter().find(|it| it.id == record.allocation);
    let own = json!({
        "id": record.id, "allocation": record.allocation, "repeat": record.repeat, "valid": entry.is_valid(),
        "tuning": allocation.map(|it| &it.tuning), "emulated": allocation.map(|it| it.testbed.emulated),
    });
    merged([json!(record.case), own])
}

/// Without its lists of disks and guests.
fn trial(analysis: &Analysis, entry: &Entry) -> Value {
    let figures = match (&entry.record.outcome, entry.contention.as_ref()) {
        (Outcome::Failed(error), _) => vec![json!({"error": error})],
        (Outcome::Ran(ran), contention) => vec![
            json!(ran.result),
            json!({"flaws": entry.flaws, "predicted": entry.predicted, "sample_gap": contention.err()}),
            json!(contention.ok().map(|it| {
                json!({"cross_rack_bytes": it.cross_rack_bytes, "cpu_seconds": it.cpu_seconds, "sampler_cpu_share": it.sampler_cpu_share})
            })),
        ],
    };
    merged(figures.into_iter().chain([identity(analysis, entry)]))
}

pub fn summary(analysis: &Analysis) -> Value {
    let trials: Vec<_> = analysis.entries.iter().map(|entry| trial(analysis, entry)).collect();
    json!({"format": trial::FORMAT, "name": analysis.name, "planned_trials": analysis.planned, "trials": trials, "comparisons": analysis.comparisons})
}

/// Each file's name and text. Disks and guests have their trial's `id`.
pub fn all(analysis: &Analysis) -> Result<[(&'static str, Vec<u8>); 4]> {
    let sampled = || {
        analysis.entries.iter().filter_map(|it| {
            Some((
                json!({"id": it.record.id, "valid": it.is_valid()}),
                it.contention.as_ref().ok()?,
            ))
        })
    };
    fn each(trial: Value, parts: &[impl Serialize]) -> impl Iterator<Item = Value> {
        parts.iter().map(move |part| merged([trial.clone(), json!(part)]))
    }
    Ok([
        ("trials.csv", csv(|| analysis.entries.iter().map(|entry| trial(analysis, entry)))?),
        ("comparisons.csv", csv(|| analysis.comparisons.iter().map(|it| json!(it)))?),
        ("disks.csv", csv(|| sampled().flat_map(|(trial, it)| each(trial, &it.disks)))?),
        ("guests.csv", csv(|| sampled().flat_map(|(trial, it)| each(trial, &it.guests)))?),
    ])
}

/// A column for each path in the rows, such as `phases.job`. What is absent stays empty.
pub(super) fn csv<I: Iterator<Item = Value>>(rows: impl Fn() -> I) -> Result<Vec<u8>> {
    let cells = |row: Value| {
        let mut cells = BTreeMap::new();
        flatten("", &row, &mut cells);
        cells
    };
    let columns: std::collections::BTreeSet<_> =
        rows().flat_map(|row| cells(row).into_keys()).collect();
    let mut writer = csv::Writer::from_writer(Vec::new());
    if !columns.is_empty() {
        writer.write_record(&columns)?;
    }
    for row in rows().map(cells) {
        writer.write_record(columns.iter().map(|it| row.get(it).map_or("", |it| it)))?;
    }
    Ok(writer.into_inner()?)
}

fn flatten(path: &str, value: &Value, cells: &mut BTreeMap<String, String>) {
    let below = |key: &str| if path.is_empty() { key.into() } else { format!("{path}.{key}") };
    let cell = match value {
        Value::Null => return,
        Value::Object(fields) => {
            return fields.iter().for_each(|(key, it)| flatten(&below(key), it, cells));
        }
        Value::Array(ends) if path.ends_with("interval") => {
            return ["low", "high"]
                .iter()
                .zip(ends)
                .for_each(|(key, it)| flatten(&below(key), it, cells));
        }
        Value::Array(items) => {
            as_text(&items.iter().filter_map(|it| it.get("kind").unwrap_or(it).as_str()).join("; "))
        }
        Value::String(text) => as_text(text),
        number => number.to_string(),
    };
    cells.insert(path.into(), cell);
}

/// A spreadsheet would run a cell that starts like a formula.
fn as_text(text: &str) -> String {
    let is_formula =
        text.trim_start().starts_with(['=', '+', '-', '@']) && text.parse::<f64>().is_err();
    if is_formula { format!("'{text}") } else { text.into() }
}
