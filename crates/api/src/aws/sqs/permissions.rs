//! `AddPermission` and `RemovePermission`.

use serde::Deserialize;
use serde_json::json;
use usher_domain::{limits::sqs::DOCUMENT_BYTES, queues::QueueSettings};

use crate::aws::{
    Caller,
    fault::{AwsResult, Code, Fault},
    parameters::required,
    policy::{self, POLICY, Policy},
};

const ACTIONS_PER_STATEMENT: usize = 7;
const SHAREABLE_ACTIONS: [&str; 9] = [
    "*",
    "ChangeMessageVisibility",
    "DeleteMessage",
    "GetQueueAttributes",
    "GetQueueUrl",
    "ListDeadLetterSourceQueues",
    "PurgeQueue",
    "ReceiveMessage",
    "SendMessage",
];

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Permission {
    queue_url: Option<String>,
    label: Option<String>,
    #[serde(rename = "AWSAccountIds", default)]
    accounts: Vec<String>,
    #[serde(default)]
    actions: Vec<String>,
}

pub async fn add_permission(caller: &Caller<'_>, input: Permission) -> AwsResult<()> {
    let queue = caller.queue(input.queue_url.as_deref())?;
    let Permission { accounts, actions, .. } = &input;
    let label = required("Label", input.label.clone())?;
    if accounts.is_empty() || actions.is_empty() {
        return Err(Fault::missing(if actions.is_empty() { "Actions" } else { "AWSAccountIds" }));
    }
    if actions.len() > ACTIONS_PER_STATEMENT {
        return Err(Code::OverLimit
            .because(format!("a permission may have {ACTIONS_PER_STATEMENT} actions")));
    }
    if let Some(action) =
        actions.iter().find(|action| !SHAREABLE_ACTIONS.contains(&action.as_str()))
    {
        return Err(Fault::invalid(format!(
            "{action} is not an action that a queue's owner can share"
        )));
    }

    let arn = caller.arn_of(queue.name());
    let actions = actions.iter().map(|action| format!("SQS:{action}")).collect();
    let statement = policy::permission(&label, accounts, actions, &arn)?;
    let refusal = || Fault::invalid(format!("a permission labelled {label} already exists"));
    let add = |policy: &mut Policy| policy.add(&statement).then_some(()).ok_or_else(refusal);
    queue.configure(|settings| edit_policy(settings, &arn, add)).await.map(drop)
}

pub async fn remove_permission(caller: &Caller<'_>, input: Permission) -> AwsResult<()> {
    let queue = caller.queue(input.queue_url.as_deref())?;
    let (label, arn) = (required("Label", input.label)?, caller.arn_of(queue.name()));
    let refusal = || Fault::invalid(format!("no permission is labelled {label}"));
    let remove = |policy: &mut Policy| policy.remove(&label).then_some(()).ok_or_else(refusal);
    queue.configure(|settings| edit_policy(settings, &arn, remove)).await.map(drop)
}

/// A policy with no statement left is removed.
fn edit_policy(
    settings: &mut QueueSettings,
    arn: &str,
    edit: impl Fn(&mut Policy) -> AwsResult<()>,
) -> AwsResult<()> {
    let default = json!({"Version": "2008-10-17", "Id": format!("{arn}/SQSDefaultPolicy")});
    let mut policy = Policy::read(settings.sqs.inert.remove(POLICY).as_ref(), default);
    edit(&mut policy)?;
    if !policy.is_empty() {
        settings.sqs.inert.insert(POLICY.to_owned(), policy.write(DOCUMENT_BYTES)?);
    }
    Ok(())
}
