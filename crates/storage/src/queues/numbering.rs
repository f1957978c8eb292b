//! What lets a producer send a batch again; see `lua/send_numbered.lua`.

use usher_domain::{Result, queues::BatchNumber};
use uuid::Uuid;

use super::intake::{Answer, Outgoing};
use crate::{
    format::{
        bookkeeping::memo_bytes,
        layout::{Layout, layout},
    },
    redis::reply::unexpected,
};

layout! {
    /// What the script is told of one call.
    pub struct Part {
        pub footprint: u64,
        /// How many of its messages have one.
        pub handlings: u16,
        /// Empty, as the rest is, unless the call is a numbered batch.
        pub producer: String,
        pub sequence: u32,
        pub ids: Vec<u8>,
    }
}

layout! {
    /// A producer's last batch.
    pub struct Remembered {
        pub sequence: u32,
        /// One for each message, which is nil if the message has the next of `answers`.
        pub ids: Vec<u8>,
        pub answers: Vec<u8>,
    }
}

/// The most that remembering a batch can count as.
pub fn footprint(number: &BatchNumber, messages: usize) -> u64 {
    memo_bytes(number.id.as_str()) + (messages * (size_of::<Uuid>() + size_of::<Answer>())) as u64
}

impl Part {
    pub fn new(
        number: Option<&BatchNumber>,
        footprint: u64,
        messages: &[Outgoing],
        ids: &[Uuid],
    ) -> Self {
        let handlings = messages.iter().filter(|message| message.handling.is_some()).count() as u16;
        let Some(BatchNumber { id, sequence }) = number else {
            return Self { footprint, handlings, ..Self::default() };
        };
        let known = |(message, id): (&Outgoing, &Uuid)| match message.handling {
            Some(_) => Uuid::nil().into_bytes(),
            None => id.into_bytes(),
        };
        let ids = messages.iter().zip(ids).flat_map(known).collect();
        Self { footprint, handlings, producer: id.to_string(), sequence: *sequence, ids }
    }
}

impl Remembered {
    pub fn answer_each(&self) -> Result<Vec<Answer>> {
        let mut answers = &self.answers[..];
        let answer = |id: Uuid| match id.is_nil() {
            true => Answer::take(&mut answers).ok_or_else(|| unexpected("an answer each")),
            false => Ok(Answer { id, sequence: 0 }),
        };
        self.ids.as_chunks().0.iter().copied().map(Uuid::from_bytes).map(answer).collect()
    }
}
