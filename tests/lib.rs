//! What all tests and benchmarks need.

use std::{env, path::PathBuf};

use anyhow::{Context, Result};

/// Cargo names a binary only to its own package's tests. It lies in a folder above this program.
pub fn binary() -> Result<PathBuf> {
    let own = env::current_exe()?;
    let found = own.ancestors().map(|folder| folder.join("morpho-orch")).find(|it| it.is_file());
    found.context("build morpho-orch first; `make test` does")
}
