//! `bench` and `report`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use jiff::{SignedDuration, Timestamp, ZonedDateTime, civil};
use morpho_testbed::Bytes;
use serde_json::json;

use super::{Global, Output, dry_run, job::Deadline};
use crate::{
    bench::{
        self, Ending,
        detach::{Detached, State},
        forecast,
    },
    bundle::Bundle,
    error::refuse,
    experiment::{Experiment, Size, Sweep},
    interrupt::or_stop,
    plan::Mode,
    remote::Hosts,
    report,
};

#[derive(Args)]
pub struct Arguments {
    /// The experiment file
    experiment: PathBuf,
    /// The folder for the results. A campaign that it holds is resumed
    #[arg(long, value_name = "DIR", required_unless_present = "dry_run")]
    out: Option<PathBuf>,
    /// List the trials and the disk that they need, and contact nothing
    #[arg(long, group = "action")]
    dry_run: bool,
    /// With --dry-run, show the times that this model expects
    #[arg(long, value_name = "MODEL", requires = "dry_run")]
    model: Option<PathBuf>,
    /// Run it on the master host, and return
    #[arg(long, group = "action")]
    detach: bool,
    /// Follow a detached campaign until it ends, and then fetch it
    #[arg(long, group = "action")]
    attach: bool,
    /// Fetch what a detached campaign has so far
    #[arg(long, group = "action")]
    fetch: bool,
    /// Stop a detached campaign, and fetch it
    #[arg(long, group = "action")]
    stop: bool,
    /// Be gone by this time, such as 06:30, 2027-03-01T06:30 or 8h. Repeats are finished in order
    #[arg(long, value_name = "TIME", value_parser = moment)]
    until: Option<Timestamp>,
    #[command(flatten)]
    deadline: Deadline,
    #[command(flatten)]
    overrides: Overrides,
}

#[derive(Args)]
#[command(next_help_heading = "In place of the file's; lists take commas")]
pub struct Overrides {
    /// The datasets' sizes
    #[arg(long, value_delimiter = ',')]
    size: Vec<Bytes>,
    /// Their block sizes
    #[arg(long, value_name = "SIZE", value_delimiter = ',')]
    block_size: Vec<Bytes>,
    /// The numbers of workers
    #[arg(long, value_name = "N", value_delimiter = ',')]
    workers: Vec<u32>,
    /// How often each trial is run
    #[arg(long, value_name = "N")]
    repeats: Option<u32>,
    /// The workloads
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    workloads: Vec<String>,
    /// The modes
    #[arg(long, value_name = "MODE", value_delimiter = ',')]
    modes: Vec<Mode>,
    /// The policies of morpho mode
    #[arg(long, value_name = "POLICY", value_delimiter = ',')]
    policies: Vec<crate::plan::Policy>,
    /// The VM types
    #[arg(long, value_name = "TYPE", value_delimiter = ',')]
    vm_types: Vec<String>,
    /// How Hadoop and its JVMs are set up
    #[arg(long)]
    tuning: Option<crate::plan::Tuning>,
}

/// A time of day is its next occurrence, in this machine's time zone.
fn moment(text: &str) -> Result<Timestamp, String> {
    let now = ZonedDateTime::now();
    let local = |at: civil::DateTime| {
        at.to_zoned_datetime(now.time_zone().clone()).map(|it| it.timestamp())
    };
    let next = |time: civil::Time| {
        local(if time > now.time() { now.date() } else { now.date().tomorrow()? }.to_datetime(time))
    };
    // `6:30` is as people write it. It comes first, because `06:30:00` is also a length of time.
    let padded = if text.find(':') == Some(1) { format!("0{text}") } else { text.into() };
    let moment = match padded.find(':') {
        Some(2) => padded.parse().and_then(next),
        _ => (text.parse::<Timestamp>()).or_else(|_| text.parse().and_then(local)).or_else(|_| {
            text.parse::<SignedDuration>().and_then(|it| now.timestamp().checked_add(it))
        }),
    };
    let moment = moment.map_err(|_| "write a time like 06:30, 2027-03-01T06:30 or 8h")?;
    if moment > now.timestamp() { Ok(moment) } else { Err("that time has passed".into()) }
}

impl Overrides {
    fn apply(self, experiment: &mut Experiment) {
        fn replace<T: PartialEq>(sweep: &mut Sweep<T>, values: impl IntoIterator<Item = T>) {
            let mut unique = Vec::new();
            values.into_iter().for_each(|it| unique.extend((!unique.contains(&it)).then_some(it)));
            if !unique.is_empty() {
                *sweep = Sweep(unique);
            }
        }
        replace(&mut experiment.data.size, self.size.into_iter().map(Size));
        replace(&mut experiment.data.block_size, self.block_size.into_iter().map(Size));
        replace(&mut experiment.workers, self.workers);
        replace(&mut experiment.workloads, self.workloads);
        replace(&mut experiment.modes, self.modes);
        replace(&mut experiment.policies, self.policies);
        replace(&mut experiment.vm_types, self.vm_types);
        experiment.tuning = self.tuning.unwrap_or(experiment.tuning);
        experiment.repeats = self.repeats.unwrap_or(experiment.repeats);
    }
}

const LARGEST_EXPERIMENT_FILE: Bytes = Bytes::mib(1);

pub fn read(file: &Path, overrides: Overrides) -> Result<Experiment> {
    let shown = file.display().to_string();
    let text = super::read_limited(file, "experiment", LARGEST_EXPERIMENT_FILE)?;
    let mut experiment = Experiment::parse(&text, &shown, |it| overrides.apply(it))?;
    experiment.jars.values_mut().for_each(|jar| jar.file = file.with_file_name("").join(&jar.file));
    Ok(experiment)
}

pub async fn bench(global: &Global, arguments: Arguments) -> Result<Output> {
    let Arguments { detach, attach, fetch, stop, until, .. } = arguments;
    let (experiment, hosts) = (read(&arguments.experiment, arguments.overrides)?, global.hosts()?);
    let Some(out) = arguments.out.filter(|_| !arguments.dry_run) else {
        let model = arguments.model.as_deref().map(super::model::read).transpose()?;
        return dry_run::describe(&hosts.testbed, &experiment, model.as_ref());
    };
    let options =
        bench::Options { owner: global.owner()?, timeout: arguments.deadline.get(), until };
    if attach || fetch || stop {
        return or_stop(collect(&hosts, &options.owner, &experiment, &out, attach, stop)).await;
    }

    forecast::disk_needed(&hosts.testbed, &experiment)?;
    if detach {
        let detached = or_stop(Detached::of(&hosts, &options.owner, &experiment.name)).await?;
        if detached.state().await? != State::Absent {
            refuse!(
                "the master host has a campaign `{}` of yours; --attach, --fetch or --stop it first",
                experiment.name
            );
        }
        detached.start(&Bundle::start_or_resume(&out, &experiment)?, &options).await?;
        let master = &hosts.testbed.master().name;
        let text = format!(
            "It runs on {master}. Repeat this command with --attach, --fetch or --stop in place of --detach."
        );
        return Output::new(&json!({"detached_on": master}), text);
    }
    let bundle = Bundle::start_or_resume(&out, &experiment)?;
    let ended = bench::run(&hosts, &bundle, &options).await;
    match (ended, write_report(&bundle)) {
        (Ok(Ending::Complete), report) => report,
        (Ok(Ending::OutOfTime), report) => {
            Ok(report?.followed_by("Time ran out. The same command resumes the campaign."))
        }
        (Err(error), Ok(report)) if !bundle.records()?.is_empty() => {
            Ok(report.failing(&format!("{error:#}"), 1))
        }
        (Err(error), _) => Err(error),
    }
}

async fn collect(
    hosts: &Hosts,
    owner: &str,
    experiment: &Experiment,
    out: &Path,
    attach: bool,
    stop: bool,
) -> Result<Output> {
    let detached = Detached::of(hosts, owner, &experiment.name).await?;
    match detached.state().await? {
        State::Absent => refuse!(
            "the master host has no campaign `{}` of {owner}'s; one that has ended goes once it is fetched",
            experiment.name
        ),
        State::Running if attach => detached.follow().await?,
        State::Running if stop => detached.stop().await?,
        _ => {}
    }
    let (state, log) = (detached.fetch(out).await?, out.join("detached.log"));
    let report = write_report(&Bundle::open(out)?)?;
    Ok(match state {
        State::Running => report.followed_by("The campaign is still running."),
        State::Failed if !stop => {
            report.failing(&format!("the campaign failed; {} says why", log.display()), 1)
        }
        _ => report.followed_by(&format!("The campaign has ended; {} has its log.", log.display())),
    })
}

#[derive(Args)]
pub struct ReportArguments {
    /// A folder that `bench` wrote
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// Another, to compare with it. The comparison is written there
    #[arg(value_name = "OTHER")]
    other: Option<PathBuf>,
}

pub fn report(ReportArguments { folder, other }: &ReportArguments) -> Result<Output> {
    let bundle = Bundle::open(folder)?;
    let Some(other) = other else { return write_report(&bundle) };
    let (json, text) = report::compare(&bundle, &Bundle::open(other)?)?;
    Output::new(&json, text)
}

fn write_report(bundle: &Bundle) -> Result<Output> {
    let (summary, text) = report::write(bundle)?;
    Output::new(&summary, text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_with_a_colon_is_one_of_the_day() {
        let of_day =
            |text| moment(text).unwrap().to_zoned_datetime(jiff::tz::TimeZone::system()).time();
        assert!(
            ["6:30", "06:30", "06:30:00"].iter().all(|it| of_day(it) == civil::time(6, 30, 0, 0))
        );
        let ahead = Timestamp::now().duration_until(moment("8h").unwrap());
        assert_eq!((ahead.as_secs_f64() / 3600.0).round(), 8.0);
        assert!(["6", "25:00", "2020-01-01T06:30", "-1h"].iter().all(|it| moment(it).is_err()));
    }
}
