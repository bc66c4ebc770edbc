//! Local folders that go when this process does, even if it is killed.

use std::{
    ffi::OsString,
    fs::Permissions,
    io::Read,
    os::unix::{ffi::OsStringExt, fs::PermissionsExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::OnceLock,
};

use anyhow::{Context, Result, bail};
use tempfile::TempDir;

/// Makes the folder, and removes it when its input ends. Our other children may still be dying then.
const KEEPER: &str = r#"trap '' HUP INT PIPE TERM
    folder=$(mktemp -d -- "$1XXXXXX") || exit
    printf %s "$folder"; exec >&- 2>&-; read -r _
    for _ in 1 2 3 4 5; do rm -rf --one-file-system -- "$folder" && break; sleep 1; done"#;

pub struct Temporary {
    path: PathBuf,
    keeper: Child,
}

impl Temporary {
    /// Its path is `prefix` and a few random letters. Only its owner may enter it.
    pub fn new(prefix: &Path) -> Result<Self> {
        let mut keeper = (Command::new("sh").args(["-c", KEEPER, "morpho-keeper"]).arg(prefix))
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .context("starting sh")?;
        let mut path = Vec::new();
        keeper.stdout.take().expect("it is piped").read_to_end(&mut path)?;
        if path.is_empty() {
            bail!("{}", String::from_utf8_lossy(&keeper.wait_with_output()?.stderr).trim());
        }
        Ok(Self { path: OsString::from_vec(path).into(), keeper })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        // Waiting ends its input. If it has failed, there is nobody to tell.
        let _ = self.keeper.wait();
    }
}

/// For sockets and keys. It ignores `TMPDIR`, because a socket's path must be short.
pub fn private_folder() -> Result<TempDir> {
    static PARENT: OnceLock<Result<Temporary>> = OnceLock::new();
    match PARENT.get_or_init(|| Temporary::new(Path::new("/tmp/morpho-"))) {
        Ok(parent) => Ok((tempfile::Builder::new().permissions(Permissions::from_mode(0o700)))
            .tempdir_in(parent.path())?),
        Err(error) => bail!("making a private folder in /tmp: {error:#}"),
    }
}
