//! Disk space that is held back, so that consumers can drain when something else fills the disk.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use rustix::fs::{FallocateFlags, fallocate, statvfs};
use tokio::time::Instant;

const FILE: &str = "reserve";
const LARGEST: u64 = 32 << 20;
/// It is given up this much at a time, or whatever is filling the disk would take it all.
pub const SLICE: u64 = 1 << 20;
/// Unless it was the store that used the last slice.
const BETWEEN_SLICES: Duration = Duration::from_secs(5);

pub struct Reserve {
    path: PathBuf,
    /// When the last slice was given up, and how long the log was then.
    last_slice: Option<(Instant, u64)>,
}

impl Reserve {
    pub fn in_folder(dir: &Path) -> Self {
        Self { path: dir.join(FILE), last_slice: None }
    }

    pub fn bytes(&self) -> u64 {
        self.path.metadata().map_or(0, |file| file.len())
    }

    /// Sets it aside, if that takes under half of `spare`.
    pub fn replenish(&self, spare: u64) -> io::Result<()> {
        let disk = statvfs(self.path.parent().unwrap_or(&self.path))?;
        let size = LARGEST.min(disk.f_blocks * disk.f_frsize / 16);
        if spare > 2 * size && self.bytes() < size {
            // Where a file system cannot set space aside, the file stays empty.
            let _ = fallocate(File::create(&self.path)?, FallocateFlags::empty(), 0, size);
        }
        Ok(())
    }

    pub fn give_up_slice(&mut self, log_bytes: u64) -> io::Result<()> {
        let is_due = self.last_slice.is_none_or(|(at, log_then)| {
            at.elapsed() >= BETWEEN_SLICES || log_bytes.abs_diff(log_then) >= SLICE / 2
        });
        if is_due && self.bytes() > 0 {
            self.last_slice = Some((Instant::now(), log_bytes));
            self.shrink_to(self.bytes().saturating_sub(SLICE))?;
        }
        Ok(())
    }

    pub fn shrink_to(&self, bytes: u64) -> io::Result<()> {
        tracing::warn!(bytes_left = bytes, "the store's disk is full; drawing on its reserve");
        File::options().write(true).open(&self.path)?.set_len(bytes)
    }
}
