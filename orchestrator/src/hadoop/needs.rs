//! The settings that we need of a lasting HDFS, and what is lost without each.

use super::settings::{self, Settings, TABLE_KEY};

pub struct Need {
    pub settings: Settings,
    /// Completes "so ...".
    pub otherwise: &'static str,
    /// Whether it matters only where guests run beside the DataNodes.
    pub for_locality: bool,
}

const PLACEMENT_KEY: &str = "dfs.block.replicator.classname";
const NODE_GROUP_POLICY: &str =
    "org.apache.hadoop.hdfs.server.blockmanagement.BlockPlacementPolicyWithNodeGroup";

/// For a NameNode whose topology table is in the folder `conf`.
pub fn all(conf: &str) -> [Need; 4] {
    let node_groups = Settings::default()
        // The default policy would take each host for a rack, and lose the real racks.
        .set("dfs.use.dfs.network.topology", false)
        .set("net.topology.impl", "org.apache.hadoop.net.NetworkTopologyWithNodeGroup")
        .set(PLACEMENT_KEY, NODE_GROUP_POLICY);
    let need = |settings, for_locality, otherwise| Need { settings, otherwise, for_locality };
    [
        need(
            settings::table_mapping(conf),
            true,
            "a guest may read from afar what its own host has",
        ),
        need(node_groups, false, "a block's replicas may not be in two racks"),
        need(settings::local_writes(), true, "a guest's output may not be written on its own host"),
        need(settings::prompt_replication(), false, "the `store` phase is slower than it need be"),
    ]
}

/// Hadoop's node-group policy, with what `--confine` needs. It is in `images/plugin`.
pub fn confining_policy() -> Settings {
    Settings::default().set(PLACEMENT_KEY, "morpho.ConfiningPolicy")
}

pub fn has_our_policy(actual: &Settings) -> bool {
    actual.get(PLACEMENT_KEY).map(str::trim) == confining_policy().get(PLACEMENT_KEY)
}

pub fn is_needed(key: &str) -> bool {
    key.starts_with("dfs.") || key.starts_with("net.topology.")
}

/// The needs that `actual` does not meet, each with only the settings that it lacks.
pub fn unmet(actual: &Settings, conf: &str) -> Vec<Need> {
    let confining = confining_policy();
    let is_met = |key: &str, wanted: &str| match actual.get(key).map(str::trim) {
        None => false,
        Some(path) if key == TABLE_KEY => !path.is_empty(),
        Some(value) => value == wanted || confining.get(key) == Some(value),
    };
    let lacking = |need: Need| {
        let settings: Settings = need.settings.iter().filter(|it| !is_met(it.0, it.1)).collect();
        let any = settings.iter().next().is_some();
        any.then_some(Need { settings, ..need })
    };
    all(conf).into_iter().filter_map(lacking).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_differs_is_asked_for() {
        let ours =
            all("/a").iter().fold(Settings::default(), |all, it| all.overridden_by(&it.settings));
        assert!(unmet(&ours, "/b").is_empty());
        assert!(unmet(&ours.clone().overridden_by(&confining_policy()), "/b").is_empty());

        let theirs = ours.set(TABLE_KEY, "").set("dfs.heartbeat.interval", "3");
        let lacking: Vec<_> = unmet(&theirs, "/b").into_iter().map(|it| it.settings).collect();
        let lacking: Vec<_> = lacking.iter().flat_map(Settings::iter).collect();
        assert_eq!(lacking, [(TABLE_KEY, "/b/topology.table"), ("dfs.heartbeat.interval", "1s")]);
    }
}
