//! What the parts of the server share, and its start and end.

use std::{
    collections::BTreeMap,
    fs,
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard},
};

use anyhow::{Context, Result};
use morpho_testbed::{Bytes, Testbed};
use tokio::sync::{Notify, Semaphore};
use tokio_util::sync::CancellationToken;

use super::{
    api,
    desk::{self, Desk},
    listen, map,
    metrics::Totals,
    scheduler,
    spool::Spool,
    store::{Ending, Entry, Store},
    wire::JobId,
};
use crate::{
    hadoop::client_log::Progress, interrupt, remote::Hosts, schedule::Rules, trial::Phase,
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
    pub port: Option<u16>,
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
}

/// Returns at an interrupt. Jobs that are running go on in their guests, and the next server picks them up.
pub async fn serve(hosts: &Hosts, options: Options) -> Result<()> {
    let spool = Spool::open(&options.state, options.spool)?;
    let file = spool.database();
    let store = Store::open(&file, &hosts.testbed.name)
        .with_context(|| format!("opening {}", file.display()))?;
    spool.count(store.file_bytes()?);
    let page = listen::on_loopback(&store, options.port).await?;
    let socket = listen::on_socket(&options.socket).await?;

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
