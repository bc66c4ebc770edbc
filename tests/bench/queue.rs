//! Submitting and listing with 10 jobs queued and with 10,000, on two servers that take turns.

#[expect(dead_code, reason = "the tests use the rest of it")]
#[path = "../lab/harness.rs"]
mod harness;
#[expect(dead_code, reason = "the tests use the rest of it")]
#[path = "../lab/server.rs"]
mod server;
mod timing;

use std::{cell::Cell, fs, thread, time::Duration};

use anyhow::{Context, Result, ensure};
use harness::Lab;
use serde_json::json;
use server::Server;
use timing::{medians, rounds, seconds};

const CLIENTS: usize = 4;

/// Returns its seconds.
type Timed<'a> = &'a dyn Fn(&Server) -> Result<f64>;

fn main() -> Result<()> {
    let lab = Lab::start(include_str!("unlimited.toml"), "lxc")?;
    lab.put_once("/in", b"one line\n", &[])?;
    // It leaves no room for another master guest, so every job waits.
    let theirs = "<domain type='qemu'><name>theirs</name><memory unit='GiB'>8</memory><os><type>hvm</type></os></domain>";
    lab.on_host("head", &format!("echo \"{theirs}\" | virsh define /dev/stdin"))?;
    let servers = [Server::start(&lab, "few", "")?, Server::start(&lab, "many", "")?];
    fill(&servers[0], 10)?;
    println!(
        "Queueing 10,000 jobs from {CLIENTS} clients took {:.1} s.\n",
        seconds(|| fill(&servers[1], 10_000))?
    );

    let submitted = Cell::new(0);
    let submit = |server: &Server| {
        let (number, mut id) = (submitted.replace(submitted.get() + 1), String::new());
        let time = seconds(|| {
            server
                .submit(words!("wordcount --input /in --output /timed/{number}"))
                .map(|it| id = it)
        });
        server.call(&format!("POST /v1/jobs/{id}/cancel"), "")?;
        // That has the server survey the hosts, on the cores that the next command needs.
        thread::sleep(Duration::from_millis(700));
        time
    };
    let command =
        |server: &Server, line: &str| seconds(|| lab.text(&server.client(words!("{line}"))));
    let get = |server: &Server, path: &str| seconds(|| server.call(&format!("GET {path}"), ""));
    let rows: [(&str, Timed); 7] = [
        ("`jobs`", &|server| command(server, "jobs")),
        ("`jobs --json`", &|server| command(server, "jobs --json")),
        ("`GET /v1/jobs?limit=10`", &|server| get(server, "/v1/jobs?limit=10")),
        ("`GET /metrics`", &|server| get(server, "/metrics")),
        ("the status page", &|server| get(server, "/")),
        ("`jobs --all`", &|server| command(server, "jobs --all")),
        ("`submit`", &submit),
    ];
    println!("| | 10 queued | 10,000 queued | ratio |\n|---|---|---|---|");
    for (name, time) in rows {
        let [few, many] = medians(17 * rounds(), [&|| time(&servers[0]), &|| time(&servers[1])])?;
        println!("| {name} | {:.1} ms | {:.1} ms | {:.2} |", few * 1e3, many * 1e3, many / few);
    }
    let [few, many] = [peak_mb(&servers[0])?, peak_mb(&servers[1])?];
    println!("| the server's peak memory | {few:.0} MB | {many:.0} MB | {:.2} |", many / few);
    Ok(())
}

fn fill(server: &Server, jobs: usize) -> Result<()> {
    let post = |number| {
        let (status, answer) = server.post(&json!({"workload": {"kind": "wordcount"}, "input": "/in", "output": format!("/out/{number}")}))?;
        ensure!(status == 201, "{answer}");
        Ok(())
    };
    thread::scope(|scope| {
        let client = |first| scope.spawn(move || (first..jobs).step_by(CLIENTS).try_for_each(post));
        Vec::from_iter((0..CLIENTS).map(client))
            .into_iter()
            .try_for_each(|it| it.join().expect("it does not panic"))
    })
}

fn peak_mb(server: &Server) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{}/status", server.pid()?))?;
    let peak =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB"));
    Ok(peak.context("no VmHWM")?.parse::<f64>()? * 1024.0 / 1e6)
}
