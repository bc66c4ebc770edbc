//! Whether a cluster can use the lasting HDFS, and why a job failed. Hadoop's own errors come late, and name no host.

use std::net::SocketAddrV4;

use anyhow::{Error, Result, anyhow, bail};
use itertools::Itertools;

use crate::{
    blocks::BlockMap,
    cluster::Cluster,
    data::Hdfs,
    hadoop::workload::STREAMING_CLASS,
    interrupt::{self, or_stop},
};

/// How Hadoop says that a task's own disk is full.
const OUT_OF_SPACE: [&str; 3] =
    ["No space left", "No space available", "any valid local directory"];

/// Fails unless the guests reach the NameNode, and a replica of each of `blocks`.
pub async fn check(cluster: &Cluster<'_>, hdfs: &Hdfs<'_>, blocks: &BlockMap) -> Result<()> {
    let (testbed, instance) = (&cluster.hosts.testbed, hdfs.instance);
    let (namenode, port) = (instance.rpc_address(testbed), instance.ports(testbed).datanode);
    let holders = blocks.blocks().flat_map(|block| &block.replicas).unique();
    let known = holders.filter(|address| testbed.host_at(**address).is_some());
    let daemons: Vec<_> = known.map(|it| SocketAddrV4::new(*it, port)).chain([namenode]).collect();
    let silent = or_stop(cluster.out_of_reach(&daemons)).await?;
    let fail = |daemon: String| {
        bail!(
            "the guests cannot reach the {instance} HDFS's {daemon}; `morpho-orch check` looks further"
        )
    };
    if silent.contains(&namenode) {
        return fail(format!("NameNode on {}", instance.namenode(testbed).name));
    }
    let is_silent = |address: &_| silent.contains(&SocketAddrV4::new(*address, port));
    let cut_off =
        blocks.blocks().find(|it| !it.replicas.is_empty() && it.replicas.iter().all(is_silent));
    match cut_off.and_then(|block| testbed.host_at(block.replicas[0])) {
        Some(host) => fail(format!(
            "DataNode on {}, nor any other replica of a block of {}",
            host.name, blocks.root
        )),
        None => Ok(()),
    }
}

/// Adds what is wrong with the guests' disks or with `hdfs`, if anything is, to a job's failure.
pub async fn diagnose(cluster: &Cluster<'_>, hdfs: &Hdfs<'_>, failure: Error) -> Error {
    let text = format!("{failure:#}");
    if text.contains(&format!("main class {STREAMING_CLASS}")) {
        return anyhow!(
            "the image has no Hadoop Streaming, which only Apache's tarball brings; name that as `hadoop` \
             in the testbed file, and run `morpho-orch image install`"
        );
    }
    if OUT_OF_SPACE.iter().any(|sign| text.contains(sign)) {
        let workers = cluster.plan.workers();
        let named = workers.iter().find(|it| text.contains(&it.hostname()));
        let which = named.map_or("a worker".into(), |it| format!("{} on {}", it.name, it.host));
        let size = workers[0].scratch;
        return failure.context(format!(
            "{which} has filled its disk of {size}; ask for more with --scratch"
        ));
    }
    if let Err(fault) = or_stop(hdfs.namenode.check_is_writable()).await {
        return if interrupt::is_requested() {
            failure
        } else {
            failure.context(format!("{fault:#}"))
        };
    }
    let (testbed, instance) = (&cluster.hosts.testbed, hdfs.instance);
    let port = instance.ports(testbed).datanode;
    let datanodes: Vec<_> =
        instance.datanodes(testbed).map(|it| SocketAddrV4::new(it.address, port)).collect();
    let silent = or_stop(cluster.out_of_reach(&datanodes)).await.unwrap_or_default();
    match silent.iter().filter_map(|it| Some(&testbed.host_at(*it.ip())?.name)).join(", ") {
        hosts if hosts.is_empty() => failure,
        hosts => {
            failure.context(format!("the {instance} HDFS's DataNode on {hosts} does not answer"))
        }
    }
}
