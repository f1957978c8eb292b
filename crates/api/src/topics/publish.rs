//! What publishers call.

use actix_web::{HttpResponse, web::Json};
use serde::Deserialize;
use usher_domain::{queues::Sent, topics::Publication};
use utoipa::ToSchema;

use crate::{
    auth::{Caller, may},
    http::{ApiResult, Body, Quiet},
    queues::send::{
        BATCH_REQUEST_BYTES, Entries, SendMessage, SendResults, created, parse_entries,
    },
};

/// Publish a message
///
/// As a send to a queue, without delays. It reaches each subscription that exists now and whose filter
/// it passes, once.
#[utoipa::path(post, path = "/api/v1/topics/{topicName}/messages", tag = "Topics",
    request_body = SendMessage,
    responses((status = 201, description = "Stored durably.", body = Sent)))]
pub async fn publish_message(
    caller: Caller<may::Send>,
    body: Body<SendMessage>,
) -> ApiResult<HttpResponse> {
    Quiet::mark(&caller.request);
    let topic = caller.topic()?;
    created(topic.publish(&[SendMessage::read(body).await?.into()]).await?)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PublishBatch {
    /// Up to 4 MiB in all.
    #[schema(value_type = Vec<SendMessage>, min_items = 1, max_items = 100)]
    messages: Entries,
}

/// Publish up to 100 messages
///
/// A message with a bad value fails alone, so check every result.
#[utoipa::path(post, path = "/api/v1/topics/{topicName}/messages/batch", tag = "Topics",
    request_body = PublishBatch,
    responses((status = 200, description = "A result for each, in order.", body = SendResults)))]
pub async fn publish_message_batch(
    caller: Caller<may::Send>,
    body: Body<PublishBatch>,
) -> ApiResult<Json<SendResults>> {
    Quiet::mark(&caller.request);
    let (topic, traceparent) = (caller.topic()?, body.traceparent());
    let batch = body.read_up_to(BATCH_REQUEST_BYTES).await?;
    let (messages, checks) = parse_entries(batch.messages, traceparent.as_ref())?;
    let publications = Vec::from_iter(messages.into_iter().map(Publication::from));
    Ok(Json(SendResults::of(checks, topic.publish(&publications).await?)))
}
