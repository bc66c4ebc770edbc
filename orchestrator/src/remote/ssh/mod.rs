//! One multiplexed connection of the system's ssh client, so that the user's configuration,
//! agent and jump hosts all apply.

mod listen;
mod master;

use std::{path::Path, process::Stdio, time::Duration};

use anyhow::{Context, Result, anyhow, ensure};
use tokio::{
    io::{self, AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader},
    process::{Child, ChildStderr, ChildStdin, ChildStdout, Command},
    sync::{Mutex, Semaphore, SemaphorePermit},
    task::JoinHandle,
    time::timeout,
};

use self::master::{Master, Route};
pub use self::{listen::Listening, master::gateway};
use super::script::{BEGIN, Script};
use crate::{error::last_lines, progress};

/// sshd allows ten for a connection. One keeps it open, and one may be a sampler's.
const SESSIONS: usize = 8;
const CONNECT_DEADLINE: Duration = Duration::from_secs(60);

/// What was being done there may still be going on.
#[derive(Debug, thiserror::Error)]
#[error("the ssh connection was lost")]
pub struct Lost;

pub struct Connection {
    /// The host or guest, for errors.
    pub name: String,
    /// The names in /run/libvirt. They come with the login, which saves a round trip or three.
    pub libvirt_files: Vec<String>,
    master: Mutex<Master>,
    route: Route,
    sessions: Semaphore,
}

/// In a process group of its own, so that Ctrl-C leaves us the connection to clean up through.
fn ssh() -> Command {
    let mut command = Command::new("ssh");
    command.process_group(0).kill_on_drop(true).stdin(Stdio::piped()).stdout(Stdio::piped());
    command
}

impl Connection {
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

    /// Returns the script's first line. Its input stays open until the hold is dropped.
    pub async fn hold(&self, script: Script) -> Result<(Hold<'_>, String)> {
        let work = async {
            let ((mut session, stdin), mut line) = (self.start(&script).await?, String::new());
            if session.stdout.read_line(&mut line).await? == 0 {
                return Err(session.ended_early().await);
            }
            Ok((Hold { session, stdin }, line))
        };
        self.bounded(&script, work).await
    }

    async fn bounded<T>(
        &self,
        script: &Script,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        progress::step(script.what, &self.name);
        let work = async {
            self.revive().await?;
            work.await
        };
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
    pub async fn tell(&mut self, line: &str) -> Result<()> {
        ensure!(self.session.child.try_wait()?.is_none(), Lost);
        self.stdin.write_all(format!("{line}\n").as_bytes()).await.context(Lost)
    }

    /// Returns the script's next line.
    pub async fn ask(&mut self, line: &str) -> Result<String> {
        let mut answer = String::new();
        self.tell(line).await?;
        let read = timeout(CONNECT_DEADLINE, self.session.stdout.read_line(&mut answer));
        ensure!(read.await.context(Lost)?? > 0, Lost);
        Ok(answer)
    }

    /// Ends the script's input, and waits for it to end.
    pub async fn release(self) -> Result<()> {
        drop(self.stdin);
        timeout(CONNECT_DEADLINE, self.session.finish()).await.context(Lost)?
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
            (Some(255), _) => Lost.into(),
            (_, errors) if errors.is_empty() => anyhow!("it failed with {status}"),
            (_, errors) => anyhow!(errors),
        })
    }

    async fn ended_early(self) -> anyhow::Error {
        self.finish().await.err().unwrap_or_else(|| anyhow!("the remote shell ended early"))
    }
}
