//! `simulate`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use itertools::Itertools;
use morpho_testbed::{Bytes, Rate, Testbed};

use super::{Output, read_limited, read_testbed};
use crate::{
    bundle,
    calibration::{self, Calibration},
    error::refuse,
    experiment::Sweep,
    plan::Policy,
    progress::Ticker,
    report::simulation::Simulation,
    sim::{
        self,
        scenario::{Scenario, Scheme},
    },
};

/// Holds the longest trace.
const LARGEST_FILE: Bytes = Bytes::mib(1);

#[derive(Args)]
pub struct Arguments {
    /// The scenario file
    scenario: PathBuf,
    /// Write an HTML report, its charts, and the results as JSON and CSV into this folder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    overrides: Overrides,
}

#[derive(Args)]
#[command(next_help_heading = "In place of the file's; lists take commas")]
struct Overrides {
    /// The schemes. The last is the baseline
    #[arg(long, value_name = "SCHEME", value_delimiter = ',', ignore_case = true)]
    schemes: Vec<Scheme>,
    /// The policies of DLCC and RDLCC
    #[arg(long, value_name = "POLICY", value_delimiter = ',')]
    policies: Vec<Policy>,
    /// How many seeds each is run with
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    repeats: Option<u32>,
    /// Chooses those seeds
    #[arg(long)]
    seed: Option<u32>,
    /// The speed of each rack's link to the backbone, such as 10Gbit
    #[arg(long, value_name = "RATE")]
    rack_link: Option<Rate>,
    /// Multiplies the speed of maps and reducers
    #[arg(long, value_name = "X")]
    task_speed: Option<f64>,
    /// Whether transfers share a disk's rate, or each gets all of it
    #[arg(long, value_name = "true|false")]
    disk_contention: Option<bool>,
    /// The longest that rates stay as they are after an event; 0 is exact, and slow
    #[arg(long, value_name = "SECONDS")]
    step_seconds: Option<f64>,
    /// A file that `calibrate` wrote [default: the built-in one]
    #[arg(long, value_name = "FILE")]
    calibration: Option<PathBuf>,
    /// Or the calibration within a file that `model fit` wrote
    #[arg(long, value_name = "MODEL", conflicts_with = "calibration")]
    model: Option<PathBuf>,
}

impl Overrides {
    fn apply(&self, scenario: &mut Scenario) {
        if !self.schemes.is_empty() {
            scenario.schemes = Sweep(self.schemes.iter().copied().unique().collect());
        }
        if !self.policies.is_empty() {
            scenario.policies = Sweep(self.policies.iter().copied().unique().collect());
        }
        scenario.repeats = self.repeats.unwrap_or(scenario.repeats);
        scenario.seed = self.seed.unwrap_or(scenario.seed);
        scenario.task_speed = self.task_speed.unwrap_or(scenario.task_speed);
        scenario.disk_contention = self.disk_contention.unwrap_or(scenario.disk_contention);
        scenario.step_seconds = self.step_seconds.unwrap_or(scenario.step_seconds);
    }
}

pub fn run(Arguments { scenario: file, out, overrides }: &Arguments) -> Result<Output> {
    let text = read_limited(file, "scenario", LARGEST_FILE)?;
    let scenario = Scenario::parse(&text, &file.display().to_string(), |it| overrides.apply(it))?;
    let beside =
        |named: &Option<PathBuf>| named.as_ref().map(|it| file.with_file_name("").join(it));
    let mut testbed = testbed(&scenario, &beside(&scenario.testbed).unwrap_or_default())?;
    testbed.network.rack_link = overrides.rack_link.or(testbed.network.rack_link);
    let named = overrides.calibration.clone().or(beside(&scenario.calibration));
    let calibration = match (&overrides.model, named) {
        (Some(model), _) => super::model::read(model)?.calibration,
        (None, Some(file)) => {
            let text = read_limited(&file, "calibration", LARGEST_FILE)?;
            Calibration::parse(&text, &file.display().to_string())?
        }
        (None, None) => Calibration::parse(calibration::BUILT_IN, "the built-in calibration")?,
    };
    out.as_deref().map(prepare).transpose()?;

    let ticker = Ticker::new("simulating");
    let cells = sim::simulate(&scenario, &testbed, &calibration, &|state| ticker.show(state))?;
    let simulation = Simulation::new(&scenario, &testbed, &calibration, &cells);
    let output = Output::new(&simulation.json(), simulation.text())?;
    let Some(folder) = out else { return Ok(output) };
    Ok(output.followed_by(&format!("\nThe report is {}", simulation.write(folder)?.display())))
}

/// `file` is the one that the scenario names, if it does.
fn testbed(scenario: &Scenario, file: &Path) -> Result<Testbed> {
    match &scenario.data_centre {
        Some(centre) => Ok(centre.testbed()),
        None => read_testbed(file),
    }
}

/// Finds out before the long work whether its results can be kept.
fn prepare(folder: &Path) -> Result<()> {
    let shown = folder.display();
    if folder.join(bundle::MANIFEST).exists() {
        refuse!("{shown} holds a campaign, whose report would be replaced; choose another --out");
    }
    std::fs::create_dir_all(folder)
        .or_else(|error| refuse!("cannot make the folder {shown}: {error}"))
}
