//! What `fast` tuning must leave as it is.

use anyhow::Result;

use crate::{
    answers::{is_match, read_counts, word_counts},
    harness::{Lab, assert_has},
    jobs::{SMALL, SMALL_PATH, build_jar, put_small},
    words,
};

/// In a guest, kills the process of the first task's container that it sees.
pub const KILL_A_TASK: &str =
    "timeout 120 sh -c 'until pkill -KILL -f \"^/bin/bash .*[Y]arnChild\"; do sleep 0.05; done'";

fn warm_jvms(lab: &Lab) -> Result<Vec<String>> {
    let found = lab.in_guest("w01", "pgrep -f 'morpho.[W]armJvm'; true")?;
    Ok(found.lines().map(Into::into).collect())
}

/// The last job's counter.
fn counter(lab: &Lab, name: &str) -> Result<usize> {
    let read = format!(
        "sed -n 's/.*\\t{name}=//p' \"$(ls -t /scratch/jobs/*/job/client.log | head -n 1)\""
    );
    Ok(lab.in_guest("master", &read)?.trim().parse().unwrap_or(0))
}

pub fn jvms_are_kept_for_our_jobs_and_for_a_users_only_if_asked(lab: &Lab) -> Result<()> {
    put_small(lab)?;
    build_jar(lab)?;
    lab.json(words!("up --workers 1"))?;
    // One task at a time, so that one JVM runs them all.
    let on = "--on ada -D mapreduce.job.reduce.slowstart.completedmaps=1 --input";
    lab.json(words!("run wordcount --output /out/warm {on}", SMALL_PATH))?;
    let first = warm_jvms(lab)?;
    assert!((1..=2).contains(&first.len()), "{first:?}");
    // A task counts its own bytes, and not those of the ones before it.
    let read = counter(lab, "HDFS: Number of bytes read")?;
    assert!((SMALL.len()..SMALL.len() * 11 / 10).contains(&read), "{read}");

    let own = |output: &str, settings: &str| {
        let job =
            format!("run jar own.jar --output {output} -D prefix=w7 -D suffix=) {settings}{on}");
        lab.json(words!("{job}", SMALL_PATH, "--", "{output}", "{input}", "("))?;
        let expected = word_counts(&SMALL, is_match).into_iter();
        let expected = expected.map(|(word, count)| (format!("({word})"), count)).collect();
        assert_eq!(read_counts(&lab.parts(output)?), expected);
        warm_jvms(lab)
    };
    assert_eq!(own("/out/own-warm", "-D mapreduce.job.jvm.numtasks=-1 ")?[0], first[0]);
    assert!(!own("/out/own-cold", "")?.contains(&first[0]));
    lab.json(words!("down")).map(drop)
}

pub fn a_task_is_retried_if_its_container_or_its_jvm_is_killed(lab: &Lab) -> Result<()> {
    put_small(lab)?;
    lab.json(words!("up --workers 1"))?;
    let mut run =
        lab.spawn(words!("run wordcount --on ada --output /out/retried --input", SMALL_PATH))?;
    run.wait_for("job: starting")?;
    let in_a_task = "timeout 120 sh -c 'until pgrep -f \"morpho.[W]armJvm\"; do sleep 0.05; done'";
    let first = lab.in_guest("w01", &format!("{in_a_task}; sleep 0.3; {KILL_A_TASK}"))?;
    let gone = format!("timeout 60 tail -s 0.05 --pid {} -f /dev/null", first.trim());
    lab.in_guest(
        "w01",
        &format!("{gone} && {in_a_task} && sleep 0.3 && pkill -KILL -f 'morpho.[W]armJvm'"),
    )?;
    run.exits(0)?;
    assert_eq!(counter(lab, "Failed map tasks")? + counter(lab, "Killed map tasks")?, 2);
    assert_eq!(read_counts(&lab.parts("/out/retried")?), word_counts(&SMALL, |_| true));
    lab.json(words!("down")).map(drop)
}

pub fn stock_tuning_gives_the_same_output_from_hadoops_own_classes(lab: &Lab) -> Result<()> {
    let text = &SMALL[..=SMALL[..100_000].rfind('\n').expect("it has lines")];
    lab.put_once("/in/short", text.as_bytes(), &[])?;
    lab.json(words!("up --workers 1 --tuning stock"))?;
    let result =
        lab.json(words!("run wordcount --on ada --input /in/short --output /out/stock"))?;
    assert_eq!(result["tuning"], "stock");
    assert_eq!(read_counts(&lab.parts("/out/stock")?), word_counts(text, |_| true));
    let launched = lab.in_guest("w01", "ps -o args -C java; ls /scratch/hadoop")?;
    assert_has(&launched, "yarn.server.nodemanager.NodeManager");
    assert!(!launched.contains("slots"), "{launched}");
    lab.json(words!("down")).map(drop)
}
