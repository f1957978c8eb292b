//! Edits to the `Policy` attribute, which is kept for tools that read it back and grants nothing.

use serde::Deserialize;
use serde_json::{Value, json};
use usher_domain::{limits::sqs::DOCUMENT_BYTES, queues::QueueSettings, tenants::TenantId};

use super::{attributes::POLICY, is_identifier, required};
use crate::sqs::{
    Caller,
    fault::{Code, Fault, SqsResult},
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

pub async fn add_permission(caller: &Caller<'_>, input: Permission) -> SqsResult<()> {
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
    if !is_identifier(&label) {
        return Err(Fault::invalid("Label must be 1 to 80 letters, digits, '-' and '_'"));
    }
    if let Some(account) = accounts.iter().find(|account| account.parse::<TenantId>().is_err()) {
        return Err(Fault::invalid(format!("the account id {account} is not twelve digits")));
    }
    if let Some(action) =
        actions.iter().find(|action| !SHAREABLE_ACTIONS.contains(&action.as_str()))
    {
        return Err(Fault::invalid(format!(
            "{action} is not an action that a queue's owner can share"
        )));
    }

    let arn = caller.arn_of(queue.name());
    let statement = json!({
        "Sid": label,
        "Effect": "Allow",
        "Principal": {"AWS": one_or_many(accounts.iter().map(|id| format!("arn:aws:iam::{id}:root")))},
        "Action": one_or_many(actions.iter().map(|action| format!("SQS:{action}"))),
        "Resource": arn,
    });
    let add = |statements: &mut Vec<Value>| {
        if statements.iter().any(|statement| statement["Sid"] == label) {
            return Err(Fault::invalid(format!("a permission labelled {label} already exists")));
        }
        statements.push(statement.clone());
        Ok(())
    };
    queue.configure(|settings| edit_statements(settings, &arn, add)).await.map(drop)
}

pub async fn remove_permission(caller: &Caller<'_>, input: Permission) -> SqsResult<()> {
    let queue = caller.queue(input.queue_url.as_deref())?;
    let (label, arn) = (required("Label", input.label)?, caller.arn_of(queue.name()));
    let remove = |statements: &mut Vec<Value>| {
        let position = statements.iter().position(|statement| statement["Sid"] == label);
        statements.remove(
            position.ok_or_else(|| Fault::invalid(format!("no permission is labelled {label}")))?,
        );
        Ok(())
    };
    queue.configure(|settings| edit_statements(settings, &arn, remove)).await.map(drop)
}

fn one_or_many(items: impl Iterator<Item = String>) -> Value {
    match <[String; 1]>::try_from(items.collect::<Vec<_>>()) {
        Ok([only]) => only.into(),
        Err(many) => many.into(),
    }
}

/// A policy with no statement left is removed.
fn edit_statements(
    settings: &mut QueueSettings,
    arn: &str,
    edit: impl Fn(&mut Vec<Value>) -> SqsResult<()>,
) -> SqsResult<()> {
    let stored =
        settings.sqs.inert.remove(POLICY).and_then(|text| serde_json::from_str(&text).ok());
    let mut policy = stored.filter(Value::is_object).unwrap_or_else(
        || json!({"Version": "2008-10-17", "Id": format!("{arn}/SQSDefaultPolicy")}),
    );
    let mut statements = match policy["Statement"].take() {
        Value::Array(statements) => statements,
        Value::Null => Vec::new(),
        only => vec![only],
    };
    edit(&mut statements)?;
    if !statements.is_empty() {
        policy["Statement"] = statements.into();
        let text = policy.to_string();
        if text.len() > DOCUMENT_BYTES {
            return Err(Code::OverLimit.because(format!("a policy may be {DOCUMENT_BYTES} bytes")));
        }
        settings.sqs.inert.insert(POLICY.to_owned(), text);
    }
    Ok(())
}
