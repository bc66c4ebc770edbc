//! What YARN says of its workers, which the master guest's init copies to its console.

use std::collections::{HashMap, HashSet};

use anyhow::Result;

use super::Cluster;
use crate::{
    plan::Guest,
    remote::{script::Script, ssh::Listening},
};

/// Workers go by their host names.
#[derive(Clone, Default)]
pub struct Roll {
    /// All that have ever registered.
    pub joined: HashSet<String>,
    states: HashMap<String, String>,
    /// Those whose host has no map left.
    pub idle: HashMap<String, Idle>,
}

#[derive(Clone)]
pub struct Idle {
    /// Of the hold on maps that it met.
    pub token: String,
    /// The held hosts that still had maps then, as the topology table names them.
    pub unread: HashSet<String>,
}

impl Roll {
    /// `report` is a line without its `morpho: `.
    pub fn read(&mut self, report: &str) {
        let mut words = report.split_whitespace().map(String::from);
        match (words.next().as_deref(), words.next(), words.next()) {
            (Some("joined"), Some(name), _) => drop(self.joined.insert(name)),
            (Some("node"), Some(name), Some(state)) => drop(self.states.insert(name, state)),
            (Some("idle"), Some(name), Some(token)) => {
                self.idle.insert(name, Idle { token, unread: words.collect() });
            }
            _ => {}
        }
    }

    fn state(&self, worker: &Guest) -> Option<&str> {
        self.states.get(&worker.hostname()).map(String::as_str)
    }

    /// Why YARN gives it no tasks.
    pub fn trouble(&self, worker: &Guest) -> Option<&'static str> {
        match self.state(worker)? {
            "RUNNING" => None,
            "UNHEALTHY" => Some("is unhealthy to YARN, as when its scratch disk is full"),
            "DECOMMISSIONING" | "DECOMMISSIONED" => Some("has been retired"),
            _ => Some("has fallen silent"),
        }
    }

    /// Whether it may have a task, or map output that a job still wants.
    pub fn needs(&self, worker: &Guest) -> bool {
        matches!(self.state(worker), Some("RUNNING" | "UNHEALTHY" | "DECOMMISSIONING"))
    }
}

impl Cluster<'_> {
    /// It has all that was said before by the time it returns.
    pub(super) async fn follow_roll(&self) -> Result<Listening<Roll>> {
        let follow = r#"lines=$(wc -l <"$1") || lines=0; head -n "$lines" "$1" || true; echo ready
            tail -n "+$((lines + 1))" -F -s 0.05 "$1" 2>/dev/null & cat >/dev/null; kill $!"#;
        let follow = Script::new("following the master's console", follow)
            .arg(self.console_file(self.plan.master())?);
        let read = |roll: &mut Roll, line: &str| {
            roll.read(line.strip_prefix("morpho: ").unwrap_or_default())
        };
        self.hosts
            .ssh(self.hosts.testbed.master())
            .await?
            .listen(follow, Roll::default(), read)
            .await
    }
}
