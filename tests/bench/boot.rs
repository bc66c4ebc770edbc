//! `qemu` guests from nothing to a first ssh login, against virt-install and cloud-init.

#[expect(dead_code, reason = "the tests use the rest of it")]
#[path = "../lab/harness.rs"]
mod harness;
mod timing;

use std::{fs, process::Command};

use anyhow::Result;
use harness::{Lab, list, string, succeed};
use timing::{medians, seconds};

const CLOUD_IMAGE: &str = "/var/cache/morpho-orch/bench-cloud-image";

fn main() -> Result<()> {
    succeed(Command::new("bash").args(["-c", include_str!("cloud-image.sh"), "-", CLOUD_IMAGE]))?;
    let lab = Lab::start(include_str!("unlimited.toml"), "qemu")?;
    fs::write(lab.path("install.sh"), include_str!("virt-install.sh"))?;
    lab.on_host("head", "ssh-keygen -q -t ed25519 -N '' -f /run/key")?;
    for guests in [1, 4] {
        let [ours, theirs] =
            medians(timing::rounds(), [&|| ours(&lab, guests), &|| theirs(&lab, guests)])?;
        println!(
            "{guests} qemu: up {ours:.1} s, virt-install {theirs:.1} s, {:.1}x",
            theirs / ours
        );
    }
    Ok(())
}

/// A cluster has at least two guests, so for one its master boots beside it and is not waited for.
fn ours(lab: &Lab, guests: usize) -> Result<f64> {
    let workers = (guests - 1).max(1);
    let plan = lab.json(words!("plan --workers {workers}"))?;
    let addresses = list(&plan["vms"]).iter().rev().take(guests).map(|it| string(&it["address"]));
    let mut up = None;
    let time = seconds(|| {
        up = Some(lab.spawn(words!("up --workers {workers}"))?);
        log_in(lab, "/run/morpho/clusters/ada/key", &addresses.collect::<Vec<_>>().join(" "))
    })?;
    up.into_iter().try_for_each(|up| up.interrupt().and_then(|()| up.finish()).map(drop))?;
    lab.json(words!("down")).map(|_| time)
}

fn theirs(lab: &Lab, guests: usize) -> Result<f64> {
    let addresses: Vec<_> = (1..=guests).map(|it| format!("10.77.10.{}", 100 + it)).collect();
    let (addresses, script) = (addresses.join(" "), lab.path("install.sh"));
    let time = seconds(|| {
        lab.on_host(
            "head",
            &format!("bash '{}' {CLOUD_IMAGE} /run/key {addresses}", script.display()),
        )?;
        log_in(lab, "/run/key", &addresses)
    })?;
    let remove = "for name in $(virsh list --all --name); do virsh destroy $name; virsh undefine $name; done;                   rm -r /run/morpho/theirs/*/*; ip neighbour flush all";
    lab.on_host("head", remove).map(|_| time)
}

/// From the master host, and bounded by the harness's deadline.
fn log_in(lab: &Lab, key: &str, addresses: &str) -> Result<()> {
    let options = "BatchMode=yes StrictHostKeyChecking=no UserKnownHostsFile=/dev/null KexAlgorithms=curve25519-sha256";
    let ssh = format!("ssh -q -F /dev/null -i {key} -o {}", options.replace(' ', " -o "));
    let each = format!("until {ssh} root@$address true; do sleep 0.1; done");
    lab.on_host("head", &format!("for address in {addresses}; do {each} & done; wait")).map(drop)
}
