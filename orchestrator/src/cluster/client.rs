//! Runs a Hadoop client in the master guest, detached from our connection, and follows it.

use std::{fs, time::Duration};

use anyhow::{Context, Result, anyhow};
use tokio::io::{AsyncBufRead, AsyncBufReadExt};

use super::Cluster;
use crate::{
    archive::{Archive, PUBLIC},
    hadoop::{
        client_log::ClientLog,
        guests,
        step::{Jar, Step},
    },
    interrupt::or_stop,
    local,
    names::HdfsPath,
    plan::GuestRole,
    progress::Ticker,
    remote::script::Script,
};

/// `client.sh` prints the log, then this with the exit status, then the client's standard output.
const ENDED: &str = "morpho-client-ended ";

impl Cluster<'_> {
    /// Returns the applications that the step ran. Its temporary files in HDFS go below `work`.
    ///
    /// A step that fails, or is interrupted, is stopped. The cluster's logs are then saved.
    pub async fn run_step(
        &self,
        work: &HdfsPath,
        step: &Step,
        deadline: Duration,
    ) -> Result<Vec<String>> {
        let folder = format!("/scratch/jobs/{}/{}", work.name(), step.name);
        let master = or_stop(self.login(self.plan.master())).await?;
        let settings = guests::job_settings(&self.plan, work, step);
        let mut files = Archive::new();
        files.add_folder(
            "conf",
            guests::configuration(&self.hosts.testbed, &self.plan, GuestRole::Master, &settings),
        );
        files.add_folder("conf", step.files.clone());
        let jar = match &step.jar {
            Jar::None => "",
            Jar::Examples => "/opt/hadoop/examples.jar",
            Jar::Tests => "/opt/hadoop/tests.jar",
            Jar::Local(file) => {
                files.add(
                    "job.jar",
                    PUBLIC,
                    fs::read(file).with_context(|| format!("reading {}", file.display()))?,
                );
                &format!("{folder}/job.jar")
            }
        };
        let script = Script::new("running Hadoop's client", include_str!("client.sh"))
            .args([&folder, jar, step.class.as_deref().unwrap_or_default()])
            .args(&step.arguments)
            .within(deadline);

        tracing::info!("{}: starting", step.name);
        let mut log = ClientLog::default();
        let follow = async |lines: &mut _| follow(lines, step, &mut log).await;
        let ran = async {
            let files = files.finish();
            tokio::select! {
                succeeded = master.stream(script, files.as_slice(), follow) => succeeded,
                failure = self.watch_job() => Err(failure),
            }
        };
        let failure = match or_stop(ran).await {
            Ok(true) if !log.has_failed_job() => return Ok(log.applications),
            Ok(_) => anyhow!("the {} step failed:\n{}", step.name, log.failure()),
            Err(error) => {
                let stop =
                    Script::new("stopping the job", include_str!("client-stop.sh")).arg(&folder);
                if let Err(error) = master.run(stop).await {
                    tracing::warn!("{error:#}");
                }
                error
            }
        };
        Err(self.keep_logs(work.name(), failure).await)
    }

    async fn keep_logs(&self, id: &str, failure: anyhow::Error) -> anyhow::Error {
        let save = async {
            let folder = local::state_folder()?.join("logs").join(id);
            // After an interrupt there is no failure to look into.
            let saved =
                or_stop(async { Ok(self.save_logs(&self.plan.vms, &folder).await) }).await?;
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
            log.read(&line);
            log.progress.iter().for_each(|progress| ticker.show(|| progress.clone()));
        }
    }
    Ok(succeeded == Some(true))
}
