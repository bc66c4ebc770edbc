//! What is left, and what is said, when a run goes wrong.

use std::process::Command;

use anyhow::Result;

use crate::{
    answers::{read_counts, word_counts},
    harness::{Lab, assert_has, list, string, succeed},
    jobs::{SMALL, SMALL_PATH, build_jar, put_small},
    words,
};

fn assert_no_trace_of(lab: &Lab, output: &str) -> Result<()> {
    assert_has(&lab.exits(2, words!("data get {output} nowhere"))?, "does not exist");
    assert_eq!(lab.on_host("head", "hadoop fs -ls -C /.morpho")?, "");
    lab.assert_nothing_left()
}

pub fn an_existing_output_is_never_overwritten(lab: &Lab) -> Result<()> {
    put_small(lab)?;
    lab.on_host("b1", "hadoop-external fs -mkdir /only-external")?;
    for (mode, output) in
        [("morpho", SMALL_PATH), ("emr", SMALL_PATH), ("morpho", "/only-external")]
    {
        let errors = lab.exits(
            2,
            words!("run wordcount --mode {mode} --input", SMALL_PATH, "--output", output),
        )?;
        assert_has(&errors, "already exists");
        assert!(!errors.contains("starting"), "{errors}");
    }
    assert_has(&lab.exits(2, words!("data put original.toml /.morpho/mine"))?, "unfinished work");
    let below_a_file = format!("{SMALL_PATH}/out");
    assert_has(
        &lab.exits(2, words!("run wordcount --input", SMALL_PATH, "--output", below_a_file))?,
        "is a file",
    );
    Ok(())
}

pub fn a_failed_task_is_shown_and_its_logs_are_kept(lab: &Lab) -> Result<()> {
    put_small(lab)?;
    build_jar(lab)?;
    let errors = lab.exits(
        1,
        words!(
            "run jar own.jar --class PrefixCount --workers 2 -D mapreduce.map.maxattempts=2 --output /out/failed --input",
            SMALL_PATH,
            "--",
            "{output}",
            "{input}",
            "label"
        ),
    )?;
    assert_has(&errors, "java.io.IOException: no prefix was set");

    let (_, logs) = errors.trim().rsplit_once(" are in ").expect("the error names the logs");
    let search = ["-rl", "--include=syslog", "no prefix was set", logs];
    assert_has(&String::from_utf8(succeed(Command::new("grep").args(search))?)?, "/w0");
    assert_no_trace_of(lab, "/out/failed")
}

pub fn a_job_that_has_lost_all_its_workers_ends(lab: &Lab) -> Result<()> {
    put_small(lab)?;
    lab.json(words!("up --workers 1"))?;
    lab.in_guest("w01", "pkill -KILL java")?;
    let errors =
        lab.exits(1, words!("run wordcount --on ada --output /out/lost --input", SMALL_PATH))?;
    assert_has(&errors, "nodemanager ended");
    lab.json(words!("down"))?;
    assert_no_trace_of(lab, "/out/lost")
}

pub fn an_interrupt_leaves_no_guest(lab: &Lab) -> Result<()> {
    put_small(lab)?;
    for moment in ["starting", "job: map"] {
        let mut run = lab.spawn(words!(
            "run wordcount --workers 2 --output /out/interrupted --input",
            SMALL_PATH
        ))?;
        run.wait_for(moment)?;
        run.interrupt()?;
        assert_has(&run.exits(1)?, "error: interrupted");
        assert_no_trace_of(lab, "/out/interrupted")?;
    }
    Ok(())
}

pub fn a_killed_job_is_a_leftover_that_is_picked_up_or_ended(lab: &Lab) -> Result<()> {
    put_small(lab)?;
    lab.json(words!("up --workers 2"))?;
    let run = |output: &str| {
        words!("run wordcount --on ada --output {output} --input", SMALL_PATH).clone()
    };
    let kill = |output| {
        let mut running = lab.spawn(&[run(output), vec!["-v".into()]].concat())?;
        running.wait_for("Submitted application")?;
        assert_has(&lab.exits(2, &run(output))?, "another command is at work");
        running.kill()?;
        let status = lab.json(words!("status"))?;
        assert_eq!(status["leftovers"][0]["command"], "run");
        anyhow::Ok(string(&status["leftovers"][0]["name"]).to_owned())
    };
    kill("/out/picked-up")?;
    assert_has(&lab.json(&run("/out/picked-up"))?["caveats"].to_string(), "picked up");
    assert_eq!(read_counts(&lab.parts("/out/picked-up")?), word_counts(&SMALL, |_| true));
    let submitted = "grep -c 'submitted by user' /scratch/logs/resourcemanager.log";
    assert_eq!(lab.in_guest("master", submitted)?, "1\n");

    let name = kill("/out/given-up")?;
    assert_has(&lab.exits(2, words!("down --name {name} --owner eve"))?, "belongs to ada");
    assert!(list(&lab.json(words!("down --leftovers --owner eve"))?["cleared"]).is_empty());
    assert_eq!(lab.json(words!("down --leftovers"))?["cleared"][0], *name);
    assert_has(&lab.in_guest("master", "hadoop yarn application -list 2>&1")?, "]):0");
    lab.json(words!("down"))?;
    assert_no_trace_of(lab, "/out/given-up")
}

pub fn a_cluster_with_the_only_copy_of_an_output_is_kept(lab: &Lab) -> Result<()> {
    put_small(lab)?;
    let mut run = lab.spawn(words!(
        "run wordcount --mode emr --workers 2 --output /out/taken --input",
        SMALL_PATH
    ))?;
    run.wait_for("load: starting")?;
    lab.on_host("b1", "hadoop-external fs -mkdir -p /out/taken")?;
    assert_has(&run.exits(1)?, "morpho-orch store --name");
    assert!(lab.parts("/out/taken")?.is_empty());

    let status = lab.json(words!("status"))?;
    let [cluster] = list(&status["clusters"]) else { panic!("{status}") };
    let name = string(&cluster["name"]);
    assert_has(&lab.exits(2, words!("down --name {name}"))?, "only copy");

    lab.json(words!("store --name {name} --output /out/rescued"))?;
    assert_eq!(read_counts(&lab.parts("/out/rescued")?), word_counts(&SMALL, |_| true));
    lab.json(words!("down --name {name}"))?;
    lab.assert_nothing_left()
}
