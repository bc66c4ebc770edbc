//! `resize` and `--rotate`.

use anyhow::Result;
use serde_json::Value;

use crate::{
    answers::{MIB, read_counts, word_counts},
    harness::{Lab, Running, assert_has, list, number, string},
    jobs::{SMALL, SMALL_PATH, host_local_share, put_small},
    words,
};

fn workers(lab: &Lab) -> Result<Vec<String>> {
    let status = lab.json(words!("status"))?;
    let describe = |guest: &Value| {
        format!("{} {}", &string(&guest["name"])["morpho-ada-".len()..], string(&guest["host"]))
    };
    Ok(list(&status["clusters"][0]["vms"])[1..].iter().map(describe).collect())
}

/// WordCount in 128 maps, which outlasts a resize.
fn start_long_job(lab: &Lab, output: &str) -> Result<Running> {
    let splits =
        "-D mapreduce.input.fileinputformat.split.maxsize=131072 -D mapreduce.job.jvm.numtasks=-1";
    let mut run = lab.spawn(words!(
        "run wordcount -v --on ada {splits} --output {output} --input",
        SMALL_PATH
    ))?;
    run.wait_until(|line| {
        line.contains(" map ") && line.contains("% reduce") && !line.contains(" map 0%")
    })?;
    Ok(run)
}

fn assert_ran_once(lab: &Lab, run: Running, output: &str) -> Result<()> {
    assert_has(&run.exits(0)?, "Launched map tasks=128\n");
    assert_eq!(read_counts(&lab.parts(output)?), word_counts(&SMALL, |_| true));
    Ok(())
}

pub fn a_cluster_grows_and_shrinks_under_a_job(lab: &Lab) -> Result<()> {
    put_small(lab)?;
    let wanted = lab.json(words!("plan --workers 3 --input", SMALL_PATH))?;
    lab.json(words!("up --workers 1 --input", SMALL_PATH))?;
    assert_has(&lab.exits(3, words!("resize --workers 40"))?, "do not fit");
    assert_has(
        &lab.exits(2, words!("resize --name ada --workers 2 --owner eve"))?,
        "belongs to ada",
    );

    let run = start_long_job(lab, "/out/resized")?;
    let grown = lab.json(words!("resize --name ada --workers 3"))?;
    let hosts = |plan: &Value| {
        let mut hosts: Vec<_> =
            list(&plan["vms"]).iter().map(|it| string(&it["host"]).to_owned()).collect();
        hosts.sort();
        hosts
    };
    assert_eq!(hosts(&grown), hosts(&wanted));
    let has_worked = "for _ in $(seq 600); do grep -rqs 'Task.* is done' /scratch/logs && exit; sleep 0.1; done; exit 1";
    lab.in_guest("w03", has_worked)?;
    let shrinking = lab.spawn(words!("resize --workers 1"))?;
    assert_has(&shrinking.exits(0)?, "a job still needs");
    assert_ran_once(lab, run, "/out/resized")?;
    assert_eq!(workers(lab)?.len(), 1);

    // What a killed resize left goes, and a worker that has died is replaced.
    let mut killed = lab.spawn(words!("resize -v --workers 2"))?;
    killed.wait_for("making scratch disks")?;
    killed.kill()?;
    let last = workers(lab)?.remove(0);
    lab.in_guest(
        &last[..3],
        "pkill -TERM java; timeout 60 sh -c 'while pgrep java; do sleep 0.1; done'",
    )?;
    lab.json(words!("resize --workers 1"))?;
    assert!(matches!(&workers(lab)?[..], [only] if only.starts_with("w05")), "{:?}", workers(lab)?);
    let folders = |host| lab.on_host(host, "ls -d /run/morpho/clusters/*/w* 2>/dev/null; true");
    assert_eq!(
        ["a1", "a2", "a3", "a4"]
            .map(folders)
            .into_iter()
            .collect::<Result<String>>()?
            .lines()
            .count(),
        1
    );
    lab.json(words!("down"))?;
    lab.assert_nothing_left()
}

pub fn an_emr_cluster_keeps_its_blocks_as_it_shrinks(lab: &Lab) -> Result<()> {
    put_small(lab)?;
    lab.json(words!("up --mode emr --workers 2"))?;
    lab.json(words!("resize --workers 3"))?;
    let mut run = start_long_job(lab, "/out/resized-emr")?;
    run.wait_for("job: starting")?;
    lab.json(words!("resize --workers 2"))?;
    assert_ran_once(lab, run, "/out/resized-emr")?;
    // The new worker has the address of the one that has gone.
    lab.json(words!("resize --workers 3"))?;
    assert_eq!(workers(lab)?.len(), 3);
    lab.json(words!("down"))?;
    lab.assert_nothing_left()
}

/// Sixteen blocks with one replica each. Every line of 64 bytes has `w77` once.
fn put_on_four_hosts(lab: &Lab) -> Result<()> {
    if lab.json(words!("data ls /in/four")).is_ok() {
        return Ok(());
    }
    // A client on a storage host writes to that host.
    lab.on_host("head", "hadoop fs -mkdir -p /in/four")?;
    for host in ["a1", "a2", "a3", "a4"] {
        let (text, options) = (
            format!("yes 'w77 {}' | head -c {}", "-".repeat(59), 32 * MIB),
            "-D dfs.replication=1 -D dfs.blocksize=8m",
        );
        lab.on_host(host, &format!("{text} | hadoop fs {options} -put - /in/four/{host}"))?;
    }
    Ok(())
}

pub fn two_rotating_workers_read_four_hosts_locally(lab: &Lab) -> Result<()> {
    put_on_four_hosts(lab)?;
    let plan = lab.json(words!("plan --input /in/four --workers 2"))?;
    assert_eq!(
        (&plan["rotation"]["host_local"], &plan["rotation"]["pays"]),
        (&1.0.into(), &false.into())
    );

    let run = |name: &str, more: &[String]| {
        let arguments = words!(
            "run grep -v --json --pattern w77 --input /in/four --output /out/{name} --workers 2"
        );
        let output = lab.output(&[arguments, more].concat())?;
        let log = String::from_utf8(output.stderr)?;
        assert!(output.status.success(), "{log}");
        assert_has(&log, "Launched map tasks=16\n");
        assert_eq!(read_counts(&lab.parts(&format!("/out/{name}"))?)["w77"], 4 * 32 * MIB / 64);
        anyhow::Ok(serde_json::from_slice::<Value>(&output.stdout)?)
    };
    let (staying, rotating) = (run("staying", &[])?, run("rotating", words!("--rotate"))?);
    eprintln!("staying: {staying}\nrotating: {rotating}");
    assert!(host_local_share(&staying) < 0.55 && host_local_share(&rotating) >= 0.85);
    assert_eq!((&staying["peak_guests"], &rotating["peak_guests"]), (&3.into(), &5.into()));
    let mean_guests = number(&rotating["guest_seconds"]) / number(&rotating["total_seconds"]);
    assert!(3.0 < mean_guests && mean_guests < 5.0 && rotating.get("caveats").is_none());
    lab.assert_nothing_left()
}

pub fn a_rotation_that_is_killed_goes_on_and_leaves_one_worker(lab: &Lab) -> Result<()> {
    put_on_four_hosts(lab)?;
    lab.json(words!("up --rotate --workers 1 --input /in/four"))?;
    let run = words!("run wordcount -v --on ada --input /in/four --output /out/rotated").clone();
    let mut killed = lab.spawn(&run)?;
    killed.wait_for("adding w03")?;
    killed.wait_for("making scratch disks")?;
    killed.kill()?;

    let log = lab.exits(0, &run)?;
    assert_has(&log, "Launched map tasks=16\n");
    assert_eq!(log.matches("retiring w0").count(), 2, "{log}");
    assert_eq!(read_counts(&lab.parts("/out/rotated")?)["w77"], 4 * 32 * MIB / 64);
    assert_eq!(workers(lab)?, ["w05 a4"]);
    lab.json(words!("down"))?;
    lab.assert_nothing_left()
}
