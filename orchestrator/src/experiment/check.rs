//! What an experiment must satisfy beyond its syntax.

use std::collections::BTreeSet;

use morpho_testbed::{Bytes, Problem, Problems, is_plain};

use super::{BUILT_IN_WORKLOADS, Experiment, Size, settings};

/// Over two months of one-minute trials.
const MOST_TRIALS: f64 = 100_000.0;
/// A task writes each.
const MOST_FILES: f64 = 10_000.0;
/// What the NameNode and the DataNodes of a small `emr` cluster hold with room to spare.
const MOST_NAMENODE_FILES: f64 = 200_000.0;

pub fn all(experiment: &Experiment) -> Vec<Problem> {
    let mut problems = Problems::default();
    let Experiment { name, data, .. } = experiment;
    problems.add_if(
        name.trim().is_empty() || name.contains(char::is_control),
        "name",
        "this is no name",
        "give one line of text",
    );
    for name in &experiment.workloads.0 {
        let fix = format!("use {}, or add a [jars.NAME] table", BUILT_IN_WORKLOADS.join(", "));
        problems.add_if(
            experiment.workload(name).is_none(),
            "workloads",
            &format!("there is no workload `{name}`"),
            &fix,
        );
    }
    for name in experiment.jars.keys() {
        let is_unusable = !is_plain(name) || BUILT_IN_WORKLOADS.contains(&name.as_str());
        let fix = "use letters, digits, `.`, `_` and `-`, and no built-in workload's name";
        problems.add_if(
            is_unusable,
            &format!("jars.{name}"),
            &format!("`{name}` cannot name a jar"),
            fix,
        );
    }
    let replication = data.replication.iter().flat_map(|it| &it.0).map(|it| u32::from(*it));
    for (key, counts) in [
        ("workers", experiment.workers.0.clone()),
        (
            "guests_per_host",
            experiment.guests_per_host.iter().flat_map(|it| it.0.clone()).collect(),
        ),
        ("reducers", experiment.reducers.into_iter().collect()),
        ("repeats", vec![experiment.repeats]),
        ("data.hosts", data.hosts.iter().flat_map(|it| it.0.clone()).collect()),
        ("data.replication", replication.collect()),
    ] {
        problems.add_if(counts.contains(&0), key, &format!("`{key}` is 0"), "give at least 1");
    }
    problems.add_if(
        data.size.0.contains(&Size(Bytes::ZERO)),
        "data.size",
        "there would be no data",
        "give a size such as 256MiB",
    );
    let is_odd = |Size(size): &Size| *size < Bytes::mib(1) || !size.0.is_multiple_of(512);
    let message = "HDFS needs blocks of at least 1MiB, in multiples of 512 bytes";
    problems.add_if(
        data.block_size.0.iter().any(is_odd),
        "data.block_size",
        message,
        "try 16MiB or 128MiB",
    );
    problems.add_if(
        experiment.grep_pattern.is_empty(),
        "grep_pattern",
        "the pattern is empty",
        "give a Java regular expression",
    );
    settings::check("settings", &experiment.settings, &mut problems);
    let mut seen = BTreeSet::new();
    for (at, variant) in experiment.variants.iter().enumerate() {
        let place = format!("variants.{at}");
        settings::check_single(&place, variant, &mut problems);
        let is_twin = !seen.insert(settings::variant(variant));
        problems.add_if(is_twin, &place, "this variant comes twice", "raise `repeats` instead");
    }
    data.files.iter().for_each(|files| problems.within("data.files", *files, [1.0, MOST_FILES]));
    for files in experiment.namenode_files.iter().flat_map(|it| &it.0) {
        problems.within("namenode_files", *files, [1000.0, MOST_NAMENODE_FILES]);
    }
    let trials = experiment.axes().iter().map(|it| *it as f64).product::<f64>()
        * f64::from(experiment.repeats);
    problems.add_if(
        trials > MOST_TRIALS,
        "repeats",
        &format!("that makes {trials} trials, and the limit is {MOST_TRIALS}"),
        "sweep less",
    );
    problems.0
}
