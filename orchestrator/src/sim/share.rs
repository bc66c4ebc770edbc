//! Max-min fairness: no flow can go faster without slowing one that is no faster than itself.

use std::{cmp::Reverse, collections::BinaryHeap, ops::Range};

use smallvec::SmallVec;

/// A disk, or one direction of a link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Resource(u32);

/// What a flow needs.
pub struct Demand {
    /// How much of each resource one unit of its rate takes.
    pub uses: SmallVec<[(Resource, f32); 6]>,
    /// The rate that it could not exceed even alone.
    pub limit: f64,
}

#[derive(Default)]
pub struct Resources {
    capacities: Vec<f64>,
    /// For each resource, its position among those in use, while they are being shared.
    positions: Vec<u32>,
}

const UNUSED: u32 = u32::MAX;

impl Resources {
    pub fn add(&mut self, capacity: f64) -> Resource {
        self.capacities.push(capacity);
        self.positions.push(UNUSED);
        Resource(self.capacities.len() as u32 - 1)
    }

    pub fn rate_alone(&self, flow: &Demand) -> f64 {
        let allowed = |(resource, weight): &(Resource, f32)| {
            self.capacities[resource.0 as usize] / f64::from(*weight)
        };
        flow.uses.iter().map(allowed).fold(flow.limit, f64::min)
    }

    /// Each flow's rate.
    pub fn share(&mut self, flows: &[Demand]) -> Vec<f64> {
        let (mut filling, mut in_use) = (Filling::default(), Vec::new());
        filling.edges.reserve(flows.iter().map(|flow| flow.uses.len()).sum());
        filling.ends.push(0);
        for flow in flows {
            for &(Resource(resource), weight) in &flow.uses {
                let position = &mut self.positions[resource as usize];
                if *position == UNUSED {
                    *position = in_use.len() as u32;
                    in_use.push(resource);
                    filling.pools.push(Pool::new(self.capacities[resource as usize]));
                }
                filling.join(*position, weight);
            }
            filling.ends.push(filling.edges.len() as u32);
        }
        in_use.into_iter().for_each(|resource| self.positions[resource as usize] = UNUSED);
        filling.fill(flows)
    }
}

/// A resource that is in use.
struct Pool {
    /// What the settled flows leave of it, and the weight and number of the others.
    left: f64,
    weight: f64,
    unsettled: u32,
    /// Its part of `Filling::members`.
    members: Range<u32>,
}

impl Pool {
    fn new(capacity: f64) -> Self {
        Self { left: capacity, weight: 0.0, unsettled: 0, members: 0..0 }
    }

    /// The rate that each unsettled flow would get of it.
    fn offer(&self) -> f64 {
        self.left / self.weight
    }
}

/// One flow's use of one pool.
#[derive(Clone, Copy)]
struct Edge {
    pool: u32,
    weight: f32,
}

/// Progressive filling: all rates rise together, and a flow is settled when it reaches its limit
/// or one of its pools is full.
#[derive(Default)]
struct Filling {
    pools: Vec<Pool>,
    /// Flow by flow. `ends` has a zero, and then where each flow's end.
    edges: Vec<Edge>,
    ends: Vec<u32>,
    /// The flows, pool by pool.
    members: Vec<u32>,
    rates: Vec<Option<f64>>,
}

impl Filling {
    fn join(&mut self, position: u32, weight: f32) {
        let pool = &mut self.pools[position as usize];
        self.edges.push(Edge { pool: position, weight });
        pool.weight += f64::from(weight);
        pool.unsettled += 1;
    }

    fn list_members(&mut self) {
        let mut start = 0;
        for pool in &mut self.pools {
            pool.members = start..start;
            start += pool.unsettled;
        }
        self.members = vec![0; self.edges.len()];
        for (ends, flow) in self.ends.windows(2).zip(0..) {
            for edge in &self.edges[ends[0] as usize..ends[1] as usize] {
                let members = &mut self.pools[edge.pool as usize].members;
                self.members[members.end as usize] = flow;
                members.end += 1;
            }
        }
    }

    fn fill(mut self, flows: &[Demand]) -> Vec<f64> {
        self.list_members();
        self.rates = vec![None; flows.len()];
        // Rates are positive, so their bits sort as they do. Most pools never fill, and one sort
        // gets past those much sooner than a heap would. Only offers that have risen go into one.
        let mut offers: Vec<_> =
            self.pools.iter().map(|it| it.offer().to_bits()).zip(0..).collect();
        offers.sort_unstable_by_key(|(offer, _)| *offer);
        let mut limits: Vec<_> = flows.iter().map(|it| it.limit).zip(0..).collect();
        limits.retain(|(limit, _)| limit.is_finite());
        limits.sort_unstable_by_key(|(limit, _)| limit.to_bits());
        let (mut offers, mut limits) =
            (offers.into_iter().peekable(), limits.into_iter().peekable());
        let mut risen = BinaryHeap::<Reverse<(u64, usize)>>::new();

        while let Some((offer, at)) = (offers
            .next_if(|it| risen.peek().is_none_or(|other| *it < other.0)))
        .or_else(|| risen.pop().map(|it| it.0))
        {
            let level = f64::from_bits(offer);
            while let Some((limit, flow)) = limits.next_if(|(limit, _)| *limit <= level) {
                self.settle(flow, limit);
            }
            let pool = &self.pools[at];
            if pool.unsettled > 0 && pool.offer() > level {
                risen.push(Reverse((pool.offer().to_bits(), at)));
            } else if pool.unsettled > 0 {
                for member in pool.members.clone() {
                    self.settle(self.members[member as usize] as usize, level);
                }
            }
        }
        self.rates.into_iter().zip(flows).map(|(rate, flow)| rate.unwrap_or(flow.limit)).collect()
    }

    fn settle(&mut self, flow: usize, rate: f64) {
        if self.rates[flow].is_some() {
            return;
        }
        self.rates[flow] = Some(rate);
        for edge in &self.edges[self.ends[flow] as usize..self.ends[flow + 1] as usize] {
            let pool = &mut self.pools[edge.pool as usize];
            pool.left -= rate * f64::from(edge.weight);
            pool.weight -= f64::from(edge.weight);
            pool.unsettled -= 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, seq::IndexedRandom};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    #[test]
    fn what_a_slow_flow_leaves_goes_to_the_others() {
        let mut resources = Resources::default();
        let [wide, narrow] = [10.0, 2.0].map(|capacity| resources.add(capacity));
        let flow = |path: &[Resource], limit| Demand {
            uses: path.iter().map(|it| (*it, 1.0)).collect(),
            limit,
        };
        let flows = [
            flow(&[wide, narrow], f64::INFINITY),
            flow(&[narrow], f64::INFINITY),
            flow(&[wide], 3.0),
            flow(&[wide], f64::INFINITY),
        ];
        assert_eq!(resources.share(&flows), [1.0, 1.0, 3.0, 6.0]);
    }

    /// The definition: nothing is overdrawn, and each flow is the fastest on some full resource.
    #[test]
    fn random_networks_are_shared_fairly() {
        let mut random = ChaCha8Rng::seed_from_u64(1);
        for _ in 0..200 {
            let mut resources = Resources::default();
            let all: Vec<_> =
                (0..12).map(|_| resources.add(random.random_range(1.0..100.0))).collect();
            let flow = |_| {
                let length = random.random_range(1..5);
                let path: Vec<_> = all.sample(&mut random, length).copied().collect();
                let uses = path.into_iter().map(|it| (it, random.random_range(0.01..3.0)));
                Demand { uses: uses.collect(), limit: random.random_range(0.5..20.0) }
            };
            let flows: Vec<_> = (0..30).map(flow).collect();
            let rates = resources.share(&flows);

            let mut seen = vec![(0.0, 0.0_f64); all.len()];
            for (flow, rate) in flows.iter().zip(&rates) {
                for (resource, weight) in &flow.uses {
                    let (load, fastest) = &mut seen[resource.0 as usize];
                    *load += rate * f64::from(*weight) / resources.capacities[resource.0 as usize];
                    *fastest = fastest.max(*rate);
                }
            }
            assert!(seen.iter().all(|(load, _)| *load < 1.0 + 1e-6));
            for (flow, rate) in flows.iter().zip(rates) {
                let holds_it_back = |(resource, _): &(Resource, f32)| {
                    let (load, fastest) = seen[resource.0 as usize];
                    load > 1.0 - 1e-6 && rate > fastest - 1e-6
                };
                assert!(rate <= flow.limit);
                assert!(rate == flow.limit || flow.uses.iter().any(holds_it_back));
            }
        }
    }
}
