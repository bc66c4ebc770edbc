//! The command line: arguments, tables and exit codes. What commands do is in the other modules.

mod advise;
mod bench;
mod blocks;
mod calibrate;
mod clusters;
mod compare;
mod data;
mod dry_run;
mod hosts;
mod image;
mod init;
mod job;
mod jobs;
mod lab;
mod manual;
mod model;
mod output;
mod plan;
mod plan_text;
mod predict;
mod run;
mod serve;
mod settings;
mod simulate;
mod submit;
mod tune;

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::Result;
use clap::{Args, Parser, Subcommand};
use encoding_rs_io::DecodeReaderBytesBuilder;
use morpho_testbed::{Bytes, Testbed};
use tracing::Level;

use self::output::Output;
use crate::{
    error::{self, refuse},
    interrupt,
    names::ClusterName,
    progress, queue,
    remote::Hosts,
};

/// Runs Hadoop in short-lived VMs on the hosts that hold the data
#[derive(Parser)]
#[command(version, max_term_width = 100, after_help = EXIT_CODES)]
struct Cli {
    #[command(flatten)]
    global: Global,
    #[command(subcommand)]
    command: Command,
}

const EXIT_CODES: &str = "Exit codes: 0 done, 1 the operation failed, 2 bad arguments or input, \
                          3 the request does not fit the testbed.";

#[derive(Args)]
#[command(next_help_heading = "Global options")]
struct Global {
    /// The testbed file
    #[arg(long, global = true, env = "MORPHO_TESTBED", value_name = "FILE")]
    testbed: Option<PathBuf>,
    /// Whose clusters these are [default: your user name]
    #[arg(long, global = true, env = "MORPHO_OWNER", value_name = "NAME")]
    owner: Option<String>,
    /// Print one JSON document on standard output
    #[arg(long, global = true)]
    json: bool,
    /// Show each remote step, and Hadoop's client log
    #[arg(long, short, global = true)]
    verbose: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Look at hosts over ssh, and write their testbed file
    Init(Box<init::Arguments>),
    /// Write the Ansible inventory and playbook that prepare the hosts
    Inventory(hosts::InventoryArguments),
    /// List everything that is wrong with the testbed, and how to mend it
    Check(hosts::CheckArguments),
    /// Emulate a testbed on this machine
    #[command(subcommand)]
    Lab(lab::Command),
    /// Build the guest image, or install it on the hosts
    #[command(subcommand)]
    Image(image::Command),
    /// Put, get, generate, list or remove datasets in HDFS
    #[command(subcommand)]
    Data(data::Command),
    /// Show where the blocks of an input lie
    Blocks(blocks::Arguments),
    /// Show where a cluster's guests would go
    Plan(plan::PlanArguments),
    /// Start a cluster and leave it up
    Up(plan::UpArguments),
    /// List the clusters on the testbed, and what commands have left
    Status,
    /// Log in to a guest, or run a command in it
    Ssh(clusters::SshArguments),
    /// Show or save a cluster's logs
    Logs(clusters::LogsArguments),
    /// Give a cluster that is up more workers, or fewer
    Resize(plan::ResizeArguments),
    /// Remove a cluster, or what a command left. Datasets are never touched
    Down(clusters::DownArguments),
    /// Start a cluster, run a job on it, and remove it
    Run(Box<run::Arguments>),
    /// Store a finished output that a run could not
    Store(run::StoreArguments),
    /// Keep a queue of jobs, and run each on a cluster of its own
    Serve(serve::Arguments),
    /// Give a job to the queue
    Submit(Box<submit::Arguments>),
    /// List the queue's jobs, or show, follow or cancel one
    Jobs(jobs::Arguments),
    /// What `serve` starts for each job
    #[command(hide = true)]
    RunQueued,
    /// Show the results of `run --json` side by side
    Compare(compare::Arguments),
    /// Run an experiment's trials, and report on them
    Bench(Box<bench::Arguments>),
    /// Write a campaign's report again, or compare two campaigns
    Report(bench::ReportArguments),
    /// Simulate a scenario's jobs on a data centre of any size
    Simulate(simulate::Arguments),
    /// Take the simulator's speeds from campaigns, and check it against their other trials
    Calibrate(calibrate::Arguments),
    /// Make a performance model from campaigns
    #[command(subcommand)]
    Model(model::Command),
    /// Say how long a job would take, or which cluster meets a deadline
    Predict(Box<predict::Arguments>),
    /// Say which settings matter, going by campaigns
    Advise(advise::Arguments),
    /// Search for the Hadoop settings with which a workload is fastest
    Tune(Box<tune::Arguments>),
    /// Show which CPUs each host reserves, and which its guests may get
    Cores,
    /// Print the topology table that a NameNode needs
    Topology,
    /// Print the testbed file's JSON Schema, for editors
    Schema,
    /// Print a script that completes commands in your shell
    Completions { shell: clap_complete::Shell },
    /// Write the man pages into a folder
    ManPages {
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
}

/// Far above a file of 10,000 hosts, and quick to refuse.
const LARGEST_TESTBED_FILE: Bytes = Bytes::mib(16);

fn read_testbed(path: &Path) -> Result<Testbed> {
    let text = read_limited(path, "testbed", LARGEST_TESTBED_FILE)?;
    Ok(Testbed::parse(&text, &path.display().to_string())?)
}

/// `kind` completes "the ... file".
fn read_limited(path: &Path, kind: &str, limit: Bytes) -> Result<String> {
    let shown = path.display();
    let read = || {
        let mut text = String::new();
        decoded(File::open(path)?.take(limit.0 + 1)).read_to_string(&mut text).map(|_| text)
    };
    match read() {
        Ok(text) if text.len() as u64 <= limit.0 && path.metadata()?.len() <= limit.0 => Ok(text),
        Ok(_) => {
            refuse!("{shown} is larger than the {} that the {kind} file may be", limit.exact())
        }
        Err(error) if error.kind() == io::ErrorKind::InvalidData => {
            refuse!("the {kind} file {shown} is not UTF-8 text; save it as that")
        }
        Err(error) => refuse!("cannot read the {kind} file {shown}: {error}"),
    }
}

/// As UTF-8, which a file is taken to be unless its byte-order mark says otherwise.
fn decoded(bytes: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)
}

impl Global {
    fn testbed_file(&self) -> Result<&Path> {
        let Some(path) = &self.testbed else {
            refuse!("name the testbed file with --testbed or MORPHO_TESTBED");
        };
        Ok(path)
    }

    fn testbed(&self) -> Result<Testbed> {
        let path = self.testbed_file()?;
        let mut testbed = read_testbed(path)?;
        let paths = [&mut testbed.ssh_config, &mut testbed.hadoop, &mut testbed.cluster.blocks];
        for named in paths.into_iter().flatten() {
            *named = std::path::absolute(path)?.with_file_name("").join(&named);
        }
        Ok(testbed)
    }

    fn hosts(&self) -> Result<Hosts> {
        self.testbed().map(Hosts::new)
    }

    fn owner(&self) -> Result<String> {
        let user =
            || nix::unistd::User::from_uid(nix::unistd::getuid()).ok().flatten().map(|it| it.name);
        match self.owner.clone().or_else(user) {
            Some(owner)
                if (1..=256).contains(&owner.len()) && !owner.contains(char::is_control) =>
            {
                Ok(owner)
            }
            _ => refuse!("give the clusters' owner with --owner, as one line of up to 256 bytes"),
        }
    }
}

#[derive(Args)]
struct Name {
    /// The cluster's name [default: the owner's name]
    #[arg(long)]
    name: Option<ClusterName>,
}

impl Name {
    fn resolve(&self, global: &Global) -> Result<ClusterName> {
        self.name.clone().map_or_else(|| Ok(ClusterName::for_owner(&global.owner()?, "")), Ok)
    }
}

pub fn main() -> ExitCode {
    let wants_json = std::env::args_os().take_while(|it| it != "--").any(|it| it == "--json");
    let Cli { global, command } = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) if wants_json && error.use_stderr() => {
            let usage = error.to_string().replacen("error: ", "", 1);
            return Output::failure(&anyhow::anyhow!(usage), 2).print(true);
        }
        Err(error) => error.exit(),
    };
    progress::start(if global.verbose { Level::DEBUG } else { Level::INFO });
    let result = match command {
        Command::Lab(lab::Command::Builder(builder)) => builder.run(),
        command => in_runtime(dispatch(&global, command)),
    };
    result
        .unwrap_or_else(|error| Output::failure(&error, error::exit_code(&error)))
        .print(global.json)
}

fn in_runtime(command: impl Future<Output = Result<Output>>) -> Result<Output> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(interrupt::handle_during(command));
    // A libvirt call that timed out still has its thread, and must not be waited for.
    runtime.shutdown_timeout(std::time::Duration::from_secs(1));
    result
}

/// On a thread of its own, so that an interrupt ends the command at once.
async fn stoppable(work: impl FnOnce() -> Result<Output> + Send + 'static) -> Result<Output> {
    interrupt::or_stop(async { tokio::task::spawn_blocking(work).await? }).await
}

async fn dispatch(global: &Global, command: Command) -> Result<Output> {
    use interrupt::or_stop;
    match command {
        Command::Lab(command) => lab::run(global, command).await,
        Command::Image(command) => image::run(global, command).await,
        Command::Init(arguments) => or_stop(init::run(global, *arguments)).await,
        Command::Inventory(arguments) => hosts::inventory(global, arguments),
        Command::Check(arguments) => hosts::check(global, arguments).await,
        Command::Bench(arguments) => bench::bench(global, *arguments).await,
        Command::Report(arguments) => bench::report(&arguments),
        Command::Simulate(arguments) => stoppable(move || simulate::run(&arguments)).await,
        Command::Calibrate(arguments) => stoppable(move || calibrate::run(&arguments)).await,
        Command::Model(command) => stoppable(move || model::run(&command)).await,
        Command::Predict(arguments) => predict::run(global, *arguments).await,
        Command::Advise(arguments) => stoppable(move || advise::run(&arguments)).await,
        Command::Tune(arguments) => tune::run(global, *arguments).await,
        Command::Cores => or_stop(hosts::cores(global)).await,
        Command::Topology => hosts::topology(global),
        Command::Schema => manual::schema(),
        Command::Completions { shell } => manual::completions(shell),
        Command::ManPages { folder } => manual::man_pages(&folder),
        Command::Data(command) => data::run(global, command).await,
        Command::Blocks(arguments) => or_stop(blocks::run(global, arguments)).await,
        Command::Plan(arguments) => or_stop(plan::plan(global, arguments)).await,
        Command::Up(arguments) => plan::up(global, arguments).await,
        Command::Status => or_stop(clusters::status(global)).await,
        Command::Ssh(arguments) => or_stop(clusters::ssh(global, arguments)).await,
        Command::Logs(arguments) => or_stop(clusters::logs(global, arguments)).await,
        Command::Down(arguments) => clusters::down(global, arguments).await,
        Command::Run(arguments) => run::run(global, *arguments).await,
        Command::Store(arguments) => run::store(global, arguments).await,
        Command::Resize(arguments) => plan::resize(global, arguments).await,
        Command::Serve(arguments) => serve::run(global, arguments).await,
        Command::Submit(arguments) => submit::run(*arguments).await,
        Command::Jobs(arguments) => jobs::run(arguments, global.json).await,
        Command::RunQueued => queue::runner::run().await.map(|()| Output::silent(0)),
        Command::Compare(arguments) => compare::run(&arguments),
    }
}
