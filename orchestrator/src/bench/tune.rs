//! Tuning, as two campaigns: one that gains a variant at a time, and one that confirms its winner.

use std::path::Path;

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use serde::Serialize;

use super::Options;
use crate::{
    bundle::Bundle,
    experiment::{
        Experiment,
        schedule::Case,
        settings::{self, Variant},
    },
    model::{
        Model,
        predict::{lay_out, plan_for},
        shape::{Job, Shape},
    },
    names::ClusterName,
    remote::Hosts,
    stats::{self, SpeedUp, Verdict},
    study,
    trial::record::{FlawKind, Record},
    tuner::{self, Search, knobs},
};

pub struct Tuning<'a> {
    pub hosts: &'a Hosts,
    /// Of one case, whose settings are the start.
    pub experiment: &'a Experiment,
    pub folder: &'a Path,
    pub budget: usize,
    /// By default, one is fitted to the first trial.
    pub model: Option<Model>,
    pub options: &'a Options,
}

#[derive(Serialize)]
pub struct Tuned {
    pub search: Vec<Tried>,
    /// The start, then the default and the search's winner, where they differ from those before.
    pub confirmation: Vec<Confirmed>,
    /// Absent if nothing was faster than the start.
    pub settings: Option<Variant>,
}

#[derive(Serialize)]
pub struct Tried {
    pub settings: Variant,
    /// Absent if the trial failed or was invalid.
    pub job_seconds: Option<f64>,
}

#[derive(Serialize)]
pub struct Confirmed {
    pub name: &'static str,
    pub settings: Variant,
    pub job_seconds: Option<f64>,
    pub over_start: Option<SpeedUp>,
    pub over_default: Option<SpeedUp>,
}

fn job_seconds(record: &Record) -> Option<f64> {
    record.ran().filter(|it| it.is_valid()).map(|it| it.result.phases.job)
}

/// A variant that makes tasks fail counts as twice as slow as any other. One whose trial was spoilt
/// from outside counts for nothing.
fn lessons(records: &[Record]) -> Vec<(Variant, f64)> {
    let slowest = records.iter().filter_map(job_seconds).fold(0.0, f64::max);
    let is_at_fault = |record: &Record| {
        let own = [FlawKind::TaskRetried, FlawKind::WrongOutput];
        record.ran().is_none_or(|ran| ran.flaws.iter().any(|it| own.contains(&it.kind)))
    };
    let seconds = |it: &Record| job_seconds(it).or(is_at_fault(it).then_some(2.0 * slowest));
    records.iter().filter_map(|it| Some((it.case.setup.settings.clone(), seconds(it)?))).collect()
}

impl Tuning<'_> {
    pub async fn run(mut self, case: &Case) -> Result<Tuned> {
        let (testbed, start) = (&self.hosts.testbed, &case.setup.settings);
        let input = lay_out(testbed, &case.setup.data)?;
        let request = case.request(self.experiment, 1, ClusterName::for_owner("job", ""), "model");
        let (plan, job) =
            (plan_for(testbed, &input, &request)?, Job::in_campaign(self.experiment, case, &input));
        let knobs = knobs::all(&Shape::of(job, testbed, &plan, None));
        let default = tuner::default_of(start, &knobs);

        let folder = self.folder.join("search");
        let earlier = Bundle::open(&folder).map(|it| it.experiment.variants);
        let mut variants = earlier.unwrap_or_else(|_| vec![settings::to_table(&default)]);
        let mut records = self.campaign("search", &default, &variants, 1).await?;
        let model = match self.model.take() {
            Some(model) => model,
            None => first_model(&folder)?,
        };
        let expect = |settings: &Variant| {
            model.seconds(&model.shape(Job { settings, ..job }, testbed, &plan))
        };
        let stages = expect(&default)?;
        let expected = |variant: &Variant| expect(variant).unwrap_or(stages).job();
        let search = Search::new(knobs, start, stages, &expected);

        while records.len() < self.budget {
            let is_new = |it: &Variant| !variants.contains(&settings::to_table(it));
            let seed = u64::from(self.experiment.seed) << 32 | records.len() as u64;
            let next = Some(start.clone())
                .filter(is_new)
                .or_else(|| search.next(&lessons(&records), seed));
            let Some(next) = next.filter(is_new) else { break };
            tracing::info!("searching: trial {} of {}", records.len() + 1, self.budget);
            variants.push(settings::to_table(&next));
            records = self.campaign("search", &default, &variants, 1).await?;
        }
        let winner = search.best(&lessons(&records));
        let winner = winner.with_context(|| format!("{} is another search's", folder.display()))?;

        let confirmation = self.confirm(start, &default, &winner).await?;
        let tried = |it: &Record| Tried {
            settings: it.case.setup.settings.clone(),
            job_seconds: job_seconds(it),
        };
        let settings = choose(&confirmation).map(|it| it.settings.clone());
        Ok(Tuned { search: records.iter().map(tried).collect(), confirmation, settings })
    }

    /// In fresh trials, since the search's fastest owes some of its lead to luck.
    async fn confirm(
        &self,
        start: &Variant,
        default: &Variant,
        winner: &Variant,
    ) -> Result<Vec<Confirmed>> {
        let arms = [("start", start), ("default", default), ("winner", winner)];
        let arms: Vec<_> = arms.into_iter().unique_by(|it| it.1).collect();
        if arms.len() == 1 {
            return Ok(Vec::new());
        }
        tracing::info!("confirming: {}", arms.iter().map(|it| it.0).join(" against "));
        let variants: Vec<_> = arms.iter().map(|it| settings::to_table(it.1)).collect();
        // A larger budget may find another winner, whose trials then go beside these.
        let name = format!("confirm-{}", self.budget);
        let records = self.campaign(&name, default, &variants, self.experiment.repeats).await?;
        let times = |settings: &Variant| -> Vec<_> {
            let own = records.iter().filter(|it| it.case.setup.settings == *settings);
            own.filter_map(|it| Some(((&it.allocation, it.repeat), job_seconds(it)?))).collect()
        };
        let over = |subject: &Variant, baseline: &Variant| {
            let pairs = times(subject).into_iter().cartesian_product(times(baseline));
            let pairs: Vec<_> =
                pairs.filter(|(a, b)| a.0 == b.0).map(|(a, b)| (a.1, b.1)).collect();
            stats::paired(&pairs).filter(|_| subject != baseline)
        };
        let confirmed = |(name, settings): (_, &Variant)| Confirmed {
            name,
            settings: settings.clone(),
            job_seconds: stats::mean(times(settings).into_iter().map(|it| it.1)),
            over_start: over(settings, start),
            over_default: over(settings, default),
        };
        Ok(arms.into_iter().map(confirmed).collect())
    }

    async fn campaign(
        &self,
        name: &str,
        fixed: &Variant,
        variants: &[toml::Table],
        repeats: u32,
    ) -> Result<Vec<Record>> {
        let (settings, variants) = (settings::to_table(fixed), variants.to_vec());
        let experiment = Experiment { settings, variants, repeats, ..self.experiment.clone() };
        let bundle = Bundle::start_or_resume(&self.folder.join(name), &experiment)?;
        super::run(self.hosts, &bundle, self.options).await?;
        let records = bundle.records()?;
        if !records.iter().any(|it| job_seconds(it).is_some()) {
            bail!(
                "no trial is valid, even with the default settings; `morpho-orch report {}` says why",
                bundle.folder.display()
            );
        }
        Ok(records)
    }
}

fn first_model(search: &Path) -> Result<Model> {
    let trials = study::open(&[search.into()])?;
    let observed = study::observe(&[&trials[0]], false)?;
    Ok(Model::fit(&[&observed[0]], &trials[0].allocation, String::new())?.0)
}

/// Each takes the place of the one before only if it was faster. Anything beats a start that never ran.
fn choose(arms: &[Confirmed]) -> Option<&Confirmed> {
    let is_faster = |it: Option<SpeedUp>| it.is_some_and(|it| it.verdict == Verdict::Faster);
    let (start, others) = arms.split_first()?;
    others.iter().fold(None, |chosen, arm| {
        let wins = match chosen {
            Some(_) => is_faster(arm.over_default),
            None => {
                is_faster(arm.over_start)
                    || start.job_seconds.is_none() && arm.job_seconds.is_some()
            }
        };
        if wins { Some(arm) } else { chosen }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each arm's times in three repeats, or none if it failed.
    fn chosen(times: [&[f64]; 3]) -> Option<&'static str> {
        let over = |at: usize, other: usize| {
            let pairs: Vec<_> =
                times[at].iter().copied().zip(times[other].iter().copied()).collect();
            stats::paired(&pairs).filter(|_| at != other)
        };
        let arm = |(at, name): (usize, _)| Confirmed {
            name,
            settings: Variant::new(),
            job_seconds: stats::mean(times[at].iter().copied()),
            over_start: over(at, 0),
            over_default: over(at, 1),
        };
        let arms: Vec<_> =
            ["start", "default", "winner"].into_iter().enumerate().map(arm).collect();
        choose(&arms).map(|it| it.name)
    }

    #[test]
    fn only_what_was_faster_in_fresh_trials_is_written() {
        let (slow, usual, lucky, fast) =
            ([30.0, 31.0, 30.5], [20.0, 21.0, 20.0], [19.0, 21.5, 19.5], [15.0, 15.5, 15.2]);
        assert_eq!(chosen([&slow, &usual, &fast]), Some("winner"));
        assert_eq!(chosen([&slow, &usual, &lucky]), Some("default"));
        assert_eq!(chosen([&usual, &slow, &fast]), Some("winner"));
        assert_eq!(chosen([&usual, &slow, &lucky]), None);
        assert_eq!(chosen([&[], &usual, &lucky]), Some("default"));
    }
}
