//! morpho-orch runs Hadoop in short-lived guests, on the hosts that hold the data.
//! `docs/architecture.md` is the map of these modules.

mod advice;
mod archive;
mod bench;
mod blocks;
mod bundle;
mod calibration;
mod chart;
mod check;
mod cli;
mod cluster;
mod counters;
mod data;
mod distance;
mod error;
mod experiment;
mod finding;
mod hadoop;
mod host;
mod image;
mod interrupt;
mod job;
mod lab;
mod local;
mod measure;
mod model;
mod names;
mod placement;
mod plan;
mod progress;
mod queue;
#[cfg(test)]
mod readers;
mod regression;
mod remote;
mod report;
#[cfg(test)]
mod samples;
mod schedule;
mod setup;
mod sim;
mod stats;
mod study;
mod table;
mod task;
mod temporary;
mod trial;
mod tuner;
mod wait;
mod xml;

fn main() -> std::process::ExitCode {
    cli::main()
}
