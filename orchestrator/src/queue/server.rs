//! What the parts of the server share, and its start and end.

use std::{
    collections::BTreeMap,
    fs::{self, Permissions},
    net::Ipv4Addr,
    os::unix::fs::{FileTypeExt, PermissionsExt},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard},
};

use anyhow::{Context, Result};
use morpho_testbed::{Bytes, Testbed};
use nix::unistd::{Uid, User};
use tokio::{
    net::{TcpListener, UnixListener, UnixStream},
    sync::{Notify, Semaphore},
};
use tokio_util::sync::CancellationToken;

use super::{
    api,
    desk::{self, Desk},
    map,
    metrics::Totals,
    scheduler,
    spool::Spool,
    store::{Ending, Entry, Store},
    wire::{JobId, JobView, PhaseView},
};
use crate::{
    error::{BadInput, refuse},
    hadoop::client_log::Progress,
    interrupt, local,
    remote::Hosts,
    schedule::Rules,
    trial::Phase,
};

/// Each holds a session of the master host's connection, which the rest of the server needs too.
const PUTS_AT_ONCE: usize = 2;

pub struct Options {
    pub state: PathBuf,
    pub socket: PathBuf,
    /// By default the last one, or else any.
    pub port: Option<u16>,
    pub spool: Bytes,
    pub most_queued: u32,
    pub most_queued_each: u32,
    pub most_running: u32,
    pub rules: Rules,
}

pub(super) struct Server {
    pub options: Options,
    pub testbed: Testbed,
    pub spool: Spool,
    pub desk: Desk,
    /// Has the scheduler decide again.
    pub changed: Notify,
    pub puts: Semaphore,
    pub map: map::Cache,
    /// Absent if there is no page.
    port: Option<u16>,
    store: Mutex<Store>,
    live: Mutex<Live>,
}

/// What is not worth keeping when the server stops.
#[derive(Default)]
pub(super) struct Live {
    pub running: BTreeMap<JobId, Running>,
    /// What the oldest queued jobs wait for.
    pub waiting: BTreeMap<JobId, String>,
    pub totals: Totals,
}

#[derive(Default)]
pub(super) struct Running {
    /// Its guests count against their hosts, or it needs none just now.
    pub is_settled: bool,
    /// With when each began.
    pub phases: Vec<(Phase, f64)>,
    pub progress: Option<Progress>,
    pub waiting: Option<String>,
    pub cancel: CancellationToken,
}

#[derive(Clone, Copy)]
pub(super) struct Caller(pub u32);

impl Caller {
    pub fn name(self) -> String {
        User::from_uid(Uid::from_raw(self.0))
            .ok()
            .flatten()
            .map_or(format!("uid{}", self.0), |it| it.name)
    }

    /// Root and the server's own user, who can read its folder in any case.
    pub fn is_administrator(self) -> bool {
        self.0 == 0 || self.0 == Uid::current().as_raw()
    }

    pub fn may_read(self, entry: &Entry) -> bool {
        self.0 == entry.uid || self.is_administrator()
    }
}

impl Server {
    pub fn store(&self) -> MutexGuard<'_, Store> {
        self.store.lock().expect("nothing panics with the lock")
    }

    pub fn live(&self) -> MutexGuard<'_, Live> {
        self.live.lock().expect("nothing panics with the lock")
    }

    pub fn finish(&self, entry: &Entry, ending: &Ending) -> Result<()> {
        self.store().finish(entry.id, ending)?;
        self.live().totals.add(entry, ending);
        let how = match ending {
            Ending::Succeeded(_) => "has succeeded",
            Ending::Failed(_) => "has failed",
            Ending::Cancelled => "is cancelled",
        };
        tracing::info!("job {} {how}", entry.id);
        self.changed.notify_one();
        self.spool
            .release(entry.id, entry.file_bytes)
            .unwrap_or_else(|error| tracing::warn!("{error:#}"));
        Ok(())
    }

    pub fn viewer(&self, caller: Caller) -> Result<Viewer<'_>> {
        Ok(Viewer { server: self, caller, token: self.store().token(caller.0)? })
    }
}

/// Shows jobs as one user may see them.
pub(super) struct Viewer<'a> {
    server: &'a Server,
    caller: Caller,
    pub token: String,
}

impl Viewer<'_> {
    /// `path` is empty, or like `jobs/7`.
    pub fn url(&self, path: &str) -> String {
        match self.server.port {
            Some(port) => format!("http://127.0.0.1:{port}/{path}?token={}", self.token),
            None => format!("unix:{}:/{path}", self.server.options.socket.display()),
        }
    }

    pub fn view(&self, entry: Entry) -> JobView {
        let (live, may_read) = (self.server.live(), self.caller.may_read(&entry));
        let Entry { id, name, spec, state, submitted, started, ended, result, error, .. } = entry;
        let running = live.running.get(&id).filter(|_| !state.is_final());
        let phases = match (&result, running) {
            (Some(result), _) => (result.phases.in_order().into_iter())
                .filter_map(|(phase, seconds)| Some(PhaseView { phase, seconds: seconds? }))
                .collect(),
            (None, Some(Running { phases, .. })) => {
                let ends = phases.iter().skip(1).map(|(_, began)| *began).chain([local::now()]);
                phases
                    .iter()
                    .zip(ends)
                    .map(|(&(phase, began), end)| PhaseView { phase, seconds: end - began })
                    .collect()
            }
            (None, None) => Vec::new(),
        };
        let waiting = match running {
            Some(running) => running.waiting.clone(),
            None if state.is_final() => None,
            None => Some(live.waiting.get(&id).map_or("its turn", String::as_str).into()),
        };
        JobView {
            id,
            url: self.url(&format!("jobs/{id}")),
            name,
            owner: spec.request.owner,
            state,
            workload: spec.job.workload.name().into(),
            mode: spec.request.mode,
            input: spec.job.input,
            output: spec.job.output,
            cluster: spec.request.name,
            submitted,
            started,
            ended,
            waiting,
            phases,
            progress: running.and_then(|it| it.progress),
            result,
            error: error.filter(|_| may_read),
        }
    }
}

/// Returns at an interrupt. Jobs that are running go on in their guests, and the next server picks them up.
pub async fn serve(hosts: &Hosts, options: Options) -> Result<()> {
    let spool = Spool::open(&options.state, options.spool)?;
    let file = spool.database();
    let store = Store::open(&file, &hosts.testbed.name)
        .with_context(|| format!("opening {}", file.display()))?;
    spool.count(store.file_bytes()?);
    let page = listen_on_loopback(&store, options.port).await?;
    let socket = listen_on(&options.socket).await?;

    let (desk, clerk) = desk::open();
    let server = Arc::new(Server {
        port: page.as_ref().map(|it| it.local_addr()).transpose()?.map(|it| it.port()),
        options,
        testbed: hosts.testbed.clone(),
        spool,
        desk,
        changed: Notify::new(),
        puts: Semaphore::new(PUTS_AT_ONCE),
        map: map::Cache::default(),
        store: Mutex::new(store),
        live: Mutex::default(),
    });
    let path = &server.options.socket;
    tracing::info!(
        "serving {} on {}; `morpho-orch jobs` gives each user the page's address",
        hosts.testbed.name,
        path.display()
    );
    let served = tokio::select! {
        failed = api::serve(&server, socket, page) => failed,
        failed = scheduler::run(&server, hosts) => failed,
        () = clerk.serve(hosts) => Ok(()),
        () = interrupt::requested() => Ok(()),
    };
    if let running @ 1.. = server.live().running.len() {
        tracing::info!("{running} jobs keep their guests until the server is started again");
    }
    served.and(fs::remove_file(path).with_context(|| format!("removing {}", path.display())))
}

async fn listen_on(path: &Path) -> Result<UnixListener> {
    let shown = path.display();
    if let Ok(found) = path.symlink_metadata() {
        match UnixStream::connect(path).await {
            _ if !found.file_type().is_socket() => {
                refuse!("{shown} exists and is no socket; choose another --socket")
            }
            // A server that was killed left it.
            Err(error) if error.kind() == std::io::ErrorKind::ConnectionRefused => {
                fs::remove_file(path)?
            }
            _ => refuse!("another program listens on {shown}; choose another --socket"),
        }
    }
    let socket = UnixListener::bind(path)
        .map_err(|error| BadInput(format!("cannot listen on {shown}: {error}")))?;
    // Whoever can connect can run code with access to HDFS, so that is for the server's group.
    fs::set_permissions(path, Permissions::from_mode(0o660))?;
    Ok(socket)
}

async fn listen_on_loopback(store: &Store, asked: Option<u16>) -> Result<Option<TcpListener>> {
    let bind = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port));
    // The addresses that users were given should go on working.
    let bound = match (bind(asked.unwrap_or(store.port()?)).await, asked) {
        (Err(error), Some(port)) => refuse!("cannot serve the page on port {port}: {error}"),
        (Err(_), None) => bind(0).await,
        (bound, _) => bound,
    };
    match bound {
        Ok(page) => store.set_port(page.local_addr()?.port()).map(|()| Some(page)),
        Err(error) => {
            tracing::warn!(
                "the status page is only on the socket, since loopback cannot be used: {error}"
            );
            Ok(None)
        }
    }
}
