//! Formulas 3 to 6 of Liu et al., with nothing added. Each speed is the one with which its formula
//! gives the time that tasks really spent in that phase, so they are as right as they can be made.

use serde::{Deserialize, Serialize};

use super::{observation::Observation, shape::Shape};
use crate::calibration::Speeds;

/// Bytes a second. One is absent if no trial spent time on it, and its phase then takes none.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Published {
    /// P_m.
    pub map: Option<f64>,
    /// S_cp_thread.
    pub copy_thread: Option<f64>,
    /// S_disk_write. Without it, the testbed's rate stands in.
    pub disk_write: Option<f64>,
    /// P_r.
    pub reduce: Option<f64>,
    /// S_r_rep.
    pub replicate: Option<f64>,
}

/// How often Hadoop's merge writes each byte of so many equal runs, `factor` at a time. Its first
/// pass takes only so many that all later ones are full.
pub fn merge_passes(runs: f64, factor: f64) -> f64 {
    if runs <= 1.0 {
        return 0.0;
    }
    let runs = runs.ceil();
    let shallow = (runs.log(factor) - 1e-9).floor();
    let surplus = runs - factor.powf(shallow);
    shallow + (surplus + (surplus / (factor - 1.0)).ceil()) / runs
}

/// One reducer's bytes.
struct Flows {
    input: f64,
    /// From its own rack, and from others.
    local: f64,
    remote: f64,
    /// Of formula 5, for all reducers of its server.
    merged: f64,
    output: f64,
}

impl Flows {
    fn of(shape: &Shape, ratios: &Speeds) -> Self {
        let input = shape.per_reducer(shape.bytes * ratios.map_output);
        let lambda = input * merge_passes(input / shape.shuffle_buffer, shape.merge_factor);
        Self {
            input,
            local: input / shape.racks,
            remote: input - input / shape.racks,
            merged: 2.0 * shape.reducers / shape.workers * lambda,
            output: input * ratios.reduce_output,
        }
    }
}

impl Published {
    pub fn fit(trials: &[&Observation], ratios: &Speeds) -> Self {
        let speed = |part: &dyn Fn(&Observation, Flows) -> (f64, f64)| {
            let parts = trials.iter().map(|it| part(it, Flows::of(&it.shape, ratios)));
            let (bytes, seconds) = parts
                .filter(|(bytes, _)| *bytes > 0.0)
                .fold((0.0, 0.0), |sum, it| (sum.0 + it.0, sum.1 + it.1));
            Some(bytes / seconds).filter(|it: &f64| it.is_normal())
        };
        let mean = |it: &Observation, seconds| it.shape.per_reducer(seconds);
        Self {
            map: speed(&|it, _| (it.shape.bytes, it.tasks.map)),
            copy_thread: speed(&|it, flows| {
                (flows.local.max(flows.remote) / it.shape.copy_threads, mean(it, it.tasks.copy))
            }),
            disk_write: speed(&|it, flows| (flows.merged, mean(it, it.tasks.sort))),
            reduce: speed(&|it, flows| (flows.input, mean(it, it.tasks.reduce))),
            replicate: speed(&|it, flows| (flows.output, mean(it, it.tasks.reduce))),
        }
    }

    /// T_m, T_c, T_s and T_r.
    pub fn seconds(&self, shape: &Shape, ratios: &Speeds) -> [f64; 4] {
        let (flows, known) =
            (Flows::of(shape, ratios), |it: Option<f64>| it.unwrap_or(f64::INFINITY));
        let concurrent = shape.reduce_slots / shape.workers;
        let local_link = shape.host_link / concurrent;
        let remote_link = shape.rack_link / concurrent / (shape.workers / shape.racks);
        let threads = shape.copy_threads * known(self.copy_thread);
        // The first replica is on the writer's host, and the second in another rack.
        let remote_replicas = (shape.written_replicas - 1.0).min(1.0);
        let local_replicas = shape.written_replicas - 1.0 - remote_replicas;
        let writing = known(self.replicate)
            .min(local_link / local_replicas)
            .min(remote_link / remote_replicas);
        [
            shape.bytes / shape.maps / known(self.map) * shape.map_waves(),
            (flows.local / threads.min(local_link)).max(flows.remote / threads.min(remote_link)),
            flows.merged / self.disk_write.unwrap_or(shape.disk_rate),
            (flows.input / known(self.reduce)).max(flows.output / writing),
        ]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As `Merger.MergeQueue` goes about it.
    fn merged_step_by_step(runs: usize, factor: usize) -> f64 {
        let (mut sizes, mut written) = (vec![1; runs], 0);
        let mut taken = (runs - 2) % (factor - 1) + 2;
        while sizes.len() > 1 {
            sizes.sort_unstable();
            let merged: usize = sizes.drain(..taken).sum();
            sizes.push(merged);
            (written, taken) = (written + merged, factor);
        }
        written as f64 / runs as f64
    }

    #[test]
    fn merge_passes_are_those_of_hadoops_merge() {
        for (runs, factor) in itertools::iproduct!(2..130, [2, 3, 5, 10, 64]) {
            let found = merge_passes(runs as f64, factor as f64);
            assert!((found - merged_step_by_step(runs, factor)).abs() < 1e-9, "{runs} by {factor}");
        }
        assert_eq!(merge_passes(0.9, 10.0), 0.0);
    }
}
