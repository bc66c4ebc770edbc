//! Starts queued jobs as the policy decides, one at a time, so that each sees the guests of the last.

use std::{
    collections::{BTreeMap, btree_map::Entry::Vacant},
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;

use super::{
    attendant,
    server::Server,
    store::{Ending, Entry},
    wire::{JobId, State},
};
use crate::{
    blocks::BlockMap,
    cluster,
    error::BadInput,
    job::Input,
    local,
    names::HdfsPath,
    plan::observed::{self, Observed},
    remote::Hosts,
    schedule::{self, Decision, Scene, Standing, WINDOW, Wait, Waiting},
};

/// Nobody tells the server when guests that are not its own go.
const LOOK_AGAIN: Duration = Duration::from_secs(10);

/// An input may be replaced, or its replicas move, while its jobs wait.
const MAP_STANDS: Duration = Duration::from_secs(300);

/// A path, and whether the external HDFS may have it.
type Source = (HdfsPath, bool);

fn source(entry: &Entry) -> Source {
    (entry.spec.job.input.clone(), entry.spec.request.mode.is_external())
}

struct Scheduler<'a> {
    server: &'a Arc<Server>,
    hosts: &'a Hosts,
    /// Of the oldest jobs, like `inputs`.
    standings: BTreeMap<JobId, Standing>,
    inputs: BTreeMap<Source, (Instant, BlockMap)>,
}

pub async fn run(server: &Arc<Server>, hosts: &Hosts) -> Result<()> {
    let running = server.store().oldest(State::Running, u32::MAX)?;
    for entry in running {
        tracing::info!("picking up job {}", entry.id);
        attendant::start(server, entry);
    }
    let (mut scheduler, mut last_trouble) = (
        Scheduler { server, hosts, standings: BTreeMap::new(), inputs: BTreeMap::new() },
        String::new(),
    );
    loop {
        let pause = scheduler.decide().await.unwrap_or_else(|error| {
            let trouble = format!("the testbed: {error:#}");
            if trouble != last_trouble {
                tracing::warn!("no job starts, for trouble with {trouble}");
            }
            let queued = server.store().oldest(State::Queued, WINDOW as u32).unwrap_or_default();
            server.live().waiting = queued.iter().map(|it| (it.id, trouble.clone())).collect();
            last_trouble = trouble;
            LOOK_AGAIN
        });
        drop(tokio::time::timeout(pause, server.changed.notified()).await);
    }
}

impl Scheduler<'_> {
    /// Returns how long its decision stands if nothing changes.
    async fn decide(&mut self) -> Result<Duration> {
        let server = self.server;
        let queued = server.store().oldest(State::Queued, WINDOW as u32)?;
        self.standings.retain(|id, _| queued.iter().any(|it| it.id == *id));
        self.inputs.retain(|input, (read, _)| {
            read.elapsed() < MAP_STANDS && queued.iter().any(|it| source(it) == *input)
        });
        if queued.is_empty() || server.live().running.values().any(|it| !it.is_settled) {
            return Ok(LOOK_AGAIN);
        }
        if server.live().running.len() >= server.options.most_running as usize {
            let reason = format!(
                "one of the {} jobs that may run at once to end",
                server.options.most_running
            );
            server.live().waiting = queued.iter().map(|it| (it.id, reason.clone())).collect();
            return Ok(LOOK_AGAIN);
        }
        for entry in &queued {
            match self.look_up(entry).await {
                Err(error) if error.is::<BadInput>() => return self.fail(entry, &error),
                found => found?,
            }
        }

        let ((observed, drained), now) = (self.observe().await?, local::now());
        let scene = Scene { testbed: &server.testbed, observed: &observed, drained: &drained, now };
        let mut window: Vec<_> = queued
            .iter()
            .zip(self.standings.values_mut())
            .map(|(entry, standing)| Waiting {
                request: &entry.spec.request,
                input: &self.inputs[&source(entry)].1,
                standing,
            })
            .collect();
        let Decision { waits, verdict } = schedule::next(&scene, server.options.rules, &mut window);
        server.live().waiting = queued
            .iter()
            .zip(&waits)
            .map(|(entry, wait)| (entry.id, describe(*wait).into()))
            .collect();

        let Some((verdict, entry)) = verdict.zip(queued.into_iter().nth(waits.len())) else {
            let ends = waits.iter().filter_map(Wait::until);
            let holds = ends.filter_map(|until| Duration::try_from_secs_f64(until - now).ok());
            return Ok(holds.fold(LOOK_AGAIN, Duration::min));
        };
        if let Err(error) = verdict {
            return self.fail(&entry, &error);
        }
        // It may have been cancelled meanwhile.
        if server.store().start(entry.id)? {
            tracing::info!("starting job {} of {}", entry.id, entry.spec.request.owner);
            attendant::start(server, entry);
        }
        Ok(Duration::ZERO)
    }

    async fn look_up(&mut self, entry: &Entry) -> Result<()> {
        self.standings
            .entry(entry.id)
            .or_insert(Standing { passed: entry.passed, held_since: None });
        if let Vacant(unknown) = self.inputs.entry(source(entry)) {
            let input =
                Input::find(self.hosts, &entry.spec.job.input, entry.spec.request.mode).await?;
            unknown.insert((Instant::now(), input.blocks));
        }
        Ok(())
    }

    fn fail(&self, entry: &Entry, error: &anyhow::Error) -> Result<Duration> {
        let is_queued =
            self.server.store().get(entry.id)?.is_some_and(|it| it.state == State::Queued);
        if is_queued {
            self.server.finish(entry, &Ending::Failed(format!("{error:#}")))?;
        }
        Ok(Duration::ZERO)
    }

    /// The hosts as they are, and as they will be without the running jobs.
    async fn observe(&self) -> Result<(Observed, Observed)> {
        // Before the hosts are asked, or the guests of a job that ends meanwhile would seem foreign.
        let running = self.server.store().oldest(State::Running, u32::MAX)?;
        let observed = cluster::observed(self.hosts).await?;
        let drained = observed::without(&observed, |cluster| {
            running.iter().any(|it| it.spec.request.name == *cluster)
        });
        Ok((observed, drained))
    }
}

fn describe(wait: Wait) -> &'static str {
    match wait {
        Wait::Room => "room",
        Wait::Data { .. } => "the hosts that hold its data",
        Wait::Turn => "an earlier job to find room",
    }
}
