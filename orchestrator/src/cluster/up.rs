//! Starts a cluster's guests.

use anyhow::Result;
use morpho_testbed::Host;

use super::{
    Cluster, REQUEST_FILE, attend, begin,
    claim::{claim, fingerprint},
    read_from_master,
    seed::Load,
};
use crate::{
    blocks::BlockMap,
    error::BadInput,
    image::Image,
    interrupt::or_stop,
    plan::{Guest, Request, paths},
    remote::{Hosts, for_each, script::Script},
    task::{Record, Task},
};

/// Starts the task's cluster, which `request` must name, and waits for its workers.
pub async fn up<'a>(
    task: &Task<'a>,
    input: Option<&BlockMap>,
    request: &Request,
) -> Result<Cluster<'a>> {
    let (cluster, image) = claim(task, input, request, Load::Hadoop).await?;
    let start = async |(host, guests)| cluster.start_guests(host, guests, &image).await;
    for_each(cluster.by_host(&cluster.plan.vms), start).await?;
    or_stop(async { cluster.wait_until_ready(&cluster.follow_roll().await?).await }).await?;
    Ok(cluster)
}

/// Either the cluster is up afterwards, or nothing of it is left. Asking again changes nothing.
pub async fn up_and_leave<'a>(
    hosts: &'a Hosts,
    input: Option<&BlockMap>,
    request: &Request,
) -> Result<Cluster<'a>> {
    let task = begin(hosts, &request.name, Record::new(&request.owner, "up")).await?;
    let start = async {
        let cluster = up(&task, input, request).await?;
        task.erase().await.map(|()| cluster)
    };
    let refusal = match attend(&task, start).await {
        Err(error) if error.is::<BadInput>() => error,
        started => return started,
    };
    if read_from_master(hosts, &request.name, REQUEST_FILE).await? == fingerprint(input, request)? {
        let cluster = Cluster::find(hosts, &request.name).await?;
        if or_stop(cluster.is_whole()).await? {
            tracing::info!("{} is up already, as asked for", request.name);
            return Ok(cluster);
        }
    }
    Err(refusal)
}

impl Cluster<'_> {
    pub(super) async fn start_guests(
        &self,
        host: &Host,
        guests: Vec<&Guest>,
        image: &Image,
    ) -> Result<()> {
        let (hosts, plan) = (self.hosts, &self.plan);
        let script = Script::new("making scratch disks", include_str!("prepare.sh"))
            .args([paths::cluster(host, &plan.name), paths::image(host, &image.id)])
            .arg(plan.hypervisor)
            .args(guests.iter().map(|guest| &guest.label));
        hosts.ssh(host).await?.run(script).await?;
        let libvirt = hosts.libvirt(host).await?;
        let start = async |guest: &Guest| libvirt.start(plan.hypervisor.into(), &guest.name).await;
        for_each(guests, start).await.map(drop)
    }
}
