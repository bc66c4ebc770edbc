//! Mounts and processes, as the lab's builders use them.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader},
    os::unix::process::CommandExt,
    path::Path,
    process::{Command, Stdio},
};

use anyhow::{Context, Result};
use nix::mount::{MntFlags, MsFlags, mount, umount2};

use super::Lab;
use crate::local;

pub const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// Mounts a filesystem that needs no device.
pub fn mount_new(kind: &str, target: impl AsRef<Path>, options: &str) -> Result<()> {
    let target = target.as_ref();
    fs::create_dir_all(target)?;
    mount(Some(kind), target, Some(kind), MsFlags::empty(), Some(options))
        .with_context(|| format!("mounting {kind} on {}", target.display()))
}

/// Replaces what is mounted at `target`, and all below it, with one for our own namespaces.
pub fn mount_afresh(kind: &str, target: &str) -> Result<()> {
    umount2(target, MntFlags::MNT_DETACH).with_context(|| format!("unmounting {target}"))?;
    mount_new(kind, target, "")
}

pub fn bind(source: impl AsRef<Path>, target: impl AsRef<Path>) -> Result<()> {
    let (source, target) = (source.as_ref(), target.as_ref());
    [source, target].iter().try_for_each(fs::create_dir_all)?;
    mount(Some(source), target, None::<&str>, MsFlags::MS_BIND | MsFlags::MS_REC, None::<&str>)
        .with_context(|| format!("binding {} on {}", source.display(), target.display()))
}

pub fn bind_read_only(source: &Path, target: &str) -> Result<()> {
    bind(source, target)?;
    let flags = MsFlags::MS_BIND | MsFlags::MS_REMOUNT | MsFlags::MS_RDONLY;
    mount(None::<&str>, target, None::<&str>, flags, None::<&str>)
        .with_context(|| format!("making {target} read-only"))
}

/// Keeps our mounts from the machine, while its unmounts still reach us.
pub fn stop_sharing_mounts() -> Result<()> {
    mount(None::<&str>, "/", None::<&str>, MsFlags::MS_SLAVE | MsFlags::MS_REC, None::<&str>)
        .context("making the lab's mounts private")
}

pub fn is_mount_flag(option: &str) -> bool {
    ["ro", "rw", "nosuid", "nodev", "noexec", "relatime", "noatime"].contains(&option)
}

/// A long-lived process. It gets none of the user's environment, whose proxies must not apply.
pub fn daemon(program: impl AsRef<std::ffi::OsStr>, log: &Path) -> Result<Command> {
    log.parent().map_or(Ok(()), fs::create_dir_all)?;
    let log = File::options()
        .append(true)
        .create(true)
        .open(log)
        .with_context(|| format!("opening {}", log.display()))?;
    let mut command = Command::new(program);
    command.env_clear().env("PATH", PATH).current_dir("/").process_group(0);
    command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
    Ok(command)
}

/// One of our hidden `lab` commands. Entering namespaces needs a process with a single thread.
pub fn this_program(lab: &Lab, arguments: &[&str], log: &Path) -> Result<Command> {
    let mut command = daemon(local::ENDING_WITH_US[0], log)?;
    command.args(&local::ENDING_WITH_US[1..]).arg(std::env::current_exe()?);
    command.arg("lab").args(arguments).arg("--dir").arg(&lab.folder);
    Ok(command)
}

/// Starts a process that keeps our namespaces alive and reaps orphans. Returns its id as the
/// machine sees it, so `/proc` must still be the machine's.
pub fn start_anchor(log: &Path) -> Result<u32> {
    let script = "read -r id _ </proc/self/stat; echo $id; while :; do sleep infinity & wait; done";
    let mut anchor = daemon("sh", log)?.args(["-c", script]).stdout(Stdio::piped()).spawn()?;
    let mut id = String::new();
    BufReader::new(anchor.stdout.take().expect("it is piped")).read_line(&mut id)?;
    id.trim().parse().context("starting the process that holds the namespaces")
}

/// Removes first, because writing through a link in `/etc` could reach the machine's own file.
pub fn replace(file: &str, text: &str) -> Result<()> {
    if Path::new(file).symlink_metadata().is_ok() {
        fs::remove_file(file)?;
    }
    local::write(Path::new(file), text)
}
