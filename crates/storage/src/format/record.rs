//! A record: all of a message that never changes. It is the length of its extras in four bytes,
//! the extras as JSON, then the body.

use bytes::{BufMut, Bytes, BytesMut};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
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

/// The records of one call share `buffer`, so that they take one allocation.
pub fn encode(
    message: &NewMessage,
    deduplication_id: Option<DeduplicationId>,
    buffer: &mut BytesMut,
) -> Result<Bytes> {
    write(message, deduplication_id, None, buffer)
}

/// The same for a message that is still on its way to a queue.
pub fn encode_onward(
    Publication { message, subject, hides_attributes }: &Publication,
    deduplication_id: Option<DeduplicationId>,
    buffer: &mut BytesMut,
) -> Result<Bytes> {
    let (delay, deliver_at) = match message.timing {
        Timing::QueueDefault => (None, None),
        Timing::After(delay) => (Some(delay), None),
        Timing::At(time) => (None, Some(time)),
    };
    let (group_id, subject) = (message.group_id.clone(), subject.clone());
    let onward =
        Onward { group_id, delay, deliver_at, subject, hides_attributes: *hides_attributes };
    write(
        message,
        deduplication_id,
        (onward != Onward::default()).then(|| Box::new(onward)),
        buffer,
    )
}

/// `None` if the record is not one.
pub fn decode_onward(record: &[u8]) -> Option<Publication> {
    let (Extras { attributes, deduplication_id, traceparent, trace_header, onward }, body) =
        split_record(record)?;
    let Onward { group_id, delay, deliver_at, subject, hides_attributes } =
        onward.map(|onward| *onward).unwrap_or_default();
    let timing = delay.map(Timing::After).or(deliver_at.map(Timing::At));
    let (body, timing) = (body.to_owned(), timing.unwrap_or(Timing::QueueDefault));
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

fn write(
    message: &NewMessage,
    deduplication_id: Option<DeduplicationId>,
    onward: Option<Box<Onward>>,
    buffer: &mut BytesMut,
) -> Result<Bytes> {
    let extras = Extras {
        attributes: message.attributes.clone(),
        deduplication_id,
        traceparent: message.traceparent.clone(),
        trace_header: message.aws_trace_header.clone(),
        onward,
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

/// `None` if the record is not one.
pub fn decode(envelope: &Envelope, record: &[u8], is_fifo: bool) -> Option<Message> {
    let (extras, body) = split_record(record)?;
    Some(join(envelope, extras, body, is_fifo))
}

/// For a peek, which shows what it can of a message whose record cannot be read.
pub fn show(envelope: &Envelope, record: Result<Bytes, Unreadable>, is_fifo: bool) -> Message {
    let message = record.ok().and_then(|record| decode(envelope, &record, is_fifo));
    message.unwrap_or_else(|| Message {
        damaged: true,
        ..join(envelope, Extras::default(), "", is_fifo)
    })
}

fn join(envelope: &Envelope, extras: Extras, body: &str, is_fifo: bool) -> Message {
    let time = |millis: u64| DateTime::from_timestamp_millis(millis as i64).unwrap_or_default();
    let source_queue = parse_if_present(&envelope.source);
    // As in SQS, a FIFO dead letter trades its deduplication id for its message id.
    let deduplication_id = match source_queue {
        Some(_) if is_fifo => parse_if_present(&envelope.id.to_string()),
        _ => extras.deduplication_id,
    };
    Message {
        message_id: envelope.id,
        message_body: body.to_owned(),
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
            .map(|error| LastError { reason: error.explain(), at: time(error.at) }),
        damaged: false,
        traceparent: extras.traceparent,
        aws_trace_header: extras.trace_header,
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

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::StdRng};
    use serde_json::json;

    use super::*;
    use crate::testing::message;

    #[test]
    fn a_message_comes_back_whole_and_no_bytes_cause_a_panic() {
        let (mut random, mut buffer) = (StdRng::seed_from_u64(1), BytesMut::new());
        for length in 0..300 {
            let body: String = (0..length).map(|_| random.random::<char>()).collect();
            let attributes = json!({"blob": {"type": "Binary", "value": "AP8="}});
            let mut sent = message(&body);
            sent.aws_trace_header = body.parse().ok().filter(|_| random.random());
            if random.random() {
                sent.attributes = serde_json::from_value(attributes).unwrap();
            }
            let deduplication_id = random.random_bool(0.5).then(|| "d-1".parse().unwrap());
            let record = encode(&sent, deduplication_id.clone(), &mut buffer).unwrap();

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
            let on_its_way = encode_onward(&onward, deduplication_id.clone(), &mut buffer).unwrap();
            assert_eq!(format!("{:?}", decode_onward(&on_its_way).unwrap()), format!("{onward:?}"));

            let read = decode(&Envelope::default(), &record, false).unwrap();
            assert_eq!((read.message_body, read.attributes), (sent.body, sent.attributes));
            assert_eq!(
                (read.aws_trace_header, read.deduplication_id),
                (sent.aws_trace_header, deduplication_id)
            );
            let noise: Vec<u8> = (0..length).map(|_| random.random_range(128..=255)).collect();
            assert!(decode(&Envelope::default(), &noise, false).is_none());
        }
    }
}
