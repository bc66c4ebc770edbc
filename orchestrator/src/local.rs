//! Programs and files on the controller itself.

use std::{
    env,
    fs::{self, File},
    io::Write,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, bail, ensure};

use crate::{progress, temporary::Temporary};

/// Runs a short program, and returns its output.
pub fn run(program: &str, arguments: &[&str]) -> Result<String> {
    let what = || format!("`{program} {}`", shell_words::join(arguments));
    progress::step(&format!("running {program}"), shell_words::join(arguments));
    let output = (Command::new("timeout").args(["120", program]).args(arguments))
        .stdin(Stdio::null())
        .output()
        .with_context(|| format!("starting {}", what()))?;
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{} failed ({}): {}", what(), output.status, errors.trim());
    Ok(String::from_utf8_lossy(&output.stdout).into())
}

/// The start of a command line whose program is killed when this process ends, however that ends.
pub const ENDING_WITH_US: [&str; 3] = ["setpriv", "--pdeathsig", "KILL"];

pub fn ending_with_us(program: &str) -> tokio::process::Command {
    let mut command = tokio::process::Command::new(ENDING_WITH_US[0]);
    command.args(&ENDING_WITH_US[1..]).arg(program).kill_on_drop(true);
    command
}

/// Checks that we are root and that each program, paired with its Debian package, is installed.
pub fn require_root_and(task: &str, programs: &[(&str, &str)]) -> Result<()> {
    ensure!(nix::unistd::geteuid().is_root(), "{task} needs root; run it with sudo");
    let path = env::var_os("PATH").unwrap_or_default();
    let installed = |program: &str| env::split_paths(&path).any(|it| it.join(program).exists());
    let missing: Vec<_> = programs.iter().filter(|it| !installed(it.0)).map(|it| it.1).collect();
    if !missing.is_empty() {
        bail!("{task} needs more programs: apt-get install {}", missing.join(" "));
    }
    Ok(())
}

/// Our folder below the user's XDG state directory.
pub fn state_folder() -> Result<PathBuf> {
    let base = env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|it| it.is_absolute());
    let base = base.or_else(|| Some(env::home_dir()?.join(".local/state")));
    Ok(base.context("neither HOME nor XDG_STATE_HOME is set")?.join("morpho-orch"))
}

pub fn write(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    progress::step("writing a file", path.display());
    let attempt = || {
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::write(path, content)
    };
    attempt().with_context(|| format!("writing {}", path.display()))
}

/// Whoever reads the file, even after a crash, finds the old content or the new.
pub fn replace(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    progress::step("replacing a file", path.display());
    let attempt = || {
        let folder = path.parent().unwrap_or(Path::new("."));
        fs::create_dir_all(folder)?;
        let staging = Temporary::new(&folder.join(".morpho-new-"))?;
        let new = staging.path().join("file");
        let mut file = File::create(&new)?;
        file.write_all(content.as_ref())?;
        file.sync_data()?;
        anyhow::Ok(fs::rename(new, path)?)
    };
    attempt().with_context(|| format!("writing {}", path.display()))
}

pub fn read(path: &Path) -> Result<String> {
    fs::read_to_string(path).with_context(|| format!("reading {}", path.display()))
}

/// A short random word, to tell apart things that are otherwise named alike.
pub fn random_id() -> String {
    hex::encode(rand::random::<[u8; 4]>())
}

/// Seconds since 1970.
pub fn now() -> f64 {
    jiff::Timestamp::now().as_duration().as_secs_f64()
}
