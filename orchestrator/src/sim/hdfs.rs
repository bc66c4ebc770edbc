//! What a NameNode decides by itself: where further replicas go, and which one a client reads.

use rand::seq::{IndexedRandom, IteratorRandom};
use rand_chacha::ChaCha8Rng;
use smallvec::SmallVec;

use crate::placement::HostIndex;

/// A DataNode, by its position in its HDFS.
pub type Node = usize;
pub type Replicas = SmallVec<Node, 3>;

/// A block, or what one map reads.
#[derive(Clone)]
pub struct Piece {
    pub bytes: f64,
    pub replicas: Replicas,
}

#[derive(Clone, Copy)]
pub struct Client {
    /// The DataNode that the NameNode takes for the client's own.
    pub node: Option<Node>,
    pub rack: usize,
}

/// The order in which a block's first three replicas are placed.
#[derive(Clone, Copy, PartialEq)]
pub enum Spread {
    /// All at once: the second in another rack, and the third beside the second.
    Written,
    /// Added to a lone replica: one more in its rack, and one in another.
    Raised,
}

pub struct Hdfs {
    /// Each node's.
    pub hosts: Vec<HostIndex>,
    racks: Vec<usize>,
    all: Vec<Node>,
    in_rack: Vec<Vec<Node>>,
}

impl Hdfs {
    pub fn new(hosts: Vec<HostIndex>, rack_of: &[usize]) -> Self {
        let racks: Vec<_> = hosts.iter().map(|host| rack_of[*host]).collect();
        let mut in_rack = vec![Vec::new(); racks.iter().max().map_or(0, |last| last + 1)];
        racks.iter().enumerate().for_each(|(node, rack)| in_rack[*rack].push(node));
        Self { all: (0..hosts.len()).collect(), hosts, racks, in_rack }
    }

    pub fn rack(&self, node: Node) -> usize {
        self.racks[node]
    }

    pub fn nearest(&self, client: Client, replicas: &[Node], random: &mut ChaCha8Rng) -> Node {
        let distance = |node: &Node| (Some(*node) != client.node, self.racks[*node] != client.rack);
        let least = replicas.iter().map(distance).min();
        let nearest = replicas.iter().filter(|node| Some(distance(node)) == least);
        *nearest.choose(random).expect("every block has a replica")
    }

    pub fn any_node(&self, random: &mut ChaCha8Rng) -> Node {
        *self.all.choose(random).expect("an HDFS has a DataNode")
    }

    /// Where a client's new block goes first.
    pub fn first(&self, client: Client, random: &mut ChaCha8Rng) -> Node {
        let in_rack = || self.in_rack.get(client.rack)?.choose(random).copied();
        client.node.or_else(in_rack).unwrap_or_else(|| self.any_node(random))
    }

    /// `count` replicas, or one on every node if there are fewer.
    pub fn place(
        &self,
        first: Node,
        count: u16,
        spread: Spread,
        random: &mut ChaCha8Rng,
    ) -> Replicas {
        let mut replicas = Replicas::from_iter([first]);
        while replicas.len() < usize::from(count) {
            let is_new = |node: &Node| !replicas.contains(node);
            let (home, last) = (self.racks[first], self.racks[replicas[replicas.len() - 1]]);
            let wanted = match (replicas.len(), spread) {
                (1, Spread::Raised) => draw(&self.in_rack[home], is_new, random),
                (1 | 2, _) if last == home => draw(&self.all, |it| self.racks[*it] != home, random),
                (2, _) => draw(&self.in_rack[last], is_new, random),
                _ => None,
            };
            let Some(next) = wanted.or_else(|| draw(&self.all, is_new, random)) else { break };
            replicas.push(next);
        }
        replicas
    }
}

/// Most of a pool is usually suitable, so a few guesses save going through it.
pub fn draw(pool: &[Node], suits: impl Fn(&Node) -> bool, random: &mut ChaCha8Rng) -> Option<Node> {
    let guessed = (0..8).filter_map(|_| pool.choose(random).copied()).find(&suits);
    guessed.or_else(|| pool.iter().copied().filter(suits).choose(random))
}

/// The sizes of a file's blocks.
pub fn blocks(bytes: f64, block_size: f64) -> impl Iterator<Item = f64> {
    (0..(bytes / block_size).ceil() as u64)
        .map(move |at| block_size.min(bytes - at as f64 * block_size))
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;
    use rand::SeedableRng;

    use super::*;

    #[test]
    fn replicas_follow_the_racks_and_never_share_a_node() {
        let hdfs = Hdfs::new((0..9).collect(), &[0, 0, 0, 1, 1, 1, 2, 2, 2]);
        let random = &mut ChaCha8Rng::seed_from_u64(1);
        for first in (0..9).cycle().take(90) {
            for (spread, together) in
                [(Spread::Raised, (true, false)), (Spread::Written, (false, true))]
            {
                let replicas = hdfs.place(first, 3, spread, random);
                let [a, b, c] = [0, 1, 2].map(|at| hdfs.rack(replicas[at]));
                assert_eq!((a == b, b == c), together);
                assert!(replicas.iter().all_unique());
            }
            assert_eq!(hdfs.place(first, 12, Spread::Written, random).iter().unique().count(), 9);
        }
    }
}
