//! `calibrate`.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::{Context, Result};
use clap::Args;
use itertools::Itertools;
use morpho_testbed::Bytes;
use serde_json::json;

use super::{Output, simulate::stoppable};
use crate::{
    bundle::{Bundle, Details},
    calibration::{Calibration, machine_threads, measure, reading::Reading},
    chart::number,
    counters::contention::Evidence,
    error::refuse,
    experiment::schedule::{Case, Setup},
    hadoop::history,
    local,
    plan::Mode,
    progress::Ticker,
    report,
    sim::replay::{self, Errors, Replayed, Totals},
    table::{percent, row, table},
    trial::record::{Allocation, Record},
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
struct Only {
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
    fn takes(&self, Case { setup, arm }: &Case) -> bool {
        fn among<T: PartialEq>(wanted: &[T], value: T) -> bool {
            wanted.is_empty() || wanted.contains(&value)
        }
        among(&self.size, setup.data.size)
            && among(&self.workers, setup.workers)
            && among(&self.modes, arm.mode)
    }
}

/// A valid one.
struct Trial<'a> {
    bundle: &'a Bundle,
    allocation: Allocation,
    record: Record,
    measured: Totals,
    /// Absent if it is held out.
    reading: Option<Reading>,
}

pub async fn run(arguments: Arguments) -> Result<Output> {
    stoppable(move || calibrate(&arguments)).await
}

fn calibrate(Arguments { bundles, out, check, only }: &Arguments) -> Result<Output> {
    let bundles: Vec<_> = bundles.iter().map(|it| Bundle::open(it)).try_collect()?;
    let (mut trials, ticker) = (Vec::new(), Ticker::new("reading trials"));
    for bundle in bundles.iter().unique_by(|it| &it.id) {
        for record in bundle.records()?.into_iter().filter(|it| *check || only.takes(&it.case)) {
            ticker.show(|| format!("{} so far", trials.len()));
            let context = format!("reading trial {} of {}", record.id, bundle.folder.display());
            trials.extend(read(bundle, record, only).context(context)?);
        }
    }
    let readings: Vec<_> = trials.iter().filter_map(|it| it.reading.as_ref()).collect();
    if readings.is_empty() {
        refuse!(
            "no valid trial is among those chosen; `morpho-orch report DIR` shows what there is"
        );
    }
    let text = toml::to_string(&measure::calibrate(&readings, origin(&trials))?)?;
    // What `simulate` would refuse is refused here.
    let calibration = Calibration::parse(&text, "the calibration of these trials")?;
    out.iter().try_for_each(|file| local::replace(file, &text))?;
    if !check {
        return Output::new(&json!({"calibration": calibration}), text);
    }

    let (total, ticker) = (trials.len(), Ticker::new("simulating trials"));
    let replay = |(trial, number): (Trial, usize)| {
        ticker.show(|| format!("{number} of {total}"));
        let id = trial.record.id.clone();
        replay(&calibration, trial).with_context(|| format!("simulating trial {id}"))
    };
    let replayed: Vec<_> = trials.into_iter().zip(1..).map(replay).try_collect()?;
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

fn read<'a>(bundle: &'a Bundle, record: Record, only: &Only) -> Result<Option<Trial<'a>>> {
    let Some(ran) = record.ran().filter(|it| it.flaws.is_empty()) else { return Ok(None) };
    let allocation = bundle.allocation(&record.allocation)?;
    let Details { plan, samples, histories } = &bundle.details(&record.id)?;
    let evidence = Evidence {
        testbed: &allocation.testbed,
        plan,
        timeline: &ran.timeline,
        history: &history::read(histories)?,
        samples,
        counted_traffic: ran.counted_traffic,
    };
    let traffic = evidence.contention().ok().and_then(|it| it.cross_rack_bytes);
    let measured = Totals {
        total_seconds: ran.result.total_seconds,
        cross_rack_bytes: traffic.map(|it| it.parts().iter().sum()),
    };
    let (workload, threads) = (&record.case.setup.workload, machine_threads(&allocation));
    let reading = || Reading::of(workload, &ran.result.phases, evidence, threads);
    let reading = only.takes(&record.case).then(reading).transpose()?;
    Ok(Some(Trial { bundle, allocation, record, measured, reading }))
}

fn origin(trials: &[Trial]) -> String {
    let used = || trials.iter().filter(|it| it.reading.is_some());
    let list = |part: &dyn Fn(&Trial) -> String| used().map(part).sorted().dedup().join(" and ");
    let allocations: Vec<_> =
        used().map(|it| it.allocation.clone()).unique_by(|it| it.id.clone()).collect();
    format!(
        "{} trials of {}: {} in {} blocks, on {} workers of type {}, in {} mode. {}",
        used().count(),
        list(&|it| it.bundle.experiment.name.clone()),
        list(&|it| it.record.case.setup.data.size.exact()),
        list(&|it| it.record.case.setup.data.block_size.exact()),
        list(&|it| it.record.case.setup.workers.to_string()),
        list(&|it| it.record.case.setup.vm_type.clone()),
        list(&|it| it.record.case.arm.mode.to_string()),
        report::conditions(&allocations)
    )
}

fn replay(calibration: &Calibration, trial: Trial) -> Result<Replayed> {
    let Trial { bundle, allocation, record, measured, reading } = trial;
    if bundle.experiment.reducers.is_some() {
        refuse!(
            "its experiment sets `reducers`, and the simulator has one in each reduce slot; drop --check"
        );
    }
    let blocks = bundle.blocks(&record.allocation, &record.case.setup.data)?;
    let simulated =
        replay::predict(calibration, (&bundle.experiment, &allocation), &record, blocks)?;
    let Record { id, allocation, case, .. } = record;
    Ok(Replayed { id, allocation, case, held_out: reading.is_none(), measured, simulated })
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
