//! Copies a store's spill objects into a backup, and out of one.

use std::{
    collections::BTreeSet,
    time::{Duration, SystemTime},
};

use futures_util::TryStreamExt;
use tokio::time::sleep;
use usher_domain::Result;

use super::{Bucket, SpillSettings, SpillUrl, StoreDisk, bucket, ownership};
use crate::{
    OpenError, Partition, Store,
    format::{page::Page, spill::SpillObject},
    keys::Kind,
};

const CONCURRENT_COPIES: usize = 4;
/// How long removals stay held after a backup has ended, or died.
const HOLD: Duration = Duration::from_secs(15);
const RENEWAL_INTERVAL: Duration = Duration::from_secs(3);

/// Returns the names of the objects whose pages could all be read. The folder is marked last, so a
/// copy that was cut short is not taken for a spill store.
async fn copy(
    from: &Bucket,
    to: &Bucket,
    disk: Option<&StoreDisk>,
) -> Result<BTreeSet<String>, OpenError> {
    let copy_one = async |name: String| {
        let Some(contents) = from.get(&name).await? else { return Ok(None) };
        if disk.is_some_and(|disk| disk.would_be_short(to, contents.len() as u64)) {
            return Err(OpenError::Backup(
                "the copy would fill the store's own disk; put it on another".into(),
            ));
        }
        let id = name.rsplit('.').next().and_then(|id| hex::decode_to_array(id).ok());
        let is_whole = id
            .and_then(|id| Page::decode_all(id, &contents))
            .is_some_and(|pages| !pages.is_empty());
        to.put(&name, contents.into()).await?;
        Ok(is_whole.then_some(name))
    };
    let copies = from.list().err_into().map_ok(copy_one).try_buffer_unordered(CONCURRENT_COPIES);
    let whole: Vec<_> = copies.try_collect().await?;
    to.mark().await?;
    Ok(whole.into_iter().flatten().collect())
}

impl Store {
    /// The names of the objects that queues and topics refer to.
    async fn objects_in_use(&self) -> Result<BTreeSet<String>> {
        let (redis, mut names) = (self.redis().past_the_gate(), BTreeSet::new());
        let rankings =
            Partition::all().flat_map(|at| [Kind::Queue, Kind::Topic].map(|kind| kind.ranking(at)));
        for ranking in rankings {
            let holders = redis.call("ZRANGEBYSCORE", &[&ranking, "1", "+inf"]).await?;
            for address in holders.rows(|[address]| address.parse::<String>())? {
                let queue = self.holder_at(&address)?;
                let (key, mut cursor) = (queue.key("objects"), "0".to_owned());
                loop {
                    let [next, step] =
                        redis.call("HSCAN", &[&key, &cursor, "COUNT", "1000"]).await?.fields()?;
                    for (id, object) in step
                        .rows(|[id, object]| Ok((id.array()?, object.unpack::<SpillObject>()?)))?
                    {
                        names.extend(
                            (object.paged + object.mapped + object.kept > 0)
                                .then(|| queue.object_name(id)),
                        );
                    }
                    cursor = next.parse()?;
                    if cursor == "0" {
                        break;
                    }
                }
            }
        }
        Ok(names)
    }

    /// For a store that is connected. Runs `snapshot`, and then copies every object that it may refer
    /// to. Returns the names of those that are in use, and were missing or damaged.
    pub async fn back_up_with_spill(
        &self,
        from: &SpillUrl,
        to: &SpillSettings,
        snapshot: impl Future<Output = Result<(), OpenError>>,
    ) -> Result<BTreeSet<String>, OpenError> {
        let Some(id) = ownership::claim(&self.redis().past_the_gate(), None).await?.id else {
            return snapshot.await.map(|()| BTreeSet::new());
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
            let in_use = self.objects_in_use().await?;
            snapshot.await?;
            Ok(&in_use - &copy(&source, &target, to.store_disk.as_ref()).await?)
        });
        loop {
            tokio::select! {
                outcome = &mut work => return renew().await.and(outcome),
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
    copy(&source, &target, None).await.map(drop)
}
