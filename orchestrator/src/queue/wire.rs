//! What the API takes and gives.

use std::{fmt, str::FromStr};

use morpho_testbed::Bytes;
use serde::{Deserialize, Serialize};

use crate::{
    hadoop::{client_log::Progress, settings::Settings, workload::Workload},
    names::{ClusterName, HdfsPath},
    plan::{Mode, options::ClusterOptions},
    trial::{Phase, Trial},
};

/// The most jobs in one answer.
pub const LONGEST_PAGE: u32 = 1000;
pub const USUAL_PAGE: u32 = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct JobId(pub i64);

impl FromStr for JobId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().map(Self).map_err(|_| "a job's id is a number, as `morpho-orch jobs` lists it")
    }
}

impl TryFrom<String> for JobId {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<JobId> for String {
    fn from(id: JobId) -> Self {
        id.to_string()
    }
}

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Queued,
    Running,
    Succeeded,
    Failed,
    Cancelled,
}

impl State {
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Queued | Self::Running)
    }
}

/// The workload's files are named as the parts that come with this.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Submission {
    pub name: Option<String>,
    pub workload: Workload,
    /// By default, the testbed file's.
    pub input: Option<String>,
    pub output: String,
    pub reducers: Option<u32>,
    #[serde(default)]
    pub settings: Settings,
    #[serde(default)]
    pub cluster: ClusterOptions,
    pub timeout_seconds: Option<f64>,
}

/// Asks whether a submission would be taken, before much is uploaded for it.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Enquiry {
    pub job: Submission,
    /// Of its files.
    #[serde(default)]
    pub file_bytes: Bytes,
    /// Of its input's archive, if that is still to be uploaded.
    pub input_bytes: Option<Bytes>,
}

/// Where an uploaded input goes, and how it is laid out.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Upload {
    pub path: String,
    pub workers: Option<u32>,
    pub block_size: Option<Bytes>,
    pub replication: Option<u16>,
}

/// The one file or folder in an input's archive.
pub const UPLOADED: &str = "input";

#[derive(Serialize, Deserialize)]
pub struct Selection {
    pub state: Option<State>,
    /// Only older jobs than this.
    pub before: Option<JobId>,
    pub limit: Option<u32>,
}

#[derive(Serialize, Deserialize)]
pub struct Listing {
    /// The newest first.
    pub jobs: Vec<JobView>,
    /// The status page.
    pub url: String,
}

/// Times are in seconds since 1970.
#[derive(Serialize, Deserialize)]
pub struct JobView {
    pub id: JobId,
    pub url: String,
    pub name: String,
    pub owner: String,
    pub state: State,
    pub workload: String,
    pub mode: Mode,
    pub input: HdfsPath,
    pub output: HdfsPath,
    pub cluster: ClusterName,
    pub submitted: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended: Option<f64>,
    /// What it waits for, in words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting: Option<String>,
    /// The last is the one that a running job is in.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub phases: Vec<PhaseView>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress: Option<Progress>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<Trial>,
    /// It may quote the job's data, so only those who may read its log see it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct PhaseView {
    pub phase: Phase,
    pub seconds: f64,
}

impl JobView {
    /// What it is doing, or how it has ended, in a few words.
    pub fn doing(&self) -> String {
        match (&self.waiting, self.phases.last(), &self.result) {
            (Some(waiting), ..) => format!("waits for {waiting}"),
            (_, _, Some(result)) => format!("took {:.1} s", result.total_seconds),
            (_, Some(PhaseView { phase, .. }), _) => match self.progress {
                Some(progress) => format!("{phase}: {progress}"),
                None => phase.to_string(),
            },
            _ => String::new(),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Failure {
    pub error: String,
    /// What a command that met it exits with.
    pub exit_code: u8,
}
