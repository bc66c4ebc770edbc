//! A block map in terms of the testbed's hosts.

use std::{collections::BTreeSet, net::Ipv4Addr};

use morpho_testbed::{Bytes, Testbed};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::{
    HostIndex,
    graph::{Graph, GraphBuilder},
};
use crate::blocks::BlockMap;

pub struct Layout {
    /// Blocks that have the same holders are one group, and hosts are the places.
    pub(super) graph: Graph,
    /// For each block, in the map's order.
    pub(super) group_of_block: Vec<u32>,
    /// Racks are numbered in the order of the file.
    pub rack_of: Vec<usize>,
    pub racks: usize,
    /// The bytes that each host can serve.
    pub held: Vec<Bytes>,
    pub size: Bytes,
    pub nearness: Vec<Nearness>,
    /// DataNodes that match no host.
    pub strangers: BTreeSet<Ipv4Addr>,
}

/// Algorithm 2's order of preference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Nearness {
    /// One that Algorithm 1 chose where that is recorded, and otherwise any holder.
    DataHost,
    HolderInRack,
    SameRack,
    HolderElsewhere,
    Elsewhere,
}

impl Layout {
    pub fn new(testbed: &Testbed, map: Option<&BlockMap>) -> Self {
        let index: FxHashMap<_, _> =
            testbed.hosts.iter().zip(0..).map(|(it, at)| (it.address, at)).collect();
        let (mut groups, mut strangers) = (GraphBuilder::default(), BTreeSet::new());
        let mut group_of_block = Vec::new();
        for block in map.iter().flat_map(|map| map.blocks()) {
            let host_of = |address: &Ipv4Addr| {
                index.get(address).copied().or_else(|| {
                    strangers.insert(*address);
                    None
                })
            };
            group_of_block
                .push(groups.add(block.replicas.iter().filter_map(host_of), block.size.0));
        }
        let graph = groups.build(testbed.hosts.len());
        let held: Vec<_> = graph.reach().into_iter().map(Bytes).collect();

        let (mut racks, mut rack_of) = (FxHashMap::default(), Vec::new());
        for neighbours in testbed.hosts.chunk_by(|a, b| a.rack == b.rack) {
            let next = racks.len();
            let rack = *racks.entry(&neighbours[0].rack).or_insert(next);
            rack_of.resize(rack_of.len() + neighbours.len(), rack);
        }
        let holds = |host: &HostIndex| held[*host] > Bytes::ZERO;
        let chosen = map.iter().flat_map(|map| &map.chosen).filter_map(|it| index.get(it).copied());
        let mut data_hosts: FxHashSet<_> = chosen.filter(holds).collect();
        if data_hosts.is_empty() {
            data_hosts = (0..held.len()).filter(holds).collect();
        }
        let data_racks: FxHashSet<_> = data_hosts.iter().map(|host| rack_of[*host]).collect();
        let nearness = |host| match (data_racks.contains(&rack_of[host]), holds(&host)) {
            _ if data_hosts.contains(&host) => Nearness::DataHost,
            (true, true) => Nearness::HolderInRack,
            (true, false) => Nearness::SameRack,
            (false, true) => Nearness::HolderElsewhere,
            (false, false) => Nearness::Elsewhere,
        };
        let nearness = (0..held.len()).map(nearness).collect();
        let size = map.map(BlockMap::size).unwrap_or_default();
        Self { graph, group_of_block, rack_of, racks: racks.len(), held, size, nearness, strangers }
    }

    pub fn data_hosts(&self) -> impl Iterator<Item = HostIndex> {
        (0..self.held.len()).filter(|host| self.nearness[*host] == Nearness::DataHost)
    }
}
