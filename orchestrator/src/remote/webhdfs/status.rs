//! What a NameNode says of itself: its DataNodes, its health and its settings.

use std::{
    collections::HashMap,
    net::{Ipv4Addr, SocketAddrV4},
};

use anyhow::{Context, Result, ensure};
use morpho_testbed::Bytes;
use reqwest::{Method, header::ACCEPT};
use serde::{Deserialize, de::DeserializeOwned};

use super::NameNode;
use crate::hadoop::settings::Settings;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LiveDataNode {
    pub xferaddr: SocketAddrV4,
    /// Its HTTP address.
    pub info_addr: String,
    pub remaining: Bytes,
    /// Where the NameNode takes it to be. Releases before 3.3 do not say.
    pub location: Option<String>,
    admin_state: String,
    capacity: Bytes,
    /// In seconds.
    last_contact: u64,
}

#[derive(Deserialize)]
pub struct Health {
    /// Empty unless it is in safe mode.
    #[serde(rename = "Safemode")]
    pub safe_mode: String,
    #[serde(rename = "NumberOfMissingBlocks")]
    pub missing_blocks: u64,
    #[serde(rename = "NNStartedTimeInMillis")]
    pub started_milliseconds: u64,
    /// New at each format.
    #[serde(rename = "ClusterId")]
    pub cluster_id: String,
}

/// The NameNode itself takes a DataNode for stale after this, but for dead only after ten minutes.
const SILENT_SECONDS: u64 = 30;
const BEAN: &str = "Hadoop:service=NameNode,name=NameNodeInfo";

impl NameNode {
    async fn bean<T: DeserializeOwned>(&self, query: (&str, &str)) -> Result<T> {
        let request = self.http.request(Method::GET, "/jmx").query(&[query]);
        let mut beans: Vec<T> = self.http.json(request, "beans").await?;
        beans.pop().with_context(|| format!("{} is starting", self.http.daemon))
    }

    /// Those that are alive and in service.
    pub async fn live_datanodes(&self) -> Result<HashMap<Ipv4Addr, LiveDataNode>> {
        // A DataNode is listed when it registers, but takes no block before it reports its disk.
        let usable = self
            .answering()
            .await?
            .filter(|it| it.admin_state == "In Service" && it.capacity.0 > 0);
        Ok(usable.map(|node| (*node.xferaddr.ip(), node)).collect())
    }

    /// Those that may have a block that is not yet safe elsewhere.
    pub async fn needed_datanodes(&self) -> Result<Vec<Ipv4Addr>> {
        let needed = self.answering().await?.filter(|it| it.admin_state != "Decommissioned");
        Ok(needed.map(|node| *node.xferaddr.ip()).collect())
    }

    async fn answering(&self) -> Result<impl Iterator<Item = LiveDataNode>> {
        #[derive(Deserialize)]
        struct Bean {
            #[serde(rename = "LiveNodes")]
            live_nodes: String,
        }
        let bean: Bean = self.bean(("get", &format!("{BEAN}::LiveNodes"))).await?;
        let nodes: HashMap<String, LiveDataNode> = serde_json::from_str(&bean.live_nodes)?;
        Ok(nodes.into_values().filter(|it| it.last_contact < SILENT_SECONDS))
    }

    /// Fails if the NameNode takes no changes.
    pub async fn check_is_writable(&self) -> Result<()> {
        #[derive(Deserialize)]
        struct Bean {
            #[serde(rename = "Safemode")]
            safe_mode: String,
        }
        let Bean { safe_mode } = self.bean(("get", &format!("{BEAN}::Safemode"))).await?;
        ensure!(safe_mode.is_empty(), "{} takes no changes: {safe_mode}", self.http.daemon);
        Ok(())
    }

    pub async fn health(&self) -> Result<Health> {
        self.bean(("qry", BEAN)).await
    }

    /// How many blocks it is still having copied or deleted.
    pub async fn backlog(&self) -> Result<u64> {
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct Bean {
            pending_replication_blocks: u64,
            pending_deletion_blocks: u64,
        }
        let bean: Bean =
            self.bean(("qry", "Hadoop:service=NameNode,name=FSNamesystemState")).await?;
        Ok(bean.pending_replication_blocks + bean.pending_deletion_blocks)
    }

    /// Those of its settings whose keys are `wanted`, as it runs with them.
    pub async fn settings(&self, wanted: impl Fn(&str) -> bool) -> Result<Settings> {
        #[derive(Deserialize)]
        struct Property {
            key: String,
            value: Option<String>,
        }
        let request = self.http.request(Method::GET, "/conf").header(ACCEPT, "application/json");
        let all: Vec<Property> = self.http.json(request, "properties").await?;
        let wanted = all.into_iter().filter(|it| wanted(&it.key));
        Ok(wanted.filter_map(|it| Some((it.key, it.value?))).collect())
    }
}
