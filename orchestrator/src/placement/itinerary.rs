//! Algorithm 2 with fewer workers than data hosts: the hosts that workers move on to.

use std::{cmp::Reverse, collections::BinaryHeap};

use morpho_testbed::Bytes;

use super::{HostIndex, Layout};

pub struct Itinerary {
    /// Each holds the most of what those before it lack.
    pub hosts: Vec<HostIndex>,
    /// What neither they nor the first workers' hosts hold.
    pub out_of_reach: Bytes,
}

pub fn itinerary(
    layout: &Layout,
    workers: &[HostIndex],
    has_room: impl Fn(HostIndex) -> bool,
) -> Itinerary {
    let graph = &layout.graph;
    let groups_on = |host: HostIndex| graph.edges_at[host].iter().map(|link| link.group as usize);
    let mut unread: Vec<_> = (0..graph.groups()).map(|group| graph.weight(group)).collect();
    workers.iter().flat_map(|host| groups_on(*host)).for_each(|group| unread[group] = 0);

    let candidates = (0..layout.held.len()).filter(|host| has_room(*host));
    let mut best: BinaryHeap<_> =
        candidates.map(|host| (layout.held[host].0, Reverse(host))).collect();
    let mut hosts = Vec::new();
    // A host's gain only shrinks, so one whose figure is still true when it comes up is the best.
    while let Some((listed @ 1.., Reverse(host))) = best.pop() {
        match groups_on(host).map(|group| unread[group]).sum() {
            gain if gain == listed => {
                groups_on(host).for_each(|group| unread[group] = 0);
                hosts.push(host);
            }
            gain => best.push((gain, Reverse(host))),
        }
    }
    Itinerary { hosts, out_of_reach: Bytes(unread.iter().sum()) }
}
