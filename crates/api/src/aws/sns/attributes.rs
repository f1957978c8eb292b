//! A topic's settings as SNS's attributes.

use serde_json::{Map, Value, json};
use usher_domain::{
    limits::sns::{DISPLAY_NAME_CHARS, DOCUMENT_BYTES, MESSAGE_BYTES},
    policy::SNS,
    topics::{SnsSettings, Topic, TopicName, TopicSettings},
};

use super::{flag, invalid};
use crate::aws::{
    Caller,
    fault::AwsResult,
    parameters::{Attributes, KMS_KEY, true_of},
    policy::{self, POLICY},
};

pub const FIFO: &str = "FifoTopic";
pub const DELIVERY_POLICY: &str = "DeliveryPolicy";
/// These are shown only once they have been set.
pub const UNSHOWN_DEFAULTS: [(&str, &str); 4] = [
    ("SignatureVersion", "1"),
    ("MaximumMessageSize", "262144"),
    ("FifoThroughputScope", "Topic"),
    ("TracingConfig", "PassThrough"),
];
const FEEDBACK_ENDPOINTS: [&str; 5] = ["HTTP", "Application", "Lambda", "SQS", "Firehose"];
const FEEDBACK_SETTINGS: [&str; 3] =
    ["SuccessFeedbackRoleArn", "SuccessFeedbackSampleRate", "FailureFeedbackRoleArn"];
pub const OWNERS_ACTIONS: [&str; 8] = [
    "GetTopicAttributes",
    "SetTopicAttributes",
    "AddPermission",
    "RemovePermission",
    "DeleteTopic",
    "Subscribe",
    "ListSubscriptionsByTopic",
    "Publish",
];

pub fn default_policy(caller: &Caller<'_>, name: &TopicName) -> Value {
    json!({
        "Version": "2008-10-17",
        "Id": "__default_policy_ID",
        "Statement": [{
            "Sid": "__default_statement_ID",
            "Effect": "Allow",
            "Principal": {"AWS": "*"},
            "Action": OWNERS_ACTIONS.map(|action| format!("SNS:{action}")),
            "Resource": caller.own_topic_arn(name),
            "Condition": {"StringEquals": {"AWS:SourceOwner": caller.tenant.id()}},
        }],
    })
}

/// It is about HTTP, and so has no effect.
fn effective_delivery_policy(stored: Option<&String>) -> Value {
    fn overlay(base: &mut Value, given: Value) {
        match (base, given) {
            (_, Value::Null) => {}
            (Value::Object(base), Value::Object(given)) => {
                for (name, value) in given.into_iter().filter(|(_, value)| !value.is_null()) {
                    overlay(base.entry(name).or_insert(Value::Null), value);
                }
            }
            (base, given) => *base = given,
        }
    }

    let mut policy = json!({"http": {
        "defaultHealthyRetryPolicy": {
            "minDelayTarget": 20, "maxDelayTarget": 20, "numRetries": 3, "numMaxDelayRetries": 0,
            "numNoDelayRetries": 0, "numMinDelayRetries": 0, "backoffFunction": "linear",
        },
        "disableSubscriptionOverrides": false,
        "defaultRequestPolicy": {"headerContentType": "text/plain; charset=UTF-8"},
    }});
    overlay(
        &mut policy,
        stored.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default(),
    );
    policy
}

pub fn show(caller: &Caller<'_>, topic: &Topic) -> Attributes {
    let TopicSettings { attributes, sns } = &topic.settings;
    let mut shown = vec![
        ("TopicArn", caller.own_topic_arn(&topic.name)),
        ("Owner", caller.tenant.id().to_string()),
        ("DisplayName", String::new()),
        (POLICY, default_policy(caller, &topic.name).to_string()),
        (
            "EffectiveDeliveryPolicy",
            effective_delivery_policy(sns.inert.get(DELIVERY_POLICY)).to_string(),
        ),
        ("SubscriptionsConfirmed", topic.stats.subscriptions.to_string()),
        ("SubscriptionsPending", 0.to_string()),
        ("SubscriptionsDeleted", 0.to_string()),
    ];
    if topic.name.is_fifo() {
        let by_content = attributes.content_based_deduplication;
        shown.extend([
            (FIFO, true.to_string()),
            ("ContentBasedDeduplication", by_content.to_string()),
        ]);
    }
    shown.extend(sns.max_message_bytes.map(|bytes| ("MaximumMessageSize", bytes.to_string())));
    shown.extend(sns.signature_version.map(|version| ("SignatureVersion", version.to_string())));
    // What was stored comes last, and so replaces the defaults above.
    shown
        .into_iter()
        .map(|(name, value)| (name.to_owned(), value))
        .chain(true_of(&sns.inert, attributes.encrypted))
        .collect()
}

/// Returns false if there is no such attribute that can be set.
pub fn apply(
    topic: &TopicName,
    settings: &mut TopicSettings,
    name: &str,
    value: &str,
) -> AwsResult<bool> {
    let TopicSettings { attributes, sns } = settings;
    let refuse = |rule: &str| Err(invalid(format!("Attributes Reason: {name}: {rule}")));
    match name {
        "ContentBasedDeduplication" | "FifoThroughputScope" | "ArchivePolicy"
            if !topic.is_fifo() =>
        {
            // Tools give the default for every topic.
            if name != "ContentBasedDeduplication" || flag(name, value)? {
                return refuse("is only for FIFO topics");
            }
        }
        "ContentBasedDeduplication" => attributes.content_based_deduplication = flag(name, value)?,
        "FifoThroughputScope" => {
            sns.deduplicate_per_group = match value {
                "MessageGroup" => true,
                "Topic" => false,
                _ => return refuse("must be Topic or MessageGroup"),
            };
            keep(sns, name, value);
        }
        "SignatureVersion" => match value.parse() {
            Ok(version @ 1..=2) => sns.signature_version = Some(version),
            _ => return refuse("must be 1 or 2"),
        },
        "MaximumMessageSize" => match value.parse() {
            Ok(bytes) if MESSAGE_BYTES.contains(&bytes) => sns.max_message_bytes = Some(bytes),
            _ => {
                return refuse(&format!(
                    "must be from {} to {}",
                    MESSAGE_BYTES.start(),
                    MESSAGE_BYTES.end()
                ));
            }
        },
        "TracingConfig" if !["", "PassThrough", "Active"].contains(&value) => {
            return refuse("must be PassThrough or Active");
        }
        "DisplayName" if value.chars().count() > DISPLAY_NAME_CHARS => {
            return refuse(&format!("may be {DISPLAY_NAME_CHARS} characters"));
        }
        POLICY => match policy::flaw_in(document(name, value)?, &SNS) {
            Some(flaw) => return refuse(flaw),
            None => keep(sns, name, document(name, value)?),
        },
        DELIVERY_POLICY | "ArchivePolicy" => keep(sns, name, document(name, value)?),
        _ if value.len() > DOCUMENT_BYTES => {
            return refuse(&format!("may be {DOCUMENT_BYTES} bytes"));
        }
        KMS_KEY => {
            // Tools give an empty one for every topic, which must not undo what REST has turned on.
            attributes.encrypted =
                !value.is_empty() || (attributes.encrypted && !sns.inert.contains_key(KMS_KEY));
            keep(sns, name, value);
        }
        "DisplayName" | "TracingConfig" => keep(sns, name, value),
        _ if is_feedback(name) => keep(sns, name, value),
        _ => return Ok(false),
    }
    Ok(true)
}

/// Checks an attribute that is a JSON object, or empty. `null` is as good as empty.
pub fn document<'a>(name: &str, value: &'a str) -> AwsResult<&'a str> {
    let value = if value.trim() == "null" { "" } else { value };
    let is_object = || serde_json::from_str::<Map<String, Value>>(value).is_ok();
    if !value.is_empty() && (value.len() > DOCUMENT_BYTES || !is_object()) {
        return Err(invalid(format!(
            "{name}: must be a JSON object of at most {DOCUMENT_BYTES} bytes"
        )));
    }
    Ok(value)
}

fn is_feedback(name: &str) -> bool {
    let mut rests = FEEDBACK_ENDPOINTS.iter().filter_map(|endpoint| name.strip_prefix(endpoint));
    rests.any(|rest| FEEDBACK_SETTINGS.contains(&rest))
}

fn keep(sns: &mut SnsSettings, name: &str, value: &str) {
    set_or_clear(&mut sns.inert, name, value);
}

pub fn set_or_clear(inert: &mut Attributes, name: &str, value: &str) {
    match value {
        "" => inert.remove(name),
        _ => inert.insert(name.to_owned(), value.to_owned()),
    };
}
