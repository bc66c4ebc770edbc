//! Breaks a part of the testbed under a command. It must end soon, right or with an error that says where.

use std::{
    fs,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use rand::RngExt;
use rand_chacha::ChaCha8Rng;

use super::scene::{HOSTS, Scene, until_none};
use crate::{
    harness::{Running, hypervisor, list, string},
    named, words,
};

const PROMPT: Duration = Duration::from_secs(240);
/// With 48 maps, so that a fault can come while some have ended and others are still to run.
const RUN: &str = "run wordcount --input /kept --output /out --testbed faulty.toml \
                   -D mapreduce.input.fileinputformat.split.maxsize=131072";
/// Every session on a host but this one.
const SESSIONS: &str = "$(pgrep --ns $$ --nslist uts -x sshd | grep -vx $PPID)";
/// A daemon that is started again goes where the lab had it.
const JOIN: &str = r#"join() { for group in /sys/fs/cgroup/$1 /sys/fs/cgroup/*/$1; do
    if [ -d $group ]; then echo $$ >$group/cgroup.procs; fi; done; }; join"#;

struct Trial<'a> {
    scene: &'a Scene,
    random: &'a mut ChaCha8Rng,
    /// Scripts for hosts, which undo the fault.
    mends: Vec<(String, String)>,
}

/// Returns the fault's name.
pub fn inject(scene: &Scene, turn: usize, random: &mut ChaCha8Rng) -> Result<String> {
    let faults = named![fn(&mut Trial) -> Result<()>:
        ssh_drops_in_mid_job,
        a_host_is_down,
        libvirtd_restarts,
        a_worker_dies_in_mid_job,
        a_datanode_dies_in_mid_job,
        the_namenode_is_in_safe_mode,
        the_controller_is_cut_off_in_mid_job,
        a_host_hangs_in_mid_job,
        a_guest_never_boots,
        the_hosts_disks_are_full,
        the_scratch_disks_are_full,
    ];
    let (name, fault) = faults[turn % faults.len()];
    let testbed = fs::read_to_string(scene.lab.path("lab/testbed.toml"))?;
    fs::write(scene.lab.path("faulty.toml"), testbed.replace("lab/ssh_config", "faulty_config"))?;
    let mut trial = Trial { scene, random, mends: Vec::new() };
    trial.mend()?;
    let ended = fault(&mut trial);
    trial.mend().and(ended).context(name)?;
    scene.take_counts()?;
    scene.lab.json(words!("down --leftovers"))?;
    Ok(name.into())
}

impl Trial<'_> {
    fn break_on(&mut self, host: &str, fault: &str, mend: &str) -> Result<()> {
        self.mends.push((host.into(), mend.into()));
        self.scene.lab.on_host(host, fault).map(drop)
    }

    /// New logins to `hosts` run `proxy` in place of an sshd.
    fn divert(&self, hosts: &str, proxy: &str) -> Result<()> {
        let sound = fs::read_to_string(self.scene.lab.path("lab/ssh_config"))?;
        Ok(fs::write(
            self.scene.lab.path("faulty_config"),
            format!("Host {hosts}\nProxyCommand {proxy}\n{sound}"),
        )?)
    }

    fn mend(&mut self) -> Result<()> {
        self.divert("none", "false")?;
        self.mends
            .drain(..)
            .try_for_each(|(host, mend)| self.scene.lab.on_host(&host, &mend).map(drop))
    }

    /// Returns a run whose job has done some of its maps, with the name and host of one of its workers.
    fn in_mid_job(&mut self) -> Result<(Running, String, String)> {
        let mut running = self.scene.spawn(words!("{RUN}"))?;
        running.wait_for("Submitted application")?;
        let status = self.scene.lab.json(words!("status"))?;
        let worker = &status["clusters"][0]["vms"][self.random.random_range(1..=2)];
        let done = |line: &str| line.split_once(" map ")?.1.split_once('%')?.0.parse::<u32>().ok();
        let moment = self.random.random_range(5..60);
        running.wait_until(|line| done(line) >= Some(moment))?;
        Ok((running, string(&worker["name"]).into(), string(&worker["host"]).into()))
    }

    fn succeeds(&self, running: Running) -> Result<String> {
        let progress = ends(running, 0, &[])?;
        ensure!(self.scene.take_counts()?, "there is no output");
        Ok(progress)
    }

    fn run_again(&mut self) -> Result<String> {
        self.mend()?;
        self.succeeds(self.scene.spawn(words!("{RUN}"))?)
    }

    fn worker_host(&mut self) -> &'static str {
        HOSTS[self.random.random_range(1..HOSTS.len())]
    }
}

/// Returns its progress and its error, which must have each of `words`.
fn ends(running: Running, code: i32, words: &[&str]) -> Result<String> {
    let (start, progress) = (Instant::now(), running.exits(code)?);
    let error = progress.rsplit_once("\nerror: ").map_or(&*progress, |it| it.1);
    if code != 0 {
        println!(
            "    after {} s: {}",
            start.elapsed().as_secs(),
            error.trim().replace('\n', "\n    ")
        );
    }
    ensure!(words.iter().all(|word| error.contains(word)), "{words:?} are not all in: {error}");
    ensure!(start.elapsed() < PROMPT, "it took {} s", start.elapsed().as_secs());
    Ok(progress)
}

fn virsh() -> &'static str {
    if hypervisor() == "lxc" { "virsh -c lxc:///system" } else { "virsh -c qemu:///system" }
}

fn ssh_drops_in_mid_job(trial: &mut Trial) -> Result<()> {
    let (running, ..) = trial.in_mid_job()?;
    for host in HOSTS {
        trial.break_on(host, &format!("kill -KILL {SESSIONS}"), "true")?;
    }
    let progress = trial.succeeds(running)?;
    ensure!(progress.contains("logging in again") && !progress.contains("_0002"), "{progress}");
    Ok(())
}

fn the_controller_is_cut_off_in_mid_job(trial: &mut Trial) -> Result<()> {
    let (running, ..) = trial.in_mid_job()?;
    trial.divert("*", "false")?;
    trial.break_on("head", &format!("kill -KILL {SESSIONS}"), "true")?;
    ends(running, 1, &["head", "picks it up again"])?;
    ensure!(!trial.scene.exists("/out")?, "the output is there too soon");
    let progress = trial.run_again()?;
    ensure!(progress.contains("picking up the job") && !progress.contains("_0002"), "{progress}");
    Ok(())
}

fn a_host_is_down(trial: &mut Trial) -> Result<()> {
    let (scene, host) = (trial.scene, trial.worker_host());
    scene.lab.json(words!("up --workers 4"))?;
    trial.divert(host, "false")?;
    ends(scene.spawn(words!("{RUN}"))?, 1, &[&format!("reaching {host}")])?;
    ends(scene.spawn(words!("down --testbed faulty.toml"))?, 1, &[host, "may remain"])?;
    let status = scene.lab.json(words!("status"))?;
    let left: Vec<_> =
        list(&status["clusters"][0]["vms"]).iter().map(|it| string(&it["host"])).collect();
    ensure!(left == [host], "{status}");
    scene.lab.json(words!("down")).map(drop)
}

fn a_host_hangs_in_mid_job(trial: &mut Trial) -> Result<()> {
    let (running, _, host) = trial.in_mid_job()?;
    trial.divert(&host, "cat >/dev/null")?;
    let hang = format!("ip link set eth0 down; kill -STOP {SESSIONS}");
    trial.break_on(&host, &hang, &format!("ip link set eth0 up; kill -KILL {SESSIONS}; true"))?;
    // Whether or not the job could do without it, its guest there cannot be removed.
    ends(running, 1, &[&host, "may remain"])?;
    trial.mend()?;
    wait_for_datanodes(trial.scene)?;
    trial.run_again().map(drop)
}

fn libvirtd_restarts(trial: &mut Trial) -> Result<()> {
    let restart = format!(
        "{JOIN} daemons; old=$(cat /run/libvirtd.pid); kill $old; timeout 60 tail -s 0.05 --pid $old -f /dev/null; \
         libvirtd --daemon </dev/null >/dev/null 2>&1"
    );
    let mut running = trial.scene.spawn(words!("{RUN}"))?;
    running.wait_for("step: following the master's console")?;
    for host in HOSTS {
        trial.break_on(host, &restart, "true")?;
    }
    trial.succeeds(running).map(drop)
}

fn a_guest_never_boots(trial: &mut Trial) -> Result<()> {
    let spoil = r#"cd /run/morpho; cp --sparse=always images/*/root.img spoilt
        printf '#!/bin/sh\nexec sleep 1d\n' >init; chmod +x init
        printf 'cd /usr/sbin\nrm morpho-init\nwrite init morpho-init\n' | debugfs -w spoilt
        mount --bind spoilt images/*/root.img"#;
    let host = trial.worker_host();
    trial.break_on(host, spoil, "cd /run/morpho; umount -l images/*/root.img; rm spoilt init")?;
    ends(
        trial.scene.spawn(words!("up --workers 4"))?,
        1,
        &[&format!("on {host} has not booted"), "console"],
    )
    .map(drop)
}

fn a_worker_dies_in_mid_job(trial: &mut Trial) -> Result<()> {
    let (running, worker, host) = trial.in_mid_job()?;
    trial.break_on(&host, &format!("{} destroy {worker}", virsh()), "true")?;
    trial.succeeds(running).map(drop)
}

fn wait_for_datanodes(scene: &Scene) -> Result<()> {
    // After a long silence, TCP may take two minutes to try again.
    until_none(Duration::from_secs(180), || {
        let check = scene.lab.output(words!("data put tree/_0 /probe --replication 4"))?;
        Ok((!check.status.success()).then(|| String::from_utf8_lossy(&check.stderr).into()))
    })?;
    scene.lab.json(words!("data rm /probe")).map(drop)
}

fn a_datanode_dies_in_mid_job(trial: &mut Trial) -> Result<()> {
    let (running, _, host) = trial.in_mid_job()?;
    let kill = "pkill -KILL --ns $$ --nslist uts -f 'java .*/first/con[f]/datanode'";
    let start =
        format!("{JOIN} hdfs; setsid sh -c 'hadoop datanode; echo' </dev/null >/dev/null 2>&1 &");
    trial.break_on(&host, kill, &start)?;
    // Until the job ends, what its workers have written has one replica.
    let (start, (code, progress)) = (Instant::now(), running.finish()?);
    let error = progress.rsplit_once("\nerror: ").unwrap_or_default().1;
    println!(
        "    after {} s: {}",
        start.elapsed().as_secs(),
        if code == Some(0) { "done" } else { error }
    );
    ensure!(start.elapsed() < PROMPT, "it took too long");
    trial.mend()?;
    wait_for_datanodes(trial.scene)?;
    if code == Some(0) {
        ensure!(trial.scene.take_counts()?, "there is no output");
        return Ok(());
    }
    ensure!(code == Some(1) && error.contains(&format!("on {host}")), "{progress}");
    trial.run_again().map(drop)
}

fn the_namenode_is_in_safe_mode(trial: &mut Trial) -> Result<()> {
    let (running, ..) = trial.in_mid_job()?;
    trial.break_on("head", "hadoop dfsadmin -safemode enter", "hadoop dfsadmin -safemode leave")?;
    ends(running, 1, &["NameNode on head", "afe mode"])?;
    for command in ["run sort --input /kept --output /other", "data put tree /other"] {
        ends(trial.scene.spawn(words!("{command}"))?, 1, &["NameNode on head takes no changes"])?;
    }
    trial.run_again().map(drop)
}

fn the_hosts_disks_are_full(trial: &mut Trial) -> Result<()> {
    let scene = trial.scene;
    scene.lab.json(words!("up"))?;
    let fill = "for size in 100G 1M; do fallocate -l $size /run/morpho/full-$size; done; ! cat /dev/zero >/run/morpho/full-";
    for host in HOSTS {
        trial.break_on(host, fill, "rm /run/morpho/full-*")?;
    }
    ends(scene.spawn(words!("up --name second"))?, 3, &["head", "disk"])?;
    scene.lab.json(words!("down")).map(drop)
}

fn the_scratch_disks_are_full(trial: &mut Trial) -> Result<()> {
    let lab = &trial.scene.lab;
    lab.json(words!("up --scratch 256MiB"))?;
    for worker in ["w01", "w02"] {
        lab.in_guest(worker, "! cat /dev/zero >/scratch/full")?;
    }
    ends(trial.scene.spawn(words!("{RUN} --on ada"))?, 1, &["morpho-ada-w0", "on a", "disk"])?;
    lab.json(words!("down")).map(drop)
}
