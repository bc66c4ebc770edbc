//! Looks at a host: its domains, and our folders and images.

use anyhow::{Result, ensure};
use morpho_testbed::Host;
use serde::{Deserialize, Serialize};

use crate::{
    names::ClusterName,
    plan::{FORMAT, paths},
    remote::{Hosts, libvirt::Listed, script::Script},
};

/// The content of the file that makes a cluster's folder ours.
#[derive(Serialize, Deserialize)]
pub struct FolderMark {
    pub format: u32,
    pub owner: String,
}

pub struct Folder {
    pub cluster: ClusterName,
    pub owner: String,
}

pub struct Survey<'a> {
    pub host: &'a Host,
    pub domains: Vec<Listed>,
    pub folders: Vec<Folder>,
    pub images: Vec<String>,
}

pub async fn survey<'a>(hosts: &Hosts, host: &'a Host) -> Result<Survey<'a>> {
    let script = Script::new("surveying", include_str!("survey.sh"))
        .args([paths::clusters(host), paths::images(host)]);
    let ssh = hosts.ssh(host).await?;
    let (facts, domains) =
        tokio::join!(ssh.run(script), async { hosts.libvirt(host).await?.list().await });
    read(host, &facts?, domains?)
}

pub fn read<'a>(host: &'a Host, facts: &str, domains: Vec<Listed>) -> Result<Survey<'a>> {
    let all = |key: &'static str| facts.lines().filter_map(move |line| line.strip_prefix(key));
    let mut folders = Vec::new();
    for (name, mark) in all("cluster ").filter_map(|line| line.split_once(' ')) {
        // A folder whose mark we did not write is not ours.
        if let (Ok(cluster), Ok(FolderMark { format, owner })) =
            (name.parse(), serde_json::from_str(mark))
        {
            ensure!(
                format <= FORMAT,
                "a newer morpho-orch made {name} on {}; upgrade this one",
                host.name
            );
            folders.push(Folder { cluster, owner });
        }
    }
    Ok(Survey { host, domains, folders, images: all("image ").map(Into::into).collect() })
}

impl Survey<'_> {
    /// Each cluster with a domain or a folder here, and its owner. A cluster may repeat.
    pub fn clusters(&self) -> impl Iterator<Item = (&ClusterName, &str)> {
        let marks = self.domains.iter().filter_map(|listed| listed.domain.mark.as_ref());
        (marks.map(|mark| (&mark.cluster, mark.owner.as_str())))
            .chain(self.folders.iter().map(|folder| (&folder.cluster, folder.owner.as_str())))
    }

    pub fn domains_of(&self, name: &ClusterName) -> impl Iterator<Item = &Listed> {
        self.domains
            .iter()
            .filter(move |it| it.domain.mark.as_ref().is_some_and(|it| it.cluster == *name))
    }

    pub fn folder_of(&self, name: &ClusterName) -> Option<&Folder> {
        self.folders.iter().find(|folder| folder.cluster == *name)
    }
}
