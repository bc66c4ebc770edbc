//! The commands on clusters that exist: `status`, `ssh`, `logs` and `down`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::{Global, Name, Output};
use crate::{
    cluster::{
        self, Cluster, Permissions,
        status::{ClusterStatus, Leftover},
    },
    error,
    remote::Hosts,
    table::{row, table},
    task,
};

pub async fn status(global: &Global) -> Result<Output> {
    let status = cluster::status::status(&global.hosts()?).await;
    let parts =
        status.clusters.iter().map(describe).chain(status.leftovers.iter().map(describe_leftover));
    let mut text = parts.collect::<Vec<_>>().join("\n\n");
    if text.is_empty() && status.errors.is_empty() {
        text = "There are no clusters.".into();
    }
    let output = Output::new(&status, text)?;
    Ok(if status.errors.is_empty() {
        output
    } else {
        output.failing(&status.errors.join("\nerror: "), 1)
    })
}

fn describe_leftover(Leftover { name, owner, command, holds_only_output }: &Leftover) -> String {
    let advice = match holds_only_output {
        true => format!("It has the only copy of an output; see `morpho-orch store --name {name}`"),
        false => {
            format!("The same command finishes it, and `morpho-orch down --name {name}` clears it")
        }
    };
    format!("Leftover {name}, from a `{command}` of {owner}'s that did not end. {advice}")
}

fn describe(cluster: &ClusterStatus) -> String {
    let ClusterStatus { name, owner, holds_only_output, vms } = cluster;
    let mut text = format!("Cluster {name}, owned by {owner}");
    if *holds_only_output {
        text +=
            &format!(", holds the only copy of an output; see `morpho-orch store --name {name}`");
    }
    if vms.is_empty() {
        return format!(
            "{text}, has only files left; `morpho-orch down --name {name}` removes them"
        );
    }
    let rows = vms.iter().map(|vm| {
        row![vm.name, vm.role, vm.host, vm.address, format!("{:?}", vm.state).to_lowercase()]
    });
    format!(
        "{text}\n{}",
        table([row!["guest", "role", "host", "address", "state"]].into_iter().chain(rows))
    )
}

#[derive(Args)]
pub struct SshArguments {
    #[command(flatten)]
    name: Name,
    /// master, w01 and so on, or a name from `status`
    #[arg(default_value = "master")]
    guest: String,
    /// A command for the guest's shell, as ssh takes it
    #[arg(last = true)]
    command: Vec<String>,
}

pub async fn ssh(global: &Global, arguments: SshArguments) -> Result<Output> {
    let hosts = global.hosts()?;
    let cluster = Cluster::find(&hosts, &arguments.name.resolve(global)?).await?;
    let status = cluster.shell(cluster.guest(&arguments.guest)?, &arguments.command).await?;
    Ok(Output::silent(status.code().map_or(1, |code| code as u8)))
}

#[derive(Args)]
pub struct LogsArguments {
    #[command(flatten)]
    name: Name,
    /// master, w01 and so on [default: master, or with --save all guests]
    guest: Option<String>,
    /// How much of each log to show
    #[arg(long, short = 'n', value_name = "N", default_value_t = 20)]
    lines: u32,
    /// Copy the whole logs, those of tasks too, into this folder
    #[arg(long, value_name = "DIR")]
    save: Option<PathBuf>,
}

pub async fn logs(global: &Global, arguments: LogsArguments) -> Result<Output> {
    let hosts = global.hosts()?;
    let cluster = Cluster::find(&hosts, &arguments.name.resolve(global)?).await?;
    let guests = match &arguments.guest {
        Some(name) => std::slice::from_ref(cluster.guest(name)?),
        None => &cluster.plan.vms,
    };
    if let Some(folder) = &arguments.save {
        cluster.save_logs(guests, folder).await?;
        return Output::new(
            &json!({"saved": folder}),
            format!("Saved the logs in {}.", folder.display()),
        );
    }
    let guest = &guests[0];
    let (console, logs) =
        (cluster.console(guest).await?, cluster.log_tails(guest, arguments.lines).await);
    let json = json!({"guest": guest.name, "console": console, "logs": logs.as_ref().ok()});
    let output = Output::new(
        &json,
        format!("==> console <==\n{console}\n{}", logs.as_deref().unwrap_or_default()),
    )?;
    Ok(match logs {
        Ok(_) => output,
        Err(error) => output.failing(&format!("{error:#}"), 1),
    })
}

#[derive(Args)]
pub struct DownArguments {
    #[command(flatten)]
    name: Name,
    /// Instead, clear all your leftovers that `status` shows
    #[arg(long, conflicts_with = "name")]
    leftovers: bool,
    /// Remove it even if it is someone else's
    #[arg(long)]
    any_owner: bool,
    /// Remove it even if it holds the only copy of a job's output
    #[arg(long)]
    discard_output: bool,
}

pub async fn down(
    global: &Global,
    DownArguments { name, leftovers, any_owner, discard_output }: DownArguments,
) -> Result<Output> {
    let (hosts, name) = (global.hosts()?, name.resolve(global)?);
    let may = Permissions { owner: &global.owner()?, any_owner, discard_output };
    if leftovers {
        return clear_leftovers(&hosts, &may).await;
    }
    let removed = cluster::down(&hosts, &name, &may).await?;
    let text = match removed.len() {
        0 => format!("No guest of {name} was up."),
        count => format!("Removed {name} and its {count} guests."),
    };
    Output::new(&json!({"name": name, "removed": removed}), text)
}

async fn clear_leftovers(hosts: &Hosts, may: &Permissions<'_>) -> Result<Output> {
    let mut cleared = Vec::new();
    for task in task::list(hosts).await? {
        if !task.is_live && may.covers(&task.record.owner) {
            cleared.push(cluster::down(hosts, &task.name, may).await.map(|_| task.name));
        }
    }
    let cleared = error::all(cleared)?;
    Output::new(&json!({"cleared": cleared}), format!("Cleared {} leftovers.", cleared.len()))
}
