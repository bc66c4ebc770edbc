//! The guest image's recipe, embedded so that the installed binary can build the image.

use sha2::{Digest, Sha256};

macro_rules! embed {
    ($($path:literal),*) => { &[$(($path, include_str!(concat!("../", $path)))),*] };
}

/// Relative paths and their text.
pub const FILES: &[(&str, &str)] = embed!(
    "build.sh",
    "pom.xml",
    "guest/hadoop",
    "guest/init",
    "guest/initrd-init",
    "guest/java",
    "guest/sshd_config",
    "guest/train.sh",
    "plugin/ConfiningPolicy.java",
    "plugin/DfsioRead.java",
    "plugin/Digest.java",
    "plugin/Container.java",
    "plugin/HdfsProbe.java",
    "plugin/HeldMaps.java",
    "plugin/LeanAppMaster.java",
    "plugin/LeanYarn.java",
    "plugin/LocalFiles.java",
    "plugin/PlannedFileSystem.java",
    "plugin/WarmJvm.java"
);

/// The script that builds the image.
pub const BUILD_SCRIPT: &str = "build.sh";

/// Changes whenever any file of the recipe does.
pub fn recipe_digest() -> String {
    let mut digest = Sha256::new();
    for (path, text) in FILES {
        digest.update(format!("{path}\0{text}\0"));
    }
    hex::encode(digest.finalize())
}
