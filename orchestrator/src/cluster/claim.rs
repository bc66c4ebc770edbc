//! Observes the hosts, plans a cluster, and claims its capacity under the testbed's lock.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use morpho_testbed::Host;

use super::{
    Cluster,
    seed::{ClusterFiles, Load},
    survey::{Survey, survey},
};
use crate::{
    blocks::BlockMap,
    error::{DoesNotFit, refuse},
    finding::Findings,
    host::{Facts, fitness},
    image::{self, Image},
    interrupt::or_stop,
    plan::{self, Plan, Request, domain, observed::ObservedHost, paths},
    remote::{Hosts, for_each, lease::Lease, script::Script},
    task::{self, Task},
};

const LOCK_WAIT: Duration = Duration::from_secs(300);

/// What `up` would do now.
pub async fn plan_live(hosts: &Hosts, input: Option<&BlockMap>, request: &Request) -> Result<Plan> {
    plan_from(hosts, &observe(hosts).await?, input, request)
}

/// Equal for commands that ask for the same cluster.
pub(super) fn fingerprint(input: Option<&BlockMap>, request: &Request) -> Result<String> {
    Ok(task::fingerprint(serde_json::to_string(&(request, input.map(|it| (&it.root, it.size()))))?))
}

/// Defines the task's cluster, and gives its hosts the image.
pub(super) async fn claim<'a>(
    task: &Task<'a>,
    input: Option<&BlockMap>,
    request: &Request,
    load: Load,
) -> Result<(Cluster<'a>, Image)> {
    let hosts = task.hosts;
    // Handshakes are slow, and others may be waiting for the lock.
    let connect = for_each(hosts.testbed.guest_hosts(), async |host| hosts.libvirt(host).await);
    let (connected, image) = tokio::join!(or_stop(connect), or_stop(image::for_guests(hosts)));
    let image = connected.and(image)?;

    let master = hosts.testbed.master();
    let lock = Lease::take(hosts.ssh(master).await?, paths::claim_lock(master), LOCK_WAIT);
    let lock = or_stop(lock).await.context("waiting for other clusters to be claimed")?;
    let define = async {
        let seen = or_stop(observe(hosts)).await?;
        let name = &request.name;
        let mut clusters = seen.iter().flat_map(|(survey, _)| survey.clusters());
        if let Some((_, owner)) = clusters.find(|(it, _)| *it == name) {
            refuse!(
                "{owner} already has a cluster named {name}; choose another --name, or remove it \
                 with `morpho-orch down --name {name}`"
            );
        }
        drop(clusters);
        let plan = match load {
            Load::Hadoop => plan_from(hosts, &seen, input, request).inspect(announce)?,
            Load::Nothing => plan_as_many_as_fit(hosts, &seen, request)?,
        };
        task.update(|it| it.hosts.extend(plan.vms.iter().map(|guest| guest.host.clone()))).await?;
        let cluster = Cluster::new(hosts, plan);
        cluster.define(&image, &fingerprint(input, request)?, load).await?;
        Ok((cluster, seen))
    };
    let (cluster, seen) = lock.during(Box::pin(define)).await?;
    ensure!(
        lock.release().await,
        "the connection to {} dropped while room was claimed, so another cluster may have the same; try again",
        master.name
    );

    let surveys = seen.iter().map(|(survey, _)| survey);
    let holders: Vec<_> =
        surveys.filter(|it| it.images.contains(&image.id)).map(|it| it.host).collect();
    let lacking = cluster.used_hosts().filter(|host| !holders.contains(host)).collect();
    or_stop(image::spread(hosts, &image, holders, lacking)).await?;
    Ok((cluster, image))
}

async fn observe(hosts: &Hosts) -> Result<Vec<(Survey<'_>, Facts)>> {
    let look = async |host| tokio::try_join!(survey(hosts, host), Facts::of(hosts, host));
    for_each(hosts.testbed.guest_hosts(), look).await
}

fn plan_from(
    hosts: &Hosts,
    seen: &[(Survey, Facts)],
    input: Option<&BlockMap>,
    request: &Request,
) -> Result<Plan> {
    let observed = |(survey, facts): &(Survey, Facts)| {
        let host = ObservedHost {
            domains: survey.domains.iter().map(|listed| listed.domain.clone()).collect(),
            topology: Some(facts.topology.clone()),
            free_disk: Some(facts.storage.free),
            available_memory: Some(facts.available_memory),
        };
        (survey.host.name.clone(), host)
    };
    let plan = plan::plan(&hosts.testbed, &seen.iter().map(observed).collect(), input, request)?;
    let used = seen.iter().filter(|(it, _)| plan.guests_on(&it.host.name).next().is_some());
    let found = used.flat_map(|(it, facts)| fitness::judge(&hosts.testbed, it.host, facts).0);
    let errors = Findings(Findings(found.collect()).errors().cloned().collect());
    if !errors.0.is_empty() {
        refuse!(
            "some hosts cannot take guests; `morpho-orch check` looks further\n{}",
            errors.describe()
        );
    }
    Ok(plan)
}

fn plan_as_many_as_fit(hosts: &Hosts, seen: &[(Survey, Facts)], request: &Request) -> Result<Plan> {
    let with = |workers| {
        plan_from(hosts, seen, None, &Request { workers: Some(workers), ..request.clone() })
    };
    let does_not_fit = |plan: &Result<Plan>| plan.as_ref().is_err_and(|it| it.is::<DoesNotFit>());
    let mut fewer = (2..=request.workers.unwrap_or(1)).rev().map(with);
    fewer.find(|plan| !does_not_fit(plan)).unwrap_or_else(|| with(1))
}

fn announce(plan: &Plan) {
    let mut on: Vec<_> = plan.workers().iter().map(|guest| guest.host.as_str()).collect();
    on.dedup();
    tracing::info!(
        "starting {} in {} mode: a master and {} type-{} workers ({}) on {}",
        plan.name,
        plan.mode,
        plan.workers().len(),
        plan.vm_type,
        plan.hypervisor,
        on.join(", ")
    );
    plan.notes.iter().for_each(|note| tracing::warn!("note: {note}"));
}

impl Cluster<'_> {
    /// Domains and disks are what other controllers count, so this is all that needs the lock.
    async fn define(&self, image: &Image, request: &str, load: Load) -> Result<()> {
        let (hosts, plan) = (self.hosts, &self.plan);
        let files = ClusterFiles::new(&hosts.testbed, plan, request, load)?;
        let define_on = async |host: &Host| {
            let disks = plan
                .guests_on(&host.name)
                .flat_map(|it| [it.label.clone(), it.scratch.0.to_string()]);
            let script = Script::new("making the cluster's folder", include_str!("claim.sh"))
                .arg(paths::cluster(host, &plan.name))
                .args(disks);
            hosts.ssh(host).await?.run_with(script, files.folder_for(host)?.as_slice()).await?;
            for_each(plan.guests_on(&host.name), async |guest| {
                let xml = domain::write(&hosts.testbed, plan, guest, host, &image.id);
                hosts.libvirt(host).await?.define(plan.hypervisor.into(), &guest.name, xml).await
            })
            .await
        };
        for_each(self.used_hosts(), define_on).await.map(drop)
    }
}
