//! The HTTP API. On the socket the kernel says who calls. On loopback a token does, and only reading is offered.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    path::Path as FilePath,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use axum::{
    Extension, Json, Router,
    body::{Body, Bytes as Chunk},
    extract::{
        ConnectInfo, DefaultBodyLimit, Multipart, Path, Query, Request, State,
        connect_info::Connected,
        multipart::{Field, MultipartError},
    },
    http::{HeaderValue, StatusCode, header},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::{get, post},
    serve::IncomingStream,
};
use futures::{StreamExt, future::OptionFuture};
use morpho_testbed::Bytes;
use serde::{Deserialize, de::DeserializeOwned};
use tokio::{
    io::AsyncWriteExt,
    net::{TcpListener, UnixListener},
    time::timeout,
};
use tokio_util::io::{StreamReader, SyncIoBridge};

use super::{
    admit, map, metrics, page,
    server::{Caller, Server},
    spool::{BLOCK, Incoming, LOG},
    store::{Ending, Entry},
    wire::{self, Failure, JobId, JobView, LONGEST_PAGE, Listing, Selection, USUAL_PAGE, Upload},
};
use crate::{
    data::Written,
    error::{self, BadInput, refuse},
    job::LARGEST_FILES,
};

/// Of a job's description, which stays in the database.
const LARGEST_JSON: usize = 64 << 10;
const LARGEST_LOG_PART: Bytes = Bytes::mib(1);
/// An upload that stands still keeps its share of the spool from others.
const STALL: Duration = Duration::from_secs(120);

pub(super) type Shared = State<Arc<Server>>;
pub(super) type Answer<T> = Result<T, Refusal>;

pub(super) struct Refusal(StatusCode, anyhow::Error);

impl Refusal {
    fn new(status: StatusCode, message: String) -> Self {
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

#[derive(Clone)]
struct Peer(Option<Caller>);

impl Connected<IncomingStream<'_, UnixListener>> for Peer {
    fn connect_info(stream: IncomingStream<'_, UnixListener>) -> Self {
        Self(stream.io().peer_cred().ok().map(|it| Caller(it.uid())))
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

async fn identify_peer(
    ConnectInfo(Peer(caller)): ConnectInfo<Peer>,
    request: Request,
    next: Next,
) -> Answer<Response> {
    Ok(pass_on(caller.context("the socket does not say who is calling")?, request, next).await)
}

async fn identify_token(
    State(server): Shared,
    Query(query): Query<Vec<(String, String)>>,
    request: Request,
    next: Next,
) -> Answer<Response> {
    let bearer = request
        .headers()
        .get(header::AUTHORIZATION)
        .and_then(|it| it.to_str().ok()?.strip_prefix("Bearer "));
    let token =
        bearer.or(query.iter().find(|(key, _)| key == "token").map(|(_, token)| token.as_str()));
    let holder = server.store().holder_of(token.unwrap_or_default())?;
    let Some(uid) = holder else {
        let advice = "this needs your token; `morpho-orch jobs` prints the page's address with it";
        return Err(Refusal::new(StatusCode::UNAUTHORIZED, advice.into()));
    };
    Ok(pass_on(Caller(uid), request, next).await)
}

async fn pass_on(caller: Caller, mut request: Request, next: Next) -> Response {
    request.extensions_mut().insert(caller);
    let mut response = next.run(request).await;
    // Addresses hold a token, and answers hold users' text.
    let guards = [
        (
            header::CONTENT_SECURITY_POLICY,
            "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'",
        ),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    response
        .headers_mut()
        .extend(guards.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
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

fn view(server: &Server, caller: Caller, id: JobId) -> Answer<Json<JobView>> {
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

fn parse<T: DeserializeOwned>(json: &[u8]) -> Result<T> {
    Ok(serde_json::from_slice(json)
        .map_err(|error| BadInput(format!("reading the job's JSON: {error}")))?)
}

async fn enquire(
    State(server): Shared,
    Extension(caller): Extension<Caller>,
    json: Chunk,
) -> Answer<StatusCode> {
    admit::enquire(&server, caller, parse(&json)?).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn submit(
    State(server): Shared,
    Extension(caller): Extension<Caller>,
    parts: Multipart,
) -> Answer<(StatusCode, Json<JobView>)> {
    let mut files = server.spool.receive()?;
    let submission = parse(&receive_parts(parts, &mut files).await?)?;
    let id = admit::accept(&server, caller, submission, files).await?;
    Ok((StatusCode::CREATED, view(&server, caller, id)?))
}

/// Returns the part `job`.
async fn receive_parts(mut parts: Multipart, files: &mut Incoming) -> Result<Vec<u8>> {
    let mut json = Vec::new();
    while let Some(mut part) = in_time(parts.next_field()).await? {
        match part.name() {
            Some("file") => receive_file(part, files).await?,
            Some("job") => {
                while let Some(chunk) = in_time(part.chunk()).await? {
                    json.extend(chunk);
                    if json.len() > LARGEST_JSON {
                        refuse!(
                            "a job's arguments and settings may take {} together",
                            Bytes(LARGEST_JSON as u64)
                        );
                    }
                }
            }
            other => refuse!(
                "a submission has the parts `job` and `file`, and not {:?}",
                other.unwrap_or_default()
            ),
        }
    }
    Ok(json)
}

async fn receive_file(mut part: Field<'_>, files: &mut Incoming) -> Result<()> {
    let name = part.file_name().unwrap_or_default();
    if FilePath::new(name).file_name().is_none_or(|it| it != name) {
        refuse!("{name:?} is not the plain name of a file");
    }
    files.reserve(BLOCK)?;
    let created = tokio::fs::File::create_new(files.path().join(name)).await;
    let mut file =
        created.map_err(|error| BadInput(format!("cannot take the file {name:?}: {error}")))?;
    while let Some(chunk) = in_time(part.chunk()).await? {
        files.reserve(chunk.len() as u64)?;
        file.write_all(&chunk).await.context("writing the upload")?;
    }
    file.flush().await.and(file.sync_all().await).context("writing the upload")
}

async fn in_time<T>(read: impl Future<Output = Result<T, MultipartError>>) -> Result<T> {
    let read = timeout(STALL, read).await.context("the upload has stalled")?;
    Ok(read.map_err(|error| BadInput(format!("reading the submission: {}", error.body_text())))?)
}

async fn upload(
    State(server): Shared,
    Extension(caller): Extension<Caller>,
    Query(upload): Query<Upload>,
    body: Body,
) -> Answer<Json<Written>> {
    let chunks = futures::stream::unfold(body.into_data_stream(), async |mut chunks| {
        let chunk = match timeout(STALL, chunks.next()).await {
            Ok(chunk) => chunk?.map_err(io::Error::other),
            Err(stalled) => Err(stalled.into()),
        };
        Some((chunk, chunks))
    });
    let (mut archive, mut files) =
        (SyncIoBridge::new(StreamReader::new(Box::pin(chunks.fuse()))), server.spool.receive()?);
    let unpack = move || {
        files.unpack(&mut archive)?;
        // An archive that is cut off between two files looks whole, but its request does not.
        io::copy(&mut archive.take(Bytes::mib(1).0), &mut io::sink())
            .context("reading the upload")?;
        anyhow::Ok(files)
    };
    let files = tokio::task::spawn_blocking(unpack).await.context("unpacking the upload")??;
    Ok(Json(admit::put(server, caller, upload, files).await?))
}
