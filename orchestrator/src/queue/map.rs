//! The racks, their hosts, and every guest on them, ours or not.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;
use futures::future::join_all;
use itertools::Itertools;
use morpho_testbed::{Bytes, Host, Role};
use serde::Serialize;
use tokio::sync::Mutex;

use super::{
    server::Server,
    wire::{JobId, State},
};
use crate::{
    cluster::survey::survey,
    names::ClusterName,
    plan::GuestRole,
    remote::{
        Hosts,
        libvirt::{self, Listed},
    },
};

/// However many look at the map, the hosts are asked no more often.
const FRESH: Duration = Duration::from_secs(2);
/// A host that hangs must not hold up the page.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Serialize)]
pub struct Map {
    pub name: String,
    pub emulated: bool,
    pub racks: Vec<Rack>,
}

#[derive(Serialize)]
pub struct Rack {
    pub name: String,
    pub hosts: Vec<HostView>,
}

#[derive(Serialize)]
pub struct HostView {
    pub name: String,
    pub roles: Vec<Role>,
    /// What guests may have, like `memory`.
    pub cores: u32,
    pub memory: Bytes,
    pub guests: Vec<GuestView>,
    /// Why its guests are not known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

#[derive(Serialize)]
pub struct GuestView {
    pub name: String,
    pub state: libvirt::State,
    pub vcpus: u32,
    pub memory: Bytes,
    /// Absent for a domain that is not ours.
    #[serde(flatten)]
    pub ours: Option<Membership>,
}

#[derive(Serialize)]
pub struct Membership {
    pub cluster: ClusterName,
    pub owner: String,
    pub role: GuestRole,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<JobId>,
}

#[derive(Default)]
pub struct Cache(Mutex<Option<(Instant, Arc<Map>)>>);

pub async fn current(server: &Server) -> Result<Arc<Map>> {
    let mut cached = server.map.0.lock().await;
    if let Some((_, map)) = cached.as_ref().filter(|(at, _)| at.elapsed() < FRESH) {
        return Ok(Arc::clone(map));
    }
    let running = server.store().oldest(State::Running, u32::MAX)?;
    let jobs: Vec<_> = running.into_iter().map(|it| (it.spec.request.name, it.id)).collect();
    let map = Arc::new(
        server.desk.ask(|hosts| Box::pin(async move { Ok(draw(hosts, &jobs).await) })).await?,
    );
    *cached = Some((Instant::now(), Arc::clone(&map)));
    Ok(map)
}

async fn draw(hosts: &Hosts, jobs: &[(ClusterName, JobId)]) -> Map {
    let testbed = &hosts.testbed;
    let describe = |Listed { domain, state, .. }: Listed| {
        let ours = domain.mark.map(|mark| Membership {
            job: jobs.iter().find(|(cluster, _)| *cluster == mark.cluster).map(|(_, id)| *id),
            cluster: mark.cluster,
            owner: mark.owner,
            role: mark.role,
        });
        GuestView { name: domain.name, state, vcpus: domain.vcpus, memory: domain.memory, ours }
    };
    let look = async |host: &Host| {
        let seen = async {
            Ok(if host.takes_guests() { survey(hosts, host).await?.domains } else { Vec::new() })
        };
        let seen = tokio::time::timeout(PATIENCE, seen)
            .await
            .unwrap_or_else(|_| Err(anyhow::anyhow!("it has not answered yet")));
        let view = HostView {
            name: host.name.clone(),
            roles: host.roles.clone(),
            cores: host.guest_vcpus(),
            memory: host.memory.saturating_sub(host.reserve.memory),
            error: seen.as_ref().err().map(|error| format!("{error:#}")),
            guests: seen
                .into_iter()
                .flatten()
                .map(describe)
                .sorted_by(|a, b| a.name.cmp(&b.name))
                .collect(),
        };
        (host.rack.clone(), view)
    };
    let mut by_rack = join_all(testbed.hosts.iter().map(look)).await.into_iter().into_group_map();
    let rack =
        |name: &str| Rack { name: name.into(), hosts: by_rack.remove(name).unwrap_or_default() };
    Map {
        name: testbed.name.clone(),
        emulated: testbed.emulated,
        racks: testbed.racks().into_iter().map(rack).collect(),
    }
}
