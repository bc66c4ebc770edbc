//! The two lasting HDFS instances, which run on the physical hosts.

use std::net::SocketAddrV4;

use morpho_testbed::{Bytes, HdfsInstance, Host, Role, Testbed};
use serde::{Deserialize, Serialize};

use super::{
    Files, needs,
    settings::{self, Ports, STANDARD_PORTS, TOPOLOGY_FILE, TRACE_FILE},
};
use crate::plan::{Mode, Tuning, paths};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Instance {
    First,
    External,
}

impl Instance {
    /// Those that the testbed has, the first one first.
    pub fn all(testbed: &Testbed) -> Vec<Self> {
        let exists = |it: &Self| testbed.with_role(it.namenode_role()).next().is_some();
        [Self::First, Self::External].into_iter().filter(exists).collect()
    }

    /// The one that holds a job's input and output in this mode.
    pub fn for_mode(testbed: &Testbed, mode: Mode) -> Self {
        if mode.is_external() && Self::all(testbed).contains(&Self::External) {
            Self::External
        } else {
            Self::First
        }
    }

    fn namenode_role(self) -> Role {
        match self {
            Self::First => Role::Master,
            Self::External => Role::ExternalMaster,
        }
    }

    fn datanode_role(self) -> Role {
        match self {
            Self::First => Role::Storage,
            Self::External => Role::ExternalStorage,
        }
    }

    pub fn namenode(self, testbed: &Testbed) -> &Host {
        testbed.with_role(self.namenode_role()).next().unwrap_or_else(|| testbed.master())
    }

    pub fn datanodes(self, testbed: &Testbed) -> impl Iterator<Item = &Host> {
        testbed.with_role(self.datanode_role())
    }

    /// The daemons of this instance that run on `host`.
    pub fn daemons(self, host: &Host) -> Vec<&'static str> {
        let all = [(self.namenode_role(), "namenode"), (self.datanode_role(), "datanode")];
        all.into_iter().filter(|(role, _)| host.has(*role)).map(|(_, daemon)| daemon).collect()
    }

    fn in_file(self, testbed: &Testbed) -> &HdfsInstance {
        match self {
            Self::First => &testbed.hdfs.first,
            Self::External => &testbed.hdfs.external,
        }
    }

    pub fn ports(self, testbed: &Testbed) -> Ports {
        // The defaults differ, so that one host can serve both instances.
        let offset = if self == Self::External { 100 } else { 0 };
        let (given, usual) = (self.in_file(testbed), STANDARD_PORTS);
        Ports {
            namenode_rpc: given.namenode_port.unwrap_or(usual.namenode_rpc + offset),
            namenode_http: given.namenode_http_port.unwrap_or(usual.namenode_http + offset),
            datanode: given.datanode_port.unwrap_or(usual.datanode + offset),
            datanode_http: given.datanode_http_port.unwrap_or(usual.datanode_http + offset),
            datanode_ipc: given.datanode_ipc_port.unwrap_or(usual.datanode_ipc + offset),
        }
    }

    /// Its folder on `host`.
    pub fn folder(self, host: &Host) -> String {
        format!("{}/{self}", paths::hdfs(host))
    }

    /// The same folder, as the daemons that `LAUNCHER` starts see it.
    pub fn folder_within(self) -> String {
        format!("/scratch/{self}")
    }

    /// Where a path from the daemons' settings is on `host`. Another's daemons see the host's own paths.
    pub fn as_the_host_sees(self, host: &Host, path: &str) -> String {
        let below = path.strip_prefix(&self.folder_within());
        below.map_or(path.into(), |below| self.folder(host) + below)
    }

    pub fn trace_file(self, testbed: &Testbed, host: &Host) -> String {
        let given = self.in_file(testbed).trace_file.clone();
        given.unwrap_or_else(|| format!("{}/logs/{TRACE_FILE}", self.folder(host)))
    }

    /// The name of its launcher on a lab host's path. The roles put `morpho-` before it.
    pub fn command(self) -> &'static str {
        if self == Self::External { "hadoop-external" } else { "hadoop" }
    }

    pub fn rpc_address(self, testbed: &Testbed) -> SocketAddrV4 {
        SocketAddrV4::new(self.namenode(testbed).address, self.ports(testbed).namenode_rpc)
    }
}

/// HDFS's usual 3, or as many as the smaller instance can hold, so that all modes do equal work.
pub fn output_replication(testbed: &Testbed) -> u16 {
    let datanodes = Instance::all(testbed).into_iter().map(|it| it.datanodes(testbed).count());
    datanodes.min().unwrap_or(1).clamp(1, 3) as u16
}

pub fn location(host: &Host) -> String {
    format!("/{}/{}", host.rack, host.name)
}

/// Maps each host, and each address in its pool, to `/rack/host`. A guest then has the same
/// location as its host's DataNode, and what YARN calls a rack is a physical host.
pub fn topology(testbed: &Testbed) -> String {
    let mut table = String::new();
    for host in &testbed.hosts {
        for address in [host.address].into_iter().chain(testbed.pool(host)) {
            table += &format!("{address} {}\n", location(host));
        }
    }
    table
}

/// Lies in an instance's folder. Beside that folder it needs the link `image` and the file `hosts`.
pub const LAUNCHER: &str = include_str!("launcher.sh");
/// The folders of an instance that its daemons write in, and must own.
pub const WRITTEN_FOLDERS: [&str; 3] = ["logs", "name", "data"];

fn heap(command: &str) -> Bytes {
    Bytes::mib(match command {
        "namenode" => 1024,
        "datanode" => 256,
        _ => 512,
    })
}

/// What a host's daemons may use together, page cache included. Less than their JVMs need would
/// only have them killed.
pub fn memory_limit(testbed: &Testbed, host: &Host) -> Bytes {
    let daemons = Instance::all(testbed).into_iter().flat_map(|it| it.daemons(host));
    host.reserve.memory.max(daemons.map(|it| heap(it) + Bytes::mib(256)).sum())
}

/// The folder `conf` of `instance` on `host`.
pub fn configuration(testbed: &Testbed, instance: Instance, host: &Host) -> Files {
    let (address, ports, folder) =
        (host.address, instance.ports(testbed), instance.folder_within());
    let base = settings::hdfs(instance.namenode(testbed).address, ports, &folder)
        .overridden_by(&settings::patient_clients());
    let mut files = (needs::all(&format!("{folder}/conf")).iter())
        .fold(base, |all, need| all.overridden_by(&need.settings))
        .overridden_by(&needs::confining_policy())
        .set("dfs.replication", output_replication(testbed))
        // A DataNode that has died is otherwise offered for ten minutes, and waited on for five.
        .set("dfs.namenode.avoid.read.stale.datanode", true)
        .set("dfs.namenode.avoid.write.stale.datanode", true)
        .set("dfs.namenode.reconstruction.pending.timeout-sec", 60)
        // Hadoop's ports are unauthenticated, so they are open on the experiment network alone.
        .set("dfs.datanode.address", format!("{address}:{}", ports.datanode))
        .set("dfs.datanode.http.address", format!("{address}:{}", ports.datanode_http))
        .set("dfs.datanode.ipc.address", format!("{address}:{}", ports.datanode_ipc))
        .set("dfs.datanode.hostname", address)
        .to_files();
    let (cores, logs) = (host.reserve.cores.clamp(1, 4), format!("{folder}/logs"));
    for command in ["namenode", "datanode", "client"] {
        files.push(settings::jvm_file(command, Tuning::Fast, cores, heap(command), &logs));
    }
    files.extend(settings::common_files(testbed));
    if host.has(instance.namenode_role()) {
        files.push((TOPOLOGY_FILE.into(), topology(testbed)));
    }
    files
}
