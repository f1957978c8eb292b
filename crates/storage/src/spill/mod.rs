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
    collections::{HashMap, HashSet},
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
use usher_domain::{
    Error, ErrorKind, Result,
    tenants::{TenantId, fair_share},
};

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
use crate::{OpenError, Store, TenantStore, embedded, redis::reply::Token};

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

    /// `None` if the bucket is elsewhere.
    fn room_for(&self, bucket: &Bucket) -> Option<u64> {
        let device =
            |path: &Path| path.ancestors().find_map(|path| Some(path.metadata().ok()?.dev()));
        bucket.folder().filter(|folder| device(folder) == device(&self.dir))?;
        Some(embedded::free_bytes(&self.dir).ok()?.saturating_sub(self.kept_free))
    }

    fn would_be_short(&self, bucket: &Bucket, bytes: u64) -> bool {
        self.room_for(bucket).is_some_and(|room| room < bytes)
    }

    fn claim(&self) -> String {
        format!("it must leave {} MiB of its disk for the embedded store", self.kept_free >> 20)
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
    /// Why each tenant's last attempt to spill failed, and when.
    refusals: Mutex<HashMap<TenantId, (Error, Instant)>>,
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
            refusals: Mutex::default(),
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

    /// For a tenant that has spilled `held` bytes.
    fn check_room(&self, held: u64, bytes: u64) -> Result<()> {
        let (used, disk) = (self.used.load(Relaxed), self.settings.store_disk.as_ref());
        let allowed = self.settings.capacity.saturating_sub(used);
        let free = disk
            .and_then(|disk| disk.room_for(&self.bucket))
            .map_or(allowed, |room| room.min(allowed));
        if bytes <= free && held.min(used) + bytes <= fair_share(held.min(used), free, used + free)
        {
            return Ok(());
        }
        let bound = disk.filter(|_| free < allowed).map_or(
            "it holds nearly as much as USHER_SPILL_MB allows".to_owned(),
            StoreDisk::claim,
        );
        Err(unavailable(&format!(
            "is full, or keeps what is left for tenants that hold less: {bound}"
        )))
    }

    fn check_disk(&self, bytes: u64) -> Result<()> {
        match &self.settings.store_disk {
            Some(disk) if disk.would_be_short(&self.bucket, bytes) => {
                Err(unavailable(&format!("is full: {}", disk.claim())))
            }
            _ => Ok(()),
        }
    }

    /// Logs the outcome of an attempt to spill, if it differs from the tenant's last.
    fn note_attempt(&self, tenant: &TenantId, outcome: Result<(), &Error>) {
        let mut refusals = self.refusals.lock();
        match outcome {
            Ok(()) if refusals.remove(tenant).is_some() => {
                tracing::info!(%tenant, "a tenant's backlogs are being spilled again");
            }
            Err(error) if error.kind == ErrorKind::SpillUnavailable => {
                let last = refusals.insert(tenant.clone(), (error.clone(), Instant::now()));
                if last.is_none_or(|(last, _)| last != *error) {
                    tracing::error!(%tenant, %error, "a tenant's backlogs are staying in memory");
                }
            }
            _ => {}
        }
    }

    /// Why nothing of a tenant's can be spilled, if that has been found within this time.
    fn refusal(&self, tenant: &TenantId, within: Duration) -> Option<Error> {
        let last =
            self.refusals.lock().get(tenant).filter(|(_, at)| at.elapsed() < within).cloned();
        self.check_up().err().or(last.map(|(error, _)| error))
    }

    fn is_writable(&self) -> bool {
        self.check_up().is_ok()
            && self.refusals.lock().values().all(|(_, at)| at.elapsed() >= FAILURE_MEMORY)
    }
}

impl TenantStore {
    pub(crate) fn spill_refusal(&self) -> Option<Error> {
        self.store.0.spill.get()?.refusal(&self.id, FAILURE_MEMORY)
    }

    /// Adds to a refusal for lack of memory why spilling could not help, if that is known.
    pub(crate) fn with_spill_refusal(&self, error: Error) -> Error {
        match self.spill_refusal() {
            Some(cause) => {
                error.kind.because(format!("{cause}. Memory has no room either: {error}"))
            }
            None => error,
        }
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

    /// `None` if the server has no spill store.
    pub fn spill_status(&self) -> Option<SpillStatus> {
        self.0.spill.get().map(|spill| SpillStatus {
            capacity: spill.settings.capacity,
            is_up: spill.check_up().is_ok(),
            is_writable: spill.is_writable(),
            written_bytes: spill.written_bytes.load(Relaxed),
            read_bytes: spill.reader.bytes.load(Relaxed),
            unreadable_reads: spill.reader.unreadable.load(Relaxed),
        })
    }
}
