//! The Performance Tuning Advisor of Liu et al. Components show what varies together. They say
//! nothing of what a setting does to the job's time, so advice comes from effects alone.

pub mod components;
pub mod design;
pub mod effects;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use anyhow::Result;
use itertools::Itertools;
use serde::Serialize;

use self::{
    components::Components,
    design::Doubt,
    effects::{Effect, Finding, MOST_VALUES},
};
use crate::{
    error::refuse,
    model::{
        observation::{GuestMetrics, Observation},
        shape::{Choices, SETTING, UNSET, amount, value_of},
        stage::Stage,
    },
    tuner::knobs,
};

#[derive(Serialize)]
pub struct Advice {
    pub workload: String,
    pub trials: usize,
    pub advice: Vec<String>,
    pub effects: Vec<Effect>,
    /// Of the settings that `tune` knows.
    pub never_varied: Vec<&'static str>,
    #[serde(flatten)]
    pub components: Components,
    /// Means over the trials that had each.
    pub guests: Vec<GuestMetrics>,
    /// What another experiment should vary, around the first trial.
    #[serde(skip)]
    pub doubts: Vec<Doubt>,
}

/// With what only a campaign sets.
fn choices(trial: &Observation) -> Choices {
    let setup = &trial.case.setup;
    let text = |count: Option<u32>| count.map(|it| it.to_string());
    let more = [
        ("allocation", Some(trial.allocation.clone())),
        ("data hosts", text(setup.data.hosts)),
        ("files", text(setup.data.files)),
        ("--replication", text(setup.data.replication.map(u32::from))),
        ("--confine", setup.data.confine.then(|| "on".into())),
        ("--guests-per-host", text(setup.guests_per_host)),
    ];
    let more = more.into_iter().filter_map(|(name, value)| Some((name.to_string(), value?)));
    trial.shape.choices.clone().into_iter().chain(more).collect()
}

/// `trials` are of one workload, and at least one.
pub fn advise(trials: &[&Observation]) -> Result<Advice> {
    let timed: Vec<_> = trials.iter().map(|it| (choices(it), it.seconds.job())).collect();
    let (workload, varied) =
        (&trials[0].shape.workload, effects::varied(timed.iter().map(|it| &it.0)));
    let values: usize = varied.iter().map(|(_, values)| values.len()).sum();
    if values > MOST_VALUES {
        refuse!(
            "the settings of {workload} take {values} values, and at most {MOST_VALUES} can be compared; give fewer campaigns"
        );
    }
    let effects = effects::rank(&timed);

    let unset = |value: &str| (value != UNSET).then(|| value.to_string());
    let open =
        effects.iter().filter(|it| ![Finding::Matters, Finding::Small].contains(&it.finding));
    let mut doubts: Vec<Doubt> = Vec::from_iter(open.filter_map(|effect| {
        let ends = [effect.values.keys().next()?, effect.values.keys().next_back()?];
        let pair = effect.contrast.as_ref().map_or(ends, |it| [&it.best, &it.worst]);
        Some((effect.setting.strip_prefix(SETTING)?.into(), pair.map(|it| unset(it))))
    }));
    let mut never_varied = Vec::new();
    for knob in knobs::all(&trials[0].shape) {
        let name = format!("{SETTING}{}", knob.key);
        let now = unset(value_of(&timed[0].0, &name));
        let other = knob.values.into_iter().find(|it| *it != now);
        if let Some(other) = other.filter(|_| varied.iter().all(|(it, _)| *it != name)) {
            never_varied.push(knob.key);
            doubts.push((knob.key.into(), [now, other]));
        }
    }

    let by_label = trials.iter().flat_map(|it| &it.guests).into_group_map_by(|it| &it.guest);
    let guests = BTreeMap::from_iter(by_label).into_iter();
    Ok(Advice {
        workload: workload.clone(),
        trials: trials.len(),
        advice: effects.iter().filter_map(in_words).collect(),
        effects,
        never_varied,
        components: components::principal(variables(trials, &timed, &varied)),
        guests: guests.map(|(label, all)| GuestMetrics::mean(label, all.iter().copied())).collect(),
        doubts,
    })
}

/// Only for what matters, and what a user can choose.
fn in_words(Effect { setting, finding, values, contrast }: &Effect) -> Option<String> {
    let it =
        contrast.as_ref().filter(|_| *finding == Finding::Matters && setting.starts_with('-'))?;
    let joint = if setting.starts_with(SETTING) { "=" } else { " " };
    let action = match it.best.as_str() {
        UNSET => format!("Leave out {setting}"),
        "on" if joint == " " => format!("Use {setting}"),
        best => format!("Use {}", setting.clone() + joint + best),
    };
    let [saved, least, most] =
        [it.ratio, it.interval[0], it.interval[1]].map(|ratio| (1.0 - 1.0 / ratio) * 100.0);
    Some(format!(
        "{action}: the job takes {saved:.0}% less time than with {} (95% interval {least:.0}% to {most:.0}%; {} trials against {}).",
        if it.worst == UNSET { "the default" } else { &it.worst },
        values[&it.best],
        values[&it.worst],
    ))
}

/// A choice whose values are not all amounts has a column of ones and zeros for each but the first.
fn variables(
    trials: &[&Observation],
    timed: &[(Choices, f64)],
    varied: &[(String, BTreeMap<String, usize>)],
) -> Vec<(String, Vec<f64>)> {
    let mut all = Vec::new();
    for (name, values) in varied {
        let own = || timed.iter().map(|(choices, _)| value_of(choices, name));
        let marks = |value: &String| {
            (
                format!("{name} is {value}"),
                own().map(|it| f64::from(u8::from(it == value))).collect(),
            )
        };
        match own().map(amount).collect() {
            Some(amounts) => all.push((name.clone(), amounts)),
            None => all.extend(values.keys().sorted_by_key(|it| *it != UNSET).skip(1).map(marks)),
        }
    }
    all.push(("job time".into(), timed.iter().map(|it| it.1).collect()));
    for stage in [Stage::Map, Stage::Copy, Stage::Sort, Stage::Reduce] {
        all.push((format!("{stage} time"), trials.iter().map(|it| it.seconds.of(stage)).collect()));
    }
    let means: Vec<_> =
        trials.iter().map(|it| GuestMetrics::mean("", it.guests.iter()).figures()).collect();
    for (at, name) in GuestMetrics::NAMES.into_iter().enumerate() {
        let figures: Option<_> = means.iter().map(|it| it[at]).collect();
        all.extend(figures.map(|it| (name.into(), it)));
    }
    all
}
