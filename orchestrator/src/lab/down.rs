//! `lab down`: ends the lab's processes and deletes its files, its HDFS data included.

use std::{collections::BTreeSet, fs, io, path::Path, time::Duration};

use anyhow::{Context, Result};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use super::{BLUEPRINT, Lab, SSH_CONFIG, STATE, TESTBED, cgroup::Tree};
use crate::{
    local,
    wait::{self, Seen},
};

const PATIENCE: Duration = Duration::from_secs(60);

/// Returns whether there was a lab.
pub async fn down(folder: &Path) -> Result<bool> {
    // A lab outlives its folder if someone deletes that.
    let lab =
        Lab::at(folder).or_else(|_| std::path::absolute(folder).map(|folder| Lab { folder }))?;
    let was_there = empty(&lab).await?;
    if was_there {
        // This fails, as it should, if the user keeps files of their own there.
        let _ = fs::remove_dir(&lab.folder);
    }
    Ok(was_there)
}

/// Leaves the folder itself.
pub(super) async fn empty(lab: &Lab) -> Result<bool> {
    let (tree, has_files) = (Tree::new(&lab.id())?, lab.blueprint().is_ok());
    if !has_files && !tree.exists() {
        return Ok(false);
    }
    local::require_root_and("removing a lab", &[])?;

    let mut processes = BTreeSet::new();
    wait::until("the lab's processes to end", PATIENCE, async || {
        for process in tree.processes() {
            // It may have ended since it was listed.
            let _ = kill(Pid::from_raw(process), Signal::SIGKILL);
            processes.insert(process);
        }
        // A process leaves its cgroup before it has let go of its mounts.
        processes.retain(|process| is_alive(*process));
        Ok(match (processes.len(), tree.remove()) {
            (0, Ok(())) => Seen::Ready(()),
            (0, Err(error)) => Seen::Not(format!("its cgroups remain: {error}")),
            (left, _) => Seen::Not(format!("{left} are left")),
        })
    })
    .await?;

    if has_files {
        for name in [TESTBED, SSH_CONFIG, STATE, BLUEPRINT] {
            let path = lab.folder.join(name);
            let removed =
                if name == STATE { fs::remove_dir_all(&path) } else { fs::remove_file(&path) };
            if !removed.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::NotFound) {
                removed.with_context(|| format!("removing {}", path.display()))?;
            }
        }
    }
    Ok(true)
}

/// Whether it is neither gone nor a zombie. The lab's process 1 is the last to become one.
fn is_alive(process: i32) -> bool {
    fs::read_to_string(format!("/proc/{process}/status")).is_ok_and(|it| !it.contains("State:\tZ"))
}
