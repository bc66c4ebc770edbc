//! What a placement is worth, if each worker reads an equal part of the input from as near as it can.

use morpho_testbed::Bytes;
use serde::{Deserialize, Serialize};

use super::{HostIndex, Layout, flow::Flow, graph::GraphBuilder};
use crate::distance::ByDistance;

/// The paper leaves its distance undefined. These are the links on a path through the tree.
const HOPS: ByDistance<f64> = ByDistance { host_local: 0.0, rack_local: 2.0, cross_rack: 4.0 };

/// The paper's two costs, in bytes times hops.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cost {
    /// Of bringing the input to the maps.
    pub mcost: Bytes,
    /// Of the shuffle, if the maps write as much as they read and each worker reduces an equal part.
    pub rcost: Bytes,
}

pub struct Prediction {
    /// They add up to 1.
    pub shares: ByDistance<f64>,
    pub cost: Cost,
    /// What the workers of each host read there, together.
    pub read_on_host: Vec<Bytes>,
}

impl Prediction {
    /// What is still read from afar is taken to come from as far as before.
    pub fn raise_host_local(&mut self, share: f64) {
        let ByDistance { host_local, rack_local, cross_rack } = self.shares;
        let left = (1.0 - share) / (1.0 - host_local);
        self.shares = ByDistance {
            host_local: share,
            rack_local: rack_local * left,
            cross_rack: cross_rack * left,
        };
        self.cost.mcost = Bytes((self.cost.mcost.0 as f64 * left) as u64);
    }
}

/// The host-local flow for these workers. It counts in parts of a byte, one for each worker, so
/// that a worker's share is a whole number of them: the input's size.
pub(super) fn local_flow<'a>(layout: &'a Layout, workers: &[HostIndex]) -> Flow<'a> {
    let counts = tally(workers.iter().copied(), layout.held.len());
    Flow::solve(
        &layout.graph,
        workers.len() as u64,
        counts.into_iter().map(|count| count * layout.size.0),
    )
}

pub fn tally(items: impl Iterator<Item = usize>, kinds: usize) -> Vec<u64> {
    let mut counts = vec![0; kinds];
    items.for_each(|item| counts[item] += 1);
    counts
}

/// The input is not empty.
pub fn predict(layout: &Layout, workers: &[HostIndex]) -> Prediction {
    let (mut flow, count) = (local_flow(layout, workers), workers.len() as u64);
    let (all, in_rack) = (layout.size.0 * count, rack_local(layout, &mut flow, count));
    let share = |parts: u64| parts as f64 / all as f64;
    let shares = ByDistance {
        host_local: share(flow.served),
        rack_local: share(in_rack),
        cross_rack: share(all - flow.served - in_rack),
    };

    // The share of the shuffle that stays in a group is the chance that two workers are both in it.
    let together = |counts: Vec<u64>| {
        counts.iter().map(|it| it * it).sum::<u64>() as f64 / (count * count) as f64
    };
    let on_host = together(tally(workers.iter().copied(), layout.held.len()));
    let in_one_rack =
        together(tally(workers.iter().map(|host| layout.rack_of[*host]), layout.racks));
    let shuffle = ByDistance {
        host_local: on_host,
        rack_local: in_one_rack - on_host,
        cross_rack: 1.0 - in_one_rack,
    };
    let cost = |it: ByDistance<f64>| {
        let hops = it.rack_local * HOPS.rack_local + it.cross_rack * HOPS.cross_rack;
        Bytes((layout.size.0 as f64 * hops).round() as u64)
    };
    Prediction {
        shares,
        cost: Cost { mcost: cost(shares), rcost: cost(shuffle) },
        read_on_host: (0..layout.held.len()).map(|host| Bytes(flow.load(host) / count)).collect(),
    }
}

/// The most that can be read within a rack, without reading any less on the hosts themselves.
///
/// That keeps the full hosts full, of data that no host with slack holds. Only such data, then,
/// can go through a rack, and only to a host with slack. A second flow finds how much. In it, a
/// rack is a place that a stand-in group fills. Data that enters the rack pushes as much of the
/// stand-in out, onto the rack's hosts.
pub(super) fn rack_local(layout: &Layout, local: &mut Flow, scale: u64) -> u64 {
    if local.served == layout.size.0 * scale {
        return 0;
    }
    let (hosts, slack) = (layout.held.len(), local.slack_side());
    let mut capacities: Vec<_> = (0..hosts).map(|host| local.capacity(host)).collect();
    capacities.resize(hosts + layout.racks, 0);
    let mut slack_hosts = vec![Vec::new(); layout.racks];
    for host in (0..hosts).filter(|host| slack[*host]) {
        capacities[hosts + layout.rack_of[host]] += local.capacity(host);
        slack_hosts[layout.rack_of[host]].push(host);
    }

    let mut builder = GraphBuilder::default();
    for (rack, members) in (hosts..).zip(slack_hosts) {
        builder.add(members.into_iter().chain([rack]), capacities[rack]);
    }
    for group in 0..layout.graph.groups() {
        let (holders, weight) = (layout.graph.places(group), layout.graph.weight(group) * scale);
        if holders.clone().any(|host| slack[host]) {
            builder.add(holders.filter(|host| slack[*host]), weight);
        } else {
            let racks = holders.clone().map(|host| hosts + layout.rack_of[host]);
            builder.add(holders.chain(racks).filter(|place| capacities[*place] > 0), weight);
        }
    }
    let (graph, stand_ins) =
        (builder.build(capacities.len()), capacities[hosts..].iter().sum::<u64>());
    Flow::solve(&graph, 1, capacities).served - stand_ins - local.served
}
