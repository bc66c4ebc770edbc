//! One run of a Hadoop client in the master guest: a workload, a copy or a generator.

use std::{
    net::SocketAddrV4,
    path::{Path, PathBuf},
};

use morpho_testbed::Bytes;
use serde::{Deserialize, Serialize};

use super::{Files, settings::Settings};
use crate::{blocks::BlockMap, names::HdfsPath, plan::Plan};

pub struct Step {
    /// Names its log, and its progress lines.
    pub name: &'static str,
    pub jar: Jar,
    /// Without one, the jar's manifest names it.
    pub class: Option<String>,
    pub arguments: Vec<String>,
    pub settings: Settings,
    /// What its maps read, if that is known. It decides the JVM's flags and the sort buffer.
    pub reads: Option<Reads>,
    /// More files for the client's configuration folder.
    pub files: Files,
}

#[derive(Clone, Copy)]
pub struct Reads {
    pub size: Bytes,
    pub largest_block: Bytes,
    pub emits: Emits,
}

/// What a map makes of its input.
#[derive(Clone, Copy)]
pub enum Emits {
    /// Nothing, or records that a combiner sums up.
    Little,
    /// Each record as it is.
    All,
    Unknown,
}

impl Reads {
    pub fn of(input: &BlockMap, emits: Emits) -> Self {
        Self { size: input.size(), largest_block: input.largest_block(), emits }
    }
}

pub enum Jar {
    /// The class is part of Hadoop.
    None,
    Examples,
    Tests,
    /// A file on the controller.
    Local(PathBuf),
    /// Hadoop's, with these files on the controller for its tasks.
    Streaming(Vec<PathBuf>),
}

/// Where the client finds such a file.
pub fn shipped_as(file: &Path) -> String {
    format!("files/{}", file.file_name().unwrap_or_default().display())
}

/// A path in a particular HDFS.
#[derive(Clone)]
pub struct Location {
    pub namenode: SocketAddrV4,
    pub path: HdfsPath,
}

impl Location {
    pub fn uri(&self) -> String {
        format!("hdfs://{}{}", self.namenode, self.path)
    }

    /// For arguments that Hadoop expands as globs.
    pub fn glob(&self) -> String {
        format!("hdfs://{}{}", self.namenode, self.path.as_glob())
    }
}

/// More pieces than maps, so that a fast worker takes over from a slow one.
const PIECES_PER_MAP: u32 = 8;

/// A DistCp of `source` into `folder`, on every map slot, with large files split between them.
///
/// The folder must exist: DistCp cannot copy one file in pieces to a new name.
pub fn copy(
    name: &'static str,
    plan: &Plan,
    (source, blocks): (&Location, &BlockMap),
    folder: &Location,
    replication: u16,
) -> Step {
    let maps = plan.total_map_slots();
    let pieces = maps * PIECES_PER_MAP;
    let blocks_per_piece = (blocks.blocks().count() / pieces as usize).max(1);
    // Every packet is checked against its checksum on the way, so no second pass is needed.
    // DistCp has no way to turn its bandwidth cap off, so the cap is a terabyte a second.
    let options = format!(
        "-m {maps} -strategy dynamic -blocksperchunk {blocks_per_piece} -bandwidth 1000000 \
         -pb -skipcrccheck"
    );
    Step {
        name,
        jar: Jar::None,
        class: Some("distcp".into()),
        arguments: options
            .split(' ')
            .map(Into::into)
            .chain([source.glob(), folder.uri()])
            .collect(),
        settings: Settings::default()
            .set("dfs.replication", replication)
            .set("distcp.dynamic.split.ratio", PIECES_PER_MAP)
            .set("distcp.dynamic.max.chunks.ideal", 1)
            .set("distcp.dynamic.max.chunks.tolerable", pieces)
            .set("distcp.copy.buffer.size", Bytes::mib(1).0),
        reads: Some(Reads::of(blocks, Emits::Little)),
        files: Files::new(),
    }
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub enum Generated {
    /// Lines of random words, for wordcount and grep
    Text,
    /// SequenceFiles of random keys and values, for sort
    Records,
    /// TeraGen's rows of 100 bytes, for terasort
    Tera,
}

/// Writes `size` in `files`, or else one for each map slot, with one replica on the writer's host.
pub fn generate(
    kind: Generated,
    plan: &Plan,
    (size, files): (Bytes, Option<u32>),
    block: Bytes,
    output: &Location,
) -> Step {
    // The generators count keys and values only. These are the mean shares of a file that those
    // make up, given their default record sizes and each format's separators and headers.
    let (class, payload_share, options) = match kind {
        Generated::Text => {
            let format = "org.apache.hadoop.mapreduce.lib.output.TextOutputFormat";
            ("RandomTextWriter", 0.9969, vec!["-outFormat".into(), format.into()])
        }
        Generated::Records => ("RandomWriter", 0.9982, Vec::new()),
        Generated::Tera => ("terasort.TeraGen", 1.0, vec![size.0.div_ceil(100).to_string()]),
    };
    let maps = files.unwrap_or(plan.total_map_slots());
    let per_map = (((size / maps).0 as f64 * payload_share) as u64).max(1);
    let key = |name| format!("mapreduce.{}.{name}", class.to_lowercase());
    Step {
        name: "generate",
        jar: Jar::Examples,
        class: Some(format!("org.apache.hadoop.examples.{class}")),
        arguments: options.into_iter().chain([output.uri()]).collect(),
        settings: Settings::default()
            .set(&key("bytespermap"), per_map)
            .set(&key("totalbytes"), per_map * u64::from(maps))
            .set("mapreduce.job.maps", maps)
            .set("dfs.blocksize", block.0)
            .set("dfs.replication", 1),
        reads: None,
        files: Files::new(),
    }
}
