//! Kills a command at one of its steps. The steps are those that it announces in a whole run.

use std::{collections::BTreeMap, fs, process::Command, thread, time::Duration};

use anyhow::{Context, Result, ensure};
use rand::{Rng, RngExt};

use super::scene::{PATIENCE, Scene, until_none};
use crate::{
    harness::{Running, binary, hypervisor, list, succeed},
    words,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Victim {
    Up,
    Run,
    EmrRun,
    Put,
    Down,
    LabUp,
}

pub struct Step {
    pub name: String,
    /// How often a run takes it at least.
    times: usize,
}

/// A quick run never takes this step, which changes nothing.
const BY_THE_CLOCK: &str = "reading consoles";

fn step_of(line: &str) -> Option<&str> {
    Some(line.split_once("s] step: ")?.1.split_once(": ")?.0)
}

const SMALL_LAB: &str = r#"name = "small"
network.subnet = "10.78.0.0/16"
host_defaults = { rack = "r1", cores = 4, memory = "4GiB", reserve = { cores = 1, memory = "1GiB" }, disk_rate = "100MB/s" }
hosts = [
    { name = "head", address = "10.78.1.1", guests = "10.78.1.16/28", roles = ["master"] },
    { name = "a1", address = "10.78.2.1", guests = "10.78.2.16/28", roles = ["worker", "storage"] },
]
"#;

impl Victim {
    fn start(self, scene: &Scene) -> Result<Running> {
        let line = match self {
            Self::Up => "up --input /kept",
            Self::Run => "run wordcount --input /kept --output /out",
            Self::EmrRun => "run wordcount --input /kept --output /out --mode emr",
            Self::Put => "data put tree /out --workers 2 --block-size 1MiB",
            Self::Down => "down",
            Self::LabUp => {
                &format!("lab up --testbed small.toml --dir small --hypervisor {}", hypervisor())
            }
        };
        scene.spawn(words!("{line}"))
    }

    /// What it has printed when the steps begin that it is killed at. The others are `Run`'s.
    fn first_words(self) -> &'static str {
        if self == Self::EmrRun { "load: starting" } else { "" }
    }

    fn prepare(self, scene: &Scene) -> Result<()> {
        match self {
            Self::Down => scene.lab.json(words!("up")).map(drop),
            Self::LabUp => Ok(fs::write(scene.lab.path("small.toml"), SMALL_LAB)?),
            _ => Ok(()),
        }
    }

    /// By name, since hosts are worked on in no fixed order.
    pub fn steps(self, scene: &Scene) -> Result<Vec<Step>> {
        self.prepare(scene)?;
        let (progress, mut times) = (self.start(scene)?.exits(0)?, BTreeMap::<_, usize>::new());
        ensure!(self.undo(scene)?, "a whole run did not do its work");
        let counted = progress.lines().skip_while(|line| !line.contains(self.first_words()));
        for name in counted.filter_map(step_of).filter(|name| *name != BY_THE_CLOCK) {
            *times.entry(name).or_default() += 1;
        }
        ensure!(!times.is_empty(), "it announced no step");
        // A step that is taken many times is a poll, which another run may take less often.
        let step = |(name, times): (&str, usize)| Step {
            name: name.into(),
            times: times.min(4.max(times / 2)),
        };
        Ok(times.into_iter().map(step).collect())
    }

    /// Twice: the command is run again after the first, and `down` follows the second.
    pub fn kill_at(self, scene: &Scene, step: &Step, random: &mut impl Rng) -> Result<()> {
        self.kill(scene, step, random)?;
        let (code, errors) = self.start(scene)?.finish()?;
        // It may have been killed with nothing left to do.
        let was_done = code == Some(2) && errors.contains("/out already exists");
        ensure!(code == Some(0) || was_done, "running it again gave {code:?}:\n{errors}");
        let status = scene.lab.json(words!("status"))?;
        let clusters = usize::from(self == Self::Up);
        ensure!(
            list(&status["leftovers"]).is_empty() && list(&status["clusters"]).len() == clusters,
            "{status}"
        );
        ensure!(self.undo(scene)?, "running it again did not finish the work");
        scene.check_is_as_it_began().context("after running it again")?;

        self.kill(scene, step, random)?;
        self.undo(scene).map(drop)
    }

    fn kill(self, scene: &Scene, step: &Step, random: &mut impl Rng) -> Result<()> {
        let mut times = random.random_range(1..=step.times);
        let delay = Duration::from_millis(random.random_range(0..40_u64).saturating_sub(15));
        loop {
            self.prepare(scene)?;
            let mut running = self.start(scene)?;
            if !self.first_words().is_empty() {
                running.wait_for(self.first_words())?;
            }
            let is_it = |line: &str| step_of(line) == Some(&step.name);
            if (0..times).all(|_| running.wait_until(is_it).is_ok()) {
                thread::sleep(delay);
                return running.kill();
            }
            running.exits(0)?;
            self.undo(scene)?;
            ensure!(times > 1, "it never took this step");
            times = 1;
        }
    }

    /// Takes away what the command made or left, and returns whether its work was done.
    fn undo(self, scene: &Scene) -> Result<bool> {
        let lab = &scene.lab;
        let status = lab.json(words!("status"))?;
        let guests = list(&status["clusters"]).iter().flat_map(|cluster| list(&cluster["vms"]));
        let running = guests.filter(|it| it["state"] == "running").count();
        let is_done = match self {
            Self::Up => running == 3 && lab.in_guest("w02", "pgrep java").is_ok(),
            Self::Down => list(&status["clusters"]).is_empty(),
            Self::Run | Self::EmrRun => scene.take_counts()?,
            Self::Put if scene.exists("/out")? => {
                scene.check_is_the_tree("/out")?;
                lab.json(words!("data rm /out")).map(|_| true)?
            }
            Self::Put => false,
            Self::LabUp => {
                let works =
                    lab.output(words!("data ls --testbed small/testbed.toml"))?.status.success();
                lab.json(words!("lab down --dir small"))?;
                let folder = lab.path("small").display().to_string();
                ensure!(
                    fs::read_dir(&folder).map_or(0, Iterator::count) == 0,
                    "the lab has left files"
                );
                until_none(PATIENCE, || traces_of(&folder))?;
                works
            }
        };
        scene.clear(&status)?;
        Ok(is_done)
    }
}

/// The processes and loop devices that name this path.
fn traces_of(path: &str) -> Result<Option<String>> {
    let all = succeed(Command::new("sh").args(["-c", "ps -ww -eo args; losetup"]))?;
    Ok(String::from_utf8_lossy(&all).lines().find(|line| line.contains(path)).map(Into::into))
}

/// Each build is killed at the first step that none has been killed at, until one ends.
pub fn kill_image_builds(scene: &Scene) -> Result<String> {
    let cache = tempfile::tempdir_in(scene.lab.path(""))?;
    let mut killed_at = Vec::new();
    loop {
        // It needs the network, which the labs' commands do not have.
        let mut build = Command::new("timeout");
        build
            .arg("1800")
            .arg(binary()?)
            .args(["-v", "image", "build"])
            .env("MORPHO_CACHE", cache.path());
        let mut running = Running::start(build)?;
        let is_new =
            |line: &str| step_of(line).is_some_and(|it| !killed_at.contains(&it.to_owned()));
        let Ok(line) = running.wait_until(is_new) else {
            running.exits(0)?;
            break;
        };
        running.kill()?;
        killed_at.extend(step_of(&line).map(String::from));
        until_none(PATIENCE, || {
            let files = [fs::read_dir("/var/tmp")?, fs::read_dir(cache.path())?]
                .into_iter()
                .flatten()
                .flatten();
            let mut names = files.map(|it| it.file_name().to_string_lossy().into_owned());
            let file =
                names.find(|it| it.starts_with("morpho-image-") || it.starts_with("partial-"));
            Ok(file.or(traces_of("/var/tmp/morpho-image-")?))
        })?;
    }
    let verify = r#"for image in "$0"/images/*; do cd "$image" && sha256sum --check SHA256SUMS || exit; done"#;
    succeed(Command::new("sh").args(["-c", verify]).arg(cache.path()))?;
    Ok(killed_at.join(", "))
}
