//! What `put` and `generate` share: choosing hosts by Algorithm 1, and publishing the result.

use anyhow::{Result, ensure};
use morpho_testbed::{Bytes, Host};
use serde::{Deserialize, Serialize};

use super::{Hdfs, check_is_new};
use crate::{
    blocks::BlockMap,
    error::{DoesNotFit, refuse},
    interrupt::or_stop,
    names::HdfsPath,
    placement::data::{Dataset, Store, choose_hosts},
};

/// Where a dataset is written, in its work folder.
pub const DATA: &str = "data";

pub struct Options {
    pub workers: Option<u32>,
    pub block_size: Bytes,
    /// By default 3, or as many as there are hosts to take them.
    pub replication: Option<u16>,
    pub confine: bool,
}

pub struct Chosen<'a> {
    pub hosts: Vec<&'a Host>,
    pub replication: u16,
    pub confine: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Written {
    pub path: HdfsPath,
    pub bytes: Bytes,
    pub replication: u16,
    pub confined: bool,
    /// Those with the first replicas, or with all if it is confined.
    pub hosts: Vec<String>,
}

impl<'a> Hdfs<'a> {
    /// Checks the request, and picks among the storage hosts that are `eligible`.
    pub(super) async fn choose(
        &self,
        path: &HdfsPath,
        size: Bytes,
        options: &Options,
        eligible: impl Fn(&Host) -> bool,
    ) -> Result<Chosen<'a>> {
        let Options { workers, block_size, replication: asked, confine } = *options;
        if let (Some(workers), Some(replication), true) = (workers, asked, confine)
            && workers < replication.into()
        {
            refuse!(
                "{replication} replicas cannot be confined to {workers} hosts; lower --replication or raise --workers"
            );
        }
        if block_size < Bytes::mib(1) || !block_size.0.is_multiple_of(512) {
            refuse!(
                "HDFS needs a block size of at least 1MiB, in multiples of 512 bytes; try 16MiB or 128MiB"
            );
        }
        let ((), (), live) = tokio::try_join!(
            check_is_new(self.hosts, path),
            self.namenode.check_is_writable(),
            self.namenode.live_datanodes()
        )?;
        let replication = asked.unwrap_or(live.len().clamp(1, 3) as u16);
        if usize::from(replication) > live.len() {
            let live = live.len();
            return Err(DoesNotFit(format!(
                "replication {replication} needs as many live DataNodes, and there are {live}"
            ))
            .into());
        }
        let stores: Vec<_> =
            (self.instance.datanodes(&self.hosts.testbed).filter(|host| eligible(host)))
                .filter_map(|host| Some(Store { host, free: live.get(&host.address)?.remaining }))
                .collect();
        if stores.is_empty() {
            return Err(
                DoesNotFit("no live DataNode is on a host that can take this data".into()).into()
            );
        }
        let mut dataset = Dataset { size, block_size, replication, confine, workers };
        if confine && asked.is_none() {
            // The default gives way to the hosts that the dataset would have, rather than add more.
            let hosts = choose_hosts(&stores, &Dataset { replication: 1, ..dataset })?;
            dataset.replication = hosts.len().min(replication.into()) as u16;
        }
        Ok(Chosen {
            hosts: choose_hosts(&stores, &dataset)?,
            replication: dataset.replication,
            confine,
        })
    }

    /// Replicates the dataset at `work`'s `data`, checks where it lies, and publishes it.
    pub(super) async fn publish_chosen(
        &self,
        work: &HdfsPath,
        path: &HdfsPath,
        chosen: &Chosen<'_>,
    ) -> Result<Written> {
        let addresses: Vec<_> = chosen.hosts.iter().map(|host| host.address.to_string()).collect();
        let mut finished = work.join(DATA);
        if chosen.confine {
            // The NameNode's `ConfiningPolicy` reads the hosts from this path.
            let folder = work.join(&format!("confine/{}", addresses.join("/")));
            self.namenode.make_folder(&folder).await?;
            self.namenode.rename(&finished, &folder.join(DATA)).await?;
            finished = folder.join(DATA);
        }
        let map = or_stop(self.replicate(&finished, chosen.replication)).await?;
        chosen.check(&map)?;
        self.name(&finished, path, &addresses.join(",")).await?;
        let hosts = chosen.hosts.iter().map(|host| host.name.clone()).collect();
        Ok(Written {
            path: path.clone(),
            bytes: map.size(),
            replication: chosen.replication,
            confined: chosen.confine,
            hosts,
        })
    }
}

impl Chosen<'_> {
    /// HDFS puts a replica elsewhere, in silence, if the DataNode that was meant cannot take it.
    fn check(&self, map: &BlockMap) -> Result<()> {
        let is_chosen = |address: &_| self.hosts.iter().any(|host| host.address == *address);
        let astray = map.blocks().filter(|block| !block.replicas.iter().any(is_chosen)).count();
        ensure!(
            astray == 0,
            "HDFS put {astray} blocks on none of the chosen hosts; one of those may be full or failing"
        );
        let escaped = map
            .blocks()
            .filter(|block| self.confine && !block.replicas.iter().all(is_chosen))
            .count();
        ensure!(
            escaped == 0,
            "HDFS put replicas of {escaped} blocks outside the chosen hosts; above replication 1, --confine \
             needs the NameNode's dfs.block.replicator.classname to be morpho.ConfiningPolicy"
        );
        Ok(())
    }
}
