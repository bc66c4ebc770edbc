//! One multiplexed connection of the system's ssh client, so that the user's configuration,
//! agent and jump hosts all apply.

mod listen;

use std::{
    collections::HashMap,
    fs::File,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use tempfile::TempDir;
use tokio::{
    io::{self, AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader},
    process::{Child, ChildStderr, ChildStdin, ChildStdout, Command},
    sync::{Mutex, Semaphore, SemaphorePermit},
    task::JoinHandle,
    time::timeout,
};

pub use self::listen::Listening;
use super::script::{BEGIN, Script};
use crate::{error::last_lines, local};

/// sshd allows ten for a connection. One keeps it open, and one may be a sampler's.
const SESSIONS: usize = 8;
const CONNECT_DEADLINE: Duration = Duration::from_secs(60);
const CONNECT_ATTEMPTS: u32 = 3;

pub struct Connection {
    /// The host or guest, for errors.
    pub name: String,
    /// The names in /run/libvirt. They come with the login, which saves a round trip or three.
    pub libvirt_files: Vec<String>,
    /// Its remote command reads our end of a pipe, so it ends with us even if we are killed.
    _master: Child,
    folder: TempDir,
    sessions: Semaphore,
    forwards: Mutex<HashMap<String, PathBuf>>,
}

/// In a process group of its own, so that Ctrl-C leaves us the connection to clean up through.
fn ssh() -> Command {
    let mut command = Command::new("ssh");
    command.process_group(0).kill_on_drop(true).stdin(Stdio::piped()).stdout(Stdio::piped());
    command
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
        let (folder, mut options) = (local::private_folder()?, Vec::new());
        if let Some(config) = config {
            config.metadata().with_context(|| format!("reading {}", config.display()))?;
            // ssh hands this path to a jump host's ssh unquoted, so it must be a plain one.
            let link = folder.path().join("config");
            std::os::unix::fs::symlink(config, &link)?;
            options = vec!["-F".into(), link.display().to_string()];
        }
        Self::open(folder, name, destination, &options).await
    }

    pub async fn to_guest(name: &str, destination: &str, options: &[String]) -> Result<Self> {
        Self::open(local::private_folder()?, name, destination, options).await
    }

    async fn open(
        folder: TempDir,
        name: &str,
        destination: &str,
        options: &[String],
    ) -> Result<Self> {
        let mut attempt = 1;
        let (master, libvirt_files) = loop {
            let started = start_master(folder.path(), destination, options);
            let result = timeout(CONNECT_DEADLINE, started).await.unwrap_or_else(|_| {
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
                    break result
                        .with_context(|| format!("reaching {name} with `ssh {destination}`"))?;
                }
            }
        };
        let (sessions, forwards) = (Semaphore::new(SESSIONS), Mutex::default());
        Ok(Self { name: name.into(), libvirt_files, _master: master, folder, sessions, forwards })
    }

    /// Options for an ssh that uses this connection. If it has gone, that ssh dials nothing.
    pub fn client_options(&self) -> Vec<String> {
        let socket = self.folder.path().join("control").display().to_string();
        ["-F", "/dev/null", "-o", "ProxyCommand=false", "-S", &socket].map(Into::into).into()
    }

    /// A local Unix socket that leads to `target`: the far side's `address:port`, or a socket there.
    pub async fn forward(&self, target: &str) -> Result<PathBuf> {
        let mut forwards = self.forwards.lock().await;
        if let Some(socket) = forwards.get(target) {
            return Ok(socket.clone());
        }
        let socket = self.folder.path().join(local::random_id());
        let request = (ssh().args(self.client_options()))
            .args(["-O", "forward", "-L", &format!("{}:{target}", socket.display()), &self.name])
            .output();
        let what = || format!("forwarding {target} from {}", self.name);
        let output = timeout(CONNECT_DEADLINE, request).await.with_context(what)??;
        ensure!(
            output.status.success(),
            "{}: {}",
            what(),
            String::from_utf8_lossy(&output.stderr).trim()
        );
        forwards.insert(target.into(), socket.clone());
        Ok(socket)
    }

    pub async fn run(&self, script: Script) -> Result<String> {
        self.run_with(script, io::empty()).await
    }

    /// A file's text, or nothing if there is no such file.
    pub async fn read_if_there(&self, file: &str) -> Result<String> {
        self.run(Script::new("reading a file", r#"if [ -e "$1" ]; then cat "$1"; fi"#).arg(file))
            .await
    }

    pub async fn run_with(&self, script: Script, input: impl AsyncRead + Unpin) -> Result<String> {
        let mut output = Vec::new();
        let collect = async |mut stdout: &mut BufReader<ChildStdout>| {
            Ok(io::copy(&mut stdout, &mut output).await?)
        };
        self.stream(script, input, collect).await?;
        Ok(String::from_utf8_lossy(&output).into())
    }

    /// Unpacks the tar archive that the script prints into `folder`, which must exist.
    pub async fn unpack(&self, script: Script, folder: &Path) -> Result<()> {
        let archive = tempfile::NamedTempFile::new_in(folder)?;
        let mut file = tokio::fs::File::create(archive.path()).await?;
        self.stream(script, io::empty(), async |tar| Ok(io::copy(tar, &mut file).await?)).await?;
        (tar::Archive::new(archive.as_file()).unpack(folder))
            .with_context(|| format!("unpacking into {}", folder.display()))
    }

    /// Feeds the script `input`, while `consume` reads its output to the end.
    pub async fn stream<T>(
        &self,
        script: Script,
        mut input: impl AsyncRead + Unpin,
        consume: impl AsyncFnOnce(&mut BufReader<ChildStdout>) -> Result<T>,
    ) -> Result<T> {
        let work = async {
            let (mut session, mut stdin) = self.start(&script).await?;
            let feed = async move { io::copy(&mut input, &mut stdin).await };
            let (fed, value) = tokio::join!(feed, consume(&mut session.stdout));
            let value = value?;
            // A script that fails also stops reading, and its own message says more.
            session.finish().await?;
            fed?;
            Ok(value)
        };
        self.bounded(&script, work).await
    }

    /// Returns once the script has printed a line. Its input stays open until the hold is dropped.
    pub async fn hold(&self, script: Script) -> Result<Hold<'_>> {
        let work = async {
            let (mut session, stdin) = self.start(&script).await?;
            if session.stdout.read_line(&mut String::new()).await? == 0 {
                return Err(session.ended_early().await);
            }
            Ok(Hold { session, stdin })
        };
        self.bounded(&script, work).await
    }

    async fn bounded<T>(
        &self,
        script: &Script,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        tracing::debug!("{} on {}", script.what, self.name);
        (timeout(script.deadline, work).await)
            .unwrap_or_else(|_| Err(anyhow!("not done after {} s", script.deadline.as_secs())))
            .with_context(|| format!("{} on {}", script.what, self.name))
    }

    /// The script's text must then be written to it.
    fn spawn(
        &self,
        script: &Script,
    ) -> Result<(Child, ChildStdin, BufReader<ChildStdout>, ChildStderr)> {
        // The login shell may be any shell, so the script goes to `sh` ahead of its own input.
        let command = format!(r#"sh -c 'eval "$(head -c {})"'"#, script.text().len());
        let mut child = (ssh().args(self.client_options()).args(["-T", &self.name, &command]))
            .stderr(Stdio::piped())
            .spawn()?;
        let pipes = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let (Some(stdin), Some(stdout), Some(stderr)) = pipes else {
            unreachable!("all three are piped")
        };
        Ok((child, stdin, BufReader::new(stdout), stderr))
    }

    async fn start(&self, script: &Script) -> Result<(Session<'_>, ChildStdin)> {
        let turn = self.sessions.acquire().await?;
        let ((child, mut stdin, stdout, mut stderr), text) = (self.spawn(script)?, script.text());
        let errors = tokio::spawn(async move {
            let mut text = Vec::new();
            stderr.read_to_end(&mut text).await.map(|_| String::from_utf8_lossy(&text).into())
        });
        let mut session = Session { child, stdout, errors, _turn: turn };
        if stdin.write_all(text.as_bytes()).await.is_err()
            || !skip_to_begin(&mut session.stdout).await?
        {
            return Err(session.ended_early().await);
        }
        Ok((session, stdin))
    }
}

async fn start_master(
    folder: &Path,
    destination: &str,
    options: &[String],
) -> Result<(Child, Vec<String>)> {
    let log = folder.join("log");
    let settings = [
        "BatchMode=yes",
        "ClearAllForwardings=yes",
        "ConnectTimeout=20",
        "ControlPersist=no",
        "RemoteCommand=none",
        "ServerAliveCountMax=4",
        "ServerAliveInterval=15",
    ];
    let mut master = (ssh().args(options).args(settings.iter().flat_map(|it| ["-o", it])))
        .args(["-a", "-x", "-T", "-M", "-S"])
        .arg(folder.join("control"))
        .args(["--", destination, &format!(r#"sh -c 'echo; echo {BEGIN}; cd /run/libvirt 2>/dev/null && echo * || echo; exec cat'"#)])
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

async fn skip_to_begin(stdout: &mut BufReader<impl AsyncRead + Unpin>) -> Result<bool> {
    let mut lines = stdout.split(b'\n');
    while let Some(line) = lines.next_segment().await? {
        if line == BEGIN.as_bytes() {
            return Ok(true);
        }
    }
    Ok(false)
}

pub struct Hold<'a> {
    session: Session<'a>,
    stdin: ChildStdin,
}

impl Hold<'_> {
    /// Sends the script an empty line, and returns its next one.
    pub async fn ask(&mut self) -> Result<String> {
        let mut answer = String::new();
        self.stdin.write_all(b"\n").await?;
        timeout(CONNECT_DEADLINE, self.session.stdout.read_line(&mut answer)).await??;
        Ok(answer)
    }
}

struct Session<'a> {
    child: Child,
    stdout: BufReader<ChildStdout>,
    errors: JoinHandle<io::Result<String>>,
    _turn: SemaphorePermit<'a>,
}

impl Session<'_> {
    async fn finish(mut self) -> Result<()> {
        let status = self.child.wait().await?;
        if status.success() {
            return Ok(());
        }
        Err(match (status.code(), last_lines(&self.errors.await??, 8)) {
            (Some(255), _) => anyhow!("the ssh connection was lost"),
            (_, errors) if errors.is_empty() => anyhow!("it failed with {status}"),
            (_, errors) => anyhow!(errors),
        })
    }

    async fn ended_early(self) -> anyhow::Error {
        self.finish().await.err().unwrap_or_else(|| anyhow!("the remote shell ended early"))
    }
}
