//! The lasting HDFS, and how a job's input comes to lie in it.

use std::net::Ipv4Addr;

use anyhow::{Context, Result};
use morpho_testbed::{Bytes, Testbed};
use rand_chacha::ChaCha8Rng;
use rustc_hash::FxHashMap;

use super::hdfs::{self, Client, Hdfs, Node, Piece, Replicas, Spread};
use crate::{
    blocks::{Block, BlockId, BlockMap, File},
    error::DoesNotFit,
    hadoop::hosts::Instance,
    names::HdfsPath,
    placement::{
        HostIndex,
        data::{Dataset, Store, choose_hosts, deal_blocks},
    },
};

/// Of a host whose disk has no stated size.
const ROOMY: Bytes = Bytes::gib(1 << 20);

#[derive(Clone)]
pub enum Input {
    /// Placed by Algorithm 1.
    Compact(Dataset),
    /// Placed by HDFS, as if each block's writer were on any host.
    Random(Dataset),
    /// As a real HDFS had it.
    Recorded(BlockMap),
}

pub struct Storage<'a> {
    pub hdfs: Hdfs,
    /// For each node.
    stores: Vec<Store<'a>>,
    node_at: FxHashMap<Ipv4Addr, Node>,
}

impl<'a> Storage<'a> {
    pub fn new(testbed: &'a Testbed, instance: Instance, rack_of: &[usize]) -> Self {
        let store = |host| Store { host, free: host.disk_size.unwrap_or(ROOMY) };
        let stores: Vec<_> = instance.datanodes(testbed).map(store).collect();
        let node_at: FxHashMap<_, _> = stores.iter().map(|it| it.host.address).zip(0..).collect();
        let hosts =
            (0..rack_of.len()).filter(|at| node_at.contains_key(&testbed.hosts[*at].address));
        Self { hdfs: Hdfs::new(hosts.collect(), rack_of), stores, node_at }
    }

    pub fn client(&self, host: HostIndex, rack: usize) -> Client {
        Client { node: self.hdfs.hosts.binary_search(&host).ok(), rack }
    }

    /// Inputs stay, so each takes from the space that the next one finds. By default one has a file
    /// for each chosen host.
    pub fn put(
        &mut self,
        input: &Input,
        files: Option<u32>,
        random: &mut ChaCha8Rng,
    ) -> Result<BlockMap> {
        let data = match input {
            Input::Compact(data) | Input::Random(data) => data,
            Input::Recorded(map) => return Ok(map.clone()),
        };
        let (nodes, free) = (self.stores.len(), self.stores.iter().map(|it| it.free).sum());
        if usize::from(data.replication) > nodes || data.size * data.replication.into() > free {
            return Err(DoesNotFit(format!(
                "{} at replication {} does not fit in {nodes} DataNodes with {free} free",
                data.size, data.replication
            ))
            .into());
        }
        let chosen = match input {
            Input::Compact(_) => choose_hosts(&self.stores, data)?,
            _ => Vec::new(),
        };
        let chosen: Vec<_> = chosen.iter().map(|host| host.address).collect();
        let nodes: Vec<_> = chosen.iter().map(|address| self.node_at[address]).collect();

        let root = HdfsPath::root().join("input");
        let file = |at| root.join(&format!("{at}"));
        let file = |at| File { path: file(at), striped: false, open: false, blocks: Vec::new() };
        let files = files.unwrap_or(nodes.len() as u32).max(1);
        let sizes = vec![data.size / files; files as usize];
        let (mut files, mut ids) = (Vec::from_iter((0..files).map(file)), 0..);
        for run in deal_blocks(&sizes, data.block_size, nodes.len().max(1)) {
            for (bytes, id) in
                hdfs::blocks(run.length as f64, data.block_size.0 as f64).zip(&mut ids)
            {
                let replicas = self.replicas(data, &nodes, run.host, random);
                files[run.file].blocks.push(self.keep(BlockId(id), Bytes(bytes as u64), &replicas));
            }
        }
        Ok(BlockMap { root, files, folders: Vec::new(), chosen, doubts: Vec::new() })
    }

    fn replicas(
        &self,
        data: &Dataset,
        chosen: &[Node],
        turn: usize,
        random: &mut ChaCha8Rng,
    ) -> Replicas {
        match chosen.get(turn) {
            None => self.hdfs.place(
                self.hdfs.any_node(random),
                data.replication,
                Spread::Written,
                random,
            ),
            Some(&first) if data.confine => {
                let mut replicas = Replicas::from_iter([first]);
                for _ in 1..data.replication {
                    replicas.extend(hdfs::draw(chosen, |it| !replicas.contains(it), random));
                }
                replicas
            }
            Some(&first) => self.hdfs.place(first, data.replication, Spread::Raised, random),
        }
    }

    fn keep(&mut self, id: BlockId, size: Bytes, replicas: &[Node]) -> Block {
        let take_space = |node: &Node| {
            let store = &mut self.stores[*node];
            store.free = store.free.saturating_sub(size);
            store.host.address
        };
        Block { id, size, replicas: replicas.iter().map(take_space).collect(), readable: true }
    }

    /// What each map reads, with the position of its block in `input`.
    pub fn splits(&self, input: &BlockMap) -> Result<Vec<(usize, Piece)>> {
        let (mut splits, mut position) = (Vec::<(usize, Piece)>::new(), 0..);
        for file in &input.files {
            for ((at, block), position) in file.blocks.iter().enumerate().zip(&mut position) {
                let bytes = block.size.0 as f64;
                if let Some((_, before)) = splits.last_mut().filter(|_| file.is_tail(at)) {
                    before.bytes += bytes;
                    continue;
                }
                let nodes = block.replicas.iter().filter_map(|it| self.node_at.get(it).copied());
                let replicas = Some(nodes.collect::<Replicas>()).filter(|it| !it.is_empty());
                let replicas = replicas
                    .with_context(|| format!("a block of {} is on no storage host", file.path))?;
                splits.push((position, Piece { bytes, replicas }));
            }
        }
        Ok(splits)
    }
}
