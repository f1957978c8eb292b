//! The folder that holds the embedded store and the generated credentials.

use std::{
    fs::{self, DirBuilder, File, TryLockError},
    io::Write,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use tempfile::NamedTempFile;

use crate::settings::parse_credential;

pub const ADMIN_TOKEN_FILE: &str = "admin-token";
pub const SECRET_FILE: &str = "secret";
/// Where the server that uses this folder listens, for the CLI.
pub const URL_FILE: &str = "url";
pub const STORE_DIR: &str = "store";

/// Locked against other servers for as long as this lives.
pub struct DataDir {
    path: PathBuf,
    _lock: File,
}

impl DataDir {
    pub fn lock(path: &Path) -> Result<Self> {
        let unusable = || format!("cannot use the data directory {}", path.display());
        DirBuilder::new().recursive(true).mode(0o700).create(path).with_context(unusable)?;
        let lock = File::create(path.join("lock")).with_context(unusable)?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => bail!(
                "another server is using the data directory {}; \
                 servers that share a store need USHER_REDIS_URL",
                path.display()
            ),
            locked => locked.with_context(unusable)?,
        }
        Ok(Self { path: std::path::absolute(path)?, _lock: lock })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    /// Reads a credential, which is generated the first time.
    pub fn credential(&self, name: &str) -> Result<String> {
        if self.path(name).try_exists()? {
            read_credential(&self.path(name))
        } else {
            self.generate(name)
        }
    }

    pub fn generate(&self, name: &str) -> Result<String> {
        let credential = hex::encode(rand::random::<[u8; 32]>());
        self.write_credential(name, &credential).map(|()| credential)
    }

    /// The file has mode 0600, and is whole and on disk before anything is signed with it.
    pub fn write_credential(&self, name: &str, credential: &str) -> Result<()> {
        let mut file = NamedTempFile::new_in(&self.path)?;
        writeln!(file, "{credential}")?;
        file.as_file().sync_all()?;
        file.persist(self.path(name))?;
        Ok(File::open(&self.path)?.sync_all()?)
    }
}

pub fn read_credential(path: &Path) -> Result<String> {
    let text = fs::read_to_string(path).map_err(Into::into);
    text.and_then(|text| parse_credential(&text)).with_context(|| path.display().to_string())
}
