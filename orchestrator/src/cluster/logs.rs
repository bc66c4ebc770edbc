//! A guest's console, and the logs of its daemons, job clients and tasks.

use std::path::Path;

use anyhow::Result;

use super::Cluster;
use crate::{
    local,
    plan::{Guest, paths},
    remote::{for_each, script::Script},
};

const FIND_LOGS: &str = include_str!("logs.sh");

impl Cluster<'_> {
    pub(super) fn console_file(&self, guest: &Guest) -> Result<String> {
        let folder = paths::cluster(self.hosts.named(&guest.host)?, &self.plan.name);
        Ok(format!("{folder}/{}/console.log", guest.label))
    }

    /// Read on the host, so it works for a guest that never came up.
    pub async fn console(&self, guest: &Guest) -> Result<String> {
        let host = self.hosts.named(&guest.host)?;
        let script =
            Script::new("reading a console", r#"if [ -r "$1" ]; then tail -n 30 "$1"; fi"#)
                .arg(self.console_file(guest)?);
        self.hosts.ssh(host).await?.run(script).await
    }

    /// The last `lines` of each daemon's and job client's log.
    pub async fn log_tails(&self, guest: &Guest, lines: u32) -> Result<String> {
        self.login(guest)
            .await?
            .run(Script::as_hadoop("reading logs", FIND_LOGS).arg("tail").arg(lines))
            .await
    }

    /// Copies every log to a folder for each guest below `folder`.
    pub async fn save_logs(&self, guests: &[Guest], folder: &Path) -> Result<()> {
        let save = async |guest: &Guest| {
            let folder = folder.join(&guest.label);
            local::write(&folder.join("console.log"), self.console(guest).await?)?;
            let script = Script::as_hadoop("collecting logs", FIND_LOGS).arg("pack");
            self.login(guest).await?.unpack(script, &folder).await
        };
        for_each(guests, save).await.map(drop)
    }
}
