//! Runs a Hadoop client in the master guest, detached from our connection, and follows it.

use std::{
    fs,
    net::SocketAddrV4,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow};
use tokio::io::{AsyncBufRead, AsyncBufReadExt};

use super::Cluster;
use crate::{
    archive::{Archive, PROGRAM, PUBLIC},
    hadoop::{
        client_log::ClientLog,
        guests,
        hosts::output_replication,
        step::{self, Jar, Step},
    },
    interrupt::or_stop,
    local,
    names::HdfsPath,
    plan::GuestRole,
    progress::{self, Event, Ticker},
    remote::{script::Script, ssh::Lost},
};

/// `client.sh` prints the log, then this with the exit status, then the client's standard output.
const ENDED: &str = "morpho-client-ended ";

/// How long we go on logging in again to a job that we have lost.
const PATIENCE: Duration = Duration::from_secs(30);
const CONNECT_SECONDS: f64 = 5.0;

/// The master guest's folder for the steps whose temporary files in HDFS are below `work`.
fn folder_for(work: &HdfsPath) -> String {
    format!("/scratch/jobs/{}", work.below(&HdfsPath::work_root()).expect("it is a work folder"))
}

impl Cluster<'_> {
    /// Returns the applications that the step ran. Its temporary files in HDFS go below `work`. A
    /// step of this name that was begun there before is not run again, but followed to its end.
    ///
    /// A step that fails, or is interrupted, is stopped. The cluster's logs are then saved.
    pub async fn run_step(
        &self,
        work: &HdfsPath,
        step: &Step,
        deadline: Duration,
    ) -> Result<Vec<String>> {
        let folder = format!("{}/{}", folder_for(work), step.name);
        let settings = guests::job_settings(&self.plan, work, step);
        let mut files = Archive::new();
        files.add_folder(
            "conf",
            guests::configuration(&self.hosts.testbed, &self.plan, GuestRole::Master, &settings),
        );
        files.add_folder("conf", step.files.clone());
        let read =
            |file: &Path| fs::read(file).with_context(|| format!("reading {}", file.display()));
        let jar = match &step.jar {
            Jar::None => "",
            Jar::Examples => "/opt/hadoop/examples.jar",
            Jar::Tests => "/opt/hadoop/tests.jar",
            Jar::Streaming(shipped) => {
                for file in shipped {
                    files.add(&step::shipped_as(file), PROGRAM, read(file)?);
                }
                ""
            }
            Jar::Local(file) => {
                files.add("job.jar", PUBLIC, read(file)?);
                &format!("{folder}/job.jar")
            }
        };
        files.add("client.log", PUBLIC, "");
        let (files, start) = (files.finish(), Instant::now());
        let follow_once = async |log: &mut ClientLog| {
            let script = Script::as_hadoop("running Hadoop's client", include_str!("client.sh"))
                .arg(&folder)
                .arg(output_replication(&self.hosts.testbed))
                .args([jar, step.class.as_deref().unwrap_or_default()])
                .args(&step.arguments)
                .within(deadline.saturating_sub(start.elapsed()));
            let follow = async |lines: &mut _| follow(lines, step, log).await;
            self.login(self.plan.master()).await?.stream(script, files.as_slice(), follow).await
        };
        let follow_to_the_end = async {
            let mut heard = Instant::now();
            loop {
                let mut log = ClientLog::default();
                let followed = follow_once(&mut log).await;
                if !log.applications.is_empty() {
                    heard = Instant::now();
                }
                match followed {
                    Err(error) if error.is::<Lost>() && heard.elapsed() < PATIENCE => {
                        tokio::time::sleep(Duration::from_secs(1)).await;
                    }
                    followed => return followed.map(|succeeded| (succeeded, log)),
                }
            }
        };

        tracing::info!("{}: starting", step.name);
        let ran = async {
            tokio::select! {
                followed = follow_to_the_end => followed,
                failure = self.watch_job() => Err(failure),
            }
        };
        let failure = match or_stop(ran).await {
            Ok((true, log)) if !log.has_failed_job() => return Ok(log.applications),
            Ok((_, log)) => anyhow!("the {} step failed:\n{}", step.name, log.failure()),
            Err(error) if error.is::<Lost>() => return Err(error),
            Err(error) => {
                self.stop_steps(work).await.unwrap_or_else(|error| tracing::warn!("{error:#}"));
                error
            }
        };
        Err(self.keep_logs(work.name(), failure).await)
    }

    pub async fn stop_steps(&self, work: &HdfsPath) -> Result<()> {
        let stop = Script::as_hadoop("stopping the job", include_str!("client-stop.sh"));
        self.login(self.plan.master()).await?.run(stop.arg(folder_for(work))).await.map(drop)
    }

    /// Whether the master guest is sound, and has begun a step for `work`.
    pub async fn has_begun(&self, work: &HdfsPath) -> Result<bool> {
        let look =
            Script::as_hadoop("looking for the job", r#"find "$1" -name pid 2>/dev/null || true"#);
        Ok(self.has_master().await?
            && !self
                .login(self.plan.master())
                .await?
                .run(look.arg(folder_for(work)))
                .await?
                .is_empty())
    }

    /// Those of `daemons` that the master guest cannot connect to.
    pub async fn out_of_reach(&self, daemons: &[SocketAddrV4]) -> Result<Vec<SocketAddrV4>> {
        let connect = r#"seconds=$1; shift; printf '%s\n' "$@" | xargs -P 32 -I @ sh -c \
            'busybox nc -w "$0" "${1%:*}" "${1#*:}" -e true 2>/dev/null || echo "$1"' "$seconds" @"#;
        let script = Script::as_hadoop("reaching HDFS", connect)
            .arg((CONNECT_SECONDS * self.plan.slowdown()).ceil())
            .args(daemons);
        let silent = self.login(self.plan.master()).await?.run(script).await?;
        Ok(silent.lines().map(str::parse).collect::<Result<_, _>>()?)
    }

    async fn keep_logs(&self, id: &str, failure: anyhow::Error) -> anyhow::Error {
        let save = async {
            let folder = local::state_folder()?.join("logs").join(id);
            // After an interrupt there is no failure to look into.
            let saved = or_stop(async {
                let cluster = self.current().await;
                let guests: Vec<_> = cluster.plan.all_guests().cloned().collect();
                Ok(cluster.save_logs(&guests, &folder).await)
            })
            .await?;
            saved.unwrap_or_else(|error| tracing::warn!("some logs are missing: {error:#}"));
            anyhow::Ok(folder)
        };
        match save.await {
            Ok(folder) => {
                anyhow!("{failure:#}\nthe logs of all guests and tasks are in {}", folder.display())
            }
            Err(_) => failure,
        }
    }
}

/// Returns whether the client exited 0.
async fn follow(
    output: &mut (impl AsyncBufRead + Unpin),
    step: &Step,
    log: &mut ClientLog,
) -> Result<bool> {
    let ticker = Ticker::new(step.name);
    let (mut lines, mut succeeded) = (output.split(b'\n'), None);
    while let Some(line) = lines.next_segment().await? {
        let line = String::from_utf8_lossy(&line);
        if succeeded.is_some() {
            if matches!(step.jar, Jar::Local(_)) {
                tracing::info!("the jar printed: {line}");
            }
        } else if let Some(status) = line.strip_prefix(ENDED) {
            succeeded = Some(status == "0");
        } else {
            tracing::debug!("{line}");
            let before = log.progress;
            log.read(&line);
            if let Some(now) = log.progress.filter(|now| before != Some(*now)) {
                progress::tell(Event::Tasks(now));
            }
            log.progress.iter().for_each(|progress| ticker.show(|| progress.to_string()));
        }
    }
    Ok(succeeded == Some(true))
}
