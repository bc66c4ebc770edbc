//! What a campaign keeps of each trial, and of the hosts that it ran on.

use std::collections::BTreeMap;

use morpho_testbed::{Bytes, Testbed};
use serde::{Deserialize, Serialize};

use super::{Timeline, Trial, digest::Digest};
use crate::experiment::schedule::Case;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    /// Names its folder, and sorts by time.
    pub id: String,
    pub allocation: String,
    /// From 1.
    pub repeat: u32,
    pub case: Case,
    /// With its preparation and checks, for estimates of the time left.
    pub wall_seconds: f64,
    pub outcome: Outcome,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Ran(Box<Ran>),
    /// It has no numbers.
    Failed(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ran {
    pub result: Trial,
    pub timeline: Timeline,
    pub flaws: Vec<Flaw>,
    pub output: Option<Digest>,
    pub counted_traffic: bool,
    /// How long each host took for a fixed piece of work, just before.
    pub cpu_probe_seconds: BTreeMap<String, f64>,
}

/// Makes a trial invalid.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Flaw {
    pub kind: FlawKind,
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FlawKind {
    WrongOutput,
    TaskRetried,
    GuestPaused,
    ForeignGuest,
    ReplicasMoved,
    InputCached,
    /// One of the others could not be ruled out.
    Unchecked,
}

impl FlawKind {
    pub fn with(self, detail: impl ToString) -> Flaw {
        Flaw { kind: self, detail: detail.to_string() }
    }
}

impl Ran {
    pub fn is_valid(&self) -> bool {
        self.flaws.is_empty()
    }
}

impl Record {
    pub fn ran(&self) -> Option<&Ran> {
        match &self.outcome {
            Outcome::Ran(ran) => Some(ran),
            Outcome::Failed(_) => None,
        }
    }
}

/// One set of hosts, with one HDFS and one image. Only trials of the same allocation are compared.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Allocation {
    pub id: String,
    pub version: String,
    pub image: String,
    pub tuning: String,
    /// The processor that guests see.
    pub guest_cpu: String,
    pub racks: Racks,
    pub testbed: Testbed,
    pub hosts: BTreeMap<String, Hardware>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Racks {
    Physical,
    /// Software limits the links between them.
    Shaped,
    Labels,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hardware {
    pub processor: String,
    pub kernel: String,
    pub cores: usize,
    pub threads: usize,
    pub memory: Bytes,
    pub filesystem: String,
    pub disk_size: Bytes,
    pub disk_spins: Option<bool>,
    /// The cards or tunnels through which the experiment network reaches it.
    pub links: Vec<String>,
}

/// What a campaign with `namenode_files` measured of an HDFS.
#[derive(Default, Serialize, Deserialize)]
pub struct HdfsProbe {
    pub heaps: Vec<Heap>,
    pub reads: Vec<Read>,
}

/// What is live in a NameNode that has so many files and blocks.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Heap {
    pub files: u32,
    pub blocks: u32,
    pub bytes: Bytes,
}

/// One client's reading of files, one after another.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Read {
    pub files: u32,
    pub blocks: u32,
    pub bytes: Bytes,
    pub seconds: f64,
}
