use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use utoipa::{
    PartialSchema, ToSchema,
    openapi::{ObjectBuilder, RefOr, Schema, Type},
};

use crate::{Error, Result, tenants::TenantId, values::checked_text};

const FIFO_SUFFIX: &str = ".fifo";

checked_text!(
    /// Case-sensitive. A name that ends in `.fifo` makes a FIFO queue.
    #[schema(pattern = r"^[A-Za-z0-9_-]+(\.fifo)?$", max_length = 80, examples("order-processing"))]
    QueueName,
    "must be 1 to 80 characters from A-Z, a-z, 0-9, '-' and '_', and may end in '.fifo'",
    |text| text.len() <= 80 && is_name(text)
);

/// Of a queue or a topic, whatever its length.
pub(crate) fn is_name(text: &str) -> bool {
    let stem = text.strip_suffix(FIFO_SUFFIX).unwrap_or(text);
    !stem.is_empty() && is_word(stem)
}

fn is_word(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}

/// The region, account and name in the ARN of a queue or a topic.
pub(crate) fn split_arn<Name: FromStr<Err = Error>>(
    text: &str,
    service: &str,
    noun: &str,
) -> Result<(String, TenantId, Name)> {
    let is_label = |part: &str| part.len() <= 64 && is_word(part);
    match text.splitn(6, ':').collect::<Vec<_>>()[..] {
        ["arn", partition, given, region, account, name]
            if given == service && is_label(partition) && is_label(region) =>
        {
            Ok((
                region.to_owned(),
                account.parse().map_err(|error: Error| error.at("its account"))?,
                name.parse().map_err(|error: Error| error.at(format_args!("its {noun} name")))?,
            ))
        }
        _ => Err(Error::invalid(format!(
            "must look like arn:aws:{service}:<region>:<tenantId>:<{noun}Name>"
        ))),
    }
}

impl QueueName {
    pub fn is_fifo(&self) -> bool {
        self.as_str().ends_with(FIFO_SUFFIX)
    }
}

fn is_token(text: &str) -> bool {
    (1..=128).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_graphic())
}

checked_text!(
    /// On a FIFO queue, a group's messages keep their order. On others, groups take turns.
    #[schema(pattern = "^[!-~]{1,128}$", examples("customer-42"))]
    GroupId,
    "must be 1 to 128 ASCII letters, digits or punctuation marks, with no spaces",
    is_token
);

checked_text!(
    /// A repeat with the same id within five minutes is acknowledged, but has no effect.
    #[schema(pattern = "^[!-~]{1,128}$", examples("order-1001"))]
    DeduplicationId,
    "must be 1 to 128 ASCII letters, digits or punctuation marks, with no spaces",
    is_token
);

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct QueueArn {
    pub region: String,
    pub account: TenantId,
    pub queue: QueueName,
}

impl FromStr for QueueArn {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (region, account, queue) = split_arn(text, "sqs", "queue")?;
        Ok(Self { region, account, queue })
    }
}

impl fmt::Display for QueueArn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "arn:aws:sqs:{}:{}:{}", self.region, self.account, self.queue)
    }
}

/// A queue's name or ARN, which reads back as it was given.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct DeadLetterTarget {
    given: String,
    account: Option<TenantId>,
    queue: QueueName,
}

impl DeadLetterTarget {
    pub fn queue(&self) -> &QueueName {
        &self.queue
    }

    /// The tenant that an ARN names. It is only ever compared with the caller, never followed.
    pub fn account(&self) -> Option<&TenantId> {
        self.account.as_ref()
    }

    pub fn as_given(&self) -> &str {
        &self.given
    }
}

/// A name and an ARN in any region are the same target.
impl PartialEq for DeadLetterTarget {
    fn eq(&self, other: &Self) -> bool {
        self.queue == other.queue
    }
}

impl TryFrom<String> for DeadLetterTarget {
    type Error = Error;

    fn try_from(given: String) -> Result<Self> {
        if given.contains(':') {
            let arn: QueueArn = given.parse()?;
            Ok(Self { account: Some(arn.account), queue: arn.queue, given })
        } else {
            Ok(Self { account: None, queue: given.parse()?, given })
        }
    }
}

impl From<DeadLetterTarget> for String {
    fn from(target: DeadLetterTarget) -> Self {
        target.given
    }
}

impl ToSchema for DeadLetterTarget {}

impl PartialSchema for DeadLetterTarget {
    fn schema() -> RefOr<Schema> {
        ObjectBuilder::new()
            .schema_type(Type::String)
            .description(Some("The name or ARN of another of the tenant's queues."))
            .examples(["order-failures"])
            .into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn queue_names_follow_the_sqs_rules() {
        for good in ["a", "Orders_2-b", "a.fifo", &"x".repeat(80), &("x".repeat(75) + ".fifo")] {
            assert!(good.parse::<QueueName>().is_ok(), "{good}");
        }
        for bad in ["", ".fifo", "a.b", "a b", "a:b", "{a}", "주문", &("x".repeat(76) + ".fifo")]
        {
            assert!(bad.parse::<QueueName>().is_err(), "{bad}");
        }
    }

    #[test]
    fn a_target_is_the_same_by_name_and_by_arn() {
        let target = |text: &str| DeadLetterTarget::try_from(text.to_owned());
        assert_eq!(
            target("dead").unwrap(),
            target("arn:aws:sqs:eu-west-1:123456789012:dead").unwrap()
        );
        assert!(target("arn:aws:sns:eu-west-1:123456789012:dead").is_err());
        assert!(target("arn:aws:sqs:eu-west-1:12:dead").is_err());
    }
}
