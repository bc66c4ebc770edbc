//! `serve`.

use std::{path::PathBuf, time::Duration};

use anyhow::Result;
use clap::{Args, value_parser};
use morpho_testbed::Bytes;

use super::{Global, Output, job::time, jobs::Socket};
use crate::{
    queue::server::{self, Options},
    schedule::Rules,
};

#[derive(Args)]
pub struct Arguments {
    /// The folder for the queue's database, uploads and logs
    #[arg(long, value_name = "DIR")]
    state: PathBuf,
    #[command(flatten)]
    socket: Socket,
    /// The status page's port on loopback [default: the last one, or else any that is free]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// What uploads may take together, on this machine's disk
    #[arg(long, value_name = "SIZE", default_value = "32GiB")]
    spool: Bytes,
    /// How many jobs may be queued
    #[arg(long, value_name = "N", default_value_t = 100_000)]
    most_queued: u32,
    /// How many of those may be one user's
    #[arg(long, value_name = "N", default_value_t = 20_000)]
    most_queued_each: u32,
    /// How many jobs may run at once. Each has a process here, and ssh connections to the hosts
    #[arg(long, value_name = "N", default_value_t = 32, value_parser = value_parser!(u32).range(1..))]
    most_running: u32,
    /// How many later jobs may start before one that waits for room
    #[arg(long, value_name = "N", default_value_t = Rules::default().passes)]
    passes: u32,
    /// The longest that a job waits for the hosts that hold its data [default: 2m]
    #[arg(long, value_name = "TIME", value_parser = time)]
    data_wait: Option<Duration>,
}

pub async fn run(global: &Global, arguments: Arguments) -> Result<Output> {
    let Arguments {
        state,
        socket,
        port,
        spool,
        most_queued,
        most_queued_each,
        most_running,
        passes,
        data_wait,
    } = arguments;
    let data_wait_seconds =
        data_wait.map_or(Rules::default().data_wait_seconds, |it| it.as_secs_f64());
    let rules = Rules { passes, data_wait_seconds };
    let options = Options {
        state,
        socket: socket.path,
        port,
        spool,
        most_queued,
        most_queued_each,
        most_running,
        rules,
    };
    server::serve(&global.hosts()?, options).await?;
    Output::new(&serde_json::json!({"stopped": true}), "The server has stopped.".into())
}
