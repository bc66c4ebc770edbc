//! A campaign's inputs: generated once, copied to the external HDFS once, and digested once.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use itertools::Itertools;
use morpho_testbed::Bytes;

use super::{Campaign, verify};
use crate::{
    bundle::{KnownDataset, read_json, write_json},
    cluster,
    data::{self, Hdfs, inspect},
    experiment::schedule::{Case, Dataset},
    hadoop::hosts::Instance,
    interrupt::or_stop,
    job,
    names::{ClusterName, HdfsPath},
    plan::{Mode, Request},
    task::Record,
    trial::digest::{Digest, Readings},
};

/// Holds the owner's datasets, which outlast a campaign, and each campaign's current output.
pub fn folder(owner: &str) -> HdfsPath {
    HdfsPath::root().join(&format!("bench/{}", ClusterName::for_owner(owner, "")))
}

pub fn path(owner: &str, dataset: &Dataset) -> HdfsPath {
    folder(owner).join(&dataset.name())
}

pub struct Datasets(BTreeMap<Dataset, KnownDataset>);

impl Datasets {
    pub(super) async fn prepare<'a>(
        campaign: &Campaign<'_>,
        cases: impl Iterator<Item = &'a Case>,
    ) -> Result<Self> {
        let mut all = BTreeMap::new();
        for (dataset, cases) in BTreeMap::from_iter(cases.into_group_map_by(|case| case.setup.data))
        {
            let known = prepare(campaign, &dataset, &cases).await;
            all.insert(
                dataset,
                known.with_context(|| format!("preparing the dataset {}", dataset.name()))?,
            );
        }
        Ok(Self(all))
    }

    pub fn digest(&self, case: &Case) -> Option<&Digest> {
        self.0.get(&case.setup.data)?.digests.get(&case.setup.workload)
    }
}

async fn prepare(
    campaign: &Campaign<'_>,
    dataset: &Dataset,
    cases: &[&Case],
) -> Result<KnownDataset> {
    let (hosts, owner, experiment) =
        (campaign.hosts, &campaign.options.owner, &campaign.bundle.experiment);
    let (path, first) = (path(owner, dataset), Hdfs::open(hosts, Instance::First).await?);
    if first.namenode.kind(&path).await?.is_none() {
        tracing::info!("generating {path}");
        let Dataset { hosts: workers, block_size, replication, confine, .. } = *dataset;
        let options = data::Options { workers, block_size, replication, confine };
        data::generate(
            hosts,
            campaign.cluster.clone(),
            owner,
            dataset.kind,
            &path,
            (dataset.size, dataset.files),
            &options,
        )
        .await?;
    }
    let blocks = or_stop(inspect::job_input(&first.namenode, &path)).await?;
    let file = campaign.bundle.dataset_file(&campaign.allocation, dataset);
    let is_same = |old: &KnownDataset| {
        old.blocks.blocks().map(|it| it.id).eq(blocks.blocks().map(|it| it.id))
    };
    let digests = read_json::<KnownDataset>(&file)
        .ok()
        .filter(is_same)
        .map(|it| it.digests)
        .unwrap_or_default();
    let mut known = KnownDataset { blocks, digests };

    let workloads: BTreeSet<_> = cases.iter().map(|case| &case.setup.workload).collect();
    let workloads =
        workloads.into_iter().filter_map(|name| Some((name, experiment.workload(name)?.0)));
    let undigested: Vec<_> = workloads
        .filter(|(name, it)| Readings::of(it).input.is_some() && !known.digests.contains_key(*name))
        .collect();
    let needs_copy = cases
        .iter()
        .any(|case| Instance::for_mode(&hosts.testbed, case.arm.mode) == Instance::External)
        && !or_stop(job::has_mirror(hosts, &path)).await?;
    if needs_copy || !undigested.is_empty() {
        let workers = cases
            .iter()
            .map(|case| case.setup.workers)
            .min()
            .map(|it| it.min(known.blocks.files.len() as u32));
        let request = Request {
            workers,
            scratch: Some(Bytes::mib(512)),
            ..Request::new(campaign.cluster.clone(), owner, Mode::Morpho)
        };
        let task = cluster::begin(hosts, &request.name, Record::new(owner, "bench")).await?;
        let work = async {
            let cluster = cluster::up(&task, Some(&known.blocks), &request).await?;
            for (name, workload) in &undigested {
                tracing::info!("working out the right output of {name}");
                let Readings { input, pattern, .. } = Readings::of(workload);
                let digest = verify::digest(
                    &cluster,
                    &first.namenode,
                    &known.blocks,
                    input.unwrap_or_default(),
                    pattern,
                );
                known.digests.insert((*name).clone(), or_stop(digest).await?);
            }
            if needs_copy {
                job::make_mirror(&task, &cluster, &path, campaign.options.timeout).await?;
            }
            Ok(())
        };
        cluster::attend(&task, work).await?;
    }
    write_json(&file, &known)?;
    Ok(known)
}
