//! What became of one simulated job.

use serde::Serialize;

use crate::{counters::contention::Traffic, distance::ByDistance};

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Outcome {
    pub workload: String,
    pub workers: u32,
    pub arrival: f64,
    pub phases: Phases,
    /// Its guests' removal, for which nobody waits.
    pub down_seconds: f64,
    #[serde(rename = "bytes")]
    pub moved: Moved,
}

/// Seconds, from a job's arrival until its output is stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Phases {
    pub queue: f64,
    pub up: f64,
    pub load: f64,
    pub job: f64,
    pub store: f64,
}

/// Bytes, once for each hop. The kinds are those of a measured trial's `Traffic`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Moved {
    pub input: ByDistance<f64>,
    pub shuffle: ByDistance<f64>,
    pub output: ByDistance<f64>,
    pub copying: ByDistance<f64>,
    pub other: ByDistance<f64>,
}

impl Phases {
    pub fn parts(self) -> [f64; 5] {
        [self.queue, self.up, self.load, self.job, self.store]
    }
}

impl Outcome {
    pub fn seconds(&self) -> f64 {
        self.phases.parts().iter().sum()
    }

    pub fn cross_rack(&self) -> Traffic {
        let Moved { input, shuffle, output, copying, other } = self.moved;
        let [input, shuffle, output, copying, other] =
            [input, shuffle, output, copying, other].map(|it| it.cross_rack);
        Traffic { input, shuffle, output, copying, other }
    }

    pub fn cross_rack_bytes(&self) -> f64 {
        self.cross_rack().parts().iter().sum()
    }
}
