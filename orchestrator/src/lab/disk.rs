//! A host's one disk: a filesystem in a sparse file, behind a rate limit that all its users share.

use std::{
    fs::{self, File},
    path::PathBuf,
};

use anyhow::{Context, Result};
use morpho_testbed::Host;

use super::{Lab, system};
use crate::local;

/// Returns the file to mount. It must run outside the host's mount namespace: the server of a
/// filesystem that is mounted beside it can deadlock when it is the last there to exit.
pub fn create(lab: &Lab, host: &Host) -> Result<PathBuf> {
    let file = lab.of_host(host, "disk.img");
    let path = file.to_string_lossy();
    File::create(&file)?.set_len(host.disk_size.context("the host has no disk size")?.0)?;
    // No journal and few inodes, so that a terabyte is formatted at once and costs nothing.
    let options =
        "-q -m 0 -b 4096 -i 262144 -O ^has_journal,^resize_inode,sparse_super2 -E lazy_itable_init";
    local::run("mkfs.ext4", &options.split(' ').chain([&*path]).collect::<Vec<_>>())?;
    let Some(rate) = host.disk_rate else { return Ok(file) };

    let (folder, ready) = (lab.of_host(host, "limited"), lab.of_host(host, "limited.pid"));
    fs::create_dir(&folder)?;
    let limited = folder.join("disk");
    system::daemon("nbdfuse", &lab.of_host(host, "logs/disk.log"))?
        .arg("--pidfile")
        .args([&ready, &limited])
        .args([
            // Over a pair of sockets, which leaves no file in /tmp.
            "--command",
            "nbdkit",
            "--single",
            "--exit-with-parent",
            "--filter=rate",
            "file",
            "cache=none",
        ])
        .args([format!("file={path}"), format!("rate={}", rate.bits_per_second)])
        .spawn()?;
    // `local::run` gives this its deadline.
    local::run(
        "sh",
        &["-c", r#"until [ -s "$0" ]; do sleep 0.02; done"#, &ready.to_string_lossy()],
    )
    .context("waiting for the disk's server")?;
    Ok(limited)
}

pub fn mount(file: &std::path::Path, target: &str) -> Result<()> {
    fs::create_dir_all(target)?;
    // Discarding hands freed space back to the machine. A lab's data need not survive a power cut.
    local::run(
        "mount",
        &["-o", "loop,noatime,noinit_itable,discard,nobarrier", &file.to_string_lossy(), target],
    )?;
    // Direct I/O keeps the machine's page cache from standing in for the disk.
    let device = local::run("findmnt", &["-n", "-o", "SOURCE", target])?;
    local::run("losetup", &["--direct-io=on", device.trim()]).map(drop)
}
