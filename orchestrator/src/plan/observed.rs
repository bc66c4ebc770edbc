//! What was seen on the hosts, as far as planning needs it.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::Ipv4Addr,
};

use morpho_testbed::Bytes;

use super::{GuestRole, Mode, cpus::Topology};
use crate::names::ClusterName;

/// By host name. A host that is absent counts as empty.
pub type Observed = BTreeMap<String, ObservedHost>;

#[derive(Clone, Debug, Default)]
pub struct ObservedHost {
    pub domains: Vec<Domain>,
    pub topology: Option<Topology>,
    pub free_disk: Option<Bytes>,
    pub available_memory: Option<Bytes>,
}

/// Any domain on a host, ours or not, running or not.
#[derive(Clone, Debug, PartialEq)]
pub struct Domain {
    pub name: String,
    pub vcpus: u32,
    pub memory: Bytes,
    /// The cores that its vCPUs are kept to. Empty if they may run anywhere.
    pub cores: BTreeSet<u32>,
    pub macs: Vec<String>,
    /// The security module that confines it while it runs.
    pub confinement: Option<String>,
    pub mark: Option<Mark>,
}

/// What makes a domain ours. We remove no domain that lacks it.
#[derive(Clone, Debug, PartialEq)]
pub struct Mark {
    pub owner: String,
    pub cluster: ClusterName,
    pub mode: Mode,
    pub role: GuestRole,
    pub address: Ipv4Addr,
}

/// The hosts once some clusters have gone. How much disk and memory that frees is not known.
pub fn without(observed: &Observed, goes: impl Fn(&ClusterName) -> bool) -> Observed {
    let (mut after, mut has_changed) = (observed.clone(), false);
    for host in after.values_mut() {
        if host
            .domains
            .extract_if(.., |it| it.mark.as_ref().is_some_and(|mark| goes(&mark.cluster)))
            .count()
            > 0
        {
            (host.free_disk, has_changed) = (None, true);
        }
    }
    // Emulated hosts share theirs.
    after.values_mut().filter(|_| has_changed).for_each(|host| host.available_memory = None);
    after
}
