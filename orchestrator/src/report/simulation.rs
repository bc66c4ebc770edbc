//! A simulation's report, in the form of a campaign's. Every part of it says that it is simulated.

use std::path::{Path, PathBuf};

use anyhow::Result;
use itertools::Itertools;
use morpho_testbed::{Rate, Role, Testbed};
use serde_json::{Value, json};

use super::{
    page::{Figure, Page, Section, Table, or_dash},
    results::{PHASES, traffic_legend, traffic_unit},
    tables::{csv, merged},
};
use crate::{
    bundle::write_json,
    calibration::Calibration,
    chart::{
        COLOURS, Heading,
        bars::{self, Bar, Group},
        number,
    },
    local,
    sim::{
        scenario::{FORMAT, Scenario},
        summary::{Cell, Comparison, Figures, Saving, comparisons},
    },
    table::{percent, row, table},
};

pub struct Simulation<'a> {
    scenario: &'a Scenario,
    facts: Vec<(&'static str, String)>,
    /// For the charts, which must stand alone.
    conditions: String,
    cells: &'a [Cell],
    results: Vec<Figures<'a>>,
    comparisons: Vec<Comparison<'a>>,
}

impl<'a> Simulation<'a> {
    pub fn new(
        scenario: &'a Scenario,
        testbed: &Testbed,
        calibration: &Calibration,
        cells: &'a [Cell],
    ) -> Self {
        let link = |rate: Option<Rate>| rate.map_or("unlimited".into(), |it| it.to_string());
        let workers = testbed.with_role(Role::Worker);
        let hosts = format!(
            "{} worker hosts in {} racks; host links {}, rack links {}",
            workers.clone().count(),
            workers.map(|host| &host.rack).unique().count(),
            link(testbed.network.host_link),
            link(testbed.network.rack_link),
        );
        let model = format!(
            "disk contention {}, task speed {}, {} seeds",
            if scenario.disk_contention { "on" } else { "off" },
            scenario.task_speed,
            scenario.repeats
        );
        let data = &scenario.data;
        let confined = if data.confine { ", confined" } else { "" };
        let mut facts = vec![
            ("Data centre", hosts.clone()),
            ("Model", model.clone()),
            (
                "Data",
                format!(
                    "{} blocks, replication {}{confined}",
                    data.block_size.exact(),
                    data.replication
                ),
            ),
            ("Calibration", calibration.origin.clone()),
        ];
        let own = scenario.workloads.keys().join(", ");
        facts.extend((!own.is_empty()).then_some(("Speeds that the scenario sets", own)));
        Self {
            scenario,
            facts,
            conditions: format!("Simulated: {hosts}; {model}."),
            cells,
            results: cells.iter().map(Cell::figures).collect(),
            comparisons: comparisons(cells.chunks(scenario.arms().len())),
        }
    }

    pub fn json(&self) -> Value {
        let facts = self
            .facts
            .iter()
            .map(|(name, text)| (name.to_lowercase().replace(' ', "_"), json!(text)));
        json!({
            "format": FORMAT, "name": self.scenario.name, "simulated": true, "conditions": Value::from_iter(facts),
            "results": self.results, "comparisons": self.comparisons,
        })
    }

    pub fn text(&self) -> String {
        let tables = [self.totals(), self.savings()].into_iter().filter(|it| it.len() > 1);
        [self.conditions.clone()].into_iter().chain(tables.map(table)).join("\n\n")
    }

    /// Returns the page's path.
    pub fn write(&self, folder: &Path) -> Result<PathBuf> {
        write_json(&folder.join("summary.json"), &self.json())?;
        let jobs = || {
            let runs =
                self.cells.iter().flat_map(|cell| cell.runs.iter().map(move |run| (cell, run)));
            runs.flat_map(|(cell, run)| {
                let own = json!({"simulated": true, "load": cell.load, "repeat": run.repeat});
                run.jobs.iter().map(move |job| {
                    merged([
                        own.clone(),
                        json!(cell.arm),
                        json!(job),
                        json!({"seconds": job.seconds()}),
                    ])
                })
            })
        };
        for (name, text) in [
            ("results.csv", csv(|| self.results.iter().map(|it| json!(it)))?),
            ("comparisons.csv", csv(|| self.comparisons.iter().map(|it| json!(it)))?),
            ("jobs.csv", csv(jobs)?),
        ] {
            local::replace(&folder.join(name), text)?;
        }
        super::save(&self.page(), folder)
    }

    fn page(&self) -> Page {
        let phases = [&[("queue", COLOURS[3])], &PHASES[..4]].concat();
        let time =
            self.stacked(["time", "Simulated time of the mean job", "seconds"], &phases, |it| {
                (it.phases.parts(), it.job_seconds_interval)
            });
        let (unit, axis) = self.unit();
        let names = ["cross-rack", "Simulated traffic across racks", axis];
        let traffic = self.stacked(names, &traffic_legend(), |it| {
            (
                it.cross_rack.parts().map(|it| it / unit),
                it.cross_rack_interval.map(|ends| ends.map(|it| it / unit)),
            )
        });
        let section = |heading, text: &str, figures, tables| Section {
            heading,
            text: vec![text.into()],
            figures,
            tables,
            ..Section::default()
        };
        let mut sections = vec![
            section(
                "Where the time goes",
                "A job lasts from its arrival until its output has all its replicas. Whiskers and brackets are 95% \
                 intervals over seeds. They cover chance in the jobs and in placement, and not the model's own error.",
                vec![time],
                vec![self.totals()],
            ),
            section(
                "What crosses racks",
                "These are sums over a run's jobs, by what the bytes were for.",
                vec![traffic],
                vec![],
            ),
        ];
        let paired =
            "With the same seed each arm gets the same jobs, so arms are compared seed by seed.";
        sections.extend(
            (!self.comparisons.is_empty())
                .then(|| section("What is saved", paired, vec![], vec![self.savings()])),
        );
        Page {
            title: format!("{} (simulated)", self.scenario.name),
            answer: self.answer(),
            facts: self.facts.clone(),
            sections,
        }
    }

    /// About the first arm, over all loads.
    fn answer(&self) -> String {
        let arm = self.results[0].arm;
        let compared = || self.comparisons.iter().filter(|it| it.subject == arm);
        let change = |saving: fn(&Comparison) -> Option<Saving>| {
            let words = |share: f64| {
                format!("{:.1}% {}", share.abs() * 100.0, if share < 0.0 { "more" } else { "less" })
            };
            span(compared().filter_map(saving).map(|it| it.share), words)
        };
        let (Some(first), Some(time)) = (compared().next(), change(|it| it.time_saved)) else {
            let times =
                self.results.iter().filter(|it| it.arm == arm).map(|it| it.mean_job_seconds);
            let seconds = span(times, number).unwrap_or_default();
            return format!("In this simulation the mean job takes {seconds} s under {arm}.");
        };
        let traffic =
            change(|it| it.cross_rack_saved).map(|it| format!(", and sends {it} across racks"));
        format!(
            "In this simulation {arm} takes {time} time than {}{}.",
            first.baseline,
            traffic.unwrap_or_default()
        )
    }

    fn stacked(
        &self,
        [name, title, axis]: [&str; 3],
        legend: &[(&str, &str)],
        figures: impl Fn(&Figures) -> ([f64; 5], Option<[f64; 2]>),
    ) -> Figure {
        let bar = |result: &Figures| {
            let (parts, interval) = figures(result);
            let range = interval.unwrap_or([parts.iter().sum(); 2]);
            Bar { name: result.arm.to_string(), parts: parts.into(), range }
        };
        let group = |arms: &[Figures]| Group {
            name: arms[0].load.into(),
            bars: arms.iter().map(bar).collect(),
        };
        let groups: Vec<_> = self.results.chunks(self.scenario.arms().len()).map(group).collect();
        let heading = Heading { title: title.into(), conditions: self.conditions.clone() };
        Figure { name: name.into(), svg: bars::draw(&heading, legend, &groups, axis) }
    }

    fn unit(&self) -> (f64, &'static str) {
        traffic_unit(self.results.iter().map(|it| it.cross_rack_bytes.0 as f64).fold(0.0, f64::max))
    }

    fn totals(&self) -> Table {
        let (unit, unit_name) = self.unit();
        let line = |it: &Figures| {
            row![
                it.load,
                it.arm,
                with_interval(it.mean_job_seconds, it.job_seconds_interval, number),
                with_interval(it.cross_rack_bytes.0 as f64, it.cross_rack_interval, |it| number(
                    it / unit
                )),
                percent(it.host_local)
            ]
        };
        let heading = row![
            "simulated",
            "arm",
            "mean job, s",
            format!("across racks, {unit_name}"),
            "host-local"
        ];
        [heading].into_iter().chain(self.results.iter().map(line)).collect()
    }

    fn savings(&self) -> Table {
        let saved = |it: Option<Saving>| {
            or_dash(it.map(|it| with_interval(it.share, it.interval, percent)))
        };
        let line = |it: &Comparison| {
            let arms = format!("{} against {}", it.subject, it.baseline);
            row![it.load, arms, saved(it.time_saved), saved(it.cross_rack_saved)]
        };
        let heading = row!["simulated", "arms", "time saved", "cross-rack traffic saved"];
        [heading].into_iter().chain(self.comparisons.iter().map(line)).collect()
    }
}

fn with_interval(value: f64, interval: Option<[f64; 2]>, show: impl Fn(f64) -> String) -> String {
    let interval = interval.map(|[low, high]| format!(" ({} to {})", show(low), show(high)));
    show(value) + &interval.unwrap_or_default()
}

fn span(values: impl Iterator<Item = f64>, show: impl Fn(f64) -> String) -> Option<String> {
    let (least, most) = values.minmax().into_option()?;
    let (least, most) = (show(least), show(most));
    Some(if least == most { least } else { format!("from {least} to {most}") })
}
