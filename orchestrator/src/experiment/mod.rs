//! The experiment file: what a campaign sweeps.

mod check;
pub mod schedule;
pub mod settings;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, path::PathBuf};

use morpho_testbed::{Bytes, Invalid, Source};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::DeserializeOwned};
use toml::Value;

use crate::{
    hadoop::{step::Generated, workload::Workload},
    plan::{Mode, Policy, Tuning},
};

pub const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Experiment {
    #[serde(default = "first_format")]
    pub format: u32,
    pub name: String,
    pub workloads: Sweep<String>,
    pub modes: Sweep<Mode>,
    /// For `morpho` mode. The others place their guests round-robin.
    #[serde(default = "default_policies")]
    pub policies: Sweep<Policy>,
    #[serde(default = "default_vm_types")]
    pub vm_types: Sweep<String>,
    pub workers: Sweep<u32>,
    pub guests_per_host: Option<Sweep<u32>>,
    pub reducers: Option<u32>,
    #[serde(default)]
    pub tuning: Tuning,
    pub repeats: u32,
    #[serde(default)]
    pub seed: u32,
    /// One word of RandomTextWriter's, as in the paper.
    #[serde(default = "default_pattern")]
    pub grep_pattern: String,
    pub data: Data,
    /// As written.
    #[serde(default)]
    pub settings: toml::Table,
    /// Settings that go together. Each is run on top of every combination of `settings`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub variants: Vec<toml::Table>,
    /// A NameNode's heap is measured with so many files.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namenode_files: Option<Sweep<u32>>,
    #[serde(default)]
    pub jars: BTreeMap<String, Jar>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Data {
    pub size: Sweep<Size>,
    /// How many hosts hold the first replicas, or with `confine` all of them.
    pub hosts: Option<Sweep<u32>>,
    #[serde(default = "default_block_size")]
    pub block_size: Sweep<Size>,
    pub replication: Option<Sweep<u16>>,
    #[serde(default = "unconfined")]
    pub confine: Sweep<bool>,
    /// By default, one for each of `hosts`.
    pub files: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Jar {
    /// Relative to the experiment file.
    pub file: PathBuf,
    pub class: Option<String>,
    #[serde(default)]
    pub args: Vec<String>,
    pub input: Generated,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Size(#[serde(with = "morpho_testbed::with_unit")] pub Bytes);

/// The values that a key takes in turn. One may be written without its brackets.
#[derive(Clone, Debug, PartialEq)]
pub struct Sweep<T>(pub Vec<T>);

impl<'de, T: DeserializeOwned + PartialEq> Deserialize<'de> for Sweep<T> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let mut values = Vec::new();
        for value in as_list(&Value::deserialize(input)?) {
            let value = T::deserialize(value.clone())
                .map_err(|it| serde::de::Error::custom(it.message()))?;
            if values.contains(&value) {
                return Err(serde::de::Error::custom(
                    "a value comes twice; raise `repeats` instead",
                ));
            }
            values.push(value);
        }
        if values.is_empty() {
            return Err(serde::de::Error::custom("the list is empty; give at least one value"));
        }
        Ok(Self(values))
    }
}

impl<T: Serialize> Serialize for Sweep<T> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(out)
    }
}

fn as_list(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

fn first_format() -> u32 {
    1
}

fn default_policies() -> Sweep<Policy> {
    Sweep(vec![Mode::Morpho.default_policy()])
}

fn default_vm_types() -> Sweep<String> {
    Sweep(vec!["a".into()])
}

fn default_pattern() -> String {
    "diurnalness".into()
}

fn default_block_size() -> Sweep<Size> {
    Sweep(vec![Size(Bytes::mib(128))])
}

fn unconfined() -> Sweep<bool> {
    Sweep(vec![false])
}

pub const BUILT_IN_WORKLOADS: [&str; 5] = ["grep", "wordcount", "sort", "terasort", "dfsio"];

pub fn built_in(workload: &str, pattern: &str) -> Option<(Workload, Generated)> {
    Some(match workload {
        "grep" => (Workload::Grep { pattern: pattern.into() }, Generated::Text),
        "wordcount" => (Workload::WordCount, Generated::Text),
        "sort" => (Workload::Sort, Generated::Records),
        "terasort" => (Workload::TeraSort, Generated::Tera),
        "dfsio" => (Workload::Dfsio, Generated::Text),
        _ => return None,
    })
}

impl Experiment {
    /// `change` applies the command line's overrides, which are then checked with the rest.
    pub fn parse(
        text: &str,
        origin: &str,
        change: impl FnOnce(&mut Self),
    ) -> Result<Self, Invalid> {
        let source = Source { text, origin, kind: "experiment" };
        let (mut experiment, root): (Self, _) = source.read(FORMAT)?;
        change(&mut experiment);
        source.report(&root, check::all(&experiment))?;
        Ok(experiment)
    }

    /// A workload of this experiment, and the kind of data that it reads.
    pub fn workload(&self, name: &str) -> Option<(Workload, Generated)> {
        let jar = || {
            let Jar { file, class, args, input } = self.jars.get(name)?.clone();
            Some((Workload::Jar { file, class, arguments: args }, input))
        };
        built_in(name, &self.grep_pattern).or_else(jar)
    }

    /// Each of Hadoop's keys, with the values that it takes.
    pub fn swept_settings(&self) -> Vec<(String, Vec<String>)> {
        settings::flatten("", &self.settings)
    }
}
