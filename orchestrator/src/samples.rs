//! Inputs that the unit tests share.

use morpho_testbed::{Bytes, Testbed};

use crate::{
    blocks::{Block, BlockId, BlockMap, File},
    counters::Span,
    experiment::{Experiment, schedule::Case},
    host::Facts,
    names::HdfsPath,
    plan::{Mode, Request, observed::Domain},
    trial::{
        Phase, Timeline,
        record::{Outcome, Ran, Record},
    },
};

pub fn demo() -> Testbed {
    Testbed::parse(include_str!("../../testbed/demo.toml"), "demo.toml").unwrap()
}

pub fn paper() -> Testbed {
    Testbed::parse(include_str!("../../testbed/22node.toml"), "22node.toml").unwrap()
}

pub fn request(workers: u32) -> Request {
    Request { workers: Some(workers), ..Request::new("test".parse().unwrap(), "ada", Mode::Morpho) }
}

/// One file of 16 MiB blocks. Each entry is a number of blocks and the hosts that hold them.
pub fn blocks(testbed: &Testbed, groups: &[(usize, &[&str])]) -> BlockMap {
    let address = |name: &&str| testbed.host(name).unwrap().address;
    let blocks = (groups.iter().flat_map(|(count, hosts)| std::iter::repeat_n(hosts, *count)))
        .zip(0..)
        .map(|(hosts, id)| Block {
            id: BlockId(id),
            size: Bytes::mib(16),
            replicas: hosts.iter().map(address).collect(),
            readable: true,
        })
        .collect();
    let root: HdfsPath = "/in".parse().unwrap();
    let files = vec![File { path: root.clone(), striped: false, open: false, blocks }];
    BlockMap { root, files, folders: Vec::new(), chosen: Vec::new(), doubts: Vec::new() }
}

/// Someone else's.
pub fn domain(vcpus: u32, memory_gib: u64) -> Domain {
    Domain {
        name: "theirs".into(),
        vcpus,
        memory: Bytes::gib(memory_gib),
        cores: Default::default(),
        macs: Vec::new(),
        confinement: None,
        mark: None,
    }
}

/// A host of 12 cores with two threads, and 16 GiB. Each interface has a name, a kind (empty for a
/// card) and an address (or none). The first has the default route.
pub fn facts(interfaces: &[(&str, &str, &str)]) -> Facts {
    Facts::read(&printed_facts(interfaces)).unwrap()
}

pub fn printed_facts(interfaces: &[(&str, &str, &str)]) -> String {
    use serde_json::json;
    let (mut links, mut routes) =
        (Vec::new(), vec![json!({"dst": "default", "dev": interfaces[0].0})]);
    for (name, kind, address) in interfaces {
        let address = address.parse::<ipnetwork::Ipv4Network>().ok();
        let addresses =
            address.iter().map(|it| json!({"local": it.ip(), "prefixlen": it.prefix()}));
        links.push(json!({
            "ifname": name, "mtu": 1500, "flags": ["UP", "LOWER_UP"], "link_type": "ether",
            "linkinfo": {"info_kind": (!kind.is_empty()).then_some(kind)},
            "addr_info": Vec::from_iter(addresses),
        }));
        routes
            .extend(address.map(|it| json!({"dst": format!("{}/{}", it.network(), it.prefix())})));
    }
    let cpus: String = (0..24).map(|cpu| format!("cpu {cpu},{},0\n", cpu % 12)).collect();
    let root = json!({"filesystems": [
        {"target": "/", "source": "/dev/sda1", "fstype": "ext4", "avail": 1_u64 << 36, "size": 1_u64 << 37}
    ]});
    format!(
        "user ada\nkvm\n{cpus}MemTotal: 16300000\nMemAvailable: 15000000\nstorage {root}\ndisks {root}\n\
         interfaces {}\nroutes {}\nlogin \nspeed eth1 10000\n",
        json!(links),
        json!(routes)
    )
}

/// Two cases, three times.
pub fn experiment() -> Experiment {
    Experiment::parse(include_str!("../../testbed/experiments/demo.toml"), "demo.toml", |_| ())
        .unwrap()
}

/// A valid trial whose job took all of its `seconds`.
pub fn record(allocation: &str, repeat: u32, case: &Case, seconds: f64) -> Record {
    let result = serde_json::json!({
        "format": 1, "mode": case.arm.mode, "policy": case.arm.policy, "workload": case.setup.workload,
        "workers": case.setup.workers, "vm_type": "a", "hypervisor": "kvm", "emulated": false, "input": "/in",
        "output": "/out", "total_seconds": seconds, "phases": {"job": seconds, "store": 0},
    });
    let span = Span { from: 0.0, to: seconds };
    let ran = Ran {
        result: serde_json::from_value(result).unwrap(),
        timeline: Timeline { start: 0.0, phases: vec![(Phase::Job, span)], sampled: span },
        flaws: Vec::new(),
        output: None,
        counted_traffic: false,
        cpu_probe_seconds: Default::default(),
    };
    let id = format!("{allocation}-{repeat}-{}", case.arm.mode);
    Record {
        id,
        allocation: allocation.into(),
        repeat,
        case: case.clone(),
        wall_seconds: seconds,
        outcome: Outcome::Ran(Box::new(ran)),
    }
}
