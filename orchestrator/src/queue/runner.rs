//! The process that runs one of the queue's jobs. It may be killed at any moment, and started again.
//!
//! While the job is under way, its task's record lets the next runner pick it up. How it has ended is
//! written to its folder before that record is erased, so there is no moment at which it would run twice.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Error, Result};
use morpho_testbed::Testbed;
use serde::{Deserialize, Serialize};

use super::{
    spool::FILES,
    store::{Ending, Spec},
};
use crate::{
    bundle::{read_json, write_json},
    cluster::{self, Permissions},
    error::{BadInput, DoesNotFit},
    interrupt,
    job::{self, Target, Witness},
    plan::Request,
    progress,
    remote::{
        Hosts,
        lease::{Busy, LAPSE},
        ssh::Lost,
    },
    task::{Record, Task},
    trial::Trial,
    wait::{self, Seen},
};

/// On the runner's standard input.
#[derive(Serialize, Deserialize)]
pub(super) struct Order {
    pub testbed: Testbed,
    pub spec: Spec,
    pub folder: PathBuf,
    /// An earlier runner may have left something.
    pub is_again: bool,
    pub is_cancelled: bool,
}

fn ending_file(folder: &Path) -> PathBuf {
    folder.join("ending.json")
}

pub(super) fn ending_in(folder: &Path) -> Result<Option<Ending>> {
    let file = ending_file(folder);
    file.exists().then(|| read_json(&file)).transpose()
}

/// Succeeds once the job's ending is in its folder, and its guests are gone. Fails with
/// [`DoesNotFit`] if it found no room, and otherwise if it should be started again.
pub async fn run() -> Result<()> {
    let Order { testbed, mut spec, folder, is_again, is_cancelled } =
        serde_json::from_reader(io::stdin().lock())?;
    // If nobody reads them, the server has gone and this process is about to.
    progress::watch(|event| drop(writeln!(io::stdout(), "{}", serde_json::json!(event))));
    spec.job.workload.move_files(|name| folder.join(FILES).join(name));
    let (hosts, file) = (Hosts::new(testbed), ending_file(&folder));
    if is_again {
        wait_for_name(&hosts, &spec.request).await?;
    }

    if !file.exists() && is_cancelled {
        write_json(&file, &Ending::Cancelled)?;
    }
    if !file.exists() {
        let target = Target::New(spec.request.clone());
        match job::run(&hosts, &spec.job, &target, spec.timeout, &mut Recorder(&file)).await {
            Ok((trial, _)) => return write_json(&file, &Ending::Succeeded(Box::new(trial))),
            // Only clearing up has failed.
            Err(error) if matches!(ending_in(&folder)?, Some(Ending::Succeeded(_))) => {
                return Err(error);
            }
            Err(error) if file.exists() || error.is::<BadInput>() => {
                tracing::warn!("error: {error:#}");
                write_json(&file, &Ending::Failed(format!("{error:#}")))?;
            }
            Err(error) => return Err(error),
        }
    }
    let discard_output = matches!(ending_in(&folder)?, Some(Ending::Cancelled));
    let may = Permissions { owner: &spec.request.owner, any_owner: false, discard_output };
    match cluster::down(&hosts, &spec.request.name, &may).await {
        // It holds the only copy of an output, as the job's error says.
        Err(error) if error.is::<BadInput>() => {
            tracing::warn!("{error:#}");
            Ok(())
        }
        removed => removed.map(drop),
    }
}

/// The lock of a runner whose machine went down takes a while to lapse.
async fn wait_for_name(hosts: &Hosts, Request { name, owner, .. }: &Request) -> Result<()> {
    wait::until("the last runner's lock to end", LAPSE + Duration::from_secs(30), async || {
        match Task::take(hosts, name, Record::new(owner, "run")).await {
            Err(error) if error.is::<Busy>() => Ok(Seen::Not("it is held".into())),
            task => {
                task?.lease.release().await;
                Ok(Seen::Ready(()))
            }
        }
    })
    .await
}

struct Recorder<'a>(&'a Path);

impl Witness for Recorder<'_> {
    fn ended(&mut self, result: &Result<Trial>) {
        let is_not_its_fault = |error: &Error| {
            error.is::<Lost>() || error.is::<DoesNotFit>() || interrupt::is_requested()
        };
        let ending = match result {
            Ok(trial) => Ending::Succeeded(Box::new(trial.clone())),
            Err(error) if is_not_its_fault(error) => return,
            Err(error) => Ending::Failed(format!("{error:#}")),
        };
        write_json(self.0, &ending).unwrap_or_else(|error| tracing::warn!("{error:#}"));
    }
}
