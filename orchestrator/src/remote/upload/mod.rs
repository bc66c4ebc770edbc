//! Writes HDFS files in HDFS's own protocols. WebHDFS would pass each byte through a web server and a
//! Java client as well, and Rust's HDFS clients dial DataNodes themselves, which a controller cannot.

mod block;
mod messages;
mod rpc;

use std::{cell::RefCell, io::SeekFrom, ops::Range, path::Path, time::Duration};

use anyhow::{Context, Result};
use morpho_testbed::{Bytes, Host};
use prost::Message;
use tokio::{fs::File, io::AsyncSeekExt};

use self::{
    block::BadNode,
    messages::{Added, Block, Completed, Create, Name, Permission, Progress},
    rpc::Rpc,
};
use super::{Hosts, http::Thrown, ssh::Connection};
use crate::{
    hadoop::hosts::Instance,
    local,
    names::HdfsPath,
    progress,
    wait::{self, Seen},
};

/// Create, replace an earlier attempt, and replicate even below an erasure-coded folder.
const CREATE_FLAGS: u32 = 0x01 | 0x02 | 0x80;
const ATTEMPTS: u32 = 4;
/// For DataNodes to tell the NameNode of a block.
const PATIENCE: Duration = Duration::from_secs(120);
/// The NameNode closes the files of a client that is silent for twenty minutes.
const RENEWAL: Duration = Duration::from_secs(60);

/// Writes from one host, so that the NameNode puts each first replica there.
pub struct Uploader<'a> {
    via: &'a Connection,
    namenode: String,
    user: &'a str,
    client: String,
    idle: RefCell<Vec<Rpc>>,
    /// The NameNode goes on offering a dead DataNode for a while.
    avoid: RefCell<Vec<Vec<u8>>>,
}

impl<'a> Uploader<'a> {
    pub async fn on(hosts: &'a Hosts, instance: Instance, host: &Host) -> Result<Self> {
        Ok(Self {
            via: hosts.ssh(host).await?,
            namenode: instance.rpc_address(&hosts.testbed).to_string(),
            user: hosts.testbed.hdfs.user(),
            client: format!("morpho-orch-{}", local::random_id()),
            idle: RefCell::default(),
            avoid: RefCell::default(),
        })
    }

    /// Makes a file of part of a local one. It has no deadline: the caller watches `count`.
    pub async fn write(
        &self,
        part: (&Path, Range<u64>),
        remote: &HdfsPath,
        blocks: (Bytes, u16),
        count: impl Fn(usize),
    ) -> Result<()> {
        let write = async {
            for _ in 1..ATTEMPTS {
                let Err(error) = self.attempt(&part, remote, blocks, &count).await else {
                    return Ok(());
                };
                match error.downcast_ref::<BadNode>() {
                    Some(bad) if !bad.is_first => self.avoid.borrow_mut().push(bad.node.clone()),
                    _ => return Err(error),
                }
            }
            self.attempt(&part, remote, blocks, &count).await
        };
        let renew = async {
            loop {
                tokio::time::sleep(RENEWAL).await;
                self.call::<()>("renewLease", &Name { name: self.client.clone() }).await?;
            }
        };
        tokio::select! {
            written = write => written,
            failure = renew => failure,
        }
    }

    async fn attempt(
        &self,
        (local, range): &(&Path, Range<u64>),
        remote: &HdfsPath,
        (block_size, replication): (Bytes, u16),
        count: &impl Fn(usize),
    ) -> Result<()> {
        let (path, client) = (remote.to_string(), self.client.clone());
        let mut file = File::open(local).await?;
        file.seek(SeekFrom::Start(range.start)).await?;
        let create = Create {
            path: path.clone(),
            permission: Permission { mode: 0o644 },
            client: client.clone(),
            flags: CREATE_FLAGS,
            make_parents: true,
            replication: replication.into(),
            block_size: block_size.0,
        };
        self.call::<()>("create", &create).await?;

        let mut progress = Progress { path, client, finished: None, avoid: Vec::new() };
        for offset in range.clone().step_by(block_size.0 as usize) {
            let length = block_size.0.min(range.end - offset);
            let avoid = self.avoid.borrow().clone();
            let Added { block } = self.add_block(&Progress { avoid, ..progress.clone() }).await?;
            block.send((self.via, &self.client), &mut file, length, count).await?;
            progress.finished = Some(Block { length, ..block.block });
        }
        wait::until("the NameNode", PATIENCE, async || {
            let Completed { done } = self.call("complete", &progress).await?;
            Ok(if done { Seen::Ready(()) } else { Seen::Not("it lacks the last block".into()) })
        })
        .await
    }

    async fn add_block(&self, progress: &Progress) -> Result<Added> {
        let too_soon = |thrown: &Thrown| thrown.exception == "NotReplicatedYetException";
        wait::until("the NameNode", PATIENCE, async || {
            match self.call("addBlock", progress).await {
                Err(error) if error.downcast_ref().is_some_and(too_soon) => {
                    Ok(Seen::Not("it lacks an earlier block".into()))
                }
                added => added.map(Seen::Ready),
            }
        })
        .await
    }

    async fn call<T: Message + Default>(&self, name: &str, request: &impl Message) -> Result<T> {
        progress::step(&format!("asking HDFS for {name}"), &self.via.name);
        let call = async {
            let idle = self.idle.borrow_mut().pop();
            let mut rpc = match idle {
                Some(rpc) => rpc,
                None => Rpc::open(&self.via.forward(&self.namenode).await?, self.user).await?,
            };
            let answer = rpc.call(name, request).await?;
            self.idle.borrow_mut().push(rpc);
            anyhow::Ok(answer)
        };
        call.await.with_context(|| format!("calling {name} on the NameNode at {}", self.namenode))
    }
}
