//! What a job's tasks, its shuffle and its replicas take of links, disks and cores.

use std::mem::take;

use itertools::Itertools;

use super::{Job, Site, Stage, Step};
use crate::{
    hadoop::settings::REPLICATIONS_PER_NODE,
    plan::sizing::emr_replication,
    sim::{
        hdfs::{self, Client, Hdfs, Piece, Spread},
        storage::Storage,
    },
};

/// Hadoop's `mapreduce.reduce.shuffle.parallelcopies`.
const FETCHES_PER_REDUCER: usize = 5;

/// An HDFS, as one worker uses it.
struct Access<'a> {
    hdfs: &'a Hdfs,
    client: Client,
    replication: u16,
}

impl Access<'_> {
    /// The guests' own HDFS if it is given, and otherwise the lasting one.
    fn of<'a>(
        temporary: Option<&'a Hdfs>,
        (storage, replication): (&'a Storage, u16),
        (worker, client): (usize, Client),
    ) -> Access<'a> {
        match temporary {
            Some(hdfs) => Access {
                hdfs,
                client: Client { node: Some(worker), ..client },
                replication: emr_replication(hdfs.hosts.len()),
            },
            None => Access { hdfs: &storage.hdfs, client, replication },
        }
    }

    fn write(&self, bytes: f64, random: &mut rand_chacha::ChaCha8Rng) -> Piece {
        let first = self.hdfs.first(self.client, random);
        Piece { bytes, replicas: self.hdfs.place(first, self.replication, Spread::Written, random) }
    }

    fn holders(&self, piece: &Piece) -> impl Iterator<Item = usize> {
        piece.replicas.iter().map(|node| self.hdfs.hosts[*node])
    }
}

impl Job {
    /// A map of the job itself, or of a copy.
    pub(super) fn run_map(&mut self, site: &mut Site, at: f64, slot: usize) {
        let (worker, part) = (self.worker_of(slot), Step::TaskPart(slot));
        let (host, client) = (self.workers[worker].host, self.workers[worker].client);
        let Piece { bytes, replicas } =
            self.slots[slot].piece.clone().expect("its slot was filled");
        let lasting = (&site.storage, site.setting.replication);
        let access = |is_temporary: bool| {
            Access::of(self.temporary.as_ref().filter(|_| is_temporary), lasting, (worker, client))
        };
        let (source, target) =
            (access(self.stage != Stage::CopyIn), access(self.stage == Stage::CopyIn));
        let from =
            source.hdfs.hosts[source.hdfs.nearest(source.client, &replicas, &mut self.random)];

        let (mut transfer, moved) = (site.fabric.transfer(), &mut self.outcome.moved);
        transfer.read(from, bytes);
        let core_seconds = if self.stage == Stage::Compute {
            transfer.send([from, host], bytes, &mut moved.input);
            transfer.write(host, bytes * self.speeds.map_output);
            bytes / self.speeds.map_bytes_per_core_second
        } else {
            let copy = target.write(bytes, &mut self.random);
            transfer.send([from, host], bytes, &mut moved.copying);
            transfer.replicate(host, target.holders(&copy), bytes, &mut moved.copying);
            self.written.push(copy);
            0.0
        };
        site.engine.start(at, bytes, transfer.demand(bytes), self.event(part));
        site.engine.compute(at, self.workers[worker].guest, core_seconds, self.event(part));
        self.slots[slot].running_parts = 2;
    }

    /// Every reducer fetches its part of all that the maps have finished, and spills it to its disk.
    /// That is one flow of many streams, since no reducer can go on before the slowest source is done.
    pub(super) fn fetch(&mut self, site: &mut Site) {
        let (mut transfer, mut total, mut sources) = (site.fabric.transfer(), 0.0, 0);
        for source in 0..self.workers.len() {
            let (from, bytes) =
                (self.workers[source].host, take(&mut self.workers[source].unfetched));
            if bytes > 0.0 {
                transfer.read(from, bytes);
                let part = bytes / self.workers.len() as f64;
                for to in &self.workers {
                    transfer.send([from, to.host], part, &mut self.outcome.moved.shuffle);
                }
                (total, sources) = (total + bytes, sources + 1);
            }
        }
        self.workers
            .iter()
            .for_each(|it| transfer.write(it.host, total / self.workers.len() as f64));
        let per_stream =
            total / (self.reduce_slots().len() * FETCHES_PER_REDUCER.min(sources)) as f64;
        site.engine.start_wide(
            self.now,
            per_stream,
            transfer.demand(per_stream),
            self.event(Step::Fetch),
        );
        self.reducers.fetched += total;
        self.reducers.is_fetching = true;
    }

    pub(super) fn run_reduce(&mut self, site: &mut Site, slot: usize) {
        let (worker, part) = (self.worker_of(slot), Step::TaskPart(slot));
        let (host, client) = (self.workers[worker].host, self.workers[worker].client);
        let input = self.reducers.fetched / self.reduce_slots().len() as f64;
        let output = input * self.speeds.reduce_output;
        // Output in the hosts' HDFS gets its other replicas after the job.
        let replication = if self.mode.is_external() { site.setting.replication } else { 1 };
        let target =
            Access::of(self.temporary.as_ref(), (&site.storage, replication), (worker, client));

        let mut transfer = site.fabric.transfer();
        transfer.read(host, input);
        for bytes in hdfs::blocks(output, site.setting.block_size.0 as f64) {
            let block = target.write(bytes, &mut self.random);
            transfer.replicate(host, target.holders(&block), bytes, &mut self.outcome.moved.output);
            self.written.push(block);
        }
        let bytes = input.max(output);
        site.engine.start(self.now, bytes, transfer.demand(bytes), self.event(part));
        let core_seconds = input / self.speeds.reduce_bytes_per_core_second;
        site.engine.compute(self.now, self.workers[worker].guest, core_seconds, self.event(part));
        self.slots[slot].running_parts = 2;
    }

    pub(super) fn raise_replication(&mut self, site: &mut Site, blocks: &[Piece]) {
        let (mut transfer, hdfs, mut total) = (site.fabric.transfer(), &site.storage.hdfs, 0.0);
        for &Piece { bytes, ref replicas } in blocks.iter().filter(|_| site.setting.replication > 1)
        {
            let all =
                hdfs.place(replicas[0], site.setting.replication, Spread::Raised, &mut self.random);
            let (from, others) = (hdfs.hosts[all[0]], all[1..].iter().map(|it| hdfs.hosts[*it]));
            transfer.read(from, bytes);
            transfer.replicate(from, others, bytes, &mut self.outcome.moved.output);
            total += bytes;
        }
        let sources = blocks.iter().map(|block| block.replicas[0]).unique().count();
        let per_stream = total / blocks.len().min(sources * REPLICATIONS_PER_NODE).max(1) as f64;
        site.engine.start_wide(
            self.now,
            per_stream,
            transfer.demand(per_stream),
            self.event(Step::Replicate),
        );
    }

    /// The master writes a Hadoop job's jar and settings into HDFS, and every worker reads them.
    /// The time for that is in the calibrated overheads.
    pub(super) fn count_job_files(&mut self, site: &Site) {
        let (bytes, lasting) =
            (self.overheads.job_file_bytes, (&site.storage, site.setting.replication));
        let access = |worker: usize| {
            Access::of(self.temporary.as_ref(), lasting, (worker, self.workers[worker].client))
        };
        let master = Access {
            client: Client { node: None, rack: site.fabric.rack_of[self.master] },
            ..access(0)
        };
        let (files, tally) = (master.write(bytes, &mut self.random), &mut self.outcome.moved.other);
        for (from, to) in [self.master].into_iter().chain(master.holders(&files)).tuple_windows() {
            site.fabric.count([from, to], bytes, tally);
        }
        for (at, worker) in self.workers.iter().enumerate() {
            let from = master.hdfs.nearest(access(at).client, &files.replicas, &mut self.random);
            site.fabric.count([master.hdfs.hosts[from], worker.host], bytes, tally);
        }
    }

    pub(super) fn count_heartbeats(&mut self, site: &Site) {
        let seconds = self.outcome.seconds() - self.outcome.phases.queue;
        let each = self.overheads.heartbeat_bytes_per_second * seconds;
        for worker in &self.workers {
            site.fabric.count([self.master, worker.host], each, &mut self.outcome.moved.other);
        }
    }
}
