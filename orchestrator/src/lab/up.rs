//! `lab up`: checks the machine, has the lab built, and waits for its HDFS.

use std::{
    fs::{self, DirBuilder},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use morpho_testbed::{Bytes, Hypervisor, Testbed};
use serde::Serialize;
use sysinfo::System;

use super::{
    BLUEPRINT, Blueprint, FORMAT, Lab, SSH_CONFIG, STATE, TESTBED, access, cgroup::Tree, down,
    emulate, hdfs, kvm, system,
};
use crate::{
    error::{last_lines, refuse},
    hadoop::hosts::Instance,
    image::{self, Rebuild, Recipe},
    interrupt::or_stop,
    local, progress,
    remote::{Hosts, for_each, webhdfs::NameNode},
    wait::{self, Seen},
};

const TOOLS: [(&str, &str); 9] = [
    ("nft", "nftables"),
    ("socat", "socat"),
    ("libvirtd", "libvirt-daemon-system libvirt-daemon-driver-lxc"),
    ("sshd", "openssh-server"),
    ("tc", "iproute2"),
    ("mkfs.ext4", "e2fsprogs"),
    ("nbdkit", "nbdkit"),
    ("nbdfuse", "libnbd-bin"),
    ("fusermount3", "fuse3"),
];

pub struct Options {
    pub hypervisor: Option<Hypervisor>,
    pub scale: Option<f64>,
}

#[derive(Serialize)]
pub struct Started {
    pub testbed: PathBuf,
    pub ssh_config: PathBuf,
    pub hypervisor: Hypervisor,
    pub scale: f64,
}

pub async fn up(original: &Testbed, folder: &Path, options: &Options) -> Result<Started> {
    if original.emulated {
        refuse!("this testbed file describes a lab; give the file that the lab was made from");
    }
    let cores = std::thread::available_parallelism()?.get() as u32;
    let hypervisor = choose_hypervisor(original, options.hypervisor).await?;
    let scale = options.scale.unwrap_or_else(|| emulate::default_scale(original, cores));
    let mut testbed = emulate::emulated(original, hypervisor, scale, cores);
    emulate::check_memory(&testbed, available_memory()?)?;
    local::require_root_and("a lab", &TOOLS)?;
    check_path(folder)?;
    let (image_id, image_path) = local_image(original).await?;

    fs::create_dir_all(folder).with_context(|| format!("making {}", folder.display()))?;
    let lab = Lab::at(folder)?;
    let lock = fs::File::open(&lab.folder)?;
    if lock.try_lock().is_err() {
        refuse!("another `lab up` is at work in {}", folder.display());
    }
    let started = Started {
        testbed: lab.folder.join(TESTBED),
        ssh_config: lab.folder.join(SSH_CONFIG),
        hypervisor,
        scale,
    };
    testbed.ssh_config = Some(started.ssh_config.clone());
    let blueprint = Blueprint { format: FORMAT, testbed, image_id, image_path };
    let text = serde_json::to_string(&blueprint)?;
    if is_up_already(&lab, &text).await? {
        return Ok(started);
    }
    let hosts = blueprint.testbed.hosts.len();
    tracing::info!("starting {hosts} hosts for {hypervisor} guests, at scale {scale:.3}");
    local::replace(&lab.folder.join(BLUEPRINT), text)?;

    match build(&lab, blueprint.testbed).await {
        Ok(()) => Ok(started),
        Err(error) => match down(&lab.folder).await {
            Ok(_) => Err(error),
            Err(also) => Err(anyhow!("{error:#}\n{also:#}")),
        },
    }
}

async fn local_image(testbed: &Testbed) -> Result<(String, PathBuf)> {
    let image = image::ensure(Recipe::of(testbed), Rebuild::IfTheTarballChanged).await?;
    Ok((image.id, image.path.expect("it is in the controller's cache")))
}

/// The file says what its real hosts use. Its lab uses KVM only if a guest boots with it here.
async fn choose_hypervisor(testbed: &Testbed, asked: Option<Hypervisor>) -> Result<Hypervisor> {
    let wanted = asked.unwrap_or(testbed.hypervisor);
    if wanted != Hypervisor::Kvm {
        return Ok(wanted);
    }
    let probed = if asked.is_some() || kvm::cpu_offers_it()? {
        kvm::boot_probe(&local_image(testbed).await?.1)
    } else {
        Err(anyhow!("its CPU offers no virtualisation"))
    };
    let Err(reason) = probed else { return Ok(wanted) };
    let reason = format!("this machine has no usable KVM: {reason:#}");
    if asked.is_some() {
        refuse!("{reason}; use --hypervisor lxc, or qemu for slow but true VMs");
    }
    tracing::info!("{reason}; so the lab's guests are containers");
    Ok(Hypervisor::Lxc)
}

fn available_memory() -> Result<Bytes> {
    let mut system = System::new()?;
    system.refresh_memory();
    let limit =
        system.cgroup_limits().map_or(u64::MAX, |it| it.total_memory.saturating_sub(it.rss));
    Ok(Bytes(system.available_memory().min(limit)))
}

fn check_path(folder: &Path) -> Result<()> {
    let absolute = std::path::absolute(folder)?;
    // The path goes into an ssh configuration, and the hosts have a /run of their own.
    if absolute.to_str().is_none_or(|it| it.contains(['"', '\\', '$', '\n']))
        || absolute.starts_with("/run")
    {
        refuse!(
            "a lab's folder cannot be below /run, or have a `\"`, `\\`, `$` or line break in its path"
        );
    }
    Ok(())
}

/// Refuses a folder in which the lab would replace something, and clears a lab that never finished.
async fn is_up_already(lab: &Lab, blueprint: &str) -> Result<bool> {
    let shown = lab.folder.display();
    let has = |name: &&str| lab.folder.join(name).symlink_metadata().is_ok();
    if has(&BLUEPRINT) && lab.blueprint().is_ok() {
        if !has(&TESTBED) {
            down::empty(lab).await?;
        } else if local::read(&lab.folder.join(BLUEPRINT))? == blueprint
            && !Tree::new(&lab.id())?.processes().is_empty()
        {
            return Ok(true);
        } else {
            refuse!(
                "{shown} already has a lab; `morpho-orch lab down --dir {shown}` removes it and its data"
            );
        }
    }
    if let Some(name) = [BLUEPRINT, TESTBED, SSH_CONFIG, STATE].into_iter().find(has) {
        refuse!("{shown} has a {name} that the lab would replace; choose another --dir");
    }
    Ok(false)
}

async fn build(lab: &Lab, testbed: Testbed) -> Result<()> {
    DirBuilder::new().mode(0o700).create(lab.folder.join(STATE))?;
    access::make_keys(lab)?;
    let log = lab.state("build.log");
    progress::step("building the hosts", lab.folder.display());
    let mut builder =
        tokio::process::Command::from(system::this_program(lab, &["switch"], &log)?).spawn()?;
    let patience = Duration::from_secs(120) + Duration::from_secs(10) * testbed.hosts.len() as u32;
    let status =
        tokio::time::timeout(patience, builder.wait()).await.context("building the hosts")??;
    ensure!(
        status.success(),
        "building the hosts failed:\n{}",
        last_lines(&local::read(&log)?, 15)
    );
    access::write_ssh_config(lab, &testbed)?;

    let text = format!(
        "# Written by `morpho-orch lab up`. Its rates are already scaled.\n{}",
        testbed.to_toml()?
    );
    let hosts = Hosts::new(testbed);
    or_stop(async {
        for_each(Instance::all(&hosts.testbed), async |it| {
            wait_for_hdfs(lab, &hosts, it, patience).await
        })
        .await?;
        for_each(hosts.testbed.guest_hosts(), async |host| hosts.libvirt(host).await?.list().await)
            .await
    })
    .await?;
    // Written last: a lab that has it is complete.
    local::replace(&lab.folder.join(TESTBED), text)
}

async fn wait_for_hdfs(
    lab: &Lab,
    hosts: &Hosts,
    instance: Instance,
    patience: Duration,
) -> Result<()> {
    let namenode = NameNode::of(hosts, instance).await?;
    wait::until(&format!("the {instance} HDFS"), patience, async || {
        hdfs::check_running(lab, &hosts.testbed, instance)?;
        let live = match namenode.live_datanodes().await {
            Ok(live) => live,
            Err(error) => return Ok(Seen::Not(error.to_string())),
        };
        let missing =
            instance.datanodes(&hosts.testbed).filter(|host| !live.contains_key(&host.address));
        let missing: Vec<_> = missing.map(|host| host.name.as_str()).collect();
        Ok(if missing.is_empty() {
            Seen::Ready(())
        } else {
            Seen::Not(format!("no DataNode yet on {}", missing.join(", ")))
        })
    })
    .await
}
