//! Logs in to guests, through their hosts and with the cluster's key.

use std::{fs, os::unix::fs::PermissionsExt, process::ExitStatus};

use anyhow::{Context, Result};

use super::{Cluster, KEY_FILE, KNOWN_HOSTS_FILE, read_from_master};
use crate::{
    local,
    plan::Guest,
    remote::{keys::QUICK_CRYPTO, ssh::Connection},
    temporary,
};

/// Addresses are reused, so guests are known by this name, in the cluster's own file.
pub const HOST_KEY_ALIAS: &str = "guest";

impl Cluster<'_> {
    pub async fn login(&self, guest: &Guest) -> Result<&Connection> {
        let open = async || {
            let host = self.hosts.ssh(self.hosts.named(&guest.host)?).await?;
            Connection::to_guest(
                &guest.name,
                guest.hostname(),
                host,
                self.ssh_options(guest).await?,
            )
            .await
        };
        self.logins[&guest.label].get_or_try_init(|| Box::pin(open())).await
    }

    /// Hands the terminal to ssh. An empty `command` gives a shell.
    pub async fn shell(&self, guest: &Guest, command: &[String]) -> Result<ExitStatus> {
        (tokio::process::Command::new("ssh").args(self.ssh_options(guest).await?))
            .args(["--", &guest.hostname()])
            .args(command)
            .kill_on_drop(true)
            .status()
            .await
            .context("starting ssh")
    }

    async fn ssh_options(&self, guest: &Guest) -> Result<Vec<String>> {
        let keys = self.keys.get_or_try_init(|| self.fetch_keys()).await?.path();
        let host = self.hosts.ssh(self.hosts.named(&guest.host)?).await?;
        let through_host = shell_words::join(host.client_options());
        let settings = [
            format!("ProxyCommand=ssh {through_host} -W {}:22 {}", guest.address, host.name),
            format!("IdentityFile={}", keys.join(KEY_FILE).display()),
            format!("UserKnownHostsFile={}", keys.join(KNOWN_HOSTS_FILE).display()),
            format!("HostKeyAlias={HOST_KEY_ALIAS}"),
        ];
        let fixed = ["User=root", "IdentitiesOnly=yes", "StrictHostKeyChecking=yes"];
        let settings = settings.iter().map(String::as_str).chain(fixed).chain(QUICK_CRYPTO);
        Ok(["-F", "/dev/null"]
            .into_iter()
            .chain(settings.flat_map(|it| ["-o", it]))
            .map(Into::into)
            .collect())
    }

    async fn fetch_keys(&self) -> Result<tempfile::TempDir> {
        let folder = temporary::private_folder()?;
        for file in [KEY_FILE, KNOWN_HOSTS_FILE] {
            let path = folder.path().join(file);
            local::write(&path, read_from_master(self.hosts, &self.plan.name, file).await?)?;
            fs::set_permissions(path, fs::Permissions::from_mode(0o600))?;
        }
        Ok(folder)
    }
}
