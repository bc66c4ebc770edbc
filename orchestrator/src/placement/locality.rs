//! The default policy. It searches for the placement that is best in this order:
//!
//! 1. the most bytes read host-locally,
//! 2. Algorithm 2's nearest kinds of host,
//! 3. the fewest bytes across racks, of the input and the shuffle together,
//! 4. the fewest pairs of guests on one disk.
//!
//! The first alone is a coverage problem, and NP-hard. A greedy start is improved by simulated
//! annealing, which moves one worker at a time and keeps the maximum flow up to date.

use std::{cmp::Reverse, collections::BTreeSet};

use itertools::Itertools;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::{HostIndex, Layout, Placer, Problem, flow::Flow, predict};

pub struct Locality;

/// Each bounds one pass of the annealing. `WORK` is in `Flow::work`, and is what a large problem
/// runs out of: its greedy start is close to the best, and each move costs more.
const MOVES: u64 = 40_000;
const WORK: u64 = 6_000_000;
/// The first aim gets this many times the effort of the others.
const FIRST_AIM_EFFORT: u64 = 3;
/// How many of the placements that tie for the first aim are compared on the others.
const FINALISTS: usize = 64;

impl Placer for Locality {
    fn place(&self, problem: Problem) -> Vec<HostIndex> {
        let mut search = Search::new(problem);
        search.start_greedily();
        search.anneal(Aim::HostLocal);
        search.anneal(Aim::TieBreaks);
        search.winner()
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Aim {
    HostLocal,
    TieBreaks,
}

/// The later aims, as far as they need no flow. Less is better.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct TieBreaks {
    farness: u64,
    /// Ordered pairs of workers in one rack, each with itself included. Their shuffle stays there.
    rack_pairs: Reverse<u64>,
    disk_pairs: u64,
}

struct Search<'a> {
    problem: Problem<'a>,
    layout: &'a Layout,
    /// One worker's part of the input, in the flow's units.
    share: u64,
    flow: Flow<'a>,
    /// The hosts with room, and those of them that hold data.
    candidates: Vec<HostIndex>,
    holders: Vec<HostIndex>,
    workers: Vec<HostIndex>,
    on_host: Vec<u32>,
    in_rack: Vec<u64>,
    tie_breaks: TieBreaks,
    most_served: u64,
    finalists: BTreeSet<(TieBreaks, Vec<HostIndex>)>,
    random: ChaCha8Rng,
}

impl<'a> Search<'a> {
    fn new(problem: Problem<'a>) -> Self {
        let Problem { layout, room, workers, seed, .. } = problem;
        let candidates: Vec<_> = (0..room.len()).filter(|host| room[*host] > 0).collect();
        Self {
            problem,
            layout,
            share: layout.size.0,
            flow: Flow::new(&layout.graph, workers.into()),
            holders: candidates.iter().copied().filter(|host| layout.held[*host].0 > 0).collect(),
            candidates,
            workers: Vec::new(),
            on_host: vec![0; room.len()],
            in_rack: vec![0; layout.racks],
            tie_breaks: TieBreaks::default(),
            most_served: 0,
            finalists: BTreeSet::new(),
            random: ChaCha8Rng::seed_from_u64(seed),
        }
    }

    /// A step takes several times as long once the graph has outgrown the processor's caches.
    fn work_limit(&self) -> u64 {
        WORK / (1 + self.layout.graph.edge_count() as u64 / 400_000)
    }

    fn has_room(&self, host: HostIndex) -> bool {
        self.on_host[host] < self.problem.room[host]
    }

    /// What one more worker on `host` adds to the tie-breaks.
    fn step(&self, host: HostIndex) -> TieBreaks {
        TieBreaks {
            farness: self.layout.nearness[host] as u64,
            rack_pairs: Reverse(2 * self.in_rack[self.layout.rack_of[host]] + 1),
            disk_pairs: (self.on_host[host] + self.problem.residents[host]).into(),
        }
    }

    /// Returns how much more is host-local.
    fn add(&mut self, host: HostIndex) -> u64 {
        let step = self.step(host);
        self.tie_breaks.farness += step.farness;
        self.tie_breaks.rack_pairs.0 += step.rack_pairs.0;
        self.tie_breaks.disk_pairs += step.disk_pairs;
        self.on_host[host] += 1;
        self.in_rack[self.layout.rack_of[host]] += 1;
        self.workers.push(host);
        self.flow.raise(host, self.share)
    }

    fn remove(&mut self, worker: usize) -> HostIndex {
        let host = self.workers.swap_remove(worker);
        self.on_host[host] -= 1;
        self.in_rack[self.layout.rack_of[host]] -= 1;
        let step = self.step(host);
        self.tie_breaks.farness -= step.farness;
        self.tie_breaks.rack_pairs.0 -= step.rack_pairs.0;
        self.tie_breaks.disk_pairs -= step.disk_pairs;
        self.flow.lower(host, self.share);
        host
    }

    /// While some host can give a worker its whole share, the best by the tie-breaks gets it. After
    /// that, each goes where the most unserved data is.
    fn start_greedily(&mut self) {
        let count = u64::from(self.problem.workers);
        let mut hopeful = self.holders.clone();
        let mut wasted_work = 0;
        while (self.workers.len() as u64) < count {
            // A host that once fell short always will, because workers are only added.
            let could_fill = |host: HostIndex| {
                let sure = self.flow.open(host) >= self.share;
                let has_enough =
                    self.layout.held[host].0 * count >= self.flow.capacity(host) + self.share;
                self.has_room(host) && (sure || has_enough && wasted_work < self.work_limit())
            };
            hopeful.retain(|host| could_fill(*host));
            let rank = |host: HostIndex| (self.step(host), Reverse(self.flow.open(host)));
            let Some(host) = hopeful.iter().copied().min_by_key(|host| rank(*host)) else { break };
            let work = self.flow.work;
            if self.add(host) < self.share {
                self.remove(self.workers.len() - 1);
                hopeful.retain(|other| *other != host);
                wasted_work += self.flow.work - work;
            }
        }
        while (self.workers.len() as u64) < count {
            let open = self.candidates.iter().copied().filter(|host| self.has_room(*host));
            let best = open.min_by_key(|host| (Reverse(self.flow.open(*host)), self.step(*host)));
            self.add(best.expect("the rooms add up to the workers"));
        }
        self.remember();
    }

    /// No placement does better: the nearest and emptiest places, as if all were in one rack.
    fn ideal(&self) -> TieBreaks {
        let Problem { room, residents, workers, .. } = self.problem;
        let nearest = (self
            .candidates
            .iter()
            .map(|host| (self.layout.nearness[*host], residents[*host], room[*host])))
        .k_smallest(workers as usize);
        let places = nearest.flat_map(|(nearness, residents, room)| {
            (0..room).map(move |ours| (nearness as u64, u64::from(residents + ours)))
        });
        let (farness, disk_pairs) = places
            .k_smallest(workers as usize)
            .fold((0, 0), |sums, it| (sums.0 + it.0, sums.1 + it.1));
        TieBreaks { farness, rack_pairs: Reverse(u64::from(workers).pow(2)), disk_pairs }
    }

    fn anneal(&mut self, aim: Aim) {
        let (count, everything) =
            (self.workers.len() as u64, self.share * self.workers.len() as u64);
        let effort = if aim == Aim::HostLocal { FIRST_AIM_EFFORT } else { 1 };
        let (moves, work) = (
            (100 * count * self.candidates.len() as u64).min(MOVES) * effort,
            self.work_limit() * effort,
        );
        // Losses of about a block must be passable at first, or of a fiftieth of a share if that is more.
        let block = everything / self.layout.group_of_block.len() as u64;
        let hottest = block.min(self.share).max(self.share / 50) as f64;
        let (work_before, ideal) = (self.flow.work, self.ideal());
        for made in 0..moves {
            let spent = (made as f64 / moves as f64)
                .max((self.flow.work - work_before) as f64 / work as f64);
            let is_ideal = || self.finalists.first().is_some_and(|(best, _)| *best == ideal);
            let is_met = self.most_served == everything && (aim == Aim::HostLocal || is_ideal());
            if spent >= 1.0 || is_met {
                break;
            }
            let (temperature, leeway) = match aim {
                Aim::HostLocal => (hottest * (0.45 - 0.35 * spent), 1.0),
                Aim::TieBreaks => {
                    (hottest * 0.3 * (1.0 - spent).powi(4), 0.3 * (1.0 - spent).powi(4))
                }
            };
            self.try_move(temperature, leeway);
        }
        self.return_to_best();
    }

    /// `leeway` is the chance of taking a move that only makes the tie-breaks worse.
    fn try_move(&mut self, temperature: f64, leeway: f64) {
        let (served, tie_breaks) = (self.flow.served, self.tie_breaks);
        let worker = self.random.random_range(0..self.workers.len());
        let from = self.remove(worker);
        let to = self.propose(from);
        self.add(to);
        let loss = served as f64 - self.flow.served as f64;
        let chance = match self.flow.served == served {
            true if self.tie_breaks > tie_breaks => leeway,
            _ => (-loss / temperature).exp(),
        };
        self.remember();
        if to != from && self.random.random::<f64>() >= chance {
            self.remove(self.workers.len() - 1);
            self.add(from);
        }
    }

    fn propose(&mut self, from: HostIndex) -> HostIndex {
        let kind = self.random.random_range(0..4);
        let pool =
            if kind == 0 || self.holders.is_empty() { &self.candidates } else { &self.holders };
        let start = self.random.random_range(0..pool.len());
        let (tail, head) = pool.split_at(start);
        let mut others =
            head.iter().chain(tail).copied().filter(|host| *host != from && self.has_room(*host));
        let to = match kind {
            0 => others.next(),
            // A host that holds much can gain by takeovers, even if none of its data is unserved.
            1 => others
                .take(8)
                .max_by_key(|host| self.layout.held[*host] / (self.on_host[*host] + 1)),
            _ => others.max_by_key(|host| self.flow.open(*host).min(self.share)),
        };
        self.flow.work += pool.len() as u64 / 16;
        to.unwrap_or(from)
    }

    fn remember(&mut self) {
        if self.flow.served > self.most_served {
            self.most_served = self.flow.served;
            self.finalists.clear();
        }
        let has_a_chance = self.finalists.len() < FINALISTS
            || self.finalists.last().is_some_and(|(worst, _)| self.tie_breaks < *worst);
        if self.flow.served == self.most_served && has_a_chance {
            let mut workers = self.workers.clone();
            workers.sort_unstable();
            self.finalists.insert((self.tie_breaks, workers));
            if self.finalists.len() > FINALISTS {
                self.finalists.pop_last();
            }
        }
    }

    fn return_to_best(&mut self) {
        let (_, best) = self.finalists.first().expect("the greedy start is remembered").clone();
        self.move_to(&best);
    }

    fn move_to(&mut self, wanted: &[HostIndex]) {
        let mut missing = wanted.to_vec();
        for worker in (0..self.workers.len()).rev() {
            match missing.binary_search(&self.workers[worker]) {
                Ok(at) => missing.remove(at),
                Err(_) => self.remove(worker),
            };
        }
        for host in missing {
            self.add(host);
        }
    }

    /// Adds the input's part of the cross-rack bytes, which needs a flow for each finalist.
    fn winner(mut self) -> Vec<HostIndex> {
        let (count, size) = (self.workers.len() as u64, u128::from(self.share));
        let affordable = (WORK as usize / 8 / self.layout.graph.edge_count().max(1)).max(1);
        let mut finalists: Vec<_> =
            std::mem::take(&mut self.finalists).into_iter().take(affordable).collect();
        if finalists.len() > 1 {
            finalists.sort_by_cached_key(|(tie_breaks, workers)| {
                self.move_to(workers);
                let in_rack = predict::rack_local(self.layout, &mut self.flow, count);
                let staying = u128::from(in_rack) * u128::from(count)
                    + size * u128::from(tie_breaks.rack_pairs.0);
                (tie_breaks.farness, Reverse(staying), tie_breaks.disk_pairs)
            });
        }
        finalists.swap_remove(0).1
    }
}
