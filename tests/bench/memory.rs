//! Whether one type-a worker holds at the size of the paper's jobs, and the memory that it uses.

#[expect(dead_code, reason = "the tests use the rest of it")]
#[path = "../lab/harness.rs"]
mod harness;

use std::thread;

use anyhow::{Context, Result, ensure};
use harness::{Lab, number};

fn main() -> Result<()> {
    let lab = Lab::start(include_str!("unlimited.toml"), "lxc")?;
    let layout = "--workers 1 --replication 1";
    lab.json(words!("data generate records /records --size 3GB --block-size 7MiB {layout}"))?;
    for mode in ["morpho", "emr"] {
        sort(&lab, mode, "--reducers 1")?;
    }

    lab.json(words!("data generate records /blocks --size 384MiB {layout}"))?;
    lab.json(words!("data get /blocks blocks"))?;
    let emulated = Lab::start(include_str!("unlimited.toml"), "qemu")?;
    emulated.json(words!("data put {layout}", lab.path("blocks").display(), "/records"))?;
    // A reducer then holds map output in memory while the next map has its buffer full.
    sort(&emulated, "morpho", "--reducers 4 -D mapreduce.job.reduce.slowstart.completedmaps=0")
}

fn sort(lab: &Lab, mode: &str, options: &str) -> Result<()> {
    lab.json(words!("up --workers 1 --input /records --mode {mode}"))?;
    let (result, peaks) = thread::scope(|scope| {
        let watch = scope.spawn(|| lab.in_guest("w01", include_str!("peak.sh")));
        let paths = "--input /records --output /sorted -D dfs.replication=1";
        let result = lab.json(words!("run sort --on ada {paths} {options}"));
        lab.in_guest("w01", "touch /tmp/stop")?;
        anyhow::Ok((result?, watch.join().expect("it does not panic")?))
    })?;
    let log = lab.in_guest("master", "cat /scratch/jobs/*/job/client.log")?;
    let counter = |name: &str| {
        let value = log.lines().find_map(|line| line.trim().strip_prefix(name)?.strip_prefix('='));
        value.unwrap_or("0")
    };
    let lost = ["Failed map", "Failed reduce", "Killed map", "Killed reduce"];
    ensure!(
        lost.iter().all(|it| counter(&format!("{it} tasks")) == "0"),
        "a task was retried:\n{log}"
    );
    ensure!(counter("Map input records") == counter("Reduce output records"), "records were lost");
    let (kib, tasks) = peaks.trim().split_once(' ').context("the worker was not sampled")?;
    println!(
        "{} in {mode} mode: {} records from {} maps, none retried, in {:.0} s; at most {} MiB and {tasks} tasks at once",
        result["hypervisor"],
        counter("Reduce output records"),
        counter("Launched map tasks"),
        number(&result["total_seconds"]),
        kib.parse::<u32>()? / 1024
    );
    lab.json(words!("down"))?;
    lab.json(words!("data rm /sorted")).map(drop)
}
