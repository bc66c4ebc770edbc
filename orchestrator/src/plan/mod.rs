//! A cluster's plan: every decision about it, made before anything is created.

pub mod cpus;
pub mod domain;
pub mod explain;
pub mod network;
pub mod observed;
pub mod options;
pub mod paths;
mod pinning;
mod planner;
pub mod resize;
mod room;
pub mod rotation;
mod site;
pub mod sizing;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    net::Ipv4Addr,
};

use morpho_testbed::{Bytes, Hypervisor, Testbed};
pub use planner::{check_fits, plan};
pub use room::has_room;
use serde::{Deserialize, Serialize};

use self::{
    explain::{Alternative, PassedOver, Reason},
    rotation::Rotation,
};
use crate::{
    distance::ByDistance,
    names::{ClusterName, HdfsPath},
    placement::{HostIndex, predict::Cost},
};

/// The version of a stored plan, and of the marks on domains.
pub const FORMAT: u32 = 1;

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// Guests go to the data, and tasks read the nearest replica in the hosts' HDFS
    Morpho,
    /// Guests read the hosts' HDFS, but know nothing of where they or the data are
    Blind,
    /// The input is copied into a temporary HDFS in the guests, and the output is copied out
    Emr,
    /// Guests read and write the external HDFS directly, as EMR does with S3 today
    Remote,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    clap::ValueEnum,
)]
#[serde(rename_all = "kebab-case")]
pub enum Policy {
    /// Search for the hosts on which the most input is read locally
    Locality,
    /// Algorithm 2 as published: data hosts at random
    Paper,
    /// Take hosts in turn, alternating racks
    RoundRobin,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Tuning {
    /// Quick starts, short timers, and JVMs that are kept from task to task
    #[default]
    Fast,
    /// The JVM's and Hadoop's defaults, but for what fitting the guests and locality need
    Stock,
}

impl Mode {
    /// Whether its input and output are in the external HDFS, if there is one.
    pub fn is_external(self) -> bool {
        matches!(self, Self::Emr | Self::Remote)
    }

    pub fn default_policy(self) -> Policy {
        if self == Self::Morpho { Policy::Locality } else { Policy::RoundRobin }
    }

    /// Those that a comparison runs it under. Only `morpho` varies its policy.
    pub fn policies(self, compared: &[Policy]) -> Vec<Policy> {
        if self == Self::Morpho { compared.to_vec() } else { vec![self.default_policy()] }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub name: ClusterName,
    pub owner: String,
    /// By default, one for each data host.
    pub workers: Option<u32>,
    /// Packs the workers onto hosts, this many on each.
    pub guests_per_host: Option<u32>,
    pub vm_type: String,
    pub mode: Mode,
    pub policy: Policy,
    pub seed: u64,
    #[serde(default)]
    pub tuning: Tuning,
    /// Few reducers gather much data on one disk, so this bears on the scratch size.
    pub reducers: Option<u32>,
    pub scratch: Option<Bytes>,
    /// Keeps workers off all other hosts.
    pub only_hosts: Option<BTreeSet<String>>,
    pub rotate: bool,
    /// Whether to work out what the other policies and rotation would give, and which hosts
    /// were passed over.
    pub compare: bool,
    /// Hadoop's, for every job on the cluster.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub settings: BTreeMap<String, String>,
}

impl Request {
    /// With the defaults for all the rest.
    pub fn new(name: ClusterName, owner: &str, mode: Mode) -> Self {
        Self {
            name,
            owner: owner.into(),
            workers: None,
            guests_per_host: None,
            vm_type: "a".into(),
            mode,
            policy: mode.default_policy(),
            seed: 0,
            tuning: Tuning::Fast,
            reducers: None,
            scratch: None,
            only_hosts: None,
            rotate: false,
            compare: false,
            settings: BTreeMap::new(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub format: u32,
    pub name: ClusterName,
    pub owner: String,
    pub mode: Mode,
    pub policy: Policy,
    pub seed: u64,
    #[serde(default)]
    pub tuning: Tuning,
    pub hypervisor: Hypervisor,
    pub emulated: bool,
    pub vm_type: String,
    /// Of each worker, like `reduce_slots`.
    pub map_slots: u32,
    pub reduce_slots: u32,
    /// Hadoop's, for every job on it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub settings: BTreeMap<String, String>,
    /// The master comes first.
    pub vms: Vec<Guest>,
    /// Workers that are to be removed. A new one is among them too, until it has joined.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub retiring: Vec<Guest>,
    /// How many have been removed. YARN remembers them, so their names are not used again.
    #[serde(default)]
    pub retired: u32,
    /// What the workers were placed near.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input: Option<HdfsPath>,
    /// Whether a job's workers move on to other data hosts.
    #[serde(default)]
    pub rotate: bool,
    /// What that gives, or would give.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rotation: Option<Rotation>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub predicted: Option<ByDistance<f64>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<Cost>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub alternatives: Vec<Alternative>,
    /// The hosts with input and no worker, those with the most first.
    pub passed_over: Vec<PassedOver>,
    /// What the user should know about this plan.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Guest {
    /// The libvirt domain's name.
    pub name: String,
    /// Its name within the cluster: `master`, `w01` and so on.
    pub label: String,
    pub role: GuestRole,
    pub host: String,
    pub rack: String,
    pub address: Ipv4Addr,
    pub mac: String,
    pub vcpus: u32,
    pub memory: Bytes,
    pub scratch: Bytes,
    /// The host's hardware thread for each vCPU. Empty on a host that does not pin.
    pub cores: Vec<u32>,
    /// The node that has its memory and its cores, on a host with several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub numa_node: Option<u32>,
    /// The share of a core that each vCPU may use.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vcpu_quota: Option<f64>,
    /// Why a worker is on its host. Absent if there was no input to go by.
    #[serde(flatten)]
    pub reason: Option<Reason>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum GuestRole {
    Master,
    Worker,
}

impl Plan {
    pub fn master(&self) -> &Guest {
        &self.vms[0]
    }

    pub fn workers(&self) -> &[Guest] {
        &self.vms[1..]
    }

    /// With those that are retiring. The master comes first.
    pub fn all_guests(&self) -> impl DoubleEndedIterator<Item = &Guest> {
        self.vms.iter().chain(&self.retiring)
    }

    pub fn total_map_slots(&self) -> u32 {
        self.map_slots * self.workers().len() as u32
    }

    pub fn total_reduce_slots(&self) -> u32 {
        self.reduce_slots * self.workers().len() as u32
    }

    /// For a plan whose workers are about to change.
    pub fn forget_predictions(&mut self) {
        (self.predicted, self.cost, self.rotation) = (None, None, None);
        (self.alternatives, self.passed_over, self.notes) = Default::default();
        self.vms.iter_mut().for_each(|guest| guest.reason = None);
    }

    /// Each worker's host, unless that has since left the file.
    pub fn worker_hosts<'a>(
        &'a self,
        testbed: &'a Testbed,
    ) -> impl Iterator<Item = (&'a Guest, HostIndex)> {
        let position =
            |guest: &Guest| testbed.hosts.iter().position(|host| host.name == guest.host);
        self.workers().iter().filter_map(move |guest| Some((guest, position(guest)?)))
    }

    pub fn guests_on<'a>(&'a self, host: &'a str) -> impl Iterator<Item = &'a Guest> {
        self.vms.iter().filter(move |guest| guest.host == host)
    }

    /// Roughly how much slower than real hardware the guests are. Deadlines grow by this.
    pub fn slowdown(&self) -> f64 {
        self.workers()[0].slowdown(self.hypervisor)
    }
}

impl Guest {
    pub fn hostname(&self) -> String {
        format!("morpho-{}", self.label)
    }

    fn slowdown(&self, hypervisor: Hypervisor) -> f64 {
        let emulation = if hypervisor == Hypervisor::Qemu { 10.0 } else { 1.0 };
        emulation / self.vcpu_quota.unwrap_or(1.0)
    }
}

/// An address always has the same MAC, so that stale ARP entries stay true when it is reused.
pub fn mac_for(address: Ipv4Addr) -> String {
    let [a, b, c, d] = address.octets();
    format!("52:54:{a:02x}:{b:02x}:{c:02x}:{d:02x}")
}

/// The address that has this MAC, if any has.
fn address_for(mac: &str) -> Option<Ipv4Addr> {
    let mut parts = mac.strip_prefix("52:54:")?.as_bytes().chunks(3);
    let digit = |it: &u8| char::from(*it).to_digit(16);
    let mut octet =
        || parts.next().and_then(|it| Some((digit(it.first()?)? * 16 + digit(it.get(1)?)?) as u8));
    Some(Ipv4Addr::new(octet()?, octet()?, octet()?, octet()?))
}

macro_rules! display_as_serialized {
    ($($kind:ty),*) => {$(
        impl fmt::Display for $kind {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.serialize(f)
            }
        }
    )*};
}
display_as_serialized!(
    Mode,
    Policy,
    Tuning,
    GuestRole,
    crate::hadoop::hosts::Instance,
    crate::hadoop::step::Generated,
    crate::model::stage::Stage,
    crate::model::terms::Cause,
    crate::queue::wire::State,
    crate::stats::Verdict,
    crate::trial::Phase,
    crate::trial::record::FlawKind
);
