//! What 100 ms of round trip on every ssh connection adds to commands, on 4 hosts and on 22.

#[expect(dead_code, reason = "the tests use the rest of it")]
#[path = "../lab/harness.rs"]
mod harness;
#[expect(dead_code, reason = "other benchmarks use the rest of it")]
mod timing;

use std::{
    env, fs,
    io::{self, Read, Write},
    process::{Command, Stdio},
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use harness::Lab;
use timing::{median, seconds};

const ONE_WAY: Duration = Duration::from_millis(50);
/// With this first argument, this program is ssh's proxy command.
const DELAY: &str = "delay";
const COMMANDS: [&str; 3] = ["up", "status", "down"];

fn main() -> Result<()> {
    if env::args().nth(1).is_some_and(|it| it == DELAY) {
        return run_behind_a_delay();
    }
    let (few, many) = (lab_of(4)?, lab_of(22)?);
    let (near, far) = ("lab/testbed.toml", "far.toml");
    let mut times = COMMANDS.map(|_| [const { Vec::new() }; 4]);
    for _ in 0..timing::rounds() {
        for (way, (lab, file)) in
            [(&few, near), (&few, far), (&many, near), (&many, far)].iter().enumerate()
        {
            for (command, times) in COMMANDS.iter().zip(&mut times) {
                times[way].push(seconds(|| lab.json(words!("{command} --testbed {file}")))?);
            }
        }
    }
    for (command, times) in COMMANDS.iter().zip(times) {
        let [few_near, few_far, many_near, many_far] = times.map(median);
        let (to_few, to_many) = (few_far - few_near, many_far - many_near);
        println!(
            "{command}: 4 hosts {few_near:.2} s + {to_few:.2} s, 22 hosts {many_near:.2} s + {to_many:.2} s, {:.2}x",
            to_many / to_few
        );
    }
    Ok(())
}

/// Its default cluster has a guest on every host. `far.toml` reaches them through the delay.
fn lab_of(hosts: usize) -> Result<Lab> {
    let mut testbed = format!(
        "name = 'far'\nnetwork.subnet = '10.77.0.0/16'\ncluster.workers = {}\n         host_defaults = {{ rack = 'r1', cores = 4096, memory = '16GiB', reserve = {{ cores = 1, memory = '2GiB' }} }}\n",
        hosts - 1
    );
    for number in 1..=hosts {
        let roles = if number == 1 { "'master', 'storage'" } else { "'worker'" };
        testbed += &format!(
            "[[hosts]]\nname = 'h{number}'\naddress = '10.77.{number}.1'\nguests = '10.77.{number}.16/28'\nroles = [{roles}]\n"
        );
    }
    let lab = Lab::prepare(&testbed)?;
    lab.json(words!("lab up --testbed original.toml --dir lab --hypervisor lxc --scale 1"))?;
    let (config, proxy) = (lab.path("lab/ssh_config"), env::current_exe()?);
    let delayed = format!("ProxyCommand '{}' {DELAY} nsenter", proxy.display());
    fs::write(
        lab.path("far"),
        fs::read_to_string(&config)?.replace("ProxyCommand nsenter", &delayed),
    )?;
    let text = fs::read_to_string(lab.path("lab/testbed.toml"))?;
    fs::write(lab.path("far.toml"), text.replace(&config.display().to_string(), "far"))?;
    Ok(lab)
}

/// The kernel's netem would do, but not every kernel has it.
fn run_behind_a_delay() -> Result<()> {
    // TCP's own handshake.
    thread::sleep(2 * ONE_WAY);
    let mut words = env::args().skip(2);
    let mut server = (Command::new(words.next().context("no command")?).args(words))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    let (to, from) = server.stdin.take().zip(server.stdout.take()).context("no pipes")?;
    thread::spawn(|| pass_late(io::stdin(), to));
    Ok(pass_late(from, io::stdout())?)
}

fn pass_late(mut from: impl Read + Send + 'static, mut to: impl Write) -> io::Result<()> {
    let (sender, pieces) = mpsc::channel();
    thread::spawn(move || {
        let mut buffer = [0; 1 << 16];
        while let Ok(length @ 1..) = from.read(&mut buffer)
            && sender.send((Instant::now() + ONE_WAY, buffer[..length].to_vec())).is_ok()
        {}
    });
    for (due, piece) in pieces {
        thread::sleep(due.saturating_duration_since(Instant::now()));
        to.write_all(&piece)?;
        to.flush()?;
    }
    Ok(())
}
