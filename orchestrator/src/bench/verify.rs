//! Digests a dataset in a cluster's guests, so that none of it passes the controller.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use morpho_testbed::Bytes;

use crate::{
    blocks::{BlockMap, File},
    cluster::Cluster,
    plan::Guest,
    remote::{for_each, script::Script, webhdfs::NameNode},
    trial::digest::{Digest, FileDigest},
};

/// Less than this is read sooner than another JVM starts.
const WORTH_A_GUEST: Bytes = Bytes::mib(256);
const SLOWEST_BYTES_PER_SECOND: u64 = 1 << 20;

/// `reading` and `pattern` are as `trial::digest::Readings` gives them.
pub async fn digest(
    cluster: &Cluster<'_>,
    namenode: &NameNode,
    blocks: &BlockMap,
    reading: &str,
    pattern: &str,
) -> Result<Digest> {
    let mut files: Vec<_> = blocks.files.iter().collect();
    files.sort_by_key(|file| &file.path);
    let guests =
        (blocks.size().0.div_ceil(WORTH_A_GUEST.0) as usize).clamp(1, cluster.plan.vms.len());
    let read = async |(guest, files): (&Guest, &[&File])| {
        let seconds =
            120 + files.iter().map(|file| file.size().0).sum::<u64>() / SLOWEST_BYTES_PER_SECOND;
        // Hadoop's own start is quick with the first compiler, and hashing with the second.
        let script = Script::as_hadoop(
            "digesting",
            r#"_JAVA_OPTIONS=-XX:TieredStopAtLevel=4 hadoop morpho.Digest "$@""#,
        )
        .args([reading, pattern])
        .args(files.iter().map(|file| namenode.location(&file.path).uri()))
        .within(Duration::from_secs(seconds).mul_f64(cluster.plan.slowdown()));
        let printed = cluster.login(guest).await?.run(script).await?;
        printed
            .lines()
            .map(|line| serde_json::from_str(line).context("reading a digest"))
            .collect::<Result<Vec<FileDigest>>>()
    };
    let shares = files.chunks(files.len().div_ceil(guests).max(1));
    let digests = for_each(cluster.plan.vms.iter().zip(shares), read).await?.concat();
    ensure!(
        digests.len() == files.len(),
        "{} of {} files were digested",
        digests.len(),
        files.len()
    );
    Ok(Digest::of(&digests)?)
}
