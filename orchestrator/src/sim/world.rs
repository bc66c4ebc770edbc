//! One run: jobs arrive, wait in the product's own queue, and compete for the testbed.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use rand_chacha::ChaCha8Rng;
use rustc_hash::FxHashMap;

use super::{
    Arrival, Purpose, Setting,
    engine::Engine,
    fabric::Fabric,
    job::{Job, Launch, Site, Step},
    outcome::{Outcome, Phases},
    storage::Storage,
};
use crate::{
    blocks::BlockMap,
    hadoop::hosts::Instance,
    placement::HostIndex,
    plan::{
        self, GuestRole, Plan,
        observed::{Domain, Mark, Observed},
    },
    schedule::{self, Rules, Scene, Standing, Wait, Waiting},
};

/// A number is a job's position among the arrivals.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Event {
    Job(usize, Step),
    Arrival(usize),
    /// A job has waited long enough for its data hosts.
    Patience,
}

struct Queued {
    id: usize,
    input: BlockMap,
    standing: Standing,
    random: ChaCha8Rng,
}

struct World<'a> {
    site: Site<'a>,
    arrivals: &'a [Arrival],
    host_named: FxHashMap<&'a str, HostIndex>,
    observed: Observed,
    queue: Vec<Queued>,
    running: BTreeMap<usize, (Job, Plan)>,
    outcomes: Vec<Outcome>,
    /// The time of the latest decision, and of the next that a timer asks for.
    now: f64,
    patience_ends: f64,
}

/// An outcome for each job. They are in order of arrival, and all have the same mode.
/// `progress` hears how many have ended.
pub fn run(
    setting: &Setting,
    arrivals: &[Arrival],
    seed: u64,
    progress: &dyn Fn(usize),
) -> Result<Vec<Outcome>> {
    let Some(first) = arrivals.first() else { return Ok(Vec::new()) };
    let (testbed, mut engine) = (setting.testbed, Engine::new(setting.step_seconds));
    let fabric = Fabric::new(testbed, setting.disk_contention, &mut engine.resources);
    let instance = Instance::for_mode(testbed, first.request.mode);
    let storage = Storage::new(testbed, instance, &fabric.rack_of);
    arrivals.iter().enumerate().for_each(|(id, job)| engine.wake(job.at, Event::Arrival(id)));
    let mut world = World {
        site: Site { setting, engine, fabric, storage },
        arrivals,
        host_named: testbed.hosts.iter().map(|host| host.name.as_str()).zip(0..).collect(),
        observed: Observed::new(),
        queue: Vec::new(),
        running: BTreeMap::new(),
        outcomes: vec![Outcome::default(); arrivals.len()],
        now: 0.0,
        patience_ends: 0.0,
    };

    let mut ended = 0;
    while let Some((at, event)) = world.site.engine.next() {
        match event {
            Event::Arrival(id) => world.enqueue(id, Purpose::Hdfs.random(seed, id))?,
            Event::Job(id, step) => {
                let (job, _) = world.running.get_mut(&id).expect("a job's last event is `Down`");
                job.handle(&mut world.site, at, step);
                if matches!(step, Step::Commit | Step::Fetch) {
                    progress(ended);
                }
                if step != Step::Down {
                    continue;
                }
                world.remove(id);
                ended += 1;
            }
            Event::Patience => {}
        }
        world.now = world.now.max(at);
        while world.start_next()? {
            progress(ended);
        }
    }
    assert_eq!(ended, arrivals.len(), "a job that waits has an event to wait for");
    Ok(world.outcomes)
}

impl World<'_> {
    fn enqueue(&mut self, id: usize, mut random: ChaCha8Rng) -> Result<()> {
        let input = (self.site.storage.put(&self.arrivals[id].input, Some(1), &mut random))
            .with_context(|| format!("placing the input of job {}", id + 1))?;
        self.queue.push(Queued { id, input, standing: Standing::default(), random });
        Ok(())
    }

    /// Returns whether a job started.
    fn start_next(&mut self) -> Result<bool> {
        let (testbed, drained) = (self.site.setting.testbed, &Observed::new());
        let scene = Scene { testbed, observed: &self.observed, drained, now: self.now };
        let mut waiting: Vec<_> = (self.queue.iter_mut().take(schedule::WINDOW))
            .map(|Queued { id, input, standing, .. }| Waiting {
                request: &self.arrivals[*id].request,
                input,
                standing,
            })
            .collect();
        let decision = schedule::next(&scene, Rules::default(), &mut waiting);
        // With the testbed empty, a job that has no room never will. Its plan says why.
        let hopeless = waiting.first().filter(|_| self.running.is_empty());
        let refusal =
            || hopeless.map(|job| (0, plan::plan(testbed, drained, Some(job.input), job.request)));
        if let Some((at, plan)) =
            decision.verdict.map(|it| (decision.waits.len(), it)).or_else(refusal)
        {
            let queued = self.queue.remove(at);
            let plan = plan.with_context(|| format!("planning job {}", queued.id + 1))?;
            return self.start(queued, plan).map(|()| true);
        }
        let soonest = decision.waits.iter().filter_map(Wait::until).reduce(f64::min);
        if let Some(until) = soonest.filter(|it| *it != self.patience_ends) {
            self.patience_ends = until;
            self.site.engine.wake(until, Event::Patience);
        }
        Ok(false)
    }

    fn start(&mut self, Queued { id, input, random, .. }: Queued, plan: Plan) -> Result<()> {
        let (arrival, setting) = (&self.arrivals[id], self.site.setting);
        let takes_room = |role| role == GuestRole::Worker || !setting.is_generated;
        for guest in plan.vms.iter().filter(|guest| takes_room(guest.role)) {
            let (owner, cluster) = (plan.owner.clone(), plan.name.clone());
            self.observed.entry(guest.host.clone()).or_default().domains.push(Domain {
                name: guest.name.clone(),
                vcpus: guest.vcpus,
                memory: guest.memory,
                cores: guest.cores.iter().copied().collect(),
                macs: Vec::from_iter((!setting.is_generated).then(|| guest.mac.clone())),
                confinement: None,
                mark: Some(Mark {
                    owner,
                    cluster,
                    mode: plan.mode,
                    role: guest.role,
                    address: guest.address,
                }),
            });
        }
        let outcome = Outcome {
            workload: arrival.workload.clone(),
            workers: plan.workers().len() as u32,
            arrival: arrival.at,
            phases: Phases { queue: self.now - arrival.at, ..Phases::default() },
            ..Outcome::default()
        };
        let hosts: Vec<_> = plan.vms.iter().map(|guest| self.host_named[&*guest.host]).collect();
        let speeds = setting.calibration.speeds(&arrival.workload)?;
        let launch =
            Launch { id, outcome, plan: &plan, hosts: &hosts, input: &input, speeds, random };
        let job = Job::start(&mut self.site, self.now, launch)?;
        self.running.insert(id, (job, plan));
        Ok(())
    }

    fn remove(&mut self, id: usize) {
        let (job, plan) = self.running.remove(&id).expect("it has just had an event");
        for guest in &plan.vms {
            if let Some(host) = self.observed.get_mut(&guest.host) {
                host.domains.retain(|domain| domain.name != guest.name);
            }
        }
        self.outcomes[id] = job.outcome;
    }
}
