//! How far the hosts' clocks are apart. Logs and samples from different hosts share one timeline.

use anyhow::Result;
use futures::future::join_all;
use morpho_testbed::Host;

use super::Report;
use crate::{
    finding::{RUN_THE_ROLES, Topic},
    local,
    remote::{Hosts, script::Script},
};

const TOLERATED_SECONDS: f64 = 0.1;
const READINGS: usize = 5;

/// A clock's lead on the controller's, give or take `doubt`.
#[derive(Clone, Copy)]
struct Reading {
    lead: f64,
    doubt: f64,
}

pub async fn check(hosts: &Hosts, reached: &[&Host], report: &mut Report) {
    let mut readings = Vec::new();
    for (host, reading) in
        reached.iter().zip(join_all(reached.iter().map(|it| read(hosts, it))).await)
    {
        match reading {
            Ok(reading) => readings.push((*host, reading)),
            Err(error) => (report.problems.about(Topic::Clock, &host.name))
                .warning(format!("its clock was not read: {error:#}"), "check again"),
        }
    }
    readings.sort_by(|a, b| a.1.lead.total_cmp(&b.1.lead));
    let Some(&(_, median)) = readings.get(readings.len() / 2) else { return };
    for (host, Reading { lead, doubt }) in readings {
        let skew = lead - median.lead;
        report.seen(host).clock_seconds = Some(skew);
        if skew.abs() > TOLERATED_SECONDS + doubt + median.doubt {
            report.problems.about(Topic::Clock, &host.name).warning(
                format!("its clock is {skew:+.1} s from the other hosts'"),
                format!("{RUN_THE_ROLES}; hosts that reach no time server need `-e time_sync_server=ADDRESS`"),
            );
        }
    }
}

/// The reading with the shortest round trip.
async fn read(hosts: &Hosts, host: &Host) -> Result<Reading> {
    let clock =
        Script::new("reading the clock", "echo ready; while read -r _; do date +%s.%N; done");
    let (mut clock, _) = hosts.ssh(host).await?.hold(clock).await?;
    let mut best = Reading { lead: 0.0, doubt: f64::INFINITY };
    for _ in 0..READINGS {
        let (before, theirs, after) =
            (local::now(), clock.ask("").await?.trim().parse::<f64>()?, local::now());
        if (after - before) / 2.0 < best.doubt {
            best = Reading { lead: theirs - (before + after) / 2.0, doubt: (after - before) / 2.0 };
        }
    }
    Ok(best)
}
