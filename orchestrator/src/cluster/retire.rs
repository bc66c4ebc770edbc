//! Takes workers out of a cluster that is up, and removes them once no job needs them.

use std::time::Duration;

use anyhow::{Result, anyhow};
use itertools::Itertools;
use morpho_testbed::Host;

use super::{Cluster, roll::Roll, survey::survey};
use crate::{
    hadoop::guests::{CONF, RETIRED_ADDRESSES, RETIRED_NAMES},
    interrupt::or_stop,
    plan::{Guest, Mode, paths},
    remote::{for_each, script::Script, ssh::Listening},
    wait::{self, Seen},
};

impl Cluster<'_> {
    /// These workers, and those that were retiring already, get no more tasks.
    pub(super) async fn retire(&mut self, workers: &[Guest]) -> Result<()> {
        workers.iter().for_each(|it| tracing::info!("retiring {} on {}", it.label, it.host));
        self.plan.vms.retain(|it| !workers.contains(it));
        self.plan.retiring.extend_from_slice(workers);
        if self.plan.retiring.is_empty() {
            return Ok(());
        }
        self.store_plan().await?;
        self.tell_master("retire", &self.plan.retiring).await
    }

    /// `order` is `retire` or `admit`.
    pub(super) async fn tell_master(&self, order: &str, workers: &[Guest]) -> Result<()> {
        let addresses =
            (self.plan.mode == Mode::Emr).then(|| format!("{CONF}/{RETIRED_ADDRESSES}"));
        let script = Script::new("telling the master of its workers", include_str!("members.sh"))
            .args([order, &format!("{CONF}/{RETIRED_NAMES}"), &addresses.unwrap_or_default()])
            .args(workers.iter().flat_map(|it| [it.hostname(), it.address.to_string()]))
            .within(Duration::from_secs(120).mul_f64(self.plan.slowdown()));
        self.login(self.plan.master()).await?.run(script).await.map(drop)
    }

    /// Removes each retiring guest as soon as nothing needs it.
    pub(super) async fn see_off(
        &mut self,
        roll: &Listening<Roll>,
        patience: Duration,
    ) -> Result<()> {
        let name = self.plan.name.clone();
        while !self.plan.retiring.is_empty() {
            let released = wait::until("retiring workers", patience, async || {
                let (released, labels) =
                    (self.released(roll).await?, self.plan.retiring.iter().map(|it| &it.label));
                Ok(match released.is_empty() {
                    true => Seen::Not(format!("a job still needs {}", labels.format(", "))),
                    false => Seen::Ready(released),
                })
            });
            let released = or_stop(released).await.map_err(|error| {
                anyhow!(
                    "{error:#}\nthey get no new tasks, and the next `resize` of {name} removes them"
                )
            })?;
            self.remove_guests(&released).await?;
        }
        Ok(())
    }

    /// Returns how many it has removed.
    pub(super) async fn remove_released(&mut self, roll: &Listening<Roll>) -> Result<usize> {
        let released = self.released(roll).await?;
        if !released.is_empty() {
            self.remove_guests(&released).await?;
        }
        Ok(released.len())
    }

    async fn released(&self, roll: &Listening<Roll>) -> Result<Vec<Guest>> {
        let roll = roll.state()?;
        let mut released: Vec<_> =
            self.plan.retiring.iter().filter(|it| !roll.needs(it)).cloned().collect();
        if self.plan.mode == Mode::Emr && !released.is_empty() {
            let holders = self.temporary_hdfs().await?.needed_datanodes().await?;
            released.retain(|it| !holders.contains(&it.address));
        }
        Ok(released)
    }

    async fn remove_guests(&mut self, guests: &[Guest]) -> Result<()> {
        let (hosts, plan) = (self.hosts, &self.plan);
        let remove_on = async |(host, going): (&Host, Vec<&Guest>)| {
            let survey = survey(hosts, host).await?;
            for listed in survey
                .domains_of(&plan.name)
                .filter(|it| going.iter().any(|guest| guest.name == it.domain.name))
            {
                tracing::info!("removing {}", listed.domain.name);
                hosts.libvirt(host).await?.remove(listed.driver, &listed.domain.name).await?;
            }
            let stays = |it: &Guest| it.host == host.name && !guests.contains(it);
            let keeps_folder = plan.all_guests().any(stays);
            let script = Script::new("removing workers' files", include_str!("release.sh"))
                .arg(paths::cluster(host, &plan.name))
                .args(going.iter().filter(|_| keeps_folder).map(|it| &it.label));
            hosts.ssh(host).await?.run(script).await
        };
        for_each(self.by_host(guests), remove_on).await?;
        self.plan.retiring.retain(|it| !guests.contains(it));
        self.plan.retired += guests.len() as u32;
        guests.iter().for_each(|it| drop(self.logins.remove(&it.label)));
        self.store_plan().await
    }
}
