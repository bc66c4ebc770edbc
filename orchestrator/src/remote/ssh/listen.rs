//! A remote script that goes on printing while we do other things.

use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, anyhow, ensure};
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncWriteExt, BufReader},
    process::{Child, ChildStdin},
    sync::mpsc,
    task::JoinHandle,
    time::timeout,
};

use super::{CONNECT_DEADLINE, Connection, Lost, skip_to_begin};
use crate::remote::script::Script;

/// What such a script prints once it has started, and after each line that it was sent.
const READY: &str = "ready";

pub struct Listening<T> {
    _child: Child,
    stdin: ChildStdin,
    state: Arc<Mutex<T>>,
    readiness: mpsc::UnboundedReceiver<()>,
    readers: [JoinHandle<()>; 2],
}

impl Connection {
    /// Hands each line of the script's output and of its errors to `read`, until it is finished.
    /// It takes a session beyond those that other scripts share.
    pub async fn listen<T: Send + 'static>(
        &self,
        script: Script,
        state: T,
        read: fn(&mut T, &str),
    ) -> Result<Listening<T>> {
        let start = async {
            let (child, mut stdin, mut stdout, stderr) = self.spawn(&script)?;
            stdin.write_all(script.text().as_bytes()).await?;
            skip_to_begin(&mut stdout).await?;
            let (state, (ready, readiness)) =
                (Arc::new(Mutex::new(state)), mpsc::unbounded_channel());
            let follow = |stream: Box<dyn AsyncRead + Send + Unpin>| {
                let (state, ready, mut lines) =
                    (Arc::clone(&state), ready.clone(), BufReader::new(stream).lines());
                tokio::spawn(async move {
                    while let Ok(Some(line)) = lines.next_line().await {
                        match state.lock() {
                            // Nobody may be waiting any more.
                            _ if line == READY => drop(ready.send(())),
                            Ok(mut state) => read(&mut state, &line),
                            Err(_) => break,
                        }
                    }
                })
            };
            let readers = [follow(Box::new(stdout)), follow(Box::new(stderr))];
            drop(ready);
            let mut listening = Listening { _child: child, stdin, state, readiness, readers };
            listening.until_ready().await.map(|()| listening)
        };
        self.bounded(&script, start).await
    }
}

impl<T> Listening<T> {
    /// Returns once the script has acted on `line`.
    pub async fn tell(&mut self, line: &str) -> Result<()> {
        self.stdin.write_all(format!("{line}\n").as_bytes()).await?;
        self.until_ready().await
    }

    /// What its lines have made of the state so far.
    pub fn state(&self) -> Result<T>
    where
        T: Clone,
    {
        ensure!(!self.readers[0].is_finished(), Lost);
        self.state
            .lock()
            .map(|state| state.clone())
            .map_err(|_| anyhow!("reading its output failed"))
    }

    async fn until_ready(&mut self) -> Result<()> {
        timeout(CONNECT_DEADLINE, self.readiness.recv()).await?.context("it has ended")
    }

    /// Ends the script's input, and reads what it still prints.
    pub async fn finish(self) -> Result<T> {
        drop(self.stdin);
        for reader in self.readers {
            timeout(CONNECT_DEADLINE, reader).await??;
        }
        let state = Arc::into_inner(self.state).and_then(|it| it.into_inner().ok());
        state.ok_or_else(|| anyhow!("reading its output failed"))
    }
}
