//! `submit`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Args, value_parser};
use morpho_testbed::Bytes;

use super::{
    Output,
    job::JobArguments,
    jobs::{Socket, wait},
};
use crate::{
    error::refuse,
    hadoop::workload::Workload,
    job,
    plan::options::ClusterOptions,
    queue::{
        client::upload_size,
        wire::{Enquiry, Submission, Upload},
    },
};

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    job: JobArguments,
    #[command(flatten)]
    socket: Socket,
    /// What lists call the job [default: its kind]
    #[arg(long, global = true, value_name = "TEXT", allow_hyphen_values = true)]
    name: Option<String>,
    /// Show its progress until it has ended, and then its result
    #[arg(long, global = true)]
    wait: bool,
    /// First put this local file or folder at --input, laid out for --workers
    #[arg(long, global = true, value_name = "LOCAL")]
    upload: Option<PathBuf>,
    /// The size of the upload's blocks [default: 128MiB]
    #[arg(long, global = true, value_name = "SIZE")]
    block_size: Option<Bytes>,
    /// Replicas of the upload's blocks [default: 3, or as many as there are hosts to take them]
    #[arg(long, global = true, value_name = "N", value_parser = value_parser!(u16).range(1..))]
    replication: Option<u16>,
    #[command(flatten)]
    cluster: ClusterOptions,
}

pub async fn run(arguments: Arguments) -> Result<Output> {
    let Arguments { job: given, socket, name, upload, block_size, replication, cluster, .. } =
        arguments;
    let (client, input, output) = (
        socket.client()?,
        given.input.as_ref().map(ToString::to_string),
        given.output()?.to_string(),
    );
    let layout = match (&upload, &input) {
        (Some(_), Some(path)) => {
            Some(Upload { path: path.clone(), workers: cluster.workers, block_size, replication })
        }
        (Some(_), None) => {
            refuse!("--upload needs --input PATH, the new path in HDFS to put it at")
        }
        (None, _) if block_size.is_some() || replication.is_some() => {
            refuse!("--block-size and --replication are for --upload")
        }
        (None, _) => None,
    };
    let timeout_seconds = Some(given.deadline.get().as_secs_f64());
    let (mut workload, reducers, settings) = given.into_workload()?;
    let (file_bytes, files) = (job::validate_files(&workload)?, workload.files().to_vec());
    let is_jar = matches!(workload, Workload::Jar { .. });
    workload.move_files(|file| {
        if is_jar { "job.jar".into() } else { file.file_name().unwrap_or_default().into() }
    });

    let job =
        Submission { name, workload, input, output, reducers, settings, cluster, timeout_seconds };
    let enquiry =
        Enquiry { job, file_bytes, input_bytes: upload.as_deref().map(upload_size).transpose()? };
    if upload.is_some() || !files.is_empty() {
        client.enquire(&enquiry).await?;
    }
    if let (Some(local), Some(size), Some(layout)) = (&upload, enquiry.input_bytes, &layout) {
        let written = client.upload((local, size), layout).await?;
        tracing::info!(
            "put {} at {}, on {}",
            written.bytes,
            written.path,
            written.hosts.join(", ")
        );
    }
    let job = match (client.submit(&enquiry.job, &files).await, layout) {
        (failed @ Err(_), Some(Upload { path, .. })) => failed.with_context(|| {
            format!("the input is at {path} now, so leave out --upload when you submit again")
        })?,
        (submitted, _) => submitted?,
    };
    let text = format!("Job {} is queued. Its status is at {}", job.id, job.url);
    if !arguments.wait {
        return Output::new(&job, text);
    }
    tracing::info!("{text}");
    wait(&client, job.id).await
}
