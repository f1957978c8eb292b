//! Keeps backlogs outside the store's memory, in *objects* in a folder or a bucket.
//!
//! An object is written once, and holds *pages* of one queue's chunks. A page of listed messages
//! takes their entries in the ready list with it (`lua/lib/pages.lua`). For any other chunk the map
//! stays in memory, and says where the page is (`lua/lib/spilled_maps.lua`).
//!
//! Each step may be cut short or raced. An object is recorded, then written, and then a script for
//! each page refers to it and frees the memory. When nothing refers to it, it is condemned, then
//! removed, and then forgotten.

mod bucket;
mod copy;
mod ownership;
mod paging;
mod pressure;
mod read;
mod removal;
#[cfg(test)]
mod tests;
mod write;

use std::{
    collections::HashSet,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    runtime::{Builder, Handle, Runtime},
    sync::Notify,
    time::Instant,
};
use usher_domain::{Error, ErrorKind, Result};

use self::bucket::Bucket;
pub use self::{
    bucket::SpillUrl,
    copy::restore_spill,
    pressure::{Shortage, Survey},
    removal::ObjectId,
    write::Spilled,
};
pub(crate) use self::{
    paging::{Cancellation, PageInCall},
    pressure::{RELIEF_PATIENCE, Subject},
    read::{slow, with_patience},
};
use crate::{OpenError, Store, embedded, redis::reply::Token};

/// Packing, checksums and TLS have threads of their own, so that they never delay the store's link.
const THREADS: usize = 2;
/// A failure to write is reported for this long, unless a write succeeds.
const FAILURE_MEMORY: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct SpillSettings {
    pub url: SpillUrl,
    /// The most bytes of objects. With 0, what was spilled can still be read.
    pub capacity: u64,
    pub store_disk: Option<StoreDisk>,
}

/// The disk of an embedded store, which comes first if a spill folder is on it too.
#[derive(Clone)]
pub struct StoreDisk {
    dir: PathBuf,
    kept_free: u64,
}

impl StoreDisk {
    pub fn new(store_dir: PathBuf, memory_cap: u64) -> Self {
        Self { dir: store_dir, kept_free: embedded::room_needed(memory_cap) }
    }

    fn would_be_short(&self, bucket: &Bucket, bytes: u64) -> bool {
        let device =
            |path: &Path| path.ancestors().find_map(|path| Some(path.metadata().ok()?.dev()));
        bucket.folder().is_some_and(|folder| device(&folder) == device(&self.dir))
            && embedded::free_bytes(&self.dir).is_ok_and(|free| free < self.kept_free + bytes)
    }
}

/// What this server knows of the spill store.
pub struct SpillStatus {
    pub capacity: u64,
    pub is_up: bool,
    pub is_writable: bool,
    /// Since the server started.
    pub written_bytes: u64,
    pub read_bytes: u64,
    pub unreadable_reads: u64,
}

pub(crate) struct Spill {
    bucket: Bucket,
    settings: SpillSettings,
    /// Tells this server's claims from another's.
    server: Token,
    /// As the last survey found it, and what this server has written since.
    used: AtomicU64,
    /// Why the last probe failed, if it did.
    outage: Mutex<Option<String>>,
    wants_probe: Notify,
    last_refusal: Mutex<Option<(Error, Instant)>>,
    /// The addresses of the queues that this server is spilling.
    busy_queues: Mutex<HashSet<String>>,
    pressure: pressure::Pressure,
    reader: read::Reader,
    written_bytes: AtomicU64,
    threads: Threads,
}

struct Threads(Handle, Option<Runtime>);

impl Drop for Threads {
    fn drop(&mut self) {
        self.1.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

/// Fit for any caller, so it names no address.
fn unavailable(reason: &str) -> Error {
    ErrorKind::SpillUnavailable.because(format!("the spill store {reason}"))
}

impl Spill {
    fn new(bucket: Bucket, settings: SpillSettings) -> Result<Self, OpenError> {
        let mut threads = Builder::new_multi_thread();
        let runtime = threads.worker_threads(THREADS).thread_name("spill").enable_all().build();
        let runtime = runtime.map_err(|error| OpenError::Spill(error.to_string()))?;
        Ok(Self {
            bucket,
            settings,
            server: rand::random(),
            used: AtomicU64::default(),
            outage: Mutex::default(),
            wants_probe: Notify::new(),
            last_refusal: Mutex::default(),
            busy_queues: Mutex::default(),
            pressure: pressure::Pressure::default(),
            reader: read::Reader::default(),
            written_bytes: AtomicU64::default(),
            threads: Threads(runtime.handle().clone(), Some(runtime)),
        })
    }

    /// If the caller stops waiting, `work` still runs to its end.
    async fn on_own_threads<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        self.threads.0.spawn(work).await.map_err(|error| Error::internal(error.to_string()))?
    }

    /// Spares callers the wait for a store that is known to be away.
    fn check_up(&self) -> Result<()> {
        self.outage.lock().as_ref().map_or(Ok(()), |_| Err(unavailable("cannot be reached")))
    }

    fn note_failure(&self, error: &object_store::Error) -> Error {
        tracing::warn!(%error, "a call to the spill store failed");
        self.wants_probe.notify_one();
        unavailable("failed; the server's log says how")
    }

    fn check_room(&self, bytes: u64) -> Result<()> {
        if self.used.load(Relaxed) + bytes > self.settings.capacity {
            return Err(unavailable("is full: it holds as much as USHER_SPILL_MB allows"));
        }
        self.check_disk(bytes)
    }

    fn check_disk(&self, bytes: u64) -> Result<()> {
        match &self.settings.store_disk {
            Some(disk) if disk.would_be_short(&self.bucket, bytes) => Err(unavailable(&format!(
                "is full: it must leave {} MiB of its disk for the embedded store",
                disk.kept_free >> 20
            ))),
            _ => Ok(()),
        }
    }

    /// Logs the outcome of an attempt to spill, if it differs from the last.
    fn note_attempt(&self, outcome: Result<(), &Error>) {
        if outcome.is_err_and(|error| error.kind != ErrorKind::SpillUnavailable) {
            return;
        }
        let refusal = outcome.err().map(|error| (error.clone(), Instant::now()));
        let last = std::mem::replace(&mut *self.last_refusal.lock(), refusal);
        match (outcome, last) {
            (Err(error), Some((last, _))) if *error == last => {}
            (Err(error), _) => tracing::error!(%error, "backlogs are staying in memory"),
            (Ok(()), Some(_)) => tracing::info!("the spill store takes writes again"),
            (Ok(()), None) => {}
        }
    }

    /// Why nothing can be spilled, if that has been found within this time.
    fn refusal(&self, within: Duration) -> Option<Error> {
        let last = self.last_refusal.lock().clone();
        let last = last.filter(|(_, at)| at.elapsed() < within).map(|(error, _)| error);
        self.check_up().err().or(last)
    }
}

impl Store {
    pub(crate) fn spill(&self) -> Result<&Arc<Spill>> {
        self.0.spill.get().ok_or_else(|| unavailable("is not set on this server: USHER_SPILL_URL"))
    }

    /// 0 if nothing is to be spilled.
    pub(crate) fn spill_capacity(&self) -> u64 {
        self.0.spill.get().map_or(0, |spill| spill.settings.capacity)
    }

    /// Adds to a refusal for lack of memory why spilling could not help, if that is known.
    pub(crate) fn with_spill_refusal(&self, error: Error) -> Error {
        match self.0.spill.get().and_then(|spill| spill.refusal(FAILURE_MEMORY)) {
            Some(cause) => error.kind.because(format!("{cause}. So {error}")),
            None => error,
        }
    }

    /// `None` if the server has no spill store.
    pub fn spill_status(&self) -> Option<SpillStatus> {
        self.0.spill.get().map(|spill| SpillStatus {
            capacity: spill.settings.capacity,
            is_up: spill.check_up().is_ok(),
            is_writable: spill.refusal(FAILURE_MEMORY).is_none(),
            written_bytes: spill.written_bytes.load(Relaxed),
            read_bytes: spill.reader.bytes.load(Relaxed),
            unreadable_reads: spill.reader.unreadable.load(Relaxed),
        })
    }
}
