//! Max-min fairness: no flow can go faster without slowing one that is no faster than itself.
//!
//! Most links are nowhere near full, and leaving those out changes no rate. So each flow reserves a
//! few times its rate, and only resources that are *tight*, with more reserved than they have, are shared out.

use smallvec::SmallVec;

use super::filling::Filling;

/// A disk, or one direction of a link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Resource(u32);

#[derive(Clone, Copy)]
pub struct FlowId(u32);

/// What a flow needs.
pub struct Demand {
    /// How much of each resource one unit of its rate takes.
    pub uses: SmallVec<(Resource, f32), 6>,
    /// The rate that it could not exceed even alone.
    pub limit: f64,
}

/// More leaves fewer resources out, and less has reservations changed more often.
const HEADROOM: f64 = 2.0;

#[derive(Default)]
pub struct Resources {
    /// These three are by resource.
    capacities: Vec<f64>,
    reserved: Vec<f64>,
    members: Vec<Vec<Member>>,
    /// These four are by flow. One that has ended has no uses and a limit of zero.
    uses: Vec<Vec<Use>>,
    limits: Vec<f64>,
    reservations: Vec<f64>,
    rates: Vec<f64>,
    ended: Vec<FlowId>,
}

#[derive(Clone, Copy)]
struct Use {
    resource: u32,
    weight: f32,
    /// Among the resource's members.
    position: u32,
}

#[derive(Clone, Copy)]
struct Member {
    flow: u32,
    weight: f32,
    /// Among the flow's uses.
    position: u32,
}

impl Resources {
    pub fn add(&mut self, capacity: f64) -> Resource {
        self.capacities.push(capacity);
        self.reserved.push(0.0);
        self.members.push(Vec::new());
        Resource(self.capacities.len() as u32 - 1)
    }

    pub fn rate_alone(&self, flow: &Demand) -> f64 {
        let allowed = |(resource, weight): &(Resource, f32)| {
            self.capacities[resource.0 as usize] / f64::from(*weight)
        };
        flow.uses.iter().map(allowed).fold(flow.limit, f64::min)
    }

    pub fn start(&mut self, demand: &Demand) -> FlowId {
        let id = self.ended.pop().unwrap_or_else(|| {
            self.uses.push(Vec::new());
            self.limits.push(0.0);
            self.reservations.push(0.0);
            FlowId(self.uses.len() as u32 - 1)
        });
        let flow = id.0 as usize;
        for (&(Resource(resource), weight), position) in demand.uses.iter().zip(0..) {
            let members = &mut self.members[resource as usize];
            self.uses[flow].push(Use { resource, weight, position: members.len() as u32 });
            members.push(Member { flow: id.0, weight, position });
        }
        self.limits[flow] = self.rate_alone(demand);
        self.reserve(flow, self.limits[flow], |_| ());
        id
    }

    pub fn end(&mut self, id: FlowId) {
        let flow = id.0 as usize;
        self.reserve(flow, 0.0, |_| ());
        self.limits[flow] = 0.0;
        for Use { resource, position, .. } in std::mem::take(&mut self.uses[flow]) {
            let members = &mut self.members[resource as usize];
            members.swap_remove(position as usize);
            if let Some(moved) = members.get(position as usize) {
                self.uses[moved.flow as usize][moved.position as usize].position = position;
            }
        }
        self.ended.push(id);
    }

    /// As of the last `share`.
    pub fn rate(&self, flow: FlowId) -> f64 {
        self.rates[flow.0 as usize]
    }

    pub fn share(&mut self) {
        loop {
            let tight =
                (0..self.capacities.len()).filter(|at| self.reserved[*at] > self.capacities[*at]);
            let mut filling = Filling::new(&self.limits);
            for at in tight {
                filling.add(
                    self.capacities[at],
                    self.members[at].iter().map(|it| (it.flow, it.weight)),
                );
            }
            self.rates = filling.fill();
            // Reservations only grow here, so this ends.
            if self.cover_rates() {
                break;
            }
        }
        for flow in 0..self.rates.len() {
            if self.rates[flow] * HEADROOM * HEADROOM < self.reservations[flow] {
                self.reserve(flow, self.rates[flow] * HEADROOM, |_| ());
            }
        }
    }

    /// Returns whether the resources that were left out can carry the rates.
    fn cover_rates(&mut self) -> bool {
        let mut tightened = Vec::new();
        for flow in 0..self.rates.len() {
            if self.rates[flow] > self.reservations[flow] {
                self.reserve(flow, self.limits[flow].min(self.rates[flow] * HEADROOM), |at| {
                    tightened.push(at)
                });
            }
        }
        let load = |at: usize| {
            self.members[at]
                .iter()
                .map(|it| self.rates[it.flow as usize] * f64::from(it.weight))
                .sum::<f64>()
        };
        tightened.into_iter().all(|at| load(at) <= self.capacities[at])
    }

    /// `tightened` hears of each resource that this makes tight.
    fn reserve(&mut self, flow: usize, rate: f64, mut tightened: impl FnMut(usize)) {
        let more = rate - std::mem::replace(&mut self.reservations[flow], rate);
        for Use { resource, weight, .. } in &self.uses[flow] {
            let (at, capacity) = (*resource as usize, self.capacities[*resource as usize]);
            let was_slack = self.reserved[at] <= capacity;
            self.reserved[at] += more * f64::from(*weight);
            if was_slack && self.reserved[at] > capacity {
                tightened(at);
            }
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
        let flows = flows.map(|demand| resources.start(&demand));
        resources.share();
        assert_eq!(flows.map(|flow| resources.rate(flow)), [1.0, 1.0, 3.0, 6.0]);
    }

    /// The definition: nothing is overdrawn, and each flow is the fastest on some full resource.
    #[test]
    fn random_networks_are_shared_fairly_as_flows_come_and_go() {
        let (mut random, mut resources) = (ChaCha8Rng::seed_from_u64(1), Resources::default());
        let all: Vec<_> =
            (0..12).map(|_| resources.add(10_f64.powf(random.random_range(0.0..3.0)))).collect();
        let mut running: Vec<(Demand, FlowId)> = Vec::new();
        for _ in 0..1000 {
            let ending = random.random_range(0.0..0.6);
            running
                .extract_if(.., |_| random.random_bool(ending))
                .for_each(|(_, id)| resources.end(id));
            for _ in 0..random.random_range(0..12) {
                let length = random.random_range(1..5);
                let path: Vec<_> = all.sample(&mut random, length).copied().collect();
                let uses = path.into_iter().map(|it| (it, random.random_range(0.01..3.0)));
                let demand =
                    Demand { uses: uses.collect(), limit: random.random_range(0.5..200.0) };
                let id = resources.start(&demand);
                running.push((demand, id));
            }
            resources.share();
            let (flows, rates): (Vec<_>, Vec<_>) =
                running.iter().map(|(demand, id)| (demand, resources.rate(*id))).unzip();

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
