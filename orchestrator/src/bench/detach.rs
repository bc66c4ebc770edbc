//! A campaign that runs on the master host, so that the controller may go away.
//!
//! The user's own keys stay on the controller. For as long as the campaign lasts, each host runs a
//! further sshd on the experiment network, a door, that takes only a key made for this campaign.

use std::{fs, path::Path, time::Duration};

use anyhow::{Context, Result};
use morpho_testbed::{Host, Testbed};
use tokio::io::{self, AsyncBufReadExt, BufReader};
use walkdir::WalkDir;

use super::Options;
use crate::{
    archive::{Archive, PROGRAM, PUBLIC, SECRET},
    bundle::{Bundle, EXPERIMENT, MANIFEST, Manifest, read_json},
    error::refuse,
    image::{self, Rebuild},
    names::ClusterName,
    plan::paths,
    remote::{Hosts, for_each, keys::KeyPair, script::Script, ssh::Connection},
};

/// Longer than any loan of a testbed.
const LONGEST_CAMPAIGN: Duration = Duration::from_secs(90 * 24 * 3600);
const TRANSFER: Duration = Duration::from_secs(3600);
const CLOSE: &str = r#"kill "$(cat "$1/pid")"; rm -r "$1""#;

#[derive(Clone, Copy, PartialEq)]
pub enum State {
    Absent,
    Running,
    Ended,
    /// Or it was killed.
    Failed,
}

pub struct Detached<'a> {
    hosts: &'a Hosts,
    master: &'a Connection,
    folder: String,
}

struct Door<'a> {
    host: &'a Host,
    folder: String,
    user: String,
    key: String,
}

impl<'a> Detached<'a> {
    /// An owner has one at a time for each experiment's name, so any controller can find it.
    pub async fn of(hosts: &'a Hosts, owner: &str, experiment: &str) -> Result<Self> {
        let [owner, name] = [owner, experiment].map(|it| ClusterName::for_owner(it, ""));
        let folder =
            format!("{}/.campaign-{owner}@{name}", paths::clusters(hosts.testbed.master()));
        Ok(Self { hosts, master: hosts.ssh(hosts.testbed.master()).await?, folder })
    }

    fn script(&self, what: &'static str, action: &str) -> Script {
        Script::new(what, include_str!("detached.sh")).args([action, &self.folder])
    }

    pub async fn state(&self) -> Result<State> {
        Ok(match self.master.run(self.script("looking for the campaign", "state")).await?.trim() {
            "running" => State::Running,
            "ended" => State::Ended,
            "failed" => State::Failed,
            _ => State::Absent,
        })
    }

    pub async fn start(&self, bundle: &Bundle, options: &Options) -> Result<()> {
        // The master host has no cache to take it from.
        image::install(self.hosts, Rebuild::Never, false).await?;
        let (key, port) = (KeyPair::generate()?, crate::remote::channel::random_port());
        let open = async |host: &'a Host| {
            let allowed =
                format!("from=\"{}\" {}", self.hosts.testbed.master().address, key.public.trim());
            let script = Script::new("starting an sshd for the campaign", include_str!("door.sh"))
                .args([host.address.to_string(), port.to_string(), allowed]);
            let printed = self.hosts.ssh(host).await?.run(script).await?;
            let [folder, user, key] =
                [0, 1, 2].map(|at| printed.lines().nth(at).unwrap_or_default().to_owned());
            Ok(Door { host, folder, user, key })
        };
        let opened = futures::future::join_all(self.hosts.testbed.hosts.iter().map(open)).await;
        let (doors, failures): (Vec<_>, Vec<_>) = opened.into_iter().partition(Result::is_ok);
        let doors: Vec<_> = doors.into_iter().flatten().collect();

        let start = async {
            crate::error::all(failures)?;
            let files = files(&self.hosts.testbed, bundle, &doors, port, &key)?;
            let mut arguments = format!(
                "bench bundle/{EXPERIMENT} --out bundle --testbed testbed.toml --timeout {}s",
                options.timeout.as_secs()
            );
            arguments.extend(options.until.map(|it| format!(" --until {it}")));
            let script = self
                .script("starting the campaign", "start")
                .args(arguments.split(' '))
                .arg(format!("--owner={}", options.owner));
            self.master.run_with(script.within(TRANSFER), files.as_slice()).await.map(drop)
        };
        let started = start.await;
        if started.is_err() {
            let close = async |door: &Door| {
                self.hosts
                    .ssh(door.host)
                    .await?
                    .run(Script::new("ending the campaign's sshd", CLOSE).arg(&door.folder))
                    .await
            };
            for_each(&doors, close).await?;
            if self.state().await? != State::Running {
                self.remove().await?;
            }
        }
        started
    }

    /// Shows its progress until it ends.
    pub async fn follow(&self) -> Result<()> {
        let show = async |log: &mut BufReader<_>| {
            let mut lines = log.lines();
            while let Some(line) = lines.next_line().await? {
                eprintln!("{line}");
            }
            Ok(())
        };
        self.master
            .stream(
                self.script("following the campaign", "follow").within(LONGEST_CAMPAIGN),
                io::empty(),
                show,
            )
            .await
    }

    pub async fn stop(&self) -> Result<()> {
        self.master
            .run(self.script("stopping the campaign", "stop").within(TRANSFER))
            .await
            .map(drop)
    }

    /// Adds what it has to the bundle in `out`. One that has ended is then removed from the master host.
    pub async fn fetch(&self, out: &Path) -> Result<State> {
        let state = self.state().await?;
        let theirs: Manifest = serde_json::from_str(
            &self.master.read_if_there(&format!("{}/bundle/{MANIFEST}", self.folder)).await?,
        )
        .context("reading the campaign's bundle")?;
        let is_empty = out.read_dir().map_or(true, |mut entries| entries.next().is_none());
        if !is_empty
            && !read_json::<Manifest>(&out.join(MANIFEST)).is_ok_and(|ours| ours.id == theirs.id)
        {
            refuse!(
                "{} holds something other than this campaign; choose another --out",
                out.display()
            );
        }
        fs::create_dir_all(out)?;
        self.master
            .unpack(self.script("fetching the campaign", "pack").within(TRANSFER), out)
            .await?;
        if state != State::Running {
            fs::write(
                out.join("detached.log"),
                self.master.read_if_there(&format!("{}/log", self.folder)).await?,
            )?;
            // The master host has the only other copy.
            nix::unistd::syncfs(fs::File::open(out)?)?;
            self.remove().await?;
        }
        Ok(state)
    }

    async fn remove(&self) -> Result<()> {
        let script = self.script("removing the campaign's folder", "remove").within(TRANSFER);
        for door in self.master.run(script).await?.lines() {
            tracing::warn!(
                "the campaign's sshd may still run on {door}; its `pid` is in that folder"
            );
        }
        Ok(())
    }
}

/// The campaign's folder on the master host.
fn files(
    testbed: &Testbed,
    bundle: &Bundle,
    doors: &[Door],
    port: u16,
    key: &KeyPair,
) -> Result<Vec<u8>> {
    let (mut config, mut known, mut close) = (String::new(), String::new(), String::new());
    for Door { host, folder, user, key } in doors {
        let name = &host.name;
        config += &format!(
            "Host {name}\n  HostName {}\n  User \"{user}\"\n  HostKeyAlias {name}\n",
            host.address
        );
        known += &format!("{name} {key}\n");
        let command = shell_words::join(["sh", "-c", CLOSE, "-", folder]);
        let command =
            shell_words::join(["timeout", "30", "ssh", "-F", "ssh_config", name, &command]);
        close += &format!(
            "[ -e closed-{name} ] || {{ {command} && : >closed-{name} || echo {name}:{folder}; }} &\n"
        );
    }
    config += &format!(
        "Host *\n  Port {port}\n  BindAddress {}\n  IdentityFile key\n  IdentitiesOnly yes\n  UserKnownHostsFile known_hosts\n  StrictHostKeyChecking yes\n  BatchMode yes\n",
        testbed.master().address
    );
    let mut testbed = Testbed {
        ssh_config: Some("ssh_config".into()),
        cluster: Default::default(),
        ..testbed.clone()
    };
    testbed.hosts.iter_mut().for_each(|host| host.ssh = None);

    let mut files = Archive::new();
    files.add("morpho-orch", PROGRAM, fs::read(std::env::current_exe()?)?);
    files.add("key", SECRET, &key.private);
    for (name, text) in [
        ("testbed.toml", testbed.to_toml()?),
        ("ssh_config", config),
        ("known_hosts", known),
        ("close-doors", close + "wait\n"),
    ] {
        files.add(name, PUBLIC, text);
    }
    for entry in WalkDir::new(&bundle.folder) {
        let entry = entry?;
        if entry.file_type().is_file() {
            let name = Path::new("bundle").join(entry.path().strip_prefix(&bundle.folder)?);
            files.add(&name.to_string_lossy(), PUBLIC, fs::read(entry.path())?);
        }
    }
    Ok(files.finish())
}
