//! `data put`, `data get` and `blocks` against Hadoop's own tools. Those run on the master host with
//! the image's class-data archive, and their files are already there.

#[expect(dead_code, reason = "the tests use the rest of it")]
#[path = "../lab/harness.rs"]
mod harness;
mod timing;

use std::fs;

use anyhow::{Result, ensure};
use harness::Lab;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use timing::{medians, seconds};

/// A folder on the master host, and how Hadoop's tools there see it.
const THERE: (&str, &str) = ("/run/morpho/hdfs/local", "/scratch/local");

fn main() -> Result<()> {
    let lab = Lab::start(include_str!("unlimited.toml"), "lxc")?;
    fs::create_dir(lab.path("local"))?;
    lab.on_host("head", &format!("mkdir -m 777 {}", THERE.0))?;

    for (name, files, size) in [("large", 1, 1 << 30), ("small", 1000, 20_000)] {
        write_files(&lab, name, files, size)?;
        transfers(&lab, name, &format!("{files} of {size} bytes"))?;
    }

    write_files(&lab, "many", 10_000, 10)?;
    lab.json(words!("data put local/many /many --replication 1"))?;
    let ours = || {
        ensure!(lab.json(words!("blocks --input /many"))?["blocks"] == 10_000);
        Ok(())
    };
    let fsck = || {
        let report = lab.on_host("head", "hadoop fsck /many -files -blocks -locations")?;
        ensure!(report.contains("HEALTHY"));
        Ok(())
    };
    show("blocks, 10000 files", medians(5, [&|| seconds(ours), &|| seconds(fsck)])?);
    Ok(())
}

fn write_files(lab: &Lab, name: &str, files: usize, size: usize) -> Result<()> {
    let (mut random, mut content) = (ChaCha8Rng::seed_from_u64(3), vec![0; size]);
    fs::create_dir(lab.path("local").join(name))?;
    (0..files).try_for_each(|number| {
        random.fill_bytes(&mut content);
        Ok(fs::write(lab.path(&format!("local/{name}/{number}")), &content)?)
    })
}

fn transfers(lab: &Lab, name: &str, what: &str) -> Result<()> {
    let hadoop =
        |arguments: String| lab.on_host("head", &format!("hadoop fs {arguments}")).map(drop);
    let here = format!("'{}'", lab.path("local").display());
    lab.on_host("head", &format!("cp -r {here}/{name} {}", THERE.0))?;
    let afresh = |put: &dyn Fn() -> Result<()>| {
        hadoop(format!("-rm -r -f /{name}"))?;
        settle(lab)?;
        seconds(put)
    };
    let ours = || lab.json(words!("data put local/{name} /{name}")).map(drop);
    let theirs = || hadoop(format!("-put {}/{name} /{name}", THERE.1));
    show(
        &format!("put, {what}"),
        medians(timing::rounds(), [&|| afresh(&ours), &|| afresh(&theirs)])?,
    );

    let checked = |get: &dyn Fn() -> Result<()>, folder: &str| {
        settle(lab)?;
        let time = seconds(get)?;
        lab.on_host("head", &format!("cd {folder} && diff -r {name} copy && rm -r copy"))
            .map(|_| time)
    };
    let ours = || lab.json(words!("data get /{name} local/copy")).map(drop);
    let theirs = || hadoop(format!("-get /{name} {}/copy", THERE.1));
    show(
        &format!("get, {what}"),
        medians(timing::rounds(), [&|| checked(&ours, &here), &|| checked(&theirs, THERE.0)])?,
    );
    Ok(())
}

/// So that nobody pays for what the one before left to be written.
fn settle(lab: &Lab) -> Result<()> {
    lab.on_host("head", "sync; sync").map(drop)
}

fn show(what: &str, [ours, hadoop]: [f64; 2]) {
    println!("{what}: ours {ours:.2} s, Hadoop's {hadoop:.2} s, {:.2}x", hadoop / ours);
}
