//! Generates a dataset with a worker on each chosen host, so no data passes the controller.

use std::time::Duration;

use anyhow::Result;
use morpho_testbed::{Bytes, Role};

use super::{Hdfs, Options, Written, layout::DATA};
use crate::{
    cluster,
    error::{DoesNotFit, refuse},
    hadoop::{
        hosts::Instance,
        step::{self, Generated},
    },
    interrupt::or_stop,
    names::{ClusterName, HdfsPath},
    plan::{Mode, Policy, Request},
    remote::Hosts,
    task::Record,
};

/// A task that makes no progress fails by itself, so this only has to outlast any real dataset.
const DEADLINE: Duration = Duration::from_secs(48 * 3600);

/// `name` is for the cluster that does it.
pub async fn generate(
    hosts: &Hosts,
    name: ClusterName,
    owner: &str,
    kind: Generated,
    path: &HdfsPath,
    (size, files): (Bytes, Option<u32>),
    options: &Options,
) -> Result<Written> {
    if size == Bytes::ZERO {
        refuse!("--size must be more than zero");
    }
    let task = cluster::begin(hosts, &name, Record::new(owner, "generate")).await?;
    let hdfs = or_stop(Hdfs::open(hosts, Instance::First)).await?;
    let chosen = or_stop(hdfs.choose(path, size, options, |host| host.has(Role::Worker))).await?;
    let request = Request {
        workers: Some(chosen.hosts.len() as u32),
        policy: Policy::RoundRobin,
        scratch: Some(Bytes::mib(512)),
        only_hosts: Some(chosen.hosts.iter().map(|host| host.name.clone()).collect()),
        ..Request::new(name, owner, Mode::Morpho)
    };
    let plan = or_stop(cluster::plan_live(hosts, None, &request)).await?;
    for host in &chosen.hosts {
        if !plan.workers().iter().any(|guest| guest.host == host.name) {
            let refusal = format!(
                "{} was chosen for the data, but has no room for a worker to write it; \
                 `morpho-orch status` shows the clusters there",
                host.name
            );
            return Err(DoesNotFit(refusal).into());
        }
    }
    let write = async {
        let (cluster, work) =
            (cluster::up(&task, None, &request).await?, task.work_in(hdfs.instance).await?);
        let finished = hdfs.namenode.location(&work.join(DATA));
        let step =
            step::generate(kind, &cluster.plan, (size, files), options.block_size, &finished);
        cluster.run_step(&work, &step, DEADLINE).await?;
        cluster::remove(&task).await?;
        hdfs.publish_chosen(&work, path, &chosen).await
    };
    cluster::attend(&task, write).await
}
