//! Groups of data, with an edge from each to every place that can read it.

use std::ops::Range;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

#[derive(Default)]
pub struct GraphBuilder {
    known: FxHashMap<SmallVec<u32, 4>, u32>,
    graph: Graph,
}

#[derive(Default)]
pub struct Graph {
    weights: Vec<u64>,
    /// A group's edges are consecutive, and end here.
    ends: Vec<u32>,
    pub place_of: Vec<u32>,
    pub edges_at: Vec<Vec<Link>>,
}

/// An edge, from its place's side. It repeats where its group's edges are, because on a large
/// input looking that up would be one more cache miss in every search's inner loop.
#[derive(Clone, Copy)]
pub struct Link {
    pub edge: u32,
    pub group: u32,
    first_sibling: u32,
    end_of_siblings: u32,
}

impl Link {
    pub fn siblings(self) -> Range<usize> {
        self.first_sibling as usize..self.end_of_siblings as usize
    }
}

impl GraphBuilder {
    /// Adds data that these places can read, and returns its group.
    pub fn add(&mut self, places: impl Iterator<Item = usize>, weight: u64) -> u32 {
        let mut places: SmallVec<u32, 4> = places.map(|place| place as u32).collect();
        places.sort_unstable();
        places.dedup();
        let graph = &mut self.graph;
        let group = *self.known.entry(places).or_insert_with_key(|places| {
            graph.place_of.extend(places);
            graph.ends.push(graph.place_of.len() as u32);
            graph.weights.push(0);
            graph.weights.len() as u32 - 1
        });
        graph.weights[group as usize] = graph.weights[group as usize].saturating_add(weight);
        group
    }

    pub fn build(self, places: usize) -> Graph {
        let mut graph = self.graph;
        drop(self.known);
        let mut degrees = vec![0; places];
        graph.place_of.iter().for_each(|place| degrees[*place as usize] += 1);
        graph.edges_at = degrees.into_iter().map(Vec::with_capacity).collect();
        for group in 0..graph.groups() {
            let Range { start, end } = graph.edges(group);
            for edge in start..end {
                let link = Link {
                    edge: edge as u32,
                    group: group as u32,
                    first_sibling: start as u32,
                    end_of_siblings: end as u32,
                };
                graph.edges_at[graph.place_of[edge] as usize].push(link);
            }
        }
        graph
    }
}

impl Graph {
    pub fn groups(&self) -> usize {
        self.weights.len()
    }

    pub fn edge_count(&self) -> usize {
        self.place_of.len()
    }

    pub fn weight(&self, group: usize) -> u64 {
        self.weights[group]
    }

    pub fn edges(&self, group: usize) -> Range<usize> {
        group.checked_sub(1).map_or(0, |before| self.ends[before] as usize)
            ..self.ends[group] as usize
    }

    pub fn places(&self, group: usize) -> impl Iterator<Item = usize> + Clone {
        self.place_of[self.edges(group)].iter().map(|place| *place as usize)
    }

    /// The weight that each place can read.
    pub fn reach(&self) -> Vec<u64> {
        let mut reach = vec![0_u64; self.edges_at.len()];
        for (group, weight) in self.weights.iter().enumerate() {
            self.places(group)
                .for_each(|place| reach[place] = reach[place].saturating_add(*weight));
        }
        reach
    }
}
