//! A `Policy` attribute. It grants nothing, and the only `Deny` that it may have is one that demands TLS.

use serde::Deserialize;
use serde_json::{Value, json};
pub use usher_domain::policy::POLICY;
use usher_domain::{
    policy::{Denials, Service},
    queues::QueueArn,
    tenants::TenantId,
    topics::{Destination, TopicArn},
};

use super::{
    Caller,
    fault::{AwsResult, Code, Fault},
    parameters::is_identifier,
};

/// What is wrong with a policy that is being set, as the rest of a sentence that begins with it.
pub fn flaw_in(policy: &str, service: &Service) -> Option<&'static str> {
    Denials::parse(policy, service).has_others.then_some(
        "has a Deny that Usher cannot enforce; the only one that it does is on aws:SecureTransport being false, \
         for every principal, of actions on its messages or its life. To keep a caller away, \
         give it a key that is limited to other queues and topics",
    )
}

/// The parameters by which calls name a queue or a topic.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Subject {
    queue_url: Option<String>,
    source_arn: Option<String>,
    topic_arn: Option<String>,
    target_arn: Option<String>,
    resource_arn: Option<String>,
}

/// A name that is wrong, or another tenant's, is left to the operation.
pub async fn admit_without_tls(caller: &Caller<'_>) -> AwsResult<()> {
    let action = caller.call.input.action.trim_end_matches("Batch");
    let Subject { queue_url, source_arn, topic_arn, target_arn, resource_arn } =
        caller.call.input.parameters()?;
    let own = caller.tenant.id();
    let by_url = caller.queue(queue_url.as_deref()).ok().map(|queue| queue.name().clone());
    let by_arn =
        source_arn.and_then(|arn| arn.parse::<QueueArn>().ok()).filter(|arn| arn.account == *own);
    let queues = by_url.into_iter().chain(by_arn.map(|arn| arn.queue)).map(Destination::Queue);
    let topics = [topic_arn, target_arn, resource_arn]
        .into_iter()
        .filter_map(|arn| arn?.parse::<TopicArn>().ok());
    let topics = topics.filter(|arn| arn.account == *own).map(|arn| Destination::Topic(arn.topic));
    for subject in queues.chain(topics) {
        caller.tenant.admit_without_tls(&subject, &[action]).await?;
    }
    Ok(())
}

/// What `AddPermission` adds. The actions have their service's prefix.
pub fn permission(
    label: &str,
    accounts: &[String],
    actions: Vec<String>,
    arn: &str,
) -> AwsResult<Value> {
    if !is_identifier(label) {
        return Err(Fault::invalid("Label must be 1 to 80 letters, digits, '-' and '_'"));
    }
    if let Some(account) = accounts.iter().find(|account| account.parse::<TenantId>().is_err()) {
        return Err(Fault::invalid(format!("the account id {account} is not twelve digits")));
    }
    let principals = accounts.iter().map(|id| format!("arn:aws:iam::{id}:root")).collect();
    Ok(json!({
        "Sid": label,
        "Effect": "Allow",
        "Principal": {"AWS": one_or_many(principals)},
        "Action": one_or_many(actions),
        "Resource": arn,
    }))
}

fn one_or_many(items: Vec<String>) -> Value {
    match <[String; 1]>::try_from(items) {
        Ok([only]) => only.into(),
        Err(many) => many.into(),
    }
}

pub struct Policy {
    document: Value,
    statements: Vec<Value>,
}

impl Policy {
    pub fn read(stored: Option<&String>, default: Value) -> Self {
        let stored = stored.and_then(|text| serde_json::from_str(text).ok());
        let mut document = stored.filter(Value::is_object).unwrap_or(default);
        let statements = match document["Statement"].take() {
            Value::Array(statements) => statements,
            Value::Null => Vec::new(),
            only => vec![only],
        };
        Self { document, statements }
    }

    pub fn is_empty(&self) -> bool {
        self.statements.is_empty()
    }

    /// Returns false if it has a statement with that label.
    pub fn add(&mut self, statement: &Value) -> bool {
        let is_new = self.statements.iter().all(|other| other["Sid"] != statement["Sid"]);
        self.statements.extend(is_new.then(|| statement.clone()));
        is_new
    }

    /// Returns false if it has none.
    pub fn remove(&mut self, label: &str) -> bool {
        let position = self.statements.iter().position(|statement| statement["Sid"] == label);
        position.map(|position| self.statements.remove(position)).is_some()
    }

    pub fn write(mut self, most_bytes: usize) -> AwsResult<String> {
        self.document["Statement"] = self.statements.into();
        let text = Some(self.document.to_string()).filter(|text| text.len() <= most_bytes);
        text.ok_or_else(|| Code::OverLimit.because(format!("a policy may be {most_bytes} bytes")))
    }
}
