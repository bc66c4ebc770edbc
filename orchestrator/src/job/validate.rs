//! What is wrong with a job in itself, before any host is asked.

use std::{fs::File, io::Read, path::Path};

use anyhow::Result;
use itertools::Itertools;
use morpho_testbed::{Bytes, is_plain};

use crate::{
    error::refuse,
    hadoop::workload::{Job, Workload},
};

/// The master guest has them twice on its disk of 2 GiB, and a jar unpacked as well.
pub const LARGEST_FILES: Bytes = Bytes::mib(512);
const MOST_FILES: usize = 1000;
const MOST_REDUCERS: u32 = 1_000_000;

/// It does not look at the job's files.
pub fn validate(job: &Job) -> Result<()> {
    let is_users = matches!(job.workload, Workload::Jar { .. } | Workload::Streaming { .. });
    match job.reducers {
        Some(0) if !is_users => refuse!("{} needs at least one reducer", job.workload.name()),
        Some(reducers) if reducers > MOST_REDUCERS => {
            refuse!("a job has at most {MOST_REDUCERS} reducers")
        }
        _ => {}
    }
    // XML 1.0 has no way to write these.
    let is_unwritable =
        |text: &str| text.contains(|it: char| it.is_control() && !it.is_ascii_whitespace());
    if let Some((key, _)) =
        job.settings.iter().find(|(key, value)| is_unwritable(key) || is_unwritable(value))
    {
        refuse!(
            "Hadoop's configuration files cannot hold the control character in the setting {key:?}"
        );
    }
    match &job.workload {
        Workload::Grep { pattern } if pattern.is_empty() => refuse!("--pattern must not be empty"),
        Workload::Jar { class, arguments, .. } => validate_jar(class.as_deref(), arguments),
        Workload::Streaming { mapper, combiner, reducer, files } => {
            if [mapper]
                .into_iter()
                .chain(combiner)
                .chain(reducer)
                .any(|it| it.trim().is_empty() || it.starts_with('-'))
            {
                refuse!(
                    "a mapper, combiner or reducer is a command, such as `cat` or `./count.sh`"
                );
            }
            validate_shipped(files)
        }
        _ => Ok(()),
    }
}

fn validate_jar(class: Option<&str>, arguments: &[String]) -> Result<()> {
    let is_name = |text: &str| {
        !text.is_empty() && text.chars().all(|it| it.is_alphanumeric() || "._$".contains(it))
    };
    if !class.is_none_or(is_name) {
        refuse!("for --class, write a Java class, like org.example.Count");
    }
    let after_output = || arguments.iter().flat_map(|it| it.split("{output}").skip(1));
    let renames =
        |rest: &str| rest.starts_with(|it: char| it.is_alphanumeric() || "-_.".contains(it));
    if after_output().next().is_some() && after_output().all(renames) {
        refuse!("only what the jar writes at or below {{output}} is kept, not beside it");
    }
    Ok(())
}

/// Hadoop passes their names through lists, URIs and a shell.
fn validate_shipped(files: &[impl AsRef<Path>]) -> Result<()> {
    if files.len() > MOST_FILES {
        refuse!("a job has at most {MOST_FILES} files; pack them in an archive");
    }
    let names =
        || files.iter().map(|it| it.as_ref().file_name().unwrap_or_default().to_string_lossy());
    if let Some(name) = names().find(|it| !is_plain(it)) {
        refuse!(
            "rename the file {name:?}: use ASCII letters, digits, `.`, `_` and `-`, and start with a letter or digit"
        );
    }
    match names().duplicates().next() {
        Some(name) => {
            refuse!("two files are named {name}, and a task has all in one folder; rename one")
        }
        None => Ok(()),
    }
}

/// Returns their size.
pub fn validate_files(workload: &Workload) -> Result<Bytes> {
    let mut total = Bytes::ZERO;
    for path in workload.files() {
        let mut signature = [0; 2];
        let size =
            File::open(path).and_then(|mut file| file.read(&mut signature).and(file.metadata()));
        match size {
            Err(error) => refuse!("cannot read the job's file {}: {error}", path.display()),
            Ok(_) if matches!(workload, Workload::Jar { .. }) && signature != *b"PK" => {
                refuse!("{} is not a jar", path.display())
            }
            Ok(metadata) => total += Bytes(metadata.len()),
        }
        if total > LARGEST_FILES {
            refuse!(
                "with {}, the job's files are larger than the {LARGEST_FILES} that they may be; put its data in HDFS",
                path.display()
            );
        }
    }
    Ok(total)
}
