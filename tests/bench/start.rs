//! A short job and a cluster's start under both tunings, and what the orchestrator itself uses.

#[expect(dead_code, reason = "the tests use the rest of it")]
#[path = "../lab/harness.rs"]
mod harness;
mod timing;

use std::fs;

use anyhow::{Result, ensure};
use harness::{Lab, succeed};
use timing::{medians, seconds};

const GREP: &str = "run grep --pattern diurnalness --workers 4 --input /text --output /matches";

fn main() -> Result<()> {
    let lab = Lab::start(include_str!("unlimited.toml"), "lxc")?;
    let generate = "data generate text /text --size 256MiB --block-size 16MiB --workers 2";
    lab.json(words!("{generate}"))?;
    let blocks = &lab.json(words!("blocks --input /text"))?["blocks"];

    let outputs = std::cell::RefCell::new(Vec::new());
    let grep = |tuning| {
        let time = seconds(|| lab.json(words!("{GREP} --tuning {tuning}")))?;
        outputs.borrow_mut().push(lab.parts("/matches")?);
        lab.json(words!("data rm /matches")).map(|_| time)
    };
    let [fast, stock] = medians(timing::rounds(), [&|| grep("fast"), &|| grep("stock")])?;
    ensure!(outputs.take().windows(2).all(|pair| pair[0] == pair[1]), "the outputs differ");
    println!(
        "run grep, {blocks} blocks: fast {fast:.1} s, stock {stock:.1} s, {:.1}x",
        stock / fast
    );

    let up = |tuning| {
        let time = seconds(|| lab.json(words!("up --workers 4 --input /text --tuning {tuning}")))?;
        lab.json(words!("down")).map(|_| time)
    };
    let [fast, stock] = medians(timing::rounds(), [&|| up("fast"), &|| up("stock")])?;
    println!("up: fast {fast:.1} s, stock {stock:.1} s, {:.1}x", stock / fast);

    let time = ["time", "--output=used", "--format=%e %U %S %M"];
    succeed(&mut lab.command_under(&time, words!("{GREP}"))?)?;
    let used = fs::read_to_string(lab.path("used"))?;
    let used: Vec<f64> = used.split_whitespace().map(str::parse).collect::<Result<_, _>>()?;
    println!(
        "the orchestrator with its ssh clients: {:.1}% of the run's {:.1} s in CPU time, {:.0} MB",
        (used[1] + used[2]) / used[0] * 100.0,
        used[0],
        used[3] * 1.024e-3
    );
    Ok(())
}
