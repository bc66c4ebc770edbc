//! Calls the server's API on its socket.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow};
use futures::{StreamExt, stream};
use morpho_testbed::Bytes;
use reqwest::{
    Body, Method, RequestBuilder, Response,
    multipart::{Form, Part},
};
use serde::de::DeserializeOwned;
use tokio_util::io::{ReaderStream, SyncIoBridge};
use walkdir::WalkDir;

use super::{
    spool::BLOCK,
    wire::{Enquiry, Failure, JobId, JobView, Listing, Selection, Submission, UPLOADED, Upload},
};
use crate::{
    data::Written,
    error::{BadInput, DoesNotFit, refuse},
    interrupt::or_stop,
    progress::Ticker,
};

/// The server may have to log in to the testbed first.
const DEADLINE: Duration = Duration::from_secs(300);
/// The server gives up on an upload that stalls, so this only has to outlast any real one.
const UPLOAD_DEADLINE: Duration = Duration::from_secs(48 * 3600);
/// How long one who follows a job waits for a server that is being restarted.
const PATIENCE: Duration = Duration::from_secs(120);

#[derive(Debug, thiserror::Error)]
#[error("no server answers on {0}")]
struct Silent(String);

pub struct Client {
    http: reqwest::Client,
    socket: PathBuf,
}

impl Client {
    pub fn new(socket: &Path) -> Result<Self> {
        Ok(Self {
            http: reqwest::Client::builder().unix_socket(socket).timeout(DEADLINE).build()?,
            socket: socket.into(),
        })
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("http://localhost/v1/{path}"))
    }

    async fn send(&self, request: RequestBuilder) -> Result<Response> {
        let response = or_stop(async { Ok(request.send().await) }).await?.map_err(|error| {
            let error = anyhow!(error);
            let advice = match error.root_cause().downcast_ref().map(io::Error::kind) {
                Some(io::ErrorKind::PermissionDenied) => "; ask to join the socket's group",
                Some(io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused) => {
                    "; start `morpho-orch serve`, or check --socket"
                }
                _ => "",
            };
            anyhow!("{}{advice}", error.root_cause())
                .context(Silent(self.socket.display().to_string()))
        })?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let text = response.text().await?;
        Err(match serde_json::from_str(&text) {
            Ok(Failure { error, exit_code: 2 }) => BadInput(error).into(),
            Ok(Failure { error, exit_code: 3 }) => DoesNotFit(error).into(),
            Ok(Failure { error, .. }) => anyhow!(error),
            Err(_) if status.is_client_error() => {
                BadInput(format!("the server answered {status}: {text}")).into()
            }
            Err(_) => anyhow!("the server answered {status}: {text}"),
        })
    }

    async fn json<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        self.send(request).await?.json().await.context("reading the server's answer")
    }

    pub async fn enquire(&self, enquiry: &Enquiry) -> Result<()> {
        self.send(self.request(Method::POST, "enquiries").json(enquiry)).await.map(drop)
    }

    /// `files` are those of its workload, in the same order.
    pub async fn submit(&self, job: &Submission, files: &[PathBuf]) -> Result<JobView> {
        let mut form = Form::new().text("job", serde_json::to_string(job)?);
        for (file, name) in files.iter().zip(job.workload.files()) {
            let part =
                Part::file(file).await.with_context(|| format!("reading {}", file.display()))?;
            form = form.part("file", part.file_name(name.display().to_string()));
        }
        self.json(self.request(Method::POST, "jobs").multipart(form)).await
    }

    /// `size` is as `upload_size` gives it.
    pub async fn upload(&self, (local, size): (&Path, Bytes), upload: &Upload) -> Result<Written> {
        let ((reader, writer), source) = (tokio::io::duplex(1 << 20), local.to_owned());
        let mut archive = tar::Builder::new(SyncIoBridge::new(writer));
        let pack = tokio::task::spawn_blocking(move || {
            archive.sparse(false);
            match source.is_dir() {
                true => archive.append_dir_all(UPLOADED, &source),
                false => archive.append_path_with_name(&source, UPLOADED),
            }
            .and_then(|()| archive.finish())
        });
        let (ticker, mut sent) = (Ticker::new("uploading"), Bytes::ZERO);
        let chunks = ReaderStream::with_capacity(reader, 1 << 18).inspect(move |chunk| {
            sent += Bytes(chunk.as_ref().map_or(0, |it| it.len() as u64));
            ticker.show(|| format!("{} of {size}", sent.min(size)));
        });
        // A failure ends the request, so that the server does not take a part for the whole.
        let packed = stream::once(async {
            let packed = pack.await?.map(|()| Default::default());
            packed.inspect(|_| tracing::info!("the server has the input, and lays it out in HDFS"))
        });
        let body = Body::wrap_stream(chunks.chain(packed));
        let request =
            self.request(Method::POST, "inputs").query(upload).timeout(UPLOAD_DEADLINE).body(body);
        self.json(request).await.with_context(|| format!("uploading {}", local.display()))
    }

    pub async fn list(&self, selection: &Selection) -> Result<Listing> {
        self.json(self.request(Method::GET, "jobs").query(selection)).await
    }

    pub async fn show(&self, id: JobId) -> Result<JobView> {
        self.json(self.request(Method::GET, &format!("jobs/{id}"))).await
    }

    pub async fn cancel(&self, id: JobId, any_owner: bool) -> Result<JobView> {
        self.json(
            self.request(Method::POST, &format!("jobs/{id}/cancel"))
                .query(&[("any_owner", any_owner)]),
        )
        .await
    }

    /// Writes what the log has beyond `from`, and moves that on.
    pub async fn copy_log(&self, id: JobId, from: &mut u64, out: &mut impl Write) -> Result<()> {
        loop {
            let request =
                self.request(Method::GET, &format!("jobs/{id}/log")).query(&[("from", *from)]);
            let part = self.send(request).await?.bytes().await?;
            if part.is_empty() {
                return Ok(());
            }
            out.write_all(&part)?;
            *from += part.len() as u64;
        }
    }

    /// Shows its log until it has ended. The job's own deadline bounds this once it runs.
    pub async fn follow(&self, id: JobId, with_log: bool) -> Result<JobView> {
        let (start, ticker) = (Instant::now(), Ticker::new(format!("job {id}")));
        let (mut heard, mut shown) = (start, 0);
        loop {
            let look = async {
                let job = self.show(id).await?;
                if with_log {
                    self.copy_log(id, &mut shown, &mut io::stderr()).await?;
                }
                anyhow::Ok(job)
            };
            match look.await {
                Ok(job) if job.state.is_final() => return Ok(job),
                Ok(job) => {
                    heard = Instant::now();
                    job.waiting.iter().for_each(|_| ticker.show(|| job.doing()));
                }
                Err(error) if error.is::<Silent>() && heard.elapsed() < PATIENCE => {
                    ticker.show(|| error.to_string())
                }
                Err(error) => return Err(error),
            }
            tokio::time::sleep(
                (start.elapsed() / 100).clamp(Duration::from_millis(100), Duration::from_secs(2)),
            )
            .await;
        }
    }
}

/// What a file or folder takes in the server's spool.
pub fn upload_size(local: &Path) -> Result<Bytes> {
    let mut size = Bytes::ZERO;
    for entry in WalkDir::new(local).follow_links(true) {
        let entry = entry.map_err(|error| BadInput(format!("cannot read the input: {error}")))?;
        let found = entry.metadata()?;
        if !found.is_file() && !found.is_dir() {
            refuse!(
                "{} is not a regular file; its size must be known to lay it out",
                entry.path().display()
            );
        }
        size += Bytes(if found.is_file() { found.len().max(BLOCK) } else { BLOCK });
    }
    Ok(size)
}
