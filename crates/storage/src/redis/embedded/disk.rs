//! Keeps the store from filling its disk, on which it would exit at each write.
//!
//! Sends stop while there is still room for a rewrite of the log and for consumers to drain. Usher
//! starts each rewrite itself, so that none starts without room, and one does when room is short.

use std::{convert::Infallible, fs, io, path::Path, time::Duration};

use rustix::fs::statvfs;
use tokio::time::{Instant, sleep, timeout};
use usher_domain::limits::BATCH_BYTES;

use super::{
    files::LogDir,
    reserve::{Reserve, SLICE},
};
use crate::redis::connection::{Address, Endpoint, Headroom, Info, Link, Outage, Reading};

const MIB: u64 = 1 << 20;
const MARGIN: u64 = BATCH_BYTES as u64;
/// With less than this, the next write could be the one that fails.
const LAST_BYTES: u64 = MIB / 4;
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
        self.free.saturating_sub(self.kept_free())
    }

    fn kept_free(self) -> u64 {
        2 * self.memory + MARGIN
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

pub fn free_bytes(dir: &Path) -> io::Result<u64> {
    let disk = statvfs(dir)?;
    Ok(disk.f_bavail * disk.f_frsize)
}

/// What others must leave free, so that a store can fill its memory and still rewrite its log.
pub fn room_needed(memory_cap: u64) -> u64 {
    Sizes { free: 0, memory: memory_cap, snapshot: 0, appended: 0 }.kept_free()
        + memory_cap
        + 2 * MARGIN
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
    if free_bytes(dir)? < SLICE {
        Reserve::in_folder(dir).give_up_slice(0)?;
    }
    Ok(())
}

pub struct Guard<'a> {
    dir: &'a Path,
    endpoint: Endpoint,
    headroom: &'a Headroom,
    reserve: Reserve,
    /// Set from the start of a rewrite until its outcome has been looked at.
    has_started_rewrite: bool,
    rewrite_failed_at: Option<Instant>,
}

impl<'a> Guard<'a> {
    pub fn new(dir: &'a Path, endpoint: Endpoint, headroom: &'a Headroom) -> Self {
        let reserve = Reserve::in_folder(dir);
        Self {
            dir,
            endpoint,
            headroom,
            reserve,
            has_started_rewrite: false,
            rewrite_failed_at: None,
        }
    }

    /// Runs for as long as the store does.
    pub async fn run(mut self) -> ! {
        loop {
            let Err(outage) = self.use_one_link().await;
            tracing::debug!(%outage, "cannot look after the store's disk");
            sleep(SHORTEST_INTERVAL).await;
        }
    }

    async fn use_one_link(&mut self) -> Result<Infallible, Outage> {
        let link = Link::open(self.endpoint.node(&Address::Only)).await?;
        loop {
            let reading = self.look(&link).await?;
            self.headroom.publish(reading);
            self.reserve.replenish(reading.bytes)?;
            sleep(SHORTEST_INTERVAL).await;
            if reading.bytes > 4 * USUAL_REWRITE {
                let _ = timeout(USUAL_INTERVAL, self.headroom.is_wanted()).await;
            }
        }
    }

    async fn look(&mut self, link: &Link) -> Result<Reading, Outage> {
        let info = Info::parse(link.ask("INFO", &["memory", "persistence"]).await?)?;
        let (snapshot, log) = (info.number("aof_base_size"), info.number("aof_current_size"));
        if free_bytes(self.dir)? < SLICE {
            self.reserve.give_up_slice(log)?;
        }
        let (free, memory) = (free_bytes(self.dir)?, info.memory_used());
        let sizes = Sizes { free, memory, snapshot, appended: log.saturating_sub(snapshot) };
        let mut is_rewriting = info.is_rewriting();
        if !is_rewriting && self.may_rewrite(&info) && self.prepare_rewrite(sizes)? {
            self.has_started_rewrite = true;
            is_rewriting = link.ask("BGREWRITEAOF", &[]).await.is_ok();
        }
        Ok(Reading {
            bytes: sizes.headroom(),
            free,
            kept_free: sizes.kept_free(),
            is_exhausted: free < LAST_BYTES,
            may_grow_soon: is_rewriting,
        })
    }

    /// Call when none is under way.
    fn may_rewrite(&mut self, info: &Info) -> bool {
        if std::mem::take(&mut self.has_started_rewrite)
            && info.get("aof_last_bgrewrite_status") == "err"
        {
            self.rewrite_failed_at = Some(Instant::now());
            tracing::error!(
                "the embedded store failed to rewrite its log, which grows until it does; \
                 a rewrite needs as much free memory and disk as the store uses"
            );
        }
        self.rewrite_failed_at.is_none_or(|at| at.elapsed() >= AFTER_A_FAILED_REWRITE)
    }

    /// Returns whether one should start.
    fn prepare_rewrite(&self, sizes: Sizes) -> io::Result<bool> {
        if sizes.slack() == 0 {
            let with_reserve = Sizes { free: sizes.free + self.reserve.bytes(), ..sizes };
            let is_worth_it = with_reserve.calls_for_a_rewrite();
            return is_worth_it.then(|| self.reserve.shrink_to(0)).transpose().map(|_| is_worth_it);
        }
        if !LogDir::of_store(self.dir).has_all_its_files()? {
            tracing::error!(
                "files of the store's log were removed; writing them again from memory"
            );
            return Ok(true);
        }
        Ok(sizes.calls_for_a_rewrite())
    }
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
