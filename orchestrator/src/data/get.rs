//! Downloads a file or folder, reading each run of blocks from a host that holds it.

use std::{
    fs::{self, OpenOptions},
    net::Ipv4Addr,
    ops::Range,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use futures::{TryStreamExt, stream};
use morpho_testbed::Bytes;

use super::{Hdfs, transfer::Meter};
use crate::{
    blocks::{BlockMap, File},
    error::refuse,
    names::HdfsPath,
    temporary::Temporary,
};

const DOWNLOADS: usize = 8;

/// Returns the bytes written. Nothing appears at `local` until all of it is there.
pub async fn get(hdfs: &Hdfs<'_>, path: &HdfsPath, local: &Path) -> Result<Bytes> {
    let map = hdfs.namenode.block_map(path).await?;
    map.check_readable()?;
    let BlockMap { files, folders, .. } = map;
    if let Some(file) = files.iter().find(|file| file.open) {
        refuse!("{} is still being written; try again when it is finished", file.path);
    }
    let is_empty_folder = || fs::read_dir(local).is_ok_and(|mut entries| entries.next().is_none());
    let check_is_free = || {
        if local.symlink_metadata().is_ok() && (folders.is_empty() || !is_empty_folder()) {
            refuse!("{} exists, and nothing is overwritten; give a new name", local.display());
        }
        anyhow::Ok(())
    };
    check_is_free()?;

    let local = std::path::absolute(local)?;
    let parent = local.parent().unwrap_or(&local);
    fs::create_dir_all(parent).with_context(|| format!("making {}", parent.display()))?;
    let staging = Temporary::new(&parent.join(".morpho-get-"))?;
    let staged = |remote: &HdfsPath| -> PathBuf {
        staging
            .path()
            .join("data")
            .join(remote.below(path).unwrap_or_default())
            .components()
            .collect()
    };
    folders.iter().try_for_each(|folder| fs::create_dir_all(staged(folder)))?;
    files.iter().try_for_each(|file| fs::write(staged(&file.path), ""))?;

    let (meter, size) = (Meter::default(), files.iter().map(File::size).sum());
    let runs = files
        .iter()
        .flat_map(|file| runs_by_holder(file).into_iter().map(move |run| Ok((file, run))));
    let download = stream::iter(runs).try_for_each_concurrent(DOWNLOADS, async |(file, run)| {
        (download(hdfs, &file.path, run, &staged(&file.path), &meter).await)
            .with_context(|| format!("downloading {}", file.path))
    });
    meter.watch("the download", size, download).await?;
    check_is_free()?;
    fs::rename(staged(path), &local).with_context(|| format!("writing {}", local.display()))?;
    Ok(size)
}

/// Consecutive bytes of a file, and the DataNodes that hold all of them.
type Run = (Vec<Ipv4Addr>, Range<u64>);

fn runs_by_holder(file: &File) -> Vec<Run> {
    let (mut runs, mut offset) = (Vec::<Run>::new(), 0);
    for block in &file.blocks {
        let (end, holds) = (offset + block.size.0, |holder: &_| block.replicas.contains(holder));
        match runs.last_mut() {
            Some((holders, range)) if holders.iter().any(holds) => {
                holders.retain(holds);
                range.end = end;
            }
            _ => runs.push((block.replicas.to_vec(), offset..end)),
        }
        offset = end;
    }
    runs
}

async fn download(
    hdfs: &Hdfs<'_>,
    remote: &HdfsPath,
    (holders, range): Run,
    local: &Path,
    meter: &Meter,
) -> Result<()> {
    let file = OpenOptions::new().write(true).open(local)?;
    hdfs.ask_datanode(&holders, async |datanode| {
        let (mut response, mut offset) = (datanode.read(remote, range.clone()).await?, range.start);
        while let Some(chunk) = response.chunk().await? {
            file.write_all_at(&chunk, offset)?;
            offset += chunk.len() as u64;
            meter.add(chunk.len());
        }
        ensure!(offset == range.end, "the DataNode stopped at byte {offset} of {}", range.end);
        Ok(())
    })
    .await
}
