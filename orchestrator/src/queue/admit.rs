//! Decides whether a submission is taken. Nothing that a client has checked is trusted.

use std::{fs, path::Path, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use itertools::Itertools;
use morpho_testbed::Bytes;

use super::{
    access::Caller,
    server::Server,
    spool::Incoming,
    store::Spec,
    wire::{Enquiry, JobId, State, Submission, UPLOADED, Upload},
};
use crate::{
    data::{self, Written},
    error::{BadInput, DoesNotFit, refuse},
    hadoop::workload::Job,
    job::{self, Input},
    names::{ClusterName, HdfsPath},
    plan::{self, Request, observed::Observed},
    schedule::WINDOW,
};

const LONGEST_NAME: usize = 200;
const LONGEST_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 3600);

fn path(text: &str) -> Result<HdfsPath> {
    Ok(text.parse().map_err(|reason| BadInput(format!("{text:?}: {reason}")))?)
}

/// Returns its name too.
fn resolve(server: &Server, caller: Caller, submission: Submission) -> Result<(String, Spec)> {
    let Submission { name, workload, input, output, reducers, settings, cluster, timeout_seconds } =
        submission;
    let name = name.unwrap_or_else(|| workload.name().into());
    if !(1..=LONGEST_NAME).contains(&name.chars().count()) || name.contains(char::is_control) {
        refuse!("a job's name is one line of up to {LONGEST_NAME} characters");
    }
    let Some(input) = input.or(server.testbed.cluster.input.clone()) else {
        refuse!("a job needs --input PATH and --output PATH");
    };
    if let Some(file) = workload.files().iter().find(|it| it.file_name() != Some(it.as_os_str())) {
        refuse!("{file:?} must be the plain name of a file that comes with the job");
    }
    let timeout = match timeout_seconds.map(Duration::try_from_secs_f64) {
        None => job::USUAL_TIMEOUT,
        Some(Ok(timeout)) if !timeout.is_zero() && timeout <= LONGEST_TIMEOUT => timeout,
        Some(_) => refuse!("a job's timeout is more than nothing, and at most a year"),
    };
    let job = Job {
        workload,
        input: path(&input)?,
        output: path(&output)?,
        reducers,
        settings,
        is_mirrored: false,
    };
    job::validate(&job)?;
    // The store names the cluster, by the job's id.
    let owner = caller.name();
    let request = cluster.request(&server.testbed, ClusterName::for_owner(&owner, ""), &owner)?;
    check_place(server, caller, &job.output)?;
    Ok((name, Spec { job, request: Request { reducers, ..request }, timeout }))
}

fn check_place(server: &Server, caller: Caller, output: &HdfsPath) -> Result<()> {
    let (store, options) = (server.store(), &server.options);
    if let Some(id) = store.writer_of(output)? {
        refuse!("job {id} is to write {output} already; choose another path, or cancel that job");
    }
    for (uid, most, whose) in [
        (None, options.most_queued, "all users"),
        (Some(caller.0), options.most_queued_each, "one user"),
    ] {
        if store.count(State::Queued, uid)? >= most {
            let refusal = format!(
                "the queue has the {most} jobs that it takes from {whose}; try again when some have started"
            );
            return Err(DoesNotFit(refusal).into());
        }
    }
    Ok(())
}

/// What `run` would refuse, and a cluster that would not fit even if the hosts were empty.
async fn check_on_testbed(server: &Server, spec: &Spec, has_input: bool) -> Result<()> {
    let Spec { job, request, .. } = spec.clone();
    let checked = server.desk.ask(move |hosts| {
        Box::pin(async move {
            let input = async {
                match has_input {
                    true => {
                        Input::find(hosts, &job.input, request.mode).await.map(|it| Some(it.blocks))
                    }
                    false => data::check_is_new(hosts, &job.input).await.map(|()| None),
                }
            };
            let (input, ()) = tokio::try_join!(input, data::check_is_new(hosts, &job.output))?;
            // Without its input, a job's workers are not known unless it names them.
            let workers = request.workers.or((!has_input).then_some(1));
            plan::check_fits(
                &hosts.testbed,
                &Observed::new(),
                input.as_ref(),
                &Request { workers, ..request },
            )
        })
    });
    checked.await.map_err(|error| match error.is::<DoesNotFit>() {
        true => error.context("the job would not fit even if the testbed were empty"),
        false => error,
    })
}

pub async fn enquire(server: &Server, caller: Caller, enquiry: Enquiry) -> Result<()> {
    let (_, spec) = resolve(server, caller, enquiry.job)?;
    server.spool.check_has_room(enquiry.file_bytes.max(enquiry.input_bytes.unwrap_or_default()))?;
    check_on_testbed(server, &spec, enquiry.input_bytes.is_none()).await
}

pub async fn accept(
    server: &Server,
    caller: Caller,
    submission: Submission,
    mut files: Incoming,
) -> Result<JobId> {
    let (name, spec) = resolve(server, caller, submission)?;
    let sent: Vec<_> = fs::read_dir(files.path())?.map_ok(|it| it.file_name()).try_collect()?;
    if !sent.iter().map(Path::new).sorted().eq(spec.job.workload.files().iter().sorted()) {
        refuse!("the job names the files {:?}, but came with {sent:?}", spec.job.workload.files());
    }
    let mut workload = spec.job.workload.clone();
    workload.move_files(|name| files.path().join(name));
    job::validate_files(&workload)?;
    check_on_testbed(server, &spec, true).await?;

    // Others may have been accepted meanwhile.
    check_place(server, caller, &spec.job.output)?;
    let mut store = server.store();
    let id =
        store.add((caller.0, &name), &spec, files.bytes, |id| server.spool.keep(&mut files, id))?;
    if store.count(State::Queued, None)? as usize <= WINDOW {
        server.changed.notify_one();
    }
    Ok(id)
}

/// Lays an uploaded input out in HDFS, as `data put` does.
pub async fn put(
    server: Arc<Server>,
    caller: Caller,
    upload: Upload,
    files: Incoming,
) -> Result<Written> {
    let Upload { workers, block_size, replication, .. } = upload;
    if workers == Some(0) || replication == Some(0) {
        refuse!("workers and replication must be at least 1");
    }
    let options = data::Options {
        workers,
        block_size: block_size.unwrap_or(Bytes::mib(128)),
        replication,
        confine: false,
    };
    let (path, owner) = (path(&upload.path)?, caller.name());
    if !files.path().join(UPLOADED).exists() {
        refuse!("the archive has no `{UPLOADED}`");
    }
    // In a task of its own, so that its turn lasts as long as the work even if the client goes away.
    let work = tokio::spawn(async move {
        let _turn = server.puts.acquire().await?;
        let put = server.desk.ask(move |hosts| {
            Box::pin(async move {
                data::put(hosts, &owner, &files.path().join(UPLOADED), &path, &options).await
            })
        });
        put.await
    });
    work.await.context("laying the input out")?
}
