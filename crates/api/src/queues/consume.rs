//! What consumers call.

use std::time::Duration;

use actix_web::{HttpResponse, http::header::ContentType, web::Json};
use serde::{Deserialize, Serialize};
use usher_domain::{
    AtMost, Result,
    limits::{BATCH_ITEMS, MaxMessages, VisibilitySeconds, WaitSeconds},
    queues::{DeduplicationId, Delivery, Dialect, FailureReason},
};
use usher_storage::queues::Receive;
use utoipa::ToSchema;

use crate::{
    auth::{Caller, may},
    http::{ApiResult, Body, Problem, Quiet, bulk_json},
};

type Handles = AtMost<String, BATCH_ITEMS>;

/// Empty on success.
#[derive(Serialize, ToSchema)]
struct ReceiptResult {
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Problem>,
}

fn results_of(outcomes: Vec<Result<()>>) -> Vec<ReceiptResult> {
    let result = |outcome: Result<()>| ReceiptResult { error: outcome.err().map(Problem::from) };
    outcomes.into_iter().map(result).collect()
}

fn texts(handles: &Handles) -> impl Iterator<Item = &str> {
    handles.0.iter().map(String::as_str)
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schema(examples(json!({"maxMessages": 10, "waitSeconds": 20})))]
pub struct ReceiveMessages {
    /// 1 by default.
    max_messages: Option<MaxMessages>,
    /// 0 by default.
    wait_seconds: Option<WaitSeconds>,
    /// Overrides the queue's.
    visibility_timeout_seconds: Option<VisibilitySeconds>,
    /// Receipt handles to delete first, before any wait.
    #[schema(value_type = Option<Vec<String>>, max_items = 100)]
    delete: Option<Handles>,
    /// On a FIFO queue, a retry with the same id gets the same messages and receipts.
    attempt_id: Option<DeduplicationId>,
}

#[derive(Serialize, ToSchema)]
pub struct Received {
    messages: Vec<Delivery>,
    /// A result for each receipt in `delete`.
    #[serde(skip_serializing_if = "Option::is_none")]
    deleted: Option<Vec<ReceiptResult>>,
}

/// Receive messages
///
/// Each is hidden until its visibility timeout ends, and then delivered again unless deleted.
#[utoipa::path(post, path = "/api/v1/queues/{queueName}/messages/receive", tag = "Messages",
    request_body = ReceiveMessages,
    responses((status = 200, description = "Up to 4 MiB of messages, or none.", body = Received)))]
pub async fn receive_messages(
    caller: Caller<may::Receive>,
    body: Body<ReceiveMessages>,
) -> ApiResult<HttpResponse> {
    Quiet::mark(&caller.request);
    let (queue, request) = (caller.queue()?, body.read().await?);
    let wait = request.wait_seconds.map_or(0, WaitSeconds::get);
    let receive = Receive {
        max_messages: request.max_messages.unwrap_or(MaxMessages::MIN),
        visibility: request.visibility_timeout_seconds,
        wait: Some(Duration::from_secs(wait.into())),
        attempt_id: request.attempt_id,
        dialect: Dialect::Rest,
    };
    let (outcomes, leased) =
        queue.delete_and_receive(request.delete.iter().flat_map(texts), &receive).await?;
    let deleted = request.delete.is_some().then(|| results_of(outcomes));
    let messages = caller.state.keyring.deliver(&caller.grant, leased, &caller.request).await?;
    let reply = bulk_json(&Received { messages, deleted })?;
    Ok(HttpResponse::Ok().content_type(ContentType::json()).body(reply))
}

#[derive(Serialize, ToSchema)]
pub struct ReceiptResults {
    results: Vec<ReceiptResult>,
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct DeleteMessages {
    #[schema(value_type = Vec<String>, max_items = 100)]
    receipt_handles: Handles,
}

/// Delete received messages
///
/// Deleting twice succeeds twice. Once a message is delivered again, its old receipt gets
/// `stale_receipt` and changes nothing.
#[utoipa::path(post, path = "/api/v1/queues/{queueName}/messages/delete", tag = "Messages",
    request_body = DeleteMessages,
    responses((status = 200, description = "A result for each, in order.", body = ReceiptResults)))]
pub async fn delete_messages(
    caller: Caller<may::Receive>,
    body: Body<DeleteMessages>,
) -> ApiResult<Json<ReceiptResults>> {
    Quiet::mark(&caller.request);
    let (queue, request) = (caller.queue()?, body.read().await?);
    let outcomes = queue.delete_messages(texts(&request.receipt_handles), Dialect::Rest).await?;
    Ok(Json(ReceiptResults { results: results_of(outcomes) }))
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ChangeVisibility {
    #[schema(value_type = Vec<String>, max_items = 100)]
    receipt_handles: Handles,
    /// Counted from now; 0 releases the messages at once.
    visibility_timeout_seconds: VisibilitySeconds,
}

/// Change received messages' visibility timeout
#[utoipa::path(post, path = "/api/v1/queues/{queueName}/messages/visibility", tag = "Messages",
    request_body = ChangeVisibility,
    responses((status = 200, description = "A result for each, in order.", body = ReceiptResults)))]
pub async fn change_visibility(
    caller: Caller<may::Receive>,
    body: Body<ChangeVisibility>,
) -> ApiResult<Json<ReceiptResults>> {
    Quiet::mark(&caller.request);
    let (queue, request) = (caller.queue()?, body.read().await?);
    let timeout = request.visibility_timeout_seconds;
    let changes = texts(&request.receipt_handles).map(|handle| (handle, timeout));
    let outcomes = queue.change_visibility(changes, Dialect::Rest).await?;
    Ok(Json(ReceiptResults { results: results_of(outcomes) }))
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct FailMessages {
    #[schema(value_type = Vec<String>, max_items = 100)]
    receipt_handles: Handles,
    reason: Option<FailureReason>,
    /// `true` by default. With `false`, the messages are dead letters at once.
    retry: Option<bool>,
}

/// Report that received messages failed
///
/// Each gains `lastError`, and is delivered again after the queue's `retryBackoff`, unless that was
/// its last delivery.
#[utoipa::path(post, path = "/api/v1/queues/{queueName}/messages/fail", tag = "Messages",
    request_body = FailMessages,
    responses((status = 200, description = "A result for each, in order.", body = ReceiptResults)))]
pub async fn fail_messages(
    caller: Caller<may::Receive>,
    body: Body<FailMessages>,
) -> ApiResult<Json<ReceiptResults>> {
    Quiet::mark(&caller.request);
    let (queue, FailMessages { receipt_handles, reason, retry }) =
        (caller.queue()?, body.read().await?);
    let outcomes =
        queue.fail(texts(&receipt_handles), reason.as_ref(), retry.unwrap_or(true)).await?;
    Ok(Json(ReceiptResults { results: results_of(outcomes) }))
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ReleaseMessages {
    #[schema(value_type = Vec<String>, max_items = 100)]
    receipt_handles: Handles,
}

/// Give back received messages that were not begun
///
/// They are ready at once, and the delivery does not count toward `maxReceiveCount`.
#[utoipa::path(post, path = "/api/v1/queues/{queueName}/messages/release", tag = "Messages",
    request_body = ReleaseMessages,
    responses((status = 200, description = "A result for each, in order.", body = ReceiptResults)))]
pub async fn release_messages(
    caller: Caller<may::Receive>,
    body: Body<ReleaseMessages>,
) -> ApiResult<Json<ReceiptResults>> {
    Quiet::mark(&caller.request);
    let (queue, request) = (caller.queue()?, body.read().await?);
    let outcomes = queue.release(texts(&request.receipt_handles)).await?;
    Ok(Json(ReceiptResults { results: results_of(outcomes) }))
}
