//! A receipt names one delivery of one message. It is signed for its tenant and queue, so it
//! cannot be guessed, and a forged one is told apart from one whose message is already deleted.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use bytes::BufMut;
use fred::types::Value;
use usher_domain::{Error, ErrorKind, Result, queues::Dialect};
use uuid::Uuid;

use super::{QueueStore, Token};
use crate::reply::{Reply, unexpected};

/// Keeps a receipt from beginning with `-`, which command lines would take for an option.
const PREFIX: char = 'r';
const CLAIM_BYTES: usize = 32;
const TAG_BYTES: usize = 16;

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
        let signature = queue.shared().receipt_signer.sign(&self.signed_parts(queue));
        let mut handle = String::from(PREFIX);
        BASE64_URL_SAFE_NO_PAD
            .encode_string([&self.0, &signature[..TAG_BYTES]].concat(), &mut handle);
        handle
    }

    pub fn open(handle: &str, queue: &QueueStore) -> Result<Self> {
        let opened = || {
            let bytes = BASE64_URL_SAFE_NO_PAD.decode(handle.trim().strip_prefix(PREFIX)?).ok()?;
            let (claim, tag) = bytes.split_first_chunk()?;
            let (receipt, tag): (_, &[u8; TAG_BYTES]) = (Self(*claim), tag.try_into().ok()?);
            let signer = &queue.shared().receipt_signer;
            signer.verify(&receipt.signed_parts(queue), tag).then_some(receipt)
        };
        opened().ok_or_else(invalid)
    }

    fn signed_parts<'a>(&'a self, queue: &'a QueueStore) -> [&'a [u8]; 3] {
        [&self.0, queue.tenant.id.as_str().as_bytes(), queue.name.as_str().as_bytes()]
    }

    /// As `lua/lib/receipts.lua` reads it.
    pub fn argument(&self, dialect: Dialect, timeout_millis: u32) -> Value {
        let mut argument = Vec::with_capacity(CLAIM_BYTES + 5);
        argument.put_slice(&self.0);
        argument.put_u8((dialect == Dialect::Sqs).into());
        argument.put_u32(timeout_millis);
        Value::Bytes(argument.into())
    }
}

/// Reads one of the outcomes in `lua/lib/receipts.lua`.
pub fn outcome(reply: Reply) -> Result<()> {
    Err(match reply.int::<u8>()? {
        0 => return Ok(()),
        1 => invalid(),
        2 => ErrorKind::StaleReceipt
            .because("the receipt handle has expired: the message is no longer leased to it"),
        3 => ErrorKind::MessageNotFound.because("the message was deleted or is a dead letter"),
        4 => Error::invalid("a message cannot stay hidden for more than 12 hours after a receive"),
        _ => unexpected("an outcome"),
    })
}
