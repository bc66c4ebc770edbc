//! A host's interfaces and routes, as `ip -json` reports them.

use std::net::{IpAddr, Ipv4Addr};

use anyhow::{Context, Result};
use ipnetwork::Ipv4Network;
use morpho_testbed::Rate;
use serde::Deserialize;

use super::Lines;

#[derive(Clone, Debug)]
pub struct Interfaces {
    pub all: Vec<Interface>,
    routes: Vec<Route>,
    /// The host's end of our ssh connection.
    login: Option<IpAddr>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Interface {
    #[serde(rename = "ifname")]
    pub name: String,
    pub mtu: u32,
    /// The bridge or bond that it is in.
    pub master: Option<String>,
    #[serde(skip)]
    pub speed: Option<Rate>,
    flags: Vec<String>,
    link_type: Option<String>,
    #[serde(default)]
    linkinfo: LinkInfo,
    #[serde(default)]
    addr_info: Vec<Address>,
}

#[derive(Clone, Debug, Default, Deserialize)]
struct LinkInfo {
    info_kind: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
struct Address {
    local: IpAddr,
    prefixlen: u8,
}

#[derive(Clone, Debug, Deserialize)]
struct Route {
    dst: String,
    dev: Option<String>,
}

impl Interface {
    pub fn is_bridge(&self) -> bool {
        self.linkinfo.info_kind.as_deref() == Some("bridge")
    }

    pub fn is_up(&self) -> bool {
        self.flags.iter().any(|it| it == "UP")
    }

    /// Whether it is Ethernet with a live cable, and so could carry a bridge's traffic.
    pub fn is_connected_card(&self) -> bool {
        let kind = self.linkinfo.info_kind.as_deref();
        self.link_type.as_deref() == Some("ether")
            && matches!(kind, None | Some("vlan" | "bond" | "veth"))
            && self.flags.iter().any(|it| it == "LOWER_UP")
    }

    /// Each IPv4 address, with the length of its network's prefix.
    pub fn addresses(&self) -> impl Iterator<Item = Ipv4Network> {
        self.addr_info.iter().filter_map(|it| match it.local {
            IpAddr::V4(address) => Ipv4Network::new(address, it.prefixlen).ok(),
            IpAddr::V6(_) => None,
        })
    }
}

impl Interfaces {
    pub(super) fn read(lines: &Lines) -> Result<Self> {
        let unreadable = "reading `ip -json`, which is in the package iproute2";
        let mut all: Vec<Interface> =
            serde_json::from_str(lines.one("interfaces ")?).context(unreadable)?;
        for (name, megabits) in lines.all("speed ").filter_map(|it| it.split_once(' ')) {
            let speed = megabits.parse::<u64>().ok().filter(|it| *it > 0);
            for card in all.iter_mut().filter(|it| it.name == name) {
                card.speed = speed.map(|it| Rate { bits_per_second: it * 1_000_000 });
            }
        }
        Ok(Self {
            all,
            routes: serde_json::from_str(lines.one("routes ")?).context(unreadable)?,
            login: lines.one("login ")?.split(' ').nth(2).and_then(|it| it.parse().ok()),
        })
    }

    pub fn named(&self, name: &str) -> Option<&Interface> {
        self.all.iter().find(|it| it.name == name)
    }

    /// Without those of guests, which libvirt names.
    pub fn ports_of(&self, bridge: &str) -> Vec<String> {
        let ports = self.all.iter().filter(|it| it.master.as_deref() == Some(bridge));
        ports.map(|it| it.name.clone()).filter(|name| !name.starts_with("vnet")).collect()
    }

    pub fn holding(&self, address: Ipv4Addr) -> Option<&Interface> {
        self.all.iter().find(|it| it.addresses().any(|it| it.ip() == address))
    }

    /// The interface that ssh came in on, and then those with a default route.
    pub fn control(&self) -> impl Iterator<Item = &Interface> {
        let ssh = |it: &&Interface| it.addr_info.iter().any(|it| Some(it.local) == self.login);
        let default = self.routes.iter().filter(|route| route.dst == "default");
        (self.all.iter().filter(ssh).filter(|it| it.link_type.as_deref() != Some("loopback")))
            .chain(default.filter_map(|route| self.named(route.dev.as_ref()?)))
    }

    /// The networks that the host already reaches, apart from its default route.
    pub fn routed(&self) -> impl Iterator<Item = Ipv4Network> {
        self.routes.iter().filter_map(|route| route.dst.parse().ok())
    }
}
