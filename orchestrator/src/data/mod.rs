//! Datasets in the lasting HDFS instances.

mod generate;
mod get;
pub mod inspect;
mod layout;
mod put;
mod transfer;

use std::{
    net::Ipv4Addr,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use futures::{TryStreamExt, stream};
pub use generate::generate;
pub use get::get;
pub use layout::{Options, Written};
pub use put::{MOST_FILES, put};

use self::inspect::{CHOSEN_HOSTS, REQUESTS};
use crate::{
    blocks::{Block, BlockMap, File},
    error::refuse,
    hadoop::hosts::Instance,
    names::HdfsPath,
    remote::{
        Hosts,
        webhdfs::{Checksum, DataNode, Kind, NameNode},
    },
    wait::{self, Seen},
};

/// The NameNode takes five minutes to retry a replication that was lost.
const REPLICATION_PATIENCE: Duration = Duration::from_secs(420);

pub struct Hdfs<'a> {
    pub hosts: &'a Hosts,
    pub instance: Instance,
    pub namenode: NameNode,
}

impl<'a> Hdfs<'a> {
    pub async fn open(hosts: &'a Hosts, instance: Instance) -> Result<Self> {
        Ok(Self { hosts, instance, namenode: NameNode::of(hosts, instance).await? })
    }

    /// The instance that has `path`: `only` that one if given, or else the first and then the external.
    pub async fn holding(
        hosts: &'a Hosts,
        path: &HdfsPath,
        only: Option<Instance>,
    ) -> Result<Self> {
        let mut searched = Vec::new();
        for instance in Instance::all(&hosts.testbed) {
            if only.is_none_or(|only| only == instance) {
                let hdfs = Self::open(hosts, instance).await?;
                if hdfs.namenode.kind(path).await?.is_some() {
                    return Ok(hdfs);
                }
                searched.push(instance.to_string());
            }
        }
        if searched.is_empty() {
            refuse!("the testbed has no external HDFS");
        }
        refuse!("{path} does not exist in the {} HDFS", searched.join(" or the "))
    }

    /// Asks a holder of a block, and if that fails the other holders and then one more DataNode.
    /// Any can serve any block, and the NameNode lists a dead one for ten minutes.
    async fn ask_datanode<T>(
        &self,
        holders: &[Ipv4Addr],
        ask: impl AsyncFn(DataNode) -> Result<T>,
    ) -> Result<T> {
        let (near, far): (Vec<_>, Vec<_>) = self
            .instance
            .datanodes(&self.hosts.testbed)
            .partition(|it| holders.contains(&it.address));
        let mut failure = None;
        for host in near.into_iter().chain(far.into_iter().take(1)) {
            match async { ask(DataNode::of(self.hosts, self.instance, host).await?).await }.await {
                Ok(answer) => return Ok(answer),
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        Err(failure.with_context(|| format!("the {} HDFS has no storage host", self.instance))?)
    }

    pub async fn checksum(&self, file: &File) -> Result<Option<Checksum>> {
        let Some(block) = file.blocks.first() else { return Ok(None) };
        self.ask_datanode(&block.replicas, async |datanode| datanode.checksum(&file.path).await)
            .await
            .map(Some)
    }

    /// Gives a finished dataset its replicas, and only then its name, so it is never half there.
    pub async fn publish(
        &self,
        finished: &HdfsPath,
        path: &HdfsPath,
        replication: u16,
    ) -> Result<()> {
        self.replicate(finished, replication).await?;
        self.name(finished, path, "none").await
    }

    /// Returns the block map once every block has its replicas.
    async fn replicate(&self, root: &HdfsPath, replication: u16) -> Result<BlockMap> {
        let namenode = &self.namenode;
        let mut first_look = Some(namenode.block_map(root).await?);
        let has_them = |file: &File| {
            file.blocks.iter().map(|it| it.replicas.len()).min() == Some(replication.into())
        };
        stream::iter(
            first_look.iter().flat_map(|map| &map.files).filter(|it| !has_them(it)).map(Ok),
        )
        .try_for_each_concurrent(REQUESTS, |file| namenode.set_replication(&file.path, replication))
        .await?;
        let start = Instant::now();
        wait::until("replicas", REPLICATION_PATIENCE, async || {
            let map = match first_look.take() {
                Some(map) => map,
                None => namenode.block_map(root).await?,
            };
            let replicated =
                map.files.iter().filter(|file| !file.striped).flat_map(|file| &file.blocks);
            let lacking: usize = replicated
                .map(|it| usize::from(replication).saturating_sub(it.replicas.len()))
                .sum();
            if lacking > 0 && start.elapsed() > Duration::from_secs(10) {
                self.check_can_replicate(&map, replication).await?;
            }
            Ok(if lacking == 0 {
                Seen::Ready(map)
            } else {
                Seen::Not(format!("{lacking} more to make"))
            })
        })
        .await
    }

    /// The NameNode itself would go on trying.
    async fn check_can_replicate(&self, map: &BlockMap, replication: u16) -> Result<()> {
        let (live, ()) =
            tokio::try_join!(self.namenode.live_datanodes(), self.namenode.check_is_writable())?;
        let silent = self
            .instance
            .datanodes(&self.hosts.testbed)
            .filter(|it| !live.contains_key(&it.address));
        let silent = silent.map(|host| host.name.as_str()).collect::<Vec<_>>().join(", ");
        ensure!(
            live.len() >= replication.into(),
            "{replication} replicas need more DataNodes than the {} that answer; those on {silent} do not",
            live.len()
        );
        let is_cut_off = |block: &Block| !block.replicas.iter().any(|it| live.contains_key(it));
        if let Some(file) =
            map.files.iter().find(|it| !it.striped && it.blocks.iter().any(is_cut_off))
        {
            bail!("no DataNode that answers has all of {}; those on {silent} do not", file.path);
        }
        Ok(())
    }

    async fn name(&self, finished: &HdfsPath, path: &HdfsPath, chosen_hosts: &str) -> Result<()> {
        self.namenode.set_attribute(finished, CHOSEN_HOSTS, chosen_hosts).await?;
        self.namenode.make_folder(&path.parent()).await?;
        self.namenode.rename(finished, path).await
    }
}

/// Refuses a path that exists in either instance, or that cannot be created.
pub async fn check_is_new(hosts: &Hosts, path: &HdfsPath) -> Result<()> {
    if path.below(&HdfsPath::work_root()).is_some() {
        refuse!(
            "{} is for unfinished work, which is deleted; choose another path",
            HdfsPath::work_root()
        );
    }
    let mut lineage = vec![path.clone()];
    while let Some(parent) =
        lineage.last().map(HdfsPath::parent).filter(|it| *it != HdfsPath::root())
    {
        lineage.push(parent);
    }
    let check = async |instance| {
        let namenode = NameNode::of(hosts, instance).await?;
        for step in lineage.iter().rev() {
            match namenode.kind(step).await? {
                None => break,
                Some(_) if step == path => refuse!(
                    "{path} already exists in the {instance} HDFS, and nothing is overwritten; \
                     choose another path, or remove it with `morpho-orch data rm`"
                ),
                Some(Kind::File) => {
                    refuse!("{path} cannot be made: {step} is a file in the {instance} HDFS")
                }
                Some(Kind::Directory) => {}
            }
        }
        Ok(())
    };
    futures::future::try_join_all(Instance::all(&hosts.testbed).into_iter().map(check))
        .await
        .map(drop)
}

/// Deletes what the user named, and returns where it was.
pub async fn remove(hosts: &Hosts, path: &HdfsPath, only: Option<Instance>) -> Result<Instance> {
    if *path == HdfsPath::root() {
        refuse!("the root of an HDFS cannot be removed; name a dataset");
    }
    let hdfs = Hdfs::holding(hosts, path, only).await?;
    hdfs.namenode.delete(path).await?;
    if hdfs.instance == Instance::First
        && Hdfs::holding(hosts, path, Some(Instance::External)).await.is_ok()
    {
        tracing::warn!(
            "the external HDFS has a {path} too, which `data rm --hdfs external` removes"
        );
    }
    Ok(hdfs.instance)
}
