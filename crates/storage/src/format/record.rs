//! A record: all of a message that never changes. It is the length of its extras in four bytes,
//! the extras as JSON, then the body. All of that may be encrypted; see `cipher.rs`.

use bytes::{BufMut, Bytes, BytesMut};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use usher_domain::{
    Result,
    limits::DelaySeconds,
    queues::{
        AwsTraceHeader, DeduplicationId, GroupId, LastError, Message, MessageAttributes,
        NewMessage, SequenceNumber, Timing, TraceParent,
    },
    topics::Publication,
};

use super::{
    chunk::Unreadable,
    cipher::{self, Cipher, Decryptor, Encryptor},
    envelope::{Envelope, StoredError},
    layout::Layout,
};
use crate::redis::reply::to_json;

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Extras {
    #[serde(skip_serializing_if = "MessageAttributes::is_empty")]
    #[serde(deserialize_with = "MessageAttributes::deserialize_stored")]
    attributes: MessageAttributes,
    #[serde(skip_serializing_if = "Option::is_none")]
    deduplication_id: Option<DeduplicationId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    traceparent: Option<TraceParent>,
    #[serde(skip_serializing_if = "Option::is_none")]
    trace_header: Option<AwsTraceHeader>,
    #[serde(skip_serializing_if = "Option::is_none")]
    onward: Option<Box<Onward>>,
}

/// What else a message needs while it is still on its way to a queue: in a topic's log, or as a
/// result in an outbox.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Onward {
    #[serde(skip_serializing_if = "Option::is_none")]
    group_id: Option<GroupId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    delay: Option<DelaySeconds>,
    #[serde(skip_serializing_if = "Option::is_none")]
    deliver_at: Option<DateTime<Utc>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    subject: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    hides_attributes: bool,
}

/// Encodes the records of one call. They share a buffer, so that they take one allocation.
#[derive(Default)]
pub struct Writer {
    buffer: BytesMut,
    cipher: Option<Cipher>,
    encryptor: Option<Encryptor>,
}

impl Writer {
    /// With a cipher, it encrypts them.
    pub fn new<'a>(
        messages: impl IntoIterator<Item = &'a NewMessage>,
        cipher: Option<Cipher>,
    ) -> Result<Self> {
        let beside_each = size_of::<u32>() + cipher.as_ref().map_or(0, |_| cipher::EXTRA_BYTES);
        let least_bytes =
            messages.into_iter().map(|message| beside_each + message.body.len()).sum();
        let encryptor = cipher.as_ref().map(Cipher::encryptor).transpose()?;
        Ok(Self { buffer: BytesMut::with_capacity(least_bytes), cipher, encryptor })
    }

    /// The message's deduplication id, and the name under which the store is to remember that.
    pub fn deduplication(
        &self,
        message: &NewMessage,
        is_by_content: bool,
    ) -> Result<Option<(DeduplicationId, String)>> {
        Ok(match &message.deduplication_id {
            Some(given) => Some((given.clone(), given.to_string())),
            None if is_by_content => {
                let digest = hex::encode(Sha256::digest(&message.body));
                // A body that is short or predictable could be guessed from its plain digest.
                let keyed = self.cipher.as_ref().map(|cipher| hex::encode(cipher.digest(&digest)));
                Some((digest.parse()?, keyed.unwrap_or(digest)))
            }
            None => None,
        })
    }

    pub fn encode(
        &mut self,
        message: &NewMessage,
        deduplication_id: Option<DeduplicationId>,
    ) -> Result<Bytes> {
        self.write(message, deduplication_id, None)
    }

    /// The same for a message that is still on its way to a queue.
    pub fn encode_onward(
        &mut self,
        Publication { message, subject, hides_attributes }: &Publication,
        deduplication_id: Option<DeduplicationId>,
    ) -> Result<Bytes> {
        let (delay, deliver_at) = match message.timing {
            Timing::QueueDefault => (None, None),
            Timing::After(delay) => (Some(delay), None),
            Timing::At(time) => (None, Some(time)),
        };
        let (group_id, subject) = (message.group_id.clone(), subject.clone());
        let onward =
            Onward { group_id, delay, deliver_at, subject, hides_attributes: *hides_attributes };
        self.write(
            message,
            deduplication_id,
            (onward != Onward::default()).then(|| Box::new(onward)),
        )
    }

    fn write(
        &mut self,
        message: &NewMessage,
        deduplication_id: Option<DeduplicationId>,
        onward: Option<Box<Onward>>,
    ) -> Result<Bytes> {
        let extras = Extras {
            attributes: message.attributes.clone(),
            deduplication_id,
            traceparent: message.traceparent.clone(),
            trace_header: message.aws_trace_header.clone(),
            onward,
        };
        let extras = if extras == Extras::default() { String::new() } else { to_json(&extras)? };
        let put = |buffer: &mut BytesMut| {
            buffer.reserve(size_of::<u32>() + extras.len() + message.body.len());
            buffer.put_u32(extras.len() as u32);
            buffer.put_slice(extras.as_bytes());
            buffer.put_slice(message.body.as_bytes());
        };
        match &mut self.encryptor {
            Some(encryptor) => encryptor.encrypt_with(&mut self.buffer, put)?,
            None => put(&mut self.buffer),
        }
        Ok(self.buffer.split().freeze())
    }
}

/// `None` if the record is not one.
pub fn decode_onward(record: &[u8], decryptor: &mut Decryptor) -> Option<Publication> {
    let (Extras { attributes, deduplication_id, traceparent, trace_header, onward }, body) =
        split_record(record, decryptor)?;
    let Onward { group_id, delay, deliver_at, subject, hides_attributes } =
        onward.map(|onward| *onward).unwrap_or_default();
    let timing = delay.map(Timing::After).or(deliver_at.map(Timing::At));
    let timing = timing.unwrap_or(Timing::QueueDefault);
    let message = NewMessage {
        body,
        attributes,
        timing,
        group_id,
        deduplication_id,
        traceparent,
        aws_trace_header: trace_header,
    };
    Some(Publication { message, subject, hides_attributes })
}

/// `None` if the record is not one.
pub fn decode(
    envelope: &Envelope,
    record: &[u8],
    is_fifo: bool,
    decryptor: &mut Decryptor,
) -> Option<Message> {
    let (extras, body) = split_record(record, decryptor)?;
    Some(join(envelope, extras, body, is_fifo, decryptor))
}

/// For a peek, which shows what it can of a message whose record cannot be read.
pub fn show(
    envelope: &Envelope,
    record: Result<Bytes, Unreadable>,
    is_fifo: bool,
    decryptor: &mut Decryptor,
) -> Message {
    let message = record.ok().and_then(|record| decode(envelope, &record, is_fifo, decryptor));
    message.unwrap_or_else(|| Message {
        damaged: true,
        ..join(envelope, Extras::default(), String::new(), is_fifo, decryptor)
    })
}

fn join(
    envelope: &Envelope,
    extras: Extras,
    body: String,
    is_fifo: bool,
    decryptor: &mut Decryptor,
) -> Message {
    let time = |millis: u64| DateTime::from_timestamp_millis(millis as i64).unwrap_or_default();
    let source_queue = parse_if_present(&envelope.source);
    // As in SQS, a FIFO dead letter trades its deduplication id for its message id.
    let deduplication_id = match source_queue {
        Some(_) if is_fifo => parse_if_present(&envelope.id.to_string()),
        _ => extras.deduplication_id,
    };
    Message {
        message_id: envelope.id,
        message_body: body,
        attributes: extras.attributes,
        receive_count: envelope.receives,
        sent_at: time(envelope.sent_at),
        first_received_at: (envelope.receives > 0).then(|| time(envelope.first_received_at)),
        visible_at: envelope.is_hidden().then(|| time(envelope.hidden_until)),
        group_id: parse_if_present(&envelope.group),
        deduplication_id,
        sequence_number: is_fifo.then_some(SequenceNumber(envelope.sequence)),
        source_queue,
        last_error: StoredError::unpack(&envelope.last_error)
            .map(|error| LastError { reason: error.explain(decryptor), at: time(error.at) }),
        damaged: false,
        traceparent: extras.traceparent,
        aws_trace_header: extras.trace_header,
    }
}

fn parse_if_present<T: std::str::FromStr>(text: &str) -> Option<T> {
    if text.is_empty() { None } else { text.parse().ok() }
}

fn split_record(record: &[u8], decryptor: &mut Decryptor) -> Option<(Extras, String)> {
    let record = decryptor.decrypt(record)?;
    let (length, rest) = record.split_first_chunk()?;
    let (extras, body) = rest.split_at_checked(u32::from_be_bytes(*length) as usize)?;
    let extras =
        if extras.is_empty() { Extras::default() } else { serde_json::from_slice(extras).ok()? };
    Some((extras, str::from_utf8(body).ok()?.to_owned()))
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::StdRng};
    use serde_json::json;

    use super::*;
    use crate::{Signer, testing::message};

    #[test]
    fn a_message_comes_back_whole_and_no_bytes_cause_a_panic() {
        let (mut random, cipher) = (StdRng::seed_from_u64(1), Cipher::new(Signer::new(b"key")));
        let decryptor = &mut Decryptor::new(Some(cipher.clone()));
        for length in 0..300 {
            let mut writer =
                Writer::new([], random.random_bool(0.5).then(|| cipher.clone())).unwrap();
            let body: String = (0..length).map(|_| random.random::<char>()).collect();
            let attributes = json!({"blob": {"type": "Binary", "value": "AP8="}});
            let mut sent = message(&body);
            sent.aws_trace_header = body.parse().ok().filter(|_| random.random());
            if random.random() {
                sent.attributes = serde_json::from_value(attributes).unwrap();
            }
            let deduplication_id = random.random_bool(0.5).then(|| "d-1".parse().unwrap());
            let record = writer.encode(&sent, deduplication_id.clone()).unwrap();

            let timings =
                [Timing::QueueDefault, Timing::After(DelaySeconds::MIN), Timing::At(Utc::now())];
            let onward = NewMessage {
                timing: timings[length % 3],
                group_id: random.random_bool(0.5).then(|| "g-1".parse().unwrap()),
                deduplication_id: deduplication_id.clone(),
                ..sent.clone()
            };
            let (subject, hides_attributes) =
                (random.random_bool(0.5).then(|| body.clone()), random.random());
            let onward = Publication { message: onward, subject, hides_attributes };
            let on_its_way = writer.encode_onward(&onward, deduplication_id.clone()).unwrap();
            assert_eq!(
                format!("{:?}", decode_onward(&on_its_way, decryptor).unwrap()),
                format!("{onward:?}")
            );

            let read = decode(&Envelope::default(), &record, false, decryptor).unwrap();
            assert_eq!((read.message_body, read.attributes), (sent.body, sent.attributes));
            assert_eq!(
                (read.aws_trace_header, read.deduplication_id),
                (sent.aws_trace_header, deduplication_id)
            );
            let noise: Vec<u8> = (0..length).map(|_| random.random_range(128..=255)).collect();
            assert!(decode(&Envelope::default(), &noise, false, decryptor).is_none());
        }
    }
}
