//! The paper's Algorithm 1: which hosts get a new dataset's first replicas.

use std::cmp::Reverse;

use morpho_testbed::{Bytes, Host};

use crate::error::DoesNotFit;

/// A host with a live DataNode.
#[derive(Clone, Copy)]
pub struct Store<'a> {
    pub host: &'a Host,
    pub free: Bytes,
}

#[derive(Clone, Copy)]
pub struct Dataset {
    pub size: Bytes,
    pub block_size: Bytes,
    pub replication: u16,
    /// Whether all replicas go to the chosen hosts, and not only the first.
    pub confine: bool,
    /// How many workers are expected to read it.
    pub workers: Option<u32>,
}

/// A testbed that needs more than this for one dataset counts as full.
const MOST_RACKS: usize = 3;
/// With fewer blocks than this, a worker spends more time starting than reading.
const BLOCKS_PER_WORKER: u64 = 4;

/// Takes the rack with the most free space, and as many of its hosts as there will be workers.
/// Fewer hosts are preferred to a second rack, which is added only for lack of space.
pub fn choose_hosts<'a>(stores: &[Store<'a>], data: &Dataset) -> Result<Vec<&'a Host>, DoesNotFit> {
    let blocks = data.size.0.div_ceil(data.block_size.0).max(1);
    let workers = data.workers.map_or(blocks.div_ceil(BLOCKS_PER_WORKER), u64::from);
    let free = |stores: &[Store]| stores.iter().map(|store| store.free).sum::<Bytes>();

    let mut stores = stores.to_vec();
    stores.sort_by_key(|store| &store.host.rack);
    let mut racks: Vec<_> = stores.chunk_by(|a, b| a.host.rack == b.host.rack).collect();
    racks.sort_by_key(|rack| Reverse(free(rack)));

    // HDFS sends the second replica to another rack, and keeps the third with the first.
    let at_home = if racks.len() > 1 && !data.confine {
        data.replication.div_ceil(2)
    } else {
        data.replication
    };
    // Confined, each replica of a block needs a chosen host of its own.
    let (fewest, on_chosen) =
        if data.confine { (data.replication.into(), data.replication.into()) } else { (1, 1) };
    for count in 1..=racks.len().min(MOST_RACKS) {
        let mut hosts = racks[..count].concat();
        hosts.sort_by_key(|store| Reverse(store.free));
        let holds_its_part =
            |taken: &usize| hosts[taken - 1].free >= data.size * on_chosen / *taken as u32;
        let wanted = hosts.len().min(workers as usize).max(fewest);
        let taken = (wanted..=hosts.len()).chain((fewest..wanted).rev()).find(holds_its_part);
        if let Some(taken) = taken
            && free(&hosts) >= data.size * at_home.into()
            && free(&stores) >= data.size * data.replication.into()
        {
            return Ok(hosts[..taken].iter().map(|store| store.host).collect());
        }
    }
    let by_rack: Vec<_> =
        racks.iter().map(|rack| format!("{} has {}", rack[0].host.rack, free(rack))).collect();
    Err(DoesNotFit(format!(
        "{} at replication {} does not fit in the HDFS's free space: {}",
        data.size,
        data.replication,
        by_rack.join(", ")
    )))
}

/// Consecutive blocks of one file that go to one host.
#[derive(Debug, PartialEq)]
pub struct Run {
    pub file: usize,
    pub offset: u64,
    pub length: u64,
    pub host: usize,
}

/// Cuts files into equal shares for `hosts` hosts, at block boundaries. An empty file gets one run.
///
/// A host's blocks are consecutive because a map task reads on into the next block to finish its
/// last record. That read is then local too.
pub fn deal_blocks(sizes: &[Bytes], block_size: Bytes, hosts: usize) -> Vec<Run> {
    let total = sizes.iter().map(|size| u128::from(size.0)).sum::<u128>().max(1);
    let (mut runs, mut dealt) = (Vec::<Run>::new(), 0);
    for (file, size) in sizes.iter().enumerate() {
        for offset in (0..size.0.max(1)).step_by(block_size.0 as usize) {
            let length = block_size.0.min(size.0 - offset);
            let middle = u128::from(dealt + length / 2);
            let host = ((middle * hosts as u128 / total) as usize).min(hosts - 1);
            match runs.last_mut() {
                Some(run) if (run.file, run.host) == (file, host) => run.length += length,
                _ => runs.push(Run { file, offset, length, host }),
            }
            dealt += length;
        }
    }
    runs
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples;

    /// The demo's four storage hosts: a1 and a2 in one rack, a3 and a4 in another.
    fn choose(free_gib: [u64; 4], size_gib: u64, workers: Option<u32>) -> Option<String> {
        let testbed = samples::demo();
        let stores: Vec<_> = (testbed.hosts[1..5].iter().zip(free_gib))
            .map(|(host, free)| Store { host, free: Bytes::gib(free) })
            .collect();
        let size = Bytes::gib(size_gib);
        let data =
            Dataset { size, block_size: Bytes::mib(256), replication: 1, confine: false, workers };
        let hosts = choose_hosts(&stores, &data).ok()?;
        Some(hosts.iter().map(|host| host.name.as_str()).collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn the_emptiest_rack_is_taken_even_with_too_few_hosts() {
        assert_eq!(choose([50, 10, 40, 30], 8, Some(4)).unwrap(), "a3 a4");
        assert_eq!(choose([50, 10, 30, 40], 8, Some(1)).unwrap(), "a4");
    }

    #[test]
    fn workers_are_estimated_from_the_size() {
        assert_eq!(choose([50, 50, 9, 9], 1, None).unwrap(), "a1");
        assert_eq!(choose([50, 50, 9, 9], 2, None).unwrap(), "a1 a2");
    }

    #[test]
    fn lack_of_space_adds_hosts_then_racks_then_refuses() {
        assert_eq!(choose([10, 10, 9, 9], 15, Some(1)).unwrap(), "a1 a2");
        assert_eq!(choose([10, 10, 9, 9], 24, Some(2)).unwrap(), "a1 a2 a3");
        assert_eq!(choose([10, 10, 9, 9], 39, Some(2)), None);
    }

    #[test]
    fn each_host_gets_consecutive_whole_blocks() {
        let run = |file, offset, length, host| Run { file, offset, length, host };
        assert_eq!(
            deal_blocks(&[Bytes(55), Bytes(0), Bytes(5)], Bytes(10), 2),
            [run(0, 0, 30, 0), run(0, 30, 25, 1), run(1, 0, 0, 1), run(2, 0, 5, 1)]
        );
    }
}
