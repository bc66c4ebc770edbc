//! Sees one running job to its end: starts its runner, follows it, and starts it again if need be.

use std::{
    fs::{self, File},
    io::Write,
    process::Stdio,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use morpho_testbed::Bytes;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio_util::sync::CancellationToken;

use super::{
    runner::{self, Order},
    server::{Running, Server},
    spool::LOG,
    store::{Ending, Entry},
};
use crate::{error::last_lines, local, progress::Event};

/// The hidden command that calls `runner::run`.
const RUNNER: &str = "run-queued";
/// With the pauses between them, they outlast a quarter of an hour without the testbed.
const MOST_ATTEMPTS: u32 = 20;
const LARGEST_LOG: Bytes = Bytes::mib(16);

enum Exit {
    Done,
    NoRoom,
    Killed,
}

pub fn start(server: &Arc<Server>, entry: Entry) {
    let (server, running) = (Arc::clone(server), Running::default());
    let cancel = running.cancel.clone();
    if entry.cancelling {
        cancel.cancel();
    }
    server.live().running.insert(entry.id, running);
    tokio::spawn(async move {
        let attendant = Attendant { server: &server, entry: &entry, cancel };
        if let Err(error) = attendant.attend().await {
            tracing::warn!(
                "job {} is left as it is until the server starts again: {error:#}",
                entry.id
            );
        }
        server.live().running.remove(&entry.id);
        server.changed.notify_one();
    });
}

struct Attendant<'a> {
    server: &'a Server,
    entry: &'a Entry,
    cancel: CancellationToken,
}

impl Attendant<'_> {
    async fn attend(&self) -> Result<()> {
        let (server, entry) = (self.server, self.entry);
        let (folder, mut failures) = (server.spool.folder(entry.id), 0);
        loop {
            match self.run_once().await {
                Ok(Exit::Done) => {
                    let ending =
                        runner::ending_in(&folder)?.context("its runner left no ending")?;
                    return server.finish(entry, &ending);
                }
                Ok(Exit::Killed) => {}
                Ok(Exit::NoRoom) => {
                    // Another controller was quicker. Should the planner disagree for good, this must not spin.
                    self.pause("room".into(), Duration::from_secs(2)).await;
                    if server.store().requeue(entry.id)? {
                        return Ok(());
                    }
                }
                Err(error) if failures + 1 == MOST_ATTEMPTS => {
                    return server.finish(entry, &self.given_up(&error)?);
                }
                Err(error) => {
                    failures += 1;
                    tracing::warn!("job {} is tried again: {error:#}", entry.id);
                    let pause = Duration::from_secs((1 << failures).min(60));
                    self.pause("another try, after the failure in its log".into(), pause).await;
                }
            }
        }
    }

    fn given_up(&self, error: &anyhow::Error) -> Result<Ending> {
        let remains = format!(
            "`morpho-orch down --name {} --any-owner` removes what may be left of it",
            self.entry.spec.request.name
        );
        tracing::warn!("job {} is given up; {remains}", self.entry.id);
        let ending = runner::ending_in(&self.server.spool.folder(self.entry.id))?;
        Ok(ending.unwrap_or(Ending::Failed(format!(
            "{MOST_ATTEMPTS} tries failed, the last so: {error:#}\n{remains}"
        ))))
    }

    fn update(&self, change: impl FnOnce(&mut Running)) {
        self.server.live().running.get_mut(&self.entry.id).map(change);
    }

    async fn pause(&self, waiting: String, time: Duration) {
        self.update(|it| (it.waiting, it.is_settled) = (Some(waiting), true));
        self.server.changed.notify_one();
        tokio::time::sleep(time).await;
    }

    async fn run_once(&self) -> Result<Exit> {
        let folder = self.server.spool.folder(self.entry.id);
        let (is_again, is_cancelled) = (folder.join(LOG).exists(), self.cancel.is_cancelled());
        fs::create_dir_all(&folder)?;
        let log = File::options().create(true).append(true).open(folder.join(LOG))?;
        self.update(|it| (it.waiting, it.is_settled) = (None, is_cancelled));

        // It is this very program, even if a newer one has been installed since.
        let mut child = local::ending_with_us(&format!("/proc/{}/exe", std::process::id()))
            .arg(RUNNER)
            // The logs of a failed job's guests go there.
            .env("XDG_STATE_HOME", &folder)
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .context("starting its runner")?;
        let (Some(mut stdin), Some(events), Some(lines)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            unreachable!("all three are piped")
        };
        let (testbed, spec) = (self.server.testbed.clone(), self.entry.spec.clone());
        stdin
            .write_all(&serde_json::to_vec(&Order {
                testbed,
                spec,
                folder,
                is_again,
                is_cancelled,
            })?)
            .await?;
        drop(stdin);

        let follow = async { tokio::try_join!(self.follow(events), keep_log(lines, log)) };
        let last_words = tokio::select! {
            followed = follow => followed?.1,
            // A runner is safe to kill, and the next one clears up.
            () = self.cancel.cancelled(), if !is_cancelled => return Ok(child.kill().await.map(|()| Exit::Killed)?),
        };
        let status = child.wait().await?;
        match status.code() {
            Some(0) => Ok(Exit::Done),
            Some(3) => Ok(Exit::NoRoom),
            _ => Err(anyhow!("its runner ended with {status}: {}", last_lines(&last_words, 3))),
        }
    }

    async fn follow(&self, events: impl AsyncRead + Unpin) -> Result<()> {
        let mut lines = BufReader::new(events).lines();
        while let Some(line) = lines.next_line().await? {
            match serde_json::from_str(&line)? {
                Event::Claimed => {
                    self.update(|it| it.is_settled = true);
                    self.server.changed.notify_one();
                }
                Event::Began(phase) => self.update(|it| {
                    it.phases.push((phase, local::now()));
                    it.progress = None;
                }),
                Event::Tasks(progress) => self.update(|it| it.progress = Some(progress)),
            }
        }
        Ok(())
    }
}

/// Returns the last of it, which the log lacks if it is full.
async fn keep_log(mut output: impl AsyncRead + Unpin, mut log: File) -> Result<String> {
    let (mut size, mut buffer, mut last) =
        (log.metadata()?.len(), vec![0; 16 << 10], String::new());
    while let count @ 1.. = output.read(&mut buffer).await? {
        if size < LARGEST_LOG.0 {
            size += count as u64;
            let cut = if size < LARGEST_LOG.0 {
                String::new()
            } else {
                format!("\n[the log ends at {LARGEST_LOG}]\n")
            };
            // A full disk is no reason to end a job.
            drop(log.write_all(&[&buffer[..count], cut.as_bytes()].concat()));
        }
        last = last_lines(&last, 3).chars().take(1000).collect::<String>()
            + "\n"
            + &String::from_utf8_lossy(&buffer[..count]);
    }
    Ok(last)
}
