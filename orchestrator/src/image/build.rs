//! Builds the image from the embedded recipe, unless the cache has one from the same recipe.

use std::{
    fs::{self, File},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};
use tokio::io::{AsyncBufReadExt, BufReader};

use super::{CHECKSUMS, Image, Rebuild, Recipe};
use crate::{
    error::last_lines,
    interrupt, local, progress,
    temporary::Temporary,
    wait::{self, Seen},
};

/// Not in a home folder: only root can build the image, and any user may need it.
const CACHE: &str = "/var/cache/morpho-orch";
const DEADLINE: Duration = Duration::from_secs(3600);
const TOOLS: [(&str, &str); 4] =
    [("mmdebstrap", "mmdebstrap"), ("mvn", "maven"), ("zip", "zip"), ("mke2fs", "e2fsprogs")];

fn cache() -> Result<PathBuf> {
    Ok(std::path::absolute(std::env::var_os("MORPHO_CACHE").unwrap_or(CACHE.into()))?)
}

fn pointer_file(recipe: Recipe) -> Result<PathBuf> {
    Ok(cache()?.join("recipes").join(recipe.key()))
}

pub fn cached(recipe: Recipe, rebuild: Rebuild) -> Result<Option<Image>> {
    let pointer = fs::read_to_string(pointer_file(recipe)?).unwrap_or_default();
    let Some(id) = recipe.follow(&pointer, rebuild)? else { return Ok(None) };
    let path = cache()?.join("images").join(&id);
    Ok(path.join(CHECKSUMS).exists().then_some(Image { id, path: Some(path), built: false }))
}

/// The image in the controller's cache.
pub async fn ensure(recipe: Recipe<'_>, rebuild: Rebuild) -> Result<Image> {
    if let Some(image) = cached(recipe, rebuild)? {
        return Ok(image);
    }

    let cache = cache()?;
    recipe.tarball_digest()?;
    local::require_root_and("`morpho-orch image build`", &TOOLS)?;
    fs::create_dir_all(cache.join("images"))
        .with_context(|| format!("making {}", cache.display()))?;
    let lock = File::create(cache.join("build.lock"))?;
    interrupt::or_stop(wait::until("another image build", DEADLINE, async || {
        Ok(lock.try_lock().map_or_else(|_| Seen::Not("it is running".into()), Seen::Ready))
    }))
    .await?;
    if let Some(image) = cached(recipe, rebuild)? {
        return Ok(image);
    }

    let out = Temporary::new(&cache.join("partial-"))?;
    interrupt::or_stop(run_recipe(recipe, out.path(), &cache.join("build.log"))).await?;
    let id = hex::encode(&Sha256::digest(fs::read(out.path().join(CHECKSUMS))?)[..8]);
    let path = cache.join("images").join(&id);
    if !path.exists() {
        fs::set_permissions(out.path(), fs::Permissions::from_mode(0o755))?;
        fs::rename(out.path(), &path)?;
    }
    local::replace(&pointer_file(recipe)?, recipe.pointer_to(&id)?)?;
    Ok(Image { id, path: Some(path), built: true })
}

async fn run_recipe(recipe: Recipe<'_>, out: &Path, log: &Path) -> Result<()> {
    tracing::info!("building the guest image, with its log in {}", log.display());
    // Not in the cache: apt downloads as another user, who may not be able to enter that.
    let work = Temporary::new(Path::new("/var/tmp/morpho-image-"))?;
    for (path, text) in morpho_images::FILES {
        local::write(&work.path().join("recipe").join(path), text)?;
    }
    // The namespaces end every process and mount of a build that fails or is interrupted.
    let mut build =
        (local::ending_with_us("unshare").args(["--mount-proc", "--pid", "--kill-child", "bash"]))
            .arg(work.path().join("recipe").join(morpho_images::BUILD_SCRIPT))
            .args([work.path(), out])
            .args(recipe.tarball.map(std::path::absolute).transpose()?)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(File::create(log)?)
            .spawn()
            .context("starting the image's build script")?;
    let mut steps = BufReader::new(build.stdout.take().expect("it is piped")).lines();
    let follow = async {
        while let Some(step) = steps.next_line().await? {
            progress::step(&step, "the image");
            tracing::info!("image: {step}");
        }
        build.wait().await
    };
    let status =
        tokio::time::timeout(DEADLINE, follow).await.context("building the guest image")??;
    ensure!(
        status.success(),
        "building the guest image failed; {} ends:\n{}",
        log.display(),
        last_lines(&String::from_utf8_lossy(&fs::read(log)?), 25)
    );
    Ok(())
}
