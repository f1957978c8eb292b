use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use usher_domain::{
    limits::sns::{DEFAULT_MESSAGE_BYTES, MESSAGE_ATTRIBUTES, SUBJECT_CHARS},
    queues::{MessageAttributes, NewMessage, SequenceNumber, Timing},
    topics::{Publication, TopicSettings},
};
use usher_storage::{queues::merge_outcomes, topics::TopicStore};
use uuid::Uuid;

use super::invalid;
use crate::aws::{
    Caller,
    batch::{self, Batch, HasId, Results},
    fault::{AwsResult, Code, Fault},
    message_attributes::{WireAttributes, from_wire_up_to},
    parameters::checked,
};
use crate::http::traceparent;

/// A whole `Publish`, or one entry of a batch.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Publish {
    #[serde(default)]
    id: String,
    topic_arn: Option<String>,
    target_arn: Option<String>,
    phone_number: Option<String>,
    #[serde(default)]
    message: String,
    subject: Option<String>,
    message_structure: Option<String>,
    message_attributes: Option<WireAttributes>,
    message_group_id: Option<String>,
    message_deduplication_id: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Published {
    message_id: Uuid,
    #[serde(skip_serializing_if = "Option::is_none")]
    sequence_number: Option<SequenceNumber>,
}

impl HasId for Publish {
    fn id(&self) -> &str {
        &self.id
    }
}

pub async fn publish(caller: &Caller<'_>, input: Publish) -> AwsResult<Published> {
    if input.phone_number.is_some() {
        return Err(invalid("PhoneNumber Reason: Usher sends no SMS; it publishes only to topics"));
    }
    let topic = match (&input.topic_arn, &input.target_arn) {
        (None, None) => {
            return Err(invalid("TopicArn or TargetArn Reason: no value for required parameter"));
        }
        (None, Some(arn)) => caller.own_topic(caller.read_topic_arn("TargetArn", Some(arn))?)?,
        (Some(arn), _) => caller.topic(Some(arn))?,
    };
    batch::only(publish_all(caller, &topic, vec![input], |_, _| invalid("Message too long")).await?)
}

pub async fn publish_batch(
    caller: &Caller<'_>,
    input: Batch<Publish>,
) -> AwsResult<Results<Published>> {
    let topic = caller.topic(input.topic_arn.as_deref())?;
    let (ids, entries) = input.split()?;
    let too_long = |size, limit| {
        Code::SnsBatchTooLong.because(format!("a batch may hold {limit} bytes, not {size}"))
    };
    Ok(ids.results(publish_all(caller, &topic, entries, too_long).await?).with_empty_failures())
}

async fn publish_all(
    caller: &Caller<'_>,
    topic: &TopicStore,
    mut entries: Vec<Publish>,
    too_long: fn(usize, usize) -> Fault,
) -> AwsResult<Vec<AwsResult<Published>>> {
    let is_fifo = topic.name().is_fifo();
    let checks = Vec::from_iter(entries.iter().map(Publish::check_texts));
    entries.retain(|entry| entry.check_texts().is_ok());
    let mut size: usize = entries.iter().map(|entry| entry.message.len()).sum();
    let publications = entries.into_iter().map(|entry| entry.prepare(caller, is_fifo));
    let publications: Vec<_> = publications.collect::<AwsResult<_>>()?;
    let messages = || publications.iter().map(|publication| &publication.message);
    size += messages().map(|message| message.attributes.size()).sum::<usize>();
    let lacks_an_id = is_fifo && messages().any(|message| message.deduplication_id.is_none());

    let outcomes = topic.publish_if(&publications, |TopicSettings { attributes, sns }| {
        let limit = sns.max_message_bytes.map_or(DEFAULT_MESSAGE_BYTES, |bytes| bytes as usize);
        if size > limit {
            return Err(too_long(size, limit));
        }
        if lacks_an_id && !attributes.content_based_deduplication {
            return Err(invalid(
                "The topic should either have ContentBasedDeduplication enabled or \
                 MessageDeduplicationId provided explicitly",
            ));
        }
        Ok(())
    });
    let published = outcomes.await?.into_iter().map(|outcome| {
        let sent = outcome?;
        Ok(Published { message_id: sent.message_id, sequence_number: sent.sequence_number })
    });
    Ok(merge_outcomes(checks, published))
}

impl Publish {
    /// In a batch, an entry that fails this fails alone.
    fn check_texts(&self) -> AwsResult<()> {
        let is_a_subject = |text: &String| {
            (1..SUBJECT_CHARS).contains(&text.chars().count()) && !text.contains(char::is_control)
        };
        match self.message.is_empty() {
            true => Err(invalid("Empty message")),
            false => self
                .subject
                .iter()
                .all(is_a_subject)
                .then_some(())
                .ok_or_else(|| invalid("Subject")),
        }
    }

    fn prepare(self, caller: &Caller<'_>, is_fifo: bool) -> AwsResult<Publication> {
        if is_fifo && self.message_group_id.is_none() {
            return Err(invalid("The MessageGroupId parameter is required for FIFO topics"));
        }
        if !is_fifo && self.message_deduplication_id.is_some() {
            return Err(invalid("MessageDeduplicationId Reason: it is only for FIFO topics"));
        }
        let (body, hides_attributes) = match self.message_structure.as_deref() {
            None | Some("") => (self.message, false),
            Some(structure) if structure.eq_ignore_ascii_case("json") => {
                (for_queues(&self.message)?, true)
            }
            Some(_) => return Err(invalid("MessageStructure Reason: the only one is json")),
        };
        let message = NewMessage {
            body,
            attributes: read_attributes(self.message_attributes)?,
            timing: Timing::QueueDefault,
            group_id: checked("MessageGroupId", self.message_group_id)?,
            deduplication_id: checked("MessageDeduplicationId", self.message_deduplication_id)?,
            traceparent: traceparent(&caller.call.request),
            aws_trace_header: caller.trace_header().and_then(|trace| trace.parse().ok()),
        };
        Ok(Publication { message, subject: self.subject, hides_attributes })
    }
}

/// Every subscriber is a queue, so the other protocols' texts need not be kept.
fn for_queues(structured: &str) -> AwsResult<String> {
    let texts: Map<String, Value> = serde_json::from_str(structured)
        .map_err(|_| invalid("Message Structure - JSON message body failed to parse"))?;
    let text =
        |protocol| texts.get(protocol).and_then(Value::as_str).filter(|text| !text.is_empty());
    let default = text("default")
        .ok_or_else(|| invalid("Message Structure - No default entry in JSON message body"))?;
    Ok(text("sqs").unwrap_or(default).to_owned())
}

fn read_attributes(wire: Option<WireAttributes>) -> AwsResult<MessageAttributes> {
    for (name, value) in wire.iter().flatten() {
        if value.data_type.is_empty() {
            return Err(
                Code::ValidationError.because(format!("attribute '{name}': it has no DataType"))
            );
        }
        if !name.is_ascii() {
            return Err(Code::ParameterValueInvalid
                .because(format!("attribute '{name}': its name must be ASCII")));
        }
    }
    let attributes = from_wire_up_to(MESSAGE_ATTRIBUTES, wire);
    attributes.map_err(|fault| Fault { code: Code::ParameterValueInvalid, ..fault })
}
