//! Which clusters there are, and what commands have left, going by the hosts alone.

use std::{collections::BTreeMap, net::Ipv4Addr};

use futures::future::join_all;
use itertools::Itertools;
use serde::Serialize;

use super::survey::survey;
use crate::{
    names::ClusterName,
    plan::GuestRole,
    remote::{Hosts, libvirt::State},
    task::{self, Stage},
};

#[derive(Serialize)]
pub struct Status {
    pub clusters: Vec<ClusterStatus>,
    pub leftovers: Vec<Leftover>,
    /// Why each host that is missing from the picture could not be surveyed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub errors: Vec<String>,
}

#[derive(Serialize)]
pub struct ClusterStatus {
    pub name: ClusterName,
    pub owner: String,
    pub holds_only_output: bool,
    /// Empty if only its folders are left.
    pub vms: Vec<GuestStatus>,
}

/// What a command left that was killed, was cut off or could not clear up.
#[derive(Serialize)]
pub struct Leftover {
    pub name: ClusterName,
    pub owner: String,
    pub command: String,
    pub holds_only_output: bool,
}

#[derive(Serialize)]
pub struct GuestStatus {
    pub name: String,
    pub role: GuestRole,
    pub host: String,
    pub address: Ipv4Addr,
    pub state: State,
}

pub async fn status(hosts: &Hosts) -> Status {
    let (mut clusters, mut errors) = (BTreeMap::new(), Vec::new());
    let surveys = join_all(hosts.testbed.guest_hosts().map(|host| survey(hosts, host)));
    let (surveys, tasks) = tokio::join!(surveys, task::list(hosts));
    let tasks = tasks.map_err(|error| errors.push(format!("{error:#}"))).unwrap_or_default();
    let in_guests = || tasks.iter().filter(|it| it.record.stage() == Some(&Stage::InGuests));
    for survey in surveys {
        let Ok(survey) = survey.map_err(|error| errors.push(format!("{error:#}"))) else {
            continue;
        };
        for (name, owner) in survey.clusters().collect::<BTreeMap<_, _>>() {
            let cluster = clusters.entry(name.clone()).or_insert_with(|| ClusterStatus {
                name: name.clone(),
                owner: owner.into(),
                holds_only_output: in_guests().any(|it| it.concerns(name)),
                vms: Vec::new(),
            });
            cluster.vms.extend(survey.domains_of(name).filter_map(|listed| {
                let mark = listed.domain.mark.as_ref()?;
                let (name, host) = (listed.domain.name.clone(), survey.host.name.clone());
                Some(GuestStatus {
                    name,
                    role: mark.role,
                    host,
                    address: mark.address,
                    state: listed.state,
                })
            }));
            cluster.vms.sort_by(|a, b| {
                (a.role, a.name.len(), &a.name).cmp(&(b.role, b.name.len(), &b.name))
            });
        }
    }
    let leftovers = tasks.into_iter().filter(|it| !it.is_live).map(|it| Leftover {
        holds_only_output: it.record.holds_output(),
        name: it.name,
        owner: it.record.owner,
        command: it.record.command,
    });
    let errors = errors.into_iter().unique().collect();
    Status { clusters: clusters.into_values().collect(), leftovers: leftovers.collect(), errors }
}
