//! What a model says of a job that has not run.

use std::collections::BTreeMap;

use anyhow::Result;
use itertools::Itertools;
use morpho_testbed::Testbed;
use nalgebra::{DMatrix, DVector};
use serde::Serialize;

use super::{
    Model,
    fit::{Fitted, row},
    shape::{Job, Shape, UNSET, amount, value_of},
    spread::{Estimate, Part, Reach},
    stage::{Stage, Stages},
    terms::Cause,
};
use crate::{
    blocks::BlockMap,
    error::{BadInput, refuse},
    experiment::{
        Experiment,
        schedule::{Case, Dataset},
    },
    hadoop::hosts::Instance,
    names::ClusterName,
    placement,
    plan::{self, Plan, Request, observed::Observed},
    regression::Belief,
    sim,
};

/// Planning for so many takes a few seconds.
const MOST_BLOCKS: u64 = 1_000_000;

#[derive(Clone, Serialize)]
pub struct Prediction {
    pub workers: usize,
    pub vm_type: String,
    /// Of `run`'s `job` phase.
    pub job_seconds: f64,
    pub interval: [f64; 2],
    pub total_seconds: f64,
    pub total_interval: [f64; 2],
    pub phases: Vec<StageTime>,
    pub bottleneck: Bottleneck,
    /// By formulas 3 to 6 alone.
    pub published_job_seconds: f64,
    /// Each way in which the question lies outside what was measured.
    pub outside: Vec<String>,
}

#[derive(Clone, Serialize)]
pub struct StageTime {
    pub phase: Stage,
    pub seconds: f64,
    pub interval: [f64; 2],
}

/// What takes the largest share of the job, and the stage in which it takes most.
#[derive(Clone, Serialize)]
pub struct Bottleneck {
    pub cause: Cause,
    pub share: f64,
    pub phase: Stage,
}

/// Disk space bears on whether a job can run, but not on its time.
fn with_any_space(testbed: &Testbed) -> Testbed {
    let mut testbed = testbed.clone();
    testbed.hosts.iter_mut().for_each(|host| host.disk_size = None);
    testbed
}

/// Where `data generate` would put it.
pub fn lay_out(testbed: &Testbed, data: &Dataset) -> Result<BlockMap> {
    let Dataset { size, block_size, hosts, confine, files, .. } = *data;
    if size.0 == 0 || block_size.0 == 0 {
        refuse!("the size and the block size must be more than zero");
    }
    if (size.0 / block_size.0).max(files.unwrap_or(0).into()) > MOST_BLOCKS {
        refuse!(
            "{size} in {block_size} blocks is over the {MOST_BLOCKS} blocks that can be planned for; raise the block size"
        );
    }
    let stores = Instance::First.datanodes(testbed).count() as u32;
    let most = hosts.filter(|_| confine).unwrap_or(stores).clamp(1, 3) as u16;
    let replication = data.replication.unwrap_or(most).max(1);
    let data = placement::data::Dataset { size, block_size, replication, confine, workers: hosts };
    sim::lay_out(&with_any_space(testbed), data, files)
}

/// On empty hosts.
pub fn plan_for(testbed: &Testbed, input: &BlockMap, request: &Request) -> Result<Plan> {
    plan::plan(&with_any_space(testbed), &Observed::new(), Some(input), request)
}

impl Model {
    pub fn shape(&self, job: Job, testbed: &Testbed, plan: &Plan) -> Shape {
        Shape::of(job, testbed, plan, self.machine_threads.filter(|_| testbed.emulated))
    }

    /// It is told nothing that a dry run would not know.
    pub fn shape_of_case(
        &self,
        testbed: &Testbed,
        experiment: &Experiment,
        case: &Case,
    ) -> Result<Shape> {
        let input = lay_out(testbed, &case.setup.data)?;
        let request = case.request(experiment, 1, ClusterName::for_owner("job", ""), "model");
        let plan = plan_for(testbed, &input, &request)?;
        Ok(self.shape(Job::in_campaign(experiment, case, &input), testbed, &plan))
    }

    pub fn seconds(&self, shape: &Shape) -> Result<Stages> {
        Ok(self.estimate(shape)?.0.seconds)
    }

    /// Of formulas 3 to 6 alone.
    pub fn published_seconds(&self, shape: &Shape) -> Result<f64> {
        let ratios = self.calibration.speeds(&shape.workload)?;
        Ok(self.workload(&shape.workload)?.published.seconds(shape, &ratios).iter().sum())
    }

    /// With the seconds that are due to each cause.
    fn estimate(&self, shape: &Shape) -> Result<(Estimate, BTreeMap<Cause, Stages>)> {
        let fitted = self.workload(&shape.workload)?;
        let (mut estimate, mut causes) = (Estimate::default(), BTreeMap::<_, Stages>::new());
        for stage in Stage::ALL {
            let terms = fitted.map_speeds.terms(stage, shape, &self.calibration)?;
            let (row, count, at) = (row(&terms), terms.len(), stage as usize);
            let fit = fitted.stages.get(&stage).filter(|fit| {
                fit.terms.iter().eq(terms.iter().map(|it| it.name))
                    && (fit.weights.len(), fit.covariance.len()) == (count, count * count)
            });
            let fit = fit.ok_or_else(damaged)?;
            for (term, weight) in terms.iter().zip(&fit.weights) {
                causes.entry(term.cause).or_default().0[at] += weight * term.seconds;
            }
            let weights = Belief {
                mean: DVector::from_row_slice(&fit.weights),
                covariance: DMatrix::from_row_slice(count, count, &fit.covariance),
            };
            estimate.set(stage, &row, &weights);
        }
        let is_time = estimate.seconds.job() > 0.0 && estimate.seconds.total().is_finite();
        is_time.then_some((estimate, causes)).ok_or_else(|| damaged().into())
    }

    /// One run's time falls within an interval with the probability `confidence`.
    pub fn predict(&self, shape: &Shape, confidence: f64) -> Result<Prediction> {
        let (fitted, (estimate @ Estimate { seconds, .. }, causes)) =
            (self.workload(&shape.workload)?, self.estimate(shape)?);
        let reach = Reach::of(confidence, fitted.trials).ok_or_else(damaged)?;
        let stage_time = |phase: Stage| StageTime {
            phase,
            seconds: seconds.of(phase),
            interval: fitted.stages[&phase].spread.interval(Part::Stage(phase), &estimate, reach),
        };
        let largest = causes.iter().max_by(|a, b| a.1.job().total_cmp(&b.1.job()));
        let (&cause, taken) = largest.expect("every stage has a term");
        let phase = Stage::JOB.into_iter().max_by(|a, b| taken.of(*a).total_cmp(&taken.of(*b)));
        let applies = |it: &Stage| *it != Stage::Load || shape.mode == plan::Mode::Emr;
        Ok(Prediction {
            workers: shape.workers as usize,
            vm_type: value_of(&shape.choices, "--vm-type").into(),
            job_seconds: seconds.job(),
            interval: fitted.job_spread.interval(Part::Job, &estimate, reach),
            total_seconds: seconds.total(),
            total_interval: fitted.total_spread.interval(Part::Whole, &estimate, reach),
            phases: Stage::ALL.into_iter().filter(applies).map(stage_time).collect(),
            bottleneck: Bottleneck {
                cause,
                share: taken.job() / seconds.job(),
                phase: phase.expect("a job has stages"),
            },
            published_job_seconds: self.published_seconds(shape)?,
            outside: outside(fitted, shape),
        })
    }
}

fn damaged() -> BadInput {
    BadInput("the model's weights are damaged; fit it again with `model fit`".into())
}

/// An amount between two that were measured is inside.
fn outside(fitted: &Fitted, shape: &Shape) -> Vec<String> {
    let (asked, never_set) = (shape.circumstances(), [UNSET.to_string()].into());
    let remark = |name: &String| {
        let (value, seen) =
            (value_of(&asked, name), fitted.measured.get(name).unwrap_or(&never_set));
        let amounts = seen.iter().filter_map(|it| Some((amount(it)?, it)));
        let range = amounts.minmax_by(|a, b| a.0.total_cmp(&b.0)).into_option();
        let measured = match range.zip(amount(value)) {
            _ if seen.contains(value) => return None,
            Some(((low, high), value)) if (low.0..=high.0).contains(&value) => return None,
            Some(((low, high), _)) if low != high => format!("{} to {}", low.1, high.1),
            _ => format!("only {}", seen.iter().join(", ")),
        };
        Some(format!("{name} is {value}, and the trials had {measured}"))
    };
    asked.keys().chain(fitted.measured.keys()).unique().filter_map(remark).collect()
}
