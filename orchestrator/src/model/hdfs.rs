//! Formulas 1 and 2 of Liu et al.: a NameNode's memory, and the time that one client takes to read.

use serde::{Deserialize, Serialize};

use crate::{regression::Sums, trial::record::HdfsProbe};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct HdfsModel {
    /// M_α, M_file and M_block.
    pub base_bytes: f64,
    pub bytes_per_file: f64,
    pub bytes_per_block: f64,
    /// Asking the NameNode, asking a DataNode, and the transfer.
    pub seconds_per_file: f64,
    pub seconds_per_block: f64,
    pub seconds_per_byte: f64,
    /// That a heap was measured with.
    pub most_files: u32,
}

/// Priors so wide that they only keep the equations solvable.
const ANYTHING: (f64, f64) = (0.0, 1e9);

fn costs(rows: impl Iterator<Item = ([f64; 3], f64, f64)>) -> Option<[f64; 3]> {
    let mut sums = Sums::believing([ANYTHING; 3]);
    rows.for_each(|(row, value, noise)| sums.add(&row.to_vec().into(), value, noise));
    sums.solve_for_costs()?.mean.as_slice().try_into().ok()
}

impl HdfsModel {
    /// Nothing unless there are enough measurements to tell files from blocks.
    pub fn fit(HdfsProbe { heaps, reads }: &HdfsProbe) -> Option<Self> {
        let most_files = heaps.iter().map(|it| it.files).max()?;
        if heaps.len() < 3 || reads.len() < 3 {
            return None;
        }
        let [base_bytes, bytes_per_file, bytes_per_block] = costs(
            heaps
                .iter()
                .map(|it| ([1.0, it.files.into(), it.blocks.into()], it.bytes.0 as f64, 1.0)),
        )?;
        let [seconds_per_file, seconds_per_block, seconds_per_byte] =
            costs(reads.iter().map(|it| {
                ([it.files.into(), it.blocks.into(), it.bytes.0 as f64], it.seconds, it.seconds)
            }))?;
        Some(Self {
            base_bytes,
            bytes_per_file,
            bytes_per_block,
            seconds_per_file,
            seconds_per_block,
            seconds_per_byte,
            most_files,
        })
    }

    pub fn heap_bytes(&self, files: f64, blocks: f64) -> f64 {
        self.base_bytes + self.bytes_per_file * files + self.bytes_per_block * blocks
    }

    pub fn read_seconds(&self, files: f64, blocks: f64, bytes: f64) -> f64 {
        self.seconds_per_file * files
            + self.seconds_per_block * blocks
            + self.seconds_per_byte * bytes
    }
}

#[cfg(test)]
mod tests {
    use morpho_testbed::Bytes;

    use super::*;
    use crate::trial::record::{Heap, Read};

    #[test]
    fn files_blocks_and_bytes_are_told_apart() {
        let heap = |(files, blocks): (u32, u32)| Heap {
            files,
            blocks,
            bytes: Bytes(30_000_000 + u64::from(150 * files + 200 * blocks)),
        };
        let read = |(files, blocks, bytes): (u32, u32, u64)| Read {
            files,
            blocks,
            bytes: Bytes(bytes),
            seconds: 0.001 * f64::from(files) + 0.002 * f64::from(blocks) + bytes as f64 / 1e8,
        };
        let mut probe = HdfsProbe {
            heaps: [(800, 460), (2000, 460), (4000, 2460)].map(heap).into(),
            reads: [(400, 0, 0), (400, 400, 400), (1, 1, 1 << 26)].map(read).into(),
        };
        let model = HdfsModel::fit(&probe).unwrap();
        assert!((model.heap_bytes(1e6, 3e6) / 780e6 - 1.0).abs() < 1e-6, "{model:?}");
        assert!((model.read_seconds(1e3, 2e3, 1e9) - 15.0).abs() < 1e-6, "{model:?}");
        probe.heaps.pop();
        assert!(HdfsModel::fit(&probe).is_none());
    }
}
