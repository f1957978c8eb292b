//! Reads pages from the spill store, and deals with those that cannot be read.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use quick_cache::{Weighter, sync::Cache};
use tokio::{
    sync::Semaphore,
    time::{Instant, timeout},
};
use usher_domain::{Error, ErrorKind, Result, limits::MIB};

use super::{ObjectId, Spill, bucket, unavailable};
use crate::{
    cache::weighed_cache,
    format::{page::Page, spill::Location},
    keys::Kind,
    queues::QueueStore,
    redis::{reply::binary, script::script},
};

/// How long a caller waits for the spill store. A read that takes longer goes on, for the next try.
const PATIENCE: Duration = Duration::from_secs(4);
const CONCURRENT_READS: usize = 16;
/// For those who ask for a page together, and for peeks and cancels, which take a part at a time.
const CACHE_BYTES: usize = 16 * MIB;
/// Each receive meets the same object, and the log need not repeat it for each.
const LOG_INTERVAL: Duration = Duration::from_secs(10);

/// Two of the verdicts of `lua/judge_unreadable.lua`.
const UNWANTED: u8 = 0;
const SKIPPED: u8 = 1;

#[derive(Clone)]
struct ByBytes;

impl Weighter<Location, Arc<Page>> for ByBytes {
    fn weight(&self, location: &Location, _: &Arc<Page>) -> u64 {
        location.length.into()
    }
}

pub struct Reader {
    cache: Cache<Location, Arc<Page>, ByBytes>,
    turns: Semaphore,
    last_logged: Mutex<Option<(ObjectId, Instant)>>,
    pub bytes: AtomicU64,
    pub unreadable: AtomicU64,
}

impl Default for Reader {
    fn default() -> Self {
        Self {
            cache: weighed_cache(CACHE_BYTES, 64, ByBytes),
            turns: Semaphore::new(CONCURRENT_READS),
            last_logged: Mutex::default(),
            bytes: AtomicU64::default(),
            unreadable: AtomicU64::default(),
        }
    }
}

enum ReadError {
    /// The spill store answered, and the object is missing or damaged.
    Unreadable(&'static str),
    Failed(Error),
}

impl From<Error> for ReadError {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl Spill {
    pub(crate) fn forget_page(&self, location: Location) {
        self.reader.cache.remove(&location);
    }

    async fn absence(&self) -> ReadError {
        self.confirm_in_place()
            .await
            .map_or_else(ReadError::Failed, |()| ReadError::Unreadable("missing"))
    }
}

/// Limits how long a caller waits for work that needs the spill store.
pub(crate) async fn with_patience<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    timeout(PATIENCE, work).await.map_err(|_| slow())?
}

pub(crate) fn slow() -> Error {
    unavailable("is slow to answer; try again")
}

impl QueueStore {
    /// Also puts the page's chunks in the cache, since its reader will want the next ones soon.
    /// `None` if it cannot be read, and the queue's owner has given up on it. Then, if it is the
    /// next to be paged in and begins with the entry `first_entry`, it is dropped.
    pub(crate) async fn read_page(
        &self,
        location: Location,
        first_entry: Option<u64>,
    ) -> Result<Option<Arc<Page>>> {
        let spill = self.store().spill()?;
        if let Some(page) = spill.reader.cache.get(&location) {
            return Ok(Some(page));
        }
        spill.check_up()?;
        let (queue, own_spill) = (self.clone(), spill.clone());
        let read = async move {
            let load = queue.load_page(&own_spill, location);
            let shared = own_spill.reader.cache.get_or_insert_async(&location, load);
            match timeout(bucket::TIMEOUT, shared).await {
                Ok(Ok(page)) => Ok(Some(page)),
                Ok(Err(error)) => {
                    queue.judge(location.object, error, first_entry).await.map(|()| None)
                }
                Err(_) => Err(unavailable("did not answer")),
            }
        };
        spill.on_own_threads(read).await
    }

    async fn load_page(&self, spill: &Spill, location: Location) -> Result<Arc<Page>, ReadError> {
        let _turn = spill.reader.turns.acquire().await;
        let Location { object, offset, length } = location;
        let range = u64::from(offset)..u64::from(offset) + u64::from(length);
        let bytes = spill.bucket.get_range(&self.object_name(object), range).await;
        let Some(bytes) = bytes.map_err(|error| spill.note_failure(&error))? else {
            return Err(spill.absence().await);
        };
        spill.reader.bytes.fetch_add(bytes.len() as u64, Relaxed);
        let page = Page::decode(object, offset, &bytes).ok_or(ReadError::Unreadable("damaged"))?;
        page.slots.iter().for_each(|slot| self.chunk_cache().insert(&slot.to_chunk()));
        Ok(Arc::new(page))
    }

    /// No pages, if it cannot be read and the queue's owner has given up on it.
    pub(super) async fn read_object(&self, id: ObjectId) -> Result<Vec<Page>> {
        let spill = self.store().spill()?;
        let bytes = spill.bucket.get(&self.object_name(id)).await;
        let error = match bytes.map_err(|error| spill.note_failure(&error))? {
            Some(bytes) => match Page::decode_all(id, &bytes) {
                Some(pages) => return Ok(pages),
                None => ReadError::Unreadable("damaged"),
            },
            None => spill.absence().await,
        };
        self.judge(id, error, None).await.map(|()| Vec::new())
    }

    /// Fails unless the object is to be skipped.
    async fn judge(&self, id: ObjectId, error: ReadError, first_entry: Option<u64>) -> Result<()> {
        let flaw = match error {
            ReadError::Unreadable(flaw) => flaw,
            ReadError::Failed(error) => return Err(error),
        };
        let args = vec![binary(&id), first_entry.map(|n| n.to_string()).unwrap_or_default().into()];
        let reply = self.run(script!("lua/judge_unreadable.lua"), args).await?;
        let [verdict, dropped] = reply.fields()?;
        let (verdict, dropped, object) =
            (verdict.int::<u8>()?, dropped.int::<u64>()?, self.object_name(id));
        if dropped > 0 {
            tracing::error!(object, flaw, dropped, "messages were dropped with their spill object");
        }
        match verdict {
            UNWANTED => Err(unavailable("has changed since the call began; try again")),
            SKIPPED => Ok(()),
            _ => {
                self.store().spill()?.reader.note_unreadable(id, &object, flaw);
                let path = match self.kind() {
                    Kind::Topic => "topics/{topicName}".to_owned(),
                    _ => format!("queues/{}", self.name()),
                };
                Err(ErrorKind::SpillUnavailable.because(format!(
                    "the spill object {object} is {flaw}, and nothing was skipped. An operator can \
                     put it back from a backup; or give up on its messages with \
                     POST /api/v1/{path}/skip-unreadable"
                )))
            }
        }
    }

    /// From now on, whatever cannot be read of what is spilled so far is passed over.
    pub async fn skip_unreadable(&self) -> Result<()> {
        self.run(script!("lua/skip_unreadable.lua"), Vec::new()).await.map(drop)
    }
}

impl Reader {
    fn note_unreadable(&self, id: ObjectId, object: &str, flaw: &str) {
        self.unreadable.fetch_add(1, Relaxed);
        let mut last = self.last_logged.lock();
        if last.is_none_or(|(last, at)| last != id || at.elapsed() >= LOG_INTERVAL) {
            *last = Some((id, Instant::now()));
            tracing::error!(object, flaw, "a spill object cannot be read");
        }
    }
}
