//! A rough price for reading from other hosts, to weigh against waiting or starting more guests.

use morpho_testbed::{Bytes, Rate, Testbed};

use crate::distance::ByDistance;

/// Of a link whose speed the testbed file does not give: 1 Gbit/s, as in the paper.
const USUAL_BYTES_PER_SECOND: f64 = 125e6;

/// The least time in which the reads that are not host-local pass the workers' links and a rack's.
pub fn seconds(testbed: &Testbed, input: Bytes, reads: ByDistance<f64>, workers: usize) -> f64 {
    let to_workers = (reads.rack_local + reads.cross_rack) / (host_link(testbed) * workers as f64);
    let across =
        testbed.network.rack_link.map_or(0.0, |it| reads.cross_rack / it.bytes_per_second());
    input.0 as f64 * to_workers.max(across)
}

/// In bytes a second.
pub fn host_link(testbed: &Testbed) -> f64 {
    testbed.network.host_link.map_or(USUAL_BYTES_PER_SECOND, Rate::bytes_per_second)
}
