//! A message on a topic, and the forms in which subscribers get it.

use std::collections::BTreeMap;

use chrono::{DateTime, SecondsFormat, Utc};
use serde::Serialize;
use uuid::Uuid;

use super::{TopicArn, TopicName, TopicSettings};
use crate::{
    Error, Result,
    limits::MESSAGE_BYTES,
    queues::{MessageAttributes, NewMessage, QueueName, SequenceNumber, Timing},
};

#[derive(Debug, Clone)]
pub struct Publication {
    pub message: NewMessage,
    pub subject: Option<String>,
    /// With SNS's `MessageStructure`, attributes serve filters but are not delivered.
    pub hides_attributes: bool,
}

impl From<NewMessage> for Publication {
    fn from(message: NewMessage) -> Self {
        Self { message, subject: None, hides_attributes: false }
    }
}

impl Publication {
    /// Checks the rules that depend on the topic.
    pub fn check(&self, name: &TopicName, settings: &TopicSettings) -> Result<()> {
        let limit = settings.sns.max_message_bytes.map_or(MESSAGE_BYTES, |bytes| bytes as usize);
        self.message.check_size(limit)?;
        if self.message.timing != Timing::QueueDefault {
            return Err(Error::invalid(
                "delaySeconds, deliverAt: a topic takes no delay; set one on the subscriber's queue",
            ));
        }
        if name.is_fifo() && self.message.group_id.is_none() {
            return Err(Error::invalid("groupId: a FIFO topic needs one on every message"));
        }
        Ok(())
    }
}

/// A publication as its topic holds it.
#[derive(Debug)]
pub struct Notification {
    pub id: Uuid,
    pub published_at: DateTime<Utc>,
    pub publication: Publication,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Envelope<'a> {
    r#type: &'static str,
    message_id: Uuid,
    #[serde(skip_serializing_if = "Option::is_none")]
    sequence_number: Option<SequenceNumber>,
    topic_arn: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    subject: Option<&'a str>,
    message: &'a str,
    timestamp: String,
    #[serde(flatten)]
    signature: Option<EmptySignature>,
    #[serde(rename = "UnsubscribeURL")]
    unsubscribe_url: &'static str,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    message_attributes: BTreeMap<&'a str, EnvelopeAttribute<'a>>,
}

/// Nothing is signed, but some parsers need the fields.
#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct EmptySignature {
    signature_version: String,
    signature: &'static str,
    #[serde(rename = "SigningCertURL")]
    signing_cert_url: &'static str,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct EnvelopeAttribute<'a> {
    r#type: &'a str,
    value: &'a str,
}

impl Notification {
    pub fn raw(&self, topic: &TopicName, queue: &QueueName) -> NewMessage {
        let attributes = self.attributes().cloned().unwrap_or_default();
        self.addressed(topic, queue, self.publication.message.body.clone(), attributes)
    }

    /// As SNS's JSON envelope. `sequence` is its place in the topic.
    pub fn wrapped(
        &self,
        (topic, signature_version): (&TopicArn, u8),
        sequence: u64,
        queue: &QueueName,
    ) -> Result<NewMessage> {
        let is_fifo = topic.topic.is_fifo();
        let attributes = self.attributes().into_iter().flat_map(MessageAttributes::iter);
        let envelope = Envelope {
            r#type: "Notification",
            message_id: self.id,
            sequence_number: is_fifo.then_some(SequenceNumber(sequence)),
            topic_arn: topic.to_string(),
            subject: self.publication.subject.as_deref(),
            message: &self.publication.message.body,
            timestamp: self.published_at.to_rfc3339_opts(SecondsFormat::Millis, true),
            signature: (!is_fifo).then(|| EmptySignature {
                signature_version: signature_version.to_string(),
                signature: "",
                signing_cert_url: "",
            }),
            unsubscribe_url: "",
            message_attributes: BTreeMap::from_iter(attributes.map(|(name, one)| {
                (name.as_str(), EnvelopeAttribute { r#type: &one.data_type, value: &one.value })
            })),
        };
        let body =
            serde_json::to_string(&envelope).map_err(|error| Error::internal(error.to_string()))?;
        Ok(self.addressed(&topic.topic, queue, body, MessageAttributes::default()))
    }

    fn attributes(&self) -> Option<&MessageAttributes> {
        (!self.publication.hides_attributes).then_some(&self.publication.message.attributes)
    }

    fn addressed(
        &self,
        topic: &TopicName,
        queue: &QueueName,
        body: String,
        attributes: MessageAttributes,
    ) -> NewMessage {
        let sent = &self.publication.message;
        NewMessage {
            body,
            attributes,
            timing: Timing::QueueDefault,
            group_id: sent.group_id.clone().filter(|_| topic.is_fifo() == queue.is_fifo()),
            deduplication_id: sent.deduplication_id.clone().filter(|_| queue.is_fifo()),
            traceparent: sent.traceparent.clone(),
            aws_trace_header: sent.aws_trace_header.clone(),
        }
    }
}
