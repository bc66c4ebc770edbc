//! `--settings`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use morpho_testbed::Bytes;

use crate::{
    experiment::settings::{self, Variant},
    hadoop::{settings::Settings, workload::REDUCERS},
};

#[derive(Args)]
pub struct SettingsFile {
    /// A file of Hadoop's settings for jobs, such as `tune` writes
    #[arg(long = "settings", id = "settings_file", global = true, value_name = "FILE")]
    file: Option<PathBuf>,
}

impl SettingsFile {
    pub fn read(&self) -> Result<Variant> {
        let Some(file) = &self.file else { return Ok(Variant::new()) };
        let text = super::read_limited(file, "settings", Bytes::mib(1))?;
        Ok(settings::parse_file(&text, &file.display().to_string())?)
    }
}

/// Gives a job those of `defaults` that it has not set itself.
pub fn fill_in(mut defaults: Variant, reducers: &mut Option<u32>, own: &mut Settings) {
    // As a number it also sizes the scratch disks, and --reducers comes before it.
    *reducers = reducers.or(settings::reducers(&defaults));
    defaults.retain(|key, _| key != REDUCERS || reducers.is_none());
    *own = Settings::from_iter(defaults).overridden_by(own);
}
