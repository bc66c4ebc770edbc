//! Progress, as lines on standard error, so that it reads the same in a terminal and in a log.

use std::{
    fmt,
    sync::{Mutex, OnceLock},
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};
use tracing::Level;
use tracing_subscriber::{
    filter::Targets,
    fmt::{format::Writer, time::FormatTime},
    prelude::*,
};

use crate::{hadoop::client_log::Progress, trial::Phase};

struct SinceStart(Instant);

impl FormatTime for SinceStart {
    fn format_time(&self, out: &mut Writer<'_>) -> fmt::Result {
        write!(out, "[{:5.1}s]", self.0.elapsed().as_secs_f64())
    }
}

pub fn start(level: Level) {
    let lines = (tracing_subscriber::fmt::layer().with_writer(std::io::stderr))
        .with_timer(SinceStart(Instant::now()))
        .with_level(false)
        .with_target(false)
        .log_internal_errors(false);
    let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
    tracing_subscriber::registry().with(lines).with(ours).init();
}

/// Reports a changing state without flooding: at most every two seconds, and only when it differs.
pub struct Ticker {
    what: String,
    shown: Mutex<(Instant, String)>,
}

impl Ticker {
    pub fn new(what: impl Into<String>) -> Self {
        Self { what: what.into(), shown: Mutex::new((Instant::now(), String::new())) }
    }

    pub fn show(&self, state: impl FnOnce() -> String) {
        let Ok(mut shown) = self.shown.lock() else { return };
        let quiet_for = shown.0.elapsed();
        if quiet_for < Duration::from_secs(2) {
            return;
        }
        let state = state();
        if state != shown.1 || quiet_for > Duration::from_secs(30) {
            tracing::info!("{}: {state}", self.what);
            *shown = (Instant::now(), state);
        }
    }
}

/// Announces, under `--verbose`, something that acts outside this process. `what` is the same
/// whatever it acts `on`, and the chaos tests kill a command at each that they hear.
pub fn step(what: &str, on: impl fmt::Display) {
    tracing::debug!("step: {what}: {on}");
}

/// How far a run has come, for a program that watches it.
#[derive(Serialize, Deserialize)]
pub enum Event {
    /// Its guests count against their hosts.
    Claimed,
    Began(Phase),
    Tasks(Progress),
}

static WATCHER: OnceLock<fn(Event)> = OnceLock::new();

/// A process has one run, and so one watcher.
pub fn watch(watcher: fn(Event)) {
    WATCHER.get_or_init(|| watcher);
}

pub fn tell(event: Event) {
    if let Some(watcher) = WATCHER.get() {
        watcher(event);
    }
}
