//! What a command writes down before it makes something, so that another can finish or undo it.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::{
    hadoop::hosts::Instance,
    local,
    names::{ClusterName, HdfsPath},
    trial::Trial,
};

const FORMAT: u32 = 1;

#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    format: u32,
    pub owner: String,
    /// Such as `run` or `put`.
    pub command: String,
    /// The hosts that may have a part of its cluster, which has the task's name.
    pub hosts: BTreeSet<String>,
    /// All its temporary files are below this, in each of `work_in`.
    pub work: HdfsPath,
    pub work_in: Vec<Instance>,
    /// A cluster that it uses and leaves up.
    pub on: Option<ClusterName>,
    pub job: Option<Job>,
}

/// A job that has been given to its cluster.
#[derive(Clone, Serialize, Deserialize)]
pub struct Job {
    /// Equal for commands that ask for the same of the same input.
    pub fingerprint: String,
    pub hdfs: Instance,
    pub output: HdfsPath,
    pub replication: u16,
    pub stage: Stage,
    /// What was measured up to this stage.
    pub trial: Trial,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stage {
    Running,
    /// The output is finished, and only the guests' HDFS has it.
    InGuests,
    /// The output is finished, and in the lasting HDFS under this name.
    Unnamed(HdfsPath),
    Stored,
}

impl Record {
    pub fn new(owner: &str, command: &str) -> Self {
        Self {
            format: FORMAT,
            owner: owner.into(),
            command: command.into(),
            hosts: BTreeSet::new(),
            work: HdfsPath::work_folder(&format!("{command}-{}", local::random_id())),
            work_in: Vec::new(),
            on: None,
            job: None,
        }
    }

    pub fn read(name: &ClusterName, text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let attempt = || {
            let Versioned { format } = serde_json::from_str(text)?;
            ensure!(format <= FORMAT, "a newer morpho-orch wrote it; upgrade this one");
            let record: Self = serde_json::from_str(text)?;
            // It is deleted on the record's word alone.
            let is_plain = record.work.as_str().parse().as_ref() == Ok(&record.work);
            let is_work = is_plain && record.work.parent() == HdfsPath::work_root();
            ensure!(is_work, "{} is not a work folder", record.work);
            Ok(record)
        };
        attempt().with_context(|| format!("reading the record of {name}"))
    }

    /// The cluster that its job runs in, given the task's name.
    pub fn cluster<'a>(&'a self, task: &'a ClusterName) -> &'a ClusterName {
        self.on.as_ref().unwrap_or(task)
    }

    pub fn stage(&self) -> Option<&Stage> {
        self.job.as_ref().map(|job| &job.stage)
    }

    /// Whether it has the only copy of a finished output.
    pub fn holds_output(&self) -> bool {
        matches!(self.stage(), Some(Stage::InGuests | Stage::Unnamed(_)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_cannot_name_a_dataset_as_its_work() {
        let name = "ada".parse().unwrap();
        let text = |record| serde_json::to_string(&record).unwrap();
        assert!(Record::read(&name, &text(Record::new("ada", "put"))).is_ok());
        for work in ["/data", "/.morpho", "/"] {
            let record = Record { work: work.parse().unwrap(), ..Record::new("ada", "put") };
            assert!(Record::read(&name, &text(record)).is_err(), "{work}");
        }
    }
}
