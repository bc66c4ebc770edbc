//! A job as its plan sets it up: its workers, their slots, and who is meant to read what.

use anyhow::Result;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;

use super::{Job, Reducers, Site, Slot, Stage, Step, Worker};
use crate::{
    blocks::BlockMap,
    calibration::{Speeds, cores, crowding},
    placement::{HostIndex, Layout, tasks},
    plan::{Guest, Mode, Plan},
    sim::{backlog::Backlog, hdfs::Hdfs, outcome::Outcome},
};

/// All that is settled when a job leaves the queue.
pub struct Launch<'a> {
    pub id: usize,
    pub outcome: Outcome,
    pub plan: &'a Plan,
    /// Of the plan's guests, in its order.
    pub hosts: &'a [HostIndex],
    pub input: &'a BlockMap,
    pub speeds: Speeds,
    pub random: ChaCha8Rng,
}

impl Job {
    pub fn start(site: &mut Site, now: f64, launch: Launch) -> Result<Self> {
        let Launch { id, outcome, plan, hosts, input, speeds, mut random } = launch;
        let (master, hosts) = (hosts[0], &hosts[1..]);
        let worker = |(guest, &host): (&Guest, &HostIndex)| Worker {
            host,
            client: site.storage.client(host, site.fabric.rack_of[host]),
            guest: site.engine.add_guest(cores(guest)),
            idle_jvms: 0,
            unfetched: 0.0,
        };
        let workers: Vec<_> = plan.workers().iter().zip(hosts).map(worker).collect();
        let (positions, mut splits): (Vec<_>, _) = site.storage.splits(input)?.into_iter().unzip();
        let backlog = if plan.mode == Mode::Morpho {
            let readers =
                tasks::assign(&Layout::new(site.setting.testbed, Some(input)), input, hosts);
            Backlog::new(splits, hosts.len(), |worker, at, piece| {
                let (reader, own) = (readers[positions[at]], workers[worker].client.node);
                let is_on_its_host = || own.is_some_and(|node| piece.replicas.contains(&node));
                if reader.worker == worker {
                    Some(u8::from(!reader.local))
                } else {
                    is_on_its_host().then_some(2)
                }
            })
        } else {
            if plan.mode == Mode::Emr {
                splits.shuffle(&mut random);
            }
            Backlog::in_order(splits, hosts.len())
        };
        let (is_emr, map_slots) = (plan.mode == Mode::Emr, plan.total_map_slots() as usize);
        let job = Self {
            id,
            outcome,
            mode: plan.mode,
            speeds,
            overheads: (site.setting.calibration.overheads_in(plan.mode)?)
                .crowded(crowding(plan, site.setting.machine_threads)),
            random,
            master,
            workers,
            temporary: is_emr.then(|| Hdfs::new(hosts.to_vec(), &site.fabric.rack_of)),
            map_slots,
            slots: vec![Slot::default(); map_slots + plan.total_reduce_slots() as usize],
            stage: if is_emr { Stage::CopyIn } else { Stage::Compute },
            backlog,
            reducers: Reducers::default(),
            written: Vec::new(),
            now,
            phase_start: now,
        };
        job.wait(site, job.overheads.up_seconds, Step::Up);
        Ok(job)
    }
}
