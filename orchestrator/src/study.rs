//! The valid trials of several campaigns, for what learns from them.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use anyhow::{Context, Result};
use itertools::Itertools;
use rayon::prelude::*;

use crate::{
    blocks::BlockMap,
    bundle::{Bundle, Details, read_json},
    counters::contention::Evidence,
    error::refuse,
    hadoop::history,
    model::observation::Observation,
    progress::Ticker,
    report,
    trial::record::{Allocation, HdfsProbe, Ran, Record},
};

/// Calibration takes two small medians from samples, which are slow to read. So many trials of each
/// workload in each mode are enough for those.
const SAMPLED: usize = 3;

pub struct Trial {
    pub bundle: Arc<Bundle>,
    pub allocation: Arc<Allocation>,
    /// As it lay in the first HDFS.
    pub input: Arc<BlockMap>,
    pub record: Record,
}

/// Campaign by campaign, oldest first. One that is named twice counts once.
pub fn open(folders: &[PathBuf]) -> Result<Vec<Trial>> {
    let bundles: Vec<_> = folders.iter().map(|it| Bundle::open(it).map(Arc::new)).try_collect()?;
    let mut trials = Vec::new();
    for bundle in bundles.iter().unique_by(|it| &it.id) {
        let (mut allocations, mut inputs) = (BTreeMap::new(), BTreeMap::new());
        for record in bundle.records()?.into_iter().filter(|it| it.ran().is_some_and(Ran::is_valid))
        {
            let (id, data) = (&record.allocation, record.case.setup.data);
            let allocation = once(allocations.entry(id.clone()), || bundle.allocation(id))?;
            let input = once(inputs.entry((id.clone(), data)), || bundle.blocks(id, &data))?;
            trials.push(Trial { bundle: Arc::clone(bundle), allocation, input, record });
        }
    }
    if trials.is_empty() {
        refuse!("there is no valid trial; `morpho-orch report DIR` shows what there is");
    }
    Ok(trials)
}

fn once<K: Ord, T>(entry: Entry<K, Arc<T>>, read: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
    Ok(Arc::clone(match entry {
        Entry::Occupied(known) => known.into_mut(),
        Entry::Vacant(place) => place.insert(Arc::new(read()?)),
    }))
}

/// Each trial's files are read, reduced and dropped in turn, on all cores.
pub fn observe(trials: &[&Trial], all_samples: bool) -> Result<Vec<Observation>> {
    let mut seen = BTreeMap::new();
    let is_sampled = |trial: &&Trial| {
        let case = &trial.record.case;
        let count = seen.entry((case.setup.workload.clone(), case.arm.mode)).or_insert(0);
        *count += 1;
        all_samples || *count <= SAMPLED
    };
    let sampled: Vec<_> = trials.iter().map(is_sampled).collect();
    let (ticker, done) = (Ticker::new("reading trials"), AtomicUsize::new(0));
    let observe = |(trial, with_samples): (&&Trial, bool)| {
        let number = done.fetch_add(1, Ordering::Relaxed);
        ticker.show(|| format!("{number} of {}", trials.len()));
        let Trial { bundle, allocation, input, record } = trial;
        trial.read(with_samples, |evidence| {
            Observation::of((&bundle.experiment, allocation), record, input, evidence)
        })
    };
    trials.par_iter().zip(sampled).map(observe).collect()
}

/// What those campaigns measured of an HDFS, on those hosts.
pub fn probe(trials: &[&Trial]) -> Result<HdfsProbe> {
    let mut all = HdfsProbe::default();
    let files = trials.iter().map(|it| it.bundle.probe_file(&it.record.allocation)).unique();
    for file in files.filter(|it| it.exists()) {
        let HdfsProbe { heaps, reads } = read_json(&file)?;
        all.heaps.extend(heaps);
        all.reads.extend(reads);
    }
    Ok(all)
}

/// Which they are, and on what they ran.
pub fn origin(trials: &[&Trial]) -> String {
    let list = |part: &dyn Fn(&Trial) -> String| {
        trials.iter().map(|it| part(it)).unique().sorted().join(" and ")
    };
    let allocations = trials.iter().map(|it| &*it.allocation).unique_by(|it| &it.id);
    format!(
        "{} trials of {}: {} in {} blocks, on {} workers of type {}, in {} mode. {}",
        trials.len(),
        list(&|it| it.bundle.experiment.name.clone()),
        list(&|it| it.record.case.setup.data.size.exact()),
        list(&|it| it.record.case.setup.data.block_size.exact()),
        list(&|it| it.record.case.setup.workers.to_string()),
        list(&|it| it.record.case.setup.vm_type.clone()),
        list(&|it| it.record.case.arm.mode.to_string()),
        report::conditions(&allocations.cloned().collect::<Vec<_>>())
    )
}

impl Trial {
    pub fn ran(&self) -> &Ran {
        self.record.ran().expect("only trials that ran are kept")
    }

    pub fn read<T>(
        &self,
        with_samples: bool,
        reduce: impl FnOnce(Evidence) -> Result<T>,
    ) -> Result<T> {
        let (id, ran) = (&self.record.id, self.ran());
        let attempt = || {
            let Details { plan, samples, histories } = &self.bundle.details(id, with_samples)?;
            reduce(Evidence {
                testbed: &self.allocation.testbed,
                plan,
                timeline: &ran.timeline,
                history: &history::read(histories)?,
                samples,
                counted_traffic: ran.counted_traffic && with_samples,
            })
        };
        attempt().with_context(|| format!("reading trial {id} of {}", self.bundle.folder.display()))
    }
}
