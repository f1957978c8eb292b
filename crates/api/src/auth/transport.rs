//! Which of a policy's actions a REST call is, for a `Deny` that demands TLS.

use actix_web::HttpRequest;
use usher_domain::{Result, policy::OTHER_ACTION, topics::Destination};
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
        _ => &[OTHER_ACTION],
    };
    tenant.admit_without_tls(&subject, actions).await
}
