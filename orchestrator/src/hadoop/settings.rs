//! Hadoop's properties, and the settings that hosts and guests have in common.

use std::{fmt::Display, net::Ipv4Addr};

use morpho_testbed::{Bytes, Testbed};
use serde::{Deserialize, Serialize};

use super::Files;
use crate::{plan::Tuning, xml::element};

/// The blocks that a DataNode copies to others at one time.
pub const REPLICATIONS_PER_NODE: usize = 16;
/// Properties in the order in which they were set, because Hadoop lets the last alias win.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Settings(Vec<(String, String)>);

/// A property must be in the file that is read after its default. The first match counts.
const FILE_BY_PREFIX: [(&str, &str); 6] = [
    ("yarn.scheduler.capacity.", "capacity-scheduler.xml"),
    ("yarn.app.mapreduce.", "mapred-site.xml"),
    ("mapred", "mapred-site.xml"),
    ("yarn.", "yarn-site.xml"),
    ("dfs.", "hdfs-site.xml"),
    ("", "core-site.xml"),
];

pub fn file_of(key: &str) -> &'static str {
    let file = FILE_BY_PREFIX.iter().find(|(prefix, _)| key.starts_with(prefix));
    file.expect("the last prefix matches every key").1
}

impl Settings {
    pub fn set(mut self, key: &str, value: impl Display) -> Self {
        self.0.retain(|(old, _)| old != key);
        self.0.push((key.into(), value.to_string()));
        self
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.iter().find(|(it, _)| it == key).map(|(_, value)| value.as_str())
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }

    pub fn overridden_by(self, other: &Self) -> Self {
        other.0.iter().fold(self, |settings, (key, value)| settings.set(key, value))
    }

    pub fn to_files(&self) -> Files {
        let mut names = FILE_BY_PREFIX.map(|(_, name)| name).to_vec();
        names.dedup();
        let file = |name: &str| {
            let properties = self.0.iter().filter(|(key, _)| file_of(key) == name);
            let properties = properties.map(|(key, value)| {
                element("property")
                    .children([element("name").text(key), element("value").text(value)])
            });
            (name.into(), element("configuration").children(properties).to_string())
        };
        names.into_iter().map(file).collect()
    }
}

impl<K: AsRef<str>, V: Display> FromIterator<(K, V)> for Settings {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        pairs.into_iter().fold(Self::default(), |all, (key, value)| all.set(key.as_ref(), value))
    }
}

#[derive(Clone, Copy)]
pub struct Ports {
    pub namenode_rpc: u16,
    pub namenode_http: u16,
    pub datanode: u16,
    pub datanode_http: u16,
    pub datanode_ipc: u16,
}

impl Ports {
    pub fn all(self) -> [u16; 5] {
        [
            self.namenode_rpc,
            self.namenode_http,
            self.datanode,
            self.datanode_http,
            self.datanode_ipc,
        ]
    }
}

/// Hadoop's own defaults.
pub const STANDARD_PORTS: Ports = Ports {
    namenode_rpc: 8020,
    namenode_http: 9870,
    datanode: 9866,
    datanode_http: 9864,
    datanode_ipc: 9867,
};

/// What every HDFS needs, lasting or temporary.
pub fn hdfs(namenode: Ipv4Addr, ports: Ports, folder: &str) -> Settings {
    Settings::default()
        .set("fs.defaultFS", format!("hdfs://{namenode}:{}", ports.namenode_rpc))
        .set("dfs.namenode.http-address", format!("{namenode}:{}", ports.namenode_http))
        .set("dfs.namenode.name.dir", format!("file://{folder}/name"))
        .set("dfs.datanode.data.dir", format!("file://{folder}/data"))
        .set("dfs.namenode.datanode.registration.ip-hostname-check", false)
        .overridden_by(&local_writes())
}

/// A busy DataNode must still get its own guests' writes.
pub fn local_writes() -> Settings {
    Settings::default().set("dfs.namenode.redundancy.considerLoad", false)
}

/// A job waits for its output's replicas, and the defaults ration them for background repair.
pub fn prompt_replication() -> Settings {
    Settings::default()
        .set("dfs.heartbeat.interval", "1s")
        .set("dfs.namenode.redundancy.interval.seconds", "200ms")
        .set("dfs.namenode.replication.work.multiplier.per.iteration", 32)
        .set("dfs.namenode.replication.max-streams", REPLICATIONS_PER_NODE)
        .set("dfs.namenode.replication.max-streams-hard-limit", 32)
}

/// Retries sooner than by default, and so more often, or a busy cluster would give up early.
pub fn patient_clients() -> Settings {
    Settings::default()
        .set("ipc.client.connect.retry.interval", 100)
        .set("ipc.client.connect.max.retries", 600)
        .set("dfs.client.block.write.locateFollowingBlock.initial.delay.ms", 20)
        .set("dfs.client.block.write.locateFollowingBlock.retries", 12)
}

pub const TOPOLOGY_FILE: &str = "topology.table";
pub const TABLE_KEY: &str = "net.topology.table.file.name";

pub fn table_mapping(folder: &str) -> Settings {
    Settings::default()
        .set("net.topology.node.switch.mapping.impl", "org.apache.hadoop.net.TableMapping")
        .set(TABLE_KEY, format!("{folder}/{TOPOLOGY_FILE}"))
}

/// A container sees all of its host's cores unless it is told otherwise.
pub fn processors(cores: u32) -> String {
    format!("-XX:ActiveProcessorCount={cores}")
}

/// The class-data archive is shared between JVMs only if it is mapped where it was made. Without its
/// native library Hadoop starts `chmod` for each file, and by default a helper before that.
pub const QUICK_START: &str = "-XX:SharedArchiveFile=/opt/hadoop/classes.jsa \
     -XX:+UnlockDiagnosticVMOptions -XX:ArchiveRelocationMode=0 -XX:+UseSerialGC -XX:-UsePerfData -Xms64m \
     -Djdk.lang.Process.launchMechanism=VFORK";

/// For JVMs that start often or compute little, the optimising compiler costs more than it saves.
pub const QUICK_COMPILER: &str = "-XX:TieredStopAtLevel=1";

/// The options file that the image's `hadoop` script reads for a daemon, or for `client`.
pub fn jvm_file(
    command: &str,
    tuning: Tuning,
    cores: u32,
    heap: Bytes,
    logs: &str,
) -> (String, String) {
    let flags = match tuning {
        Tuning::Fast => format!("{} {QUICK_START} {QUICK_COMPILER}", processors(cores)),
        Tuning::Stock => processors(cores),
    };
    let options = format!(
        "{flags} -Xmx{}m -Dyarn.log.dir={logs} -Dmorpho.trace={}\n",
        heap.whole_mib(),
        // Only a DataNode may own the trace, or a tool run beside it would rotate the file away.
        if command == "datanode" { format!("{logs}/{TRACE_FILE}") } else { "/dev/null".into() },
    );
    (format!("{command}.jvm"), options)
}

const LOG4J: &str = include_str!("log4j.properties");

/// A DataNode's record of each transfer. Older parts have `.1` to `.3` appended.
pub const TRACE_FILE: &str = "clienttrace.log";

/// The lines of `log4j.properties` that have a DataNode record its transfers in `file`.
pub fn trace_logger(file: &str) -> String {
    let lines = LOG4J.lines().filter(|line| line.starts_with("log4j.") && line.contains("trace"));
    lines.collect::<Vec<_>>().join("\n").replace("${morpho.trace}", file)
}

/// The files that every configuration folder has. The image's `hadoop` script acts as `user`.
pub fn common_files(testbed: &Testbed) -> Files {
    vec![
        ("log4j.properties".into(), LOG4J.into()),
        ("user".into(), format!("{}\n", testbed.hdfs.user())),
    ]
}
