//! The hosts, as the planner adds guests to them. It is here that requests are refused for lack of room.

use anyhow::Result;
use morpho_testbed::{Bytes, Host, Role, Testbed};
use rustc_hash::FxHashMap;

use super::{
    Guest, GuestRole, Request,
    explain::Obstacle,
    mac_for,
    observed::{Domain, Observed, ObservedHost},
    pinning::Pinned,
    room::{self, Room},
    sizing::{self, Size},
};
use crate::{
    error::{DoesNotFit, refuse},
    placement::HostIndex,
};

pub struct Site<'a> {
    testbed: &'a Testbed,
    request: &'a Request,
    observed: FxHashMap<&'a str, &'a ObservedHost>,
    rooms: Vec<Room>,
    /// Each core that a domain on any emulated host is pinned to, once for each such domain.
    pinned: Vec<u32>,
}

impl<'a> Site<'a> {
    pub fn new(testbed: &'a Testbed, observed: &'a Observed, request: &'a Request) -> Self {
        let empty = ObservedHost::default();
        let observed: FxHashMap<_, _> = observed.iter().map(|(name, it)| (&**name, it)).collect();
        let room =
            |host: &Host| Room::of(testbed, host, observed.get(&*host.name).unwrap_or(&&empty));
        let mut pinned = Vec::new();
        if testbed.emulated {
            let domains = observed.values().flat_map(|seen| &seen.domains);
            pinned.extend(domains.flat_map(|it| &it.cores));
        }
        let rooms = testbed.hosts.iter().map(room).collect();
        Self { testbed, observed, request, rooms, pinned }
    }

    pub fn add(
        &mut self,
        at: HostIndex,
        role: GuestRole,
        label: String,
        size: Size,
    ) -> Option<Guest> {
        let host = &self.testbed.hosts[at];
        if self.testbed.emulated && host.pin {
            // Core 4 of one emulated host is core 4 of them all.
            self.rooms[at]
                .cores
                .set_load(|core| self.pinned.iter().filter(|it| **it == core).count());
        }
        let (pinned, address) = self.rooms[at].take(size)?;
        let pinned = if host.pin { pinned } else { Pinned::default() };
        self.pinned.extend(&pinned.cpus);
        let quota = self.testbed.vcpu_quota.filter(|it| role == GuestRole::Worker && *it < 1.0);
        Some(Guest {
            name: format!("morpho-{}-{label}", self.request.name),
            label,
            role,
            host: host.name.clone(),
            rack: host.rack.clone(),
            address,
            mac: mac_for(address),
            vcpus: size.vcpus,
            memory: size.memory,
            scratch: size.scratch,
            cores: pinned.cpus,
            numa_node: pinned.node,
            vcpu_quota: if host.pin { quota } else { quota.or(Some(1.0)) },
            reason: None,
        })
    }

    pub fn add_master(&mut self, size: Size) -> Result<Guest, DoesNotFit> {
        let at = self.testbed.hosts.iter().take_while(|host| !host.has(Role::Master)).count();
        self.add(at, GuestRole::Master, "master".into(), size).ok_or_else(|| {
            DoesNotFit(format!(
                "the master guest does not fit, so 0 workers would:\n{}",
                self.explain(at, size)
            ))
        })
    }

    /// How many workers each host can take.
    pub fn room_for(&self, worker: Size, workers: u32) -> Result<Vec<u32>, DoesNotFit> {
        let only = self.request.only_hosts.as_ref();
        let takes_workers = |at: &HostIndex| {
            let host = &self.testbed.hosts[*at];
            host.has(Role::Worker) && only.is_none_or(|only| only.contains(&host.name))
        };
        let all = 0..self.rooms.len();
        let fits = |at: HostIndex| match (
            self.rooms[at].fits(worker),
            self.request.guests_per_host.map(|it| it.min(workers)),
        ) {
            _ if !takes_workers(&at) => 0,
            (fits, Some(group)) => {
                if fits >= group {
                    group
                } else {
                    0
                }
            }
            (fits, None) => fits,
        };
        let room: Vec<_> = all.clone().map(fits).collect();
        let total: u32 = room.iter().sum();
        if total >= workers {
            return Ok(room);
        }
        let mut lines: Vec<_> =
            all.filter(takes_workers).map(|at| self.explain(at, worker)).collect();
        if lines.is_empty() {
            lines.push("  no suitable host has the role `worker`".into());
        }
        Err(DoesNotFit(format!(
            "{workers} workers of type {}{} do not fit; {total} would:\n{}",
            self.request.vm_type,
            self.request.guests_per_host.map(|it| format!(", {it} to a host,")).unwrap_or_default(),
            lines.join("\n")
        )))
    }

    fn domains_on(&self, host: &str) -> &[Domain] {
        self.observed.get(host).map_or(&[], |seen| &seen.domains)
    }

    /// The guests on each host before any worker is added: the master, and all that were there.
    pub fn residents(&self) -> Vec<u32> {
        let count = |host: &Host| {
            self.domains_on(&host.name).len() as u32 + u32::from(host.has(Role::Master))
        };
        self.testbed.hosts.iter().map(count).collect()
    }

    /// Why a host has no worker.
    pub fn obstacle(&self, at: HostIndex, worker: Size) -> Obstacle {
        if !self.testbed.hosts[at].has(Role::Worker) {
            Obstacle::NotAWorkerHost
        } else if self.rooms[at].fits(worker) == 0 {
            Obstacle::NoRoom { lacks: self.rooms[at].shortfalls(worker) }
        } else {
            Obstacle::NotChosen { by: self.request.policy }
        }
    }

    fn explain(&self, at: HostIndex, size: Size) -> String {
        let (host, room) = (&self.testbed.hosts[at].name, &self.rooms[at]);
        let lacks = room::describe(&room.shortfalls(size));
        let mut line = format!("  {host}: fits {}, then lacks {}", room.fits(size), lacks);
        let names: Vec<_> =
            self.domains_on(host).iter().map(|domain| domain.name.as_str()).collect();
        if !names.is_empty() {
            line += &format!("; it already has {}", names.join(", "));
        }
        line
    }

    pub fn check_names_are_free(&self, vms: &[Guest]) -> Result<()> {
        for Guest { name, host, .. } in vms {
            if self
                .domains_on(host)
                .iter()
                .any(|domain| domain.name == *name && domain.mark.is_none())
            {
                refuse!("{host} has a domain named {name} that is not ours; choose another --name");
            }
        }
        Ok(())
    }

    /// Emulated hosts declare memory that they do not have: all guests draw on one machine's.
    pub fn check_shared_memory(&self, vms: &[Guest]) -> Result<(), DoesNotFit> {
        let available = self.observed.values().filter_map(|seen| seen.available_memory).min();
        let Some(available) = available.filter(|_| self.testbed.emulated) else { return Ok(()) };
        let real_use = |guest: &Guest| {
            sizing::real_use(self.testbed.hypervisor, self.request.mode, guest.role, guest.memory)
        };
        let needed: Bytes = vms.iter().map(real_use).sum();
        if needed <= available {
            return Ok(());
        }
        let master = vms.iter().filter(|it| it.role == GuestRole::Master).map(real_use).sum();
        Err(DoesNotFit(format!(
            "these guests would really use about {needed} of memory, and the machine under the \
             emulated hosts has {available} available; {} workers would fit",
            available.saturating_sub(master).0 / real_use(&vms[vms.len() - 1]).0
        )))
    }
}
