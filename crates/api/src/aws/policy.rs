//! Edits to a `Policy` attribute, which is kept for tools that read it back and grants nothing.

use serde_json::{Value, json};
use usher_domain::tenants::TenantId;

use super::{
    fault::{AwsResult, Code, Fault},
    parameters::is_identifier,
};

pub const POLICY: &str = "Policy";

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
