//! Ties a store to one spill store, and watches that it is still there.

use std::{sync::Arc, time::Duration};

use tokio::time::timeout;
use usher_domain::Result;

use super::{Bucket, Spill, SpillSettings, SpillUrl};
use crate::{
    OpenError, Store, keys,
    redis::{connection::Connection, script::script},
};

const PROBE_TIMEOUT: Duration = Duration::from_secs(3);
const HOLD_AFTER_LOSS: Duration = Duration::from_secs(3600);

/// What the store's own record says.
pub(super) struct Record {
    pub id: Option<String>,
    pub are_removals_held: bool,
}

impl From<object_store::Error> for OpenError {
    fn from(error: object_store::Error) -> Self {
        Self::Spill(error.to_string())
    }
}

/// Records `id`, if one is given and none is recorded.
pub(super) async fn claim(redis: &Connection, id: Option<&str>) -> Result<Record> {
    let args = vec![id.unwrap_or_default().into()];
    let reply = redis.run(script!("lua/claim_spill.lua"), vec![keys::STORE.into()], args).await?;
    let [id, is_held] = reply.fields()?;
    Ok(Record { id: id.parse_optional()?, are_removals_held: is_held.flag()? })
}

/// Makes a folder and has the store record it. Returns the id that is recorded, which is another
/// server's if that was first.
async fn set_up(redis: &Connection, url: &SpillUrl) -> Result<String, OpenError> {
    let bucket = Bucket::open(url, &hex::encode(rand::random::<[u8; 8]>()))?;
    bucket.mark().await?;
    let id = claim(redis, Some(&bucket.id)).await?.id.unwrap_or_default();
    if id != bucket.id {
        bucket.unmark().await?;
    }
    Ok(id)
}

impl Store {
    /// For a store that is migrated and not yet open. A spill store that is away does not stop a
    /// start, since most queues can do without it, but the wrong one does.
    pub async fn open_spill(&self, settings: Option<SpillSettings>) -> Result<(), OpenError> {
        let redis = self.redis().past_the_gate();
        let (id, settings) = match (claim(&redis, None).await?.id, settings) {
            (None, None) => {
                tracing::warn!("USHER_SPILL_URL is not set, so backlogs are limited by memory");
                return Ok(());
            }
            (Some(id), None) => return Err(OpenError::NoSpill { id }),
            (Some(id), Some(settings)) => (id, settings),
            (None, Some(settings)) => (set_up(&redis, &settings.url).await?, settings),
        };
        let spill = Spill::new(Bucket::open(&settings.url, &id)?, settings)?;
        match timeout(PROBE_TIMEOUT, spill.bucket.is_marked()).await {
            Ok(Ok(true)) => {}
            Ok(Ok(false)) => {
                return Err(OpenError::OtherSpill { url: spill.settings.url.to_string(), id });
            }
            Ok(Err(error @ object_store::Error::Generic { .. })) => {
                spill.note_probe(Some(error.to_string()));
            }
            Ok(Err(refusal)) => return Err(refusal.into()),
            Err(_) => spill.note_probe(Some("it did not answer".to_owned())),
        }
        let _ = self.0.spill.set(Arc::new(spill));
        Ok(())
    }

    /// For a store that is connected. Makes `url` its spill store, whatever objects are missing
    /// there; or leaves it with none, if it has nothing spilled.
    pub async fn replace_spill(&self, url: Option<&SpillUrl>) -> Result<(), OpenError> {
        self.redis().set_gate(None);
        match (claim(self.redis(), None).await?.id, url) {
            (Some(id), Some(url)) => Ok(Bucket::open(url, &id)?.mark().await?),
            (None, Some(url)) => set_up(self.redis(), url).await.map(drop),
            (_, None) if self.spilled_bytes().await? > 0 => Err(OpenError::Spill(
                "it still holds messages; set USHER_SPILL_MB=0, and drain or purge their queues first"
                    .to_owned(),
            )),
            (_, None) => Ok(self.redis().call("HDEL", &[keys::STORE, "spill"]).await.map(drop)?),
        }
    }

    /// For a store that is connected. No server removes an object until the time is up, so that a
    /// copy made meanwhile has all that a snapshot made meanwhile refers to.
    pub async fn hold_spill(&self, time: Duration) -> Result<()> {
        let args = vec![time.as_millis().to_string().into()];
        let redis = self.redis().past_the_gate();
        redis.run(script!("lua/hold.lua"), vec![keys::STORE.into()], args).await.map(drop)
    }

    /// For a store that has lost its data, and goes on. Every object is an orphan now, so this leaves
    /// time to restore it.
    pub(crate) async fn claim_spill_again(&self) -> Result<()> {
        let Ok(spill) = self.spill() else { return Ok(()) };
        self.hold_spill(HOLD_AFTER_LOSS).await?;
        claim(self.redis(), Some(&spill.bucket.id)).await.map(drop)
    }

    /// Looks for the spill store, and returns whether it is there.
    pub async fn probe_spill(&self) -> bool {
        let Ok(spill) = self.spill() else { return true };
        let probe = spill.clone();
        let outage = spill.on_own_threads(async move {
            Ok(match timeout(PROBE_TIMEOUT, probe.bucket.is_marked()).await {
                Ok(Ok(true)) => None,
                Ok(Ok(false)) => {
                    Some("the store's folder, or its file `owner`, is gone".to_owned())
                }
                Ok(Err(error)) => Some(error.to_string()),
                Err(_) => Some("it did not answer".to_owned()),
            })
        });
        spill.note_probe(outage.await.unwrap_or_else(|error| Some(error.to_string())));
        spill.check_up().is_ok()
    }

    /// Returns when a call to the spill store has failed.
    pub async fn spill_has_failed(&self) {
        match self.spill() {
            Ok(spill) => spill.wants_probe.notified().await,
            Err(_) => std::future::pending().await,
        }
    }
}

impl Spill {
    fn note_probe(&self, outage: Option<String>) {
        let was_down = std::mem::replace(&mut *self.outage.lock(), outage.clone()).is_some();
        match outage {
            Some(reason) if !was_down => {
                tracing::error!(spill = %self.bucket, reason, "the spill store cannot be reached");
            }
            None if was_down => tracing::info!("the spill store can be reached again"),
            _ => {}
        }
    }

    /// An unmounted folder lacks every object, and takes any write. Neither is believed without this.
    pub(super) async fn confirm_in_place(&self) -> Result<()> {
        if self.bucket.is_marked().await.map_err(|error| self.note_failure(&error))? {
            return Ok(());
        }
        self.wants_probe.notify_one();
        Err(super::unavailable("cannot be reached"))
    }
}
