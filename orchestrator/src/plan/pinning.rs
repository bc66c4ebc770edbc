//! The cores that are left on a host, and which of them the next guest gets.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use morpho_testbed::{Bytes, Host};

use super::{
    cpus::{Cpu, Topology},
    observed::{Domain, ObservedHost},
    sizing::Size,
};

#[derive(Clone)]
pub struct FreeCores {
    /// Each with the number of other domains that may run on its core.
    cpus: Vec<(Cpu, usize)>,
    /// What the file leaves to guests, which may be fewer.
    count: u32,
    /// Empty unless there are several nodes.
    node_memory: BTreeMap<u32, Bytes>,
}

#[derive(Default)]
pub struct Pinned {
    /// One for each vCPU.
    pub cpus: Vec<u32>,
    /// The node that holds its memory too.
    pub node: Option<u32>,
}

impl FreeCores {
    pub fn of(host: &Host, seen: &ObservedHost) -> Self {
        let busy: u32 = seen.domains.iter().map(|domain| domain.vcpus).sum();
        if !host.pin {
            let count = host.guest_vcpus().saturating_sub(busy);
            return Self { count, cpus: Vec::new(), node_memory: BTreeMap::new() };
        }
        let flat = Topology::flat(host.cores);
        let topology = seen.topology.as_ref().filter(|it| it.can_pin(host)).unwrap_or(&flat);
        let pinned = |domain: &Domain| -> Vec<_> {
            topology.cpus.iter().filter(|cpu| domain.cores.contains(&cpu.id)).collect()
        };
        let (ours, foreign): (Vec<_>, Vec<_>) =
            seen.domains.iter().partition(|it| it.mark.is_some());
        // A foreign domain may be kept to more cores than it has vCPUs, so those are only avoided.
        let avoided: Vec<BTreeSet<_>> =
            foreign.iter().map(|it| pinned(it).iter().map(|cpu| cpu.core).collect()).collect();
        let for_guests = topology.divide(host).for_guests;
        let count = host.guest_cores().min(for_guests.len() as u32);
        let cpus: Vec<_> = (for_guests.into_iter())
            .filter(|cpu| !ours.iter().any(|domain| domain.cores.contains(&cpu.id)))
            .map(|cpu| (cpu, avoided.iter().filter(|it| it.contains(&cpu.core)).count()))
            .collect();

        let mut node_memory = topology.nodes.clone();
        node_memory.retain(|_, _| topology.nodes.len() > 1);
        // Memory is taken to lie evenly on the nodes where its user may run.
        let domains = seen.domains.iter().map(|it| (it.memory, pinned(it)));
        for (memory, on) in domains.chain([(host.reserve.memory, Vec::new())]) {
            charge(&mut node_memory, memory, on.iter().map(|cpu| cpu.node).collect());
        }
        Self { count: count.saturating_sub(busy).min(cpus.len() as u32), cpus, node_memory }
    }

    pub fn count(&self) -> u32 {
        self.count
    }

    /// For emulated hosts, whose cores are those of all the others too.
    pub fn set_load(&mut self, load: impl Fn(u32) -> usize) {
        self.cpus.iter_mut().for_each(|(cpu, others)| *others = load(cpu.id));
    }

    /// Takes cores for a guest that fits: on one node if any has enough, and best on one that has
    /// its memory too.
    pub fn take(&mut self, size: Size) -> Pinned {
        let mut free_threads = BTreeMap::<_, u32>::new();
        self.cpus.iter().for_each(|(cpu, _)| *free_threads.entry(cpu.core).or_default() += 1);
        // Idle cores come first, with their threads together, so guests share a core only at last.
        self.cpus.sort_by_key(|(cpu, load)| (*load, Reverse(free_threads[&cpu.core]), cpu.core));

        let vcpus = size.vcpus as usize;
        let on = |node: u32| self.cpus.iter().filter(move |(cpu, _)| cpu.node == node);
        let holds_memory = |node| self.node_memory.get(&node).is_some_and(|it| *it >= size.memory);
        let nodes: BTreeSet<_> = self.cpus.iter().map(|(cpu, _)| cpu.node).collect();
        let best = nodes.into_iter().filter(|node| on(*node).count() >= vcpus).min_by_key(|node| {
            let load: usize = on(*node).take(vcpus).map(|(_, load)| load).sum();
            (load, !holds_memory(*node), Reverse(on(*node).count()))
        });
        let candidates = self.cpus.iter().filter(|(cpu, _)| best.is_none_or(|it| it == cpu.node));
        let taken: Vec<_> = candidates.take(vcpus).map(|(cpu, _)| *cpu).collect();
        let node = best.filter(|node| holds_memory(*node));

        self.cpus.retain(|(cpu, _)| !taken.contains(cpu));
        self.count -= size.vcpus;
        charge(&mut self.node_memory, size.memory, taken.iter().map(|cpu| cpu.node).collect());
        Pinned { cpus: taken.iter().map(|cpu| cpu.id).collect(), node }
    }
}

/// Takes equal parts of `memory` from `nodes`, or from all if that is empty.
fn charge(free: &mut BTreeMap<u32, Bytes>, memory: Bytes, nodes: BTreeSet<u32>) {
    let parts = if nodes.is_empty() { free.len() } else { nodes.len() } as u32;
    for (_, free) in free.iter_mut().filter(|(node, _)| nodes.is_empty() || nodes.contains(node)) {
        *free = free.saturating_sub(memory / parts);
    }
}

#[cfg(test)]
mod tests {
    use morpho_testbed::Reserve;

    use super::*;
    use crate::samples;

    /// How a host numbers its threads, by the core and thread of each.
    type Numbering = fn(u32, u32) -> u32;
    /// Two sockets of six cores with two threads. Intel's firmware numbers second threads last,
    /// and QEMU's side by side.
    const NUMBERINGS: [Numbering; 2] =
        [|core, thread| core + 12 * thread, |core, thread| 2 * core + thread];
    /// Some firmware deals cores to the sockets in turn.
    const NODES: [fn(u32) -> u32; 2] = [|core| core / 6, |core| core % 2];

    fn two_sockets(gib_each: u64) -> impl Iterator<Item = Topology> {
        NUMBERINGS.into_iter().flat_map(move |id| {
            NODES.map(|node| {
                let line = |core, thread| format!("{},{core},{}", id(core, thread), node(core));
                let lines: Vec<_> = (0..24).map(|at| line(at % 12, at / 12)).collect();
                let nodes = [(0, Bytes::gib(gib_each)), (1, Bytes::gib(gib_each))].into();
                Topology::read(lines.iter().map(String::as_str), nodes).unwrap()
            })
        })
    }

    fn host(cores: u32, reserved: u32) -> Host {
        let reserve = Reserve { cores: reserved, memory: Bytes::gib(8) };
        Host { cores, reserve, ..samples::paper().hosts[1].clone() }
    }

    /// Each guest's threads and node, until the host is full.
    fn fill(
        topology: &Topology,
        host: &Host,
        vcpus: u32,
        gib: u64,
    ) -> Vec<(Vec<Cpu>, Option<u32>)> {
        let seen = ObservedHost { topology: Some(topology.clone()), ..Default::default() };
        let (mut free, mut guests) = (FreeCores::of(host, &seen), Vec::new());
        let cpu = |id| *topology.cpus.iter().find(|cpu| cpu.id == id).unwrap();
        while free.count() >= vcpus {
            let pinned = free.take(Size { vcpus, memory: Bytes::gib(gib), scratch: Bytes::ZERO });
            guests.push((pinned.cpus.into_iter().map(cpu).collect(), pinned.node));
        }
        guests
    }

    fn cores(cpus: impl IntoIterator<Item = Cpu>) -> BTreeSet<u32> {
        cpus.into_iter().map(|cpu| cpu.core).collect()
    }

    fn reserved_cores(topology: &Topology, host: &Host) -> BTreeSet<u32> {
        let reserved = topology.divide(host).reserved;
        let whole = cores(topology.cpus.iter().copied().filter(|it| reserved.contains(&it.id)));
        assert_eq!(reserved.len(), 2 * whole.len(), "both threads of each");
        whole
    }

    #[test]
    fn a_host_that_declares_its_physical_cores_gives_each_vcpu_a_whole_one() {
        for topology in two_sockets(8) {
            let guests = fill(&topology, &host(12, 4), 2, 2);
            let used = cores(guests.iter().flat_map(|(cpus, _)| cpus.clone()));
            assert_eq!((guests.len(), used.len()), (4, 8));
            assert!(used.is_disjoint(&reserved_cores(&topology, &host(12, 4))));
            for (cpus, node) in guests {
                assert!(cpus.iter().all(|cpu| Some(cpu.node) == node), "{cpus:?} on {node:?}");
            }
        }
    }

    #[test]
    fn with_threads_the_reservation_is_rounded_up_and_guests_share_a_core_last() {
        for topology in two_sockets(64) {
            let (host, small) = (host(24, 3), fill(&topology, &host(24, 3), 1, 1));
            assert_eq!(small.len(), 20);
            assert_eq!(cores(small[..10].iter().map(|(cpus, _)| cpus[0])).len(), 10);
            for (cpus, _) in fill(&topology, &host, 2, 2) {
                assert_eq!(cores(cpus.clone()).len(), 1);
                assert!(cores(cpus).is_disjoint(&reserved_cores(&topology, &host)));
            }
        }
    }

    #[test]
    fn memory_is_bound_only_to_a_node_that_has_it() {
        for topology in two_sockets(7) {
            // The reservation leaves 3 GiB on each node.
            let nodes: Vec<_> = fill(&topology, &host(12, 4), 2, 2).iter().map(|it| it.1).collect();
            assert_eq!(nodes, [Some(0), Some(1), None, None]);
            let wide = fill(&topology, &host(12, 4), 6, 1);
            assert_eq!((wide[0].0.len(), wide[0].1), (6, None));
        }
    }

    #[test]
    fn a_core_is_avoided_if_a_foreign_domain_has_its_other_thread() {
        let topology = two_sockets(8).next();
        let theirs = Domain { cores: [14, 15, 16, 17, 20, 21, 22].into(), ..samples::domain(1, 1) };
        let seen = ObservedHost { topology, domains: vec![theirs], ..Default::default() };
        let size = Size { vcpus: 1, memory: Bytes::gib(1), scratch: Bytes::ZERO };
        assert_eq!(FreeCores::of(&host(12, 4), &seen).take(size).cpus, [11]);
    }
}
