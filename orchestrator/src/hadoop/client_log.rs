//! Follows a MapReduce client's log, line by line.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Enough of a stack trace to show the cause and the user's own frames.
const ERROR_LINES: usize = 12;

#[derive(Default)]
pub struct ClientLog {
    /// The `TIMESTAMP_NUMBER` that each submitted application shares with its tasks.
    pub applications: Vec<String>,
    pub progress: Option<Progress>,
    /// Why the first job that failed did so. Grep, for one, exits 0 after a failed job.
    failed_job: Vec<String>,
    failed_task: Vec<String>,
    /// What the client itself threw.
    exception: Vec<String>,
    continuing: Option<Part>,
}

/// In percent.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    pub map: u8,
    pub reduce: u8,
}

impl Progress {
    fn read(message: &str) -> Option<Self> {
        let (map, reduce) =
            message.strip_prefix("map ")?.strip_suffix('%')?.split_once("% reduce ")?;
        Some(Self { map: map.parse().ok()?, reduce: reduce.parse().ok()? })
    }
}

impl fmt::Display for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "map {}% reduce {}%", self.map, self.reduce)
    }
}

#[derive(Clone, Copy)]
enum Part {
    Job,
    Task,
    Exception,
}

impl ClientLog {
    pub fn read(&mut self, line: &str) {
        let is_log_entry = line.starts_with(|it: char| it.is_ascii_digit()) && line.contains(": ");
        if !is_log_entry {
            return self.add(self.continuing.unwrap_or(Part::Exception), line);
        }
        self.continuing = None;
        let message = line.split_once(": ").unwrap_or_default().1.trim();
        if let Some(id) = message.strip_prefix("Submitted application application_") {
            self.applications.push(id.into());
        } else if let Some(progress) = Progress::read(message) {
            self.progress = Some(progress);
        } else if message.starts_with("Task Id : ") && message.ends_with("FAILED") {
            self.failed_task.clear();
            self.add(Part::Task, message);
        } else if message.contains(" failed with state ") && !self.has_failed_job() {
            self.add(Part::Job, message);
        } else if line.contains(" ERROR ") {
            self.exception.clear();
            self.add(Part::Exception, message);
        } else if message.starts_with("Counters: ") {
            self.exception.clear();
        }
    }

    fn add(&mut self, part: Part, line: &str) {
        self.continuing = Some(part);
        let lines = match part {
            Part::Job => &mut self.failed_job,
            Part::Task => &mut self.failed_task,
            Part::Exception => &mut self.exception,
        };
        let wanted = lines.len() < ERROR_LINES || line.starts_with("Caused by");
        if wanted && !line.trim().is_empty() && lines.len() < 2 * ERROR_LINES {
            lines.push(line.into());
        }
    }

    pub fn has_failed_job(&self) -> bool {
        !self.failed_job.is_empty()
    }

    /// The best account of a failure that the log has.
    pub fn failure(&self) -> String {
        match self.has_failed_job() {
            true => [&self.failed_job[..], &self.failed_task[..]].concat().join("\n"),
            false => self.exception.join("\n"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> ClientLog {
        let mut log = ClientLog::default();
        text.lines().for_each(|line| log.read(line));
        log
    }

    #[test]
    fn a_failed_job_is_noticed_even_if_a_later_one_succeeds() {
        let log = read(
            "2027-01-02 08:00:00,000 INFO impl.YarnClientImpl: Submitted application application_17_0001
2027-01-02 08:00:01,000 INFO mapreduce.Job: Task Id : attempt_17_0001_m_000000_2, Status : FAILED
Error: java.io.IOException: bad record
\tat Mine.map(Mine.java:9)

2027-01-02 08:00:02,000 INFO mapreduce.Job: Job job_17_0001 failed with state FAILED due to: Task failed
2027-01-02 08:00:03,000 INFO impl.YarnClientImpl: Submitted application application_17_0002
2027-01-02 08:00:04,000 INFO mapreduce.Job:  map 100% reduce 100%
2027-01-02 08:00:05,000 INFO mapreduce.Job: Job job_17_0002 completed successfully",
        );
        assert_eq!(log.applications, ["17_0001", "17_0002"]);
        assert_eq!(log.progress, Some(Progress { map: 100, reduce: 100 }));
        assert!(log.has_failed_job());
        assert!(log.failure().ends_with("bad record\n\tat Mine.map(Mine.java:9)"));
    }

    #[test]
    fn a_client_that_never_submits_gives_its_own_error() {
        let log = read("Error: Could not find or load main class Nope");
        assert!(!log.has_failed_job());
        assert_eq!(log.failure(), "Error: Could not find or load main class Nope");
    }
}
