//! Removes objects: those that their queues have condemned, and any that no queue knows.

use std::pin::pin;

use futures_util::TryStreamExt;
use usher_domain::Result;

use super::{Spill, ownership};
use crate::{
    Store,
    keys::Kind,
    queues::QueueStore,
    redis::{
        reply::{Reply, Token, binary, if_found},
        script::script,
    },
};

pub type ObjectId = Token;

/// Goes before the id of a topic's log, which could also be a queue's name.
const LOG_MARK: &str = "topic=";

impl QueueStore {
    pub(super) fn object_name(&self, id: ObjectId) -> String {
        let mark = if self.kind() == Kind::Topic { LOG_MARK } else { "" };
        format!("{}.{mark}{}.{}", self.tenant().id(), self.name(), hex::encode(id))
    }

    /// For objects that a visit has condemned. While removals are held, it leaves them for a later one.
    pub async fn remove_objects(&self, ids: &[ObjectId]) -> Result<()> {
        let spill = self.store().spill()?;
        spill.check_up()?;
        if !self.store().may_remove_objects(spill).await? {
            return Ok(());
        }
        let (queue, own_spill, ids) = (self.clone(), spill.clone(), ids.to_vec());
        let remove = async move {
            own_spill.confirm_in_place().await?;
            for id in ids {
                let removal = own_spill.bucket.remove(&queue.object_name(id)).await;
                removal.map_err(|error| own_spill.note_failure(&error))?;
                if_found(queue.run(script!("lua/forget_object.lua"), vec![binary(&id)]).await)?;
            }
            Ok(())
        };
        spill.on_own_threads(remove).await
    }
}

impl Store {
    /// What was unwanted before this says yes is in no snapshot that a later hold is for.
    async fn may_remove_objects(&self, spill: &Spill) -> Result<bool> {
        let record = ownership::claim(self.redis(), None).await?;
        Ok(record.id.as_ref() == Some(&spill.bucket.id) && !record.are_removals_held)
    }

    /// The opposite of `object_name`.
    fn owner_of_object(&self, name: &str) -> Option<(QueueStore, ObjectId)> {
        let (tenant, rest) = name.split_once('.')?;
        let (queue, id) = rest.rsplit_once('.')?;
        let (kind, name) =
            queue.strip_prefix(LOG_MARK).map_or((Kind::Queue, queue), |id| (Kind::Topic, id));
        let queue = self.tenant(tenant.parse().ok()?).holder(kind, name.parse().ok()?);
        Some((queue, hex::decode_to_array(id).ok()?))
    }

    /// Removes the objects that have no record, and returns how many. A write that lands after it
    /// was given up leaves one, and so does a store that goes back in time.
    pub async fn remove_orphans(&self) -> Result<u64> {
        let Ok(spill) = self.spill() else { return Ok(0) };
        spill.check_up()?;
        let (store, own_spill) = (self.clone(), spill.clone());
        let sweep = async move {
            let failed = |error| own_spill.note_failure(&error);
            let (mut names, mut removed) = (pin!(own_spill.bucket.list()), 0);
            while let Some(name) = names.try_next().await.map_err(failed)? {
                let Some((queue, id)) = store.owner_of_object(&name) else { continue };
                // An object is recorded before it is written, so none is taken for an orphan too early.
                let is_known = queue.run(script!("lua/has_record.lua"), vec![binary(&id)]);
                // A shard that is away does not keep the others' objects from being looked at.
                if is_known.await.and_then(Reply::flag) == Ok(false)
                    && store.may_remove_objects(&own_spill).await?
                {
                    own_spill.bucket.remove(&name).await.map_err(failed)?;
                    removed += 1;
                }
            }
            Ok(removed)
        };
        spill.on_own_threads(sweep).await
    }
}
