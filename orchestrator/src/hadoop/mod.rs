//! Hadoop's settings for each role, the commands that run jobs, and readers for its logs.

pub mod client_log;
pub mod clienttrace;
pub mod guests;
pub mod history;
pub mod hosts;
pub mod needs;
pub mod settings;
pub mod step;
pub mod tuning;
pub mod workload;

/// Files for a configuration folder: relative paths and their text.
pub type Files = Vec<(String, String)>;
