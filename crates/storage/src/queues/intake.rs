//! Takes the checked messages of several callers to the store in one script.

use bytes::{BufMut, Bytes};
use usher_domain::{
    Result,
    limits::KIB,
    queues::{DeduplicationId, GroupId, Sent, SequenceNumber},
};
use uuid::Uuid;

use super::{QueueStore, Token, binary};
use crate::{
    keys::PLAIN_SEND_KEYS,
    redis::{
        Value,
        coalesce::{Call, Weight},
        connection::Evaluation,
        reply::{Reply, id_arguments, put_text},
        script::script,
    },
};

/// Above this, a transaction costs less than passing the records through Lua.
const MOST_ARGUMENT_BYTES: usize = 24 * KIB;

pub struct SendCall {
    pub revision: Token,
    /// At its quota a tenant stores nothing new, but a retry must still learn that it succeeded.
    pub repeats_only: bool,
    pub messages: Vec<Outgoing>,
}

pub struct Outgoing {
    pub id: Uuid,
    pub record: Bytes,
    pub handling: Handling,
}

/// All that the store must know of a message besides its record. Times are in milliseconds.
#[derive(Default, PartialEq)]
pub struct Handling {
    pub delay: u64,
    pub deliver_at: u64,
    pub group_id: Option<GroupId>,
    pub deduplication_id: Option<DeduplicationId>,
}

impl Call for SendCall {
    type Target = QueueStore;
    /// `None` if the settings have changed, and empty if `repeats_only` refused the call.
    type Output = Option<Vec<Sent>>;

    fn weight(&self) -> Weight {
        let bytes = self.messages.iter().map(|message| message.record.len()).sum();
        Weight { items: self.messages.len(), bytes }
    }

    async fn run(queue: &QueueStore, calls: Vec<Self>) -> Result<Vec<Self::Output>> {
        match calls.first().map(|call| call.revision) {
            Some(revision) if calls.iter().all(|call| call.is_plain(revision)) => {
                queue.take_in_plain(revision, &calls).await
            }
            _ => queue.take_in_any(&calls).await,
        }
    }
}

impl SendCall {
    fn is_plain(&self, revision: Token) -> bool {
        (self.revision == revision && !self.repeats_only && !self.messages.is_empty())
            && self.messages.iter().all(|message| message.handling == Handling::default())
    }
}

impl Outgoing {
    fn pack_head(&self, output: &mut Vec<u8>) {
        output.put_slice(self.id.as_bytes());
        output.put_u32(self.record.len() as u32);
    }

    fn pack_header(&self, output: &mut Vec<u8>) {
        let Handling { delay, deliver_at, group_id, deduplication_id } = &self.handling;
        self.pack_head(output);
        output.put_uint(*delay, 6);
        output.put_uint(*deliver_at, 6);
        put_text(output, group_id.as_ref().map_or("", GroupId::as_str));
        put_text(output, deduplication_id.as_ref().map_or("", DeduplicationId::as_str));
    }
}

fn all_messages(calls: &[SendCall]) -> impl Iterator<Item = &Outgoing> {
    calls.iter().flat_map(|call| &call.messages)
}

fn all_bytes(calls: &[SendCall]) -> usize {
    calls.iter().map(|call| call.weight().bytes).sum()
}

impl QueueStore {
    async fn take_in_plain(
        &self,
        revision: Token,
        calls: &[SendCall],
    ) -> Result<Vec<Option<Vec<Sent>>>> {
        let mut heads = Vec::new();
        all_messages(calls).for_each(|message| message.pack_head(&mut heads));
        let args =
            vec![binary(&revision), Value::Bytes(heads.into()), (all_bytes(calls) as u32).into()];
        let keys = self.keys().take(PLAIN_SEND_KEYS).collect();
        let is_stored = self
            .take_in(Evaluation::new(script!("lua/send_plain.lua"), keys, args), calls)
            .await?
            .flag()?;
        let sent = |message: &Outgoing| Sent { message_id: message.id, sequence_number: None };
        Ok(calls
            .iter()
            .map(|call| is_stored.then(|| call.messages.iter().map(sent).collect()))
            .collect())
    }

    async fn take_in_any(&self, calls: &[SendCall]) -> Result<Vec<Option<Vec<Sent>>>> {
        let mut callers = Vec::new();
        for call in calls {
            callers.put_slice(&call.revision);
            callers.put_u8(call.repeats_only.into());
            callers.put_u16(call.messages.len() as u16);
            call.messages.iter().for_each(|message| message.pack_header(&mut callers));
        }
        let (args, is_fifo) = (vec![Value::Bytes(callers.into())], self.name.is_fifo());
        self.take_in(self.script(script!("lua/send.lua"), args), calls).await?.rows(|[reply]| {
            let Some(reply) = reply.present() else { return Ok(None) };
            let sent = reply.rows(|[id, sequence]| {
                let sequence_number = is_fifo.then_some(SequenceNumber(sequence.int()?));
                Ok(Sent { message_id: Uuid::from_bytes(id.array()?), sequence_number })
            });
            sent.map(Some)
        })
    }

    /// See `lua/lib/intake.lua`.
    async fn take_in(&self, script: Evaluation<'_>, calls: &[SendCall]) -> Result<Reply> {
        let ids = id_arguments(all_messages(calls).map(|message| message.id));
        let records = all_messages(calls).map(|message| Value::Bytes(message.record.clone()));
        let fields: Vec<_> = ids.zip(records).flat_map(<[Value; 2]>::from).collect();
        if all_bytes(calls) <= MOST_ARGUMENT_BYTES {
            return self.evaluate(script.with_more(fields)).await;
        }
        let words = [self.records_key()].into_iter().chain(fields).collect();
        self.evaluate(script.after("HSET", words)).await
    }
}
