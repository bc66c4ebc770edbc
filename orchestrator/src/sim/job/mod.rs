//! One job on its cluster, from the guests' start to their removal. This file has the order of
//! things, and `work` what each of them takes of links, disks and cores.

mod launch;
mod work;

use std::mem::take;

use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;

pub use self::launch::Launch;
use super::{
    Setting,
    backlog::Backlog,
    engine::{Engine, GuestId},
    fabric::Fabric,
    hdfs::{Client, Hdfs, Piece},
    outcome::Outcome,
    storage::Storage,
    world::Event,
};
use crate::{
    calibration::{Overheads, Speeds},
    hadoop::guests::SLOW_START,
    placement::HostIndex,
    plan::Mode,
};

/// What all jobs share.
pub struct Site<'a> {
    pub setting: &'a Setting<'a>,
    pub engine: Engine<Event>,
    pub fabric: Fabric,
    pub storage: Storage<'a>,
}

/// What has just ended. A number is a slot's: first come the map slots, each worker's in turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    Up,
    Submit,
    JvmStart(usize),
    TaskStart(usize),
    /// A task's transfer or its computing, which run side by side.
    TaskPart(usize),
    Fetch,
    Commit,
    Replicate,
    Store,
    Down,
}

/// Which of Hadoop's jobs is running. Only `emr` mode has the copies.
#[derive(Clone, Copy, PartialEq)]
enum Stage {
    CopyIn,
    Compute,
    CopyOut,
}

struct Worker {
    host: HostIndex,
    /// How the lasting HDFS sees it.
    client: Client,
    guest: GuestId,
    idle_jvms: u32,
    /// Map output that no reducer has asked for yet.
    unfetched: f64,
}

#[derive(Clone, Default)]
struct Slot {
    piece: Option<Piece>,
    running_parts: u8,
}

#[derive(Default)]
struct Reducers {
    are_launched: bool,
    ready: usize,
    is_fetching: bool,
    fetched: f64,
    finished: usize,
}

pub struct Job {
    id: usize,
    pub outcome: Outcome,
    mode: Mode,
    speeds: Speeds,
    overheads: Overheads,
    random: ChaCha8Rng,
    master: HostIndex,
    workers: Vec<Worker>,
    /// In `emr` mode. Its nodes are the workers.
    temporary: Option<Hdfs>,
    map_slots: usize,
    slots: Vec<Slot>,
    stage: Stage,
    backlog: Backlog,
    reducers: Reducers,
    /// The blocks that this stage has written.
    written: Vec<Piece>,
    /// The time of its latest event. Those of different slots may come a little out of order.
    now: f64,
    phase_start: f64,
}

impl Job {
    pub fn handle(&mut self, site: &mut Site, at: f64, step: Step) {
        self.now = self.now.max(at);
        match step {
            Step::Up => {
                self.outcome.phases.up = self.lap();
                self.wait(site, self.overheads.first_submit_seconds, Step::Submit);
            }
            Step::Submit => {
                self.count_job_files(site);
                (0..self.map_slots).for_each(|slot| self.fill(site, at, slot));
                self.follow_maps(site);
            }
            Step::JvmStart(slot) => {
                let at = at + self.overheads.task_seconds;
                site.engine.wake(at, self.event(Step::TaskStart(slot)));
            }
            Step::TaskStart(slot) if slot < self.map_slots => self.run_map(site, at, slot),
            Step::TaskStart(_) => {
                self.reducers.ready += 1;
                self.follow_maps(site);
            }
            Step::TaskPart(slot) => {
                self.slots[slot].running_parts -= 1;
                if self.slots[slot].running_parts == 0 {
                    self.end_task(site, at, slot);
                }
            }
            Step::Fetch => {
                self.reducers.is_fetching = false;
                self.follow_maps(site);
            }
            Step::Commit => self.end_stage(site),
            Step::Replicate => self.wait(site, self.overheads.publish_seconds, Step::Store),
            Step::Store => {
                self.outcome.phases.store = self.lap();
                self.count_heartbeats(site);
                self.wait(site, self.overheads.down_seconds, Step::Down);
            }
            Step::Down => self.outcome.down_seconds = self.lap(),
        }
    }

    fn event(&self, step: Step) -> Event {
        Event::Job(self.id, step)
    }

    fn wait(&self, site: &mut Site, seconds: f64, step: Step) {
        site.engine.wake(self.now + seconds, self.event(step));
    }

    fn lap(&mut self) -> f64 {
        self.now - std::mem::replace(&mut self.phase_start, self.now)
    }

    fn worker_of(&self, slot: usize) -> usize {
        slot % self.workers.len()
    }

    fn reduce_slots(&self) -> std::ops::Range<usize> {
        self.map_slots..self.slots.len()
    }

    /// Gives a map slot its next task, if there is one.
    fn fill(&mut self, site: &mut Site, at: f64, slot: usize) {
        self.slots[slot].piece = self.backlog.take(self.worker_of(slot));
        if self.slots[slot].piece.is_some() {
            self.launch(site, at, slot);
        }
    }

    /// A task takes a JVM that an earlier one has left on its worker, or starts one.
    fn launch(&mut self, site: &mut Site, at: f64, slot: usize) {
        let worker = self.worker_of(slot);
        let idle = &mut self.workers[worker].idle_jvms;
        let work = if *idle > 0 { 0.0 } else { self.overheads.jvm_core_seconds };
        *idle = idle.saturating_sub(1);
        site.engine.compute(at, self.workers[worker].guest, work, self.event(Step::JvmStart(slot)));
    }

    fn end_task(&mut self, site: &mut Site, at: f64, slot: usize) {
        let worker = self.worker_of(slot);
        self.workers[worker].idle_jvms += 1;
        let Some(piece) = self.slots[slot].piece.take() else {
            self.reducers.finished += 1;
            if self.reducers.finished == self.reduce_slots().len() {
                self.wait(site, self.overheads.commit_seconds, Step::Commit);
            }
            return;
        };
        self.backlog.finish_one();
        if self.stage == Stage::Compute {
            self.workers[worker].unfetched += piece.bytes * self.speeds.map_output;
            self.fill(site, at, slot);
        } else if let Some(next) = self.backlog.take(worker) {
            // One task of DistCp's copies piece after piece.
            self.workers[worker].idle_jvms -= 1;
            self.slots[slot].piece = Some(next);
            self.run_map(site, at, slot);
        }
        self.follow_maps(site);
    }

    /// Starts whatever was waiting for the maps to get this far.
    fn follow_maps(&mut self, site: &mut Site) {
        if self.stage != Stage::Compute {
            if self.backlog.is_finished() {
                self.wait(site, self.overheads.commit_seconds, Step::Commit);
            }
        } else if !self.reducers.are_launched {
            if self.backlog.has_finished(SLOW_START) {
                self.reducers.are_launched = true;
                self.reduce_slots().for_each(|slot| self.launch(site, self.now, slot));
            }
        } else if self.reducers.ready == self.reduce_slots().len() && !self.reducers.is_fetching {
            if self.workers.iter().any(|worker| worker.unfetched > 0.0) {
                self.fetch(site);
            } else if self.backlog.is_finished() {
                self.reduce_slots().for_each(|slot| self.run_reduce(site, slot));
            }
        }
    }

    fn end_stage(&mut self, site: &mut Site) {
        let (mut written, workers) = (take(&mut self.written), self.workers.len());
        match (self.stage, &self.temporary) {
            (Stage::CopyIn, Some(hdfs)) => {
                self.backlog = Backlog::new(written, workers, |worker, _, piece| {
                    let in_its_rack = |node: &usize| hdfs.rack(*node) == hdfs.rack(worker);
                    let is_near = piece.replicas.iter().any(in_its_rack);
                    is_near.then(|| u8::from(!piece.replicas.contains(&worker)))
                });
                (self.outcome.phases.load, self.stage) = (self.lap(), Stage::Compute);
                self.wait(site, self.overheads.later_submit_seconds, Step::Submit);
            }
            (Stage::Compute, Some(_)) => {
                // DistCp lists its files at random, and pays no heed to where they are.
                written.shuffle(&mut self.random);
                self.backlog = Backlog::in_order(written, workers);
                (self.outcome.phases.job, self.stage) = (self.lap(), Stage::CopyOut);
                self.wait(site, self.overheads.later_submit_seconds, Step::Submit);
            }
            (Stage::Compute, None) => {
                self.outcome.phases.job = self.lap();
                match self.mode.is_external() {
                    true => self.wait(site, 0.0, Step::Store),
                    false => self.raise_replication(site, &written),
                }
            }
            (Stage::CopyIn | Stage::CopyOut, _) => self.wait(site, 0.0, Step::Store),
        }
    }
}
