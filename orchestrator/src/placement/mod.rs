//! Where data, guests and tasks go. Hosts are named by their position in the testbed file.

mod baselines;
pub mod data;
mod flow;
mod graph;
pub mod itinerary;
mod layout;
mod locality;
pub mod predict;
pub mod tasks;
#[cfg(test)]
mod tests;

pub use baselines::{Paper, RoundRobin};
pub use layout::{Layout, Nearness};
pub use locality::Locality;

pub type HostIndex = usize;

/// What a policy has to decide. The rooms add up to at least `workers`.
#[derive(Clone, Copy)]
pub struct Problem<'a> {
    pub layout: &'a Layout,
    /// How many workers each host can take.
    pub room: &'a [u32],
    /// How many guests already use each host's disk.
    pub residents: &'a [u32],
    pub workers: u32,
    pub seed: u64,
}

pub trait Placer {
    /// A host for each worker. The same problem gives the same answer.
    fn place(&self, problem: Problem) -> Vec<HostIndex>;
}
