//! The arguments that describe a job, for `run` and `submit`.

use std::{path::PathBuf, time::Duration};

use anyhow::Result;
use clap::{Args, Subcommand};

use super::settings::{SettingsFile, fill_in};
use crate::{
    error::refuse,
    hadoop::{settings::Settings, workload::Workload},
    job::USUAL_TIMEOUT,
    names::HdfsPath,
};

#[derive(Args)]
#[command(
    subcommand_value_name = "JOB",
    subcommand_help_heading = "Jobs",
    disable_help_subcommand = true
)]
pub struct JobArguments {
    #[command(subcommand)]
    workload: WorkloadArguments,
    /// The file or folder in HDFS to read [default: the testbed file's]
    #[arg(long, global = true, value_name = "PATH")]
    pub input: Option<HdfsPath>,
    /// The new folder in HDFS to write. Required
    #[arg(long, global = true, value_name = "PATH")]
    output: Option<HdfsPath>,
    /// How many reduce tasks [default: the cluster's reduce slots]
    #[arg(long, global = true, value_name = "N")]
    reducers: Option<u32>,
    #[command(flatten)]
    settings: SettingArguments,
    #[command(flatten)]
    settings_file: SettingsFile,
    #[command(flatten)]
    pub deadline: Deadline,
}

/// Not global: clap would then keep only those on one side of the job's name.
#[derive(Args)]
struct SettingArguments {
    /// A Hadoop setting for the job
    #[arg(short = 'D', value_name = "KEY=VALUE", value_parser = setting)]
    pairs: Vec<(String, String)>,
}

#[derive(Args)]
pub struct Deadline {
    /// Give up on a job, or a copy, that takes longer than this [default: 24h]
    #[arg(long, global = true, value_name = "TIME", value_parser = duration)]
    timeout: Option<Duration>,
}

impl Deadline {
    pub fn get(&self) -> Duration {
        self.timeout.unwrap_or(USUAL_TIMEOUT)
    }
}

#[derive(Subcommand)]
enum WorkloadArguments {
    /// Count the words of text
    Wordcount(SettingArguments),
    /// Sort SequenceFiles, such as `data generate records` writes
    Sort(SettingArguments),
    /// Sort rows into one order, such as `data generate tera` writes
    Terasort(SettingArguments),
    /// Read each file whole, with TestDFSIO's read test
    Dfsio(SettingArguments),
    /// Count the matches of a pattern in text
    Grep {
        /// A Java regular expression
        #[arg(long, value_name = "REGEX", allow_hyphen_values = true)]
        pattern: String,
        #[command(flatten)]
        settings: SettingArguments,
    },
    /// Run your own jar
    Jar {
        /// The jar on this machine
        file: PathBuf,
        /// Its main class [default: the one in its manifest]
        #[arg(long, value_name = "NAME")]
        class: Option<String>,
        /// {input} and {output} become full URIs. If neither appears, both are appended
        #[arg(last = true, value_name = "ARGS")]
        arguments: Vec<String>,
        #[command(flatten)]
        settings: SettingArguments,
    },
    /// Run commands as mappers and reducers, with Hadoop Streaming
    Streaming {
        /// Reads the input's lines, and writes lines of a key, a tab and a value
        #[arg(long, value_name = "COMMAND")]
        mapper: String,
        /// Sums up one map's lines
        #[arg(long, value_name = "COMMAND")]
        combiner: Option<String>,
        /// Reads the mappers' lines, sorted by key [default: they are the output]
        #[arg(long, value_name = "COMMAND")]
        reducer: Option<String>,
        /// A file on this machine that each task gets in its folder
        #[arg(long = "file", value_name = "FILE")]
        files: Vec<PathBuf>,
        #[command(flatten)]
        settings: SettingArguments,
    },
}

fn setting(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(key, _)| !key.trim().is_empty());
    pair.map(|(key, value)| (key.trim().into(), value.into())).ok_or("write it as KEY=VALUE")
}

pub fn time(text: &str) -> Result<Duration, &'static str> {
    let time = text.parse::<jiff::SignedDuration>().ok().and_then(|it| it.try_into().ok());
    time.ok_or("write a time like 90s, 30m or 48h")
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    Some(time(text)?).filter(|it| !it.is_zero()).ok_or("it must be more than nothing")
}

impl JobArguments {
    pub fn output(&self) -> Result<HdfsPath> {
        let Some(output) = self.output.clone() else {
            refuse!("a job needs --input PATH and --output PATH")
        };
        Ok(output)
    }

    /// With its reducers and settings.
    pub fn into_workload(self) -> Result<(Workload, Option<u32>, Settings)> {
        use WorkloadArguments as Given;
        let (workload, later) = match self.workload {
            Given::Wordcount(settings) => (Workload::WordCount, settings),
            Given::Sort(settings) => (Workload::Sort, settings),
            Given::Terasort(settings) => (Workload::TeraSort, settings),
            Given::Dfsio(settings) => (Workload::Dfsio, settings),
            Given::Grep { pattern, settings } => (Workload::Grep { pattern }, settings),
            Given::Jar { file, class, arguments, settings } => {
                (Workload::Jar { file, class, arguments }, settings)
            }
            Given::Streaming { mapper, combiner, reducer, files, settings } => {
                (Workload::Streaming { mapper, combiner, reducer, files }, settings)
            }
        };
        let (mut reducers, mut settings) =
            (self.reducers, self.settings.pairs.into_iter().chain(later.pairs).collect());
        fill_in(self.settings_file.read()?, &mut reducers, &mut settings);
        Ok((workload, reducers, settings))
    }
}
