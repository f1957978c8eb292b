//! Sending. Messages are checked here against remembered settings, and the script stores them
//! only if those are still the queue's, so a send needs one round trip and no stale rule applies.

use std::sync::Arc;

use bytes::BytesMut;
use quick_cache::sync::Cache;
use sha2::{Digest, Sha256};
use usher_domain::{
    Error, Result,
    limits::DelaySeconds,
    queues::{NewMessage, QueueSettings, Sent, Timing},
    tenants::Resource,
};
use uuid::Uuid;

use super::{
    QueueStore, Token,
    acknowledge::merge_outcomes,
    intake::{Handling, Outgoing, SendCall},
    lifecycle::{RACE_ATTEMPTS, contended},
    record,
};
use crate::redis::{coalesce::Call, reply::millis};

/// What the store needs for a message besides its record; `OVERHEAD` in queue.lua is the same.
const OVERHEAD_BYTES: usize = 160;
const REMEMBERED_QUEUES: usize = 20_000;

struct Known {
    settings: QueueSettings,
    revision: Token,
}

pub struct KnownSettings(Cache<String, Arc<Known>>);

impl Default for KnownSettings {
    fn default() -> Self {
        Self(Cache::new(REMEMBERED_QUEUES))
    }
}

impl QueueStore {
    /// Gives an outcome for each message, in order.
    pub async fn send(&self, messages: &[NewMessage]) -> Result<Vec<Result<Sent>>> {
        self.send_if(messages, |_| Ok(())).await
    }

    /// Sends nothing unless the queue's settings pass `precondition`.
    pub async fn send_if<E: From<Error>>(
        &self,
        messages: &[NewMessage],
        precondition: impl Fn(&QueueSettings) -> Result<(), E>,
    ) -> Result<Vec<Result<Sent>>, E> {
        // Only the script can vouch for remembered settings, so they may not end the call before it.
        let remembered = self.shared().known_settings.0.get(&self.address());
        let mut remembered = remembered.filter(|known| precondition(&known.settings).is_ok());

        for _ in 0..RACE_ATTEMPTS {
            let known = match remembered.take() {
                Some(known) => known,
                None => Box::pin(self.learn_settings()).await?,
            };
            precondition(&known.settings)?;
            let checks: Vec<_> =
                messages.iter().map(|message| message.check(&self.name, &known.settings)).collect();
            let mut buffer =
                BytesMut::with_capacity(messages.iter().map(record::least_bytes).sum());
            let mut outgoing = Vec::with_capacity(messages.len());
            for (message, _) in messages.iter().zip(&checks).filter(|(_, check)| check.is_ok()) {
                outgoing.push(self.prepare(message, &known.settings, &mut buffer)?);
            }
            let may_be_repeats =
                outgoing.iter().any(|message| message.handling.deduplication_id.is_some());
            let mut call =
                SendCall { revision: known.revision, repeats_only: false, messages: outgoing };
            let footprint = call.weight().bytes + OVERHEAD_BYTES * call.messages.len();
            let (_reservation, refusal) =
                match self.tenant.try_reserve(100, Resource::Bytes, footprint as u64).await? {
                    Ok(reservation) => (Some(reservation), None),
                    Err(refusal) if may_be_repeats => (None, Some(refusal)),
                    Err(refusal) => return Err(refusal.into()),
                };
            call.repeats_only = refusal.is_some();
            match (self.shared().sends.submit(self.store(), self, call).await?, refusal) {
                (Some(sent), Some(refusal)) if sent.is_empty() => return Err(refusal.into()),
                (Some(sent), _) => return Ok(merge_outcomes(checks, sent.into_iter().map(Ok))),
                (None, _) => {}
            }
        }
        Err(contended().into())
    }

    async fn learn_settings(&self) -> Result<Arc<Known>> {
        let (queue, revision) = self.describe_revision().await?;
        let mut settings = queue.settings;
        // Sending needs none of these, and they can be large.
        settings.sqs.inert.clear();
        settings.sqs.tags.clear();
        let known = Arc::new(Known { settings, revision });
        self.shared().known_settings.0.insert(self.address(), known.clone());
        Ok(known)
    }

    fn prepare(
        &self,
        message: &NewMessage,
        settings: &QueueSettings,
        buffer: &mut BytesMut,
    ) -> Result<Outgoing> {
        let attributes = &settings.attributes;
        let deduplication_id = match &message.deduplication_id {
            None if attributes.content_based_deduplication => {
                Some(hex::encode(Sha256::digest(&message.body)).parse()?)
            }
            given => given.clone(),
        };
        let (delay, deliver_at) = match message.timing {
            Timing::QueueDefault => (attributes.delay_seconds, 0),
            Timing::After(_) if self.name.is_fifo() => (attributes.delay_seconds, 0),
            Timing::After(delay) => (delay, 0),
            Timing::At(time) => (DelaySeconds::MIN, time.timestamp_millis().max(0) as u64),
        };

        let record = record::encode(message, deduplication_id.clone(), buffer)?;
        let (delay, group_id) = (millis(delay.get()), message.group_id.clone());
        let handling = Handling { delay, deliver_at, group_id, deduplication_id };
        // Ids that rise with time keep messages with equal scores in the order they were sent.
        Ok(Outgoing { id: Uuid::now_v7(), record, handling })
    }
}
