//! The performance model: CPR of Liu et al., fitted to campaigns. `docs/model.md` has the formulas.

pub mod check;
pub mod fit;
pub mod hdfs;
pub mod observation;
pub mod predict;
pub mod published;
pub mod shape;
pub mod spread;
pub mod stage;
pub mod terms;
#[cfg(test)]
pub mod tests;

use std::collections::BTreeMap;

use anyhow::Result;
use itertools::Itertools;
use morpho_testbed::Testbed;
use serde::{Deserialize, Serialize};

use self::{fit::Fitted, hdfs::HdfsModel, observation::Observation, stage::Stages};
use crate::{
    calibration::{Calibration, machine_threads, measure::calibrate},
    error::{BadInput, refuse},
    trial::record::Allocation,
};

const FORMAT: u32 = 1;

#[derive(Clone, Serialize, Deserialize)]
pub struct Model {
    format: u32,
    /// What `calibrate` makes of the same trials.
    pub calibration: Calibration,
    pub workloads: BTreeMap<String, Fitted>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hdfs: Option<HdfsModel>,
    /// For questions that name no other.
    pub testbed: Testbed,
    #[serde(skip_serializing_if = "Option::is_none")]
    machine_threads: Option<usize>,
}

impl Model {
    /// Also returns each trial's estimate by a fit that lacked it.
    pub fn fit(
        trials: &[&Observation],
        allocation: &Allocation,
        origin: String,
    ) -> Result<(Self, Vec<Stages>)> {
        let calibration = calibrate(&Vec::from_iter(trials.iter().map(|it| &it.reading)), origin)?;
        let (mut workloads, mut estimates) =
            (BTreeMap::new(), vec![Stages::default(); trials.len()]);
        for (name, places) in (0..trials.len()).into_group_map_by(|at| &trials[*at].shape.workload)
        {
            let own: Vec<_> = places.iter().map(|at| trials[*at]).collect();
            let (fitted, estimated) = fit::fit(&own, &calibration)?;
            places.into_iter().zip(estimated).for_each(|(at, it)| estimates[at] = it);
            workloads.insert(name.clone(), fitted);
        }
        let (testbed, machine_threads) = (allocation.testbed.clone(), machine_threads(allocation));
        let model =
            Self { format: FORMAT, calibration, workloads, hdfs: None, testbed, machine_threads };
        Ok((model, estimates))
    }

    pub fn parse(text: &str, origin: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Version {
            format: u32,
        }
        let damaged = |error: serde_json::Error| {
            BadInput(format!(
                "{origin} is not a model ({error}); give a file that `model fit` wrote"
            ))
        };
        let Version { format } = serde_json::from_str(text).map_err(damaged)?;
        if format > FORMAT {
            refuse!("a newer morpho-orch wrote {origin}, in format {format}; upgrade this one");
        }
        let model: Self = serde_json::from_str(text).map_err(damaged)?;
        Calibration::parse(
            &toml::to_string(&model.calibration)?,
            &format!("the calibration in {origin}"),
        )?;
        Testbed::parse(&model.testbed.to_toml()?, &format!("the testbed in {origin}"))?;
        Ok(model)
    }

    pub fn workload(&self, name: &str) -> Result<&Fitted, BadInput> {
        self.workloads.get(name).ok_or_else(|| {
            let known = self.workloads.keys().join(", ");
            BadInput(format!(
                "the model has no workload `{name}`, only {known}; fit it on trials of that"
            ))
        })
    }
}
