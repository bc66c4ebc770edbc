//! Clusters on real hosts: starting, finding, reaching and removing them.

mod claim;
mod clear;
mod client;
mod down;
mod health;
mod login;
pub mod logs;
mod probe;
mod ready;
mod resize;
mod retire;
mod roll;
pub mod rotate;
mod seed;
pub mod status;
pub mod survey;
mod up;

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
pub use claim::{observed, plan_live};
pub use clear::{attend, begin, kept_for_its_output, remove, start_over, take};
pub use down::{Permissions, down};
use itertools::Itertools;
use morpho_testbed::Host;
pub use probe::{Booted, boot_probes};
pub use seed::hosts_file;
use tokio::sync::OnceCell;
pub use up::{up, up_and_leave};

use crate::{
    error::refuse,
    hadoop::settings::STANDARD_PORTS,
    names::ClusterName,
    plan::{self, Guest, Plan, paths},
    remote::{Hosts, ssh::Connection, webhdfs::NameNode},
};

/// Files in a cluster's folder on the master host.
const PLAN_FILE: &str = "plan.json";
const REQUEST_FILE: &str = "request";
const KEY_FILE: &str = "key";
const KNOWN_HOSTS_FILE: &str = "known_hosts";

pub struct Cluster<'a> {
    pub hosts: &'a Hosts,
    pub plan: Plan,
    logins: HashMap<String, OnceCell<Connection>>,
    keys: OnceCell<tempfile::TempDir>,
}

impl<'a> Cluster<'a> {
    fn new(hosts: &'a Hosts, plan: Plan) -> Self {
        let logins =
            plan.all_guests().map(|guest| (guest.label.clone(), OnceCell::new())).collect();
        Self { hosts, plan, logins, keys: OnceCell::new() }
    }

    pub async fn find(hosts: &'a Hosts, name: &ClusterName) -> Result<Self> {
        match Self::look_for(hosts, name).await? {
            Some(cluster) => Ok(cluster),
            None => refuse!(
                "there is no cluster named {name}; `morpho-orch status` lists those that are up"
            ),
        }
    }

    /// Reads a cluster's plan from the master host.
    pub async fn look_for(hosts: &'a Hosts, name: &ClusterName) -> Result<Option<Self>> {
        let text = read_from_master(hosts, name, PLAN_FILE).await?;
        if text.is_empty() {
            return Ok(None);
        }
        let plan: Plan =
            serde_json::from_str(&text).with_context(|| format!("reading {name}'s plan"))?;
        ensure!(plan.format <= plan::FORMAT, "a newer morpho-orch made {name}; upgrade this one");
        Ok(Some(Self::new(hosts, plan)))
    }

    /// With the workers that it has now, as far as the master host can say.
    async fn current(&self) -> Self {
        let found = Self::look_for(self.hosts, &self.plan.name).await;
        found.ok().flatten().unwrap_or_else(|| Self::new(self.hosts, self.plan.clone()))
    }

    /// By its label or its domain's name.
    pub fn guest(&self, name: &str) -> Result<&Guest> {
        match self.plan.all_guests().find(|guest| guest.label == name || guest.name == name) {
            Some(guest) => Ok(guest),
            None => {
                let labels: Vec<_> =
                    self.plan.all_guests().map(|guest| guest.label.as_str()).collect();
                refuse!("{} has no guest {name}; it has {}", self.plan.name, labels.join(", "))
            }
        }
    }

    fn used_hosts(&self) -> impl Iterator<Item = &'a Host> {
        self.by_host(&self.plan.vms).into_iter().map(|(host, _)| host)
    }

    /// In the order of the file.
    fn by_host<'g>(&self, guests: &'g [Guest]) -> Vec<(&'a Host, Vec<&'g Guest>)> {
        let mut groups = guests.iter().into_group_map_by(|guest| guest.host.as_str());
        let with_guests = |host: &'a Host| Some((host, groups.remove(host.name.as_str())?));
        self.hosts.testbed.hosts.iter().filter_map(with_guests).collect()
    }

    /// The NameNode in the master guest, which only `emr` mode has.
    pub async fn temporary_hdfs(&self) -> Result<NameNode> {
        let (via, master) = (self.hosts.testbed.master(), self.plan.master());
        let daemon = format!("the NameNode in {}", master.name);
        NameNode::at(self.hosts, via, master.address, STANDARD_PORTS, daemon).await
    }
}

/// A file of the cluster's folder on the master host, or nothing if there is none.
async fn read_from_master(hosts: &Hosts, name: &ClusterName, file: &str) -> Result<String> {
    let master = hosts.testbed.master();
    hosts
        .ssh(master)
        .await?
        .read_if_there(&format!("{}/{file}", paths::cluster(master, name)))
        .await
}
