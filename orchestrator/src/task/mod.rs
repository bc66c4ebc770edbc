//! A command's claim on a name, and its record on the master host. A record that no command holds
//! is a leftover.

mod record;

use std::{cell::RefCell, time::Duration};

use anyhow::{Context, Result};
use itertools::Itertools;
use sha2::{Digest, Sha256};

pub use self::record::{Job, Record, Stage};
use crate::{
    hadoop::hosts::Instance,
    names::{ClusterName, HdfsPath},
    plan::paths,
    remote::{Hosts, lease::Lease, script::Script},
};

/// The lock of a command that was just killed takes a moment to end.
const WAIT: Duration = Duration::from_secs(3);

pub struct Task<'a> {
    pub hosts: &'a Hosts,
    pub name: ClusterName,
    pub lease: Lease<'a>,
    /// Until it is first updated, the master host does not have it.
    record: RefCell<Record>,
}

pub fn fingerprint(text: impl AsRef<[u8]>) -> String {
    hex::encode(&Sha256::digest(text)[..16])
}

/// The same whenever this owner has this command write `path`, so that it finds what it left.
pub fn name_for(owner: &str, command: &str, path: &HdfsPath) -> ClusterName {
    let digest = fingerprint(format!("{owner}\n{path}"));
    ClusterName::for_owner(owner, &format!("-{command}-{}", &digest[..8]))
}

impl<'a> Task<'a> {
    /// It has the record that an earlier command left, or else `fresh`.
    pub async fn take(hosts: &'a Hosts, name: &ClusterName, fresh: Record) -> Result<Self> {
        let master = hosts.testbed.master();
        let lease = Lease::take(hosts.ssh(master).await?, paths::task(master, name), WAIT).await?;
        let record = match lease.text().as_str() {
            "" => fresh,
            text => Record::read(name, text)?,
        };
        Ok(Self { hosts, name: name.clone(), lease, record: RefCell::new(record) })
    }

    pub fn record(&self) -> Record {
        self.record.borrow().clone()
    }

    pub fn is_recorded(&self) -> bool {
        !self.lease.text().is_empty()
    }

    /// We go by the change even if the host could not be told of it.
    pub async fn update(&self, change: impl FnOnce(&mut Record)) -> Result<()> {
        change(&mut self.record.borrow_mut());
        self.lease.write(serde_json::to_string(&self.record())?).await
    }

    /// Its folder for temporary files, which it may now use in `instance`.
    pub async fn work_in(&self, instance: Instance) -> Result<HdfsPath> {
        if !self.record().work_in.contains(&instance) {
            self.update(|record| record.work_in.push(instance)).await?;
        }
        Ok(self.record().work)
    }

    /// Nothing that the record names is to be finished or undone any more.
    pub async fn erase(&self) -> Result<()> {
        self.lease.write(String::new()).await
    }

    /// For a task whose cluster has been removed. The host hears of it with the next change.
    pub fn forget_cluster(&self) {
        self.record.borrow_mut().hosts.clear();
    }

    /// For a task whose record has been erased.
    pub fn start_over(&self, fresh: Record) {
        self.record.replace(fresh);
    }
}

pub struct Listed {
    pub name: ClusterName,
    /// Whether a command is at work on it.
    pub is_live: bool,
    pub record: Record,
}

impl Listed {
    /// Whether it has this name, or uses the cluster that has.
    pub fn concerns(&self, name: &ClusterName) -> bool {
        self.name == *name || self.record.on.as_ref() == Some(name)
    }
}

pub async fn list(hosts: &Hosts) -> Result<Vec<Listed>> {
    let master = hosts.testbed.master();
    let script = Script::new("listing tasks", include_str!("list.sh")).arg(paths::clusters(master));
    let read = |line: &str| {
        let (name, state, text) = line.splitn(3, ' ').collect_tuple().context("listing tasks")?;
        let name = name.parse().map_err(anyhow::Error::msg)?;
        Ok(Listed { is_live: state == "live", record: Record::read(&name, text)?, name })
    };
    hosts.ssh(master).await?.run(script).await?.lines().map(read).collect()
}
