//! What an operator calls to see and mend a queue's contents.

use actix_web::{HttpResponse, http::header::ContentType, web::Json};
use serde::{Deserialize, Serialize};
use serde_json::json;
use usher_domain::{
    AtMost,
    limits::{BATCH_ITEMS, MaxMessages},
    queues::{Message, MessageState},
};
use usher_storage::queues::Page;
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;

use crate::{
    auth::{Caller, may},
    http::{ApiResult, Body, Query, bulk_json, hold_until_sent, off_the_worker, path_parameter},
};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct PeekQuery {
    /// `ready` by default.
    #[param(inline)]
    state: Option<MessageState>,
    /// 100 by default.
    #[param(inline)]
    limit: Option<MaxMessages>,
    /// The `nextCursor` of the page before.
    cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct MessagePage {
    messages: Vec<Message>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_cursor: Option<String>,
}

/// Look at messages without receiving them
///
/// While consumers are at work, pages of ready messages shift, and may skip or repeat some.
#[utoipa::path(get, path = "/api/v1/queues/{queueName}/messages", tag = "Messages",
    params(PeekQuery),
    responses((status = 200, description = "A page of up to 4 MiB.", body = MessagePage)))]
pub async fn peek_messages(
    caller: Caller<may::Peek>,
    query: Query<PeekQuery>,
) -> ApiResult<HttpResponse> {
    let PeekQuery { state, limit, cursor } = query.read()?;
    let (state, limit) = (state.unwrap_or_default(), limit.unwrap_or(MaxMessages::MAX));
    let cursor = cursor.filter(|cursor| !cursor.is_empty());
    let Page { messages, next_cursor, room } =
        caller.queue()?.peek(state, limit, cursor.as_deref()).await?;
    let (is_large, write) =
        (!room.is_empty(), || bulk_json(&MessagePage { messages, next_cursor }));
    hold_until_sent(&caller.request, room);
    let reply = if is_large { off_the_worker(write).await } else { write() }?;
    Ok(HttpResponse::Ok().content_type(ContentType::json()).body(reply))
}

/// Cancel a message, in any state
#[utoipa::path(delete, path = "/api/v1/queues/{queueName}/messages/{messageId}", tag = "Messages",
    responses((status = 204, description = "Cancelled.")))]
pub async fn cancel_message(caller: Caller<may::Manage>) -> ApiResult<HttpResponse> {
    caller.queue()?.cancel(path_parameter(&caller.request, "messageId")?).await?;
    Ok(HttpResponse::NoContent().finish())
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schema(examples(json!({})))]
pub struct Redrive {
    /// All of the dead letters when left out.
    #[schema(value_type = Option<Vec<Uuid>>, max_items = 100)]
    message_ids: Option<AtMost<Uuid, BATCH_ITEMS>>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Redriven {
    redriven_count: u64,
    /// Ids that are not dead letters here, and letters whose source queue no longer exists or is out of the key's reach.
    skipped_count: u64,
}

/// Send dead letters back
///
/// Each of the dead letters held here returns to the queue that it came from, with a fresh
/// receive count.
#[utoipa::path(post, path = "/api/v1/queues/{queueName}/redrive", tag = "Messages",
    request_body = Redrive,
    responses((status = 200, description = "How many went.", body = Redriven)))]
pub async fn redrive_dead_letters(
    caller: Caller<may::Manage>,
    body: Body<Redrive>,
) -> ApiResult<Json<Redriven>> {
    let queue = caller.queue()?;
    let counts = match body.read().await?.message_ids {
        Some(AtMost(ids)) => queue.redrive(&ids).await?,
        None => queue.redrive_all().await?,
    };
    caller.audit("redrive", json!({"queue": queue.name(), "count": counts.sent}));
    Ok(Json(Redriven { redriven_count: counts.sent, skipped_count: counts.skipped }))
}
