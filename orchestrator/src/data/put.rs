//! Uploads a file or folder. Each chosen host is sent its own runs of blocks, all at once.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use futures::{TryStreamExt, future::try_join_all, stream};
use morpho_testbed::Bytes;
use walkdir::WalkDir;

use super::{
    Hdfs, Options, Written,
    inspect::REQUESTS,
    layout::{Chosen, DATA},
    transfer::Meter,
};
use crate::{
    cluster,
    error::{BadInput, refuse},
    hadoop::{hosts::Instance, needs},
    interrupt::or_stop,
    names::HdfsPath,
    placement::data::{Run, deal_blocks},
    remote::{Hosts, upload::Uploader},
    task::{self, Record},
};

/// Small files wait mostly on the NameNode, so several go to a host at a time.
const UPLOADS_PER_HOST: usize = 16;

/// A NameNode needs about a GiB of heap for so many.
pub const MOST_FILES: usize = 2_000_000;

struct Source {
    local: PathBuf,
    remote: HdfsPath,
    size: Bytes,
}

#[derive(Default)]
struct Tree {
    files: Vec<Source>,
    folders: Vec<HdfsPath>,
}

pub async fn put(
    hosts: &Hosts,
    owner: &str,
    local: &Path,
    path: &HdfsPath,
    options: &Options,
) -> Result<Written> {
    let record = Record::new(owner, "put");
    let tree = scan(local, path, &record.work.join(DATA))?;
    let size = tree.files.iter().map(|file| file.size).sum();
    let task = cluster::begin(hosts, &task::name_for(owner, "put", path), record).await?;
    let hdfs = or_stop(Hdfs::open(hosts, Instance::First)).await?;
    let chosen = or_stop(hdfs.choose(path, size, options, |_| true)).await?;
    let names: Vec<_> = chosen.hosts.iter().map(|host| host.name.as_str()).collect();
    tracing::info!("uploading {size} to {}", names.join(", "));

    let send = async {
        let work = task.work_in(hdfs.instance).await?;
        or_stop(upload(&hdfs, &tree, &chosen, options.block_size, &work)).await?;
        for Source { local, size, .. } in &tree.files {
            ensure!(
                local.metadata()?.len() == size.0,
                "{} changed while it was read",
                local.display()
            );
        }
        hdfs.publish_chosen(&work, path, &chosen).await
    };
    cluster::attend(&task, send).await
}

/// The tree is written below `remote_root`, and its paths must be usable below `path` too.
fn scan(root: &Path, path: &HdfsPath, remote_root: &HdfsPath) -> Result<Tree> {
    let mut tree = Tree::default();
    for entry in WalkDir::new(root).follow_links(true).sort_by_file_name() {
        let entry = entry.map_err(|error| BadInput(format!("cannot read the input: {error}")))?;
        let local = entry.path();
        let relative =
            local.strip_prefix(root)?.to_str().ok_or_else(|| "the name is not UTF-8".to_string());
        let below = |root: &HdfsPath| format!("{root}/{}", relative.clone()?).parse::<HdfsPath>();
        if tree.files.len() + tree.folders.len() == MOST_FILES {
            refuse!(
                "{} has more than {MOST_FILES} files and folders; put it in parts",
                root.display()
            );
        }
        let remote = match below(path).and(below(remote_root)) {
            Ok(remote) => remote,
            Err(reason) => refuse!("rename {}: {reason}", local.display()),
        };
        if entry.file_type().is_dir() {
            tree.folders.push(remote);
        } else if entry.file_type().is_file() {
            tree.files.push(Source {
                size: Bytes(entry.metadata()?.len()),
                local: entry.into_path(),
                remote,
            });
        } else {
            refuse!(
                "{} is not a regular file; its size must be known to lay it out",
                local.display()
            );
        }
    }
    Ok(tree)
}

async fn upload(
    hdfs: &Hdfs<'_>,
    tree: &Tree,
    chosen: &Chosen<'_>,
    block_size: Bytes,
    work: &HdfsPath,
) -> Result<()> {
    let namenode = &hdfs.namenode;
    let sizes: Vec<_> = tree.files.iter().map(|file| file.size).collect();
    let runs = deal_blocks(&sizes, block_size, chosen.hosts.len());
    let files: Vec<_> = runs.chunk_by(|a, b| a.file == b.file).collect();
    // HDFS joins only files of one folder, and takes their names as a list with commas.
    let destination = |run: &Run| match files[run.file] {
        [_] => tree.files[run.file].remote.clone(),
        _ => work.join(&format!("parts/{}-{}", run.file, run.offset)),
    };
    stream::iter(tree.folders.iter().map(Ok))
        .try_for_each_concurrent(REQUESTS, |it| namenode.make_folder(it))
        .await?;

    // Replicas that the NameNode has made afterwards come a few at each heartbeat.
    let in_one_pass = chosen.replication > 1
        && !chosen.confine
        && needs::has_our_policy(&namenode.settings(needs::is_needed).await?);
    let blocks = (block_size, if in_one_pass { chosen.replication } else { 1 });
    let meter = Meter::default();
    let send_all = try_join_all(chosen.hosts.iter().enumerate().map(async |(at, host)| {
        let uploader = Uploader::on(hdfs.hosts, hdfs.instance, host).await?;
        let send = async |run: &Run| {
            let local = &tree.files[run.file].local;
            let part = (local.as_path(), run.offset..run.offset + run.length);
            (uploader.write(part, &destination(run), blocks, |bytes| meter.add(bytes)).await)
                .with_context(|| format!("uploading {} to {}", local.display(), host.name))
        };
        stream::iter(runs.iter().filter(|run| run.host == at).map(Ok))
            .try_for_each_concurrent(UPLOADS_PER_HOST, send)
            .await
    }));
    meter
        .watch("the upload", sizes.iter().copied().sum(), async { send_all.await.map(drop) })
        .await?;

    for runs in files.iter().filter(|runs| runs.len() > 1) {
        let parts: Vec<_> = runs.iter().map(destination).collect();
        namenode.concatenate(&parts[0], &parts[1..]).await?;
        namenode.rename(&parts[0], &tree.files[runs[0].file].remote).await?;
    }
    Ok(())
}
