//! A campaign of ten-minute trials on the paper's 22 hosts, with random figures.

use std::{fs, io::Write, path::Path, process::Command};

use anyhow::{Context, Result, ensure};
use flate2::{Compression, write::GzEncoder};
use morpho_testbed::Testbed;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

const SECONDS: u64 = 600;
const MAPS: usize = 360;
const TESTBED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../testbed/22node.toml");
const EXPERIMENT: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../testbed/experiments/paper-48gb.toml");

pub fn output(command: &mut Command) -> Result<(String, String)> {
    let output = command.env("MORPHO_TESTBED", TESTBED).output()?;
    let [printed, errors] =
        [output.stdout, output.stderr].map(|it| String::from_utf8_lossy(&it).into_owned());
    ensure!(output.status.success(), "{command:?}: {errors}");
    Ok((printed, errors))
}

fn write_packed(file: &Path, text: &str) -> Result<()> {
    let mut packed = GzEncoder::new(fs::File::create(file)?, Compression::fast());
    packed.write_all(text.as_bytes())?;
    Ok(packed.finish().map(drop)?)
}

/// Every host talks to every other all the time, which is the worst case.
fn samples(testbed: &Testbed, plan: &Value, random: &mut ChaCha8Rng) -> Value {
    let mut track = |subject: Value, metrics: &[(&str, u64)]| {
        let mut grow = |most: u64| {
            let step = |sum: &mut u64, _| {
                Some(std::mem::replace(sum, *sum + random.random_range(0..most)))
            };
            (0..=SECONDS).scan(0, step).collect::<Vec<_>>()
        };
        let counters: serde_json::Map<_, _> =
            metrics.iter().map(|(name, most)| ((*name).into(), json!(grow(*most)))).collect();
        json!({"subject": subject, "times": Vec::from_iter((0..=SECONDS).map(|it| it as f64 + 0.123)), "counters": counters})
    };
    let disk = [
        ("read_bytes", 1 << 26),
        ("written_bytes", 1 << 26),
        ("requests", 500),
        ("request_milliseconds", 4000),
        ("busy_milliseconds", 1000),
        ("cpu_microseconds", 1_000_000),
    ];
    let sent = ["shuffle_bytes", "hdfs_read_bytes", "hdfs_write_bytes", "other_bytes"]
        .map(|it| (it, 1 << 20));
    let host = |host: &morpho_testbed::Host| {
        let guests =
            plan["vms"].as_array().into_iter().flatten().filter(|it| it["host"] == *host.name);
        let subjects = ["disk", "hdfs", "machine", "sampler"]
            .map(Value::from)
            .into_iter()
            .chain(guests.map(|it| json!({"guest": it["label"]})));
        let mut tracks: Vec<_> = subjects.map(|subject| track(subject, &disk)).collect();
        tracks
            .extend(testbed.hosts.iter().map(|other| track(json!({"sent-to": other.name}), &sent)));
        (host.name.clone(), json!(tracks))
    };
    Value::Object(testbed.hosts.iter().map(host).collect())
}

fn history(workers: usize, random: &mut ChaCha8Rng) -> String {
    let turn = 400_000 / MAPS.div_ceil(workers);
    let attempt = |at: usize| {
        let (kind, start, length) = if at < MAPS {
            ("MAP", 30_000 + at / workers * turn, turn)
        } else {
            ("REDUCE", 400_000, 150_000)
        };
        let (end, guest) = (
            start + random.random_range(length / 2..length),
            format!("morpho-w{:02}", at % workers + 1),
        );
        let used =
            ["HDFS_BYTES_READ", "HDFS_BYTES_WRITTEN", "REDUCE_SHUFFLE_BYTES", "CPU_MILLISECONDS"];
        let count = |name: &str| {
            let value = if name.contains("BYTES") { 1 << 27 } else { length / 2 };
            json!({"name": name, "displayName": "HDFS: Number of bytes read", "value": value})
        };
        let counts: Vec<_> = ["ANOTHER_COUNTER"; 36].into_iter().chain(used).map(count).collect();
        let finished = json!({"attemptId": at.to_string(), "shuffleFinishTime": start + length / 4, "sortFinishTime": start + length / 3,
            "finishTime": end, "hostname": guest, "counters": {"groups": [{"counts": counts}]}});
        let started = json!({"attemptId": at.to_string(), "startTime": start});
        [("STARTED", started), ("FINISHED", finished)]
            .map(|(what, event)| {
                format!("{{\"type\":\"{kind}_ATTEMPT_{what}\",\"event\":{{\"c\":{event}}}}}\n")
            })
            .concat()
    };
    (0..MAPS + workers).map(attempt).collect()
}

pub fn make_bundle(binary: &Path, folder: &Path, count: usize) -> Result<()> {
    let json_of = |line: String| {
        anyhow::Ok(serde_json::from_str::<Value>(
            &output(Command::new(binary).args(line.split(' ')).arg("--json"))?.0,
        )?)
    };
    let (testbed, mut random) =
        (Testbed::parse(&fs::read_to_string(TESTBED)?, TESTBED)?, ChaCha8Rng::seed_from_u64(0));
    fs::create_dir_all(folder.join("allocations/a"))?;
    fs::copy(EXPERIMENT, folder.join("experiment.toml"))?;
    fs::write(folder.join("bundle.json"), r#"{"format": 1, "id": "made-up"}"#)?;
    let allocation = json!({"id": "a", "version": "0", "image": "none", "tuning": "fast", "guest_cpu": "host",
        "racks": "labels", "testbed": testbed, "hosts": {}});
    fs::write(folder.join("allocations/a/allocation.json"), allocation.to_string())?;

    let block = json!({"id": 1, "size": 1 << 27, "replicas": [], "readable": true});
    let file =
        json!({"path": "/i/a", "striped": false, "open": false, "blocks": vec![block; MAPS]});
    let blocks = json!({"root": "/i", "files": [file], "folders": [], "chosen": [], "doubts": []});
    for kind in ["text", "records"] {
        let name = format!("allocations/a/{kind}-48GB-in-128MiB-on-8-x3-confined.json");
        fs::write(folder.join(name), json!({"blocks": blocks, "digests": {}}).to_string())?;
    }

    let trials =
        json_of(format!("bench {EXPERIMENT} --dry-run --repeats {}", count.div_ceil(100)))?;
    for (case, number) in trials["trials"].as_array().context("no trials")?.iter().zip(0..count) {
        let (id, workers) =
            (format!("{number:05}"), case["workers"].as_u64().context("no workers")?);
        let (trial, shape) =
            (folder.join("trials").join(&id), folder.join(format!("shape-{workers}")));
        if fs::create_dir(&shape).is_ok() {
            let plan = json_of(format!("plan --offline --workers {workers}"))?;
            write_packed(
                &shape.join("samples.json.gz"),
                &samples(&testbed, &plan, &mut random).to_string(),
            )?;
            write_packed(&shape.join("history.jhist.gz"), &history(workers as usize, &mut random))?;
            fs::write(shape.join("plan.json"), plan.to_string())?;
        }
        fs::create_dir_all(&trial)?;
        ["plan.json", "samples.json.gz", "history.jhist.gz"]
            .iter()
            .try_for_each(|it| fs::hard_link(shape.join(it), trial.join(it)))?;
        let job = random.random_range(400.0..560.0);
        let mut result = json!({"format": 1, "hypervisor": "kvm", "emulated": false, "input": "/i", "output": "/o",
            "total_seconds": job + 40.0, "phases": {"up": 30, "job": job, "store": 10}});
        ["mode", "workload", "policy", "workers", "vm_type"]
            .iter()
            .for_each(|key| result[key] = case[key].clone());
        let span = json!({"from": 30, "to": SECONDS});
        let ran = json!({"result": result, "timeline": {"start": 0, "phases": [["job", span]], "sampled": span},
            "flaws": [], "counted_traffic": true, "cpu_probe_seconds": {}});
        let record = json!({"id": id, "allocation": "a", "repeat": case["repeat"], "case": case, "wall_seconds": 1, "outcome": {"ran": ran}});
        fs::write(trial.join("trial.json"), record.to_string())?;
    }
    Ok(())
}
