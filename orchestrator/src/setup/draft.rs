//! Turns what was seen on machines into a testbed. Touches nothing.

use std::{collections::BTreeMap, net::Ipv4Addr, path::PathBuf};

use anyhow::Result;
use ipnetwork::Ipv4Network;
use morpho_testbed::{
    Bytes, DEFAULT_BRIDGE, FORMAT, Fabric, Host, Hypervisor, Network, Reserve, Role, Testbed,
    VXLAN_OVERHEAD,
};

use super::{addresses::Addresses, machines::Machine};
use crate::{
    error::{BadInput, refuse},
    host::{Facts, network::Interface},
    plan::sizing,
};

/// What the user chose. What they left open is worked out from the machines.
#[derive(Default)]
pub struct Wishes {
    pub name: String,
    pub hypervisor: Hypervisor,
    pub subnet: Option<Ipv4Network>,
    pub fabric: Option<Fabric>,
    pub interface: Option<String>,
    pub storage_dir: Option<String>,
    pub ssh_config: Option<PathBuf>,
}

pub struct Probed {
    pub machine: Machine,
    pub facts: Facts,
}

const SMALLEST_POOL: u32 = 16;
const LARGEST_POOL: u32 = 1024;

pub fn testbed(probed: &[Probed], wishes: &Wishes) -> Result<Testbed> {
    let mut testbed = Testbed {
        format: FORMAT,
        name: wishes.name.clone(),
        hypervisor: wishes.hypervisor,
        emulated: false,
        vcpu_quota: None,
        ssh_config: wishes.ssh_config.clone(),
        hadoop: None,
        network: network(probed, wishes)?,
        cluster: Default::default(),
        hdfs: Default::default(),
        vm_types: BTreeMap::new(),
        hosts: Vec::new(),
    };
    testbed.hosts = hosts(&testbed, probed, wishes)?;
    Ok(testbed)
}

fn network(probed: &[Probed], wishes: &Wishes) -> Result<Network> {
    let subnet = wishes.subnet.map_or_else(|| unused_subnet(probed), Ok)?;
    let bridges: Vec<_> =
        probed.iter().map(|it| it.holder_in(subnet).filter(|it| it.is_bridge())).collect();
    let bridge = bridges[0]
        .filter(|first| bridges.iter().all(|it| it.is_some_and(|it| it.name == first.name)));
    let cards: Option<Vec<_>> = probed.iter().map(|it| it.card(subnet, wishes)).collect();
    let has_ethernet =
        bridge.is_some() || cards.is_some() || wishes.interface.is_some() || probed.len() == 1;
    let fabric =
        wishes.fabric.unwrap_or(if has_ethernet { Fabric::Ethernet } else { Fabric::Vxlan });
    let mut network = Network {
        subnet,
        bridge: bridge.map_or(DEFAULT_BRIDGE, |it| &it.name).into(),
        fabric,
        mtu: None,
        host_link: None,
        rack_link: None,
        physical_racks: false,
    };
    let carriers: Vec<_> = match fabric {
        Fabric::Ethernet => cards.unwrap_or_default(),
        Fabric::Vxlan => {
            probed.iter().filter_map(|it| it.underlay(wishes)).map(|it| it.0).collect()
        }
    };
    let overhead = if fabric == Fabric::Vxlan { VXLAN_OVERHEAD } else { 0 };
    let fitting = carriers.iter().map(|card| card.mtu.saturating_sub(overhead)).min();
    network.mtu = fitting.filter(|mtu| *mtu < network.mtu());
    network.host_link = carriers
        .iter()
        .map(|card| card.speed)
        .min_by_key(|it| it.map(|it| it.bits_per_second))
        .flatten();
    Ok(network)
}

fn unused_subnet(probed: &[Probed]) -> Result<Ipv4Network> {
    let routed: Vec<_> = probed.iter().flat_map(|it| it.facts.interfaces.routed()).collect();
    let starts = (77..=99)
        .map(|it| Ipv4Addr::new(10, it, 0, 0))
        .chain((20..=30).map(|it| Ipv4Addr::new(172, it, 0, 0)));
    let mut candidates = starts.filter_map(|start| Ipv4Network::new(start, 16).ok());
    let unused = candidates.find(|candidate| !routed.iter().any(|it| it.overlaps(*candidate)));
    unused.ok_or_else(|| {
        BadInput(
            "the hosts have routes to all the usual subnets; give a free one with --subnet".into(),
        )
        .into()
    })
}

/// Entries for `probed` that fit beside the hosts that `testbed` has.
pub fn hosts(testbed: &Testbed, probed: &[Probed], wishes: &Wishes) -> Result<Vec<Host>> {
    let subnet = testbed.network.subnet;
    let mut addresses = Addresses::new(subnet);
    let in_file = testbed.hosts.iter().flat_map(|host| [host.address.into(), host.guests]);
    let on_machines =
        probed.iter().flat_map(|it| &it.facts.interfaces.all).flat_map(Interface::addresses);
    in_file.chain(on_machines.map(|it| it.ip().into())).for_each(|range| addresses.mark(range));
    let largest_pool = addresses.largest_pool(testbed.hosts.len() + probed.len()).min(LARGEST_POOL);
    let too_small = || {
        BadInput(format!(
            "{subnet} is too small for these hosts and their guests; give a larger subnet"
        ))
    };

    let mut hosts = Vec::new();
    for ((it, name), roles) in
        probed.iter().zip(names(testbed, probed)?).zip(roles(testbed, probed)?)
    {
        let Probed { machine, facts } = it;
        let (cores, memory) =
            (facts.topology.physical_cores().len() as u32, whole_gib(facts.memory));
        let reserve = reservation(cores, memory, &roles);
        let pool = (cores - reserve.cores).next_power_of_two().max(SMALLEST_POOL).min(largest_pool);
        let (interface, underlay) =
            it.uplink(&testbed.network, wishes, testbed.hosts.len() + probed.len())?;
        let rack = if machine.is_external {
            "external"
        } else {
            testbed.racks().first().copied().unwrap_or("r1")
        };
        hosts.push(Host {
            overcommit: None,
            ssh: (machine.destination != name)
                .then(|| with_placeholder(&machine.destination, &name)),
            name,
            rack: machine.rack.clone().unwrap_or(rack.into()),
            address: it
                .address_in(subnet)
                .or_else(|| addresses.for_host())
                .ok_or_else(too_small)?,
            guests: addresses.for_pool(pool).ok_or_else(too_small)?,
            interface,
            underlay,
            cores,
            memory,
            reserve,
            roles,
            storage_dir: wishes.storage_dir.clone().unwrap_or_else(|| it.storage_dir()),
            disk_size: None,
            disk_rate: None,
            pin: true,
        });
    }
    Ok(hosts)
}

/// Without their domains, unless two would then be the same.
fn names(testbed: &Testbed, probed: &[Probed]) -> Result<Vec<String>> {
    let machines = || probed.iter().map(|it| &it.machine);
    if let Some(known) = machines()
        .find(|it| testbed.hosts.iter().any(|host| host.ssh_destination() == it.destination))
    {
        refuse!("the testbed file already has {}", known.name);
    }
    let name = |machine: &Machine| {
        let short = machine.short_name();
        let is_unique = testbed.host(short).is_none()
            && machines().filter(|it| it.short_name() == short).count() == 1;
        if is_unique { short.into() } else { machine.name.clone() }
    };
    Ok(machines().map(name).collect())
}

fn with_placeholder(destination: &str, name: &str) -> String {
    let host_starts = destination.rfind('@').map_or(0, |at| at + 1);
    let (user, host) = destination.split_at(host_starts);
    host.strip_prefix(name).map_or(destination.into(), |domain| format!("{user}{{name}}{domain}"))
}

fn roles(testbed: &Testbed, probed: &[Probed]) -> Result<Vec<Vec<Role>>> {
    let machines: Vec<_> = probed.iter().map(|it| &it.machine).collect();
    let own: Vec<_> = machines.iter().filter(|it| !it.is_external).collect();
    let master = match (
        testbed.hosts.is_empty(),
        &own.iter().filter(|it| it.is_master).collect::<Vec<_>>()[..],
    ) {
        (true, []) if own.is_empty() => refuse!("all hosts are external; name at least one more"),
        (true, []) => Some(own[0]),
        (true, [master]) => Some(**master),
        (false, []) => None,
        _ => refuse!("a testbed has one master host"),
    };
    let has_external = testbed.with_role(Role::ExternalMaster).next().is_some();
    let external: Vec<_> = machines.iter().filter(|it| it.is_external).collect();
    let external_master = external.first().copied().filter(|_| !has_external);
    // A master is kept apart once enough hosts are left for three replicas.
    let roles = |machine: &&Machine| {
        if master == Some(machine) {
            [Role::Master, Role::Worker, Role::Storage][..if own.len() > 3 { 1 } else { 3 }]
                .to_vec()
        } else if external_master == Some(machine) {
            [Role::ExternalMaster, Role::ExternalStorage][..if external.len() > 3 { 1 } else { 2 }]
                .to_vec()
        } else if machine.is_external {
            vec![Role::ExternalStorage]
        } else {
            vec![Role::Worker, Role::Storage]
        }
    };
    Ok(machines.iter().map(roles).collect())
}

fn whole_gib(memory: Bytes) -> Bytes {
    Bytes::gib((memory.0 >> 30).max(1))
}

/// A quarter of the host, within limits, but never what its smallest guests need.
fn reservation(cores: u32, memory: Bytes, roles: &[Role]) -> Reserve {
    let master = roles.contains(&Role::Master).then(|| sizing::master(1));
    let worker = u32::from(roles.contains(&Role::Worker));
    if master.is_none() && worker == 0 {
        return Reserve { cores, memory };
    }
    let guest_cores = master.map_or(0, |it| it.vcpus) + worker;
    let guest_memory = master.map_or(Bytes::ZERO, |it| it.memory) + Bytes::gib(1) * worker;
    Reserve {
        cores: cores.div_ceil(4).min(4).min(cores.saturating_sub(guest_cores)),
        memory: whole_gib(memory / 4)
            .clamp(Bytes::gib(2), Bytes::gib(16))
            .min(memory.saturating_sub(guest_memory)),
    }
}

impl Probed {
    fn address_in(&self, subnet: Ipv4Network) -> Option<Ipv4Addr> {
        self.holder_in(subnet)?.addresses().map(|it| it.ip()).find(|it| subnet.contains(*it))
    }

    /// The interface that already has an address in `subnet`.
    fn holder_in(&self, subnet: Ipv4Network) -> Option<&Interface> {
        self.facts
            .interfaces
            .all
            .iter()
            .find(|it| it.addresses().any(|it| subnet.contains(it.ip())))
    }

    /// The card for the bridge: the one asked for, or one in the subnet, or the fastest that ssh does not use.
    fn card(&self, subnet: Ipv4Network, wishes: &Wishes) -> Option<&Interface> {
        let interfaces = &self.facts.interfaces;
        if let Some(name) = &wishes.interface {
            return interfaces.named(name);
        }
        let is_spare = |card: &&Interface| {
            card.is_connected_card()
                && card.master.is_none()
                && !interfaces.control().any(|it| it.name == card.name)
        };
        let speed = |card: &&Interface| card.speed.map(|it| it.bits_per_second);
        let fastest = || interfaces.all.iter().rev().filter(is_spare).max_by_key(speed);
        self.holder_in(subnet).filter(|it| !it.is_bridge()).or_else(fastest)
    }

    fn underlay(&self, wishes: &Wishes) -> Option<(&Interface, Ipv4Addr)> {
        let interfaces = &self.facts.interfaces;
        let card = wishes
            .interface
            .as_ref()
            .map_or(interfaces.control().next(), |it| interfaces.named(it))?;
        Some((card, card.addresses().next()?.ip()))
    }

    fn uplink(
        &self,
        network: &Network,
        wishes: &Wishes,
        hosts: usize,
    ) -> Result<(Option<String>, Option<Ipv4Addr>)> {
        let name = &self.machine.name;
        let others: Vec<_> = self.facts.interfaces.all.iter().map(|it| it.name.as_str()).collect();
        let choose = format!("name one of {} with --interface", others.join(", "));
        if network.fabric == Fabric::Vxlan {
            let Some((_, address)) = self.underlay(wishes) else {
                refuse!("{name} has no address for VXLAN's tunnels; {choose}");
            };
            return Ok((None, Some(address)));
        }
        let has_own_bridge = self.facts.interfaces.named(&network.bridge).is_some();
        match self.card(network.subnet, wishes) {
            _ if wishes.interface.is_none() && (has_own_bridge || hosts == 1) => Ok((None, None)),
            Some(card) => Ok((Some(card.name.clone()), None)),
            None => refuse!(
                "{name} has no such network card, or no spare one; {choose}, or use --fabric vxlan"
            ),
        }
    }

    /// The usual folder, unless another disk has far more room.
    fn storage_dir(&self) -> String {
        let is_lasting = |path: &str| {
            !["/boot", "/tmp", "/var/tmp", "/etc", "/run"].iter().any(|it| path.starts_with(it))
        };
        let roomier = (self.facts.disks.iter())
            .filter(|disk| is_lasting(&disk.mounted_on) && disk.free > self.facts.storage.free * 2)
            .max_by_key(|disk| disk.free);
        roomier.map_or(morpho_testbed::DEFAULT_STORAGE_DIR.into(), |disk| {
            format!("{}/morpho", disk.mounted_on.trim_end_matches('/'))
        })
    }
}
