//! A testbed's links and disks as resources, and what a transfer takes of each.

use morpho_testbed::{Rate, Testbed};
use rustc_hash::FxHashMap;

use super::share::{Demand, Resource, Resources};
use crate::{
    distance::ByDistance,
    placement::{HostIndex, Layout},
};

/// One with no stated rate is absent, and limits nothing.
#[derive(Clone, Copy)]
struct Link {
    out: Option<Resource>,
    back: Option<Resource>,
}

#[derive(Clone, Copy)]
enum Disk {
    Shared {
        reading: Resource,
        writing: Resource,
    },
    /// Each stream gets this rate, however many there are.
    Unshared(f64),
}

pub struct Fabric {
    pub rack_of: Vec<usize>,
    host_links: Vec<Link>,
    rack_links: Vec<Link>,
    disks: Vec<Disk>,
}

impl Fabric {
    pub fn new(testbed: &Testbed, disk_contention: bool, resources: &mut Resources) -> Self {
        let Layout { rack_of, racks, .. } = Layout::new(testbed, None);
        let mut links = |count, rate: Option<Rate>| -> Vec<_> {
            let mut direction = || rate.map(|it| resources.add(it.bytes_per_second()));
            (0..count).map(|_| Link { out: direction(), back: direction() }).collect()
        };
        let host_links = links(rack_of.len(), testbed.network.host_link);
        let rack_links = links(racks, testbed.network.rack_link);
        let disk = |rate: Option<f64>| match rate {
            Some(rate) if disk_contention => {
                let reading = resources.add(rate);
                // A real disk does one or the other at a time. An emulated one limits each apart.
                let writing = if testbed.emulated { resources.add(rate) } else { reading };
                Disk::Shared { reading, writing }
            }
            rate => Disk::Unshared(rate.unwrap_or(f64::INFINITY)),
        };
        let rates = testbed.hosts.iter().map(|host| host.disk_rate.map(Rate::bytes_per_second));
        Self { rack_of, host_links, rack_links, disks: rates.map(disk).collect() }
    }

    pub fn transfer(&self) -> Transfer<'_> {
        Transfer { fabric: self, loads: FxHashMap::default(), limit: f64::INFINITY }
    }

    /// Adds bytes to the distance that they travel.
    pub fn count(&self, [from, to]: [HostIndex; 2], bytes: f64, tally: &mut ByDistance<f64>) {
        if from == to {
            tally.host_local += bytes;
        } else if self.rack_of[from] == self.rack_of[to] {
            tally.rack_local += bytes;
        } else {
            tally.cross_rack += bytes;
        }
    }
}

/// Reads, sends and writes that advance together, as the stages of a pipeline do.
pub struct Transfer<'a> {
    fabric: &'a Fabric,
    loads: FxHashMap<Resource, f64>,
    limit: f64,
}

impl Transfer<'_> {
    pub fn read(&mut self, host: HostIndex, bytes: f64) {
        match self.fabric.disks[host] {
            Disk::Shared { reading, .. } => self.load(Some(reading), bytes),
            Disk::Unshared(rate) => self.limit = self.limit.min(rate),
        }
    }

    pub fn write(&mut self, host: HostIndex, bytes: f64) {
        match self.fabric.disks[host] {
            Disk::Shared { writing, .. } => self.load(Some(writing), bytes),
            Disk::Unshared(rate) => self.limit = self.limit.min(rate),
        }
    }

    pub fn send(&mut self, [from, to]: [HostIndex; 2], bytes: f64, tally: &mut ByDistance<f64>) {
        let Fabric { rack_of, host_links, rack_links, .. } = self.fabric;
        self.fabric.count([from, to], bytes, tally);
        for (links, from, to) in [(host_links, from, to), (rack_links, rack_of[from], rack_of[to])]
        {
            if from != to {
                self.load(links[from].out, bytes);
                self.load(links[to].back, bytes);
            }
        }
    }

    /// Sends a block down a line of hosts, each of which keeps a replica.
    pub fn replicate(
        &mut self,
        mut from: HostIndex,
        holders: impl Iterator<Item = HostIndex>,
        bytes: f64,
        tally: &mut ByDistance<f64>,
    ) {
        for to in holders {
            self.send([from, to], bytes, tally);
            self.write(to, bytes);
            from = to;
        }
    }

    fn load(&mut self, resource: Option<Resource>, bytes: f64) {
        if let Some(resource) = resource {
            *self.loads.entry(resource).or_default() += bytes;
        }
    }

    /// As a flow whose rate is that of one stream, if each stream carries `per_stream` bytes.
    pub fn demand(self, per_stream: f64) -> Demand {
        let uses = self.loads.into_iter().map(|(it, bytes)| (it, (bytes / per_stream) as f32));
        Demand { uses: uses.filter(|(_, weight)| weight.is_normal()).collect(), limit: self.limit }
    }
}
