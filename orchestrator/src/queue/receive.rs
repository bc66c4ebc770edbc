//! The requests that bring something: a job, its files, or an input.

use std::{
    io::{self, Read},
    path::Path,
    time::Duration,
};

use anyhow::{Context, Result};
use axum::{
    Extension, Json,
    body::{Body, Bytes as Chunk},
    extract::{
        Multipart, Query, State,
        multipart::{Field, MultipartError},
    },
    http::StatusCode,
};
use futures::StreamExt;
use morpho_testbed::Bytes;
use serde::de::DeserializeOwned;
use tokio::{io::AsyncWriteExt, time::timeout};
use tokio_util::io::{StreamReader, SyncIoBridge};

use super::{
    access::Caller,
    admit,
    api::{Answer, Shared, view},
    spool::{BLOCK, Incoming},
    wire::{JobView, Upload},
};
use crate::{
    data::Written,
    error::{BadInput, refuse},
};

/// Of a job's description, which stays in the database.
pub const LARGEST_JSON: usize = 64 << 10;
/// An upload that stands still keeps its share of the spool from others.
const STALL: Duration = Duration::from_secs(120);

fn parse<T: DeserializeOwned>(json: &[u8]) -> Result<T> {
    Ok(serde_json::from_slice(json)
        .map_err(|error| BadInput(format!("reading the job's JSON: {error}")))?)
}

pub async fn enquire(
    State(server): Shared,
    Extension(caller): Extension<Caller>,
    json: Chunk,
) -> Answer<StatusCode> {
    admit::enquire(&server, caller, parse(&json)?).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub async fn submit(
    State(server): Shared,
    Extension(caller): Extension<Caller>,
    parts: Multipart,
) -> Answer<(StatusCode, Json<JobView>)> {
    let mut files = server.spool.receive()?;
    let submission = parse(&receive_parts(parts, &mut files).await?)?;
    let id = admit::accept(&server, caller, submission, files).await?;
    Ok((StatusCode::CREATED, view(&server, caller, id)?))
}

/// Returns the part `job`.
async fn receive_parts(mut parts: Multipart, files: &mut Incoming) -> Result<Vec<u8>> {
    let mut json = Vec::new();
    while let Some(mut part) = in_time(parts.next_field()).await? {
        match part.name() {
            Some("file") => receive_file(part, files).await?,
            Some("job") => {
                while let Some(chunk) = in_time(part.chunk()).await? {
                    json.extend(chunk);
                    if json.len() > LARGEST_JSON {
                        refuse!(
                            "a job's arguments and settings may take {} together",
                            Bytes(LARGEST_JSON as u64)
                        );
                    }
                }
            }
            other => refuse!(
                "a submission has the parts `job` and `file`, and not {:?}",
                other.unwrap_or_default()
            ),
        }
    }
    Ok(json)
}

async fn receive_file(mut part: Field<'_>, files: &mut Incoming) -> Result<()> {
    let name = part.file_name().unwrap_or_default();
    if Path::new(name).file_name().is_none_or(|it| it != name) {
        refuse!("{name:?} is not the plain name of a file");
    }
    files.reserve(BLOCK)?;
    let created = tokio::fs::File::create_new(files.path().join(name)).await;
    let mut file =
        created.map_err(|error| BadInput(format!("cannot take the file {name:?}: {error}")))?;
    while let Some(chunk) = in_time(part.chunk()).await? {
        files.reserve(chunk.len() as u64)?;
        file.write_all(&chunk).await.context("writing the upload")?;
    }
    file.flush().await.and(file.sync_all().await).context("writing the upload")
}

async fn in_time<T>(read: impl Future<Output = Result<T, MultipartError>>) -> Result<T> {
    let read = timeout(STALL, read).await.context("the upload has stalled")?;
    Ok(read.map_err(|error| BadInput(format!("reading the submission: {}", error.body_text())))?)
}

pub async fn upload(
    State(server): Shared,
    Extension(caller): Extension<Caller>,
    Query(upload): Query<Upload>,
    body: Body,
) -> Answer<Json<Written>> {
    let chunks = futures::stream::unfold(body.into_data_stream(), async |mut chunks| {
        let chunk = match timeout(STALL, chunks.next()).await {
            Ok(chunk) => chunk?.map_err(io::Error::other),
            Err(stalled) => Err(stalled.into()),
        };
        Some((chunk, chunks))
    });
    let (mut archive, mut files) =
        (SyncIoBridge::new(StreamReader::new(Box::pin(chunks.fuse()))), server.spool.receive()?);
    let unpack = move || {
        files.unpack(&mut archive)?;
        // An archive that is cut off between two files looks whole, but its request does not.
        io::copy(&mut archive.take(Bytes::mib(1).0), &mut io::sink())
            .context("reading the upload")?;
        anyhow::Ok(files)
    };
    let files = tokio::task::spawn_blocking(unpack).await.context("unpacking the upload")??;
    Ok(Json(admit::put(server, caller, upload, files).await?))
}
