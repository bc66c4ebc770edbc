//! A data centre of equal racks of equal hosts, as a testbed.

use std::net::Ipv4Addr;

use ipnetwork::Ipv4Network;
use morpho_testbed::{Bytes, Host, Rate, Reserve, Role, Testbed, with_unit};
use serde::Deserialize;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DataCentre {
    pub racks: u32,
    pub hosts_per_rack: u32,
    pub cores: u32,
    #[serde(with = "with_unit")]
    pub memory: Bytes,
    pub reserve: Reserve,
    pub host_link: Rate,
    pub rack_link: Rate,
    pub disk_rate: Rate,
    #[serde(with = "with_unit")]
    pub disk_size: Bytes,
}

/// The master host comes on top of the others, and fits the largest master guest.
const MASTER_ALONE: &str = r#"
name = "generated"
network.subnet = "10.0.0.0/8"

[[hosts]]
name = "master"
rack = "r1"
address = "10.255.255.1"
guests = "10.255.255.2/32"
cores = 8
memory = "8GiB"
reserve = { cores = 0, memory = "0GiB" }
roles = ["master"]
pin = false
"#;

impl DataCentre {
    pub fn testbed(&self) -> Testbed {
        let mut testbed = Testbed::parse(MASTER_ALONE, "the master host").expect("it is valid");
        (testbed.network.host_link, testbed.network.rack_link) =
            (Some(self.host_link), Some(self.rack_link));
        let master = testbed.master().clone();
        // A host's own address starts one range of this size, and its guests have the next.
        let pool = (self.cores - self.reserve.cores).next_power_of_two();
        let host = |at: u32| {
            let first = Ipv4Addr::new(10, 0, 0, 0).to_bits() + 2 * pool * (at + 1);
            Host {
                overcommit: None,
                name: format!("h{}", at + 1),
                rack: format!("r{}", at / self.hosts_per_rack + 1),
                address: first.into(),
                guests: Ipv4Network::new((first + pool).into(), 32 - pool.ilog2() as u8)
                    .expect("the prefix is at most 32"),
                cores: self.cores,
                memory: self.memory,
                reserve: self.reserve,
                roles: vec![Role::Worker, Role::Storage],
                disk_size: Some(self.disk_size),
                disk_rate: Some(self.disk_rate),
                ..master.clone()
            }
        };
        testbed.hosts.extend((0..self.racks * self.hosts_per_rack).map(host));
        testbed
    }
}
