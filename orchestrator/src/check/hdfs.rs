//! A lasting HDFS: its health, and what it lacks for locality to be ensured and measured.

use std::collections::HashMap;

use anyhow::Result;
use futures::future::join_all;
use morpho_testbed::{Host, Testbed};

use crate::{
    finding::{Findings, RUN_THE_ROLES, Topic},
    hadoop::{
        hosts::{self, Instance},
        needs,
        settings::{self, Settings, TABLE_KEY},
    },
    names::HdfsPath,
    remote::{Hosts, script::Script, webhdfs::NameNode},
};

/// Where to suggest the topology table, for an HDFS that has none.
const USUAL_CONF: &str = "/etc/hadoop";

struct Check<'a> {
    hosts: &'a Hosts,
    testbed: &'a Testbed,
    instance: Instance,
    /// The NameNode's.
    host: &'a Host,
    namenode: NameNode,
}

pub async fn check(hosts: &Hosts, instance: Instance, reached: &[&Host], found: &mut Findings) {
    let (testbed, host) = (&hosts.testbed, instance.namenode(&hosts.testbed));
    if !reached.contains(&host) {
        let problem = format!("the {instance} HDFS was not checked");
        return found
            .about(Topic::Hdfs, &host.name)
            .warning(problem, "mend ssh to this host first");
    }
    let attempt = async {
        let check = Check {
            hosts,
            testbed,
            instance,
            host,
            namenode: NameNode::of(hosts, instance).await?,
        };
        let started_seconds = check.health(found).await?;
        let actual = check.namenode.settings(needs::is_needed).await?;
        check.settings(&actual, found);
        check.datanodes(&actual, found).await?;
        check.table(&actual, started_seconds, found).await?;
        check.traces(reached, found).await;
        anyhow::Ok(())
    };
    if let Err(error) = attempt.await {
        let fix = format!(
            "{RUN_THE_ROLES}. For an HDFS of your own, have it listen on {} and give its ports in [hdfs.{instance}]",
            host.address
        );
        found.about(Topic::Hdfs, &host.name).error(format!("{error:#}"), fix);
    }
}

impl Check<'_> {
    /// Returns when the NameNode started.
    async fn health(&self, found: &mut Findings) -> Result<u64> {
        let (instance, name, health) =
            (self.instance, &self.host.name, self.namenode.health().await?);
        if !health.safe_mode.is_empty() {
            found.about(Topic::Hdfs, name).error(
                format!("the {instance} HDFS is in safe mode: {}", health.safe_mode.trim()),
                "start its DataNodes and wait, or run Hadoop's `dfsadmin -safemode leave`",
            );
        } else if health.missing_blocks > 0 {
            found.about(Topic::Hdfs, name).warning(
                format!("the {instance} HDFS has lost {} blocks", health.missing_blocks),
                "start the DataNodes that are down; Hadoop's `fsck /` names the files",
            );
        }
        let (work, user) = (HdfsPath::work_root(), self.testbed.hdfs.user());
        let exists = self.namenode.kind(&work).await?.is_some();
        if !self.namenode.may_write(&if exists { work.clone() } else { HdfsPath::root() }).await? {
            found.about(Topic::Hdfs, name).error(
                format!("the user {user} may not write in {work} of the {instance} HDFS"),
                format!("set `hdfs.user`, or run `hdfs dfs -mkdir -p {work} && hdfs dfs -chown {user} {work}`"),
            );
        }
        Ok(health.started_milliseconds / 1000)
    }

    fn settings(&self, actual: &Settings, found: &mut Findings) {
        for need in needs::unmet(actual, USUAL_CONF) {
            let line = |(key, value)| format!("\n{}: {key} = {value}", settings::file_of(key));
            let mut fix = format!(
                "set these, and restart the HDFS:{}",
                need.settings.iter().map(line).collect::<String>()
            );
            if need.settings.get(TABLE_KEY).is_some() {
                fix += "\n`morpho-orch topology` prints that table";
            }
            let topic = if need.for_locality { Topic::Topology } else { Topic::Hdfs };
            let problem =
                format!("the {} HDFS lacks settings, so {}", self.instance, need.otherwise);
            found.about(topic, &self.host.name).warning(problem, fix);
        }
    }

    async fn datanodes(&self, actual: &Settings, found: &mut Findings) -> Result<()> {
        let (instance, mut live) = (self.instance, self.namenode.live_datanodes().await?);
        let (ports, has_table) = (instance.ports(self.testbed), table_file(actual).is_some());
        for host in instance.datanodes(self.testbed) {
            let Some(node) = live.remove(&host.address) else {
                found.about(Topic::Hdfs, &host.name).error(
                    format!("the {instance} HDFS has no live DataNode at the host's `address`"),
                    format!("start it; `journalctl -u morpho-{instance}-datanode` says why the roles' one is down"),
                );
                continue;
            };
            let http = node.info_addr.rsplit(':').next().and_then(|it| it.parse().ok());
            for (key, expected, port) in [
                ("datanode_port", ports.datanode, Some(node.xferaddr.port())),
                ("datanode_http_port", ports.datanode_http, http),
            ] {
                if let Some(port) = port.filter(|it| *it != expected) {
                    found.about(Topic::Hdfs, &host.name).error(
                        format!("its DataNode has the port {port}, not {expected}"),
                        format!("set `{key} = {port}` in [hdfs.{instance}]"),
                    );
                }
            }
            let expected = hosts::location(host);
            if let Some(location) = node.location.filter(|it| has_table && *it != expected) {
                let problem =
                    format!("the {instance} NameNode places it at {location}, not {expected}");
                found.about(Topic::Topology, &host.name).warning(problem, self.renew_table());
            }
        }
        if !live.is_empty() {
            let mut strangers: Vec<_> = live.keys().map(ToString::to_string).collect();
            strangers.sort();
            found.about(Topic::Hdfs, &self.host.name).warning(
                format!(
                    "the {instance} HDFS's DataNodes at {} are on no storage host of the file",
                    strangers.join(", ")
                ),
                "add those hosts, or correct an `address`; what is read there cannot be measured",
            );
        }
        Ok(())
    }

    fn renew_table(&self) -> String {
        format!(
            "{RUN_THE_ROLES}, or write `morpho-orch topology` to the NameNode's table and restart it"
        )
    }

    /// The NameNode reads its table once, and takes an address that is not in it to be nowhere.
    async fn table(
        &self,
        actual: &Settings,
        started_seconds: u64,
        found: &mut Findings,
    ) -> Result<()> {
        let Some(file) = table_file(actual) else { return Ok(()) };
        let file = &self.instance.as_the_host_sees(self.host, file);
        let read =
            Script::new("reading the topology table", r#"stat -L -c %Y "$1"; cat "$1""#).arg(file);
        let about = found.about(Topic::Topology, &self.host.name);
        let text = match self.hosts.ssh(self.host).await?.run(read).await {
            Ok(text) => text,
            Err(error) => {
                about.warning(format!("{error:#}"), self.renew_table());
                return Ok(());
            }
        };
        let (written_seconds, text) = text.split_once('\n').unwrap_or_default();
        let misplaced = misplaced(self.testbed, text);
        if !misplaced.is_empty() {
            let problem =
                format!("{file} lacks or misplaces the addresses of {}", misplaced.join(", "));
            about.warning(problem, self.renew_table());
        } else if written_seconds.parse::<u64>()? > started_seconds {
            about.warning(
                format!("{file} has changed since the NameNode read it"),
                "restart the NameNode",
            );
        }
        Ok(())
    }

    async fn traces(&self, reached: &[&Host], found: &mut Findings) {
        let instance = self.instance;
        let look = async |host: &Host| {
            let file = instance.trace_file(self.testbed, host);
            let readable = Script::new("looking for the DataNode's record", r#"test -r "$1""#);
            let readable = async { self.hosts.ssh(host).await?.run(readable.arg(&file)).await };
            (host.name.clone(), readable.await.is_ok(), file)
        };
        let datanodes = instance.datanodes(self.testbed).filter(|host| reached.contains(host));
        for (name, _, file) in join_all(datanodes.map(look)).await.into_iter().filter(|it| !it.1) {
            found.about(Topic::Hdfs, &name).warning(
                format!("the {instance} HDFS's DataNode keeps no readable {file}, so locality cannot be measured"),
                format!(
                    "name its record as `trace_file` in [hdfs.{instance}], or add to its log4j.properties:\n{}",
                    settings::trace_logger(&file)
                ),
            );
        }
    }
}

fn table_file(settings: &Settings) -> Option<&str> {
    settings.get(TABLE_KEY).map(str::trim).filter(|it| !it.is_empty())
}

/// The hosts with an address that `table` does not put at the host.
fn misplaced<'a>(testbed: &'a Testbed, table: &str) -> Vec<&'a str> {
    let entry = |line| {
        let mut words = str::split_whitespace(line);
        Some((words.next()?.parse().ok()?, words.next()?))
    };
    let table: HashMap<std::net::Ipv4Addr, _> = table.lines().filter_map(entry).collect();
    let is_misplaced = |host: &&Host| {
        let location = hosts::location(host);
        testbed.pool(host).chain([host.address]).any(|it| table.get(&it) != Some(&&*location))
    };
    testbed.hosts.iter().filter(is_misplaced).map(|host| host.name.as_str()).collect()
}
