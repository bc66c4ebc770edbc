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
    plan::{
        self, Guest, Plan, Request, domain,
        observed::{Observed, ObservedHost},
        paths,
    },
    progress::{self, Event},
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
    let (hosts, name) = (task.hosts, &request.name);
    let define = async |seen: &[Seen<'a>], image: &Image| {
        let mut clusters = seen.iter().flat_map(|(survey, _)| survey.clusters());
        if let Some((_, owner)) = clusters.find(|(it, _)| *it == name) {
            refuse!(
                "{owner} already has a cluster named {name}; choose another --name, or remove it \
                 with `morpho-orch down --name {name}`"
            );
        }
        drop(clusters);
        let plan = match load {
            Load::Hadoop => plan_from(hosts, seen, input, request).inspect(announce)?,
            Load::Nothing => plan_as_many_as_fit(hosts, seen, request)?,
        };
        task.update(|it| it.hosts.extend(plan.vms.iter().map(|guest| guest.host.clone()))).await?;
        let files = ClusterFiles::new(&hosts.testbed, &plan, &fingerprint(input, request)?, load)?;
        let cluster = Cluster::new(hosts, plan);
        cluster.define(&cluster.plan.vms, &files, seen, image).await?;
        Ok((cluster.used_hosts().collect(), cluster))
    };
    let claimed = with_room(hosts, define).await?;
    progress::tell(Event::Claimed);
    Ok(claimed)
}

pub(super) type Seen<'a> = (Survey<'a>, Facts);

/// Lets `define` take room under the testbed's lock, and then gives the image to the hosts that it names.
pub(super) async fn with_room<'a, T>(
    hosts: &'a Hosts,
    define: impl AsyncFnOnce(&[Seen<'a>], &Image) -> Result<(Vec<&'a Host>, T)>,
) -> Result<(T, Image)> {
    // Handshakes are slow, and others may be waiting for the lock.
    let connect = for_each(hosts.testbed.guest_hosts(), async |host| hosts.libvirt(host).await);
    let (connected, image) = tokio::join!(or_stop(connect), or_stop(image::for_guests(hosts)));
    let image = connected.and(image)?;

    let master = hosts.testbed.master();
    let lock = Lease::take(hosts.ssh(master).await?, paths::claim_lock(master), LOCK_WAIT);
    let lock = or_stop(lock).await.context("waiting for other clusters to be claimed")?;
    let observe_and_define = async {
        let seen = or_stop(observe(hosts)).await?;
        Ok((define(&seen, &image).await?, seen))
    };
    let ((mut lacking, defined), seen) = lock.during(Box::pin(observe_and_define)).await?;
    ensure!(
        lock.release().await,
        "the connection to {} dropped while room was claimed, so another cluster may have the same; try again",
        master.name
    );

    let surveys = seen.iter().map(|(survey, _)| survey);
    let holders: Vec<_> =
        surveys.filter(|it| it.images.contains(&image.id)).map(|it| it.host).collect();
    lacking.retain(|host| !holders.contains(host));
    or_stop(image::spread(hosts, &image, holders, lacking)).await?;
    Ok((defined, image))
}

/// The hosts as the planner would see them now.
pub async fn observed(hosts: &Hosts) -> Result<Observed> {
    Ok(as_observed(&observe(hosts).await?))
}

async fn observe(hosts: &Hosts) -> Result<Vec<Seen<'_>>> {
    let look = async |host| tokio::try_join!(survey(hosts, host), Facts::of(hosts, host));
    for_each(hosts.testbed.guest_hosts(), look).await
}

pub(super) fn as_observed(seen: &[Seen]) -> Observed {
    let observed = |(survey, facts): &Seen| {
        let host = ObservedHost {
            domains: survey.domains.iter().map(|listed| listed.domain.clone()).collect(),
            topology: Some(facts.topology.clone()),
            free_disk: Some(facts.storage.free),
            available_memory: Some(facts.available_memory),
        };
        (survey.host.name.clone(), host)
    };
    seen.iter().map(observed).collect()
}

fn plan_from(
    hosts: &Hosts,
    seen: &[Seen],
    input: Option<&BlockMap>,
    request: &Request,
) -> Result<Plan> {
    let plan = plan::plan(&hosts.testbed, &as_observed(seen), input, request)?;
    check_hosts_of(&plan.vms, hosts, seen).map(|()| plan)
}

pub(super) fn check_hosts_of(guests: &[Guest], hosts: &Hosts, seen: &[Seen]) -> Result<()> {
    let used = seen.iter().filter(|(it, _)| guests.iter().any(|guest| guest.host == it.host.name));
    let found = used.flat_map(|(it, facts)| fitness::judge(&hosts.testbed, it.host, facts).0);
    let errors = Findings(Findings(found.collect()).errors().cloned().collect());
    if !errors.0.is_empty() {
        refuse!(
            "some hosts cannot take guests; `morpho-orch check` looks further\n{}",
            errors.describe()
        );
    }
    Ok(())
}

fn plan_as_many_as_fit(hosts: &Hosts, seen: &[Seen], request: &Request) -> Result<Plan> {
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
    pub(super) async fn define(
        &self,
        guests: &[Guest],
        files: &ClusterFiles,
        seen: &[Seen<'_>],
        image: &Image,
    ) -> Result<()> {
        let (hosts, plan) = (self.hosts, &self.plan);
        let define_on = async |(host, guests): (&Host, Vec<&Guest>)| {
            let has_folder = |(survey, _): &Seen| {
                survey.host.name == host.name && survey.folder_of(&plan.name).is_some()
            };
            let (script, input) = match seen.iter().any(has_folder) {
                true => (
                    Script::new("adding to the cluster's folder", include_str!("extend.sh")),
                    files.seed.clone(),
                ),
                false => (
                    Script::new("making the cluster's folder", include_str!("claim.sh")),
                    files.folder_for(host),
                ),
            };
            let disks = guests.iter().flat_map(|it| [it.label.clone(), it.scratch.0.to_string()]);
            let script = script.arg(paths::cluster(host, &plan.name)).args(disks);
            hosts.ssh(host).await?.run_with(script, input.as_slice()).await?;
            for_each(guests, async |guest| {
                let xml = domain::write(&hosts.testbed, plan, guest, host, &image.id);
                hosts.libvirt(host).await?.define(plan.hypervisor.into(), &guest.name, xml).await
            })
            .await
        };
        for_each(self.by_host(guests), define_on).await.map(drop)
    }
}
