//! `calibrate`.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::Result;
use clap::Args;
use itertools::Itertools;
use morpho_testbed::Bytes;
use serde_json::json;

use super::Output;
use crate::{
    calibration::{Calibration, measure},
    chart::number,
    error::refuse,
    experiment::schedule::{Case, Setup},
    local,
    plan::Mode,
    progress::Ticker,
    sim::replay::{self, Errors, Replayed, Totals},
    study::{self, Trial},
    table::{percent, row, table},
    trial::record::Record,
};

#[derive(Args)]
pub struct Arguments {
    /// Folders that `bench` wrote
    #[arg(required = true, value_name = "DIR")]
    bundles: Vec<PathBuf>,
    /// Write the calibration to this file, for `simulate --calibration`
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Simulate every valid trial, and show the errors for those used and those held out
    #[arg(long)]
    check: bool,
    #[command(flatten)]
    only: Only,
}

#[derive(Args)]
#[command(next_help_heading = "Use only these trials, and hold out the rest; lists take commas")]
pub struct Only {
    /// Those with inputs of these sizes
    #[arg(long, value_delimiter = ',')]
    size: Vec<Bytes>,
    /// Those with these numbers of workers
    #[arg(long, value_name = "N", value_delimiter = ',')]
    workers: Vec<u32>,
    /// Those in these modes
    #[arg(long, value_name = "MODE", value_delimiter = ',')]
    modes: Vec<Mode>,
}

impl Only {
    pub fn takes(&self, trial: &Trial) -> bool {
        fn among<T: PartialEq>(wanted: &[T], value: T) -> bool {
            wanted.is_empty() || wanted.contains(&value)
        }
        let Case { setup, arm } = &trial.record.case;
        among(&self.size, setup.data.size)
            && among(&self.workers, setup.workers)
            && among(&self.modes, arm.mode)
    }

    pub fn choose<'a>(&self, trials: &'a [Trial]) -> Result<Vec<&'a Trial>> {
        let chosen: Vec<_> = trials.iter().filter(|it| self.takes(it)).collect();
        if chosen.is_empty() {
            refuse!(
                "no valid trial is among those chosen; `morpho-orch report DIR` shows what there is"
            );
        }
        Ok(chosen)
    }
}

pub fn run(Arguments { bundles, out, check, only }: &Arguments) -> Result<Output> {
    let trials = study::open(bundles)?;
    let chosen = only.choose(&trials)?;
    let observed = study::observe(&chosen, false)?;
    let readings: Vec<_> = observed.iter().map(|it| &it.reading).collect();
    let text = toml::to_string(&measure::calibrate(&readings, study::origin(&chosen))?)?;
    // What `simulate` would refuse is refused here.
    let calibration = Calibration::parse(&text, "the calibration of these trials")?;
    out.iter().try_for_each(|file| local::replace(file, &text))?;
    if !check {
        return Output::new(&json!({"calibration": calibration}), text);
    }

    let ticker = Ticker::new("simulating trials");
    let replay = |(trial, number): (&Trial, usize)| {
        ticker.show(|| format!("{number} of {}", trials.len()));
        replay(&calibration, trial, !only.takes(trial))
    };
    let replayed: Vec<_> = trials.iter().zip(1..).map(replay).try_collect()?;
    let errors = [
        ("calibration", Errors::of_simulator(&replayed, false)),
        ("held_out", Errors::of_simulator(&replayed, true)),
        ("between_repeats", Errors::between_repeats(&replayed)),
    ];
    let text = describe(&replayed, &errors);
    let errors = BTreeMap::from(errors);
    Output::new(
        &json!({"calibration": calibration, "trials": replayed, "median_errors": errors}),
        text,
    )
}

fn replay(calibration: &Calibration, trial: &Trial, held_out: bool) -> Result<Replayed> {
    let Trial { bundle, allocation, input, record } = trial;
    trial.read(true, |evidence| {
        if bundle.experiment.reducers.is_some() {
            refuse!(
                "its experiment sets `reducers`, and the simulator has one in each reduce slot; drop --check"
            );
        }
        let traffic = evidence.contention().ok().and_then(|it| it.cross_rack_bytes);
        let measured = Totals {
            total_seconds: trial.ran().result.total_seconds,
            cross_rack_bytes: traffic.map(|it| it.parts().iter().sum()),
        };
        let simulated =
            replay::predict(calibration, (&bundle.experiment, allocation), record, (**input).clone())?;
        let Record { id, allocation, case, .. } = record.clone();
        Ok(Replayed { id, allocation, case, held_out, measured, simulated })
    })
}

fn describe(trials: &[Replayed], errors: &[(&str, Errors)]) -> String {
    let trials: Vec<_> = trials.iter().sorted_by_key(|it| (it.held_out, &it.case)).collect();
    let shown = |value: Option<f64>, show: fn(f64) -> String| value.map_or("-".into(), show);
    let line = |(it, label): (&&Replayed, String)| {
        let (both, errors) = ([it.measured, it.simulated], it.simulated.errors_from(it.measured));
        let seconds = both.map(|it| format!("{:.1}", it.total_seconds));
        let bytes = both.map(|it| shown(it.cross_rack_bytes, |it| number(it / 1e6)));
        let [late, more] = errors.map(|it| shown(it, percent));
        let purpose = if it.held_out { "held out" } else { "calibration" };
        row![purpose, label, it.case.arm, seconds[0], seconds[1], late, bytes[0], bytes[1], more]
    };
    let labels = Setup::labels(trials.iter().map(|it| &it.case.setup));
    let heading = row![
        "trial",
        "set-up",
        "arm",
        "measured, s",
        "simulated",
        "error",
        "across racks, MB",
        "simulated",
        "error"
    ];
    let medians = errors.iter().map(|(name, it)| {
        row![
            name.replace('_', " "),
            it.count,
            shown(it.total_seconds, percent),
            shown(it.cross_rack_bytes, percent)
        ]
    });
    format!(
        "{}\n\n{}",
        table([heading].into_iter().chain(trials.iter().zip(labels).map(line))),
        table(
            [row!["median error", "trials", "total time", "cross-rack bytes"]]
                .into_iter()
                .chain(medians)
        )
    )
}
