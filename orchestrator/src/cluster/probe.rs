//! A cluster of guests that run no Hadoop, to see whether hosts can boot any.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use futures::future::join_all;
use morpho_testbed::Host;

use super::{Cluster, claim::claim, seed::Load};
use crate::{
    error::last_lines,
    interrupt::or_stop,
    plan::Request,
    remote::libvirt::State,
    task::Task,
    wait::{self, Seen},
};

/// A guest takes a few seconds under KVM. Where that is itself emulated, it takes minutes.
const PATIENCE: Duration = Duration::from_secs(40);
/// What a guest's init prints last.
const STARTED: &str = "morpho: started";

pub struct Booted {
    pub seconds: f64,
    /// AppArmor or SELinux, if libvirt confines the guests with either.
    pub confinement: Option<String>,
}

/// Returns how each host fared.
pub async fn boot_probes<'a>(
    task: &Task<'a>,
    request: &Request,
) -> Result<(Cluster<'a>, Vec<(&'a Host, Result<Booted>)>)> {
    let (cluster, image) = claim(task, None, request, Load::Nothing).await?;
    let boot = async |host: &'a Host| {
        let start = Instant::now();
        cluster.start_guests(host, cluster.plan.guests_on(&host.name).collect(), &image).await?;
        let confinement = or_stop(cluster.wait_for_init(host)).await?;
        Ok(Booted { seconds: start.elapsed().as_secs_f64(), confinement })
    };
    let outcomes = join_all(cluster.used_hosts().map(async |host| (host, boot(host).await))).await;
    Ok((cluster, outcomes))
}

impl Cluster<'_> {
    /// Returns the guests' confinement.
    async fn wait_for_init(&self, host: &Host) -> Result<Option<String>> {
        let (patience, mut confinement) = (PATIENCE.mul_f64(self.plan.slowdown()), None);
        for guest in self.plan.guests_on(&host.name) {
            let what = format!("a guest on {}", host.name);
            let started = wait::until(&what, patience, async || {
                let domains = self.hosts.libvirt(host).await?.list().await?;
                let listed = domains.into_iter().find(|it| it.domain.name == guest.name);
                let listed = listed.filter(|it| it.state == State::Running);
                ensure!(listed.is_some(), "it stopped");
                confinement = listed.and_then(|it| it.domain.confinement);
                let started = self.console(guest).await?.contains(STARTED);
                Ok(if started { Seen::Ready(()) } else { Seen::Not("it is booting".into()) })
            });
            if let Err(error) = started.await {
                return Err(match last_lines(&self.console(guest).await?, 8) {
                    console if console.is_empty() => anyhow!("{error:#}; its console is empty"),
                    console => anyhow!("{error:#}; its console ends:\n{console}"),
                });
            }
        }
        Ok(confinement)
    }
}
