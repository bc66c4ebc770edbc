//! Max-min fairness: no flow can go faster without slowing one that is no faster than itself.

use smallvec::SmallVec;

/// A link, a disk or some cores.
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
struct State {
    capacity: f64,
    /// What the settled flows leave of it, and the weight of the others.
    left: f64,
    weight: f64,
    /// The rate that each unsettled flow would get of it, and the least that one can take.
    offer: f64,
    slowest: f64,
}

#[derive(Default)]
pub struct Resources(Vec<State>);

impl Resources {
    pub fn add(&mut self, capacity: f64) -> Resource {
        self.0.push(State { capacity, ..State::default() });
        Resource(self.0.len() as u32 - 1)
    }

    fn state(&mut self, resource: Resource) -> &mut State {
        &mut self.0[resource.0 as usize]
    }

    /// Each flow's rate. A round settles the flows of every resource that none of them finds
    /// roomier than another, so few rounds are needed however many resources there are.
    pub fn share(&mut self, flows: &[Demand]) -> Vec<f64> {
        let mut in_use = Vec::new();
        for &(resource, weight) in flows.iter().flat_map(|flow| &flow.uses) {
            let state = self.state(resource);
            if state.weight == 0.0 {
                (state.left, state.offer) = (state.capacity, 0.0);
                in_use.push(resource);
            }
            state.weight += f64::from(weight);
        }

        let mut rates = vec![0.0; flows.len()];
        let (mut unsettled, mut contested): (Vec<_>, _) =
            ((0..flows.len()).collect(), in_use.clone());
        while !unsettled.is_empty() {
            for resource in &contested {
                let state = self.state(*resource);
                // Offers only rise, and rounding must not make one fall.
                state.offer = state.offer.max(state.left / state.weight);
                state.slowest = f64::INFINITY;
            }
            unsettled.iter().for_each(|at| rates[*at] = self.bid(&flows[*at]));
            contested.retain(|resource| self.state(*resource).slowest.is_finite());
            unsettled.retain(|at| !self.settle(&flows[*at], rates[*at]));
        }
        in_use.into_iter().for_each(|resource| self.state(resource).weight = 0.0);
        rates
    }

    /// The least that the flow is offered.
    fn bid(&mut self, flow: &Demand) -> f64 {
        let offers = flow.uses.iter().map(|(resource, _)| self.0[resource.0 as usize].offer);
        let rate = offers.fold(flow.limit, lesser);
        for (resource, _) in &flow.uses {
            let state = self.state(*resource);
            state.slowest = lesser(state.slowest, rate);
        }
        rate
    }

    /// Gives the flow this rate for good, if it can get no more.
    fn settle(&mut self, flow: &Demand, rate: f64) -> bool {
        let is_bottleneck = |(resource, _): &(Resource, f32)| {
            let state = &self.0[resource.0 as usize];
            state.slowest >= state.offer * (1.0 - 1e-9)
        };
        let is_settled = rate == flow.limit || flow.uses.iter().any(is_bottleneck);
        if is_settled {
            for &(resource, weight) in &flow.uses {
                let state = self.state(resource);
                state.left -= rate * f64::from(weight);
                state.weight -= f64::from(weight);
            }
        }
        is_settled
    }
}

/// `f64::min` spends several instructions on NaN, in the simulator's innermost loop.
fn lesser(a: f64, b: f64) -> f64 {
    if b < a { b } else { a }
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
                    *load += rate * f64::from(*weight) / resources.state(*resource).capacity;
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
