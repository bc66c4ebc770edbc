//! A campaign: an experiment's trials, run one after another into a bundle.

mod allocation;
mod datasets;
pub mod detach;
pub mod forecast;
mod pending;
mod prepare;
mod probe;
mod trial;
pub mod tune;
mod verify;
mod watch;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use self::datasets::Datasets;
use crate::{
    bundle::Bundle,
    cluster::{self, Permissions},
    data::Hdfs,
    experiment::schedule::Case,
    hadoop::hosts::Instance,
    interrupt::{self, or_stop},
    names::{ClusterName, HdfsPath},
    plan::paths,
    remote::{Hosts, lease::Lease},
    trial::record::{Outcome, Record},
};

/// So many failures in a row are no trial's own fault.
const MOST_FAILURES: usize = 3;
/// What removing a cluster and writing the report may take.
const WINDING_DOWN: SignedDuration = SignedDuration::from_secs(30);

pub struct Options {
    pub owner: String,
    /// For each job and each copy.
    pub timeout: Duration,
    pub until: Option<Timestamp>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Ending {
    Complete,
    OutOfTime,
}

struct Campaign<'a> {
    hosts: &'a Hosts,
    bundle: &'a Bundle,
    options: &'a Options,
    allocation: String,
    /// Of every trial, so that what a killed campaign left can be found again.
    cluster: ClusterName,
    output: HdfsPath,
}

pub async fn run(hosts: &Hosts, bundle: &Bundle, options: &Options) -> Result<Ending> {
    let master = hosts.testbed.master();
    let lock = async {
        let file = format!("{}/.bench-{}.lock", paths::clusters(master), bundle.id);
        let lock = Lease::take(hosts.ssh(master).await?, file, Duration::from_secs(5)).await;
        lock.context("making sure that the campaign is not running elsewhere")
    };
    or_stop(lock).await?.during(Box::pin(run_alone(hosts, bundle, options))).await
}

async fn run_alone(hosts: &Hosts, bundle: &Bundle, options: &Options) -> Result<Ending> {
    let allocation = or_stop(allocation::identify(hosts, bundle.experiment.tuning)).await?;
    bundle.add_allocation(&allocation)?;
    let campaign = Campaign {
        hosts,
        bundle,
        options,
        allocation: allocation.id,
        cluster: ClusterName::for_owner(&options.owner, &format!("-bench-{}", bundle.id)),
        output: datasets::folder(&options.owner).join(&format!("output-{}", bundle.id)),
    };

    let stop_at = options.until.map(|until| until.saturating_sub(WINDING_DOWN)).transpose()?;
    let alarm = stop_at.map(|at| {
        let wait = Timestamp::now().duration_until(at).try_into().unwrap_or_default();
        tokio::spawn(async move {
            tokio::time::sleep(wait).await;
            tracing::info!("time is up: stopping");
            interrupt::request();
        })
    });
    let ended = campaign.run_trials(stop_at).await;
    campaign.clear_up().await.unwrap_or_else(|error| tracing::warn!("{error:#}"));
    match ended {
        Err(_) if alarm.is_some_and(|it| it.is_finished()) => Ok(Ending::OutOfTime),
        ended => ended,
    }
}

impl Campaign<'_> {
    async fn run_trials(&self, stop_at: Option<Timestamp>) -> Result<Ending> {
        let (experiment, mut records) = (&self.bundle.experiment, self.bundle.records()?);
        let pending = pending::trials(experiment, &records, &self.allocation);
        self.clear_up().await?;
        probe::run(self).await?;
        let datasets = Datasets::prepare(self, pending.iter().map(|(_, case)| case)).await?;

        let (all, mut failures) = (experiment.cases().len() * experiment.repeats as usize, 0);
        for (at, (repeat, case)) in pending.iter().enumerate() {
            let is_same = |it: &(u32, Case)| it.0 == *repeat && it.1.setup == case.setup;
            let starts_setup = at == 0 || !is_same(&pending[at - 1]);
            let arms = pending[at..].iter().take_while(|it| is_same(it));
            let needed = pending::estimate(&records, &self.allocation, arms.map(|it| &it.1));
            let left = stop_at.map(|at| Timestamp::now().duration_until(at).as_secs_f64());
            if starts_setup && needed.zip(left).is_some_and(|(needed, left)| needed > left) {
                tracing::info!(
                    "the next set-up's arms would not end in time, so they are not begun"
                );
                return Ok(Ending::OutOfTime);
            }
            let remaining =
                pending::estimate(&records, &self.allocation, pending[at..].iter().map(|it| &it.1));
            tracing::info!(
                "trial {} of {all}, repeat {repeat}: {}, {}{}",
                all - pending.len() + at + 1,
                case.arm,
                case.setup.choices().join(", "),
                remaining.map(|it| format!("; about {} left", in_words(it))).unwrap_or_default()
            );

            let record = self.attempt(*repeat, case, &datasets).await?;
            self.bundle.add_record(&record)?;
            failures = if record.ran().is_some() { 0 } else { failures + 1 };
            records.push(record);
            if failures == MOST_FAILURES {
                bail!(
                    "{MOST_FAILURES} trials in a row failed; `morpho-orch check` may say why, and the same command resumes"
                );
            }
        }
        Ok(Ending::Complete)
    }

    /// Fails only if the campaign must stop. A trial's own failure is its record.
    async fn attempt(&self, repeat: u32, case: &Case, datasets: &Datasets) -> Result<Record> {
        let (id, started) =
            (Timestamp::now().strftime("%Y%m%d-%H%M%S%.3f").to_string(), Instant::now());
        let outcome = match trial::run(self, &id, repeat, case, datasets).await {
            // Its checks may have been cut short too.
            _ if interrupt::is_requested() => {
                bail!("interrupted; the same command resumes the campaign")
            }
            Ok(ran) => {
                let flaws: Vec<_> =
                    ran.flaws.iter().map(|it| format!("{} ({})", it.kind, it.detail)).collect();
                let verdict = if flaws.is_empty() {
                    "valid".into()
                } else {
                    format!("invalid: {}", flaws.join("; "))
                };
                tracing::info!("it took {:.1} s, and is {verdict}", ran.result.total_seconds);
                Outcome::Ran(Box::new(ran))
            }
            Err(error) => {
                tracing::warn!("the trial failed: {error:#}");
                self.clear_up().await.unwrap_or_else(|error| tracing::warn!("{error:#}"));
                Outcome::Failed(format!("{error:#}"))
            }
        };
        let (allocation, wall_seconds) = (self.allocation.clone(), started.elapsed().as_secs_f64());
        Ok(Record { id, allocation, repeat, case: case.clone(), wall_seconds, outcome })
    }

    /// Removes the campaign's cluster and output, which only it has the names of.
    async fn clear_up(&self) -> Result<()> {
        let may =
            Permissions { owner: &self.options.owner, any_owner: false, discard_output: true };
        cluster::down(self.hosts, &self.cluster, &may).await?;
        for instance in Instance::all(&self.hosts.testbed) {
            Hdfs::open(self.hosts, instance).await?.namenode.delete(&self.output).await?;
        }
        Ok(())
    }
}

fn in_words(seconds: f64) -> String {
    match (seconds / 60.0).ceil() as u64 {
        minutes @ ..120 => format!("{minutes} min"),
        minutes => format!("{} h {} min", minutes / 60, minutes % 60),
    }
}
