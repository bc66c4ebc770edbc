//! Changes the number of a cluster's workers while it is up.
//!
//! A guest that is not yet a worker, or no longer one, is in the stored plan as retiring. Whatever
//! a killed command leaves is therefore removed by the next.

use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::join_all;

use super::{
    Cluster, PLAN_FILE, REQUEST_FILE,
    claim::{Seen, as_observed, check_hosts_of, with_room},
    hosts_file,
    roll::Roll,
    seed::{AUTHORIZED_KEY, ClusterFiles, HOST_KEY, Load},
    take,
};
use crate::{
    blocks::BlockMap,
    error::{self, refuse},
    image::Image,
    interrupt::or_stop,
    names::ClusterName,
    plan::{
        Guest, GuestRole, Mode, Plan, paths,
        resize::{Growth, new_workers, surplus},
    },
    remote::{Hosts, for_each, script::Script, ssh::Listening},
    task::{Record, Task},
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

    pub(super) async fn store_plan(&self) -> Result<()> {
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
