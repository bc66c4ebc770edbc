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
    error::{BadInput, refuse},
    hadoop::{hosts::Instance, needs},
    interrupt::or_stop,
    local,
    names::HdfsPath,
    placement::data::{Run, deal_blocks},
    remote::{Hosts, upload::Uploader},
};

/// Small files wait mostly on the NameNode, so several go to a host at a time.
const UPLOADS_PER_HOST: usize = 16;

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
    local: &Path,
    path: &HdfsPath,
    options: &Options,
) -> Result<Written> {
    let work = HdfsPath::work_folder(&format!("put-{}", local::random_id()));
    let finished = work.join(DATA);
    let tree = scan(local, &finished)?;
    let size = tree.files.iter().map(|file| file.size).sum();
    let hdfs = or_stop(Hdfs::open(hosts, Instance::First)).await?;
    let chosen = or_stop(hdfs.choose(path, size, options, |_| true)).await?;
    let names: Vec<_> = chosen.hosts.iter().map(|host| host.name.as_str()).collect();
    tracing::info!("uploading {size} to {}", names.join(", "));

    let result = async {
        or_stop(upload(&hdfs, &tree, &chosen, options.block_size, &work)).await?;
        for Source { local, size, .. } in &tree.files {
            ensure!(
                local.metadata()?.len() == size.0,
                "{} changed while it was read",
                local.display()
            );
        }
        hdfs.publish_chosen(&work, path, &chosen).await
    }
    .await;
    hdfs.namenode.discard(&work).await;
    result
}

fn scan(root: &Path, remote_root: &HdfsPath) -> Result<Tree> {
    let mut tree = Tree::default();
    for entry in WalkDir::new(root).follow_links(true).sort_by_file_name() {
        let entry = entry.map_err(|error| BadInput(format!("cannot read the input: {error}")))?;
        let local = entry.path();
        let relative =
            local.strip_prefix(root)?.to_str().ok_or_else(|| "the name is not UTF-8".to_string());
        let remote = match relative.and_then(|it| format!("{remote_root}/{it}").parse()) {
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
