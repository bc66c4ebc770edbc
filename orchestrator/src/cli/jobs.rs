//! `jobs`: lists the queue's jobs, and shows, follows or cancels one.

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::{Args, Subcommand};
use serde_json::json;

use super::{Output, compare};
use crate::{
    interrupt,
    queue::{
        client::Client,
        wire::{JobId, JobView, LONGEST_PAGE, Selection, State},
    },
    table::{row, table},
};

#[derive(Args)]
pub struct Socket {
    /// The server's socket
    #[arg(
        long = "socket",
        global = true,
        env = "MORPHO_SOCKET",
        value_name = "PATH",
        default_value = "/run/morpho-orch/queue.sock"
    )]
    pub path: PathBuf,
}

impl Socket {
    pub fn client(&self) -> Result<Client> {
        Client::new(&self.path)
    }
}

#[derive(Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    socket: Socket,
    /// List all jobs, not only the newest 100
    #[arg(long)]
    all: bool,
    /// List only the jobs in this state
    #[arg(long)]
    state: Option<State>,
}

#[derive(Subcommand)]
enum Action {
    /// Show a job's state, and its result or error
    Show { id: JobId },
    /// Show a job's progress until it has ended, and exit 0 only if it has succeeded
    Wait { id: JobId },
    /// Print what a job of yours has logged
    Logs { id: JobId },
    /// Take a job of yours from the queue, or end it and remove its guests
    Cancel {
        id: JobId,
        /// Cancel it even if it is someone else's. For root and the server's user
        #[arg(long)]
        any_owner: bool,
    },
}

pub async fn run(
    Arguments { action, socket, all, state }: Arguments,
    json: bool,
) -> Result<Output> {
    let client = socket.client()?;
    match action {
        None => list(&client, state, all, json).await,
        Some(Action::Show { id }) => describe(&client.show(id).await?),
        Some(Action::Wait { id }) => wait(&client, id).await,
        Some(Action::Logs { id }) => {
            let mut log = Vec::new();
            client.copy_log(id, &mut 0, &mut log).await?;
            let log = String::from_utf8_lossy(&log);
            Output::new(&json!({"id": id, "log": log}), log.into())
        }
        Some(Action::Cancel { id, any_owner }) => {
            client.cancel(id, any_owner).await?;
            let job = client.follow(id, false).await?;
            let output = describe(&job)?;
            Ok(if job.state == State::Cancelled {
                output
            } else {
                output.failing(&format!("job {id} had already ended as {}", job.state), 1)
            })
        }
    }
}

async fn list(client: &Client, state: Option<State>, all: bool, json: bool) -> Result<Output> {
    let page = |before| Selection { state, before, limit: all.then_some(LONGEST_PAGE) };
    let mut listing = client.list(&page(None)).await?;
    while let Some(oldest) = listing.jobs.last().filter(|_| all) {
        let older = client.list(&page(Some(oldest.id))).await?.jobs;
        if older.is_empty() {
            break;
        }
        listing.jobs.extend(older);
    }
    let rows = listing
        .jobs
        .iter()
        .map(|it| row![it.id, it.owner, it.state, it.name, it.output, it.doing()]);
    let text = match listing.jobs.is_empty() {
        _ if json => String::new(),
        true => "There are no such jobs.".into(),
        false => {
            table([row!["job", "owner", "state", "name", "output", "now"]].into_iter().chain(rows))
        }
    };
    Output::new(&listing, format!("{text}\nThe status page is at {}", listing.url))
}

fn describe(job: &JobView) -> Result<Output> {
    let JobView { id, name, owner, state, url, .. } = job;
    let details = match (&job.result, &job.error) {
        (Some(result), _) => compare::describe(std::slice::from_ref(result)),
        (_, Some(error)) => error.clone(),
        _ => job.doing(),
    };
    Output::new(job, format!("Job {id} ({name}) of {owner}: {state}\n{url}\n{details}"))
}

pub async fn wait(client: &Client, id: JobId) -> Result<Output> {
    let job = tokio::select! {
        biased;
        () = interrupt::requested() => bail!("job {id} goes on; `morpho-orch jobs cancel {id}` ends it"),
        job = client.follow(id, true) => job?,
    };
    let output = describe(&job)?;
    Ok(if job.state == State::Succeeded {
        output
    } else {
        output.failing(&format!("job {id} has ended as {}", job.state), 1)
    })
}
