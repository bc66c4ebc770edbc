//! `--rotate`: while a job runs, a worker that has read its host's blocks is replaced by one on the
//! next host that has unread ones. The image's `HeldMaps` keeps those maps for it.

use std::time::{Duration, Instant};

use anyhow::Result;
use morpho_testbed::Role;
use tokio_util::sync::CancellationToken;

use super::{Cluster, ready, roll::Roll};
use crate::{
    blocks::BlockMap,
    hadoop::hosts::location,
    local,
    placement::{HostIndex, Layout, itinerary::itinerary},
    plan::resize::Growth,
    remote::{script::Script, ssh::Listening},
    task::Task,
};

/// A hold must outlast a hand-over, during which nobody renews it.
const HOLD: Duration = ready::PATIENCE.saturating_mul(2);
/// After the last hand-over, an idle worker helps another only if that is further behind than this.
const LAST_HOLD: Duration = Duration::from_secs(10);

/// When guests came (1) and went (-1).
pub type Census = Vec<(Instant, i32)>;

pub struct Rotor<'t, 'a> {
    /// It holds the cluster's name.
    task: &'t Task<'a>,
    cluster: Cluster<'a>,
    roll: Listening<Roll>,
    /// The hosts that are still to get a worker, in order.
    awaited: Vec<HostIndex>,
    /// Sets what YARN says during this job apart from what it said before.
    token: String,
    pub census: Census,
}

impl<'t, 'a> Rotor<'t, 'a> {
    /// For a job that has not yet asked for its maps, or that is being picked up.
    pub async fn start(
        task: &'t Task<'a>,
        cluster: &Cluster<'a>,
        input: &BlockMap,
    ) -> Result<Self> {
        let (mut cluster, testbed) = (cluster.current().await, &cluster.hosts.testbed);
        cluster.plan.forget_predictions();
        let workers: Vec<_> = cluster.plan.worker_hosts(testbed).map(|(_, host)| host).collect();
        let takes_workers = |host: HostIndex| testbed.hosts[host].has(Role::Worker);
        let awaited = itinerary(&Layout::new(testbed, Some(input)), &workers, takes_workers).hosts;
        let roll = cluster.follow_roll().await?;
        let rotor =
            Self { task, cluster, roll, awaited, token: local::random_id(), census: Census::new() };
        if !rotor.awaited.is_empty() {
            rotor.hold(HOLD).await?;
        }
        Ok(rotor)
    }

    /// Returns the job's result and the rotation's. If that fails, the job goes on with the workers it has.
    pub async fn during<T>(&mut self, job: impl Future<Output = T>) -> (T, Result<()>) {
        // A hand-over is never dropped half-way.
        let ended = CancellationToken::new();
        let job = async { (job.await, ended.cancel()).0 };
        let rotate = async {
            let turned = Box::pin(self.turn_until(&ended)).await;
            turned.and(self.hold(Duration::ZERO).await)
        };
        tokio::join!(job, rotate)
    }

    /// For a cluster that stays up.
    pub async fn see_off_retired(&mut self, patience: Duration) -> Result<()> {
        self.cluster.see_off(&self.roll, patience).await
    }

    async fn turn_until(&mut self, ended: &CancellationToken) -> Result<()> {
        let mut renewed = Instant::now();
        while ended
            .run_until_cancelled(tokio::time::sleep(Duration::from_millis(100)))
            .await
            .is_some()
        {
            if !self.awaited.is_empty() && (self.hand_over().await? || renewed.elapsed() > HOLD / 8)
            {
                self.hold(if self.awaited.is_empty() { LAST_HOLD } else { HOLD }).await?;
                renewed = Instant::now();
            }
            let removed = self.cluster.remove_released(&self.roll).await?;
            self.census.extend(std::iter::repeat_n((Instant::now(), -1), removed));
        }
        Ok(())
    }

    /// Returns whether any worker was idle.
    async fn hand_over(&mut self) -> Result<bool> {
        let (roll, testbed) = (self.roll.state()?, &self.cluster.hosts.testbed);
        let mut idle = Vec::new();
        for worker in self.cluster.plan.workers() {
            if let Some(report) =
                roll.idle.get(&worker.hostname()).filter(|it| it.token == self.token)
            {
                self.awaited
                    .retain(|host| report.unread.contains(&location(&testbed.hosts[*host])));
                idle.push(worker.clone());
            }
        }
        if idle.is_empty() || self.awaited.is_empty() {
            return Ok(!idle.is_empty());
        }
        let began = Instant::now();
        let new = self
            .cluster
            .grow(self.task, Growth::Along(idle.len(), &self.awaited), &self.roll)
            .await?;
        self.census.extend(new.iter().map(|_| (began, 1)));
        self.awaited.retain(|host| new.iter().all(|it| it.host != testbed.hosts[*host].name));
        if new.len() < idle.len() {
            for host in self.awaited.drain(..) {
                tracing::warn!(
                    "{} has no room for a worker, so its blocks are read from afar",
                    testbed.hosts[host].name
                );
            }
        }
        self.cluster.retire(&idle[..new.len()]).await.map(|()| true)
    }

    /// Keeps the maps of the awaited hosts, and of those with a worker, from all other workers.
    async fn hold(&self, time: Duration) -> Result<()> {
        let (cluster, testbed) = (&self.cluster, &self.cluster.hosts.testbed);
        let served = cluster.plan.worker_hosts(testbed).map(|(_, host)| host);
        let write =
            r#"cd /run/morpho; printf '%s\n' "$@" >held-maps.new; mv held-maps.new held-maps"#;
        let script = Script::new("holding maps for their hosts", write)
            .arg(&self.token)
            .arg(time.mul_f64(cluster.plan.slowdown()).as_secs())
            .args(
                served
                    .chain(self.awaited.iter().copied())
                    .map(|host| location(&testbed.hosts[host])),
            );
        cluster.login(cluster.plan.master()).await?.run(script).await.map(drop)
    }
}
