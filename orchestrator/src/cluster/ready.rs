//! Waits until every guest has joined the cluster.

use std::{collections::HashSet, time::Duration};

use anyhow::{Result, bail};

use super::{Cluster, roll::Roll};
use crate::{
    plan::{Guest, Mode},
    remote::ssh::Listening,
    wait::{self, Seen},
};

pub const PATIENCE: Duration = Duration::from_secs(120);

impl Cluster<'_> {
    pub(super) async fn wait_until_ready(&self, roll: &Listening<Roll>) -> Result<()> {
        let (master, patience) = (self.plan.master(), PATIENCE.mul_f64(self.plan.slowdown()));
        let mut missing = vec![master];
        let joined = wait::until("the guests", patience, async || {
            missing = match self.not_yet_joined(&roll.state()?.joined).await {
                Ok(missing) => missing,
                Err(error) => return Ok(Seen::Not(error.to_string())),
            };
            let labels: Vec<_> = missing.iter().map(|guest| guest.label.as_str()).collect();
            Ok(match labels.len() {
                0 => Seen::Ready(()),
                _ => Seen::Not(format!("{} not registered", labels.join(", "))),
            })
        });
        let joined = tokio::select! {
            joined = joined => joined,
            failure = self.watch_start() => return Err(failure),
        };
        match (joined, missing.first()) {
            (Err(error), Some(guest)) => {
                let console =
                    self.console(guest).await.unwrap_or_else(|error| format!("{error:#}"));
                bail!("{error:#}\nthe console of {} on {} ends:\n{console}", guest.name, guest.host)
            }
            (joined, _) => joined,
        }
    }

    async fn not_yet_joined(&self, running: &HashSet<String>) -> Result<Vec<&Guest>> {
        let mut missing: Vec<_> =
            self.plan.vms.iter().filter(|it| !running.contains(&it.hostname())).collect();
        if missing.is_empty() && self.plan.mode == Mode::Emr {
            let live = self.temporary_hdfs().await?.live_datanodes().await?;
            missing.extend(self.plan.workers().iter().filter(|it| !live.contains_key(&it.address)));
        }
        Ok(missing)
    }
}
