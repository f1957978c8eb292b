//! How much more may be written to the embedded store's disk. `embedded/disk.rs` takes the readings,
//! and calls spend each one, so that no burst between two readings can fill the disk.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tokio::{
    sync::{Notify, watch},
    time::{Instant, timeout_at},
};

use super::{COMMAND_TIMEOUT, Cause, Outage};

/// A byte that is sent takes one in the log, and then room is kept for twice its size in memory.
const COST_OF_A_BYTE: u64 = 4;

#[derive(Debug, Clone, Copy, Default)]
pub struct Reading {
    /// What may be spent on growth.
    pub bytes: u64,
    pub free: u64,
    /// What must stay free, for a rewrite and for draining.
    pub kept_free: u64,
    /// There is no room even to drain.
    pub is_exhausted: bool,
    pub may_grow_soon: bool,
}

#[derive(Default)]
pub struct Headroom {
    unspent: AtomicU64,
    readings: watch::Sender<Reading>,
    wanted: Notify,
}

impl Reading {
    fn outage(self, cause: Cause) -> Outage {
        let [free, kept] = [self.free, self.kept_free].map(|bytes| bytes >> 20);
        cause.because(format!(
            "{free} MiB are free, and sends must leave {kept} for a rewrite and for draining"
        ))
    }
}

impl Headroom {
    pub fn publish(&self, reading: Reading) {
        self.unspent.store(reading.bytes, Relaxed);
        self.readings.send_replace(reading);
    }

    pub fn last_reading(&self) -> Reading {
        *self.readings.borrow()
    }

    /// Returns when a call is waiting for a new reading.
    pub async fn is_wanted(&self) {
        self.wanted.notified().await;
    }

    /// Fails if there is no room for any write.
    pub(super) fn check(&self) -> Result<(), Outage> {
        let reading = self.last_reading();
        if reading.is_exhausted { Err(reading.outage(Cause::DiskFull)) } else { Ok(()) }
    }

    /// Why a send of this many bytes would be refused.
    pub(super) fn shortage(&self, bytes: u64) -> Option<Outage> {
        let reading = self.last_reading();
        let is_short = reading.bytes < bytes * COST_OF_A_BYTE && !reading.may_grow_soon;
        // Nothing is free before the first reading, and when `check` fails.
        (is_short && reading.free > 0).then(|| reading.outage(Cause::DiskLow))
    }

    /// Makes room for a call that adds this many bytes.
    pub(super) async fn spend(&self, bytes: u64) -> Result<(), Outage> {
        let deadline = Instant::now() + COMMAND_TIMEOUT;
        let spend = |unspent: u64| unspent.checked_sub(bytes * COST_OF_A_BYTE);
        while self.unspent.fetch_update(Relaxed, Relaxed, spend).is_err() {
            let mut readings = self.readings.subscribe();
            self.wanted.notify_one();
            if timeout_at(deadline, readings.changed()).await.is_err() {
                let reading = self.last_reading();
                return Err(reading.outage(if reading.may_grow_soon {
                    Cause::DiskLow
                } else {
                    Cause::Silent
                }));
            }
            self.check()?;
            self.shortage(bytes).map_or(Ok(()), Err)?;
        }
        Ok(())
    }
}
