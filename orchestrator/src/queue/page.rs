//! The status page. The server draws it, and it has no script: it reloads itself while things change.

use std::sync::Arc;

use anyhow::{Context, Result};
use askama::Template;
use axum::{
    Extension,
    extract::{Path, Query, State as Extracted},
    response::Html,
};
use clap::ValueEnum;
use morpho_testbed::Bytes;
use serde::Deserialize;

use super::{
    access::Caller,
    api::{Answer, Shared, find, read_log},
    map::{self, GuestView, HostView, Map},
    server::Server,
    wire::{JobId, JobView, State},
};
use crate::{local, table::percent};

/// Of each kind on the overview. `morpho-orch jobs --all` has the rest.
const MOST_SHOWN: u32 = 25;
const SHOWN_LOG: Bytes = Bytes(64 << 10);

#[derive(Deserialize)]
pub struct Reloading {
    paused: Option<String>,
}

struct Frame {
    token: String,
    /// Absent if nothing on the page can change any more.
    is_paused: Option<bool>,
    map: Arc<Map>,
}

#[derive(Template)]
#[template(path = "queue/overview.html")]
struct Overview {
    frame: Frame,
    counts: Vec<(State, u32)>,
    /// Each with its heading.
    groups: [(&'static str, Vec<JobView>); 3],
}

#[derive(Template)]
#[template(path = "queue/job.html")]
struct JobPage {
    frame: Frame,
    job: JobView,
    /// Absent if it is someone else's.
    log: Option<String>,
}

pub async fn overview(
    Extracted(server): Shared,
    Extension(caller): Extension<Caller>,
    Query(asked): Query<Reloading>,
) -> Answer<Html<String>> {
    let map = map::current(&server).await?;
    Ok(Html(draw_overview(&server, caller, map, asked.paused.is_some())?))
}

fn draw_overview(
    server: &Server,
    caller: Caller,
    map: Arc<Map>,
    is_paused: bool,
) -> Result<String> {
    let (viewer, store) = (server.viewer(caller)?, server.store());
    let (mut counts, mut ended) = (Vec::new(), Vec::new());
    for &state in State::value_variants() {
        counts.push((state, store.count(state, None)?));
        if state.is_final() {
            ended.extend(store.newest(Some(state), None, MOST_SHOWN)?);
        }
    }
    ended.sort_by(|a, b| b.ended.unwrap_or_default().total_cmp(&a.ended.unwrap_or_default()));
    ended.truncate(MOST_SHOWN as usize);
    let groups = [
        ("Running", store.oldest(State::Running, u32::MAX)?),
        ("Next in the queue", store.oldest(State::Queued, MOST_SHOWN)?),
        ("Last to end", ended),
    ];
    let groups = groups.map(|(heading, entries)| {
        (heading, entries.into_iter().map(|it| viewer.view(it)).collect())
    });
    let frame = Frame { token: viewer.token, is_paused: Some(is_paused), map };
    Overview { frame, counts, groups }.render().context("drawing the page")
}

pub async fn job(
    Extracted(server): Shared,
    Extension(caller): Extension<Caller>,
    Path(id): Path<JobId>,
    Query(asked): Query<Reloading>,
) -> Answer<Html<String>> {
    let map = map::current(&server).await?;
    let (entry, viewer) = (find(&server, id)?, server.viewer(caller)?);
    let log = caller
        .may_read(&entry)
        .then(|| read_log(&server, id, |size| size.saturating_sub(SHOWN_LOG.0), SHOWN_LOG));
    let log = log.transpose()?.map(|it| String::from_utf8_lossy(&it).into());
    let job = viewer.view(entry);
    let frame = Frame {
        token: viewer.token,
        is_paused: (!job.state.is_final()).then_some(asked.paused.is_some()),
        map,
    };
    Ok(Html(JobPage { frame, job, log }.render().context("drawing the page")?))
}

impl JobView {
    /// Each share of its input with its class, its name and its text, as the DataNodes measured it.
    fn locality(&self) -> Vec<(&'static str, &'static str, String)> {
        let shares = self.result.as_ref().and_then(|it| it.input_bytes?.shares());
        let parts = shares.into_iter().flat_map(|it| {
            [
                ("host", "on its host", it.host_local),
                ("rack", "in the rack", it.rack_local),
                ("far", "across racks", it.cross_rack),
            ]
        });
        parts.map(|(class, name, share)| (class, name, percent(share))).collect()
    }

    fn waited(&self) -> String {
        format!("{:.0} s", self.started.or(self.ended).unwrap_or_else(local::now) - self.submitted)
    }
}

impl HostView {
    fn load(&self) -> String {
        let (vcpus, memory): (u32, Bytes) = (
            self.guests.iter().map(|it| it.vcpus).sum(),
            self.guests.iter().map(|it| it.memory).sum(),
        );
        format!("{vcpus} of {} cores, {memory} of {}", self.cores, self.memory)
    }
}

impl GuestView {
    fn job(&self) -> Option<JobId> {
        self.ours.as_ref()?.job
    }

    /// Its name without what its cluster's other guests have too.
    fn label(&self) -> &str {
        let own = self
            .ours
            .as_ref()
            .and_then(|it| self.name.strip_prefix(&format!("morpho-{}-", it.cluster)));
        own.unwrap_or(&self.name)
    }
}

impl JobId {
    /// The golden angle keeps the colours of neighbours apart.
    fn hue(&self) -> i64 {
        self.0 % 360 * 137 % 360
    }
}
