//! Sending. Messages are checked here against remembered settings, and the script stores them
//! only if those are still the queue's, so a send needs one round trip and no stale rule applies.

use std::{collections::HashMap, sync::Arc};

use bytes::BufMut;
use fred::types::Value;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use usher_domain::{
    Error, ErrorKind, Result,
    limits::DelaySeconds,
    queues::{NewMessage, QueueSettings, Sent, SequenceNumber, Timing},
    tenants::Resource,
};
use uuid::Uuid;

use super::{
    QueueStore, Token,
    acknowledge::merge_outcomes,
    binary,
    lifecycle::{RACE_ATTEMPTS, contended},
    record,
};
use crate::{
    coalesce::{Call, Weight},
    reply::millis,
    script::script,
};

/// What the store needs for a message besides its record; `OVERHEAD` in queue.lua is the same.
const OVERHEAD_BYTES: usize = 160;
const REMEMBERED_QUEUES: usize = 20_000;

struct Known {
    settings: QueueSettings,
    revision: Token,
}

#[derive(Default)]
pub struct KnownSettings(Mutex<HashMap<String, Arc<Known>>>);

pub struct SendCall {
    revision: Token,
    /// At its quota a tenant stores nothing new, but a retry must still learn that it succeeded.
    repeats_only: bool,
    /// A header and a record for each message.
    parts: Vec<Value>,
    bytes: usize,
}

impl Call for SendCall {
    type Target = QueueStore;
    /// `None` if the settings have changed, and empty if `repeats_only` refused the call.
    type Output = Option<Vec<Sent>>;

    fn weight(&self) -> Weight {
        Weight { items: self.parts.len() / 2, bytes: self.bytes }
    }

    async fn run(queue: &QueueStore, calls: Vec<Self>) -> Result<Vec<Self::Output>> {
        let mut args = Vec::with_capacity(calls.iter().map(|call| 3 + call.parts.len()).sum());
        for call in calls {
            let (count, repeats_only) = (call.weight().items as u32, u32::from(call.repeats_only));
            args.extend([binary(&call.revision), count.into(), repeats_only.into()]);
            args.extend(call.parts);
        }
        let is_fifo = queue.name.is_fifo();
        queue.run(script!("lua/send.lua"), args).await?.rows(|[reply]| {
            let Some(reply) = reply.present() else { return Ok(None) };
            let sent = reply.rows(|[id, sequence]| {
                let sequence_number = is_fifo.then_some(SequenceNumber(sequence.int()?));
                Ok(Sent { message_id: Uuid::from_bytes(id.array()?), sequence_number })
            });
            sent.map(Some)
        })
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
        let remembered = self.shared().known_settings.0.lock().get(&self.address()).cloned();
        let mut remembered = remembered.filter(|known| precondition(&known.settings).is_ok());

        for _ in 0..RACE_ATTEMPTS {
            let known = match remembered.take() {
                Some(known) => known,
                None => self.learn_settings().await?,
            };
            precondition(&known.settings)?;
            let checks: Vec<_> =
                messages.iter().map(|message| message.check(&self.name, &known.settings)).collect();
            let mut call = SendCall {
                revision: known.revision,
                repeats_only: false,
                parts: Vec::new(),
                bytes: 0,
            };
            for (message, _) in messages.iter().zip(&checks).filter(|(_, check)| check.is_ok()) {
                call.add(message, &known.settings, self.name.is_fifo())?;
            }
            let footprint = call.bytes + OVERHEAD_BYTES * call.weight().items;
            let may_be_repeats = known.settings.attributes.content_based_deduplication
                || messages.iter().any(|message| message.deduplication_id.is_some());
            let (_room, refusal) =
                match self.tenant.reserve(Resource::Bytes, footprint as u64).await {
                    Err(error) if error.kind == ErrorKind::QuotaExceeded && may_be_repeats => {
                        (None, Some(error))
                    }
                    reserved => (Some(reserved?), None),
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
        let mut all = self.shared().known_settings.0.lock();
        if all.len() >= REMEMBERED_QUEUES {
            all.clear();
        }
        all.insert(self.address(), known.clone());
        Ok(known)
    }
}

impl SendCall {
    fn add(&mut self, message: &NewMessage, settings: &QueueSettings, is_fifo: bool) -> Result<()> {
        let attributes = &settings.attributes;
        let deduplication_id = match &message.deduplication_id {
            None if attributes.content_based_deduplication => {
                Some(hex::encode(Sha256::digest(&message.body)).parse()?)
            }
            given => given.clone(),
        };
        let (delay, deliver_at) = match message.timing {
            Timing::QueueDefault => (attributes.delay_seconds, 0),
            Timing::After(_) if is_fifo => (attributes.delay_seconds, 0),
            Timing::After(delay) => (delay, 0),
            Timing::At(time) => (DelaySeconds::MIN, time.timestamp_millis().max(0) as u64),
        };

        let mut header = Vec::with_capacity(32);
        // Ids that rise with time keep messages with equal scores in the order they were sent.
        header.put_slice(Uuid::now_v7().as_bytes());
        header.put_uint(millis(delay.get()), 6);
        header.put_uint(deliver_at, 6);
        header.put_slice(message.group_id.as_ref().map_or("", |id| id.as_str()).as_bytes());
        header.put_u8(0);
        header.put_slice(deduplication_id.as_ref().map_or("", |id| id.as_str()).as_bytes());
        header.put_u8(0);

        let record = record::encode(message, deduplication_id)?;
        self.bytes += record.len();
        self.parts.extend([Value::Bytes(header.into()), Value::Bytes(record)]);
        Ok(())
    }
}
