//! A receipt names one delivery of one message. It is signed for its tenant and queue, so it
//! cannot be guessed, and a forged one is told apart from one whose message is already deleted.

use bytes::{BufMut, Bytes};
use usher_domain::{Error, ErrorKind, Result, queues::Dialect};
use uuid::Uuid;

use super::{QueueStore, Token};
use crate::redis::{Value, reply::unexpected};

const CLAIM_BYTES: usize = 32;
const PACKED_BYTES: usize = CLAIM_BYTES + 5;

/// A queue's generation, a message's id, and a lease.
#[derive(Clone, Copy)]
pub struct Receipt([u8; CLAIM_BYTES]);

fn invalid() -> Error {
    ErrorKind::InvalidReceipt.because("this is not a receipt handle that this queue gave out")
}

impl Receipt {
    pub fn new(generation: Token, id: Uuid, lease: Token) -> Self {
        let mut claim = [0; CLAIM_BYTES];
        let mut rest = &mut claim[..];
        [&generation[..], id.as_bytes(), &lease].iter().for_each(|part| rest.put_slice(part));
        Self(claim)
    }

    pub fn seal(&self, queue: &QueueStore) -> String {
        queue.shared().receipts.seal(&self.0, &context(queue))
    }

    pub fn open(handle: &str, queue: &QueueStore) -> Result<Self> {
        let claim = queue.shared().receipts.open(handle, &context(queue));
        claim.and_then(|claim| claim.try_into().ok()).map(Self).ok_or_else(invalid)
    }
}

fn context(queue: &QueueStore) -> [&[u8]; 2] {
    [queue.tenant.id.as_str().as_bytes(), queue.name.as_str().as_bytes()]
}

/// Receipts as `lua/lib/receipts.lua` reads them.
#[derive(Default)]
pub struct Packed(Vec<u8>);

impl Packed {
    pub fn push(&mut self, receipt: Receipt, dialect: Dialect, timeout_millis: u32) {
        self.0.put_slice(&receipt.0);
        self.0.put_u8((dialect == Dialect::Sqs).into());
        self.0.put_u32(timeout_millis);
    }

    pub fn count(&self) -> usize {
        self.0.len() / PACKED_BYTES
    }

    /// Takes its own from the front of the outcomes of all that were joined.
    pub fn take_outcomes(&self, outcomes: &mut Bytes) -> Bytes {
        outcomes.split_to(self.count().min(outcomes.len()))
    }

    pub fn join<'a>(all: impl IntoIterator<Item = &'a Self>) -> Value {
        Value::Bytes(
            all.into_iter().map(|packed| &packed.0[..]).collect::<Vec<_>>().concat().into(),
        )
    }
}

/// Reads one of the outcomes in `lua/lib/receipts.lua`.
pub fn outcome(code: u8) -> Result<()> {
    Err(match code {
        0 => return Ok(()),
        1 => invalid(),
        2 => ErrorKind::StaleReceipt
            .because("the receipt handle has expired: the message is no longer leased to it"),
        3 => ErrorKind::MessageNotFound.because("the message was deleted or is a dead letter"),
        4 => Error::invalid("a message cannot stay hidden for more than 12 hours after a receive"),
        _ => unexpected("an outcome"),
    })
}
