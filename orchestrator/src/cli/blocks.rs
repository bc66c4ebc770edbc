//! `blocks`, and reading a saved block report for `plan` and `up` too.

use std::{
    fs::File,
    io::{self, BufReader, Read},
    path::{Path, PathBuf},
};

use anyhow::Result;
use clap::Args;

use super::{Global, Output, decoded};
use crate::{
    blocks::{BlockMap, Summary, fsck},
    data::{Hdfs, inspect},
    names::HdfsPath,
    table::{percent, row, table},
};

#[derive(Args)]
pub struct Arguments {
    /// The saved output of `hdfs fsck PATH -files -blocks -locations`, or - for standard input
    #[arg(required_unless_present = "input", conflicts_with = "input")]
    report: Option<PathBuf>,
    /// Ask the testbed's NameNode about this path instead
    #[arg(long, value_name = "PATH")]
    input: Option<HdfsPath>,
    /// Accept a report that is cut off
    #[arg(long)]
    partial: bool,
}

/// What a job would read of the report's path.
pub async fn read_report(file: &Path, partial: bool) -> Result<BlockMap> {
    let file = file.to_owned();
    // On a thread of its own, so that Ctrl-C works while it waits for standard input.
    let read = move || {
        let from_stdin = file == Path::new("-");
        let name = if from_stdin { "standard input".into() } else { file.display().to_string() };
        let open = || -> io::Result<Box<dyn Read>> {
            Ok(if from_stdin { Box::new(io::stdin()) } else { Box::new(File::open(&file)?) })
        };
        let read = |bytes| fsck::read(BufReader::with_capacity(1 << 18, decoded(bytes)), partial);
        open()
            .map_err(fsck::Refused::Unreadable)
            .and_then(read)
            .map_err(|refused| refused.of_file(&name))
    };
    Ok(tokio::task::spawn_blocking(read).await??.visible())
}

pub async fn run(global: &Global, arguments: Arguments) -> Result<Output> {
    let map = match (&arguments.report, &arguments.input) {
        (_, Some(path)) => {
            inspect::visible(&Hdfs::holding(&global.hosts()?, path, None).await?.namenode, path)
                .await?
        }
        (report, None) => {
            read_report(report.as_deref().unwrap_or(Path::new("-")), arguments.partial).await?
        }
    };
    map.doubts.iter().for_each(|doubt| tracing::warn!("note: {doubt}"));
    let summary = Summary::of(&map.files);
    let Summary { files, blocks, bytes, striped_bytes, datanodes, .. } = &summary;

    let mut text = format!("{}: {bytes} in {files} files and {blocks} blocks.\n", map.root);
    if striped_bytes.0 > 0 {
        text += &format!("{striped_bytes} is erasure-coded, and local to no host.\n");
    }
    if let Err(damage) = map.check_readable() {
        text += &format!("{} blocks are unreadable: {damage}\n", summary.unreadable_blocks);
    }
    let rows = datanodes
        .iter()
        .map(|(address, held)| row![address, held, percent(held.0 as f64 / bytes.0.max(1) as f64)]);
    text += &format!(
        "\n{}",
        table([row!["DataNode", "holds", "of the input"]].into_iter().chain(rows))
    );
    Output::new(&summary, text)
}
