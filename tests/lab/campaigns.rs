//! `bench` and `report`.

use std::{fs, thread, time::Duration};

use anyhow::{Context, Result};
use serde_json::Value;

use crate::{
    harness::{Lab, assert_has, hypervisor, isolated, list, number, string, succeed},
    jobs::build_jar,
    tuning::KILL_A_TASK,
    words,
};

const DATASET: &str = "/bench/ada/text-32MiB-in-8MiB-on-2";

fn write_experiment(lab: &Lab, file: &str, keys: &str) -> Result<()> {
    let data = "data = { size = '32MiB', block_size = '8MiB', hosts = 2 }";
    Ok(fs::write(
        lab.path(file),
        format!("name = '{file} <b>&'\nworkers = 2\nrepeats = 1\n{data}\n{keys}"),
    )?)
}

/// What has left the backbone for any rack.
fn backbone_bytes(lab: &Lab) -> Result<f64> {
    let links: Value = serde_json::from_str(&lab.on_host("a1", "nsenter -t 1 -n ip -s -j link")?)?;
    let down = list(&links).iter().filter(|link| string(&link["ifname"]).starts_with("downlink"));
    Ok(down.map(|link| number(&link["stats64"]["tx"]["bytes"])).sum())
}

fn assert_all_valid(summary: &Value, count: usize) {
    assert_eq!(list(&summary["trials"]).len(), count, "{summary}");
    for trial in list(&summary["trials"]) {
        assert!(trial["valid"] == true && trial.get("caveats").is_none(), "{trial}");
    }
}

pub fn a_killed_campaign_resumes_and_its_report_is_drawn(lab: &Lab) -> Result<()> {
    write_experiment(
        lab,
        "modes.toml",
        "workloads = 'wordcount'\nmodes = ['morpho', 'emr', 'remote']",
    )?;
    let planned = lab.json(words!("bench modes.toml --dry-run"))?;
    let mut killed = lab.spawn(words!("bench modes.toml --out modes"))?;
    killed.wait_for("trial 2 of 3")?;
    killed.wait_for(": starting")?;
    killed.kill()?;
    assert_has(
        &lab.exits(2, words!("bench modes.toml --out modes --workers 3"))?,
        "holds another experiment",
    );

    // Its cluster is still up, and its job must not add to the count below.
    let status = lab.json(words!("status"))?;
    lab.text(words!(
        "ssh --name",
        string(&status["clusters"][0]["name"]),
        "--",
        "pkill -KILL java"
    ))?;
    let before = backbone_bytes(lab)?;
    let summary = lab.json(words!("bench modes.toml --out modes"))?;
    let carried = backbone_bytes(lab)? - before;
    assert_all_valid(&summary, 3);
    lab.assert_nothing_left()?;
    assert!(!lab.text(words!("data ls"))?.contains("output-"));
    assert_eq!(lab.on_host("head", "hadoop fs -ls -C /.morpho")?, "");

    let trials = list(&summary["trials"]);
    assert!(
        trials
            .iter()
            .zip(list(&planned["trials"]))
            .all(|(ran, planned)| ran["mode"] == planned["mode"])
    );
    let crossed = |trial: &Value| {
        trial["cross_rack_bytes"]
            .as_object()
            .into_iter()
            .flatten()
            .map(|(_, it)| number(it))
            .sum::<f64>()
    };
    let counted: f64 = trials[1..].iter().map(crossed).sum();
    eprintln!("the hosts counted {counted} bytes across racks, and the backbone {carried}");
    assert!((0.95..=1.0).contains(&(counted / carried)));
    for (mode, kind) in [("emr", "copying"), ("remote", "input")] {
        let trial = trials.iter().find(|trial| trial["mode"] == mode).context("no such trial")?;
        assert!((33e6..38e6).contains(&number(&trial["cross_rack_bytes"][kind])), "{trial}");
    }
    assert!(
        list(&summary["comparisons"]).iter().all(|it| it["total"]["verdict"] == "too few repeats")
    );

    // The bundle alone is enough, with no testbed file.
    fs::remove_file(lab.path("modes/report.html"))?;
    assert_eq!(lab.json(words!("report modes --testbed /nonexistent"))?, summary);
    assert_eq!(list(&lab.json(words!("report modes modes"))?["comparisons"]).len(), 3);
    charts_are_drawn(lab, "modes")
}

/// Chromium has no network. A script that the test appends measures what it has laid out.
fn charts_are_drawn(lab: &Lab, folder: &str) -> Result<()> {
    let measure = "<iframe src='report.html' width=1000 height=9000 onload=\"const page = contentDocument;
        const drawn = svg => [...svg.querySelectorAll('path')].filter(it => it.getBoundingClientRect().width > 3).length;
        document.title = JSON.stringify({name: page.querySelector('h1').textContent, charts: [...page.querySelectorAll(
        'body > figure svg, details[open] svg')].map(svg => [svg.querySelector('title').textContent, drawn(svg)])})\"></iframe>";
    let probe = lab.path(folder).join("probe.html");
    fs::write(&probe, measure)?;
    let options = "--headless --no-sandbox --disable-gpu --no-first-run --disable-background-networking --allow-file-access-from-files --dump-dom";
    let mut chromium = isolated("chromium");
    chromium
        .args(options.split(' '))
        .arg(format!("--user-data-dir={}", lab.path("chromium").display()))
        .arg(probe);
    let page = String::from_utf8(succeed(&mut chromium)?)?;
    let title = page
        .split_once("<title>")
        .and_then(|it| it.1.split_once("</title>"))
        .context("the page did not load")?
        .0;
    let seen: Value = serde_json::from_str(title)?;

    assert_eq!(seen["name"], "modes.toml &lt;b&gt;&amp;");
    let charts = [
        "Time in each phase",
        "Speed-up over emr",
        "own host",
        "across racks",
        "slowdown",
        "Time in each stage",
        "estimated against measured",
        "repeat 1",
    ];
    assert_eq!(list(&seen["charts"]).len(), charts.len(), "{seen}");
    for (chart, title) in list(&seen["charts"]).iter().zip(charts) {
        assert!(string(&chart[0]).contains(title) && number(&chart[1]) >= 4.0, "{chart}");
    }
    assert_eq!(fs::read_dir(lab.path(folder).join("charts"))?.count(), 7 + 3);
    Ok(())
}

pub fn each_kind_of_invalid_trial_is_flagged(lab: &Lab) -> Result<()> {
    // Hadoop then skips the longer lines, without a word.
    let wrong = "settings.'mapreduce.input.linerecordreader.line.maxlength' = 500";
    // So many maps keep the job going until all the other flaws are planted.
    let long = "settings.'mapreduce.input.fileinputformat.split.maxsize' = 262144";
    write_experiment(
        lab,
        "planted.toml",
        &format!("workloads = 'wordcount'\nmodes = 'morpho'\n{wrong}\n{long}"),
    )?;
    let mut campaign = lab.spawn(words!("bench planted.toml --out planted"))?;
    campaign.wait_for("trial 1 of 1")?;
    campaign.wait_for("starting ada-bench")?;
    let warm = || {
        let read = "find /run/morpho/hdfs/first/data -name 'blk_*' -exec cat {} + >/dev/null";
        ["a1", "a2", "a3", "a4"].into_iter().try_for_each(|host| lab.on_host(host, read).map(drop))
    };
    warm()?;
    campaign.wait_for("job: starting")?;

    let status = lab.json(words!("status"))?;
    let (cluster, worker) =
        (string(&status["clusters"][0]["name"]), &status["clusters"][0]["vms"][1]);
    let foreign = "<domain type='qemu'><name>theirs</name><memory>32768</memory><os><type>hvm</type></os></domain>";
    lab.on_host("head", &format!("echo \"{foreign}\" | virsh create /dev/stdin"))?;
    let virsh =
        format!("virsh -c {}:///system", if hypervisor() == "lxc" { "lxc" } else { "qemu" });
    let name = string(&worker["name"]);
    let paused = lab.on_host(
        string(&worker["host"]),
        &format!("{virsh} suspend {name}; sleep 3; {virsh} resume {name}"),
    );
    lab.on_host("head", "virsh destroy theirs").and(paused)?;
    lab.text(words!("ssh --name {cluster} w02 --", KILL_A_TASK))?;
    lab.on_host("head", &format!("hadoop fs -setrep 2 {DATASET}"))?;
    // Some kernels reclaim idle pages within seconds. A replica may go while it is read.
    thread::scope(|scope| {
        let ended = scope.spawn(move || campaign.exits(0));
        while !ended.is_finished() {
            warm().ok();
            thread::sleep(Duration::from_secs(1));
        }
        ended.join().expect("the campaign succeeds")
    })?;
    lab.json(words!("data rm {DATASET}"))?;

    let summary: Value = serde_json::from_slice(&fs::read(lab.path("planted/summary.json"))?)?;
    let trial = &summary["trials"][0];
    let mut kinds: Vec<_> =
        list(&trial["flaws"]).iter().map(|flaw| string(&flaw["kind"])).collect();
    kinds.sort_unstable();
    let planted = [
        "foreign-guest",
        "guest-paused",
        "input-cached",
        "replicas-moved",
        "task-retried",
        "wrong-output",
    ];
    assert_eq!((&trial["valid"], &kinds[..]), (&false.into(), &planted[..]), "{trial}");
    Ok(())
}

pub fn a_detached_campaign_stops_in_time_and_is_fetched(lab: &Lab) -> Result<()> {
    write_experiment(lab, "night.toml", "workloads = 'dfsio'\nmodes = 'morpho'")?;
    lab.json(words!("bench night.toml --out night --repeats 100 --until 100s --detach"))?;
    assert_has(
        &lab.exits(2, words!("bench night.toml --out night --detach"))?,
        "--attach, --fetch or --stop",
    );
    assert_has(&lab.text(words!("bench night.toml --out night --fetch"))?, "still running");

    // Another controller needs only the two files.
    let summary = lab.json(words!("bench night.toml --out morning --attach"))?;
    let ran = list(&summary["trials"]).len();
    assert!((1..10).contains(&ran), "{}", fs::read_to_string(lab.path("morning/detached.log"))?);
    assert_all_valid(&summary, ran);
    assert_has(&fs::read_to_string(lab.path("morning/detached.log"))?, "Time ran out");
    assert_eq!(lab.on_host("a1", "pgrep -f '[m]orpho-door'; true")?, "");
    lab.assert_nothing_left()
}

pub fn every_workload_is_found_right_in_a_campaign() -> Result<()> {
    let lab = Lab::start(include_str!("../../testbed/demo.toml"), &hypervisor())?;
    build_jar(&lab)?;
    let jar = "[jars.own]\nfile = 'own.jar'\nclass = 'PrefixCount'\nargs = ['{output}', '{input}', 'label']\ninput = 'text'";
    let keys = format!(
        "workloads = ['grep', 'sort', 'terasort', 'dfsio', 'own']\nmodes = ['morpho', 'remote']\nsettings.prefix = 'a'\n{jar}"
    );
    write_experiment(&lab, "all.toml", &keys)?;
    assert_all_valid(&lab.json(words!("bench all.toml --out all"))?, 10);
    Ok(())
}

/// Each worker has a quarter of a core, so that four leave the machine's cores idle enough.
const ONE_SLOW_DISK: &str = r#"name = "slow"
network.subnet = "10.77.0.0/16"
host_defaults = { rack = "r1", cores = 4096, memory = "16GiB", reserve = { cores = 1, memory = "2GiB" } }
hosts = [
    { name = "head", address = "10.77.1.1", guests = "10.77.1.16/28", roles = ["master"] },
    { name = "node", address = "10.77.2.1", guests = "10.77.2.16/28", roles = ["worker", "storage"], disk_rate = "16MB/s" },
]
"#;

pub fn guests_that_share_a_disk_slow_down_and_account_for_its_bytes() -> Result<()> {
    let lab = Lab::prepare(ONE_SLOW_DISK)?;
    lab.json(words!("lab up --testbed original.toml --dir lab --hypervisor lxc --scale 0.25"))?;
    fs::write(
        lab.path("contention.toml"),
        include_str!("../../testbed/experiments/contention.toml"),
    )?;
    let summary = lab.json(words!("bench contention.toml --out shared --size 128MiB --block-size 32MiB --workers 1,2,4 --repeats 1"))?;
    assert_all_valid(&summary, 3);

    let column = |row: &Row, name: &str| {
        row[name].parse::<f64>().with_context(|| format!("{name} in {row:?}"))
    };
    for disk in rows(&lab, "shared/disks.csv")?.iter().filter(|row| row["host"] == "node") {
        let attributed =
            (column(disk, "hdfs_bytes")? + column(disk, "guest_bytes")?) / column(disk, "bytes")?;
        eprintln!("{} guests: {attributed:.3} of the disk's bytes are attributed", disk["guests"]);
        assert!((0.9..1.1).contains(&attributed), "{disk:?}");
    }
    let guests = rows(&lab, "shared/guests.csv")?;
    let mean = |sharing: &str, name| {
        let of_these =
            guests.iter().filter(|row| row["workers_on_disk"] == sharing && !row[name].is_empty());
        let values = of_these.map(|row| column(row, name)).collect::<Result<Vec<_>>>()?;
        anyhow::Ok(values.iter().sum::<f64>() / values.len() as f64)
    };
    let figures = |sharing| {
        anyhow::Ok([
            mean(sharing, "maps.bytes_per_second")?,
            mean(sharing, "maps.disk_busy_share")?,
            mean(sharing, "maps.cpu_share")?,
        ])
    };
    let [alone, two, four] = [figures("1")?, figures("2")?, figures("4")?];
    eprintln!(
        "bytes a second, disk busy and CPU used: {alone:?} alone, {two:?} for two, {four:?} for four"
    );
    assert!(alone[0] > two[0] && two[0] > four[0] && alone[0] > 1.5 * four[0]);
    // They wait for the disk, and leave their CPU unused.
    assert!(four[1] > 0.7 && four[1] > alone[1] && four[2] < alone[2]);
    Ok(())
}

type Row = std::collections::HashMap<String, String>;

fn rows(lab: &Lab, file: &str) -> Result<Vec<Row>> {
    Ok(csv::Reader::from_path(lab.path(file))?.deserialize().collect::<Result<_, _>>()?)
}
