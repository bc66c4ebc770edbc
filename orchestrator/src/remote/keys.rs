//! Fresh ssh keys, for a cluster or a lab.

use anyhow::Result;

use crate::{local, temporary};

pub struct KeyPair {
    pub private: String,
    pub public: String,
}

impl KeyPair {
    pub fn generate() -> Result<Self> {
        let folder = temporary::private_folder()?;
        let file = folder.path().join("key");
        let path = file.to_string_lossy();
        local::run("ssh-keygen", &["-q", "-t", "ed25519", "-N", "", "-C", "morpho", "-f", &path])?;
        Ok(Self { private: local::read(&file)?, public: local::read(&file.with_extension("pub"))? })
    }
}

/// For logins that we set up at both ends. The default key exchange costs far more CPU, and on a
/// lab that is taken from the guests.
pub const QUICK_CRYPTO: [&str; 2] =
    ["KexAlgorithms=curve25519-sha256", "Ciphers=aes128-gcm@openssh.com"];
