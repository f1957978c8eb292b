//! A queue's settings as SQS's attributes, all of which are strings.

use std::ops::RangeInclusive;

use serde::Deserialize;
use serde_json::{Map, Value, json};
use usher_domain::{
    limits::{DelaySeconds, MaxReceiveCount, RetentionSeconds, VisibilitySeconds, sqs},
    policy::SQS,
    queues::{
        DeadLetterTarget, Queue, QueueArn, QueueAttributes, QueueName, QueueSettings,
        RedriveAllowPolicy,
    },
};

use crate::aws::{
    Caller,
    fault::{AwsResult, Code, Fault},
    parameters::{Attributes, KMS_KEY, read_policy, true_of},
    policy::{self, POLICY},
    wire::Number,
};

const ALLOW_POLICY: &str = "RedriveAllowPolicy";
const KMS_REUSE: &str = "KmsDataKeyReusePeriodSeconds";
/// It is shown only with a key.
const DEFAULT_KMS_REUSE: &str = "300";
const MANAGED_SSE: &str = "SqsManagedSseEnabled";
const THROUGHPUT_LIMIT: &str = "FifoThroughputLimit";
const SHOWN_ONLY_WHEN_SET: [&str; 5] = [POLICY, "RedrivePolicy", ALLOW_POLICY, KMS_KEY, KMS_REUSE];

pub fn defaults_for(name: &QueueName) -> QueueSettings {
    let mut settings = QueueSettings::defaults_for(name);
    settings.attributes.retention_seconds = Some(RetentionSeconds::of::<345_600>());
    settings.attributes.max_receive_count = None;
    settings
}

fn unknown(name: &str) -> Fault {
    Code::InvalidAttributeName.because(format!("Unknown Attribute {name}."))
}

/// Values that only REST can set are shown as the nearest that SQS allows.
pub fn show(caller: &Caller<'_>, queue: &Queue) -> Attributes {
    let QueueSettings { attributes, sqs: extra } = &queue.settings;
    let nearest = |value: u32, range: RangeInclusive<u32>| {
        value.clamp(*range.start(), *range.end()).to_string()
    };
    let retention = attributes.retention_seconds.map_or(u32::MAX, RetentionSeconds::get);
    let stored = true_of(&extra.inert, attributes.encrypted);
    let has_kms_key = stored.contains_key(KMS_KEY);
    let mut shown = vec![
        ("QueueArn", caller.arn_of(&queue.name)),
        ("CreatedTimestamp", queue.created_at.timestamp().to_string()),
        ("LastModifiedTimestamp", queue.modified_at.timestamp().to_string()),
        ("ApproximateNumberOfMessages", queue.stats.ready.to_string()),
        ("ApproximateNumberOfMessagesNotVisible", queue.stats.in_flight.to_string()),
        ("ApproximateNumberOfMessagesDelayed", queue.stats.delayed.to_string()),
        ("VisibilityTimeout", attributes.visibility_timeout_seconds.get().to_string()),
        ("DelaySeconds", nearest(attributes.delay_seconds.get(), sqs::DELAY_SECONDS)),
        ("MessageRetentionPeriod", nearest(retention, sqs::RETENTION_SECONDS)),
        ("MaximumMessageSize", extra.max_message_bytes.to_string()),
        ("ReceiveMessageWaitTimeSeconds", extra.receive_wait_seconds.to_string()),
        (MANAGED_SSE, (attributes.encrypted && !has_kms_key).to_string()),
    ];
    if queue.name.is_fifo() {
        let scope = if extra.deduplicate_per_group { "messageGroup" } else { "queue" };
        shown.extend([
            ("FifoQueue", true.to_string()),
            ("ContentBasedDeduplication", attributes.content_based_deduplication.to_string()),
            ("DeduplicationScope", scope.to_owned()),
            (THROUGHPUT_LIMIT, "perQueue".to_owned()),
        ]);
    }
    shown.extend(has_kms_key.then(|| (KMS_REUSE, DEFAULT_KMS_REUSE.to_owned())));
    shown.extend(show_redrive_policy(caller, attributes).map(|policy| ("RedrivePolicy", policy)));
    let allow_policy = extra.redrive_allow_policy.as_ref();
    shown.extend(allow_policy.map(|policy| (ALLOW_POLICY, json!(policy).to_string())));
    // What was stored comes last, and so replaces the defaults above.
    shown.into_iter().map(|(name, value)| (name.to_owned(), value)).chain(stored).collect()
}

fn show_redrive_policy(caller: &Caller<'_>, attributes: &QueueAttributes) -> Option<String> {
    let target = attributes.dead_letter_target_arn.as_ref()?;
    let arn = match target.account() {
        Some(_) => target.as_given().to_owned(),
        None => caller.arn_of(target.queue()),
    };
    let count = attributes.max_receive_count.unwrap_or(MaxReceiveCount::MAX);
    Some(json!({"deadLetterTargetArn": arn, "maxReceiveCount": count}).to_string())
}

pub fn select(caller: &Caller<'_>, queue: &Queue, names: &[String]) -> AwsResult<Attributes> {
    let mut shown = show(caller, queue);
    let is_known = |name: &str| {
        name == "All" || shown.contains_key(name) || SHOWN_ONLY_WHEN_SET.contains(&name)
    };
    if let Some(name) = names.iter().find(|name| !is_known(name)) {
        return Err(unknown(name));
    }
    shown.retain(|name, _| names.iter().any(|wanted| wanted == name || wanted == "All"));
    Ok(shown)
}

pub fn apply(queue: &QueueName, settings: &mut QueueSettings, given: &Attributes) -> AwsResult<()> {
    choose_encryption(settings, given)?;
    for (name, value) in given {
        apply_one(queue, settings, &Given { name, value })?;
    }
    let limits_per_group =
        settings.sqs.inert.get(THROUGHPUT_LIMIT).is_some_and(|limit| limit != "perQueue");
    if limits_per_group && !settings.sqs.deduplicate_per_group {
        let message = format!(
            "{THROUGHPUT_LIMIT} can be perMessageGroupId only if DeduplicationScope is messageGroup"
        );
        return Err(Code::InvalidAttributeValue.because(message));
    }
    let inert = &mut settings.sqs.inert;
    if inert.get(KMS_REUSE).is_some_and(|seconds| seconds == DEFAULT_KMS_REUSE) {
        inert.remove(KMS_REUSE);
    }
    Ok(())
}

/// A queue has one kind at most, so choosing either drops the other, and giving one up leaves the other be.
fn choose_encryption(
    QueueSettings { attributes, sqs }: &mut QueueSettings,
    given: &Attributes,
) -> AwsResult<()> {
    let managed = given
        .get(MANAGED_SSE)
        .map(|value| Given { name: MANAGED_SSE, value }.flag())
        .transpose()?;
    let had_key = attributes.encrypted && sqs.inert.contains_key(KMS_KEY);
    let has_key =
        given.get(KMS_KEY).map_or(had_key && managed != Some(true), |key| !key.is_empty());
    if has_key && managed == Some(true) {
        let message = format!("a queue may have {KMS_KEY} or {MANAGED_SSE}, but not both");
        return Err(Code::InvalidAttributeValue.because(message));
    } else if !has_key {
        sqs.inert.remove(KMS_KEY);
    }
    attributes.encrypted = has_key || managed.unwrap_or(attributes.encrypted && !had_key);
    Ok(())
}

fn apply_one(queue: &QueueName, settings: &mut QueueSettings, given: &Given<'_>) -> AwsResult<()> {
    let QueueSettings { attributes, sqs: extra } = settings;
    let mut store = |value: String| extra.inert.insert(given.name.to_owned(), value);
    match given.name {
        "VisibilityTimeout" => {
            let seconds = given.number(0..=VisibilitySeconds::MAX.get())?;
            attributes.visibility_timeout_seconds = VisibilitySeconds::new(seconds.into())?;
        }
        "DelaySeconds" => {
            attributes.delay_seconds = DelaySeconds::new(given.number(sqs::DELAY_SECONDS)?.into())?
        }
        "MessageRetentionPeriod" => {
            let seconds = given.number(sqs::RETENTION_SECONDS)?;
            attributes.retention_seconds = Some(RetentionSeconds::new(seconds.into())?);
        }
        "MaximumMessageSize" => extra.max_message_bytes = given.number(sqs::MESSAGE_BYTES)?,
        "ReceiveMessageWaitTimeSeconds" => {
            extra.receive_wait_seconds = given.number(sqs::WAIT_SECONDS)?
        }
        "RedrivePolicy" => {
            (attributes.dead_letter_target_arn, attributes.max_receive_count) =
                given.redrive_policy()?.unzip();
            extra.dead_letters_on_receive = attributes.dead_letter_target_arn.is_some();
        }
        ALLOW_POLICY => {
            extra.redrive_allow_policy = given.redrive_allow_policy()?;
            // Terraform waits until it reads back what it gave, nulls and all.
            match extra.redrive_allow_policy {
                Some(_) if given.value.len() > sqs::DOCUMENT_BYTES => {
                    return Err(given.invalid("is too long"));
                }
                Some(_) if given.value.contains("null") => _ = store(given.value.to_owned()),
                _ => _ = extra.inert.remove(ALLOW_POLICY),
            }
        }
        POLICY | KMS_KEY if given.value.is_empty() => _ = extra.inert.remove(given.name),
        POLICY if given.value.trim() == "null" => _ = extra.inert.remove(POLICY),
        POLICY if serde_json::from_str::<Map<String, Value>>(given.value).is_err() => {
            return Err(given.invalid("must be a JSON object"));
        }
        POLICY | KMS_KEY if given.value.len() > sqs::DOCUMENT_BYTES => {
            return Err(given.invalid("is too long"));
        }
        POLICY => match policy::flaw_in(given.value, &SQS) {
            Some(flaw) => return Err(given.invalid(flaw)),
            None => _ = store(given.value.to_owned()),
        },
        KMS_KEY => _ = store(given.value.to_owned()),
        KMS_REUSE => _ = store(given.number(sqs::KMS_REUSE_SECONDS)?.to_string()),
        MANAGED_SSE => {}

        name if !queue.is_fifo() => return Err(unknown(name)),
        "FifoQueue" if given.flag()? => {}
        "FifoQueue" => return Err(given.invalid("cannot be changed")),
        "ContentBasedDeduplication" => attributes.content_based_deduplication = given.flag()?,
        "DeduplicationScope" => {
            extra.deduplicate_per_group =
                given.one_of(["queue", "messageGroup"])? == "messageGroup";
        }
        THROUGHPUT_LIMIT => _ = store(given.one_of(["perQueue", "perMessageGroupId"])?.to_owned()),
        name => return Err(unknown(name)),
    }
    Ok(())
}

struct Given<'a> {
    name: &'a str,
    value: &'a str,
}

impl Given<'_> {
    fn invalid(&self, rule: &str) -> Fault {
        Code::InvalidAttributeValue
            .because(format!("Invalid value for the parameter {}: it {rule}.", self.name))
    }

    fn number(&self, range: RangeInclusive<u32>) -> AwsResult<u32> {
        let number = self.value.trim().parse().ok().filter(|number| range.contains(number));
        number.ok_or_else(|| {
            self.invalid(&format!("must be from {} to {}", range.start(), range.end()))
        })
    }

    fn one_of(&self, choices: [&'static str; 2]) -> AwsResult<&'static str> {
        let choice = choices.into_iter().find(|choice| choice.eq_ignore_ascii_case(self.value));
        choice.ok_or_else(|| self.invalid(&format!("must be {}", choices.join(" or "))))
    }

    fn flag(&self) -> AwsResult<bool> {
        Ok(self.one_of(["true", "false"])? == "true")
    }

    fn redrive_policy(&self) -> AwsResult<Option<(DeadLetterTarget, MaxReceiveCount)>> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase", deny_unknown_fields)]
        struct Policy {
            dead_letter_target_arn: DeadLetterTarget,
            max_receive_count: Number,
        }

        let invalid = |reason: &dyn ToString| {
            Fault::invalid(format!("RedrivePolicy: {}", reason.to_string()))
        };
        let Some(policy) = read_policy::<Policy>(self.value).map_err(|error| invalid(&error))?
        else {
            return Ok(None);
        };
        if policy.dead_letter_target_arn.account().is_none() {
            return Err(invalid(&"deadLetterTargetArn must be an ARN"));
        }
        let count = MaxReceiveCount::new(policy.max_receive_count.0);
        Ok(Some((
            policy.dead_letter_target_arn,
            count.map_err(|error| invalid(&error.at("maxReceiveCount")))?,
        )))
    }

    fn redrive_allow_policy(&self) -> AwsResult<Option<RedriveAllowPolicy>> {
        let invalid = |reason: String| Fault::invalid(format!("RedriveAllowPolicy: {reason}"));
        let policy = read_policy(self.value).map_err(|_| {
            invalid(
                "redrivePermission must be allowAll, denyAll, or byQueue with sourceQueueArns"
                    .into(),
            )
        })?;
        if let Some(RedriveAllowPolicy::ByQueue { source_queue_arns: arns }) = &policy
            && !((1..=sqs::REDRIVE_SOURCES).contains(&arns.len())
                && arns.iter().all(|arn| arn.parse::<QueueArn>().is_ok()))
        {
            return Err(invalid(format!(
                "sourceQueueArns must be 1 to {} ARNs",
                sqs::REDRIVE_SOURCES
            )));
        }
        Ok(policy)
    }
}
