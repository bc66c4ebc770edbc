//! Waiting for a condition, with a deadline.

use std::{collections::HashSet, time::Duration};

use anyhow::{Result, bail};
use tokio::time::{Instant, sleep, timeout_at};

use crate::progress::Ticker;

pub enum Seen<T> {
    Ready(T),
    /// How things stand, in words for the user.
    Not(String),
}

/// Polls until ready. Gives up once `patience` has passed with no state that was not seen before,
/// so work that advances may take as long as its size needs.
pub async fn until<T>(
    what: &str,
    patience: Duration,
    mut probe: impl AsyncFnMut() -> Result<Seen<T>>,
) -> Result<T> {
    let (start, ticker) = (Instant::now(), Ticker::new(format!("waiting for {what}")));
    let (mut deadline, mut states) = (start + patience, HashSet::new());
    let mut last = String::from("no answer");
    while Instant::now() < deadline {
        let Ok(seen) = timeout_at(deadline, probe()).await else { break };
        match seen? {
            Seen::Ready(value) => return Ok(value),
            Seen::Not(state) => last = state,
        }
        if states.insert(last.clone()) {
            deadline = Instant::now() + patience;
        }
        ticker.show(|| last.clone());
        // Waits are timed, so the pause stays a small part of the wait so far.
        sleep((start.elapsed() / 50).clamp(Duration::from_millis(20), Duration::from_secs(2)))
            .await;
    }
    bail!("waited for {what}, but nothing changed for {} s; last seen: {last}", patience.as_secs())
}
