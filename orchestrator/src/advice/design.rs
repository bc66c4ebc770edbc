//! The experiment that would tell what trials so far cannot.

use crate::{
    experiment::{
        Experiment, Size, Sweep,
        schedule::Case,
        settings::{self, Variant},
    },
    stats::FEWEST_REPEATS,
};

/// Two values for one of Hadoop's keys. Nothing leaves it unset.
pub type Doubt = (String, [Option<String>; 2]);

/// `case` of `experiment`, with variants in which any two settings meet in each way equally often.
/// So n settings take the next power of two of variants, and not 2 to the n.
pub fn experiment(
    experiment: &Experiment,
    Case { setup, arm }: &Case,
    doubts: &[Doubt],
) -> Experiment {
    let variant = |row: usize| -> Variant {
        let value = |((key, values), column): (&Doubt, usize)| {
            Some((key.clone(), values[(row & column).count_ones() as usize % 2].clone()?))
        };
        doubts.iter().zip(1..).filter_map(value).collect()
    };
    let mut fixed = setup.settings.clone();
    fixed.retain(|key, _| doubts.iter().all(|(doubted, _)| doubted != key));
    let rows = (doubts.len() + 1).next_power_of_two();

    let mut next = experiment.clone();
    next.name += "-settings";
    next.workloads = one(setup.workload.clone());
    (next.modes, next.policies) = (one(arm.mode), one(arm.policy));
    (next.vm_types, next.workers) = (one(setup.vm_type.clone()), one(setup.workers));
    next.guests_per_host = setup.guests_per_host.map(one);
    (next.data.size, next.data.block_size) =
        (one(Size(setup.data.size)), one(Size(setup.data.block_size)));
    (next.data.hosts, next.data.replication) =
        (setup.data.hosts.map(one), setup.data.replication.map(one));
    next.data.confine = one(setup.data.confine);
    next.settings = settings::to_table(&fixed);
    next.variants = (0..rows).map(|row| settings::to_table(&variant(row))).collect();
    // Each value of each setting then has a dozen trials or more.
    next.repeats = 24_usize.div_ceil(rows).max(FEWEST_REPEATS - 1) as u32;
    next.namenode_files = None;
    next
}

fn one<T>(value: T) -> Sweep<T> {
    Sweep(vec![value])
}
