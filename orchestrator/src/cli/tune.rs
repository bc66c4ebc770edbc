//! `tune`.

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, value_parser};
use itertools::Itertools;
use serde_json::json;

use super::{Global, Output, bench::Overrides, job::Deadline, model, settings::SettingsFile};
use crate::{
    bench::{
        self, forecast,
        tune::{Confirmed, Tried, Tuned, Tuning},
    },
    error::refuse,
    experiment::settings::{self, Variant},
    local,
    stats::{FEWEST_REPEATS, SpeedUp},
    table::{row, table},
};

#[derive(Args)]
pub struct Arguments {
    /// An experiment with one set-up and one mode. Its settings are where the search starts
    experiment: PathBuf,
    /// The folder for the trials and for `settings.toml`. A search that it holds is resumed
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// How many trials the search may take. Confirming takes up to three times `repeats` more
    #[arg(long, value_name = "N", default_value_t = 15, value_parser = value_parser!(u32).range(2..=1000))]
    budget: u32,
    /// The model that guides it [default: one fitted to the first trial]
    #[arg(long, value_name = "MODEL")]
    model: Option<PathBuf>,
    #[command(flatten)]
    settings: SettingsFile,
    #[command(flatten)]
    deadline: Deadline,
    #[command(flatten)]
    overrides: Overrides,
}

pub async fn run(global: &Global, arguments: Arguments) -> Result<Output> {
    let (mut experiment, hosts) =
        (super::bench::read(&arguments.experiment, arguments.overrides)?, global.hosts()?);
    let mut case = match experiment.cases().into_iter().exactly_one() {
        Ok(case) => case,
        Err(all) => refuse!(
            "this experiment has {} combinations, and tuning needs one; give each key one value, \
             in the file or with options such as --workloads sort --modes morpho --workers 4",
            all.count()
        ),
    };
    case.setup.settings.extend(arguments.settings.read()?);
    (experiment.repeats, experiment.namenode_files) =
        (experiment.repeats.max(FEWEST_REPEATS as u32), None);
    let model = arguments.model.as_deref().map(model::read).transpose()?;
    model.iter().try_for_each(|it| it.workload(&case.setup.workload).map(drop))?;
    forecast::disk_needed(&hosts.testbed, &experiment)?;
    let (folder, file) = (&arguments.out, arguments.out.join("settings.toml"));
    if !folder.join("search").exists() && folder.read_dir().is_ok_and(|mut it| it.next().is_some())
    {
        refuse!("{} is not empty, and holds no search; choose another --out", folder.display());
    }

    let options =
        &bench::Options { owner: global.owner()?, timeout: arguments.deadline.get(), until: None };
    let (experiment, budget) = (&experiment, arguments.budget as usize);
    let tuned =
        Box::pin(Tuning { hosts: &hosts, experiment, folder, budget, model, options }.run(&case))
            .await?;
    let mut json = json!(tuned);
    let verdict = match &tuned.settings {
        Some(best) => {
            let setup =
                crate::experiment::schedule::Setup { settings: Variant::new(), ..case.setup };
            let made_for =
                format!("# Tuned for {}, in {} mode.", setup.choices().join(", "), case.arm.mode);
            local::replace(&file, format!("{made_for}\n{}", settings::to_file(best)?))?;
            json["file"] = json!(file);
            let name =
                tuned.confirmation.iter().find(|it| it.settings == *best).map_or("", |it| it.name);
            format!(
                "The {name} is better, and is in {}. Give that to `up`, `run` or `submit` with --settings.",
                file.display()
            )
        }
        None => "Nothing is better than the settings that it started from, so no file is written."
            .into(),
    };
    Output::new(&json, format!("{}\n\n{verdict}", describe(&tuned)))
}

fn describe(Tuned { search, confirmation, .. }: &Tuned) -> String {
    let listed = |settings: &Variant| match settings.is_empty() {
        true => "none".into(),
        false => settings.iter().map(|(key, value)| format!("{key}={value}")).join("\n"),
    };
    let seconds = |it: Option<f64>| it.map_or("invalid".into(), |it| format!("{it:.1}"));
    let gain = |it: Option<SpeedUp>| match it {
        Some(SpeedUp { ratio, interval: Some([low, high]), .. }) => {
            format!("{ratio:.2} ({low:.2} to {high:.2})")
        }
        _ => "-".into(),
    };
    let tried =
        |(it, number): (&Tried, u32)| row![number, seconds(it.job_seconds), listed(&it.settings)];
    let confirmed = |it: &Confirmed| {
        row![
            it.name,
            seconds(it.job_seconds),
            gain(it.over_start),
            gain(it.over_default),
            listed(&it.settings)
        ]
    };
    let mut text = table(
        [row!["trial", "job, s", "settings"]].into_iter().chain(search.iter().zip(1..).map(tried)),
    );
    if !confirmation.is_empty() {
        let heading = row![
            "in fresh trials",
            "job, s",
            "speed over the start",
            "over the default",
            "settings"
        ];
        text += &format!(
            "\n\n{}",
            table([heading].into_iter().chain(confirmation.iter().map(confirmed)))
        );
    }
    text
}
