//! `down`: removes what carries a name's mark, and what the commands on that name left.

use anyhow::{Context, Result};
use futures::future::join_all;

use super::{
    clear::{clear_files, kept_for_its_output, may_remain},
    survey::{Survey, survey},
};
use crate::{
    error::refuse,
    names::ClusterName,
    plan::{Mode, paths},
    remote::{Hosts, for_each, lease::Busy, libvirt::Listed, script::Script},
    task::{self, Record, Stage, Task},
};

pub struct Permissions<'a> {
    pub owner: &'a str,
    pub any_owner: bool,
    pub discard_output: bool,
}

impl Permissions<'_> {
    pub fn covers(&self, owner: &str) -> bool {
        self.any_owner || owner == self.owner
    }
}

/// Cleans each host that can be reached, and returns the names of the removed domains.
pub async fn down(hosts: &Hosts, name: &ClusterName, may: &Permissions<'_>) -> Result<Vec<String>> {
    let take = |name| Task::take(hosts, name, Record::new(may.owner, "down"));
    let surveys = join_all(hosts.testbed.guest_hosts().map(|host| survey(hosts, host)));
    let (surveys, listed, own) = tokio::join!(surveys, task::list(hosts), take(name));
    let seen = || surveys.iter().flatten();
    let tasks: Vec<_> = listed.iter().flatten().filter(|it| it.concerns(name)).collect();

    let recorded = tasks.iter().map(|it| (&it.name, it.record.owner.as_str()));
    let mut owners = seen().flat_map(Survey::clusters).chain(recorded);
    if let Some((_, owner)) = owners.find(|(it, owner)| *it == name && !may.covers(owner)) {
        refuse!("the cluster {name} belongs to {owner}; add --any-owner to remove it all the same");
    }
    drop(owners);
    if !may.discard_output {
        if let Some(it) = tasks.iter().find(|it| it.record.stage() == Some(&Stage::InGuests)) {
            refuse!("{}", kept_for_its_output(&it.name, &it.record));
        }
        // Only the master host knows whether the guests of an `emr` cluster hold an output.
        let mut marks = seen().flat_map(|it| it.domains_of(name)).flat_map(|it| &it.domain.mark);
        if let (Err(error), true) = (&listed, marks.any(|mark| mark.mode == Mode::Emr)) {
            anyhow::bail!(
                "{name} is kept, as it may hold the only copy of an output; --discard-output removes it: {error:#}"
            );
        }
    }

    let remove = async |survey: Result<_>| remove_from(hosts, &survey?, name, None).await;
    let removed = for_each(surveys, remove).await.with_context(|| may_remain(name))?.concat();
    let mut own = Some(own);
    for it in tasks.iter().filter(|it| may.covers(&it.record.owner)) {
        let task = match own.take_if(|_| it.name == *name) {
            Some(own) => own,
            None => take(&it.name).await,
        };
        match task {
            Err(error) if error.is::<Busy>() => {
                tracing::warn!(
                    "a command is still at work on {}, and clears up when it ends",
                    it.name
                );
            }
            Ok(task) if !task.is_recorded() => {}
            task => {
                let task = task?;
                clear_files(&task, may.discard_output)
                    .await
                    .with_context(|| may_remain(&it.name))?;
                if task.is_recorded() {
                    tracing::warn!("{}", kept_for_its_output(&it.name, &task.record()));
                }
            }
        }
    }
    listed.with_context(|| may_remain(name))?;
    Ok(removed)
}

/// Removes the cluster's marked domains and folder, unless they are not `only_of` that owner.
pub(super) async fn remove_from(
    hosts: &Hosts,
    survey: &Survey<'_>,
    name: &ClusterName,
    only_of: Option<&str>,
) -> Result<Vec<String>> {
    let host = survey.host;
    if survey.clusters().any(|(it, owner)| it == name && only_of.is_some_and(|only| only != owner))
    {
        return Ok(Vec::new());
    }
    let remove = async |Listed { domain, driver, .. }: &Listed| {
        hosts.libvirt(host).await?.remove(*driver, &domain.name).await.map(|()| domain.name.clone())
    };
    let removed = for_each(survey.domains_of(name), remove).await?;
    if survey.folder_of(name).is_some() {
        let script = Script::new("removing the cluster's folder", include_str!("release.sh"));
        hosts.ssh(host).await?.run(script.arg(paths::cluster(host, name))).await?;
    }
    Ok(removed)
}
