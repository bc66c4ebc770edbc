//! Jobs on blocks of 128 MiB under both tunings, with two vCPUs in all.

#[expect(dead_code, reason = "the tests use the rest of it")]
#[path = "../lab/harness.rs"]
mod harness;
mod timing;

use std::{fs, io::Write};

use anyhow::{Result, ensure};
use harness::Lab;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use timing::{medians, seconds};

fn main() -> Result<()> {
    let lab = Lab::start(include_str!("unlimited.toml"), "lxc")?;
    write_text(&lab, 512 << 20)?;
    let layout = "--workers 2 --replication 2 --confine";
    lab.json(words!("data put text /text {layout}"))?;
    lab.json(words!("data generate records /records --size 1GiB {layout}"))?;

    for (job, input) in [("wordcount", "/text"), ("sort", "/records")] {
        for cluster in ["--vm-type a --workers 2", "--vm-type b --workers 1"] {
            let sizes = std::cell::RefCell::new(Vec::new());
            let run = |tuning| {
                let paths = format!("--input {input} --output /out -D dfs.replication=1");
                let time =
                    seconds(|| lab.json(words!("run {job} {paths} {cluster} --tuning {tuning}")))?;
                sizes.borrow_mut().push(lab.json(words!("blocks --input /out"))?["bytes"].clone());
                lab.json(words!("data rm /out")).map(|_| time)
            };
            let [fast, stock] = medians(timing::rounds(), [&|| run("fast"), &|| run("stock")])?;
            let sizes: Vec<_> = sizes.take().iter().map(harness::number).collect();
            // Sort's records with equal keys may change places, and the file's sync marks with them.
            ensure!(sizes.iter().all(|it| (it - sizes[0]).abs() < 1000.0), "the outputs differ");
            println!("{job} {cluster}: fast {fast:.1} s, stock {stock:.1} s, {:.2}x", stock / fast);
        }
    }
    Ok(())
}

/// A million words with Zipf's frequencies. The generator's thousand would flatter a combiner.
fn write_text(lab: &Lab, size: usize) -> Result<()> {
    let (mut random, mut text) = (ChaCha8Rng::seed_from_u64(7), Vec::with_capacity(size));
    while text.len() < size - 16 {
        let rank = 1e6_f64.powf(random.random()) as u32;
        let separator = if random.random_ratio(1, 12) { '\n' } else { ' ' };
        write!(text, "{:x}{separator}", rank.wrapping_mul(2_654_435_761))?;
    }
    Ok(fs::write(lab.path("text"), text)?)
}
