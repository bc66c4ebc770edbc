//! The speed of the experiment network, measured between pairs of hosts.

use anyhow::{Context, Result};
use futures::future::join_all;
use morpho_testbed::{Host, Rate, Testbed};
use serde::Serialize;

use super::Report;
use crate::{
    finding::{RUN_THE_ROLES, Topic},
    remote::{Hosts, channel::Channel, script::Script},
};

/// One TCP stream loses a little to headers and to its start.
const PLAUSIBLE: std::ops::RangeInclusive<f64> = 0.7..=1.3;

#[derive(Serialize)]
pub struct Link {
    pub from: String,
    pub to: String,
    pub crosses_racks: bool,
    pub bytes_per_second: f64,
}

type Pair<'a> = (&'a Host, &'a Host);

pub async fn check(hosts: &Hosts, reached: &[&Host], report: &mut Report) {
    let usable = |host: &&Host| !report.has_failed(host, &[Topic::Bridge, Topic::Programs]);
    let rounds =
        rounds(&hosts.testbed, &reached.iter().copied().filter(usable).collect::<Vec<_>>());
    for (round, number) in rounds.iter().zip(1..) {
        tracing::info!("measuring links: round {number} of {}", rounds.len());
        let speeds = join_all(round.iter().map(|pair| measure(hosts, *pair))).await;
        for (pair, speed) in round.iter().zip(speeds) {
            judge(&hosts.testbed, *pair, speed, report);
        }
    }
}

/// Every host is measured with one of its rack, and every rack with the first. The pairs of a round
/// share no link, so they can be measured at once.
fn rounds<'a>(testbed: &Testbed, hosts: &[&'a Host]) -> Vec<Vec<Pair<'a>>> {
    let in_rack = |rack| hosts.iter().copied().filter(|it| it.rack == rack).collect::<Vec<_>>();
    let racks: Vec<_> =
        testbed.racks().into_iter().map(in_rack).filter(|it| !it.is_empty()).collect();
    let neighbours = racks.iter().flat_map(|rack| rack.as_chunks().0.iter().map(|&[a, b]| (a, b)));
    let odd = racks.iter().filter(|rack| rack.len() > 1 && rack.len() % 2 == 1);
    let across = racks.iter().skip(1).map(|rack| vec![(rack[0], racks[0][0])]);
    let mut rounds =
        vec![neighbours.collect(), odd.map(|rack| (rack[rack.len() - 1], rack[0])).collect()];
    rounds.extend(across);
    if testbed.emulated {
        // Its links share the machine's cores.
        rounds = rounds.into_iter().flatten().map(|pair| vec![pair]).collect();
    }
    rounds.retain(|round| !round.is_empty());
    rounds
}

/// In bytes per second.
async fn measure(hosts: &Hosts, (from, to): Pair<'_>) -> Result<f64> {
    let Channel { sending_end, receiving_end } = Channel::between(from, to, 5);
    // The receiver hangs up after its second, which is how the sender ends.
    let send = Script::new("sending", r#"socat -u -b 1048576 -T 10 /dev/zero "$1" 2>&1 || true"#);
    let receive = Script::new("receiving", include_str!("receive.sh"));
    let (sender, receiver) = tokio::try_join!(hosts.ssh(from), hosts.ssh(to))?;
    let (complaint, received) = tokio::try_join!(
        sender.run(send.arg(sending_end)),
        receiver.run(receive.arg(receiving_end))
    )?;
    let numbers: Vec<f64> = received.split_whitespace().filter_map(|it| it.parse().ok()).collect();
    let speed = match numbers[..] {
        [start, bytes, end] if bytes > 0.0 => Some(bytes / (end - start)),
        _ => None,
    };
    speed.with_context(|| match complaint.trim().rsplit_once(": ") {
        Some((_, reason)) if !reason.contains("reset") => reason.to_owned(),
        _ => "they connect, but no data arrives".into(),
    })
}

fn judge(testbed: &Testbed, (from, to): Pair, speed: Result<f64>, report: &mut Report) {
    let about = report.problems.about(Topic::Links, &from.name);
    let bytes_per_second = match speed {
        Ok(speed) => speed,
        Err(error) => {
            return about.error(
                format!("it cannot send to {} at {}: {error:#}", to.name, to.address),
                "look at both hosts' `interface` or `underlay`, their firewalls, and `network.mtu`",
            );
        }
    };
    let (network, crosses_racks) = (&testbed.network, from.rack != to.rack);
    let declared = [network.host_link, network.rack_link.filter(|_| crosses_racks)];
    if let Some(declared) = declared.into_iter().flatten().min_by_key(|it| it.bits_per_second) {
        let ratio = bytes_per_second * 8.0 / declared.bits_per_second as f64;
        let problem = format!(
            "it sends {} to {}, and the file says {declared}",
            rounded(bytes_per_second),
            to.name
        );
        if ratio < *PLAUSIBLE.start() {
            about.warning(problem, "look for other traffic or a slow port, or correct the file");
        } else if ratio > *PLAUSIBLE.end() {
            about.warning(
                problem,
                format!(
                    "correct the file, or {RUN_THE_ROLES} with `-e network_enforce_rates=true`"
                ),
            );
        }
    }
    report.links.push(Link {
        from: from.name.clone(),
        to: to.name.clone(),
        crosses_racks,
        bytes_per_second,
    });
}

fn rounded(bytes_per_second: f64) -> Rate {
    Rate { bits_per_second: (bytes_per_second * 8e-6).round().max(1.0) as u64 * 1_000_000 }
}

impl Link {
    pub fn rate(&self) -> Rate {
        rounded(self.bytes_per_second)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::samples;

    #[test]
    fn every_host_is_measured_and_none_twice_at_once() {
        let testbed = samples::paper();
        let rounds = rounds(&testbed, &testbed.hosts.iter().collect::<Vec<_>>());
        let names = |round: &Vec<Pair>| -> Vec<_> {
            round.iter().flat_map(|(from, to)| [from.name.clone(), to.name.clone()]).collect()
        };
        assert_eq!(rounds.iter().flat_map(names).collect::<HashSet<_>>().len(), 22);
        assert!(rounds.iter().map(names).all(|it| HashSet::<&_>::from_iter(&it).len() == it.len()));
        assert_eq!(rounds.iter().flatten().filter(|(from, to)| from.rack != to.rack).count(), 2);
    }
}
