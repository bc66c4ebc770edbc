//! A cluster as a user describes it, on the command line or to the queue.

use anyhow::Result;
use clap::Args;
use morpho_testbed::{Bytes, Testbed};
use serde::{Deserialize, Serialize};

use super::{Mode, Policy, Request, Tuning};
use crate::{error::refuse, names::ClusterName};

/// Global, so that they may follow `run`'s job.
#[derive(Args, Clone, PartialEq, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[command(next_help_heading = "Cluster options")]
pub struct ClusterOptions {
    /// How many workers, without the master [default: the file's, or one for each data host]
    #[arg(long, global = true, value_name = "N")]
    pub workers: Option<u32>,
    /// Pack the workers onto hosts, this many on each
    #[arg(long, global = true, value_name = "N")]
    guests_per_host: Option<u32>,
    /// a, b, or a type from the testbed file [default: the file's, or a]
    #[arg(long, global = true, value_name = "TYPE")]
    pub vm_type: Option<String>,
    /// Where guests go and what they read [default: morpho]
    #[arg(long, global = true)]
    mode: Option<Mode>,
    /// How workers are placed [default: locality in morpho mode, otherwise round-robin]
    #[arg(long, global = true)]
    policy: Option<Policy>,
    /// Seeds the policy's draws [default: 0]
    #[arg(long, global = true)]
    seed: Option<u64>,
    /// How Hadoop and its JVMs are set up [default: fast]
    #[arg(long, global = true)]
    tuning: Option<Tuning>,
    /// Each worker's scratch disk [default: enough to sort the input]
    #[arg(long, global = true, value_name = "SIZE")]
    scratch: Option<Bytes>,
    /// Move each worker on to another data host when it has read its own host's blocks
    #[arg(long, global = true)]
    rotate: bool,
}

const SMALLEST_SCRATCH: Bytes = Bytes::mib(256);

impl ClusterOptions {
    pub fn request(&self, testbed: &Testbed, name: ClusterName, owner: &str) -> Result<Request> {
        if self.workers == Some(0) || self.guests_per_host == Some(0) {
            refuse!("--workers and --guests-per-host must be at least 1");
        }
        if self.scratch.is_some_and(|size| size < SMALLEST_SCRATCH) {
            refuse!("--scratch must be at least {SMALLEST_SCRATCH}");
        }
        let mode = self.mode.unwrap_or(Mode::Morpho);
        Ok(Request {
            guests_per_host: self.guests_per_host,
            workers: self.workers.or(testbed.cluster.workers),
            vm_type: self.vm_type.as_deref().unwrap_or(testbed.default_vm_type()).into(),
            policy: self.policy.unwrap_or(mode.default_policy()),
            seed: self.seed.unwrap_or(0),
            tuning: self.tuning.unwrap_or_default(),
            // QEMU's direct I/O needs a whole number of sectors.
            scratch: self.scratch.map(|size| Bytes::mib(size.whole_mib())),
            rotate: self.rotate,
            ..Request::new(name, owner, mode)
        })
    }
}
