//! `model fit`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::{Args, Subcommand};
use itertools::Itertools;
use morpho_testbed::Bytes;
use serde_json::json;

use super::{LARGEST_TESTBED_FILE, Output, calibrate::Only, read_limited};
use crate::{
    chart::number,
    error::refuse,
    experiment::schedule::Setup,
    local,
    model::{
        Model,
        check::{self, CLAIMS, Checked, CheckedHeap, Errors},
        hdfs::HdfsModel,
    },
    progress::Ticker,
    study::{self, Trial},
    table::{percent, row, table},
    trial::record::{HdfsProbe, Heap},
};

#[derive(Subcommand)]
pub enum Command {
    /// Fit the performance model to campaigns
    Fit(Arguments),
}

#[derive(Args)]
pub struct Arguments {
    /// Folders that `bench` wrote
    #[arg(required = true, value_name = "DIR")]
    bundles: Vec<PathBuf>,
    /// The file to write, for `predict --model`
    #[arg(long, value_name = "MODEL", required_unless_present = "check")]
    out: Option<PathBuf>,
    /// Predict every valid trial, and show the errors for those used and those held out
    #[arg(long)]
    check: bool,
    #[command(flatten)]
    only: Only,
    /// Of a NameNode's heaps, those with at most so many files
    #[arg(long, value_name = "N")]
    most_files: Option<u32>,
}

pub fn read(file: &Path) -> Result<Model> {
    // It holds a testbed, in a wordier form.
    Model::parse(
        &read_limited(file, "model", LARGEST_TESTBED_FILE * 4)?,
        &file.display().to_string(),
    )
}

pub fn run(
    Command::Fit(Arguments { bundles, out, check, only, most_files }): &Command,
) -> Result<Output> {
    if let Some(file) = out.as_deref().filter(|it| it.exists() && read(it).is_err()) {
        refuse!(
            "{} exists and is not a model, so it is kept; choose another --out",
            file.display()
        );
    }
    let trials = study::open(bundles)?;
    let mut chosen = only.choose(&trials)?;
    let counts = chosen.iter().counts_by(|it| it.record.case.setup.workload.clone());
    chosen.retain(|it| counts[&it.record.case.setup.workload] > 1);
    let lonely = counts.iter().filter(|it| *it.1 == 1).map(|it| it.0).sorted().join(", ");
    let Some(last) = chosen.last() else {
        refuse!(
            "one valid trial of {lonely} says nothing of how far times vary; raise `repeats`, and run `bench` again"
        );
    };
    if !lonely.is_empty() {
        tracing::warn!("left out, for having one valid trial only: {lonely}");
    }

    let observed = study::observe(&chosen, false)?;
    let (mut model, _) =
        Model::fit(&Vec::from_iter(&observed), &last.allocation, study::origin(&chosen))?;
    let HdfsProbe { heaps, reads } = study::probe(&Vec::from_iter(&trials))?;
    let used = heaps.iter().copied().filter(|it| most_files.is_none_or(|most| it.files <= most));
    model.hdfs = HdfsModel::fit(&HdfsProbe { heaps: used.collect(), reads });
    let text = serde_json::to_string_pretty(&model)?;
    // What `predict` would refuse is refused here.
    Model::parse(&text, "the model of these trials")?;
    out.iter().try_for_each(|file| local::replace(file, &text))?;
    match check {
        true => check_against(&model, &trials, only, &heaps),
        false => Output::new(&model, describe(&model)),
    }
}

fn describe(model: &Model) -> String {
    let megabytes = |speed: Option<f64>| speed.map_or("-".into(), |it| number(it / 1e6));
    let rows = model.workloads.iter().map(|(name, fitted)| {
        let (it, ratios) = (&fitted.published, model.calibration.workloads[name]);
        let speeds =
            [it.map, it.copy_thread, it.disk_write, it.reduce, it.replicate].map(megabytes);
        let error = percent(fitted.job_spread.usual_error());
        [
            row![
                name,
                fitted.trials,
                error,
                number(ratios.map_output),
                number(ratios.reduce_output)
            ],
            speeds.into(),
        ]
        .concat()
    });
    let heading = row![
        "workload",
        "trials",
        "typical error",
        "r_mapio",
        "r_reduceio",
        "P_m, MB/s",
        "S_cp_thread",
        "S_disk_write",
        "P_r",
        "S_r_rep"
    ];
    let hdfs = model.hdfs.map_or(
        "No campaign measured a NameNode. An experiment with `namenode_files` does.".into(),
        |it| {
            format!(
                "A NameNode holds {}, and {:.0} bytes for each file and {:.0} for each block.\n\
                 A client reads at {} MB/s, and takes {} ms more for each file and {} for each block.",
                Bytes(it.base_bytes as u64),
                it.bytes_per_file,
                it.bytes_per_block,
                number(1e-6 / it.seconds_per_byte),
                number(it.seconds_per_file * 1e3),
                number(it.seconds_per_block * 1e3)
            )
        },
    );
    format!(
        "From {}\n\n{}\n\n{hdfs}",
        model.calibration.origin,
        table([heading].into_iter().chain(rows))
    )
}

fn check_against(model: &Model, trials: &[Trial], only: &Only, heaps: &[Heap]) -> Result<Output> {
    let ticker = Ticker::new("predicting trials");
    let predict = |(trial, number): (&Trial, usize)| {
        ticker.show(|| format!("{number} of {}", trials.len()));
        let Trial { bundle, allocation, record, .. } = trial;
        let shape = model.shape_of_case(&allocation.testbed, &bundle.experiment, &record.case)?;
        let measured = trial.ran().result.phases.job;
        Checked::of(model, &shape, (&allocation.id, &record.case), measured, !only.takes(trial))
    };
    let known =
        trials.iter().filter(|it| model.workloads.contains_key(&it.record.case.setup.workload));
    let mut checked: Vec<_> = known.zip(1..).map(predict).try_collect()?;
    let repeats = check::repeats(&checked);
    let between_repeats = check::median_error(repeats.iter().copied());
    checked.sort_by(|a, b| (a.held_out, &a.case).cmp(&(b.held_out, &b.case)));
    let [fitted, held_out] = [false, true].map(|it| Errors::of(&checked, it));
    let heaps: Vec<_> = model
        .hdfs
        .iter()
        .cartesian_product(heaps)
        .map(|(hdfs, it)| CheckedHeap::of(hdfs, *it))
        .collect();

    let (purpose, shown) = (
        |held_out| if held_out { "held out" } else { "fitted" },
        |it: Option<f64>| it.map_or("-".into(), percent),
    );
    let trial_row = |(it, label): (&Checked, String)| {
        let [low, high] = it.intervals[CLAIMS.len() - 1].map(number);
        let [ours, theirs] = [it.predicted, it.published]
            .map(|time| row![number(time), percent(time / it.measured - 1.0)]);
        [
            row![purpose(it.held_out), label, it.case.arm, number(it.measured)],
            ours,
            row![format!("{low} to {high}")],
            theirs,
        ]
        .concat()
    };
    let error_row = |(it, held_out): (&Errors, bool)| {
        [
            row![purpose(held_out), it.count, shown(it.model), shown(it.published)],
            it.covered.iter().map(ToString::to_string).collect(),
        ]
        .concat()
    };
    let heap_row = |it: &CheckedHeap| {
        let Heap { files, blocks, bytes } = it.measured;
        row![
            purpose(it.held_out),
            files,
            blocks,
            bytes,
            Bytes(it.predicted as u64),
            percent(it.error),
            percent(it.growth_error)
        ]
    };
    let labels = Setup::labels(checked.iter().map(|it| &it.case.setup));
    let claims = CLAIMS.map(|it| format!("within {:.0}%", it * 100.0));
    let tables: [(_, Vec<_>); 3] = [
        (
            row![
                "trial",
                "set-up",
                "arm",
                "job, s",
                "predicted",
                "error",
                "95% interval",
                "formulas 3-6",
                "error"
            ],
            checked.iter().zip(labels).map(trial_row).collect(),
        ),
        (
            [row!["median error", "trials", "model", "formulas 3-6"], claims.into()].concat(),
            vec![
                error_row((&fitted, false)),
                error_row((&held_out, true)),
                row!["between repeats", repeats.len(), shown(between_repeats)],
            ],
        ),
        (
            row!["heap", "files", "blocks", "measured", "predicted", "error", "in its growth"],
            heaps.iter().map(heap_row).collect(),
        ),
    ];
    let text = (tables.into_iter().filter(|(_, rows)| !rows.is_empty()))
        .map(|(heading, rows)| table([heading].into_iter().chain(rows)))
        .join("\n\n");
    let errors =
        json!({"fitted": fitted, "held_out": held_out, "between_repeats": between_repeats});
    Output::new(
        &json!({"trials": checked, "claims": CLAIMS, "median_errors": errors, "heaps": heaps}),
        text,
    )
}
