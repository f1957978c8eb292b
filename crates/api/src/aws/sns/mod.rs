//! SNS's operations on topics, and on subscriptions of queues, with the scope that each needs.

mod addresses;
mod attributes;
mod permissions;
mod publish;
mod subscription_attributes;
mod subscriptions;
mod tags;
mod topics;

use std::fmt::Display;

use actix_web::HttpResponse;
use serde::{Deserialize, Serialize};
use usher_domain::ErrorKind;

use super::{
    Call,
    fault::{AwsResult, Code, Fault},
    operations,
    parameters::Attributes,
};
use crate::http::Quiet;

const INVALID: &str = "Invalid parameter: ";

pub async fn dispatch(call: &Call) -> AwsResult<HttpResponse> {
    if call.input.action.starts_with("Publish") {
        Quiet::mark(&call.request);
    }
    operations! { call to "sns":
        "Publish": Send, publish::publish;
        "PublishBatch": Send, publish::publish_batch;
        "CreateTopic": Manage, topics::create_topic;
        "DeleteTopic": Manage, topics::delete_topic;
        "ListTopics": SeeQueues, topics::list_topics;
        "GetTopicAttributes": SeeQueues, topics::get_topic_attributes;
        "SetTopicAttributes": Manage, topics::set_topic_attributes;
        "Subscribe": Manage, subscriptions::subscribe;
        "ConfirmSubscription": Manage, subscriptions::confirm_subscription;
        "Unsubscribe": Manage, subscriptions::unsubscribe;
        "ListSubscriptions": SeeQueues, subscriptions::list_subscriptions;
        "ListSubscriptionsByTopic": SeeQueues, subscriptions::list_subscriptions_by_topic;
        "GetSubscriptionAttributes": SeeQueues, subscriptions::get_subscription_attributes;
        "SetSubscriptionAttributes": Manage, subscriptions::set_subscription_attributes;
        "TagResource": Manage, tags::tag_resource;
        "UntagResource": Manage, tags::untag_resource;
        "ListTagsForResource": SeeQueues, tags::list_tags_for_resource;
        "AddPermission": Manage, permissions::add_permission;
        "RemovePermission": Manage, permissions::remove_permission;
    }
}

fn invalid(what: impl Display) -> Fault {
    Code::InvalidParameter.because(format!("{INVALID}{what}"))
}

/// Puts a fault of the shared code, or of the store, in SNS's terms.
pub fn translate(fault: Fault) -> Fault {
    let (kind, detail) = (fault.cause.kind, &fault.cause.detail);
    let (code, detail) = match (fault.code, kind) {
        (Code::InvalidParameterValue, ErrorKind::TopicNotFound) => {
            (Code::NotFound, "Topic does not exist".into())
        }
        (_, ErrorKind::SubscriptionNotFound) => {
            (Code::NotFound, "Subscription does not exist".into())
        }
        (_, ErrorKind::LimitReached) => (Code::SubscriptionLimitExceeded, detail.clone()),
        // Not every SDK retries the `Throttled` of the SNS model.
        (Code::RequestThrottled, _) => (Code::Throttling, detail.clone()),
        (Code::InvalidParameterValue | Code::MissingParameter | Code::OverLimit, _) => {
            (Code::InvalidParameter, format!("{INVALID}{detail}").into())
        }
        (Code::AccessDenied, _) => (Code::AuthorizationError, detail.clone()),
        (Code::EmptyBatch, _) => (Code::SnsEmptyBatch, detail.clone()),
        (Code::TooManyEntries, _) => (Code::SnsTooManyEntries, detail.clone()),
        (Code::IdsNotDistinct, _) => (Code::SnsIdsNotDistinct, detail.clone()),
        (Code::InvalidEntryId, _) => (Code::SnsInvalidEntryId, detail.clone()),
        (Code::InternalFailure, _) => (Code::InternalError, detail.clone()),
        _ => return fault,
    };
    Fault { code, cause: kind.because(detail) }
}

/// The input of the operations that read or set the attributes of a topic or a subscription.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct OneAttribute {
    topic_arn: Option<String>,
    subscription_arn: Option<String>,
    #[serde(default)]
    attribute_name: String,
    #[serde(default)]
    attribute_value: String,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Shown {
    attributes: Attributes,
}

/// In any letter case.
fn flag(name: &str, value: &str) -> AwsResult<bool> {
    let refusal = |_| invalid(format!("Attributes Reason: {name}: must be true or false"));
    value.to_ascii_lowercase().parse().map_err(refusal)
}
