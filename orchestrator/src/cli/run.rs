//! `run`, and `store` for an output that a run could not store.

use std::{fs::File, io::Read, path::PathBuf, time::Duration};

use anyhow::Result;
use clap::{Args, Subcommand, builder::NonEmptyStringValueParser, value_parser};
use morpho_testbed::Bytes;

use super::{
    Global, Name, Output, compare,
    plan::{ClusterOptions, input_path},
};
use crate::{
    cluster::Cluster,
    error::refuse,
    hadoop::workload::{Job, Workload},
    interrupt::or_stop,
    job::{self, Target},
    names::{ClusterName, HdfsPath},
    plan::Request,
    task,
};

/// The master guest has it twice on its disk of 2 GiB, and unpacked as well.
const LARGEST_JAR: Bytes = Bytes::mib(512);

#[derive(Args)]
#[command(
    subcommand_value_name = "JOB",
    subcommand_help_heading = "Jobs",
    disable_help_subcommand = true
)]
pub struct Arguments {
    #[command(subcommand)]
    workload: WorkloadArguments,
    /// The file or folder in HDFS to read [default: the testbed file's]
    #[arg(long, global = true, value_name = "PATH")]
    input: Option<HdfsPath>,
    /// The new folder in HDFS to write. Required
    #[arg(long, global = true, value_name = "PATH")]
    output: Option<HdfsPath>,
    /// How many reduce tasks [default: the cluster's reduce slots]
    #[arg(long, global = true, value_name = "N", value_parser = value_parser!(u32).range(..=1_000_000))]
    reducers: Option<u32>,
    #[command(flatten)]
    settings: SettingArguments,
    /// Use this cluster, which is up, and leave it up
    #[arg(long, global = true, value_name = "NAME")]
    on: Option<ClusterName>,
    #[command(flatten)]
    deadline: Deadline,
    #[command(flatten)]
    cluster: ClusterOptions,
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
    /// Give up on a job, or a copy, that takes longer than this
    #[arg(long, global = true, value_name = "TIME", default_value = "24h", value_parser = duration)]
    pub timeout: Duration,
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
        #[arg(long, value_name = "REGEX", allow_hyphen_values = true, value_parser = NonEmptyStringValueParser::new())]
        pattern: String,
        #[command(flatten)]
        settings: SettingArguments,
    },
    /// Run your own jar
    Jar {
        /// The jar on this machine
        file: PathBuf,
        /// Its main class [default: the one in its manifest]
        #[arg(long, value_name = "NAME", value_parser = class)]
        class: Option<String>,
        /// {input} and {output} become full URIs. If neither appears, both are appended
        #[arg(last = true, value_name = "ARGS")]
        arguments: Vec<String>,
        #[command(flatten)]
        settings: SettingArguments,
    },
}

fn setting(text: &str) -> Result<(String, String), &'static str> {
    // XML 1.0 has no way to write the others.
    if text.contains(|it: char| it.is_control() && !it.is_ascii_whitespace()) {
        return Err("Hadoop's configuration files cannot hold this control character");
    }
    let pair = text.split_once('=').filter(|(key, _)| !key.trim().is_empty());
    pair.map(|(key, value)| (key.trim().into(), value.into())).ok_or("write it as KEY=VALUE")
}

fn class(text: &str) -> Result<String, &'static str> {
    let is_name = text.chars().all(|it| it.is_alphanumeric() || "._$".contains(it));
    (is_name && !text.is_empty())
        .then(|| text.into())
        .ok_or("write a Java class, like org.example.Count")
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let duration = text.parse::<jiff::SignedDuration>().ok().and_then(|it| it.try_into().ok());
    duration.filter(|it: &Duration| !it.is_zero()).ok_or("write a time like 90s, 30m or 48h")
}

impl WorkloadArguments {
    fn resolve(self) -> Result<(Workload, SettingArguments)> {
        Ok(match self {
            Self::Wordcount(settings) => (Workload::WordCount, settings),
            Self::Sort(settings) => (Workload::Sort, settings),
            Self::Terasort(settings) => (Workload::TeraSort, settings),
            Self::Dfsio(settings) => (Workload::Dfsio, settings),
            Self::Grep { pattern, settings } => (Workload::Grep { pattern }, settings),
            Self::Jar { file, class, arguments, settings } => {
                let after_output = || arguments.iter().flat_map(|it| it.split("{output}").skip(1));
                let renames = |rest: &str| {
                    rest.starts_with(|it: char| it.is_alphanumeric() || "-_.".contains(it))
                };
                if after_output().next().is_some() && after_output().all(renames) {
                    refuse!(
                        "only what the jar writes at or below {{output}} is kept, not beside it"
                    );
                }
                let mut signature = [0; 2];
                match File::open(&file).and_then(|mut jar| jar.read(&mut signature)) {
                    Err(error) => refuse!("cannot read the jar {}: {error}", file.display()),
                    Ok(_) if signature != *b"PK" => refuse!("{} is not a jar", file.display()),
                    Ok(_) if file.metadata()?.len() > LARGEST_JAR.0 => refuse!(
                        "{} is larger than the {LARGEST_JAR} that a jar may be; put its data in HDFS",
                        file.display()
                    ),
                    Ok(_) => (Workload::Jar { file, class, arguments }, settings),
                }
            }
        })
    }
}

pub async fn run(global: &Global, arguments: Arguments) -> Result<Output> {
    let hosts = global.hosts()?;
    let (Some(input), Some(output)) =
        (input_path(arguments.input, &hosts.testbed)?, arguments.output)
    else {
        refuse!("a job needs --input PATH and --output PATH");
    };
    let (workload, later_settings) = arguments.workload.resolve()?;
    if arguments.reducers == Some(0) && !matches!(workload, Workload::Jar { .. }) {
        refuse!("{} needs at least one reducer", workload.name());
    }
    let settings = arguments.settings.pairs.into_iter().chain(later_settings.pairs).collect();
    let job =
        Job { workload, input, output, reducers: arguments.reducers, settings, is_mirrored: false };

    let owner = global.owner()?;
    let target = match &arguments.on {
        Some(_) if arguments.cluster != ClusterOptions::default() => {
            refuse!(
                "a cluster that is up has its mode and size already; drop --on or the cluster options"
            )
        }
        Some(name) => Target::Existing {
            cluster: Box::new(or_stop(Cluster::find(&hosts, name)).await?),
            owner,
        },
        None => {
            let name = task::name_for(&owner, "run", &job.output);
            Target::New(Request {
                reducers: job.reducers,
                ..arguments.cluster.request(global, &hosts.testbed, name)?
            })
        }
    };
    let trial =
        job::run(&hosts, &job, &target, arguments.deadline.timeout, &mut job::Unwatched).await?.0;
    Output::new(&trial, compare::describe(std::slice::from_ref(&trial)))
}

#[derive(Args)]
pub struct StoreArguments {
    #[command(flatten)]
    name: Name,
    /// Store it here, instead of where the run was told to
    #[arg(long, value_name = "PATH")]
    output: Option<HdfsPath>,
    #[command(flatten)]
    deadline: Deadline,
}

pub async fn store(global: &Global, arguments: StoreArguments) -> Result<Output> {
    let (hosts, name) = (global.hosts()?, arguments.name.resolve(global)?);
    let (owner, deadline) = (global.owner()?, arguments.deadline.timeout);
    let stored = job::store_kept(&hosts, (&name, &owner), arguments.output, deadline).await?;
    let paths = stored.iter().map(HdfsPath::as_str).collect::<Vec<_>>().join(", ");
    let text = format!("Stored {paths}.");
    Output::new(&serde_json::json!({"stored": stored}), text)
}
