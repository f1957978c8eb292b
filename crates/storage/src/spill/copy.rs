//! Copies a store's spill objects into a backup, and out of one.

use std::time::{Duration, SystemTime};

use futures_util::TryStreamExt;
use tokio::time::sleep;

use super::{Bucket, SpillSettings, SpillUrl, StoreDisk, bucket, ownership};
use crate::{OpenError, Store};

const CONCURRENT_COPIES: usize = 4;
/// How long removals stay held after a backup has ended, or died.
const HOLD: Duration = Duration::from_secs(15);
const RENEWAL_INTERVAL: Duration = Duration::from_secs(3);

/// The folder is marked last, so a copy that was cut short is not taken for a spill store.
async fn copy(from: &Bucket, to: &Bucket, disk: Option<&StoreDisk>) -> Result<(), OpenError> {
    let copy_one = async |name: String| match from.get(&name).await? {
        Some(contents)
            if disk.is_some_and(|disk| disk.would_be_short(to, contents.len() as u64)) =>
        {
            Err(OpenError::Backup(
                "the copy would fill the store's own disk; put it on another".into(),
            ))
        }
        Some(contents) => Ok(to.put(&name, contents.into()).await?),
        // Nothing referred to it when the hold began.
        None => Ok(()),
    };
    from.list().err_into().try_for_each_concurrent(CONCURRENT_COPIES, copy_one).await?;
    Ok(to.mark().await?)
}

impl Store {
    /// For a store that is connected. Runs `snapshot`, and then copies every object that it may refer to.
    pub async fn back_up_with_spill(
        &self,
        from: &SpillUrl,
        to: &SpillSettings,
        snapshot: impl Future<Output = Result<(), OpenError>>,
    ) -> Result<(), OpenError> {
        let Some(id) = ownership::claim(&self.redis().past_the_gate(), None).await?.id else {
            return snapshot.await;
        };
        let (source, target) = (Bucket::open(from, &id)?, Bucket::open(&to.url, &id)?);
        if !source.is_marked().await? {
            return Err(OpenError::OtherSpill { url: from.to_string(), id });
        }
        let mut held_at = SystemTime::now();
        self.hold_spill(HOLD).await?;
        let mut renew = async || {
            let asked_at = SystemTime::now();
            self.hold_spill(HOLD).await?;
            match std::mem::replace(&mut held_at, asked_at).elapsed() {
                Ok(gap) if gap < HOLD => Ok(()),
                _ => Err(OpenError::Backup(
                    "it was held up for so long that objects may be gone".into(),
                )),
            }
        };
        let mut work = std::pin::pin!(async {
            snapshot.await?;
            copy(&source, &target, to.store_disk.as_ref()).await
        });
        loop {
            tokio::select! {
                outcome = &mut work => return outcome.and(renew().await),
                () = sleep(RENEWAL_INTERVAL) => renew().await?,
            }
        }
    }
}

/// A backup of format 1 has none.
pub async fn restore_spill(backup: &SpillUrl, to: &SpillUrl) -> Result<(), OpenError> {
    let id = bucket::local_id(backup).map_err(|error| OpenError::Spill(error.to_string()))?;
    let Some(id) = id else { return Ok(()) };
    let (source, target) = (Bucket::open(backup, &id)?, Bucket::open(to, &id)?);
    if target.is_marked().await? {
        return Err(OpenError::Spill(format!(
            "{target} exists, and the store that was backed up may still be using it. Name another \
             place in USHER_SPILL_URL; or, if that store is gone for good, remove that folder"
        )));
    }
    copy(&source, &target, None).await
}
