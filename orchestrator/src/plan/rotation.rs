//! What moving workers from data host to data host gains, and what it costs.

use morpho_testbed::Testbed;
use serde::{Deserialize, Serialize};

use super::network;
use crate::{
    distance::ByDistance,
    placement::{HostIndex, Layout, itinerary::itinerary},
};

/// From a worker's last task until its successor's first, on real hardware: a boot, a NodeManager's
/// start and a cold JVM. It is a round figure for advice, and nothing waits by it.
const HANDOVER_SECONDS: f64 = 5.0;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rotation {
    /// Those that get a worker later, in order.
    pub hosts: Vec<String>,
    /// The share of the input that is then read on its own host.
    pub host_local: f64,
    /// On the network.
    pub saves_seconds: f64,
    /// In hand-overs.
    pub costs_seconds: f64,
    pub pays: bool,
}

impl Rotation {
    /// `staying` is what these workers read if they stay. There is none if moving gains nothing.
    pub(super) fn of(
        testbed: &Testbed,
        layout: &Layout,
        (workers, room): (&[HostIndex], &[u32]),
        staying: ByDistance<f64>,
        slowdown: f64,
    ) -> Option<Self> {
        let itinerary = itinerary(layout, workers, |host| room[host] > 0);
        let host_local = 1.0 - itinerary.out_of_reach.0 as f64 / layout.size.0 as f64;
        if itinerary.hosts.is_empty() {
            return None;
        }
        let gained = (host_local - staying.host_local) / (1.0 - staying.host_local);
        let saves_seconds = gained * network::seconds(testbed, layout.size, staying, workers.len());
        let costs_seconds =
            itinerary.hosts.len().div_ceil(workers.len()) as f64 * HANDOVER_SECONDS * slowdown;
        let hosts = itinerary.hosts.iter().map(|at| testbed.hosts[*at].name.clone()).collect();
        Some(Self {
            hosts,
            host_local,
            saves_seconds,
            costs_seconds,
            pays: saves_seconds > costs_seconds,
        })
    }
}
