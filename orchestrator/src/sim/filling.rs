//! Progressive filling: all rates rise together, and a flow is settled when it reaches its limit or
//! one of its pools is full.

use std::{cmp::Reverse, collections::BinaryHeap, ops::Range};

struct Pool {
    /// What the settled flows leave of it, and the weight and number of the others.
    left: f64,
    weight: f64,
    unsettled: u32,
    /// Its part of `Filling::members`.
    members: Range<usize>,
}

impl Pool {
    /// The rate that each unsettled flow would get of it.
    fn offer(&self) -> f64 {
        self.left / self.weight
    }
}

pub struct Filling {
    pools: Vec<Pool>,
    /// Pool by pool: each flow, and its weight there.
    members: Vec<(u32, f32)>,
    /// The same flow by flow, with pools. A flow's lie together, since it is settled in all at once.
    edges: Vec<(u32, f32)>,
    /// Each flow's part of `edges`, until it is settled.
    unsettled: Vec<Range<u32>>,
    /// Its limit until then.
    rates: Vec<f64>,
}

impl Filling {
    /// Flows are named by their position among `limits`.
    pub fn new(limits: &[f64]) -> Self {
        let (pools, members, edges) = Default::default();
        Self { pools, members, edges, unsettled: vec![0..0; limits.len()], rates: limits.to_vec() }
    }

    /// A pool, with each of its flows and how much of it one unit of that flow's rate takes.
    pub fn add(&mut self, capacity: f64, members: impl Iterator<Item = (u32, f32)>) {
        let (first, mut weight) = (self.members.len(), 0.0);
        self.members.extend(members);
        for (flow, own) in &self.members[first..] {
            self.unsettled[*flow as usize].end += 1;
            weight += f64::from(*own);
        }
        let members = first..self.members.len();
        self.pools.push(Pool { left: capacity, weight, unsettled: members.len() as u32, members });
    }

    fn list_edges(&mut self) {
        let mut start = 0;
        for edges in &mut self.unsettled {
            (*edges, start) = (start..start, start + edges.end);
        }
        self.edges = vec![(0, 0.0); self.members.len()];
        for (pool, at) in self.pools.iter().zip(0..) {
            for &(flow, weight) in &self.members[pool.members.clone()] {
                let edges = &mut self.unsettled[flow as usize];
                self.edges[edges.end as usize] = (at, weight);
                edges.end += 1;
            }
        }
    }

    /// Each flow's rate.
    pub fn fill(mut self) -> Vec<f64> {
        self.list_edges();
        // Rates are positive, so their bits sort as they do.
        let mut offers: BinaryHeap<_> = self
            .pools
            .iter()
            .zip(0_usize..)
            .map(|(pool, at)| Reverse((pool.offer().to_bits(), at)))
            .collect();
        let pooled = (0..self.rates.len()).filter(|flow| !self.unsettled[*flow].is_empty());
        let mut limits: Vec<_> = pooled.map(|flow| (self.rates[flow].to_bits(), flow)).collect();
        limits.sort_unstable_by_key(|(limit, _)| *limit);
        let (mut left, mut limits) = (limits.len(), limits.into_iter().peekable());

        while let Some(Reverse((offer, at))) = offers.pop().filter(|_| left > 0) {
            if self.pools[at].unsettled == 0 {
                continue;
            }
            while let Some((limit, flow)) = limits.next_if(|(limit, _)| *limit <= offer) {
                left -= self.settle(flow, f64::from_bits(limit));
            }
            let (pool, level) = (&self.pools[at], f64::from_bits(offer));
            if pool.unsettled > 0 && pool.offer() > level {
                offers.push(Reverse((pool.offer().to_bits(), at)));
            } else {
                for member in pool.members.clone() {
                    left -= self.settle(self.members[member].0 as usize, level);
                }
            }
        }
        self.rates
    }

    /// Returns 1 unless it was settled before.
    fn settle(&mut self, flow: usize, rate: f64) -> usize {
        let Range { start, end } = std::mem::take(&mut self.unsettled[flow]);
        if start == end {
            return 0;
        }
        self.rates[flow] = rate;
        for &(pool, weight) in &self.edges[start as usize..end as usize] {
            let pool = &mut self.pools[pool as usize];
            pool.left -= rate * f64::from(weight);
            pool.weight -= f64::from(weight);
            pool.unsettled -= 1;
        }
        1
    }
}
