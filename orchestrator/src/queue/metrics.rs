//! The server's figures, in Prometheus's text format. No label holds a user's text.

use anyhow::Result;
use clap::ValueEnum;
use morpho_testbed::Bytes;

use super::{
    server::Server,
    store::{Ending, Entry},
    wire::State,
};
use crate::{distance::ByDistance, local};

/// Of the jobs that have succeeded since the server started.
#[derive(Clone, Default)]
pub struct Totals {
    jobs: u64,
    /// From submission to end.
    seconds: f64,
    guest_seconds: f64,
    input: ByDistance<Bytes>,
}

impl Totals {
    pub fn add(&mut self, entry: &Entry, ending: &Ending) {
        let Ending::Succeeded(trial) = ending else { return };
        let read = trial.input_bytes.unwrap_or_default();
        self.jobs += 1;
        self.seconds += local::now() - entry.submitted;
        self.guest_seconds += trial.guest_seconds.unwrap_or_default();
        self.input.host_local += read.host_local;
        self.input.rack_local += read.rack_local;
        self.input.cross_rack += read.cross_rack;
    }
}

pub fn text(server: &Server) -> Result<String> {
    let totals = server.live().totals.clone();
    let (store, mut text) = (server.store(), String::new());
    let mut family = |name: &str, kind: &str, help: &str, samples: &[(String, f64)]| {
        text += &format!("# HELP morpho_{name} {help}\n# TYPE morpho_{name} {kind}\n");
        text.extend(samples.iter().map(|(rest, value)| format!("morpho_{name}{rest} {value}\n")));
    };
    let only = |value: f64| [(String::new(), value)];

    let in_state =
        |state: &State| Ok((format!(r#"{{state="{state}"}}"#), store.count(*state, None)?.into()));
    let jobs = State::value_variants().iter().map(in_state).collect::<Result<Vec<_>>>()?;
    family("jobs", "gauge", "Jobs in each state.", &jobs);
    let age = store.oldest(State::Queued, 1)?.first().map_or(0.0, |it| local::now() - it.submitted);
    family(
        "oldest_queued_seconds",
        "gauge",
        "How long the oldest queued job has waited.",
        &only(age),
    );
    family(
        "spool_bytes",
        "gauge",
        "What uploads take on the server's disk.",
        &only(server.spool.used().0 as f64),
    );

    let seconds = [("_sum".into(), totals.seconds), ("_count".into(), totals.jobs as f64)];
    family("job_seconds", "summary", "From submission to success.", &seconds);
    family(
        "guest_seconds_total",
        "counter",
        "The lives of successful jobs' guests.",
        &only(totals.guest_seconds),
    );
    let ByDistance { host_local, rack_local, cross_rack } = totals.input;
    let read = [("host_local", host_local), ("rack_local", rack_local), ("cross_rack", cross_rack)]
        .map(|(distance, bytes)| (format!(r#"{{distance="{distance}"}}"#), bytes.0 as f64));
    family(
        "input_bytes_total",
        "counter",
        "Input that successful jobs read, as the DataNodes measured it.",
        &read,
    );
    Ok(text)
}
