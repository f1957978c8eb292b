//! Keeps the store from filling its disk, on which it would exit at each write.
//!
//! Sends stop while there is still room for a rewrite of the log and for consumers to drain. Usher
//! starts each rewrite itself, so that none starts without room, and one does when room is short.

use std::{
    fs::{self, File},
    io,
    path::Path,
    time::Duration,
};

use rustix::fs::{FallocateFlags, fallocate, statvfs};
use tokio::time::{Instant, sleep, timeout};
use usher_domain::limits::BATCH_BYTES;

use crate::redis::connection::{Address, Endpoint, Headroom, Info, Link, Outage, Reading};

const MIB: u64 = 1 << 20;
const MARGIN: u64 = BATCH_BYTES as u64;
/// With less than this, the next write could be the one that fails.
const LAST_BYTES: u64 = MIB / 4;
/// Space that is held back, in case something else fills the disk.
const RESERVE_FILE: &str = "reserve";
const LARGEST_RESERVE: u64 = 32 * MIB;
/// Where room is no concern, the log is rewritten when it has doubled and reached this.
const USUAL_REWRITE: u64 = 64 * MIB;
const AFTER_A_FAILED_REWRITE: Duration = Duration::from_secs(10);
const SHORTEST_INTERVAL: Duration = Duration::from_millis(20);
const USUAL_INTERVAL: Duration = Duration::from_millis(250);

/// In bytes.
#[derive(Debug, Clone, Copy)]
struct Sizes {
    free: u64,
    /// A snapshot of it is never larger.
    memory: u64,
    snapshot: u64,
    /// The commands since.
    appended: u64,
}

impl Sizes {
    /// What is left once there is room for a rewrite.
    fn slack(self) -> u64 {
        self.free.saturating_sub(self.memory + MARGIN / 2)
    }

    /// What is left once there is as much again for draining.
    fn headroom(self) -> u64 {
        self.free.saturating_sub(2 * self.memory + MARGIN)
    }

    fn calls_for_a_rewrite(self) -> bool {
        let log = self.snapshot + self.appended;
        let has_doubled = log >= USUAL_REWRITE && self.appended >= self.snapshot;
        let worthwhile = (self.snapshot / 4).min(self.slack() / 2).max(MIB);
        let crowds_the_disk = self.appended > self.headroom().max(worthwhile);
        let was_drained = self.headroom() < log && log > self.memory + MIB;
        self.slack() > 0 && (has_doubled || crowds_the_disk || was_drained)
    }
}

#[derive(Default)]
struct Rewrites {
    /// Until its outcome has been looked at.
    was_started: bool,
    failed_at: Option<Instant>,
}

impl Rewrites {
    /// Call when none is under way.
    fn may_start(&mut self, info: &Info) -> bool {
        if std::mem::take(&mut self.was_started) && info.get("aof_last_bgrewrite_status") == "err" {
            self.failed_at = Some(Instant::now());
            tracing::error!(
                "the embedded store failed to rewrite its log, which grows until it does; \
                 a rewrite needs as much free memory and disk as the store uses"
            );
        }
        self.failed_at.is_none_or(|at| at.elapsed() >= AFTER_A_FAILED_REWRITE)
    }
}

fn free_bytes(dir: &Path) -> io::Result<u64> {
    let disk = statvfs(dir)?;
    Ok(disk.f_bavail * disk.f_frsize)
}

/// Whether a store of this size can write a snapshot without filling its disk.
pub fn has_room_for_snapshot(dir: &Path, memory: u64) -> io::Result<bool> {
    Ok(Sizes { free: free_bytes(dir)?, memory, snapshot: 0, appended: 0 }.slack() > 0)
}

/// For before a start, which needs a little room too. Nothing else may be using the folder.
pub fn make_room(dir: &Path) -> io::Result<()> {
    // The store never removes what a rewrite or a snapshot had written when it was killed.
    for entry in fs::read_dir(dir)? {
        let entry = entry?;
        if entry.file_name().as_encoded_bytes().starts_with(b"temp-") {
            fs::remove_file(entry.path())?;
        }
    }
    if free_bytes(dir)? < MARGIN {
        release_reserve(dir);
    }
    Ok(())
}

fn release_reserve(dir: &Path) {
    if fs::remove_file(dir.join(RESERVE_FILE)).is_ok() {
        tracing::warn!(
            "the store's disk is full; giving up its reserve so that consumers can drain"
        );
    }
}

fn keep_reserve(dir: &Path, headroom: u64) -> io::Result<()> {
    let (path, disk) = (dir.join(RESERVE_FILE), statvfs(dir)?);
    let size = LARGEST_RESERVE.min(disk.f_blocks * disk.f_frsize / 16);
    if headroom > 2 * size && !path.try_exists()? {
        // Where a file system cannot set space aside, the file stays empty and there is no reserve.
        let _ = fallocate(File::create(path)?, FallocateFlags::empty(), 0, size);
    }
    Ok(())
}

/// Runs for as long as the store does.
pub async fn guard(dir: &Path, endpoint: &Endpoint, headroom: &Headroom) -> ! {
    let (mut link, mut rewrites) = (None, Rewrites::default());
    loop {
        if let Err(outage) = look(dir, endpoint, headroom, &mut link, &mut rewrites).await {
            tracing::debug!(%outage, "cannot look after the store's disk");
        }
        sleep(SHORTEST_INTERVAL).await;
        let is_roomy = headroom.last_reading().bytes > 4 * USUAL_REWRITE;
        if is_roomy {
            let _ = timeout(USUAL_INTERVAL, headroom.is_wanted()).await;
        }
    }
}

async fn look(
    dir: &Path,
    endpoint: &Endpoint,
    headroom: &Headroom,
    kept: &mut Option<Link>,
    rewrites: &mut Rewrites,
) -> Result<(), Outage> {
    let link = match kept.take().filter(Link::is_open) {
        Some(link) => kept.insert(link),
        None => kept.insert(Link::open(endpoint.node(&Address::Only)).await?),
    };
    let info = Info::parse(link.ask("INFO", &["memory", "persistence"]).await?)?;
    let snapshot = info.number("aof_base_size");
    let measure = || {
        let appended = info.number("aof_current_size").saturating_sub(snapshot);
        io::Result::Ok(Sizes {
            free: free_bytes(dir)?,
            memory: info.memory_used(),
            snapshot,
            appended,
        })
    };
    let mut sizes = measure()?;
    let mut is_rewriting = info.is_rewriting();
    // A rewrite's own file takes the room that was kept for it.
    if sizes.free < MARGIN / 2 || (sizes.slack() == 0 && !is_rewriting) {
        release_reserve(dir);
        sizes = measure()?;
    }
    if !is_rewriting && rewrites.may_start(&info) && sizes.calls_for_a_rewrite() {
        rewrites.was_started = true;
        is_rewriting = link.ask("BGREWRITEAOF", &[]).await.is_ok();
    }
    headroom.publish(Reading {
        bytes: sizes.headroom(),
        free: sizes.free,
        is_exhausted: sizes.free < LAST_BYTES,
        may_grow_soon: is_rewriting,
    });
    Ok(keep_reserve(dir, sizes.headroom())?)
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;

    #[test]
    fn a_rewrite_always_fits_and_never_calls_for_another() {
        let mut random = StdRng::seed_from_u64(1);
        let mut size = || random.random_range(0..1_u64 << 12) << random.random_range(8..24);
        let mut rewrites = 0;
        for _ in 0..10_000 {
            let before = Sizes { free: size(), memory: size(), snapshot: size(), appended: size() };
            if before.calls_for_a_rewrite() {
                rewrites += 1;
                let free = before.free.checked_sub(before.memory).unwrap()
                    + before.snapshot
                    + before.appended;
                assert!(
                    !Sizes { free, snapshot: before.memory, appended: 0, ..before }
                        .calls_for_a_rewrite()
                );
            }
        }
        assert!(rewrites > 1000);
    }
}
