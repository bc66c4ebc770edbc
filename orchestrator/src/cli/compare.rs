//! `compare`, and the table of results that `run` prints too.

use std::{fs, path::PathBuf};

use anyhow::Result;
use clap::Args;
use morpho_testbed::Bytes;

use super::Output;
use crate::{
    distance::ByDistance,
    error::{BadInput, refuse},
    table::{percent, table},
    trial::{self, Phases, Trial},
};

#[derive(Args)]
pub struct Arguments {
    /// Files that hold the output of `run --json`
    #[arg(required = true, value_name = "RESULT")]
    results: Vec<PathBuf>,
}

pub fn run(arguments: &Arguments) -> Result<Output> {
    let trials = arguments.results.iter().map(read).collect::<Result<Vec<_>>>()?;
    Output::new(&serde_json::json!({"trials": trials}), describe(&trials))
}

fn read(file: &PathBuf) -> Result<Trial> {
    let unreadable = |error: &dyn std::error::Error| {
        BadInput(format!("{} is not a result of `run --json`: {error}", file.display()))
    };
    let text = fs::read_to_string(file).map_err(|error| unreadable(&error))?;
    let trial: Trial = serde_json::from_str(&text).map_err(|error| unreadable(&error))?;
    if trial.format > trial::FORMAT {
        refuse!("a newer morpho-orch wrote {}; upgrade this one", file.display());
    }
    Ok(trial)
}

/// A column for each trial. A row that no trial has a figure for is left out.
pub fn describe(trials: &[Trial]) -> String {
    let mut rows = Vec::new();
    let mut row = |label: &str, cell: &dyn Fn(&Trial) -> Option<String>| {
        let cells: Vec<_> = trials.iter().map(cell).collect();
        if cells.iter().any(Option::is_some) {
            rows.push(
                [label.into()]
                    .into_iter()
                    .chain(cells.into_iter().map(|it| it.unwrap_or("-".into())))
                    .collect(),
            );
        }
    };
    row("mode", &|trial| Some(trial.mode.to_string()));
    row("job", &|trial| Some(trial.workload.clone()));
    row("workers", &|trial| Some(format!("{} of type {}", trial.workers, trial.vm_type)));
    row("hosts", &|trial| {
        Some(format!("{}, {}", if trial.emulated { "emulated" } else { "real" }, trial.hypervisor))
    });

    let seconds = |seconds: f64| format!("{seconds:6.1} s");
    for (at, (phase, _)) in Phases::default().in_order().into_iter().enumerate() {
        row(&format!("time: {phase}"), &|trial| trial.phases.in_order()[at].1.map(seconds));
    }
    row("time: total", &|trial| Some(seconds(trial.total_seconds)));

    let share = |bytes: Option<ByDistance<Bytes>>, part: fn(ByDistance<f64>) -> f64| {
        Some(format!("{:>7}", percent(part(bytes?.shares()?))))
    };
    row("input read host-locally", &|trial| share(trial.input_bytes, |it| it.host_local));
    row("input read in the rack", &|trial| share(trial.input_bytes, |it| it.rack_local));
    row("input read across racks", &|trial| share(trial.input_bytes, |it| it.cross_rack));
    row("copied in across racks", &|trial| Some(trial.load_bytes?.cross_rack.to_string()));
    row("copied out across racks", &|trial| Some(trial.store_bytes?.cross_rack.to_string()));
    row("peak guests", &|trial| Some(trial.peak_guests?.to_string()));
    row("guest-seconds", &|trial| Some(format!("{:.0}", trial.guest_seconds?)));
    let caveats = trials.iter().flat_map(|trial| {
        trial.caveats.iter().map(|caveat| format!("\ncaveat ({}): {caveat}", trial.mode))
    });
    table(rows) + &caveats.collect::<String>()
}
