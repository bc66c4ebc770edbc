//! Measures a NameNode's heap and a client's reads. It uses an `emr` cluster's own HDFS, because
//! the heap is known only after a full collection, which stops a NameNode for all its users.

use std::time::Duration;

use anyhow::{Context, Result};
use itertools::Itertools;
use morpho_testbed::Bytes;

use super::Campaign;
use crate::{
    bundle::write_json,
    cluster::{self, Cluster},
    interrupt::or_stop,
    plan::{Mode, Request},
    remote::script::Script,
    task::Record,
    trial::record::{HdfsProbe, Heap, Read},
};

/// HDFS's least. A DataNode sets a whole block aside for each that is being written.
const BLOCK: Bytes = Bytes::mib(1);
/// Files, and the bytes and block size of each. They tell apart what a file, a block and a byte cost.
const READS: [(u32, Bytes, Bytes); 4] = [
    (400, Bytes::ZERO, BLOCK),
    (400, Bytes(1), BLOCK),
    (1, Bytes::mib(64), BLOCK),
    (1, Bytes::mib(64), Bytes::mib(64)),
];
/// Between two lines of progress.
const BATCH: u32 = 5000;
/// The serial collector may leave dead space, which counts as live, in all but every fourth collection.
const LIVE_BYTES: &str = r#"java=/usr/lib/jvm/java-17-openjdk-amd64/bin/java
    for _ in 1 2 3 4; do
        $java -m jdk.jcmd/sun.tools.jcmd.JCmd "$(pgrep -f 'namenode[.]NameNode')" GC.class_histogram | tail -n 1
    done | sort -n -k 3 | head -n 1"#;

/// Does nothing if the experiment does not ask for it, or these hosts have been probed.
pub(super) async fn run(campaign: &Campaign<'_>) -> Result<()> {
    let (bundle, owner) = (campaign.bundle, &campaign.options.owner);
    let file = bundle.probe_file(&campaign.allocation);
    let Some(counts) = bundle.experiment.namenode_files.as_ref().filter(|_| !file.exists()) else {
        return Ok(());
    };
    let request = Request {
        workers: bundle.experiment.workers.0.iter().copied().min(),
        // It remembers each call for ten minutes, which would count as the files' memory.
        settings: [("dfs.namenode.enable.retrycache".into(), "false".into())].into(),
        ..Request::new(campaign.cluster.clone(), owner, Mode::Emr)
    };
    let task = cluster::begin(campaign.hosts, &request.name, Record::new(owner, "bench")).await?;
    let work = async {
        let cluster = cluster::up(&task, None, &request).await?;
        or_stop(Filling { cluster: &cluster, files: 0, blocks: 0 }.probe(&counts.0)).await
    };
    write_json(&file, &cluster::attend(&task, work).await.context("probing a NameNode")?)
}

struct Filling<'a> {
    cluster: &'a Cluster<'a>,
    files: u32,
    blocks: u32,
}

impl Filling<'_> {
    async fn probe(mut self, counts: &[u32]) -> Result<HdfsProbe> {
        let mut probe = HdfsProbe::default();
        for (files, size, block) in READS {
            let (first, before) = (self.files, self.blocks);
            self.write(files, size, block).await?;
            let seconds = self.client("read", first, (files, size, block)).await?.trim().parse()?;
            probe.reads.push(Read {
                files,
                blocks: self.blocks - before,
                bytes: size * files,
                seconds,
            });
        }
        probe.heaps.push(self.heap().await?);
        for &count in counts.iter().sorted() {
            // Half are empty, so that files and blocks do not grow in step.
            let half = (self.files + count) / 2;
            for (goal, size) in [(half, Bytes::ZERO), (count, Bytes(1))] {
                while self.files < goal {
                    tracing::info!("filling a NameNode: {} of {count} files", self.files);
                    self.write((goal - self.files).min(BATCH), size, BLOCK).await?;
                }
                probe.heaps.push(self.heap().await?);
            }
        }
        Ok(probe)
    }

    async fn write(&mut self, files: u32, size: Bytes, block: Bytes) -> Result<()> {
        self.client("write", self.files, (files, size, block)).await?;
        self.files += files;
        self.blocks += files * size.0.div_ceil(block.0) as u32;
        Ok(())
    }

    /// A batch's folder is named by the number of files before it.
    async fn client(&self, action: &str, first: u32, batch: (u32, Bytes, Bytes)) -> Result<String> {
        let (files, size, block) = batch;
        let script = Script::as_hadoop("probing HDFS", r#"hadoop morpho.HdfsProbe "$@""#)
            .args([action, &format!("/probe/{first}")])
            .args([files.into(), size.0, block.0]);
        self.on_master(script).await
    }

    async fn heap(&self) -> Result<Heap> {
        let line = self.on_master(Script::as_hadoop("weighing the NameNode", LIVE_BYTES)).await?;
        let total = line.strip_prefix("Total").and_then(|it| it.split_whitespace().last());
        let bytes = total.with_context(|| format!("jcmd printed `{}`", line.trim()))?.parse()?;
        Ok(Heap { files: self.files, blocks: self.blocks, bytes: Bytes(bytes) })
    }

    async fn on_master(&self, script: Script) -> Result<String> {
        let (plan, patience) = (&self.cluster.plan, Duration::from_secs(600));
        self.cluster
            .login(plan.master())
            .await?
            .run(script.within(patience.mul_f64(plan.slowdown())))
            .await
    }
}
