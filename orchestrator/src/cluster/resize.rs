//! Adds workers to a cluster that is up, and retires them once no job needs them.
//!
//! A guest that is not yet a worker, or no longer one, is in the stored plan as retiring. Whatever
//! a killed command leaves is therefore removed by the next.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use futures::future::join_all;
use itertools::Itertools;
use morpho_testbed::Host;

use super::{
    Cluster, PLAN_FILE, REQUEST_FILE,
    claim::{Seen, as_observed, check_hosts_of, with_room},
    hosts_file,
    roll::Roll,
    seed::{AUTHORIZED_KEY, ClusterFiles, HOST_KEY, Load},
    survey::survey,
    take,
};
use crate::{
    blocks::BlockMap,
    error::{self, refuse},
    hadoop::guests::{CONF, RETIRED_ADDRESSES, RETIRED_NAMES},
    image::Image,
    interrupt::or_stop,
    names::ClusterName,
    plan::{
        Guest, GuestRole, Mode, Plan, paths,
        resize::{Growth, new_workers, surplus},
    },
    remote::{Hosts, for_each, script::Script, ssh::Listening},
    task::{Record, Task},
    wait::{self, Seen as State},
};

impl<'a> Cluster<'a> {
    /// Finds the owner's cluster, and keeps other commands from changing its workers.
    pub async fn take(
        hosts: &'a Hosts,
        name: &ClusterName,
        owner: &str,
    ) -> Result<(Task<'a>, Self)> {
        let task = take(hosts, name, &Record::new(owner, "resize")).await?;
        let cluster = or_stop(Self::find(hosts, name)).await?;
        if cluster.plan.owner != owner {
            refuse!(
                "the cluster {name} belongs to {}, who alone may change it",
                cluster.plan.owner
            );
        }
        if task.is_recorded() {
            refuse!(
                "{name} is what a `{}` left; `morpho-orch status` says what to do",
                task.record().command
            );
        }
        Ok((task, cluster))
    }

    /// Workers that have failed are replaced. `patience` bounds the wait for running jobs.
    pub async fn resize(
        &mut self,
        task: &Task<'a>,
        workers: u32,
        input: Option<&BlockMap>,
        patience: Duration,
    ) -> Result<()> {
        self.plan.forget_predictions();
        let mut leaving = Vec::new();
        for (guest, how) in self.failed_guests().await {
            if guest.role == GuestRole::Master {
                return Err(self.blame(guest, how).await);
            }
            tracing::warn!("{} on {} {how}, so it goes", guest.name, guest.host);
            leaving.push(guest.clone());
        }
        let (roll, sound) = (self.follow_roll().await?, self.plan.workers().len() - leaving.len());
        self.plan.input = input.map(|it| it.root.clone());
        if let missing @ 1.. = workers.saturating_sub(sound as u32) {
            self.remove_released(&roll).await?;
            self.grow(task, Growth::ByPolicy(missing, input), &roll).await?;
        } else {
            let mut plan = self.plan.clone();
            plan.vms.retain(|it| !leaving.contains(it));
            leaving.extend(surplus(&self.hosts.testbed, &plan, input, workers));
        }
        self.retire(&leaving).await?;
        self.see_off(&roll, patience).await
    }

    /// Returns the new workers, once they have joined.
    pub(super) async fn grow(
        &mut self,
        task: &Task<'a>,
        growth: Growth<'_>,
        roll: &Listening<Roll>,
    ) -> Result<Vec<Guest>> {
        let hosts = self.hosts;
        let (authorized, host_key) =
            tokio::try_join!(self.read_seed(AUTHORIZED_KEY), self.read_seed(HOST_KEY))?;
        let mut new = Vec::new();
        let define = async |seen: &[Seen<'a>], image: &Image| {
            let planned = new_workers(&hosts.testbed, &as_observed(seen), &self.plan, growth)?;
            check_hosts_of(&planned, hosts, seen)?;
            planned.iter().for_each(|it| tracing::info!("adding {} on {}", it.label, it.host));
            if task.is_recorded() {
                task.update(|it| it.hosts.extend(planned.iter().map(|guest| guest.host.clone())))
                    .await?;
            }
            new = planned;
            self.logins.extend(new.iter().map(|it| (it.label.clone(), Default::default())));
            self.plan.retiring.extend(new.clone());
            self.store_plan().await?;
            let files = ClusterFiles::with_keys(
                &hosts.testbed,
                &self.plan,
                (&authorized, &host_key),
                Load::Hadoop,
            )?;
            self.define(&new, &files, seen, image).await?;
            Ok((self.by_host(&new).into_iter().map(|(host, _)| host).collect(), ()))
        };
        let started = match with_room(hosts, define).await {
            Ok(((), image)) => self.start_workers(&new, &image, roll).await,
            Err(error) => Err(error),
        };
        if let Err(error) = started {
            // Those that did join may have tasks by now.
            let undo = async { self.retire(&[]).await.and(self.remove_released(roll).await) };
            undo.await.map(drop).unwrap_or_else(|error| tracing::warn!("{error:#}"));
            return Err(error);
        }
        self.plan.retiring.retain(|it| !new.contains(it));
        self.plan.vms.extend(new.clone());
        self.store_plan().await.map(|()| new)
    }

    async fn read_seed(&self, file: &str) -> Result<String> {
        let master = self.hosts.testbed.master();
        let script = Script::new("reading the cluster's seed", r#"tar -xOf "$1/seed.tar" "$2""#)
            .args([&paths::cluster(master, &self.plan.name), file]);
        self.hosts.ssh(master).await?.run(script).await
    }

    async fn start_workers(
        &self,
        new: &[Guest],
        image: &Image,
        roll: &Listening<Roll>,
    ) -> Result<()> {
        let names = hosts_file(&self.hosts.testbed, Some(&self.plan));
        let introduce = async |guest: &Guest| {
            let script = Script::new(
                "naming the new workers",
                "cd /run/morpho; cat >hosts.new; mv hosts.new hosts",
            );
            self.login(guest).await?.run_with(script, names.as_bytes()).await
        };
        // A retiring worker's reducers fetch from the new ones too, but it may well have stopped.
        let retiring = self.plan.retiring.iter().filter(|it| !new.contains(it));
        let (working, _) = tokio::join!(
            join_all(self.plan.vms.iter().map(&introduce)),
            for_each(retiring, &introduce)
        );
        if working.iter().any(Result::is_err) {
            let failed = self.failed_guests().await;
            let sound = self
                .plan
                .vms
                .iter()
                .zip(working)
                .filter(|(it, _)| failed.iter().all(|(guest, _)| guest != it));
            error::all(sound.map(|(_, introduced)| introduced))?;
        }
        if self.plan.mode == Mode::Emr {
            self.tell_master("admit", new).await?;
        }
        for_each(self.by_host(new), async |(host, guests)| {
            self.start_guests(host, guests, image).await
        })
        .await?;

        let vms = [&self.plan.vms[..1], new].concat();
        or_stop(Self::new(self.hosts, Plan { vms, ..self.plan.clone() }).wait_until_ready(roll))
            .await
    }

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

    async fn tell_master(&self, order: &str, workers: &[Guest]) -> Result<()> {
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
                    true => State::Not(format!("a job still needs {}", labels.format(", "))),
                    false => State::Ready(released),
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
            let keeps_folder = plan.vms.iter().chain(&plan.retiring).any(stays);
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

    async fn store_plan(&self) -> Result<()> {
        let (master, text) =
            (self.hosts.testbed.master(), serde_json::to_string_pretty(&self.plan)?);
        // It is no longer the cluster that `up` was asked for.
        let replace = r#"cd "$1"; rm -f "$2" "$3.new"; cat >"$3.new"; [ "$(wc -c <"$3.new")" = "$4" ]; mv "$3.new" "$3""#;
        let script = Script::new("storing the cluster's plan", replace)
            .args([&paths::cluster(master, &self.plan.name), REQUEST_FILE, PLAN_FILE])
            .arg(text.len());
        let stored = self.hosts.ssh(master).await?.run_with(script, text.as_bytes()).await;
        stored.map(drop).with_context(|| format!("changing {}", self.plan.name))
    }
}
