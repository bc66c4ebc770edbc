//! Which queued job starts next. Jobs go in order of arrival, with two bounded exceptions: a job
//! that has no room is passed by some that do, and one may wait for the hosts that hold its data.

use anyhow::Result;
use morpho_testbed::Testbed;

use crate::{
    blocks::BlockMap,
    error::DoesNotFit,
    plan::{self, Mode, Plan, Policy, Request, network, observed::Observed},
};

/// How many of the oldest jobs are looked at. It bounds the work of a decision, however long the queue.
pub const WINDOW: usize = 32;

#[derive(Clone, Copy)]
pub struct Rules {
    /// How many later jobs may start before one that has no room.
    pub passes: u32,
    /// The longest that a job that could start waits for its data hosts.
    pub data_wait_seconds: f64,
}

impl Default for Rules {
    fn default() -> Self {
        Self { passes: 8, data_wait_seconds: 120.0 }
    }
}

pub struct Scene<'a> {
    pub testbed: &'a Testbed,
    pub observed: &'a Observed,
    /// The hosts as they will be when the queue's own jobs have ended. Nothing says that other
    /// guests ever will, so no job waits for those at the cost of another.
    pub drained: &'a Observed,
    /// In seconds.
    pub now: f64,
}

/// What the queue remembers of a job from one decision to the next.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Standing {
    /// By how many later jobs.
    pub passed: u32,
    /// When it first could have started, far from its data.
    pub held_since: Option<f64>,
}

pub struct Waiting<'a> {
    pub request: &'a Request,
    pub input: &'a BlockMap,
    pub standing: &'a mut Standing,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wait {
    Room,
    /// Decide again at this time, if nothing has ended before.
    Data {
        until: f64,
    },
    /// An earlier job has been passed often enough.
    Turn,
}

impl Wait {
    pub fn until(&self) -> Option<f64> {
        if let Self::Data { until } = self { Some(*until) } else { None }
    }
}

pub struct Decision {
    /// Why each job waits, up to the one that has a verdict.
    pub waits: Vec<Wait>,
    /// For the job after those: the plan to start it with, or why it cannot be planned at all.
    pub verdict: Option<Result<Plan>>,
}

/// `queue` is in order of arrival. Decide again once the chosen job's guests are among the observed.
pub fn next(scene: &Scene, rules: Rules, queue: &mut [Waiting]) -> Decision {
    let (window, mut waits) = (queue.len().min(WINDOW), Vec::new());
    for at in 0..window {
        let job = &mut queue[at];
        let wait = match plan::plan(scene.testbed, scene.observed, Some(job.input), job.request) {
            Err(error) if error.is::<DoesNotFit>() => Wait::Room,
            Err(error) => return Decision { waits, verdict: Some(Err(error)) },
            Ok(plan) => match held_until(scene, rules, job, &plan) {
                Some(until) => Wait::Data { until },
                None => {
                    queue[..at].iter_mut().for_each(|it| it.standing.passed += 1);
                    return Decision { waits, verdict: Some(Ok(plan)) };
                }
            },
        };
        waits.push(wait);
        let fits_later =
            || plan::check_fits(scene.testbed, scene.drained, Some(job.input), job.request).is_ok();
        if job.standing.passed >= rules.passes && fits_later() {
            break;
        }
    }
    waits.resize(window, Wait::Turn);
    Decision { waits, verdict: None }
}

/// Nobody knows when running jobs end, so a job waits for as long as starting now would slow its
/// reads. It then loses at most twice what the better choice would have cost.
fn held_until(scene: &Scene, rules: Rules, job: &mut Waiting, now: &Plan) -> Option<f64> {
    if job.request.mode != Mode::Morpho || job.request.policy == Policy::RoundRobin {
        return None;
    }
    let seconds = |plan: &Plan| {
        let reads = plan.predicted?;
        Some(network::seconds(scene.testbed, job.input.size(), reads, plan.workers().len()))
    };
    let (far, since) = (seconds(now)?, job.standing.held_since.unwrap_or(scene.now));
    let is_over = |cost: f64| since + cost.min(rules.data_wait_seconds) <= scene.now;
    // The second plan cannot change this.
    if is_over(far) {
        return None;
    }
    let best = plan::plan(scene.testbed, scene.drained, Some(job.input), job.request).ok()?;
    let cost = far - seconds(&best)?;
    // A policy that draws hosts at random may only have had less luck now.
    (!is_over(cost) && !plan::has_room(scene.testbed, scene.observed, &best)).then(|| {
        job.standing.held_since = Some(since);
        since + cost.min(rules.data_wait_seconds)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{plan::observed::ObservedHost, samples};

    /// Each of these hosts has room for none of its 8 workers.
    fn full(hosts: &[&str]) -> Observed {
        let full = || ObservedHost { domains: vec![samples::domain(8, 8)], ..Default::default() };
        hosts.iter().map(|host| (host.to_string(), full())).collect()
    }

    /// Jobs of so many workers, all on 16 GB that a1 holds. Returns the waits, and whether one starts.
    fn decide(
        (observed, drained): (&Observed, &Observed),
        now: f64,
        jobs: &mut [(u32, Standing)],
    ) -> (Vec<Wait>, bool) {
        let testbed = samples::demo();
        let input = samples::blocks(&testbed, &[(1000, &["a1"])]);
        // Scratch disks for that much input would leave a host room for only one worker.
        let scratch = Some(morpho_testbed::Bytes::gib(1));
        let request = |workers| Request { scratch, ..samples::request(workers) };
        let requests: Vec<_> = jobs.iter().map(|(workers, _)| request(*workers)).collect();
        let mut queue: Vec<_> = (jobs.iter_mut().zip(&requests))
            .map(|((_, standing), request)| Waiting { request, input: &input, standing })
            .collect();
        let scene = Scene { testbed: &testbed, observed, drained, now };
        let Decision { waits, verdict } = next(&scene, Rules::default(), &mut queue);
        (waits, verdict.map(Result::unwrap).is_some())
    }

    #[test]
    fn small_jobs_pass_a_large_one_only_so_often() {
        let (busy, empty) = (full(&["a2", "a3", "a4"]), Observed::new());
        let mut jobs = [(20, Standing::default()), (1, Standing::default())];
        for _ in 0..Rules::default().passes {
            assert_eq!(decide((&busy, &empty), 0.0, &mut jobs), (vec![Wait::Room], true));
        }
        let blocked = (vec![Wait::Room, Wait::Turn], false);
        assert_eq!(decide((&busy, &empty), 0.0, &mut jobs), blocked);
        assert_eq!(decide((&empty, &empty), 0.0, &mut jobs), (vec![], true));
    }

    #[test]
    fn a_job_that_waits_for_others_guests_holds_nobody_up() {
        let busy = full(&["a2", "a3", "a4"]);
        let mut jobs = [(20, Standing { passed: 99, held_since: None }), (1, Standing::default())];
        assert_eq!(decide((&busy, &busy), 0.0, &mut jobs), (vec![Wait::Room], true));
    }

    #[test]
    fn a_job_waits_for_its_data_as_long_as_reading_from_afar_would_take() {
        let (busy, empty) = (full(&["a1"]), Observed::new());
        // Over two links of 1 Gbit/s.
        let until = 10.0 + 1000.0 * f64::from(16 << 20) / 250e6;
        let mut jobs = [(2, Standing::default())];
        for now in [10.0, until - 1.0] {
            let (waits, _) = decide((&busy, &empty), now, &mut jobs);
            assert!(matches!(waits[..], [Wait::Data { until: it }] if (it - until).abs() < 1e-6));
        }
        assert!(decide((&busy, &empty), until + 1e-3, &mut jobs).1);
        assert!(decide((&busy, &busy), 0.0, &mut [(2, Standing::default())]).1);
    }

    #[test]
    fn no_job_waits_for_hosts_that_have_room() {
        let (testbed, busy, empty) = (samples::demo(), full(&["a1"]), Observed::new());
        let input = samples::blocks(&testbed, &[(10, &["a1"]), (900, &["a2"]), (10, &["a3"])]);
        let scene = Scene { testbed: &testbed, observed: &busy, drained: &empty, now: 0.0 };
        for seed in 0..40 {
            let request = Request { policy: Policy::Paper, seed, ..samples::request(1) };
            let standing = &mut Standing::default();
            let queue = &mut [Waiting { request: &request, input: &input, standing }];
            assert!(next(&scene, Rules::default(), queue).verdict.is_some(), "seed {seed}");
        }
    }

    #[test]
    fn that_wait_has_a_limit() {
        let (busy, empty) = (full(&["a1"]), Observed::new());
        let until = Rules::default().data_wait_seconds;
        let (waits, _) = decide((&busy, &empty), 0.0, &mut [(1, Standing::default())]);
        assert_eq!(waits, [Wait::Data { until }]);
    }
}
