//! Simulated time: timers, and flows of work that share resources.
//!
//! Rates change whenever a flow starts or ends, and working them out is nearly all of the cost. So
//! it is done once for all that happens within a `step`. Each event keeps its own time, and a flow
//! counts from the event that started it. With a step of zero nothing is approximate.

use std::{cmp::Reverse, collections::BinaryHeap};

use super::share::{Demand, Resources};

pub struct Engine<E> {
    pub resources: Resources,
    step: f64,
    /// Flows have been worked out up to here. Events may lie a little before it.
    now: f64,
    /// Times are not negative, so their bits sort as they do.
    due: BinaryHeap<Reverse<(u64, E)>>,
    /// Each flow has the same position in these three.
    flows: Vec<Flow<E>>,
    demands: Vec<Demand>,
    /// Empty if flows have come or gone since they were worked out.
    rates: Vec<f64>,
}

struct Flow<E> {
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
            flows: Vec::new(),
            demands: Vec::new(),
            rates: Vec::new(),
        }
    }

    pub fn wake(&mut self, at: f64, event: E) {
        self.due.push(Reverse((at.abs().to_bits(), event)));
    }

    /// `event` comes when `amount` has flowed. `at` is the time of an event that has come.
    pub fn start(&mut self, at: f64, amount: f64, demand: Demand, event: E) {
        if amount <= 0.0 {
            return self.wake(at, event);
        }
        self.flows.push(Flow { left: amount, as_of: at, event });
        self.demands.push(demand);
        self.rates.clear();
    }

    /// The next event and its time, until there is none.
    pub fn next(&mut self) -> Option<(f64, E)> {
        if self.next_timer().is_none_or(|at| at > self.now) {
            self.advance();
        }
        self.due.pop().map(|Reverse((at, event))| (f64::from_bits(at), event))
    }

    fn next_timer(&self) -> Option<f64> {
        self.due.peek().map(|Reverse((at, _))| f64::from_bits(*at))
    }

    /// Moves on to the last flow's end that is within a step of the first event.
    fn advance(&mut self) {
        if self.rates.is_empty() {
            self.rates = self.resources.share(&self.demands);
        }
        let ends = || self.flows.iter().zip(&self.rates).map(|(flow, rate)| flow.end(*rate));
        let Some(first) = ends().chain(self.next_timer()).reduce(f64::min) else { return };
        let first = first.max(self.now);
        self.now = ends().filter(|end| *end <= first + self.step).fold(first, f64::max);

        for at in (0..self.flows.len()).rev() {
            let (flow, rate) = (&mut self.flows[at], self.rates[at]);
            let end = flow.end(rate);
            if end <= self.now {
                self.demands.swap_remove(at);
                let event = self.flows.swap_remove(at).event;
                self.wake(end, event);
            } else {
                flow.left = (flow.left - rate * (self.now - flow.as_of)).max(0.0);
                flow.as_of = self.now;
            }
        }
        if self.rates.len() != self.flows.len() {
            self.rates.clear();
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

    /// Twenty senders keep one link busy with 2,000 pieces.
    #[test]
    fn a_busy_link_carries_its_capacity_whatever_the_step() {
        for (step, tolerance) in [(0.0, 1e-9), (0.5, 0.002), (5.0, 0.01)] {
            let (mut engine, mut random) = (Engine::new(step), ChaCha8Rng::seed_from_u64(1));
            let link = engine.resources.add(100.0);
            let mut pieces: Vec<f64> = (0..2000).map(|_| random.random_range(1.0..50.0)).collect();
            let (expected, mut end) = (pieces.iter().sum::<f64>() / 100.0, 0.0_f64);
            (0..20).for_each(|sender| engine.wake(0.0, sender));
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
