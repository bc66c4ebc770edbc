//! The stages of a run. Each lasts from the end of the one before, so they add up.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    Up,
    Load,
    /// Until the job's first map starts.
    Start,
    /// These four last until the last task has done that. So `Copy` is only what mapping did not hide.
    Map,
    Copy,
    Sort,
    Reduce,
    /// Until the client has exited. It has Grep's second job in it.
    Finish,
    Store,
    Down,
}

impl Stage {
    pub const ALL: [Self; 10] = {
        use Stage::*;
        [Up, Load, Start, Map, Copy, Sort, Reduce, Finish, Store, Down]
    };
    /// Those of `run`'s `job` phase.
    pub const JOB: [Self; 6] =
        [Self::Start, Self::Map, Self::Copy, Self::Sort, Self::Reduce, Self::Finish];
}

/// Seconds, or another amount that adds up, for each stage.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Stages(pub [f64; Stage::ALL.len()]);

impl Stages {
    pub fn of(&self, stage: Stage) -> f64 {
        self.0[stage as usize]
    }

    pub fn job(&self) -> f64 {
        Stage::JOB.iter().map(|it| self.of(*it)).sum()
    }

    pub fn total(&self) -> f64 {
        self.0.iter().sum()
    }
}
