//! An envelope: the state of one message. It is kept apart from the record, so that changing the
//! state never reads or rewrites the body. Times are milliseconds on the store's clock.

use usher_domain::{Result, queues::MessageState};
use uuid::Uuid;

use super::{
    bookkeeping::{ReadyEntry, Run},
    chunk::{address, split_address},
    cipher::{Decryptor, Encryptor, is_encrypted},
    layout::{Layout, layout},
};
use crate::redis::reply::Token;

/// Three of the places in `queues/lua/lib/envelope.lua`.
const DELAYED: [u8; 1] = *b"S";
const IN_FLIGHT: [u8; 1] = *b"F";
const NOWHERE: [u8; 1] = *b"X";

layout! {
    pub struct Envelope {
        pub id: Uuid,
        /// Where its record is. It is the id, until the message moves to another queue.
        pub address: Uuid,
        /// Of the record.
        pub size: u32,
        pub place: [u8; 1],
        /// Names the latest delivery.
        pub lease: Token,
        pub receives: u32,
        /// How many of `receives` happened in other queues.
        pub inherited: u32,
        pub sent_at: u64,
        /// Age and retention count from here.
        pub due_at: u64,
        pub first_received_at: u64,
        pub received_at: u64,
        pub hidden_until: u64,
        /// Whether the latest delivery had its timeout changed, was replayed, or was failed.
        pub adjusted: u8,
        /// Its position in its group.
        pub sequence: u64,
        pub group: String,
        /// The queue that dead-lettered it.
        pub source: String,
        /// A [`StoredError`], or empty. Its length counts toward the queue's bytes.
        pub last_error: Vec<u8>,
    }
}

layout! {
    /// Why a delivery failed.
    pub struct StoredError {
        pub at: u64,
        pub cause: u8,
        /// It may be encrypted, since a reason may quote its message.
        pub reason: Vec<u8>,
    }
}

impl StoredError {
    /// The causes. Only the first has a `reason`, and `queues/lua/lib/failure.lua` writes the second.
    pub const REPORTED: u8 = 0;
    const TIMED_OUT: u8 = 1;
    pub const REASON_DROPPED: u8 = 2;

    pub fn explain(&self, decryptor: &mut Decryptor) -> String {
        match self.cause {
            Self::TIMED_OUT => "the visibility timeout ended".into(),
            Self::REASON_DROPPED => "the reason was not kept, because the tenant was full".into(),
            _ if self.reason.is_empty() => "the consumer gave no reason".into(),
            _ => match decryptor.decrypt(&self.reason) {
                Some(reason) => String::from_utf8_lossy(reason).into_owned(),
                None => "the reason cannot be decrypted".into(),
            },
        }
    }
}

impl Envelope {
    /// Stands in for the envelope that a message in a run does not have.
    pub fn in_run(run: &Run, index: u8) -> Self {
        let id = address(split_address(run.name).0, index);
        Self {
            id,
            address: id,
            place: IN_FLIGHT,
            lease: run.lease,
            receives: 1,
            sent_at: run.sent_at,
            due_at: run.due_at,
            first_received_at: run.received_at,
            received_at: run.received_at,
            hidden_until: run.hidden_until,
            ..Self::default()
        }
    }

    /// The same for one that is listed.
    pub fn listed(entry: &ReadyEntry, index: u8) -> Self {
        let id = address(entry.chunk, index);
        Self { id, address: id, sent_at: entry.sent_at, due_at: entry.due_at, ..Self::default() }
    }

    pub fn has_encrypted_reason(&self) -> bool {
        StoredError::unpack(&self.last_error).is_some_and(|error| is_encrypted(&error.reason))
    }

    pub fn encrypt_reason(&mut self, encryptor: &mut Encryptor) -> Result<()> {
        if let Some(error) = StoredError::unpack(&self.last_error) {
            self.last_error =
                StoredError { reason: encryptor.encrypt(&error.reason)?.into(), ..error }.packed();
        }
        Ok(())
    }

    /// About what it takes in a reply.
    pub fn reply_bytes(&self) -> usize {
        self.size as usize + self.last_error.len()
    }

    pub fn state(&self) -> MessageState {
        match self.place {
            DELAYED => MessageState::Delayed,
            IN_FLIGHT => MessageState::InFlight,
            NOWHERE => MessageState::Dead,
            _ => MessageState::Ready,
        }
    }

    pub fn is_hidden(&self) -> bool {
        [DELAYED, IN_FLIGHT].contains(&self.place)
    }
}
