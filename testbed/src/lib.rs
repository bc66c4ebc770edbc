//! The testbed file: which hosts there are, and what each may give to guests.

mod check;
mod defaults;
mod diagnostic;
mod schema;
mod units;

use std::{collections::BTreeMap, fmt, net::Ipv4Addr, path::PathBuf, str::FromStr};

pub use check::is_plain;
pub use diagnostic::{Invalid, Problem, Problems, Source};
use ipnetwork::Ipv4Network;
pub use schema::schema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toml::de::DeTable;
use units::optional_with_unit;
pub use units::{Bytes, Rate, with_unit};

/// The newest version of the file that this release reads. A file without one is version 1.
pub const FORMAT: u32 = 1;

/// The hosts on which morpho-orch runs Hadoop.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Testbed {
    /// The file's version.
    #[serde(default = "first_format")]
    pub format: u32,
    pub name: String,
    #[serde(default)]
    pub hypervisor: Hypervisor,
    /// All hosts are one machine: they share its memory, and results are labelled so.
    #[serde(default)]
    pub emulated: bool,
    /// The share of a real core that each worker vCPU may use.
    pub vcpu_quota: Option<f64>,
    /// Read in place of the user's own ssh configuration.
    pub ssh_config: Option<PathBuf>,
    /// Apache's binary tarball, for the guest image. Without it, Hadoop comes from Maven.
    pub hadoop: Option<PathBuf>,
    pub network: Network,
    #[serde(default)]
    pub cluster: ClusterDefaults,
    #[serde(default)]
    pub hdfs: Hdfs,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub vm_types: BTreeMap<String, VmType>,
    pub hosts: Vec<Host>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Hypervisor {
    #[default]
    Kvm,
    Qemu,
    Lxc,
}

/// The experiment network, which hosts and guests share.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Network {
    #[schemars(with = "String")]
    pub subnet: Ipv4Network,
    /// Each host's bridge on this network.
    #[serde(default = "default_bridge")]
    pub bridge: String,
    #[serde(default)]
    pub fabric: Fabric,
    /// The largest packet that a guest sends. By default 1500, or 1450 with VXLAN.
    pub mtu: Option<u32>,
    /// The speed of each host's link.
    pub host_link: Option<Rate>,
    /// The speed of each rack's link to the others.
    pub rack_link: Option<Rate>,
    /// Whether each rack has a switch of its own. If not, reports call racks labels.
    #[serde(default)]
    pub physical_racks: bool,
}

/// How the hosts' bridges are joined.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Fabric {
    /// Through each host's `interface`. All are on one layer-2 segment.
    #[default]
    Ethernet,
    /// By tunnels between the hosts' `underlay` addresses.
    Vxlan,
}

/// Defaults for `plan`, `up` and `run`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ClusterDefaults {
    pub workers: Option<u32>,
    pub vm_type: Option<String>,
    /// The HDFS path that workers should be near.
    pub input: Option<String>,
    /// A saved block report, in place of `input`.
    pub blocks: Option<PathBuf>,
}

/// Where the hosts' HDFS differs from what the roles set up by default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Hdfs {
    /// Jobs and transfers act as this user. By default `hadoop`.
    pub user: Option<String>,
    pub first: HdfsInstance,
    pub external: HdfsInstance,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HdfsInstance {
    pub namenode_port: Option<u16>,
    pub namenode_http_port: Option<u16>,
    pub datanode_port: Option<u16>,
    pub datanode_http_port: Option<u16>,
    pub datanode_ipc_port: Option<u16>,
    /// The file in which each DataNode records its transfers.
    pub trace_file: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct VmType {
    pub vcpus: u32,
    #[serde(with = "with_unit")]
    #[schemars(with = "Bytes")]
    pub memory: Bytes,
    pub map_slots: u32,
    pub reduce_slots: u32,
    /// The most that a guest may read and write on its scratch disk, together. Not for lxc.
    pub disk_rate: Option<Rate>,
    /// The same in requests a second.
    pub disk_iops: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Host {
    pub name: String,
    /// The ssh destination, in which `{name}` stands for the name. By default the name.
    pub ssh: Option<String>,
    pub rack: String,
    /// Its own on the experiment network, and its DataNode's.
    pub address: Ipv4Addr,
    /// Its guests' addresses, such as 10.77.1.16/28.
    #[schemars(with = "String")]
    pub guests: Ipv4Network,
    /// The network card that the roles put in its bridge.
    pub interface: Option<String>,
    /// With VXLAN, the address that it already has and that the other hosts can reach.
    pub underlay: Option<Ipv4Addr>,
    /// Up to its physical cores, each is a whole one. Above that, they are hardware threads.
    pub cores: u32,
    #[serde(with = "with_unit")]
    #[schemars(with = "Bytes")]
    pub memory: Bytes,
    pub reserve: Reserve,
    pub roles: Vec<Role>,
    /// Where images, guests' disks and HDFS lie.
    #[serde(default = "default_storage_dir")]
    pub storage_dir: String,
    /// For labs and offline plans.
    #[serde(default, with = "optional_with_unit", skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Bytes>")]
    pub disk_size: Option<Bytes>,
    /// For labs.
    pub disk_rate: Option<Rate>,
    /// Without pinning, a CPU quota caps each guest instead.
    #[serde(default = "pinned")]
    pub pin: bool,
    /// How many vCPUs may share each core that is left for guests. It needs `pin = false`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub overcommit: Option<u32>,
}

/// What a host keeps for the hypervisor and its DataNode.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Reserve {
    pub cores: u32,
    #[serde(with = "with_unit")]
    #[schemars(with = "Bytes")]
    pub memory: Bytes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    Master,
    Worker,
    Storage,
    ExternalMaster,
    ExternalStorage,
}

fn first_format() -> u32 {
    1
}

pub const DEFAULT_BRIDGE: &str = "morpho0";
pub const DEFAULT_STORAGE_DIR: &str = "/srv/morpho";
/// What VXLAN adds to each packet.
pub const VXLAN_OVERHEAD: u32 = 50;

fn default_bridge() -> String {
    DEFAULT_BRIDGE.into()
}

fn default_storage_dir() -> String {
    DEFAULT_STORAGE_DIR.into()
}

fn pinned() -> bool {
    true
}

/// The paper's two types.
const BUILT_IN_TYPES: [(&str, VmType); 2] = [
    (
        "a",
        VmType {
            vcpus: 1,
            memory: Bytes::gib(1),
            map_slots: 1,
            reduce_slots: 1,
            disk_rate: None,
            disk_iops: None,
        },
    ),
    (
        "b",
        VmType {
            vcpus: 2,
            memory: Bytes::gib(2),
            map_slots: 2,
            reduce_slots: 2,
            disk_rate: None,
            disk_iops: None,
        },
    ),
];

impl Testbed {
    /// Reads and checks a testbed file. `origin` names it in errors.
    pub fn parse(text: &str, origin: &str) -> Result<Self, Invalid> {
        let source = Source { text, origin, kind: "testbed" };
        let mut root = DeTable::parse(text).map_err(|error| source.unreadable(&error))?;
        source.check_format(root.get_ref(), FORMAT)?;
        source.report(root.get_ref(), defaults::check(root.get_ref()))?;
        defaults::apply(root.get_mut());
        let testbed = Self::deserialize(toml::Deserializer::from(root.clone()))
            .map_err(|error| source.unreadable(&error))?;
        source.report(root.get_ref(), check::all(&testbed))?;
        Ok(testbed)
    }

    pub fn to_toml(&self) -> Result<String, toml::ser::Error> {
        toml::to_string(self)
    }

    pub fn with_role(&self, role: Role) -> impl Iterator<Item = &Host> + Clone {
        self.hosts.iter().filter(move |host| host.has(role))
    }

    /// The hosts on which a guest can be.
    pub fn guest_hosts(&self) -> impl Iterator<Item = &Host> {
        self.hosts.iter().filter(|host| host.takes_guests())
    }

    pub fn master(&self) -> &Host {
        self.with_role(Role::Master).next().expect("parse refuses a testbed without a master")
    }

    pub fn host(&self, name: &str) -> Option<&Host> {
        self.hosts.iter().find(|host| host.name == name)
    }

    /// The host that has this address, or whose pool has it.
    pub fn host_at(&self, address: Ipv4Addr) -> Option<&Host> {
        self.hosts.iter().find(|host| host.address == address || host.guests.contains(address))
    }

    /// Rack names, in the order of the file.
    pub fn racks(&self) -> Vec<&str> {
        let mut racks = Vec::new();
        for host in &self.hosts {
            if !racks.contains(&host.rack.as_str()) {
                racks.push(&host.rack);
            }
        }
        racks
    }

    /// The addresses that this host's guests may take.
    pub fn pool(&self, host: &Host) -> impl Iterator<Item = Ipv4Addr> + use<> {
        let unusable = [self.network.subnet.network(), self.network.subnet.broadcast()];
        host.guests.iter().filter(move |address| !unusable.contains(address))
    }

    pub fn default_vm_type(&self) -> &str {
        self.cluster.vm_type.as_deref().unwrap_or("a")
    }

    pub fn vm_type(&self, name: &str) -> Result<VmType, String> {
        let declared = self.vm_types.iter().map(|(name, vm_type)| (name.as_str(), *vm_type));
        let known: BTreeMap<_, _> = BUILT_IN_TYPES.into_iter().chain(declared).collect();
        known.get(name).copied().ok_or_else(|| {
            let names: Vec<_> = known.into_keys().collect();
            format!("there is no VM type `{name}`; the types are {}", names.join(", "))
        })
    }
}

impl Host {
    pub fn has(&self, role: Role) -> bool {
        self.roles.contains(&role)
    }

    pub fn takes_guests(&self) -> bool {
        self.has(Role::Master) || self.has(Role::Worker)
    }

    pub fn guest_cores(&self) -> u32 {
        self.cores.saturating_sub(self.reserve.cores)
    }

    /// The most that its guests may have together.
    pub fn guest_vcpus(&self) -> u32 {
        self.guest_cores() * self.overcommit.unwrap_or(1)
    }

    pub fn ssh_destination(&self) -> String {
        self.ssh.as_deref().unwrap_or("{name}").replace("{name}", &self.name)
    }
}

impl Network {
    pub fn mtu(&self) -> u32 {
        self.mtu.unwrap_or(match self.fabric {
            Fabric::Ethernet => 1500,
            Fabric::Vxlan => 1500 - VXLAN_OVERHEAD,
        })
    }
}

impl Hdfs {
    pub fn user(&self) -> &str {
        self.user.as_deref().unwrap_or("hadoop")
    }
}

macro_rules! text_as_in_the_file {
    ($($kind:ty),*) => {$(
        impl fmt::Display for $kind {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.serialize(f)
            }
        }

        impl FromStr for $kind {
            type Err = serde::de::value::Error;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                Self::deserialize(serde::de::value::StrDeserializer::new(text))
            }
        }
    )*};
}
text_as_in_the_file!(Hypervisor, Fabric, Role);
