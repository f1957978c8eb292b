//! Packs the checked messages of several callers into chunks, and stores them with one script.

use bytes::Bytes;
use usher_domain::{
    Result,
    limits::KIB,
    queues::{Sent, SequenceNumber},
};
use uuid::Uuid;

use super::{QueueStore, Token, binary};
use crate::{
    chunks,
    format::{
        chunk::{Capacity, Chunk},
        layout::{Layout, layout, pack_all},
    },
    keys::LISTED_SEND_KEYS,
    redis::{
        Value,
        coalesce::{Call, Weight},
        connection::Evaluation,
        reply::unexpected,
        script::script,
    },
};

/// Above this, a transaction costs less than passing the chunks through Lua.
const MOST_ARGUMENT_BYTES: usize = 48 * KIB;

layout! {
    /// What the script must know of a message that it cannot simply list. Times are in milliseconds.
    pub struct Handling {
        pub id: Uuid,
        pub size: u32,
        pub delay: u64,
        pub deliver_at: u64,
        /// At its quota a tenant stores nothing new, but a retry must still learn that it succeeded.
        pub repeats_only: bool,
        pub group: String,
        pub deduplication_id: String,
    }
}

layout! {
    /// What a sender is told. It is stored with a deduplication id, for any repeat.
    pub struct Answer {
        /// Nil if `repeats_only` refused the message.
        pub id: Uuid,
        pub sequence: u64,
    }
}

pub struct SendCall {
    pub revision: Token,
    pub messages: Vec<Outgoing>,
}

pub struct Outgoing {
    pub record: Bytes,
    /// Its `id` and `size` are set when the message has its place in a chunk.
    pub handling: Option<Box<Handling>>,
}

pub enum Intake {
    Stored(Vec<Sent>),
    /// Not all were repeats, and only repeats were allowed.
    Refused,
    SettingsChanged,
}

impl Call for SendCall {
    type Target = QueueStore;
    type Output = Intake;

    fn weight(&self) -> Weight {
        let bytes = self.messages.iter().map(|message| message.record.len()).sum();
        Weight { items: self.messages.len(), bytes }
    }

    async fn run(queue: &QueueStore, mut calls: Vec<Self>) -> Result<Vec<Intake>> {
        // At most one revision is current, and callers with any other will check again.
        let revision = calls.first().map(|call| call.revision).unwrap_or_default();
        let current = calls.iter_mut().filter(|call| call.revision == revision);
        let messages = current.flat_map(|call| &mut call.messages).collect();
        let mut answers = queue.store_chunks(revision, messages).await?.map(Vec::into_iter);
        let is_fifo = queue.name.is_fifo();
        let intake = |call: &Self| {
            let Some(answers) = answers.as_mut().filter(|_| call.revision == revision) else {
                return Intake::SettingsChanged;
            };
            let sent = answers.take(call.messages.len()).map(|Answer { id, sequence }| Sent {
                message_id: id,
                sequence_number: is_fifo.then_some(SequenceNumber(sequence)),
            });
            let sent: Vec<_> = sent.collect();
            let is_refused = sent.iter().any(|sent| sent.message_id.is_nil());
            if is_refused { Intake::Refused } else { Intake::Stored(sent) }
        };
        Ok(calls.iter().map(intake).collect())
    }
}

impl Outgoing {
    fn needs_an_envelope(&self) -> bool {
        let handling = self.handling.as_ref();
        handling.is_some_and(|handling| {
            !handling.group.is_empty() || handling.delay + handling.deliver_at > 0
        })
    }
}

/// Also gives each message's id. Those that will be listed share no chunk with those that will not,
/// so that their chunks can leave memory together with their entries in the ready list.
fn pack(messages: &[&mut Outgoing]) -> (Vec<Chunk>, Vec<Uuid>) {
    let pack_those = |have_envelopes, capacity| {
        let those = messages.iter().filter(|message| message.needs_an_envelope() == have_envelopes);
        let (chunks, ids) = Chunk::pack(those.map(|message| &message.record[..]), capacity);
        (chunks, ids.into_iter())
    };
    let (mut chunks, mut listed) = pack_those(false, Capacity::InOrder);
    let (others, mut enveloped) = pack_those(true, Capacity::Scattered);
    chunks.extend(others);
    let ids = messages.iter().filter_map(|message| match message.needs_an_envelope() {
        true => enveloped.next(),
        false => listed.next(),
    });
    (chunks, ids.collect())
}

impl QueueStore {
    /// An answer for each message; `None` if the settings have changed.
    async fn store_chunks(
        &self,
        revision: Token,
        mut messages: Vec<&mut Outgoing>,
    ) -> Result<Option<Vec<Answer>>> {
        let (chunks, ids) = pack(&messages);
        let handlings = messages.iter_mut().zip(&ids).filter_map(|(message, id)| {
            let handling = message.handling.as_deref_mut()?;
            (handling.id, handling.size) = (*id, message.record.len() as u32);
            Some(&*handling)
        });
        let evaluation = self.send_script(revision, &chunks, pack_all(handlings))?;

        // First, because a consumer may be woken before the script's reply is back.
        chunks.iter().for_each(|chunk| self.chunk_cache().insert(chunk));
        let Ok(answers) = self.evaluate(evaluation).await?.bytes() else { return Ok(None) };
        let mut answers = &answers[..];
        let answers = messages.iter().zip(ids).map(|(message, id)| match message.handling {
            Some(_) => Answer::take(&mut answers).ok_or_else(|| unexpected("an answer each")),
            None => Ok(Answer { id, sequence: 0 }),
        });
        answers.collect::<Result<_>>().map(Some)
    }

    fn send_script(
        &self,
        revision: Token,
        chunks: &[Chunk],
        handlings: Vec<u8>,
    ) -> Result<Evaluation<'static>> {
        let (manifests, fields) = chunks::as_arguments(chunks)?;
        let (script, keys) = match handlings.is_empty() {
            true => (script!("lua/send_listed.lua"), self.keys().take(LISTED_SEND_KEYS).collect()),
            false => (script!("lua/send.lua"), self.keys().collect()),
        };
        let args = vec![binary(&revision), manifests, Value::Bytes(handlings.into())];
        let script = Evaluation::new(script, keys, args);
        if chunks.iter().map(|chunk| chunk.bytes.len()).sum::<usize>() <= MOST_ARGUMENT_BYTES {
            return Ok(script.with_more(fields));
        }
        Ok(script.after("HSET", [self.chunks_key()].into_iter().chain(fields).collect()))
    }
}
