//! Where the blocks of a dataset lie.

pub mod fsck;
mod fsck_line;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, net::Ipv4Addr};

use morpho_testbed::Bytes;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::{
    error::BadInput,
    names::{HdfsPath, is_hidden},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BlockMap {
    /// The file or folder that was asked about.
    pub root: HdfsPath,
    pub files: Vec<File>,
    pub folders: Vec<HdfsPath>,
    /// The DataNodes that Algorithm 1 chose for this dataset. Empty if that is not recorded.
    pub chosen: Vec<Ipv4Addr>,
    /// What the map leaves out or cannot be sure of.
    pub doubts: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct File {
    pub path: HdfsPath,
    /// Erasure-coded: each block is cut into pieces on many DataNodes.
    pub striped: bool,
    /// Still being written. Its unfinished block is left out.
    pub open: bool,
    pub blocks: Vec<Block>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Block {
    pub id: BlockId,
    pub size: Bytes,
    /// The DataNodes with a live, whole replica, in order.
    pub replicas: SmallVec<Ipv4Addr, 4>,
    /// It may be so without any of those: if it is striped, or on a DataNode that is retiring.
    pub readable: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct BlockId(pub i64);

#[derive(Debug, Default, PartialEq, Serialize)]
pub struct Summary {
    pub files: usize,
    pub blocks: usize,
    pub bytes: Bytes,
    pub unreadable_blocks: usize,
    pub striped_bytes: Bytes,
    pub datanodes: BTreeMap<Ipv4Addr, Bytes>,
}

impl Summary {
    pub fn of<'a>(files: impl IntoIterator<Item = &'a File>) -> Self {
        let (mut summary, mut datanodes) = (Self::default(), FxHashMap::<_, Bytes>::default());
        for file in files {
            summary.files += 1;
            summary.blocks += file.blocks.len();
            summary.bytes += file.size();
            summary.striped_bytes += if file.striped { file.size() } else { Bytes::ZERO };
            for block in &file.blocks {
                summary.unreadable_blocks += usize::from(!block.readable);
                block
                    .replicas
                    .iter()
                    .for_each(|it| *datanodes.entry(*it).or_default() += block.size);
            }
        }
        Self { datanodes: datanodes.into_iter().collect(), ..summary }
    }
}

impl File {
    pub fn size(&self) -> Bytes {
        self.blocks.iter().map(|block| block.size).sum()
    }

    /// Whether the map of the block before reads the one at this position too, as Hadoop has it
    /// do with a last block that adds at most a tenth.
    pub fn is_tail(&self, at: usize) -> bool {
        at > 0 && self.blocks[at].size * 10 <= self.blocks[0].size
    }
}

impl BlockMap {
    pub fn blocks(&self) -> impl Iterator<Item = &Block> {
        self.files.iter().flat_map(|file| &file.blocks)
    }

    pub fn size(&self) -> Bytes {
        self.files.iter().map(File::size).sum()
    }

    pub fn largest_block(&self) -> Bytes {
        self.blocks().map(|block| block.size).max().unwrap_or_default()
    }

    /// Keeps what a job would read.
    pub fn visible(mut self) -> Self {
        let root = &self.root;
        self.files
            .retain(|file| !file.path.below(root).unwrap_or_default().split('/').any(is_hidden));
        self
    }

    /// Names the files that have a missing or corrupt block.
    pub fn check_readable(&self) -> Result<(), BadInput> {
        const MOST_NAMED: usize = 20;
        let damaged: Vec<_> =
            self.files.iter().filter(|file| file.blocks.iter().any(|it| !it.readable)).collect();
        if damaged.is_empty() {
            return Ok(());
        }
        let mut names: Vec<_> =
            damaged.iter().take(MOST_NAMED).map(|file| file.path.to_string()).collect();
        if damaged.len() > MOST_NAMED {
            names.push(format!("and {} more", damaged.len() - MOST_NAMED));
        }
        Err(BadInput(format!(
            "these files have missing or corrupt blocks; bring their DataNodes back, or replace them:\n  {}",
            names.join("\n  ")
        )))
    }
}
