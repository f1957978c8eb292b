//! Which of a policy's actions a call is, for a `Deny` that demands TLS. Reading and changing settings are
//! none, so that a policy can always be changed again.

use actix_web::HttpRequest;
use usher_domain::{Result, topics::Destination};
use usher_storage::TenantStore;

use crate::{
    State,
    http::{Peer, path_parameter},
};

/// Whether any policy could refuse this request.
pub async fn may_need_tls(
    tenant: &TenantStore,
    request: &HttpRequest,
    state: &State,
) -> Result<bool> {
    Ok(tenant.may_demand_tls().await? && !Peer::of(request, state).used_tls())
}

/// `None` if the call is exempt.
pub fn policy_action(operation: &str) -> Option<&str> {
    const EXEMPT: [&str; 8] = [
        "GetQueueUrl",
        "GetQueueAttributes",
        "SetQueueAttributes",
        "ListQueueTags",
        "GetTopicAttributes",
        "SetTopicAttributes",
        "ListTagsForResource",
        "RemovePermission",
    ];
    (!EXEMPT.contains(&operation)).then(|| operation.trim_end_matches("Batch"))
}

/// For a REST call without TLS.
pub async fn admit_rest_call(tenant: &TenantStore, request: &HttpRequest) -> Result<()> {
    let pattern = request.match_pattern().unwrap_or_default();
    let (subject, route) =
        match (pattern.split_once("{queueName}"), pattern.split_once("{topicName}")) {
            (Some((_, route)), _) => {
                (Destination::Queue(path_parameter(request, "queueName")?), route)
            }
            (_, Some((_, route))) => {
                (Destination::Topic(path_parameter(request, "topicName")?), route)
            }
            _ => return Ok(()),
        };
    let actions: &[&str] = match (request.method().as_str(), route) {
        ("GET" | "PATCH", "") => return Ok(()),
        ("DELETE", "") => &["DeleteQueue", "DeleteTopic"],
        ("POST", "/messages" | "/messages/batch") => &["SendMessage", "Publish"],
        ("GET", "/messages" | "/messages/{messageId}") => &["ReceiveMessage"],
        (_, "/messages/receive") => &["ReceiveMessage", "DeleteMessage"],
        (_, "/messages/delete" | "/messages/complete" | "/messages/{messageId}") => {
            &["DeleteMessage"]
        }
        (_, "/messages/visibility" | "/messages/fail" | "/messages/release") => {
            &["ChangeMessageVisibility"]
        }
        (_, "/purge" | "/skip-unreadable") => &["PurgeQueue"],
        (_, "/redrive") => &["StartMessageMoveTask"],
        (_, "/subscriptions") => &["ListSubscriptionsByTopic"],
        // Only a policy that denies every action reaches the rest.
        _ => &["Other"],
    };
    tenant.admit_without_tls(&subject, actions).await
}
