//! What a testbed file must satisfy beyond its syntax. Every problem is found in one pass.

use std::collections::{HashMap, HashSet};

use ipnetwork::Ipv4Network;

use crate::{
    BUILT_IN_TYPES, Bytes, Fabric, Host, Role, Testbed,
    diagnostic::{Problem, Problems},
};

const MOST_HOSTS: usize = 10_000;
const MOST_CORES: u32 = 4096;
const MOST_OVERCOMMIT: f64 = 64.0;
/// The NameNode's topology table has a line for each address of a pool.
const LARGEST_POOL_PREFIX: u8 = 20;

pub fn all(testbed: &Testbed) -> Vec<Problem> {
    let mut problems = Problems::default();
    if testbed.hosts.len() > MOST_HOSTS {
        let message = format!("a testbed has at most {MOST_HOSTS} hosts");
        problems.add(format!("hosts.{MOST_HOSTS}"), message, "make several of it");
        return problems.0;
    }
    check_settings(testbed, &mut problems);
    check_hdfs(testbed, &mut problems);
    check_fabric(testbed, &mut problems);
    check_vm_types(testbed, &mut problems);
    let mut names = HashSet::new();
    for (index, host) in testbed.hosts.iter().enumerate() {
        let key = |name: &str| format!("hosts.{index}.{name}");
        if !names.insert(&host.name) {
            let message = format!("two hosts are named `{}`", host.name);
            problems.add(key("name"), message, "give each host a name of its own");
        }
        check_names(host, key, &mut problems);
        check_capacity(host, key, &mut problems);
        check_addresses(host, testbed.network.subnet, key, &mut problems);
    }
    check_overlaps(&testbed.hosts, &mut problems);
    check_roles(testbed, &mut problems);
    problems.0
}

/// Such names go into paths, Hadoop's topology table and interface names unchanged.
pub fn is_plain(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.chars().all(|it| it.is_ascii_alphanumeric() || "._-".contains(it))
}

const PLAIN_NAMES: &str = "use letters, digits, `.`, `_` and `-`, starting with a letter or digit";

fn check_settings(testbed: &Testbed, problems: &mut Problems) {
    if testbed.vcpu_quota.is_some_and(|quota| !(0.01..=1.0).contains(&quota)) {
        let message = "the quota is a share of one core";
        problems.add("vcpu_quota", message, "give a number from 0.01 to 1");
    }
    if testbed.cluster.workers == Some(0) {
        problems.add("cluster.workers", "a cluster needs a worker", "give at least 1");
    }
    if testbed.cluster.input.is_some() && testbed.cluster.blocks.is_some() {
        problems.add(
            "cluster.blocks",
            "`input` and `blocks` both say where the data is",
            "keep one",
        );
    }
    if let Err(message) = testbed.vm_type(testbed.default_vm_type()) {
        problems.add(
            "cluster.vm_type",
            message,
            "name one of them, or add a [vm_types.NAME] table",
        );
    }
}

fn check_hdfs(testbed: &Testbed, problems: &mut Problems) {
    let user = testbed.hdfs.user();
    if !is_plain(user) {
        problems.add("hdfs.user", format!("`{user}` is not a usable name"), PLAIN_NAMES);
    }
    for (name, instance) in [("first", &testbed.hdfs.first), ("external", &testbed.hdfs.external)] {
        if let Some(file) = instance.trace_file.as_ref().filter(|it| !it.starts_with('/')) {
            let (message, fix) = (format!("`{file}` is not a full path"), "start it with a slash");
            problems.add(format!("hdfs.{name}.trace_file"), message, fix);
        }
    }
}

fn check_fabric(testbed: &Testbed, problems: &mut Problems) {
    let network = &testbed.network;
    let mut check_interface = |key: String, name: &str| {
        if !is_plain(name) || name.len() > 15 {
            let fix = format!("{PLAIN_NAMES}, and at most 15 of them");
            problems.add(key, format!("`{name}` cannot name an interface"), fix);
        }
    };
    check_interface("network.bridge".into(), &network.bridge);
    for (index, host) in testbed.hosts.iter().enumerate() {
        host.interface
            .iter()
            .for_each(|it| check_interface(format!("hosts.{index}.interface"), it));
    }
    if !(1280..=9216).contains(&network.mtu()) {
        problems.add("network.mtu", "no usual network has this MTU", "give 1280 to 9216");
    }
    if network.fabric != Fabric::Vxlan {
        return;
    }
    let mut taken = HashMap::new();
    for (index, Host { name, underlay, .. }) in testbed.hosts.iter().enumerate() {
        let message = match underlay.map(|it| (it, taken.insert(it, name))) {
            None => format!("VXLAN needs an `underlay` for {name}"),
            Some((address, Some(other))) => format!("{other} has the underlay {address} too"),
            Some((address, _)) if network.subnet.contains(address) => {
                format!("the tunnels would have to carry themselves: {address} is in the subnet")
            }
            Some(_) => continue,
        };
        let fix = "give the address that the host already has, outside `network.subnet`";
        problems.add(format!("hosts.{index}.underlay"), message, fix);
    }
}

fn check_vm_types(testbed: &Testbed, problems: &mut Problems) {
    for (name, vm_type) in &testbed.vm_types {
        let key = format!("vm_types.{name}");
        if BUILT_IN_TYPES.iter().any(|(built_in, _)| built_in == name) {
            problems.add(&key, format!("type `{name}` is built in"), "choose another name");
        }
        for (count_key, count) in [
            ("vcpus", vm_type.vcpus),
            ("map_slots", vm_type.map_slots),
            ("reduce_slots", vm_type.reduce_slots),
        ] {
            if !(1..=MOST_CORES).contains(&count) {
                let message = format!("type `{name}` has {count} {count_key}");
                problems.add(
                    format!("{key}.{count_key}"),
                    message,
                    format!("give 1 to {MOST_CORES}"),
                );
            }
        }
    }
}

fn check_names(host: &Host, key: impl Fn(&str) -> String, problems: &mut Problems) {
    for (name_key, name) in [("name", &host.name), ("rack", &host.rack)] {
        if !is_plain(name) {
            problems.add(key(name_key), format!("`{name}` is not a usable name"), PLAIN_NAMES);
        }
    }
    let folder = &host.storage_dir;
    if !folder.starts_with('/') || folder.trim_matches('/').is_empty() {
        let message = format!("`{folder}` is not the full path of a folder for morpho-orch");
        problems.add(key("storage_dir"), message, "write one like \"/srv/morpho\"");
    }
}

fn check_capacity(host: &Host, key: impl Fn(&str) -> String, problems: &mut Problems) {
    let Host { name, cores, memory, reserve, .. } = host;
    if !(1..=MOST_CORES).contains(cores) {
        let message = format!("{name} has {cores} cores");
        problems.add(key("cores"), message, format!("give 1 to {MOST_CORES}"));
    } else if reserve.cores > *cores {
        let message = format!("{name} reserves {} cores but has {cores}", reserve.cores);
        let fix = format!("reserve at most {cores}; guests get the cores that are left");
        problems.add(key("reserve.cores"), message, fix);
    }
    if let Some(overcommit) = host.overcommit {
        problems.within(&key("overcommit"), overcommit, [1.0, MOST_OVERCOMMIT]);
        if host.pin && overcommit > 1 {
            let message = format!("{name} pins each vCPU to a core of its own, so none can share");
            problems.add(key("overcommit"), message, "add `pin = false` to this host");
        }
    }
    if reserve.memory > *memory {
        let message = format!("{name} reserves {} of memory but has {memory}", reserve.memory);
        let fix = format!("reserve at most {memory}; guests get the memory that is left");
        problems.add(key("reserve.memory"), message, fix);
    }
    if host.disk_size.is_some_and(|size| size < Bytes::gib(1)) {
        problems.add(key("disk_size"), format!("{name}'s disk is too small"), "give at least 1GiB");
    }
}

fn check_addresses(
    host: &Host,
    subnet: Ipv4Network,
    key: impl Fn(&str) -> String,
    problems: &mut Problems,
) {
    let Host { address, guests: pool, .. } = host;
    let inside = "move it inside, or widen `network.subnet`";
    if !subnet.contains(*address) {
        problems.add(key("address"), format!("{address} is outside the subnet {subnet}"), inside);
    }
    if !pool.is_subnet_of(subnet) {
        problems.add(key("guests"), format!("{pool} is outside the subnet {subnet}"), inside);
    } else if pool.ip() != pool.network() {
        let fix = format!("the range that holds it is \"{}/{}\"", pool.network(), pool.prefix());
        problems.add(key("guests"), format!("no /{} starts at {}", pool.prefix(), pool.ip()), fix);
    } else if pool.prefix() < LARGEST_POOL_PREFIX {
        let fix = format!("use a /{LARGEST_POOL_PREFIX} or less; a /28 holds 16 guests");
        problems.add(key("guests"), format!("the pool {pool} is too large"), fix);
    }
}

fn check_overlaps(hosts: &[Host], problems: &mut Problems) {
    let mut ranges = Vec::new();
    for (index, host) in hosts.iter().enumerate() {
        ranges.push((Ipv4Network::from(host.address), index, "address"));
        ranges.push((host.guests, index, "guests"));
    }
    // Ranges nest or are apart, so in this order each need only be held against the last outer one.
    ranges.sort_by_key(|(range, index, _)| (range.network(), range.prefix(), *index));
    let describe = |(range, index, key): &(Ipv4Network, usize, &str)| match *key {
        "guests" => format!("{}'s pool {range}", hosts[*index].name),
        _ => format!("{}'s address {}", hosts[*index].name, range.ip()),
    };
    let mut outer: Option<&(Ipv4Network, usize, &str)> = None;
    for range in &ranges {
        match outer.filter(|outer| outer.0.contains(range.0.network())) {
            None => outer = Some(range),
            Some(outer) => {
                let (earlier, later) =
                    if outer.1 <= range.1 { (outer, range) } else { (range, outer) };
                problems.add(
                    format!("hosts.{}.{}", later.1, later.2),
                    format!("{} overlaps {}", describe(later), describe(earlier)),
                    "give each host an address and a pool that nothing else uses",
                );
            }
        }
    }
}

fn check_roles(testbed: &Testbed, problems: &mut Problems) {
    let mut first_with = HashMap::new();
    for (index, host) in testbed.hosts.iter().enumerate() {
        for (role, name) in [(Role::Master, "master"), (Role::ExternalMaster, "external-master")] {
            if !host.has(role) {
                continue;
            }
            let first = *first_with.entry(name).or_insert(index);
            if first != index {
                let message =
                    format!("{} already has the role `{name}`", testbed.hosts[first].name);
                problems.add(format!("hosts.{index}.roles"), message, "keep it on one host");
            }
        }
    }
    let position = |role| testbed.hosts.iter().position(|host| host.has(role));
    let mut missing = |index: usize, role: &str| {
        let fix = format!("add \"{role}\" to the roles of one host");
        problems.add(format!("hosts.{index}.roles"), format!("no host has the role `{role}`"), fix);
    };
    if position(Role::Master).is_none() {
        missing(0, "master");
    }
    match (position(Role::ExternalMaster), position(Role::ExternalStorage)) {
        (Some(index), None) => missing(index, "external-storage"),
        (None, Some(index)) => missing(index, "external-master"),
        _ => {}
    }
}
