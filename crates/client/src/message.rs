//! Messages as the REST API takes and gives them. Fields that a later server adds are ignored.

use std::{collections::BTreeMap, time::Duration};

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::queue::whole_seconds;

/// A text alone converts into one.
#[derive(Debug, Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
#[must_use]
pub struct NewMessage {
    message_body: String,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    attributes: BTreeMap<String, Attribute>,
    #[serde(skip_serializing_if = "Option::is_none")]
    delay_seconds: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    deliver_at: Option<DateTime<Utc>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    group_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    deduplication_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    traceparent: Option<String>,
}

impl NewMessage {
    pub fn new(body: impl Into<String>) -> Self {
        Self { message_body: body.into(), ..Self::default() }
    }

    pub fn attribute(mut self, name: impl Into<String>, value: impl Into<Attribute>) -> Self {
        self.attributes.insert(name.into(), value.into());
        self
    }

    /// Rounded up to whole seconds.
    pub fn delay(self, delay: Duration) -> Self {
        Self { delay_seconds: Some(whole_seconds(delay)), ..self }
    }

    pub fn deliver_at(self, time: DateTime<Utc>) -> Self {
        Self { deliver_at: Some(time), ..self }
    }

    pub fn group_id(self, id: impl Into<String>) -> Self {
        Self { group_id: Some(id.into()), ..self }
    }

    pub fn deduplication_id(self, id: impl Into<String>) -> Self {
        Self { deduplication_id: Some(id.into()), ..self }
    }

    pub fn traceparent(self, traceparent: impl Into<String>) -> Self {
        Self { traceparent: Some(traceparent.into()), ..self }
    }
}

impl<T: Into<String>> From<T> for NewMessage {
    fn from(body: T) -> Self {
        Self::new(body)
    }
}

/// A text alone converts into one of the type `String`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attribute {
    /// `String`, `Number` or `Binary`, with an optional `.label`.
    #[serde(rename = "type")]
    pub data_type: String,
    /// In base64 when the type is `Binary`.
    pub value: String,
}

impl<T: Into<String>> From<T> for Attribute {
    fn from(value: T) -> Self {
        Self { data_type: "String".to_owned(), value: value.into() }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Sent {
    pub id: Uuid,
    /// On FIFO queues only.
    pub sequence_number: Option<String>,
}

/// One delivery of a message. The default is for testing a handler.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Message {
    #[serde(rename = "messageId")]
    pub id: Uuid,
    #[serde(rename = "messageBody")]
    pub body: String,
    pub attributes: BTreeMap<String, Attribute>,
    pub receipt_handle: String,
    /// 1 on the first delivery.
    pub receive_count: u32,
    pub sent_at: DateTime<Utc>,
    pub group_id: Option<String>,
    pub deduplication_id: Option<String>,
    pub sequence_number: Option<String>,
    /// On a dead letter, the queue that it came from.
    pub source_queue: Option<String>,
    pub last_error: Option<LastError>,
    pub traceparent: Option<String>,
    pub aws_trace_header: Option<String>,
}

/// The latest delivery that failed or timed out.
#[derive(Debug, Clone, Deserialize)]
pub struct LastError {
    pub reason: String,
    pub at: DateTime<Utc>,
}
