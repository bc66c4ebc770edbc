//! The commands that no other benchmark times, once each on a small lab and on a large one.

#[expect(dead_code, reason = "the tests use the rest of it")]
#[path = "../lab/harness.rs"]
mod harness;
#[expect(dead_code, reason = "other benchmarks use the rest of it")]
mod timing;

use std::fs;

use anyhow::Result;
use harness::Lab;
use timing::seconds;

const COMMANDS: [&str; 18] = [
    "lab up --testbed original.toml --dir lab --hypervisor lxc --scale 1",
    "check --quick",
    "check",
    "cores",
    "topology",
    "inventory --out inventory",
    "image install",
    "bench paper.toml --dry-run --size 1GB --workers 4,8",
    "data put files /files",
    "data ls",
    "plan --input /files",
    "up --input /files",
    "ssh -- true",
    "logs",
    "logs --save logs",
    "down",
    "data rm /files",
    "lab down --dir lab",
];

fn main() -> Result<()> {
    let small = time_all(include_str!("../../testbed/demo.toml"), 10)?;
    let large = time_all(include_str!("../../testbed/22node.toml"), 2000)?;
    println!(
        "| command | 8 hosts, 10 files, 4 workers | 22 hosts, 2,000 files, 16 workers |\n|---|---|---|"
    );
    for ((command, small), large) in COMMANDS.iter().zip(small).zip(large) {
        println!("| `{command}` | {small:.2} s | {large:.2} s |");
    }
    Ok(())
}

fn time_all(testbed: &str, files: usize) -> Result<Vec<f64>> {
    let lab = Lab::prepare(testbed)?;
    let experiment = include_str!("../../testbed/experiments/paper-48gb.toml");
    fs::write(lab.path("paper.toml"), experiment.replace("hosts = 8", "hosts = 2"))?;
    fs::create_dir(lab.path("files"))?;
    (0..files).try_for_each(|it| fs::write(lab.path(&format!("files/{it}")), "one line\n"))?;
    COMMANDS.iter().map(|command| seconds(|| lab.text(words!("{command}")))).collect()
}
