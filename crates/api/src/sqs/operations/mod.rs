//! The 23 operations, and the scope that each needs.

mod attributes;
mod batch;
mod message_attributes;
mod move_tasks;
mod permissions;
mod queues;
mod receipts;
mod receive;
mod send;
mod tags;

use actix_web::{HttpMessage, HttpResponse};
use serde::Deserialize;

use super::{
    Call,
    fault::{Code, Fault, SqsResult},
    wire::Protocol,
};
use crate::{auth::may, http::Quiet, metrics::SqsAction};

pub async fn dispatch(call: &Call) -> SqsResult<HttpResponse> {
    let action = call.input.action.as_str();
    let invalid_action = || {
        Code::InvalidAction.because(format!("The action {action} is not valid for this endpoint."))
    };
    if call.protocol != Protocol::Json
        && call.is_on_queue_path()
        && matches!(action, "CreateQueue" | "ListQueues")
    {
        return Err(invalid_action());
    }
    if action.contains("Message") && !action.contains("MoveTask") {
        Quiet::mark(&call.request);
    }

    let name_route = |route| call.request.extensions_mut().insert(SqsAction(route));
    macro_rules! operations {
        ($($name:literal: $permit:ident, $operation:path;)+) => {
            match action {
                // It authorizes for itself, so that it can wait out an outage there too.
                "ReceiveMessage" => {
                    name_route("sqs:ReceiveMessage");
                    Box::pin(receive::receive_message(call)).await
                }
                $($name => {
                    name_route(concat!("sqs:", $name));
                    // Boxed, or every request would be as large as the largest operation.
                    Box::pin(call.run::<may::$permit, _, _>($operation)).await
                })+
                _ => Err(invalid_action()),
            }
        };
    }
    operations! {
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

/// To SQS, an empty string is as good as missing.
fn required(name: &str, value: Option<String>) -> SqsResult<String> {
    value.filter(|value| !value.is_empty()).ok_or_else(|| Fault::missing(name))
}

/// Parses a parameter into one of the domain's checked types.
fn checked<T>(name: &str, value: Option<String>) -> usher_domain::Result<Option<T>>
where
    T: TryFrom<String, Error = usher_domain::Error>,
{
    value.map(T::try_from).transpose().map_err(|error| error.at(name))
}

/// The form of a batch entry's id, and of a permission's label.
fn is_identifier(text: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'-' || byte == b'_';
    (1..=80).contains(&text.len()) && text.bytes().all(allowed)
}
