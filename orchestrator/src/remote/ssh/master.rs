//! Logs in, and does so again when a connection has dropped. Forwarded sockets keep their paths.

use std::{
    collections::HashMap,
    fs::{self, File},
    path::{Path, PathBuf},
    process::Stdio,
    rc::Rc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, ensure};
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::Child,
    sync::{Mutex, MutexGuard, Semaphore},
    time::timeout,
};

use super::{CONNECT_DEADLINE, Connection, Lost, SESSIONS, skip_to_begin, ssh};
use crate::{error::last_lines, local, progress, remote::script::BEGIN, temporary};

const CONNECT_ATTEMPTS: u32 = 3;
/// A host that does not answer is not waited for again by each step that follows.
const FAILURE_STANDS: Duration = Duration::from_secs(5);
const SETTINGS: [&str; 7] = [
    "BatchMode=yes",
    "ClearAllForwardings=yes",
    "ConnectTimeout=20",
    "ControlPersist=no",
    "RemoteCommand=none",
    "ServerAliveCountMax=4",
    "ServerAliveInterval=8",
];

/// How to log in.
pub(super) struct Route {
    name: String,
    destination: String,
    options: Vec<String>,
    /// A guest's host.
    via: Option<Rc<Connection>>,
    folder: TempDir,
}

pub(super) struct Master {
    process: Child,
    /// The local socket for each target.
    forwards: HashMap<String, PathBuf>,
    failure: Option<(Instant, String)>,
}

/// The jump host or proxy command through which ssh would reach `destination`, if any.
pub async fn gateway(destination: &str, config: Option<&Path>) -> Option<String> {
    let config = config.into_iter().flat_map(|it| [Path::new("-F"), it]);
    let settings = ssh().args(config).args(["-G", "--", destination]).output();
    // Connecting reports whatever is wrong with the configuration.
    let settings = timeout(CONNECT_DEADLINE, settings).await.ok()?.ok()?.stdout;
    let is_gateway =
        |line: &&str| line.starts_with("proxyjump ") || line.starts_with("proxycommand ");
    String::from_utf8_lossy(&settings).lines().find(is_gateway).map(Into::into)
}

impl Connection {
    /// With the user's own configuration, or with `config` in its place.
    pub async fn to_host(name: &str, destination: &str, config: Option<&Path>) -> Result<Self> {
        let folder = temporary::private_folder().with_context(|| format!("reaching {name}"))?;
        let mut options = Vec::new();
        if let Some(config) = config {
            config.metadata().with_context(|| format!("reading {}", config.display()))?;
            // ssh hands this path to a jump host's ssh unquoted, so it must be a plain one.
            let link = folder.path().join("config");
            std::os::unix::fs::symlink(config, &link)?;
            options = vec!["-F".into(), link.display().to_string()];
        }
        let (name, destination) = (name.into(), destination.into());
        Self::open(Route { name, destination, options, via: None, folder }).await
    }

    /// `options` lead through `host`.
    pub async fn to_guest(
        name: &str,
        destination: String,
        host: &Rc<Connection>,
        options: Vec<String>,
    ) -> Result<Self> {
        host.revive().await?;
        let (via, folder) = (Some(Rc::clone(host)), temporary::private_folder()?);
        Self::open(Route { name: name.into(), destination, options, via, folder }).await
    }

    async fn open(route: Route) -> Result<Self> {
        let (process, libvirt_files) = route.log_in().await?;
        let master = Mutex::new(Master { process, forwards: HashMap::new(), failure: None });
        let sessions = Semaphore::new(SESSIONS);
        Ok(Self { name: route.name.clone(), libvirt_files, master, route, sessions })
    }

    /// Options for an ssh that uses this connection. If it has gone, that ssh dials nothing.
    pub fn client_options(&self) -> Vec<String> {
        let socket = self.route.control().display().to_string();
        ["-F", "/dev/null", "-o", "ProxyCommand=false", "-S", &socket].map(Into::into).into()
    }

    /// A local Unix socket that leads to `target`: the far side's `address:port`, or a socket there.
    pub async fn forward(&self, target: &str) -> Result<PathBuf> {
        let mut master = self.live_master().await?;
        if let Some(socket) = master.forwards.get(target) {
            return Ok(socket.clone());
        }
        let socket = self.route.folder.path().join(local::random_id());
        self.request_forward(&socket, target).await?;
        master.forwards.insert(target.into(), socket.clone());
        Ok(socket)
    }

    /// Logs in again if the connection has dropped.
    pub async fn revive(&self) -> Result<()> {
        self.live_master().await.map(drop)
    }

    async fn live_master(&self) -> Result<MutexGuard<'_, Master>> {
        let mut master = self.master.lock().await;
        if master.process.try_wait()?.is_none() {
            return Ok(master);
        }
        if let Some((_, reason)) =
            master.failure.as_ref().filter(|it| it.0.elapsed() < FAILURE_STANDS)
        {
            return Err(anyhow!("{reason}").context(Lost));
        }
        if let Some(host) = &self.route.via {
            Box::pin(host.revive()).await?;
        }
        tracing::info!("the connection to {} has dropped; logging in again", self.name);
        let restore = async {
            // An ssh that was killed leaves its sockets behind, and one that ended does not.
            for socket in master.forwards.values().chain([&self.route.control()]) {
                let _ = fs::remove_file(socket);
            }
            let (process, _) = self.route.log_in().await?;
            for (target, socket) in &master.forwards {
                self.request_forward(socket, target).await?;
            }
            anyhow::Ok(process)
        };
        match Box::pin(restore).await {
            Ok(process) => master.process = process,
            Err(error) => {
                master.failure = Some((Instant::now(), format!("{error:#}")));
                return Err(error.context(Lost));
            }
        }
        Ok(master)
    }

    async fn request_forward(&self, socket: &Path, target: &str) -> Result<()> {
        let request = (ssh().args(self.client_options()))
            .args(["-O", "forward", "-L", &format!("{}:{target}", socket.display()), &self.name])
            .output();
        let what = || format!("forwarding {target} from {}", self.name);
        let output = timeout(CONNECT_DEADLINE, request).await.with_context(what)??;
        let errors = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "{}: {}", what(), errors.trim());
        Ok(())
    }
}

impl Route {
    fn control(&self) -> PathBuf {
        self.folder.path().join("control")
    }

    /// Also returns the names in /run/libvirt.
    async fn log_in(&self) -> Result<(Child, Vec<String>)> {
        progress::step("logging in", &self.name);
        let mut attempt = 1;
        loop {
            let result =
                timeout(CONNECT_DEADLINE, self.start_master()).await.unwrap_or_else(|_| {
                    Err(anyhow!("no login after {} s", CONNECT_DEADLINE.as_secs()))
                });
            match result {
                // This is how a busy sshd turns a handshake away.
                Err(error)
                    if attempt < CONNECT_ATTEMPTS && error.to_string().contains("kex_exchange") =>
                {
                    tokio::time::sleep(Duration::from_millis(200) * attempt).await;
                    attempt += 1;
                }
                result => {
                    let Self { name, destination, .. } = self;
                    return result
                        .with_context(|| format!("reaching {name} with `ssh {destination}`"));
                }
            }
        }
    }

    async fn start_master(&self) -> Result<(Child, Vec<String>)> {
        let log = self.folder.path().join("log");
        let command = format!(
            r#"sh -c 'echo; echo {BEGIN}; cd /run/libvirt 2>/dev/null && echo * || echo; exec cat'"#
        );
        let mut master = (local::ending_with_us("ssh").process_group(0).args(&self.options))
            .args(SETTINGS.iter().flat_map(|it| ["-o", it]))
            .args(["-a", "-x", "-T", "-M", "-S"])
            .arg(self.control())
            .args(["--", &self.destination, &command])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(File::create(&log)?)
            .spawn()
            .context("starting ssh")?;
        let mut stdout = BufReader::new(master.stdout.as_mut().expect("it is piped"));
        if skip_to_begin(&mut stdout).await? {
            let mut files = String::new();
            stdout.read_line(&mut files).await?;
            return Ok((master, files.split_whitespace().map(Into::into).collect()));
        }
        master.wait().await?;
        Err(anyhow!(last_lines(&local::read(&log)?, 5)))
    }
}
