//! `simulate` on the paper's 60 jobs, against the time that it simulates, and at ten times the size.

#[expect(dead_code, reason = "other benchmarks use the rest of it")]
mod timing;

use std::{fs, path::Path, process::Command};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use timing::{median, rounds};

const PAPER: &str = include_str!("../../testbed/scenarios/paper-fig11.toml");
const ARMS: [[&str; 2]; 6] = [
    ["DLCC", "paper"],
    ["DLCC", "locality"],
    ["DLCC", "round-robin"],
    ["RDLCC", "paper"],
    ["ODCC", "round-robin"],
    ["TCC", "round-robin"],
];

/// The seconds that it simulated, its wall and CPU seconds, and its peak memory in MB.
fn simulate(scenario: &Path, [scheme, policy]: [&str; 2], disks: &str) -> Result<[f64; 4]> {
    let used = scenario.with_extension("used");
    let output = (Command::new("/usr/bin/time").args(["-f", "%e %U %S %M", "-o"]).arg(&used))
        .arg(morpho_tests::binary()?)
        .args(["simulate", "--json", "--repeats", "1", "--disk-contention", disks])
        .args(["--schemes", scheme, "--policies", policy])
        .arg(scenario)
        .output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let result: Value = serde_json::from_slice(&output.stdout)?;
    let span = result["results"][0]["span_seconds"].as_f64().context("the result has no span")?;
    let used: Vec<f64> =
        fs::read_to_string(used)?.split_whitespace().map(str::parse).collect::<Result<_, _>>()?;
    Ok([span, used[0], used[1] + used[2], used[3] * 1024.0 / 1e6])
}

fn main() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let mut larger: toml::Value = toml::from_str(PAPER)?;
    larger["data_centre"]["racks"] = 100.into();
    larger["mixes"][0]["jobs"] = 600.into();
    let [small, large] = ["small.toml", "large.toml"].map(|name| folder.path().join(name));
    fs::write(&small, PAPER)?;
    fs::write(&large, toml::to_string(&larger)?)?;

    println!(
        "| arm | disks contend | simulated | wall, CPU | over real time | memory \
         | 4,000 hosts, 600 jobs: wall, CPU | over 400 hosts | memory |"
    );
    println!("|---|---|---|---|---|---|---|---|---|");
    for (arm, disks) in ARMS.into_iter().flat_map(|arm| [(arm, "false"), (arm, "true")]) {
        // They take turns, because a machine's speed drifts.
        let both = |_| Ok([simulate(&small, arm, disks)?, simulate(&large, arm, disks)?]);
        let all: Vec<_> = (0..rounds()).map(both).collect::<Result<_>>()?;
        let [[span, wall, cpu, memory], [_, large_wall, large_cpu, large_memory]] = [0, 1]
            .map(|size| [0, 1, 2, 3].map(|at| median(all.iter().map(|it| it[size][at]).collect())));
        println!(
            "| {} ({}) | {disks} | {span:.0} s | {wall:.2} s, {cpu:.2} s | {:.0}x, {:.0}x | {memory:.0} MB \
             | {large_wall:.1} s, {large_cpu:.1} s | {:.1}x, {:.1}x | {large_memory:.0} MB |",
            arm[0],
            arm[1],
            span / wall,
            span / cpu,
            large_wall / wall,
            large_cpu / cpu,
        );
    }
    Ok(())
}
