//! Notices guests that have failed, so that nobody waits for them until a deadline.

use std::time::{Duration, Instant};

use anyhow::{Error, Result, anyhow};
use futures::future::join_all;
use itertools::Itertools;
use morpho_testbed::Host;
use tokio::time::sleep;

use super::{Cluster, roll::Roll};
use crate::{
    plan::{Guest, GuestRole},
    progress::Ticker,
    remote::{for_each, script::Script},
};

/// A guest takes a second or two under KVM, and longer beside many others on a slow disk.
const BOOT_PATIENCE: Duration = Duration::from_secs(45);

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Booting,
    /// Its init has applied the seed, and started the daemons.
    Started,
    Failed(&'static str),
}

struct Sighting<'a> {
    guest: &'a Guest,
    stage: Stage,
    /// Only the master's has entries.
    roll: Roll,
}

impl Sighting<'_> {
    fn failure(&self) -> Option<&'static str> {
        if let Stage::Failed(how) = self.stage { Some(how) } else { None }
    }
}

impl Cluster<'_> {
    /// Returns when any guest has failed, or takes too long to boot. The caller's deadline bounds it.
    pub(super) async fn watch_start(&self) -> Error {
        let (start, patience) = (Instant::now(), BOOT_PATIENCE.mul_f64(self.plan.slowdown()));
        let ticker = Ticker::new("still booting");
        loop {
            sleep(Duration::from_secs(5)).await;
            let seen = self.look().await;
            if let Some((guest, how)) = seen.iter().find_map(|it| Some((it.guest, it.failure()?))) {
                return self.blame(guest, how).await;
            }
            let booting: Vec<_> =
                seen.iter().filter(|it| it.stage == Stage::Booting).map(|it| it.guest).collect();
            match booting.first() {
                Some(guest) if start.elapsed() > patience => {
                    return self
                        .blame(guest, &format!("has not booted after {} s", patience.as_secs()))
                        .await;
                }
                Some(_) => ticker.show(|| {
                    booting.iter().map(|it| format!("{} on {}", it.label, it.host)).join(", ")
                }),
                None => {}
            }
        }
    }

    /// Returns when a job can no longer finish. YARN itself makes up for losing some workers.
    pub(super) async fn watch_job(&self) -> Error {
        let mut reported = Vec::new();
        loop {
            sleep(Duration::from_secs(10)).await;
            let cluster = self.current().await;
            let failed = cluster.failed_guests().await;
            match failed.first() {
                Some((guest, how)) if guest.role == GuestRole::Master => {
                    return self.blame(guest, how).await;
                }
                // Unless a resize has replaced them just now.
                Some((guest, how))
                    if failed.len() == cluster.plan.workers().len()
                        && cluster.plan == self.current().await.plan =>
                {
                    return self.blame(guest, how).await.context("no worker is left");
                }
                _ => {}
            }
            for (Guest { name, host, .. }, how) in failed {
                if !reported.contains(name) {
                    tracing::warn!("{name} on {host} {how}; the job goes on without it");
                    reported.push(name.clone());
                }
            }
        }
    }

    /// With how each has failed. The master comes first.
    pub(super) async fn failed_guests(&self) -> Vec<(&Guest, &'static str)> {
        let seen = self.look().await;
        let sighting = |guest: &Guest| seen.iter().find(|it| it.guest == guest);
        let failure =
            |guest: &Guest| match (sighting(guest).and_then(Sighting::failure), guest.role) {
                (None, GuestRole::Worker) => sighting(self.plan.master())?.roll.trouble(guest),
                (own, _) => own,
            };
        self.plan.vms.iter().filter_map(|guest| Some((guest, failure(guest)?))).collect()
    }

    pub(super) async fn is_whole(&self) -> Result<bool> {
        let seen = for_each(self.used_hosts(), async |host| self.look_on(host).await).await?;
        let started = seen.iter().flatten().filter(|it| it.stage == Stage::Started);
        Ok(started.count() == self.plan.vms.len())
    }

    pub(super) async fn has_master(&self) -> Result<bool> {
        let seen = self.look_on(self.hosts.testbed.master()).await?;
        Ok(seen.iter().any(|it| it.guest.role == GuestRole::Master && it.stage == Stage::Started))
    }

    pub(super) async fn blame(&self, guest: &Guest, how: &str) -> Error {
        let Guest { name, host, .. } = guest;
        match self.console(guest).await {
            Ok(console) if console.trim().is_empty() => {
                anyhow!("{name} on {host} {how}; its console is empty")
            }
            Ok(console) => {
                anyhow!("{name} on {host} {how}; its console ends:\n{}", console.trim_end())
            }
            Err(error) => anyhow!("{name} on {host} {how}; {error:#}"),
        }
    }

    /// A host that does not answer just now is no proof that its guests have failed.
    async fn look(&self) -> Vec<Sighting<'_>> {
        let answers = join_all(self.used_hosts().map(|host| self.look_on(host))).await;
        answers.into_iter().flatten().flatten().collect()
    }

    async fn look_on<'a>(&'a self, host: &'a Host) -> Result<Vec<Sighting<'a>>> {
        let guests: Vec<_> = self.plan.guests_on(&host.name).collect();
        let consoles: Vec<_> = guests.iter().map(|it| self.console_file(it)).try_collect()?;
        let read = r#"for file; do echo; sed -n 's/^morpho: \(.\)/\1/p' "$file" 2>/dev/null || true; echo "="; done"#;
        let read = Script::new("reading consoles", read).args(consoles);
        let active = self.hosts.libvirt(host).await?.active().await?;
        let reports = self.hosts.ssh(host).await?.run(read).await?;
        let describe = |(guest, reports): (&'a Guest, &str)| {
            let says = |word| reports.lines().any(|it| it.starts_with(word));
            let mut roll = Roll::default();
            reports.lines().for_each(|report| roll.read(report));
            let stage = match active.iter().find(|(name, _)| *name == guest.name) {
                None => Stage::Failed("has stopped"),
                Some((_, true)) => Stage::Failed("is paused, as when its host's disk is full"),
                _ if says("failed:") => Stage::Failed("has lost a daemon"),
                _ if says("started") => Stage::Started,
                _ => Stage::Booting,
            };
            Sighting { guest, stage, roll }
        };
        Ok(guests.into_iter().zip(reports.split("\n=\n")).map(describe).collect())
    }
}
