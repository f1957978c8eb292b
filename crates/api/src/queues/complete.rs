//! A step of a pipeline: one message is deleted, and its results are sent, or neither.

use std::collections::BTreeSet;

use actix_web::web::Json;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use usher_domain::{
    AtMost, Error, ErrorKind, Result,
    limits::{BATCH_ITEMS, DelaySeconds},
    queues::{
        AwsTraceHeader, DeduplicationId, GroupId, MessageAttributes, NewMessage, QueueName,
        TraceParent,
    },
    tenants::Scope,
    topics::{Destination, TopicName},
};
use utoipa::ToSchema;
use uuid::Uuid;

use super::{
    message_body::MessageBody,
    send::{BATCH_REQUEST_BYTES, SendMessage, check_total_size},
};
use crate::{
    auth::{Caller, may, transport::may_need_tls},
    http::{ApiResult, Body, Quiet},
};

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct CompleteMessage {
    receipt_handle: String,
    /// Up to 4 MiB in all.
    #[schema(value_type = Option<Vec<NextMessage>>, max_items = 100)]
    send: Option<AtMost<NextMessage, BATCH_ITEMS>>,
}

/// As a message that is sent, with either `queueName` or `topicName`.
#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schema(examples(json!({"queueName": "order-shipping", "messageBody": "charged"})))]
struct NextMessage {
    queue_name: Option<QueueName>,
    topic_name: Option<TopicName>,
    message_body: MessageBody,
    delay_seconds: Option<DelaySeconds>,
    #[serde(default, deserialize_with = "usher_domain::optional_time")]
    deliver_at: Option<DateTime<Utc>>,
    attributes: Option<MessageAttributes>,
    group_id: Option<GroupId>,
    deduplication_id: Option<DeduplicationId>,
    traceparent: Option<TraceParent>,
    aws_trace_header: Option<AwsTraceHeader>,
}

impl NextMessage {
    fn split(self, traceparent: Option<&TraceParent>) -> Result<(Destination, NewMessage)> {
        let target = match (self.queue_name, self.topic_name) {
            (Some(name), None) => Destination::Queue(name),
            (None, Some(name)) => Destination::Topic(name),
            _ => return Err(Error::invalid("give exactly one of queueName and topicName")),
        };
        let message = SendMessage {
            message_body: self.message_body,
            delay_seconds: self.delay_seconds,
            deliver_at: self.deliver_at,
            attributes: self.attributes,
            group_id: self.group_id,
            deduplication_id: self.deduplication_id,
            traceparent: self.traceparent,
            aws_trace_header: self.aws_trace_header,
        };
        Ok((target, message.check(traceparent)?))
    }
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct CompletionResult {
    message_id: Uuid,
}

#[derive(Serialize, ToSchema)]
pub struct Completed {
    results: Vec<CompletionResult>,
}

/// Delete a received message and send its results, in one step
///
/// Both happen or neither does. A repeat within five minutes gets the first reply, and no repeat ever
/// sends again. To send anything, the key needs the scope `send` too.
#[utoipa::path(post, path = "/api/v1/queues/{queueName}/messages/complete", tag = "Messages",
    request_body = CompleteMessage,
    responses(
        (status = 200, description = "The id of each message that was sent, in order.", body = Completed),
        (status = 409, description = "`stale_receipt`: the message is gone, or was delivered again."),
    ))]
pub async fn complete_message(
    caller: Caller<may::Receive>,
    body: Body<CompleteMessage>,
) -> ApiResult<Json<Completed>> {
    Quiet::mark(&caller.request);
    let (queue, traceparent) = (caller.queue()?, body.traceparent());
    let CompleteMessage { receipt_handle, send } = body.read_up_to(BATCH_REQUEST_BYTES).await?;
    let send = send.map(|AtMost(messages)| messages).unwrap_or_default();
    if !send.is_empty() && !caller.grant.rights().scopes.contains(&Scope::Send) {
        return Err(ErrorKind::MissingScope
            .because("send: this needs a key with the scope send too")
            .into());
    }
    let split = |(at, next): (usize, NextMessage)| {
        next.split(traceparent.as_ref()).map_err(|error| error.at(format_args!("send[{at}]")))
    };
    let results: Vec<_> = send.into_iter().enumerate().map(split).collect::<Result<_>>()?;
    check_total_size(results.iter().map(|(_, message)| message))
        .map_err(|error| error.at("send"))?;
    if may_need_tls(&caller.tenant, &caller.request, &caller.state).await? {
        for target in BTreeSet::from_iter(results.iter().map(|(target, _)| target)) {
            caller.tenant.admit_without_tls(target, &["SendMessage", "Publish"]).await?;
        }
    }
    let ids = queue.complete(&receipt_handle, results).await?;
    Ok(Json(Completed {
        results: ids.into_iter().map(|message_id| CompletionResult { message_id }).collect(),
    }))
}
