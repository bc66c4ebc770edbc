//! A lock on a host, with a line of text in it. The lock ends with its holder: at once if that is
//! killed, and after a silence if its controller is cut off. The text stays until it is erased.

use std::{
    cell::{Cell, RefCell},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use tokio::sync::Mutex;

use super::{
    script::Script,
    ssh::{Connection, Hold},
};
use crate::progress;

const HEARTBEAT: Duration = Duration::from_secs(5);
pub const LAPSE: Duration = Duration::from_secs(90);

#[derive(Debug, thiserror::Error)]
#[error("another command holds {0}")]
pub struct Busy(String);

#[derive(Debug, thiserror::Error)]
#[error("another command took over while this one was cut off")]
struct TakenOver;

pub struct Lease<'a> {
    ssh: &'a Connection,
    file: String,
    hold: Mutex<Option<Hold<'a>>>,
    text: RefCell<String>,
    was_broken: Cell<bool>,
}

async fn lock<'a>(ssh: &'a Connection, file: &str, wait: Duration) -> Result<(Hold<'a>, String)> {
    let script = Script::bash("taking a lock", include_str!("lease.bash"))
        .arg(file)
        .args([wait.as_secs(), LAPSE.as_secs()])
        .within(wait + Duration::from_secs(60));
    let (hold, answer) = ssh.hold(script).await?;
    let text =
        answer.strip_prefix("held").ok_or_else(|| Busy(format!("{file} on {}", ssh.name)))?;
    Ok((hold, text.trim().into()))
}

impl<'a> Lease<'a> {
    /// Fails with [`Busy`] after `wait`. It lapses unless long work is done `during` it.
    pub async fn take(ssh: &'a Connection, file: String, wait: Duration) -> Result<Self> {
        let (hold, text) = lock(ssh, &file, wait).await?;
        let (hold, text) = (Mutex::new(Some(hold)), RefCell::new(text));
        Ok(Self { ssh, file, hold, text, was_broken: Cell::new(false) })
    }

    pub fn text(&self) -> String {
        self.text.borrow().clone()
    }

    /// Keeps the lease, or takes it back. `work` is dropped if another has used the lease meanwhile.
    pub async fn during<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let keep = async {
            loop {
                tokio::time::sleep(HEARTBEAT).await;
                match self.renew(&mut *self.hold.lock().await, Duration::ZERO).await {
                    Err(error) if error.is::<TakenOver>() => return error,
                    _ => {}
                }
            }
        };
        tokio::select! {
            result = work => result,
            error = keep => Err(error),
        }
    }

    /// Makes sure that it is still ours.
    pub async fn confirm(&self) -> Result<()> {
        // The host may not yet know that our old connection has gone.
        self.renew(&mut *self.hold.lock().await, LAPSE + HEARTBEAT).await
    }

    async fn renew(&self, hold: &mut Option<Hold<'a>>, wait: Duration) -> Result<()> {
        if let Some(held) = hold
            && held.tell("").await.is_ok()
        {
            return Ok(());
        }
        *hold = None;
        self.was_broken.set(true);
        let (held, text) = lock(self.ssh, &self.file, wait).await?;
        ensure!(text == self.text(), TakenOver);
        *hold = Some(held);
        Ok(())
    }

    /// `text` has no tab or line break. An empty one erases.
    pub async fn write(&self, text: String) -> Result<()> {
        let (what, order) = match text.as_str() {
            "" => ("erasing the record", "erase".into()),
            _ => ("writing the record", format!("write {text}")),
        };
        progress::step(what, &self.ssh.name);
        let attempt = async {
            let mut hold = self.hold.lock().await;
            self.renew(&mut hold, LAPSE + HEARTBEAT).await?;
            match hold.as_mut().expect("it was just renewed").ask(&order).await?.trim() {
                "" => Ok(()),
                failure => bail!("{failure}"),
            }
        };
        attempt.await.with_context(|| format!("{what} {} on {}", self.file, self.ssh.name))?;
        self.text.replace(text);
        Ok(())
    }

    /// Returns whether it was ours all along. Dropping it lets go too, but without waiting.
    pub async fn release(self) -> bool {
        let Some(mut hold) = self.hold.into_inner() else { return false };
        hold.tell("").await.is_ok() && hold.release().await.is_ok() && !self.was_broken.get()
    }
}
