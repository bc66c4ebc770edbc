//! Boots a guest on each host, and has it reach the other guests and the lasting HDFS.

use std::{net::SocketAddrV4, time::Duration};

use anyhow::Result;
use futures::future::join_all;
use morpho_testbed::{Bytes, Host, Hypervisor, Role, Testbed};

use super::Report;
use crate::{
    cluster::{self, Booted, Cluster},
    error::DoesNotFit,
    finding::{Findings, Topic},
    hadoop::hosts::Instance,
    interrupt::{self, or_stop},
    local,
    names::ClusterName,
    plan::{Guest, Mode, Request},
    remote::{Hosts, script::Script},
    task::{Record, Task},
};

/// An IPv4 and an ICMP header.
const PING_HEADERS: u32 = 28;
const CONNECT_SECONDS: f64 = 10.0;
const SSH_PORT: u16 = 22;
/// With an error on one of these, a host is known to take no guest.
const PREREQUISITES: [Topic; 8] = {
    use Topic::*;
    [Ssh, Libvirt, Programs, Kvm, Cores, Memory, Disk, Bridge]
};

/// Fails only if it is interrupted.
pub async fn check(all: &Hosts, owner: &str, report: &mut Report) -> Result<()> {
    let master = all.testbed.master();
    let mut testbed = all.testbed.clone();
    for host in testbed.hosts.iter_mut().filter(|it| report.has_failed(it, &PREREQUISITES)) {
        host.roles.retain(|role| *role != Role::Worker);
    }
    let workers = testbed.with_role(Role::Worker).count() as u32;
    if workers == 0 || report.has_failed(master, &PREREQUISITES) {
        let fix =
            "guests need the master host and a worker host; mend their errors, and check again";
        report.problems.about(Topic::Guests, &master.name).warning("no guest was tried", fix);
        return Ok(());
    }

    tracing::info!("booting a guest on each host");
    let name = ClusterName::for_owner(owner, &format!("-check-{}", local::random_id()));
    let request = Request {
        workers: Some(workers),
        scratch: Some(Bytes::mib(256)),
        ..Request::new(name, owner, Mode::Blind)
    };
    let hosts = Hosts::new(testbed);
    let mut probe = async |task: &Task<'_>| {
        let (cluster, outcomes) = cluster::boot_probes(task, &request).await?;
        let booted = judge_boots(&cluster, outcomes, report);
        tracing::info!("sending full-size packets from each guest");
        let targets = targets(&all.testbed, &booted, report);
        let reached = join_all(booted.iter().map(|guest| reach(&cluster, guest, &targets)));
        for found in or_stop(async { Ok(reached.await) }).await? {
            report.problems.include(found);
        }
        Ok(())
    };
    let probed = async {
        let task = cluster::begin(&hosts, &request.name, Record::new(owner, "check")).await?;
        cluster::attend(&task, probe(&task)).await
    };
    match probed.await {
        Err(error) if !interrupt::is_requested() => {
            let (about, problem) = (
                report.problems.about(Topic::Guests, &master.name),
                format!("the guests could not be tried: {error:#}"),
            );
            match error.is::<DoesNotFit>() {
                true => about.warning(problem, "check again when the hosts have room"),
                false => about.error(problem, "`up` would fail in the same way; mend that cause"),
            }
            Ok(())
        }
        probed => probed,
    }
}

/// Returns one guest of each host that booted its own.
fn judge_boots<'a>(
    cluster: &'a Cluster,
    outcomes: Vec<(&'a Host, Result<Booted>)>,
    report: &mut Report,
) -> Vec<&'a Guest> {
    let (testbed, mut booted) = (&cluster.hosts.testbed, Vec::new());
    for host in testbed.guest_hosts().filter(|it| cluster.plan.guests_on(&it.name).next().is_none())
    {
        let fix = "check again when it has room, or lower its `reserve`";
        report.problems.about(Topic::Guests, &host.name).warning("it has no room for a guest", fix);
    }
    for (host, outcome) in outcomes {
        match outcome {
            Ok(Booted { seconds, confinement }) => {
                let seen = report.seen(host);
                (seen.boot_seconds, seen.confinement) = (Some(seconds), confinement);
                booted.extend(cluster.plan.guests_on(&host.name).next());
            }
            Err(error) => {
                let (topic, fix) = match testbed.hypervisor {
                    Hypervisor::Kvm => (
                        Topic::Kvm,
                        "look in /var/log/libvirt/qemu there. A host that is itself a VM needs nested virtualisation, or another `hypervisor`",
                    ),
                    _ => (Topic::Guests, "look in /var/log/libvirt there"),
                };
                report
                    .problems
                    .about(topic, &host.name)
                    .error(format!("a guest did not boot: {error:#}"), fix);
            }
        }
    }
    booted
}

/// What a job's guests must reach, and what to call each.
fn targets(testbed: &Testbed, guests: &[&Guest], report: &Report) -> Vec<(SocketAddrV4, String)> {
    let guest =
        |it: &&Guest| (SocketAddrV4::new(it.address, SSH_PORT), format!("a guest on {}", it.host));
    let mut targets: Vec<_> = guests.iter().map(guest).collect();
    for instance in Instance::all(testbed) {
        let (ports, namenode) = (instance.ports(testbed), instance.namenode(testbed));
        let datanodes = instance.datanodes(testbed).map(|host| (host, ports.datanode, "DataNode"));
        let is_up = |host| {
            ![host, namenode]
                .iter()
                .any(|it| report.has_failed(it, &[Topic::Ssh, Topic::Bridge, Topic::Hdfs]))
        };
        for (host, port, daemon) in datanodes.chain([(namenode, ports.namenode_rpc, "NameNode")]) {
            let name = format!("the {instance} {daemon} on {}", host.name);
            targets.extend(is_up(host).then(|| (SocketAddrV4::new(host.address, port), name)));
        }
    }
    targets
}

async fn reach(
    cluster: &Cluster<'_>,
    guest: &Guest,
    targets: &[(SocketAddrV4, String)],
) -> Findings {
    let (mtu, mut found) = (cluster.hosts.testbed.network.mtu(), Findings::default());
    let script = Script::new("reaching the others", include_str!("reach.sh"))
        .arg(mtu - PING_HEADERS)
        .arg(CONNECT_SECONDS * cluster.plan.slowdown())
        .args(targets.iter().map(|(address, _)| address))
        .within(Duration::from_secs(120 + targets.len() as u64).mul_f64(cluster.plan.slowdown()));
    let failures = match async { cluster.login(guest).await?.run(script).await }.await {
        Ok(failures) => failures,
        Err(error) => {
            let fix =
                "the host's sshd must allow TCP forwarding, and the host must reach its own guests";
            found.about(Topic::Guests, &guest.host).error(format!("{error:#}"), fix);
            return found;
        }
    };
    for (kind, problem, fix) in [
        (
            "silent",
            "its guest cannot reach".into(),
            "the switch must accept guests' own MAC addresses, and no firewall may drop bridged packets; otherwise use `network.fabric = \"vxlan\"`",
        ),
        (
            "small",
            format!(
                "packets of {mtu} bytes, though not small ones, are lost between its guest and"
            ),
            "lower `network.mtu`, or raise the MTU of the links between them",
        ),
        (
            "closed",
            "its guest can ping, but not connect to".into(),
            "have the daemon listen on its host's `address`, and open the port to `network.subnet`",
        ),
    ] {
        let failed = |address| failures.lines().any(|line| line == format!("{kind} {address}"));
        let names: Vec<_> =
            targets.iter().filter(|it| failed(it.0)).map(|it| it.1.as_str()).collect();
        if !names.is_empty() {
            found
                .about(Topic::Guests, &guest.host)
                .error(format!("{problem} {}", names.join(", ")), fix);
        }
    }
    found
}
