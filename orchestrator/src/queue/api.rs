//! The HTTP API. Loopback has only the requests that change nothing.

use std::{
    fs::File,
    io::{Read, Seek, SeekFrom},
    sync::Arc,
};

use anyhow::{Context, Result};
use axum::{
    Extension, Json, Router,
    extract::{DefaultBodyLimit, Path, Query, State},
    http::{StatusCode, header},
    middleware,
    response::{IntoResponse, Response},
    routing::{get, post},
};
use futures::future::OptionFuture;
use morpho_testbed::Bytes;
use serde::Deserialize;
use tokio::net::{TcpListener, UnixListener};

use super::{
    access::{Caller, Peer, identify_peer, identify_token},
    map, metrics, page,
    receive::{LARGEST_JSON, enquire, submit, upload},
    server::Server,
    spool::LOG,
    store::{Ending, Entry},
    wire::{self, Failure, JobId, JobView, LONGEST_PAGE, Listing, Selection, USUAL_PAGE},
};
use crate::{
    error::{self, BadInput},
    job::LARGEST_FILES,
};

const LARGEST_LOG_PART: Bytes = Bytes::mib(1);

pub(super) type Shared = State<Arc<Server>>;
pub(super) type Answer<T> = Result<T, Refusal>;

pub(super) struct Refusal(StatusCode, anyhow::Error);

impl Refusal {
    pub fn new(status: StatusCode, message: String) -> Self {
        Self(status, BadInput(message).into())
    }
}

impl From<anyhow::Error> for Refusal {
    fn from(error: anyhow::Error) -> Self {
        let status = match error::exit_code(&error) {
            2 => StatusCode::BAD_REQUEST,
            3 => StatusCode::CONFLICT,
            _ => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self(status, error)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (
            self.0,
            Json(Failure { error: format!("{:#}", self.1), exit_code: error::exit_code(&self.1) }),
        )
            .into_response()
    }
}

pub async fn serve(
    server: &Arc<Server>,
    socket: UnixListener,
    loopback: Option<TcpListener>,
) -> Result<()> {
    let reading = Router::new()
        .route("/", get(page::overview))
        .route("/jobs/{id}", get(page::job))
        .route("/metrics", get(async |State(server): Shared| Answer::Ok(metrics::text(&server)?)))
        .route("/v1/testbed", get(testbed))
        .route("/v1/jobs", get(list))
        .route("/v1/jobs/{id}", get(show))
        .route("/v1/jobs/{id}/log", get(log));
    let writing = Router::new()
        .route("/v1/enquiries", post(enquire).layer(DefaultBodyLimit::max(2 * LARGEST_JSON)))
        .route("/v1/inputs", post(upload))
        .route(
            "/v1/jobs",
            post(submit).layer(DefaultBodyLimit::max((LARGEST_FILES + Bytes::mib(1)).0 as usize)),
        )
        .route("/v1/jobs/{id}/cancel", post(cancel));

    let by_peer = reading
        .clone()
        .merge(writing)
        .layer(middleware::from_fn(identify_peer))
        .with_state(Arc::clone(server));
    let by_token = reading
        .layer(middleware::from_fn_with_state(Arc::clone(server), identify_token))
        .with_state(Arc::clone(server));
    let on_socket = axum::serve(socket, by_peer.into_make_service_with_connect_info::<Peer>());
    let on_loopback =
        OptionFuture::from(loopback.map(|it| axum::serve(it, by_token).into_future()));
    tokio::select! {
        ended = on_socket.into_future() => ended.context("serving the socket"),
        Some(ended) = on_loopback => ended.context("serving the page"),
    }
}

pub(super) fn find(server: &Server, id: JobId) -> Answer<Entry> {
    let missing = || {
        Refusal::new(
            StatusCode::NOT_FOUND,
            format!("there is no job {id}; `morpho-orch jobs` lists them"),
        )
    };
    server.store().get(id)?.ok_or_else(missing)
}

pub(super) fn view(server: &Server, caller: Caller, id: JobId) -> Answer<Json<JobView>> {
    Ok(Json(server.viewer(caller)?.view(find(server, id)?)))
}

async fn testbed(State(server): Shared) -> Answer<Response> {
    Ok(Json(&*map::current(&server).await?).into_response())
}

async fn list(
    State(server): Shared,
    Extension(caller): Extension<Caller>,
    Query(wanted): Query<Selection>,
) -> Answer<Json<Listing>> {
    let entries = server.store().newest(
        wanted.state,
        wanted.before,
        wanted.limit.unwrap_or(USUAL_PAGE).min(LONGEST_PAGE),
    )?;
    let viewer = server.viewer(caller)?;
    Ok(Json(Listing {
        jobs: entries.into_iter().map(|it| viewer.view(it)).collect(),
        url: viewer.url(""),
    }))
}

async fn show(
    State(server): Shared,
    Extension(caller): Extension<Caller>,
    Path(id): Path<JobId>,
) -> Answer<Json<JobView>> {
    view(&server, caller, id)
}

#[derive(Deserialize)]
struct Offset {
    #[serde(default)]
    from: u64,
}

async fn log(
    State(server): Shared,
    Extension(caller): Extension<Caller>,
    Path(id): Path<JobId>,
    Query(Offset { from }): Query<Offset>,
) -> Answer<Response> {
    let entry = find(&server, id)?;
    if !caller.may_read(&entry) {
        return Err(Refusal::new(
            StatusCode::FORBIDDEN,
            format!("job {id} is {}'s, and so is its log", entry.spec.request.owner),
        ));
    }
    let part = read_log(&server, id, |size| from.min(size), LARGEST_LOG_PART)?;
    Ok(([(header::CONTENT_TYPE, "text/plain; charset=utf-8")], part).into_response())
}

/// `start` is given the log's size. A job that has not started has an empty one.
pub(super) fn read_log(
    server: &Server,
    id: JobId,
    start: impl FnOnce(u64) -> u64,
    most: Bytes,
) -> Result<Vec<u8>> {
    let (path, mut part) = (server.spool.folder(id).join(LOG), Vec::new());
    if path.exists() {
        let mut file = File::open(path)?;
        file.seek(SeekFrom::Start(start(file.metadata()?.len())))?;
        file.take(most.0).read_to_end(&mut part)?;
    }
    Ok(part)
}

#[derive(Deserialize)]
struct Scope {
    #[serde(default)]
    any_owner: bool,
}

async fn cancel(
    State(server): Shared,
    Extension(caller): Extension<Caller>,
    Path(id): Path<JobId>,
    Query(scope): Query<Scope>,
) -> Answer<Json<JobView>> {
    let entry = find(&server, id)?;
    if entry.uid != caller.0 && !(scope.any_owner && caller.is_administrator()) {
        let owner = &entry.spec.request.owner;
        let refusal = format!(
            "job {id} is {owner}'s; only root or the server's user may cancel it, with --any-owner"
        );
        return Err(Refusal::new(StatusCode::FORBIDDEN, refusal));
    }
    match entry.state {
        wire::State::Queued => server.finish(&entry, &Ending::Cancelled)?,
        wire::State::Running => {
            server.store().ask_to_cancel(id)?;
            server.live().running.get(&id).inspect(|it| it.cancel.cancel());
        }
        _ => {}
    }
    view(&server, caller, id)
}
