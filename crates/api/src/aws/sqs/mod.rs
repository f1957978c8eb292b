//! SQS's 23 operations, and the scope that each needs.

mod addresses;
mod attributes;
mod move_tasks;
mod permissions;
mod queues;
mod receipts;
mod receive;
mod send;
mod tags;

use actix_web::HttpResponse;
use serde::Deserialize;

use super::{Call, fault::AwsResult, operations, wire::Protocol};
use crate::http::Quiet;

pub async fn dispatch(call: &Call) -> AwsResult<HttpResponse> {
    let action = call.input.action.as_str();
    if call.wire.protocol != Protocol::Json
        && call.is_on_queue_path()
        && matches!(action, "CreateQueue" | "ListQueues")
    {
        return Err(call.invalid_action());
    }
    if action.contains("Message") && !action.contains("MoveTask") {
        Quiet::mark(&call.request);
    }
    // It authorizes for itself, so that it can wait out an outage there too.
    if action == "ReceiveMessage" {
        call.name_route("sqs:ReceiveMessage");
        return Box::pin(receive::receive_message(call)).await;
    }
    operations! { call to "sqs":
        "SendMessage": Send, send::send_message;
        "SendMessageBatch": Send, send::send_message_batch;
        "DeleteMessage": Receive, receipts::delete_message;
        "DeleteMessageBatch": Receive, receipts::delete_message_batch;
        "ChangeMessageVisibility": Receive, receipts::change_visibility;
        "ChangeMessageVisibilityBatch": Receive, receipts::change_visibility_batch;
        "CreateQueue": Manage, queues::create_queue;
        "DeleteQueue": Manage, queues::delete_queue;
        "PurgeQueue": Manage, queues::purge_queue;
        "GetQueueUrl": SeeQueues, queues::get_queue_url;
        "ListQueues": SeeQueues, queues::list_queues;
        "ListDeadLetterSourceQueues": SeeQueues, queues::list_dead_letter_source_queues;
        "GetQueueAttributes": SeeQueues, queues::get_queue_attributes;
        "SetQueueAttributes": Manage, queues::set_queue_attributes;
        "TagQueue": Manage, tags::tag_queue;
        "UntagQueue": Manage, tags::untag_queue;
        "ListQueueTags": SeeQueues, tags::list_queue_tags;
        "AddPermission": Manage, permissions::add_permission;
        "RemovePermission": Manage, permissions::remove_permission;
        "StartMessageMoveTask": Manage, move_tasks::start;
        "CancelMessageMoveTask": Manage, move_tasks::cancel;
        "ListMessageMoveTasks": SeeQueues, move_tasks::list;
    }
}

/// The input of an operation that takes only a queue.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct QueueOnly {
    queue_url: Option<String>,
}
