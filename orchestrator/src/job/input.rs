//! Finds a job's input, and gives the external HDFS a copy of it for `emr` and `remote` modes.

use std::{collections::HashSet, time::Duration};

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use morpho_testbed::Bytes;

use super::Target;
use crate::{
    blocks::{BlockMap, File},
    cluster::{self, Cluster},
    data::{Hdfs, inspect},
    error::refuse,
    hadoop::{
        hosts::{Instance, output_replication},
        step,
    },
    interrupt::or_stop,
    names::HdfsPath,
    plan::{Mode, Request},
    remote::Hosts,
    task::Task,
};

/// Where both instances have it, this is the first's. All modes then plan from the same map.
pub struct Input<'a> {
    hdfs: Hdfs<'a>,
    path: HdfsPath,
    pub blocks: BlockMap,
}

impl<'a> Input<'a> {
    pub async fn find(hosts: &'a Hosts, path: &HdfsPath, mode: Mode) -> Result<Self> {
        let hdfs = source(hosts, path, mode).await?;
        let blocks = inspect::job_input(&hdfs.namenode, path).await?;
        Ok(Self { hdfs, path: path.clone(), blocks })
    }

    pub fn instance(&self) -> Instance {
        self.hdfs.instance
    }
}

/// The HDFS whose block map a cluster for this input and mode is planned from.
pub async fn source<'a>(hosts: &'a Hosts, path: &HdfsPath, mode: Mode) -> Result<Hdfs<'a>> {
    let hdfs = Hdfs::holding(hosts, path, None).await?;
    if hdfs.instance == Instance::External && !mode.is_external() {
        refuse!(
            "{path} is only in the external HDFS, and {mode} mode reads the first; \
             use --mode emr or remote, or move it with `data get` and `data put`"
        );
    }
    Ok(hdfs)
}

/// Whether the external HDFS has a copy of the first's `path`. One that differs is refused.
pub async fn has_mirror(hosts: &Hosts, path: &HdfsPath) -> Result<bool> {
    let external = Hdfs::open(hosts, Instance::External).await?;
    if external.namenode.kind(path).await?.is_none() {
        return Ok(false);
    }
    check_is_current(&external, &Input::find(hosts, path, Mode::Morpho).await?).await.map(|()| true)
}

/// Gives it one ahead of any run, with a cluster that is up.
pub async fn make_mirror(
    task: &Task<'_>,
    cluster: &Cluster<'_>,
    path: &HdfsPath,
    deadline: Duration,
) -> Result<()> {
    let external = Hdfs::open(cluster.hosts, Instance::External).await?;
    let input = Input::find(cluster.hosts, path, Mode::Morpho).await?;
    copy_over(task, cluster, &external, &input, deadline).await
}

/// Makes sure that `external` has the same input.
pub async fn mirror(
    task: &Task<'_>,
    external: &Hdfs<'_>,
    input: &Input<'_>,
    target: &Target<'_>,
    deadline: Duration,
) -> Result<()> {
    if input.hdfs.instance == Instance::External {
        return Ok(());
    }
    if external.namenode.kind(&input.path).await?.is_some() {
        return or_stop(check_is_current(external, input)).await;
    }
    let request = match target {
        Target::Existing { cluster, .. } => {
            return copy_over(task, cluster, external, input, deadline).await;
        }
        Target::New(request) => request,
    };
    // A request that does not fit is refused before the copy, not after it.
    let workers = or_stop(cluster::plan_live(external.hosts, Some(&input.blocks), request))
        .await?
        .workers()
        .len();
    // The timed cluster must start cold, so the copy gets one of its own.
    let request = Request {
        mode: Mode::Blind,
        workers: Some(workers as u32),
        scratch: Some(Bytes::mib(512)),
        ..request.clone()
    };
    let cluster = cluster::up(task, None, &request).await?;
    copy_over(task, &cluster, external, input, deadline).await?;
    cluster::remove(task).await
}

async fn copy_over(
    task: &Task<'_>,
    cluster: &Cluster<'_>,
    external: &Hdfs<'_>,
    input: &Input<'_>,
    deadline: Duration,
) -> Result<()> {
    tracing::info!("copying {} to the external HDFS first, which is not timed", input.path);
    let work = task.work_in(Instance::External).await?.join("mirror");
    let (folder, replication) = (work.join("input"), output_replication(&cluster.hosts.testbed));
    let copy = folder.join(input.path.name());
    external.namenode.make_folder(&folder).await?;
    let from = (&input.hdfs.namenode.location(&input.path), &input.blocks);
    let to = external.namenode.location(&folder);
    let step = step::copy("mirror", &cluster.plan, from, &to, replication);
    // Hadoop keeps a job's history in its cluster's own HDFS, whatever the job's default one is.
    task.work_in(Instance::for_mode(&cluster.hosts.testbed, cluster.plan.mode)).await?;
    cluster.run_step(&work, &step, deadline).await?;
    check_copy(&input.blocks, &inspect::job_input(&external.namenode, &copy).await?)?;
    or_stop(external.publish(&copy, &input.path, replication)).await
}

/// DistCp reports success even if it found the pieces of a split file missing.
pub fn check_copy(original: &BlockMap, copy: &BlockMap) -> Result<()> {
    let sizes = |map: &BlockMap| map.files.iter().map(File::size).collect::<Vec<_>>();
    ensure!(
        sizes(original) == sizes(copy),
        "DistCp made {} files of {} bytes from {} files of {} bytes",
        copy.files.len(),
        copy.size().0,
        original.files.len(),
        original.size().0
    );
    Ok(())
}

/// An old copy of a dataset that has since been replaced would give a wrong result in silence.
async fn check_is_current(external: &Hdfs<'_>, input: &Input<'_>) -> Result<()> {
    let path = &input.path;
    let copy = inspect::job_input(&external.namenode, path).await?;
    let fingerprint = async |hdfs: &Hdfs<'_>, map: &BlockMap| {
        let describe = async |file: &File| {
            anyhow::Ok((file.path.clone(), file.size(), hdfs.checksum(file).await?))
        };
        stream::iter(&map.files)
            .map(describe)
            .buffered(inspect::REQUESTS)
            .try_collect::<Vec<_>>()
            .await
    };
    let (first, second) =
        tokio::try_join!(fingerprint(&input.hdfs, &input.blocks), fingerprint(external, &copy))?;
    let known: HashSet<_> = input.blocks.files.iter().map(|file| file.path.as_str()).collect();
    if let Some(File { path: extra, .. }) =
        copy.files.iter().find(|it| !known.contains(it.path.as_str()))
    {
        refuse!(
            "{path} differs between the first and the external HDFS. Only the external one has \
             {extra}, which may be a job's output; `morpho-orch data ls` shows what each has"
        );
    }
    if first != second {
        refuse!(
            "{path} differs between the first and the external HDFS; if the first is the one you \
             mean, remove the other with `morpho-orch data rm --hdfs external {}`",
            shell_words::quote(path.as_str())
        );
    }
    Ok(())
}
