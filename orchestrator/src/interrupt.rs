//! Ctrl-C. It ends waits, but lets a step that changes a host finish, so that cleaning up never
//! races with a half-done step. A second one abandons the cleaning up too.

use std::sync::LazyLock;

use anyhow::{Result, bail};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

static REQUESTED: LazyLock<CancellationToken> = LazyLock::new(CancellationToken::new);

/// Runs a whole command under the signal handlers.
pub async fn handle_during<T>(command: impl Future<Output = Result<T>>) -> Result<T> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    // Listening for it would undo `nohup`.
    let mut hangup = (!ignores_hangup()).then(|| signal(SignalKind::hangup())).transpose()?;
    let mut command = std::pin::pin!(command);
    loop {
        tokio::select! {
            result = &mut command => return result,
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            // A closing terminal may send it twice.
            Some(()) = async { hangup.as_mut()?.recv().await }, if !REQUESTED.is_cancelled() => {}
        }
        if REQUESTED.is_cancelled() {
            bail!("interrupted twice; `morpho-orch status` shows what may be left");
        }
        tracing::info!("interrupted: cleaning up (interrupt again to skip that)");
        REQUESTED.cancel();
    }
}

fn ignores_hangup() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    mask.and_then(|it| u64::from_str_radix(it.trim(), 16).ok()).is_some_and(|mask| mask & 1 == 1)
}

/// Has the command stop and clean up, as at Ctrl-C.
pub fn request() {
    REQUESTED.cancel();
}

pub async fn requested() {
    REQUESTED.cancelled().await;
}

pub fn is_requested() -> bool {
    REQUESTED.is_cancelled()
}

/// Drops `work` at an interrupt. Only for work that is safe to drop.
pub fn or_stop<T>(work: impl Future<Output = Result<T>>) -> impl Future<Output = Result<T>> {
    // Nested futures would otherwise be copied into each other, until they overflow the stack.
    let work = Box::pin(work);
    async {
        tokio::select! {
            biased;
            () = REQUESTED.cancelled() => bail!("interrupted"),
            result = work => result,
        }
    }
}
