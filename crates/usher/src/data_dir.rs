//! The folder that holds the embedded store and the generated credentials.

use std::{
    fs::{self, DirBuilder, File, TryLockError},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use usher_storage::embedded::{LOG_DIR, write_durably};

use crate::settings::parse_credential;

pub const ADMIN_TOKEN_FILE: &str = "admin-token";
pub const SECRET_FILE: &str = "secret";
/// While `usher replace-secret` is under way.
pub const NEXT_SECRET_FILE: &str = "secret.next";
/// Where the server that uses this folder listens, for the CLI.
pub const URL_FILE: &str = "url";
pub const STORE_DIR: &str = "store";
pub const SPILL_DIR: &str = "spill";
const LOCK_FILE: &str = "lock";
/// Lies in the folder from the first start until the store is set up, so that a start which fails
/// in between does not leave what looks like a store that has lost its files.
const NEW_FILE: &str = "new";

/// Locked against other servers for as long as this lives.
pub struct DataDir {
    path: PathBuf,
    _lock: File,
}

impl DataDir {
    pub fn lock(path: &Path) -> Result<Self> {
        let unusable = || format!("cannot use the data directory {}", path.display());
        DirBuilder::new().recursive(true).mode(0o700).create(path).with_context(unusable)?;
        let lock = File::create(path.join(LOCK_FILE)).with_context(unusable)?;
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

    /// Removes what a backup or a restore that failed has written.
    pub fn clear(&self) {
        let _ = fs::remove_dir_all(self.path(STORE_DIR));
        let _ = fs::remove_dir_all(self.path(SPILL_DIR));
        let _ = fs::remove_file(self.path(LOCK_FILE));
    }

    /// Whether a server has ever used a store here. If none has, that is noted before anything
    /// else is written.
    pub fn has_held_data(&self) -> Result<bool> {
        if self.path(NEW_FILE).try_exists()? {
            return Ok(false);
        }
        for sign in
            [self.path(SECRET_FILE), self.path(URL_FILE), self.path(STORE_DIR).join(LOG_DIR)]
        {
            if sign.try_exists()? {
                return Ok(true);
            }
        }
        write_durably(&self.path(NEW_FILE), &b""[..])?;
        Ok(false)
    }

    /// Call once the store is set up, and before any call is acknowledged.
    pub fn note_data(&self) -> Result<()> {
        if self.path(NEW_FILE).try_exists()? {
            fs::remove_file(self.path(NEW_FILE))?;
            File::open(&self.path)?.sync_all()?;
        }
        Ok(())
    }

    /// Reads a credential, which is generated if it has no file.
    pub fn credential(&self, name: &str) -> Result<String> {
        if self.path(name).try_exists()? {
            read_credential(&self.path(name))
        } else {
            self.generate(name)
        }
    }

    pub fn rename(&self, from: &str, to: &str) -> Result<()> {
        fs::rename(self.path(from), self.path(to))?;
        Ok(File::open(&self.path)?.sync_all()?)
    }

    /// They need not exist.
    pub fn remove(&self, names: &[&str]) -> Result<()> {
        let paths = names.iter().map(|name| self.path(name));
        Ok(paths.filter(|path| path.exists()).try_for_each(fs::remove_file)?)
    }

    fn generate(&self, name: &str) -> Result<String> {
        let credential = hex::encode(rand::random::<[u8; 32]>());
        self.write_credential(name, &credential).map(|()| credential)
    }

    /// The file has mode 0600, and is whole and on disk before anything is signed with it.
    pub fn write_credential(&self, name: &str, credential: &str) -> Result<()> {
        let path = self.path(name);
        write_durably(&path, format!("{credential}\n").as_bytes())
            .with_context(|| path.display().to_string())
    }
}

pub fn read_credential(path: &Path) -> Result<String> {
    let text = fs::read_to_string(path).map_err(Into::into);
    text.and_then(|text| parse_credential(&text)).with_context(|| path.display().to_string())
}
