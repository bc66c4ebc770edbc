//! `plan --offline` for 1,000 workers on 4,000 hosts, against `wc -w` on the same block report.

#[expect(dead_code, reason = "other benchmarks use the rest of it")]
mod timing;

use std::{
    fs,
    io::{BufWriter, Write},
    net::Ipv4Addr,
    path::Path,
    process::Command,
};

use anyhow::{Result, ensure};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use timing::{medians, seconds};

const HOSTS: u32 = 4000;
const RACK: u32 = 40;
const BLOCK: u64 = 128 << 20;

struct Shape {
    name: &'static str,
    /// Blocks lie on the first this many hosts.
    holders: u32,
    /// Above 1, low-numbered hosts get more of them.
    skew: i32,
    blocks_per_file: u64,
}

const SHAPES: [Shape; 5] = [
    Shape { name: "on all hosts", holders: HOSTS, skew: 1, blocks_per_file: 8 },
    Shape { name: "on 2,000 hosts", holders: 2000, skew: 1, blocks_per_file: 8 },
    Shape { name: "on 600 hosts", holders: 600, skew: 1, blocks_per_file: 8 },
    Shape { name: "skewed", holders: HOSTS, skew: 3, blocks_per_file: 8 },
    Shape { name: "a file for each block", holders: HOSTS, skew: 1, blocks_per_file: 1 },
];

fn address(host: u32, offset: u32) -> Ipv4Addr {
    Ipv4Addr::from_bits(Ipv4Addr::new(10, 64, 0, 0).to_bits() + 16 * (host + 1) + offset)
}

fn testbed() -> String {
    let host = |host| {
        format!(
            "[[hosts]]\nname = 'h{host}'\nrack = 'r{}'\naddress = '{}'\nguests = '{}/29'\ncores = {}\n\
             memory = '32GiB'\nreserve = {{ cores = 2, memory = '8GiB' }}\nroles = [{}]\n",
            host / RACK,
            address(host, 1),
            address(host, 8),
            if host == HOSTS { 12 } else { 8 },
            if host == HOSTS { "'master'" } else { "'worker', 'storage'" }
        )
    };
    format!(
        "name = 'large'\nnetwork.subnet = '10.64.0.0/14'\n{}",
        (0..=HOSTS).map(host).collect::<String>()
    )
}

/// Two replicas in one rack and one in another, as Hadoop 3 prints them.
fn write_report(path: &Path, shape: &Shape, blocks: u64) -> Result<()> {
    let (mut out, mut random) =
        (BufWriter::new(fs::File::create(path)?), ChaCha8Rng::seed_from_u64(1));
    let per_file = shape.blocks_per_file;
    writeln!(
        out,
        "FSCK started by hdfs from /10.64.0.1 for path /in at Sat Jan 02 08:00:00 UTC 2027\n/in <dir>"
    )?;
    for block in 0..blocks {
        if block % per_file == 0 {
            let size = per_file * BLOCK;
            writeln!(
                out,
                "\n/in/part-{block:07} {size} bytes, replicated: replication=3, {per_file} block(s):  OK"
            )?;
        }
        let first = (random.random::<f64>().powi(shape.skew) * f64::from(shape.holders)) as u32;
        let rack_start = first - first % RACK;
        let second = rack_start + (first + random.random_range(1..RACK)) % RACK;
        let third = (rack_start + random.random_range(RACK..shape.holders)) % shape.holders;
        let entry = |host| {
            format!(
                "DatanodeInfoWithStorage[{}:9866,DS-{host:08x}-0000-4000-8000-000000000000,DISK]",
                address(host, 1)
            )
        };
        let (number, id, list) =
            (block % per_file, block + (1 << 30), [first, second, third].map(entry).join(", "));
        writeln!(
            out,
            "{number}. BP-1-10.64.0.1-1798874709729:blk_{id}_1001 len={BLOCK} Live_repl=3  [{list}]"
        )?;
    }
    let (size, files) = (blocks * BLOCK, blocks / per_file);
    writeln!(
        out,
        "\nStatus: HEALTHY\n Total size:\t{size} B\n Total files:\t{files}\n Total blocks (validated):\t{blocks}"
    )?;
    Ok(out.flush()?)
}

fn main() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let binary = morpho_tests::binary()?.display().to_string();
    let run = |script: &str| {
        let status = Command::new("sh")
            .args(["-c", script, &binary])
            .current_dir(&folder)
            .env("LC_ALL", "C.UTF-8")
            .status()?;
        ensure!(status.success(), "`{script}` failed");
        Ok(())
    };
    let plan = |report| {
        run(&format!(
            "/usr/bin/time -f %M -o {report}.kib \"$0\" plan --offline --testbed testbed.toml \
             --blocks {report} --workers 1000 --json >{report}.json"
        ))
    };
    fs::write(folder.path().join("testbed.toml"), testbed())?;

    println!(
        "| a million blocks | `plan` | over `wc -w` | over a tenth of the blocks | peak memory | host-local |"
    );
    println!("|---|---|---|---|---|---|");
    for shape in &SHAPES {
        write_report(&folder.path().join("large"), shape, 1_000_000)?;
        write_report(&folder.path().join("small"), shape, 100_000)?;
        let [large, count, small] = medians(
            5,
            [&|| seconds(|| plan("large")), &|| seconds(|| run("wc -w large >words")), &|| {
                seconds(|| plan("small"))
            }],
        )?;
        let read = |name| fs::read_to_string(folder.path().join(name));
        let megabytes = read("large.kib")?.trim().parse::<f64>()? * 1024.0 / 1e6;
        let result: serde_json::Value = serde_json::from_str(&read("large.json")?)?;
        let local = result["predicted"]["host_local"].as_f64().unwrap_or(f64::NAN) * 100.0;
        println!(
            "| {} | {large:.1} s | {:.1}x | {:.1}x | {megabytes:.0} MB | {local:.1}% |",
            shape.name,
            large / count,
            large / small
        );
    }
    Ok(())
}
