//! Reads a job's history file: when each task attempt ran, and where.

use std::{borrow::Cow, collections::HashMap};

use anyhow::{Context, Result};
use serde::Deserialize;

#[derive(Debug, Default, PartialEq)]
pub struct History {
    /// Those that succeeded.
    pub attempts: Vec<Attempt>,
    /// Attempts that failed or were killed, and application masters after a job's first.
    pub retries: Vec<String>,
}

#[derive(Debug, Default, PartialEq)]
pub struct Attempt {
    pub is_map: bool,
    /// The guest's host name.
    pub guest: String,
    /// Seconds since 1970.
    pub start: f64,
    pub end: f64,
    /// When a reducer had fetched its input, and when it had merged it.
    pub copied: f64,
    pub sorted: f64,
    pub hdfs_bytes_read: u64,
    pub hdfs_bytes_written: u64,
    /// What a map left for the reducers, or a reducer fetched.
    pub shuffled_bytes: u64,
    /// Without its JVM's start.
    pub cpu_seconds: Option<f64>,
}

impl History {
    /// The maps and the reducers of the first job. Grep runs a second on the first one's output.
    pub fn first_job(&self) -> (Vec<&Attempt>, Vec<&Attempt>) {
        let all = || self.attempts.iter();
        let first_reduce_end =
            all().filter(|it| !it.is_map).map(|it| it.end).fold(f64::MAX, f64::min);
        let next_job = all().filter(|it| it.is_map && it.start > first_reduce_end);
        let next_job = next_job.map(|it| it.start).fold(f64::MAX, f64::min);
        all().filter(|it| it.start < next_job).partition(|it| it.is_map)
    }
}

#[derive(Deserialize)]
struct Line<'a> {
    #[serde(rename = "type")]
    kind: String,
    /// By the name of its class.
    #[serde(borrow)]
    event: HashMap<String, Event<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Event<'a> {
    attempt_id: String,
    application_attempt_id: String,
    start_time: f64,
    shuffle_finish_time: f64,
    sort_finish_time: f64,
    finish_time: f64,
    hostname: String,
    #[serde(borrow)]
    counters: Option<Counters<'a>>,
}

/// A failed attempt's are wrapped differently, and read as none.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Counters<'a> {
    #[serde(borrow)]
    groups: Vec<Group<'a>>,
}

#[derive(Deserialize)]
struct Group<'a> {
    #[serde(borrow)]
    counts: Vec<Count<'a>>,
}

#[derive(Deserialize)]
struct Count<'a> {
    #[serde(borrow)]
    name: Cow<'a, str>,
    value: i64,
}

impl Event<'_> {
    fn counter(&self, name: &str) -> Option<u64> {
        let mut counts = self.counters.as_ref()?.groups.iter().flat_map(|group| &group.counts);
        counts.find(|count| count.name == name)?.value.try_into().ok()
    }
}

/// `text` is any number of histories in JSON form, one after the other.
pub fn read(text: &str) -> Result<History> {
    let (mut history, mut starts) = (History::default(), HashMap::new());
    // The events that matter are a small part of the text, and the others are not parsed.
    let wanted = ["MAP_ATTEMPT_", "REDUCE_ATTEMPT_", "AM_STARTED"];
    let kind_of = |line: &str| {
        line.strip_prefix(r#"{"type":""#)
            .is_some_and(|it| wanted.iter().any(|kind| it.starts_with(kind)))
    };
    for line in text.lines().map(str::trim_start).filter(|line| kind_of(line)) {
        let Line { kind, event } = serde_json::from_str(line).context("reading a job's history")?;
        let event = event.into_values().next().unwrap_or_default();
        match kind.rsplit('_').next() {
            _ if kind == "AM_STARTED" => {
                let id = event.application_attempt_id;
                history.retries.extend((!id.ends_with("_000001")).then_some(id));
            }
            Some("STARTED") => drop(starts.insert(event.attempt_id, event.start_time)),
            Some("FINISHED") => history.attempts.push(Attempt {
                is_map: kind.starts_with("MAP"),
                start: starts
                    .get(&event.attempt_id)
                    .context("an attempt ended that never started")?
                    / 1000.0,
                end: event.finish_time / 1000.0,
                copied: event.shuffle_finish_time / 1000.0,
                sorted: event.sort_finish_time / 1000.0,
                hdfs_bytes_read: event.counter("HDFS_BYTES_READ").unwrap_or(0),
                hdfs_bytes_written: event.counter("HDFS_BYTES_WRITTEN").unwrap_or(0),
                shuffled_bytes: (event.counter("MAP_OUTPUT_MATERIALIZED_BYTES"))
                    .or_else(|| event.counter("REDUCE_SHUFFLE_BYTES"))
                    .unwrap_or(0),
                cpu_seconds: event.counter("CPU_MILLISECONDS").map(|it| it as f64 / 1000.0),
                guest: event.hostname,
            }),
            _ => history.retries.push(event.attempt_id),
        }
    }
    Ok(history)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn attempts_are_timed_and_retries_noticed() {
        let text = r#"Avro-Json
{"type":"record","name":"Event"}
{"type":"AM_STARTED","event":{"c":{"applicationAttemptId":"appattempt_1_0001_000001"}}}
 {"type":"MAP_ATTEMPT_STARTED","event":{"c":{"attemptId":"m_0_0","startTime":1000}}}
{"type":"MAP_ATTEMPT_FAILED","event":{"c":{"attemptId":"m_0_0","finishTime":1500,"counters":null}}}
{"type":"MAP_ATTEMPT_STARTED","event":{"c":{"attemptId":"m_0_1","startTime":2000}}}
{"type":"MAP_ATTEMPT_FINISHED","event":{"c":{"attemptId":"m_0_1","finishTime":4500,"hostname":"w","counters":{"groups":[{"counts":[{"name":"HDFS_BYTES_READ","value":7}]}]}}}}"#;
        let attempt = Attempt {
            is_map: true,
            guest: "w".into(),
            start: 2.0,
            end: 4.5,
            hdfs_bytes_read: 7,
            ..Attempt::default()
        };
        assert_eq!(
            read(text).unwrap(),
            History { attempts: vec![attempt], retries: vec!["m_0_0".into()] }
        );
    }
}
