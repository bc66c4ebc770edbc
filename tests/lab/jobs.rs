//! Jobs in each mode: their answers, their locality and their phases.

use std::{fs, process::Command, sync::LazyLock};

use anyhow::Result;
use serde_json::Value;

use crate::{
    answers::{self, MIB, PATTERN, is_match, read_counts, records, word_counts},
    harness::{Lab, assert_has, list, number, string, succeed},
    words,
};

/// One file of eight blocks.
pub static SMALL: LazyLock<String> = LazyLock::new(|| answers::text(3, 16 * MIB));
/// It has all that Hadoop's lists, globs, variables and URIs treat as special.
pub const SMALL_PATH: &str = "/in/a b,c [1]{2}*%41 ${user.name} é";

pub fn put_small(lab: &Lab) -> Result<()> {
    lab.put_once(SMALL_PATH, SMALL.as_bytes(), words!("--workers 2 --block-size 2MiB"))
}

pub fn host_local_share(result: &Value) -> f64 {
    let bytes = |distance| number(&result["input_bytes"][distance]);
    bytes("host_local") / (bytes("host_local") + bytes("rack_local") + bytes("cross_rack"))
}

fn assert_phases(result: &Value, expected: &[&str]) {
    let phases = result["phases"].as_object().expect("phases are an object");
    assert_eq!(phases.len(), expected.len(), "{phases:?}");
    let sum: f64 = expected.iter().map(|phase| number(&phases[*phase])).sum();
    assert!((sum - number(&result["total_seconds"])).abs() < 1e-6);
}

/// Grep over sixteen 16 MiB blocks that have one replica, on two of the four hosts.
fn measure_locality(lab: &Lab, mode: &str) -> Result<f64> {
    let piece = answers::text(4, MIB);
    lab.put_once(
        "/in/large",
        piece.repeat(256).as_bytes(),
        words!("--workers 2 --block-size 16MiB --replication 1"),
    )?;
    let mut holders = lab.replicas("/in/large")?.concat();
    assert_eq!(holders.len(), 16);
    holders.dedup();
    assert_eq!(holders.len(), 2);

    let output = format!("/out/large-{mode}");
    let result = lab.json(words!(
        "run grep --pattern {PATTERN} --input /in/large --output {output} --mode {mode} --workers 4"
    ))?;
    let mut expected = word_counts(&piece, is_match);
    expected.values_mut().for_each(|count| *count *= 256);
    assert_eq!(read_counts(&lab.parts(&output)?), expected);
    assert_phases(&result, &["up", "job", "store", "down"]);
    assert_eq!(result["emulated"], true);
    lab.assert_nothing_left()?;
    Ok(host_local_share(&result))
}

pub fn morpho_mode_reads_host_locally(lab: &Lab) -> Result<()> {
    let share = measure_locality(lab, "morpho")?;
    assert!(share >= 0.95, "{share}");
    Ok(())
}

pub fn blind_mode_does_not(lab: &Lab) -> Result<()> {
    let share = measure_locality(lab, "blind")?;
    assert!(share < 0.5, "{share}");
    Ok(())
}

pub fn skewed_data_is_read_as_predicted_by_fewer_workers_than_data_hosts(lab: &Lab) -> Result<()> {
    // A client on a storage host writes to that host. The largest holder's file comes first, which
    // is where an idle worker would look for work if nothing told it otherwise.
    lab.on_host("head", "hadoop fs -mkdir -p /in/skewed")?;
    for (host, blocks) in [("a1", 10), ("a2", 2), ("a3", 5), ("a4", 3)] {
        let (text, options) = (
            format!("yes w1 w77 | head -c {}", blocks * 16 * MIB),
            "-D dfs.replication=1 -D dfs.blocksize=16m",
        );
        lab.on_host(host, &format!("{text} | hadoop fs {options} -put - /in/skewed/{host}"))?;
    }
    let predicted = number(
        &lab.json(words!("plan --input /in/skewed --workers 2"))?["predicted"]["host_local"],
    );
    assert_eq!(predicted, 0.75);
    let result = lab.json(words!(
        "run grep --pattern w2 --input /in/skewed --output /out/skewed --workers 2"
    ))?;
    assert!((host_local_share(&result) - predicted).abs() <= 0.05, "{result}");
    Ok(())
}

fn check_wordcount(lab: &Lab, mode: &str) -> Result<Value> {
    put_small(lab)?;
    let result =
        lab.json(words!("run wordcount --on ada --output /out/count-{mode} --input", SMALL_PATH))?;
    let parts = lab.parts(&format!("/out/count-{mode}"))?;
    assert_eq!(parts.len(), 4, "one for each reduce slot");
    assert_eq!(read_counts(&parts), word_counts(&SMALL, |_| true));
    Ok(result)
}

fn check_grep(lab: &Lab, mode: &str) -> Result<()> {
    put_small(lab)?;
    lab.json(words!(
        "run --on ada --output /out/grep-{mode} grep --pattern {PATTERN} --input",
        SMALL_PATH
    ))?;
    assert_eq!(
        read_counts(&lab.parts(&format!("/out/grep-{mode}"))?),
        word_counts(&SMALL, is_match)
    );
    Ok(())
}

fn check_sort(lab: &Lab, mode: &str) -> Result<()> {
    if lab.parts("/in/records").is_err() {
        lab.json(words!("data generate records /in/records --size 12MiB --block-size 2MiB"))?;
    }
    // More reducers than slots, which must not keep the maps from theirs.
    lab.json(words!(
        "run sort --on ada --reducers 6 --input /in/records --output /out/sort-{mode}"
    ))?;
    let (input, output) = (lab.parts("/in/records")?, lab.parts(&format!("/out/sort-{mode}"))?);
    assert_eq!(output.len(), 6);
    assert!(output.iter().all(|part| records(part).is_sorted_by_key(|(key, _)| *key)));
    let [input, output] = [&input, &output].map(|parts| {
        let mut all: Vec<_> = parts.iter().flat_map(|part| records(part)).collect();
        all.sort_unstable();
        all
    });
    assert!(input.len() > 1000 && input == output);
    Ok(())
}

fn check_in_place(lab: &Lab, mode: &str) -> Result<()> {
    put_small(lab)?;
    let plan = lab.json(words!("up --mode {mode} --input", SMALL_PATH))?;
    let daemons =
        lab.in_guest("w01", "pgrep -a java")? + &lab.in_guest("master", "pgrep -a java")?;
    assert!(daemons.contains("nodemanager") && !daemons.contains("hdfs.server"), "{daemons}");

    assert_phases(&check_wordcount(lab, mode)?, &["job", "store"]);
    let parts = lab.replicas(&format!("/out/count-{mode}"))?;
    assert_eq!(parts.len(), 4);
    for (replicas, worker) in parts.iter().zip(&list(&plan["vms"])[1..]) {
        let in_rack = |rack| replicas.iter().filter(|place| place.starts_with(rack)).count();
        // Only in `morpho` mode are all workers in one rack, so that the writer's is known.
        let allowed = if mode == "morpho" { 2..=2 } else { 1..=2 };
        assert!(
            replicas.len() == 3 && allowed.contains(&in_rack(string(&worker["rack"]))),
            "{replicas:?}"
        );
    }
    check_grep(lab, mode)?;
    check_sort(lab, mode)?;
    lab.json(words!("down")).map(drop)
}

pub fn every_workload_is_right_in_morpho_mode(lab: &Lab) -> Result<()> {
    check_in_place(lab, "morpho")
}

pub fn every_workload_is_right_in_blind_mode(lab: &Lab) -> Result<()> {
    check_in_place(lab, "blind")
}

pub fn every_workload_is_right_in_emr_mode(lab: &Lab) -> Result<()> {
    let plan = lab.json(words!("up --mode emr"))?;
    let result = check_wordcount(lab, "emr")?;
    assert_phases(&result, &["load", "job", "store"]);
    assert!(number(&result["load_bytes"]["cross_rack"]) >= SMALL.len() as f64);
    assert!(host_local_share(&result) > 0.5, "{result}");

    // The input is one file. Each worker must have copied some of its 2 MiB blocks to its own disk.
    for worker in &list(&plan["vms"])[1..] {
        let address = string(&worker["address"]);
        let own_writes = format!(
            "grep -c 'src: /{address}:.* bytes: 2097152, op: HDFS_WRITE' /scratch/logs/clienttrace.log"
        );
        assert!(lab.in_guest(string(&worker["name"]), &own_writes)?.trim().parse::<u32>()? > 0);
    }
    let report = lab.on_host("b1", "hadoop-external fsck /out/count-emr -files -blocks")?;
    assert_eq!(report.matches("Live_repl=3").count(), 4, "{report}");

    check_grep(lab, "emr")?;
    check_sort(lab, "emr")?;

    // The external HDFS now has a copy of /in/records, which must not stand in for a new dataset.
    lab.json(words!("data rm --hdfs first /in/records"))?;
    lab.on_host(
        "head",
        "hadoop fs -mkdir /in/records && echo new | hadoop fs -put - /in/records/part-m-00000",
    )?;
    assert_has(
        &lab.exits(2, words!("run sort --on ada --input /in/records --output /out/stale"))?,
        "differs",
    );
    for hdfs in ["first", "external"] {
        lab.json(words!("data rm --hdfs {hdfs} /in/records"))?;
    }
    lab.json(words!("down")).map(drop)
}

/// Compiles the jobs in `fixtures` against the image's Hadoop.
pub fn build_jar(lab: &Lab) -> Result<()> {
    if lab.path("own.jar").exists() {
        return Ok(());
    }
    let image = lab.json(words!("image build"))?;
    fs::write(lab.path("PrefixCount.java"), include_str!("../fixtures/PrefixCount.java"))?;
    fs::write(lab.path("Shell.java"), include_str!("../fixtures/Shell.java"))?;
    let script = r#"debugfs -R 'rdump /opt/hadoop/lib .' "$0/root.img"
        javac --release 17 -Xlint:all,-path,-classfile -Werror -proc:none -cp 'lib/*' -d classes *.java
        jar --create --file own.jar --main-class PrefixCount -C classes ."#;
    succeed(
        Command::new("sh").args(["-ec", script, string(&image["path"])]).current_dir(lab.path("")),
    )
    .map(drop)
}

pub fn a_users_jar_gets_its_arguments_and_settings(lab: &Lab) -> Result<()> {
    put_small(lab)?;
    build_jar(lab)?;
    let (before, after) = ("it's $(id) <&>", " -ü, %s");
    lab.json(words!(
        "run --workers 2 --vm-type b --output /out/own -D prefix=w7 jar own.jar --input",
        SMALL_PATH,
        format!("-Dsuffix={after}"),
        "--",
        "{output}",
        "{input}",
        before
    ))?;
    let parts = lab.parts("/out/own")?;
    assert_eq!(parts.len(), 4, "two type-b workers have four reduce slots");
    let decorate = |(word, count)| (format!("{before}{word}{after}"), count);
    assert_eq!(
        read_counts(&parts),
        word_counts(&SMALL, is_match).into_iter().map(decorate).collect()
    );
    Ok(())
}
