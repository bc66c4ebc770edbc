//! `data put`, `get`, `generate`, `ls` and `rm`.

use std::{cmp::Reverse, path::PathBuf};

use anyhow::Result;
use clap::{Args, Subcommand, value_parser};
use morpho_testbed::Bytes;
use serde_json::json;

use super::{Global, Output};
use crate::{
    data::{
        self, Hdfs, Written,
        inspect::{self, Dataset},
    },
    hadoop::{hosts::Instance, step::Generated},
    interrupt::or_stop,
    names::HdfsPath,
    remote::Hosts,
    table::{percent, row, table},
    task,
};

#[derive(Subcommand)]
pub enum Command {
    /// Upload a file or folder, onto few hosts of one rack
    Put {
        /// The file or folder on this machine
        local: PathBuf,
        /// Its new path in HDFS
        path: HdfsPath,
        #[command(flatten)]
        layout: Layout,
    },
    /// Download a file or folder
    Get {
        #[command(flatten)]
        source: Existing,
        /// Its new name on this machine
        local: PathBuf,
    },
    /// Generate random input on the testbed, laid out as `put` would
    Generate {
        kind: Generated,
        /// The new folder in HDFS
        path: HdfsPath,
        /// How much to write, such as 256MiB or 48GB
        #[arg(long)]
        size: Bytes,
        #[command(flatten)]
        layout: Layout,
    },
    /// Show the datasets, and the hosts that they lie on
    Ls {
        /// Only those at or below this path [default: all, in each HDFS]
        path: Option<HdfsPath>,
        /// Which HDFS [default: the first that has the path]
        #[arg(long)]
        hdfs: Option<Instance>,
    },
    /// Delete a file or folder, from one HDFS
    Rm(Existing),
}

#[derive(Args)]
pub struct Existing {
    /// The path in HDFS
    path: HdfsPath,
    /// Which HDFS [default: the first that has the path]
    #[arg(long)]
    hdfs: Option<Instance>,
}

#[derive(Args)]
pub struct Layout {
    /// Use this many hosts, where the rack has them [default: one for every four blocks]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    workers: Option<u32>,
    /// The size of each HDFS block
    #[arg(long, value_name = "SIZE", default_value = "128MiB")]
    block_size: Bytes,
    /// Replicas of each block [default: 3, or as many as there are hosts to take them]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..))]
    replication: Option<u16>,
    /// Keep every replica on the chosen hosts, not only the first
    #[arg(long)]
    confine: bool,
}

impl From<Layout> for data::Options {
    fn from(Layout { workers, block_size, replication, confine }: Layout) -> Self {
        Self { workers, block_size, replication, confine }
    }
}

pub async fn run(global: &Global, command: Command) -> Result<Output> {
    let hosts = global.hosts()?;
    match command {
        Command::Put { local, path, layout } => {
            written(&data::put(&hosts, &global.owner()?, &local, &path, &layout.into()).await?)
        }
        Command::Generate { kind, path, size, layout } => {
            let owner = global.owner()?;
            let cluster = task::name_for(&owner, "generate", &path);
            written(
                &data::generate(&hosts, cluster, &owner, kind, &path, (size, None), &layout.into())
                    .await?,
            )
        }
        Command::Get { source: Existing { path, hdfs }, local } => {
            let hdfs = or_stop(Hdfs::holding(&hosts, &path, hdfs)).await?;
            let bytes = or_stop(data::get(&hdfs, &path, &local)).await?;
            let text =
                format!("Wrote {bytes} from the {} HDFS to {}.", hdfs.instance, local.display());
            Output::new(&json!({"path": path, "hdfs": hdfs.instance, "bytes": bytes}), text)
        }
        Command::Ls { path, hdfs } => or_stop(list(&hosts, path, hdfs)).await,
        Command::Rm(Existing { path, hdfs }) => {
            let hdfs = or_stop(data::remove(&hosts, &path, hdfs)).await?;
            Output::new(
                &json!({"path": path, "hdfs": hdfs}),
                format!("Removed {path} from the {hdfs} HDFS."),
            )
        }
    }
}

fn written(written: &Written) -> Result<Output> {
    let Written { path, bytes, replication, confined, hosts } = written;
    let which = if *confined { "all" } else { "first" };
    let text = format!(
        "Wrote {bytes} to {path} at replication {replication}, with {which} replicas on {}.",
        hosts.join(", ")
    );
    Output::new(written, text)
}

async fn list(hosts: &Hosts, path: Option<HdfsPath>, only: Option<Instance>) -> Result<Output> {
    let instances = match (&path, only) {
        (None, None) => Instance::all(&hosts.testbed).into_iter().map(Some).collect(),
        _ => vec![only],
    };
    let (root, mut datasets) = (path.unwrap_or_else(HdfsPath::root), Vec::new());
    for instance in instances {
        datasets
            .extend(inspect::datasets(&Hdfs::holding(hosts, &root, instance).await?, &root).await?);
    }
    let rows = datasets
        .iter()
        .map(|it| row![it.hdfs, it.path, it.bytes, it.files, it.blocks, holders(it)]);
    let heading =
        row!["HDFS", "dataset", "size", "files", "blocks", "share on each host (* chosen)"];
    let text = if datasets.is_empty() {
        "There are no datasets.".into()
    } else {
        table([heading].into_iter().chain(rows))
    };
    Output::new(&json!({"datasets": datasets}), text)
}

fn holders(dataset: &Dataset) -> String {
    const MOST_SHOWN: usize = 8;
    let mut hosts: Vec<_> = dataset
        .hosts
        .iter()
        .map(|(host, bytes)| (dataset.chosen.contains(host), bytes, host))
        .collect();
    hosts.sort_by_key(|(chosen, bytes, _)| Reverse((*chosen, *bytes)));
    let describe = |(chosen, bytes, host): &(bool, &Bytes, &String)| {
        format!(
            "{host}{} {}",
            if *chosen { "*" } else { "" },
            percent(bytes.0 as f64 / dataset.bytes.0 as f64)
        )
    };
    let more = (hosts.len() > MOST_SHOWN).then(|| format!("{} more", hosts.len() - MOST_SHOWN));
    hosts.iter().take(MOST_SHOWN).map(describe).chain(more).collect::<Vec<_>>().join(", ")
}
