//! How long a server goes by what it last read of a tenant or a key.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use usher_domain::{ErrorKind, Result};

use crate::{Store, keys, redis::connection::Patience};

/// How long another server's change can go unnoticed here.
const FRESH_FOR: Duration = Duration::from_secs(1);
/// The same, while the records cannot be read. They all live on one shard, and its failover should
/// not stop the queues on the others.
const USABLE_FOR: Duration = Duration::from_secs(60);

/// What this server last saw of the value that changes with any tenant or key. While that stays the
/// same, one read a second vouches for all that it remembers, however many quiet tenants there are.
#[derive(Default)]
pub struct Edition(Mutex<Option<Remembered<Sighting>>>);

struct Sighting {
    edition: Vec<u8>,
    since: Instant,
}

impl Store {
    /// A recent time up to which nothing has changed since `read_at`, if there is one.
    async fn unchanged_until(&self, read_at: Instant) -> Option<Instant> {
        let edition = &self.0.edition.0;
        if !edition.lock().as_ref().is_some_and(Remembered::is_fresh) {
            let (asked_at, words) = (Instant::now(), vec![keys::STORE.into(), "edition".into()]);
            let reply = self.redis().call_with("HGET", words, Patience::Brief).await.ok()?;
            let seen = reply.present()?.bytes().ok()?.to_vec();
            let last = &mut *edition.lock();
            let since = match last.take() {
                Some(Remembered { value, .. }) if value.edition == seen => value.since,
                _ => Instant::now(),
            };
            *last =
                Some(Remembered { value: Sighting { edition: seen, since }, read_at: asked_at });
        }
        let last = edition.lock();
        last.as_ref().filter(|last| last.value.since <= read_at).map(|last| last.read_at)
    }
}

#[derive(Clone)]
pub struct Remembered<T> {
    pub value: T,
    /// When the read began.
    pub read_at: Instant,
}

impl<T> Remembered<T> {
    pub fn is_fresh(&self) -> bool {
        self.read_at.elapsed() < FRESH_FOR
    }

    fn is_usable(&self) -> bool {
        self.read_at.elapsed() < USABLE_FOR
    }

    /// Reads the record again, or falls back on `last`. `None` means that it no longer exists.
    pub async fn refresh<F: Future<Output = Result<Option<T>>>>(
        store: &Store,
        last: Option<Self>,
        read: impl FnOnce(Patience) -> F,
    ) -> Result<Option<Self>> {
        let unchanged_until = match &last {
            Some(last) => Box::pin(store.unchanged_until(last.read_at)).await,
            None => None,
        };
        match (last, unchanged_until) {
            (Some(Self { value, .. }), Some(read_at)) => Ok(Some(Self { value, read_at })),
            (last, _) => Self::read_again(last, read).await,
        }
    }

    async fn read_again<F: Future<Output = Result<Option<T>>>>(
        last: Option<Self>,
        read: impl FnOnce(Patience) -> F,
    ) -> Result<Option<Self>> {
        let (last, read_at) = (last.filter(Self::is_usable), Instant::now());
        let patience = if last.is_some() { Patience::Brief } else { Patience::Usual };
        // Boxed, so that it does not add to the size of every request.
        match Box::pin(read(patience)).await {
            Err(error) if error.kind == ErrorKind::Unavailable => {
                last.filter(Self::is_usable).map(Some).ok_or(error)
            }
            outcome => Ok(outcome?.map(|value| Self { value, read_at })),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn after(seconds: u64, outcome: Result<Option<&str>>) -> Result<Option<&str>> {
        let last = Remembered { value: "old", read_at: Instant::now() };
        tokio::time::advance(Duration::from_secs(seconds)).await;
        let refreshed = Remembered::read_again(Some(last), async |_| outcome).await;
        refreshed.map(|record| record.map(|record| record.value))
    }

    #[tokio::test(start_paused = true)]
    async fn an_old_record_serves_only_in_an_outage_and_only_for_a_minute() {
        let outage = || Err(ErrorKind::Unavailable.because("down"));
        assert_eq!(after(59, outage()).await, Ok(Some("old")));
        assert_eq!(after(60, outage()).await, outage());
        assert_eq!(after(1, Ok(Some("new"))).await, Ok(Some("new")));
        assert_eq!(after(1, Ok(None)).await, Ok(None));
    }
}
