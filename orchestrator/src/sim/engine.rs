//! Simulated time: timers, tasks that share cores, and flows that share links and disks.
//!
//! Rates change whenever a flow starts or ends, and working them out takes a pass over all flows.
//! So it waits until a small share of them has ended, but for no longer than a `step`. Each event
//! keeps its own time, and a flow counts from the event that started it. With a step of zero, or
//! with few flows, nothing is approximate.

use std::{cmp::Reverse, collections::BinaryHeap};

use super::{
    cores::Cores,
    share::{Demand, FlowId, Resources},
};

/// Rates are worked out again when one in so many flows has ended. An event's cost then does not
/// grow with the data centre.
const STALE_ONE_IN: usize = 50;
/// With that many flows, they also stay for at least this share of a step.
const SHORTEST_STEP: f64 = 0.05;
/// The share of a step that counts as no time.
const INSTANT: f64 = 0.002;

pub struct Engine<E> {
    pub resources: Resources,
    step: f64,
    /// Flows have been worked out up to here. Events may lie a little before it.
    now: f64,
    /// Times are not negative, so their bits sort as they do.
    due: BinaryHeap<Reverse<(u64, Due<E>)>>,
    guests: Vec<Cores<E>>,
    flows: Vec<Flow<E>>,
    /// Whether flows have come or gone since their rates were worked out.
    is_stale: bool,
}

/// Names a guest's cores.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct GuestId(usize);

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Due<E> {
    /// A task would end then, as things stood.
    TaskEnd(GuestId),
    Event(E),
}

struct Flow<E> {
    id: FlowId,
    left: f64,
    as_of: f64,
    event: E,
}

impl<E> Flow<E> {
    fn end(&self, rate: f64) -> f64 {
        self.as_of + self.left / rate
    }
}

impl<E: Ord> Engine<E> {
    pub fn new(step: f64) -> Self {
        Self {
            resources: Resources::default(),
            step,
            now: 0.0,
            due: BinaryHeap::new(),
            guests: Vec::new(),
            flows: Vec::new(),
            is_stale: false,
        }
    }

    pub fn wake(&mut self, at: f64, event: E) {
        self.due.push(Reverse((at.abs().to_bits(), Due::Event(event))));
    }

    pub fn add_guest(&mut self, cores: f64) -> GuestId {
        self.guests.push(Cores::new(cores));
        GuestId(self.guests.len() - 1)
    }

    pub fn compute(&mut self, at: f64, guest: GuestId, core_seconds: f64, event: E) {
        if core_seconds <= 0.0 {
            return self.wake(at, event);
        }
        self.guests[guest.0].add(at, core_seconds, event);
        self.watch(guest);
    }

    fn watch(&mut self, guest: GuestId) {
        let end = self.guests[guest.0].next_end();
        self.due.extend(end.map(|at| Reverse((at.to_bits(), Due::TaskEnd(guest)))));
    }

    /// `event` comes when `amount` has flowed. `at` is the time of an event that has come.
    pub fn start(&mut self, at: f64, amount: f64, demand: Demand, event: E) {
        if amount <= 0.0 {
            return self.wake(at, event);
        }
        if demand.uses.is_empty() {
            return self.wake(at + amount / demand.limit, event);
        }
        self.flows.push(Flow { id: self.resources.start(&demand), left: amount, as_of: at, event });
        self.is_stale = true;
    }

    /// For flows of many streams. Until rates are next worked out, one that is over in an instant
    /// would keep most of every link that it touches. So it runs as if it were alone.
    pub fn start_wide(&mut self, at: f64, amount: f64, demand: Demand, event: E) {
        match amount / self.resources.rate_alone(&demand) {
            seconds if seconds < self.step * INSTANT => self.wake(at + seconds, event),
            _ => self.start(at, amount, demand, event),
        }
    }

    /// The next event and its time, until there is none.
    pub fn next(&mut self) -> Option<(f64, E)> {
        loop {
            if self.next_timer().is_none_or(|at| at > self.now) {
                self.advance();
            }
            let Reverse((at, due)) = self.due.pop()?;
            let at = f64::from_bits(at);
            match due {
                Due::Event(event) => return Some((at, event)),
                Due::TaskEnd(guest) => {
                    if let Some(event) = self.guests[guest.0].end(at) {
                        self.watch(guest);
                        return Some((at, event));
                    }
                }
            }
        }
    }

    fn next_timer(&self) -> Option<f64> {
        self.due.peek().map(|Reverse((at, _))| f64::from_bits(*at))
    }

    /// Moves on to the next event, and past the flows that end soon after it.
    fn advance(&mut self) {
        if std::mem::take(&mut self.is_stale) {
            self.resources.share();
        }
        let mut ends: Vec<_> =
            self.flows.iter().map(|flow| flow.end(self.resources.rate(flow.id))).collect();
        let Some(first) = ends.iter().copied().chain(self.next_timer()).reduce(f64::min) else {
            return;
        };
        let (first, most) = (first.max(self.now), ends.len() / STALE_ONE_IN);
        ends.retain(|end| *end <= first + self.step);
        if most < ends.len() {
            ends.select_nth_unstable_by(most, f64::total_cmp);
        }
        let soonest = if most > 0 { first + self.step * SHORTEST_STEP } else { first };
        self.now = ends.into_iter().take(most).fold(soonest, f64::max);

        for at in (0..self.flows.len()).rev() {
            let flow = &mut self.flows[at];
            let rate = self.resources.rate(flow.id);
            let end = flow.end(rate);
            if end <= self.now {
                self.resources.end(flow.id);
                self.is_stale = true;
                let event = self.flows.swap_remove(at).event;
                self.wake(end, event);
            } else {
                flow.left = (flow.left - rate * (self.now - flow.as_of)).max(0.0);
                flow.as_of = self.now;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;
    use crate::sim::share::Resource;

    fn over(link: Resource) -> Demand {
        Demand { uses: [(link, 1.0)].into_iter().collect(), limit: f64::INFINITY }
    }

    #[test]
    fn a_flow_slows_while_another_shares_its_link() {
        let mut engine = Engine::new(0.0);
        let link = engine.resources.add(10.0);
        engine.start(0.0, 100.0, over(link), "long");
        engine.wake(2.0, "timer");
        assert_eq!(engine.next(), Some((2.0, "timer")));
        engine.start(2.0, 20.0, over(link), "short");
        assert_eq!(engine.next(), Some((6.0, "short")));
        assert_eq!(engine.next(), Some((12.0, "long")));
        assert_eq!(engine.next(), None);
    }

    #[test]
    fn tasks_share_cores_but_none_gets_more_than_one() {
        let mut engine = Engine::new(0.0);
        let guest = engine.add_guest(1.5);
        engine.compute(0.0, guest, 10.0, "long");
        engine.wake(2.0, "timer");
        assert_eq!(engine.next(), Some((2.0, "timer")));
        engine.compute(2.0, guest, 3.0, "short");
        assert_eq!(engine.next(), Some((6.0, "short")));
        assert_eq!(engine.next(), Some((11.0, "long")));
        assert_eq!(engine.next(), None);
    }

    /// Two hundred senders keep one link busy with 2,000 pieces.
    #[test]
    fn a_busy_link_carries_its_capacity_whatever_the_step() {
        for (step, tolerance) in [(0.0, 1e-9), (5.0, 0.002)] {
            let (mut engine, mut random) = (Engine::new(step), ChaCha8Rng::seed_from_u64(1));
            let link = engine.resources.add(100.0);
            let mut pieces: Vec<f64> = (0..2000).map(|_| random.random_range(1.0..50.0)).collect();
            let (expected, mut end) = (pieces.iter().sum::<f64>() / 100.0, 0.0_f64);
            (0..200).for_each(|sender| engine.wake(0.0, sender));
            while let Some((at, sender)) = engine.next() {
                end = end.max(at);
                if let Some(piece) = pieces.pop() {
                    engine.start(at, piece, over(link), sender);
                }
            }
            assert!((end / expected - 1.0).abs() < tolerance, "{end} for {expected} at {step}");
        }
    }
}
