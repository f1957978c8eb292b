//! What lets a producer send a batch again; see `lua/send_numbered.lua`.

use usher_domain::{
    Result,
    queues::{BatchNumber, NewMessage},
};
use uuid::Uuid;

use super::intake::{Answer, Outgoing};
use crate::{
    format::{
        bookkeeping::memo_bytes,
        cipher::Cipher,
        layout::{Layout, layout},
    },
    redis::reply::unexpected,
};

layout! {
    /// What the script is told of one call.
    pub struct Part {
        /// Zero if it may only be a repeat.
        pub footprint: u64,
        /// How many of its messages have one.
        pub handlings: u16,
        /// Empty, as the rest is, unless the call is a numbered batch.
        pub producer: String,
        pub sequence: u32,
        pub checksum: u32,
        pub ids: Vec<u8>,
    }
}

layout! {
    /// A producer's last batch.
    pub struct Remembered {
        pub sequence: u32,
        pub checksum: u32,
        /// One for each message, which is nil if the message has the next of `answers`.
        pub ids: Vec<u8>,
        pub answers: Vec<u8>,
    }
}

/// A batch's number, and what tells it from another that was given the same by mistake.
pub struct Numbered {
    number: BatchNumber,
    checksum: u32,
}

impl Numbered {
    pub fn new<'a>(
        number: &BatchNumber,
        messages: impl Iterator<Item = &'a NewMessage>,
        cipher: Option<&Cipher>,
    ) -> Self {
        let mut hasher = crc32fast::Hasher::new();
        for NewMessage { body, attributes, .. } in messages {
            for text in
                [body].into_iter().chain(attributes.iter().map(|(_, attribute)| &attribute.value))
            {
                hasher.update(text.as_bytes());
                hasher.update(&[0]);
            }
        }
        let plain = hasher.finalize();
        // Even a checksum could confirm a guess at an encrypted body.
        let checksum =
            cipher.map_or(plain, |cipher| crc32fast::hash(&cipher.digest(&plain.to_string())));
        Self { number: number.clone(), checksum }
    }

    /// The most that remembering it can count as.
    pub fn footprint(&self, messages: usize) -> u64 {
        memo_bytes(self.number.id.as_str())
            + (messages * (size_of::<Uuid>() + size_of::<Answer>())) as u64
    }

    pub fn repeats(&self, last: &Remembered) -> bool {
        (self.number.sequence, self.checksum) == (last.sequence, last.checksum)
    }
}

impl Part {
    pub fn new(
        number: Option<&Numbered>,
        footprint: u64,
        messages: &[Outgoing],
        ids: &[Uuid],
    ) -> Self {
        let handlings = messages.iter().filter(|message| message.handling.is_some()).count() as u16;
        let Some(Numbered { number, checksum }) = number else {
            return Self { footprint, handlings, ..Self::default() };
        };
        let known = |(message, id): (&Outgoing, &Uuid)| match message.handling {
            Some(_) => Uuid::nil().into_bytes(),
            None => id.into_bytes(),
        };
        let ids = messages.iter().zip(ids).flat_map(known).collect();
        Self {
            footprint,
            handlings,
            producer: number.id.to_string(),
            sequence: number.sequence,
            checksum: *checksum,
            ids,
        }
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
