//! How a message is stored: a record that only this file reads, and an envelope that
//! `lua/lib/envelope.lua` keeps beside it.
//!
//! A record is the length of its extras in four bytes, the extras as JSON, then the body.

use bytes::{Buf, BufMut, Bytes, BytesMut, TryGetError};
use serde::{Deserialize, Serialize};
use usher_domain::{
    Result,
    queues::{DeduplicationId, Message, MessageAttributes, NewMessage, SequenceNumber},
};
use uuid::Uuid;

use crate::redis::reply::{Reply, Token, time, to_json, unexpected};

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Extras {
    #[serde(skip_serializing_if = "MessageAttributes::is_empty")]
    attributes: MessageAttributes,
    #[serde(skip_serializing_if = "Option::is_none")]
    deduplication_id: Option<DeduplicationId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    trace_header: Option<String>,
}

/// The records of one call share `buffer`, so that they take one allocation.
pub fn encode(
    message: &NewMessage,
    deduplication_id: Option<DeduplicationId>,
    buffer: &mut BytesMut,
) -> Result<Bytes> {
    let extras = Extras {
        attributes: message.attributes.clone(),
        deduplication_id,
        trace_header: message.trace_header.clone(),
    };
    let extras = if extras == Extras::default() { String::new() } else { to_json(&extras)? };
    buffer.reserve(least_bytes(message) + extras.len());
    buffer.put_u32(extras.len() as u32);
    buffer.put_slice(extras.as_bytes());
    buffer.put_slice(message.body.as_bytes());
    Ok(buffer.split().freeze())
}

/// The size of the record if it has no extras.
pub fn least_bytes(message: &NewMessage) -> usize {
    size_of::<u32>() + message.body.len()
}

/// A message as it leaves a script, not yet decoded.
pub struct Stored {
    pub id: Uuid,
    pub lease: Token,
    pub envelope: Bytes,
    /// `None` while it is still to be fetched.
    pub record: Option<Bytes>,
}

/// The part of an envelope that callers see.
struct Envelope<'a> {
    sent_at: i64,
    id: Uuid,
    place: u8,
    lease: Token,
    receives: u32,
    first_received_at: i64,
    hidden_until: i64,
    sequence: u64,
    texts: &'a [u8],
}

impl<'a> Envelope<'a> {
    fn read(bytes: &'a [u8]) -> Result<Self> {
        Self::try_read(bytes).map_err(|_| unexpected("an envelope"))
    }

    fn try_read(mut bytes: &'a [u8]) -> Result<Self, TryGetError> {
        let (sent_at, _due_at) = (bytes.try_get_uint(6)? as i64, bytes.try_get_uint(6)?);
        let (id, _size) = (Uuid::from_u128(bytes.try_get_u128()?), bytes.try_get_u32()?);
        let (place, lease) = (bytes.try_get_u8()?, bytes.try_get_u64()?.to_be_bytes());
        let (receives, _inherited) = (bytes.try_get_u32()?, bytes.try_get_u32()?);
        let (first_received_at, _received_at) =
            (bytes.try_get_uint(6)? as i64, bytes.try_get_uint(6)?);
        let (hidden_until, _adjusted) = (bytes.try_get_uint(6)? as i64, bytes.try_get_u8()?);
        let (sequence, texts) = (bytes.try_get_uint(6)?, bytes);
        Ok(Self {
            sent_at,
            id,
            place,
            lease,
            receives,
            first_received_at,
            hidden_until,
            sequence,
            texts,
        })
    }
}

impl Stored {
    /// Reads what `envelope.with_records` returns.
    pub fn list(reply: Reply) -> Result<Vec<Self>> {
        let [envelopes, records] = reply.fields()?;
        Self::join(envelopes, Some(records))
    }

    pub fn join(envelopes: Reply, records: Option<Reply>) -> Result<Vec<Self>> {
        let mut records = records.map(Reply::list).transpose()?.into_iter().flatten();
        envelopes.rows(|[envelope]| {
            let (envelope, record) =
                (envelope.bytes()?, records.next().map(Reply::bytes).transpose()?);
            let Envelope { id, lease, .. } = Envelope::read(&envelope)?;
            Ok(Self { id, lease, envelope, record })
        })
    }

    pub fn decode(&self, is_fifo: bool) -> Result<Message> {
        let envelope = Envelope::read(&self.envelope)?;
        let (extras, body) =
            self.record.as_deref().and_then(split_record).ok_or_else(|| unexpected("a record"))?;
        let mut texts = str::from_utf8(envelope.texts).unwrap_or_default().split('\0');
        let group_id = texts.next().and_then(parse_if_present);
        let source_queue = texts.next().and_then(parse_if_present);
        let is_hidden = matches!(envelope.place, b'S' | b'F');
        // As in SQS, a FIFO dead letter trades its deduplication id for its message id.
        let deduplication_id = match source_queue {
            Some(_) if is_fifo => Some(self.id.to_string().parse()?),
            _ => extras.deduplication_id,
        };
        Ok(Message {
            message_id: self.id,
            message_body: body.to_owned(),
            attributes: extras.attributes,
            receive_count: envelope.receives,
            sent_at: time(envelope.sent_at)?,
            first_received_at: (envelope.receives > 0)
                .then(|| time(envelope.first_received_at))
                .transpose()?,
            visible_at: is_hidden.then(|| time(envelope.hidden_until)).transpose()?,
            group_id,
            deduplication_id,
            sequence_number: is_fifo.then_some(SequenceNumber(envelope.sequence)),
            source_queue,
            trace_header: extras.trace_header,
        })
    }
}

fn parse_if_present<T: std::str::FromStr>(text: &str) -> Option<T> {
    if text.is_empty() { None } else { text.parse().ok() }
}

fn split_record(record: &[u8]) -> Option<(Extras, &str)> {
    let (length, rest) = record.split_first_chunk()?;
    let (extras, body) = rest.split_at_checked(u32::from_be_bytes(*length) as usize)?;
    let extras =
        if extras.is_empty() { Extras::default() } else { serde_json::from_slice(extras).ok()? };
    Some((extras, str::from_utf8(body).ok()?))
}
