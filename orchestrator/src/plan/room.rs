//! What is left of a host after its reservation and its domains.

use std::{fmt, net::Ipv4Addr};

use morpho_testbed::{Bytes, Host, Testbed};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::{
    Guest, Plan, address_for,
    observed::{Observed, ObservedHost},
    pinning::{FreeCores, Pinned},
    sizing::Size,
};

#[derive(Clone)]
pub struct Room {
    pub cores: FreeCores,
    memory: Bytes,
    addresses: SmallVec<Ipv4Addr, 8>,
    disk: Option<Bytes>,
}

/// What a host lacks for one more guest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", tag = "resource")]
pub enum Shortfall {
    Cores { free: u32, needed: u32 },
    Memory { free: Bytes, needed: Bytes },
    Disk { free: Bytes, needed: Bytes },
    Addresses,
}

impl Room {
    pub fn of(testbed: &Testbed, host: &Host, seen: &ObservedHost) -> Self {
        let domains = || seen.domains.iter();
        let taken = host.reserve.memory + domains().map(|domain| domain.memory).sum();
        let mut addresses: SmallVec<_, _> = testbed.pool(host).collect();
        for in_use in domains().flat_map(|domain| &domain.macs).filter_map(|it| address_for(it)) {
            addresses.retain(|address| *address != in_use);
        }
        Self {
            addresses,
            cores: FreeCores::of(host, seen),
            memory: host.memory.saturating_sub(taken),
            disk: seen.free_disk.or(host.disk_size),
        }
    }

    pub fn fits(&self, size: Size) -> u32 {
        let by_cores = u64::from(self.cores.count() / size.vcpus);
        let by_disk = self.disk.map_or(u64::MAX, |disk| disk.0 / size.scratch.0);
        by_cores.min(self.memory.0 / size.memory.0).min(by_disk).min(self.addresses.len() as u64)
            as u32
    }

    /// Takes a guest's share, and returns its cores and address.
    pub fn take(&mut self, size: Size) -> Option<(Pinned, Ipv4Addr)> {
        if self.fits(size) == 0 {
            return None;
        }
        self.memory = self.memory.saturating_sub(size.memory);
        self.disk = self.disk.map(|disk| disk.saturating_sub(size.scratch));
        Some((self.cores.take(size), self.addresses.remove(0)))
    }

    /// What stops the guest after the last that fits.
    pub fn shortfalls(&self, size: Size) -> Vec<Shortfall> {
        let mut left = self.clone();
        while left.take(size).is_some() {}
        let (cores, memory) = (left.cores.count(), left.memory);
        let disk = left.disk.filter(|free| *free < size.scratch);
        [
            (cores < size.vcpus).then_some(Shortfall::Cores { free: cores, needed: size.vcpus }),
            (memory < size.memory)
                .then_some(Shortfall::Memory { free: memory, needed: size.memory }),
            disk.map(|free| Shortfall::Disk { free, needed: size.scratch }),
            left.addresses.is_empty().then_some(Shortfall::Addresses),
        ]
        .into_iter()
        .flatten()
        .collect()
    }
}

/// Whether each of a plan's guests would fit its host, as the hosts are now.
pub fn has_room(testbed: &Testbed, observed: &Observed, plan: &Plan) -> bool {
    let mut sizes = FxHashMap::<_, Vec<_>>::default();
    for &Guest { ref host, vcpus, memory, scratch, .. } in &plan.vms {
        sizes.entry(host).or_default().push(Size { vcpus, memory, scratch });
    }
    let empty = ObservedHost::default();
    testbed.hosts.iter().all(|host| {
        let Some(sizes) = sizes.get(&host.name) else { return true };
        let mut room = Room::of(testbed, host, observed.get(&host.name).unwrap_or(&empty));
        sizes.iter().all(|size| room.take(*size).is_some())
    })
}

impl fmt::Display for Shortfall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cores { free, needed } => write!(f, "cores ({free} free, {needed} needed)"),
            Self::Memory { free, needed } => write!(f, "memory ({free} free, {needed} needed)"),
            Self::Disk { free, needed } => write!(f, "disk ({free} free, {needed} needed)"),
            Self::Addresses => write!(f, "an address in its pool"),
        }
    }
}

pub fn describe(shortfalls: &[Shortfall]) -> String {
    shortfalls.iter().map(ToString::to_string).collect::<Vec<_>>().join(" and ")
}
