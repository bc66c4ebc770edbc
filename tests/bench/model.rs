//! `model fit` on made-up campaigns of 1,000 and 10,000 trials, and the commands that use its model.

mod made_up;
#[expect(dead_code, reason = "other benchmarks use the rest of it")]
mod timing;

use std::process::Command;

use anyhow::Result;
use made_up::{make_bundle, output};
use timing::{median, rounds};

const COMMANDS: [&str; 6] = [
    "model fit 1000 --out model.json",
    "model fit 10000 --out model.json",
    "predict --model model.json --workload sort --size 48GB --workers 16",
    "predict --model model.json --workload sort --size 10TB --workers 128",
    "predict --model model.json --workload sort --size 1TB --deadline 1000h",
    "advise 1000",
];

fn main() -> Result<()> {
    let (binary, folder) = (morpho_tests::binary()?, tempfile::tempdir_in("/var/tmp")?);
    for trials in [1000, 10_000] {
        make_bundle(&binary, &folder.path().join(trials.to_string()), trials)?;
    }
    let measure = |command: &str| {
        let mut time = Command::new("/usr/bin/time");
        time.args(["-f", "%e %M"]).arg(&binary).args(command.split(' ')).current_dir(&folder);
        let (_, errors) = output(&mut time)?;
        let used = errors.lines().last().unwrap_or_default().split(' ');
        Ok(used.map(str::parse).collect::<Result<Vec<f64>, _>>()?)
    };
    // They take turns, because a machine's speed drifts.
    let round = |_| COMMANDS.into_iter().map(measure).collect::<Result<Vec<_>>>();
    let all = (0..rounds()).map(round).collect::<Result<Vec<_>>>()?;
    println!("| command | time | memory |\n|---|---|---|");
    for (at, command) in COMMANDS.iter().enumerate() {
        let [seconds, kib] =
            [0, 1].map(|figure| median(all.iter().map(|it| it[at][figure]).collect()));
        println!("| `{command}` | {seconds:.2} s | {:.0} MB |", kib * 1024.0 / 1e6);
    }
    Ok(())
}
