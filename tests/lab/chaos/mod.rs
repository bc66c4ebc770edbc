//! Seeded kills and faults. After each, the hosts must be as they began, and the data the same.

mod faults;
mod kills;
mod scene;

use std::{
    collections::{BTreeMap, btree_map::Entry},
    env,
    ops::Range,
    time::Instant,
};

use anyhow::{Context, Result, ensure};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use self::{kills::Victim, scene::Scene};
use crate::words;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Kill(Victim),
    Fault,
    /// A kill at each of its steps, since each try takes minutes.
    ImageBuild,
}

/// Seeds take these in turn, and those of one kind take its steps or faults in turn.
const WHEEL: [Kind; 20] = {
    use {Kind::*, Victim::*};
    let (up, run, put, down) = (Kill(Up), Kill(Run), Kill(Put), Kill(Down));
    [
        up,
        put,
        down,
        run,
        Kill(LabUp),
        put,
        put,
        Fault,
        down,
        put,
        up,
        run,
        Kill(EmrRun),
        down,
        put,
        run,
        put,
        Fault,
        put,
        put,
    ]
};

fn kind_of(seed: u64) -> Kind {
    if seed % 200 == 199 { Kind::ImageBuild } else { WHEEL[seed as usize % WHEEL.len()] }
}

fn run(scene: &Scene, seeds: impl Iterator<Item = u64>) -> Result<()> {
    let (mut steps, mut reached, mut failed) =
        (BTreeMap::new(), BTreeMap::<_, Vec<_>>::new(), Vec::new());
    for seed in seeds {
        let (kind, start) = (kind_of(seed), Instant::now());
        let turn = (0..seed).filter(|it| kind_of(*it) == kind).count();
        let random = &mut ChaCha8Rng::seed_from_u64(seed);
        let mut attempt = || match kind {
            Kind::Fault => faults::inject(scene, turn, random),
            Kind::ImageBuild => kills::kill_image_builds(scene),
            Kind::Kill(victim) => {
                let all = match steps.entry(kind) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(unknown) => unknown.insert(victim.steps(scene)?),
                };
                let step = &all[turn % all.len()];
                victim.kill_at(scene, step, random).with_context(|| step.name.clone())?;
                Ok(step.name.clone())
            }
        };
        match attempt().and_then(|what| scene.check_is_as_it_began().map(|()| what)) {
            Ok(what) => {
                println!("seed {seed}: {kind:?}, {what}: {:.0} s", start.elapsed().as_secs_f64());
                reached.entry(kind).or_default().push(what);
            }
            Err(error) => {
                println!("seed {seed} FAILED: {kind:?}: {error:#}");
                failed.push(seed);
                scene.recover().with_context(|| format!("recovering from seed {seed}"))?;
            }
        }
    }
    for (kind, mut reached) in reached {
        let seeds = reached.len();
        reached.sort();
        reached.dedup();
        let all = steps.get(&kind).map(|all| format!(" of its {} steps", all.len()));
        println!("{kind:?}: {seeds} seeds passed, at {}{}", reached.len(), all.unwrap_or_default());
    }
    ensure!(failed.is_empty(), "these seeds failed: {failed:?}");
    scene.check_checksums()
}

/// Every fifth packs eight guests onto a host.
fn cycle(scene: &Scene, cycles: u64) -> Result<()> {
    for cycle in 0..cycles {
        let workers = if cycle % 5 == 1 { "8 --guests-per-host 8" } else { "2" };
        let mode = ["morpho", "blind", "emr"][cycle as usize % 3];
        scene.lab.json(words!("up --mode {mode} --seed {cycle} --workers {workers}"))?;
        scene.lab.json(words!("down"))?;
    }
    scene.check_is_as_it_began()?;
    scene.check_checksums()
}

pub fn a_sample_of_seeds_and_cycles_leaves_no_trace() -> Result<()> {
    let scene = Scene::start()?;
    run(&scene, [7, 17, 60, 61, 62, 63, 64].into_iter())?;
    cycle(&scene, 2)
}

/// `make chaos SEEDS=0..200`. Ranges may follow each other, between commas.
pub fn seeds() -> Result<()> {
    let range = |text: &str| -> Option<Range<u64>> {
        let (from, to) = text.split_once("..")?;
        Some(from.parse().ok()?..to.parse().ok()?)
    };
    let ranges: Option<Vec<_>> =
        env::var("SEEDS").unwrap_or("0..200".into()).split(',').map(range).collect();
    run(&Scene::start()?, ranges.context("write SEEDS like 0..200")?.into_iter().flatten())
}

pub fn fifty_cycles() -> Result<()> {
    cycle(&Scene::start()?, 50)
}
