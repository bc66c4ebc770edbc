//! A campaign's report: one page, its charts as files, tidy tables, and a summary for scripts.

mod analysis;
mod answer;
mod contention;
mod model;
mod page;
mod results;
pub mod simulation;
mod tables;
#[cfg(test)]
mod tests;
mod trials;
mod versus;

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use anyhow::Result;
use askama::Template;
use serde_json::{Value, json};

pub use self::answer::conditions;
use self::{
    analysis::{Analysis, Entry},
    page::{Detail, Page},
};
use crate::{
    bundle::{Bundle, Details, write_json},
    counters::contention::Evidence,
    hadoop::history,
    local,
    model::observation::Observation,
    table::table,
};

/// Returns the summary, and the text for a terminal.
pub fn write(bundle: &Bundle) -> Result<(Value, String)> {
    let (analysis, details) = load(bundle, true)?;
    let mut sections = results::sections(&analysis);
    sections.push(contention::section(&analysis));
    sections.extend(model::sections(&analysis));
    sections.extend([trials::validity(&analysis), trials::timelines(details)]);
    let page = Page {
        title: analysis.name.clone(),
        answer: answer::sentence(&analysis),
        facts: answer::facts(&analysis),
        sections,
    };

    let (folder, summary) = (&bundle.folder, tables::summary(&analysis));
    write_json(&folder.join("summary.json"), &summary)?;
    for (name, text) in tables::all(&analysis)? {
        local::replace(&folder.join(name), text)?;
    }
    let file = save(&page, folder)?;

    let tables = [results::times(&analysis), results::comparisons(&analysis)];
    let tables = tables.into_iter().filter(|it| it.len() > 1).map(table);
    let parts: Vec<_> = [page.answer]
        .into_iter()
        .chain(tables)
        .chain([format!("The report is {}", file.display())])
        .collect();
    Ok((summary, parts.join("\n\n")))
}

/// Writes the page and its charts, and returns the page's path.
fn save(page: &Page, folder: &Path) -> Result<PathBuf> {
    let charts = folder.join("charts");
    fs::create_dir_all(&charts)?;
    page.figures().try_for_each(|figure| {
        local::write(&charts.join(format!("{}.svg", figure.name)), &figure.svg)
    })?;
    let file = folder.join("report.html");
    local::replace(&file, page.render()?)?;
    Ok(file)
}

/// Holds the cases that both campaigns ran against each other, and writes that into `second`.
pub fn compare(first: &Bundle, second: &Bundle) -> Result<(Value, String)> {
    let (before, after) = (load(first, false)?.0, load(second, false)?.0);
    let names = [first, second].map(|it| it.folder.display().to_string());
    let (page, changes) = versus::page([&before, &after], &names)?;
    let file = second.folder.join("comparison.html");
    local::replace(&file, page.render()?)?;
    let text = format!(
        "{}\n\n{}\n\nThe report is {}",
        page.answer,
        table(page.sections[0].tables[0].clone()),
        file.display()
    );
    Ok((json!({"comparisons": changes}), text))
}

/// Each trial's samples are read, reduced and dropped in turn, so memory does not grow with them.
fn load(bundle: &Bundle, with_samples: bool) -> Result<(Analysis, Vec<Detail>)> {
    let (mut allocations, mut entries, mut details) = (BTreeMap::new(), Vec::new(), Vec::new());
    let (records, ticker) = (bundle.records()?, crate::progress::Ticker::new("reading trials"));
    let (total, mut inputs) = (records.len(), BTreeMap::new());
    for (record, number) in records.into_iter().zip(1..) {
        ticker.show(|| format!("{number} of {total}"));
        if !allocations.contains_key(&record.allocation) {
            allocations.insert(record.allocation.clone(), bundle.allocation(&record.allocation)?);
        }
        let (allocation, mut entry) = (&allocations[&record.allocation], Entry::new(record));
        let mut figure = None;
        if let Some(ran) = entry.record.ran().filter(|_| with_samples) {
            let Details { plan, samples, histories } = bundle.details(&entry.record.id, true)?;
            // A history that cannot be read has already made its trial invalid.
            let history = &history::read(&histories).unwrap_or_default();
            let (testbed, timeline, counted_traffic) =
                (&allocation.testbed, &ran.timeline, ran.counted_traffic);
            let evidence = Evidence {
                testbed,
                plan: &plan,
                timeline,
                history,
                samples: &samples,
                counted_traffic,
            };
            figure = Some(trials::timeline(&entry.record, allocation, evidence));
            let (id, data) = (&allocation.id, entry.record.case.setup.data);
            let input =
                inputs.entry((id.clone(), data)).or_insert_with(|| bundle.blocks(id, &data).ok());
            entry.observation = input.as_ref().filter(|_| ran.is_valid()).and_then(|input| {
                Observation::of((&bundle.experiment, allocation), &entry.record, input, evidence)
                    .ok()
            });
            (entry.contention, entry.predicted) = (evidence.contention(), plan.predicted);
        }
        details.push(figure);
        entries.push(entry);
    }
    let analysis = Analysis::new(&bundle.experiment, allocations.into_values().collect(), entries);
    let details = analysis
        .entries
        .iter()
        .zip(details)
        .map(|(entry, figure)| trials::detail(&analysis, entry, figure))
        .collect();
    Ok((analysis, details))
}
