//! What an IAM-style `Policy` denies. Its `Allow`s grant nothing, so they are not read.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use wildmatch::WildMatch;

/// The attribute's name, in SQS and in SNS.
pub const POLICY: &str = "Policy";

/// Stands for the REST calls that are none of AWS's actions, so that only a wildcard denies them.
pub const OTHER_ACTION: &str = "Other";

/// The actions that a policy can name.
pub struct Service {
    prefix: &'static str,
    deniable: &'static [&'static str],
    /// Reading and changing settings are among these, so that a policy can always be changed again.
    exempt: &'static [&'static str],
}

pub const SQS: Service = Service {
    prefix: "sqs",
    deniable: &[
        "SendMessage",
        "ReceiveMessage",
        "DeleteMessage",
        "ChangeMessageVisibility",
        "PurgeQueue",
        "DeleteQueue",
        "StartMessageMoveTask",
        "ListMessageMoveTasks",
        "ListDeadLetterSourceQueues",
        "TagQueue",
        "UntagQueue",
        "AddPermission",
        OTHER_ACTION,
    ],
    exempt: &[
        "GetQueueUrl",
        "GetQueueAttributes",
        "SetQueueAttributes",
        "ListQueueTags",
        "RemovePermission",
        "CancelMessageMoveTask",
    ],
};

pub const SNS: Service = Service {
    prefix: "sns",
    deniable: &[
        "Publish",
        "Subscribe",
        "ConfirmSubscription",
        "DeleteTopic",
        "ListSubscriptionsByTopic",
        "TagResource",
        "UntagResource",
        "AddPermission",
        OTHER_ACTION,
    ],
    exempt: &[
        "GetTopicAttributes",
        "SetTopicAttributes",
        "ListTagsForResource",
        "RemovePermission",
        "Receive",
    ],
};

impl Service {
    fn matching(&self, glob: &WildMatch, actions: &[&'static str]) -> Vec<&'static str> {
        let matches =
            |action: &&str| glob.matches(&format!("{}:{action}", self.prefix).to_lowercase());
        actions.iter().copied().filter(matches).collect()
    }
}

#[derive(Debug, Default)]
pub struct Denials {
    without_tls: BTreeSet<&'static str>,
    /// Whether there is a `Deny` that Usher cannot enforce.
    pub has_others: bool,
}

/// The fields of an object by their names in lower case, less those that are `null`.
fn fields(object: &Value) -> BTreeMap<String, &Value> {
    let all = object.as_object().into_iter().flatten();
    all.filter(|(_, value)| !value.is_null())
        .map(|(name, value)| (name.to_lowercase(), value))
        .collect()
}

/// Wherever a policy takes a list, one item may stand alone.
fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

fn is(value: &Value, word: &str) -> bool {
    match items(value) {
        [Value::String(text)] => text.trim().eq_ignore_ascii_case(word),
        [Value::Bool(flag)] => flag.to_string() == word,
        _ => false,
    }
}

/// The actions of a statement that denies them to everyone who does not use TLS. Its `Resource` is taken
/// to be what has the policy, so that an ARN which was copied from AWS does not turn it off.
fn denied_without_tls(mut statement: BTreeMap<String, &Value>) -> Option<Vec<WildMatch>> {
    let principal = statement.remove("principal")?;
    let is_everyone =
        is(principal, "*") || fields(principal).get("aws").is_some_and(|who| is(who, "*"));

    let mut tests = Vec::new();
    for (operator, operands) in fields(statement.remove("condition")?) {
        ["bool", "boolifexists"].contains(&operator.as_str()).then_some(())?;
        tests.extend(fields(operands));
    }
    // AWS advises sparing its own services, and no caller here is one.
    tests.retain(|(key, value)| !(key == "aws:principalisawsservice" && is(value, "false")));
    let is_without_tls =
        matches!(&tests[..], [(key, value)] if key == "aws:securetransport" && is(value, "false"));

    let actions = items(statement.remove("action")?).iter();
    let has_no_more =
        statement.keys().all(|name| ["sid", "effect", "resource"].contains(&name.as_str()));
    (is_everyone && is_without_tls && has_no_more).then_some(())?;
    actions.map(|action| Some(WildMatch::new(&action.as_str()?.to_lowercase()))).collect()
}

impl Denials {
    /// Takes the stored attributes of a queue or a topic.
    pub fn of(attributes: &BTreeMap<String, String>, service: &Service) -> Self {
        attributes.get(POLICY).map(|policy| Self::parse(policy, service)).unwrap_or_default()
    }

    pub fn parse(policy: &str, service: &Service) -> Self {
        let (policy, mut denials) =
            (serde_json::from_str(policy).unwrap_or_default(), Self::default());
        let statements = fields(&policy).remove("statement").map_or(&[][..], items);
        for statement in statements.iter().map(fields) {
            if statement.get("effect").is_some_and(|effect| is(effect, "deny")) {
                denials.add(&denied_without_tls(statement).unwrap_or_default(), service);
            }
        }
        denials
    }

    /// A statement is not enforced if it denies nothing, or names an action that does not exist.
    fn add(&mut self, globs: &[WildMatch], service: &Service) {
        let mut denied = Vec::new();
        for glob in globs {
            let matched = service.matching(glob, service.deniable);
            self.has_others |=
                matched.is_empty() && service.matching(glob, service.exempt).is_empty();
            denied.extend(matched);
        }
        self.has_others |= denied.is_empty();
        self.without_tls.extend(denied);
    }

    pub fn demand_tls(&self) -> bool {
        !self.without_tls.is_empty()
    }

    pub fn demand_tls_for(&self, action: &str) -> bool {
        self.without_tls.contains(action)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Whether a send needs TLS, and whether anything is unenforceable.
    fn judge(changes: Value) -> (bool, bool) {
        let mut statement = json!({
            "Sid": "TLS", "Effect": "Deny", "Principal": "*", "Action": "sqs:*", "Resource": "arn:aws:sqs:::any",
            "Condition": {"Bool": {"aws:SecureTransport": "false"}},
        });
        statement.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        let [alone, among] =
            [statement.clone(), json!([{"Effect": "Allow"}, statement])].map(|statements| {
                let denials = Denials::parse(&json!({"Statement": statements}).to_string(), &SQS);
                (denials.demand_tls_for("SendMessage"), denials.has_others)
            });
        assert_eq!(alone, among);
        alone
    }

    #[test]
    fn the_demand_for_tls_is_known_in_its_usual_spellings() {
        for changes in [
            json!({}),
            json!({"Effect": "deny", "Principal": {"AWS": ["*"]}, "NotAction": null}),
            json!({"Action": ["SQS:Receive*", "SQS:SendMessage", "sqs:GetQueueUrl"]}),
            json!({"Action": "*", "Condition": {"BoolIfExists": {"AWS:SecureTransport": [false]}}}),
            json!({"Condition": {"Bool": {"aws:SecureTransport": "False", "aws:PrincipalIsAWSService": "false"}}}),
        ] {
            assert_eq!(judge(changes.clone()), (true, false), "{changes}");
        }
        assert_eq!(judge(json!({"Action": "sqs:ReceiveMessage"})), (false, false));
        assert_eq!(judge(json!({"Effect": "Allow"})), (false, false));
    }

    #[test]
    fn any_other_deny_is_unenforceable() {
        for changes in [
            json!({"Condition": null}),
            json!({"Condition": {}}),
            json!({"Condition": {"Bool": {"aws:SecureTransport": "true"}}}),
            json!({"Condition": {"Bool": {"aws:SecureTransport": "false"}, "IpAddress": {"aws:SourceIp": "::/0"}}}),
            json!({"Principal": {"AWS": "123456789012"}}),
            json!({"Action": null, "NotAction": "sqs:Get*"}),
            json!({"NotResource": "x"}),
            json!({"Action": [7]}),
            json!({"Action": []}),
            json!({"Action": "SendMessage"}),
            json!({"Action": "sns:*"}),
            json!({"Action": "sqs:GetQueueAttributes"}),
            json!({"Action": ["sqs:PurgeQueue", "sqs:SendMessageBatch"]}),
        ] {
            assert_eq!(judge(changes.clone()), (false, true), "{changes}");
        }
    }
}
