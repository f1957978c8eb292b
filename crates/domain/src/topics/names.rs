use std::{fmt, str::FromStr};

use serde::Deserialize;

use crate::{
    Error, Result,
    queues::{QueueName, is_name, split_arn},
    tenants::TenantId,
    values::checked_text,
};

/// For the ARN of a topic that was named without one.
pub const DEFAULT_REGION: &str = "us-east-1";
const TOPIC_PREFIX: &str = "topic:";

checked_text!(
    /// Case-sensitive. A name that ends in `.fifo` makes a FIFO topic.
    #[schema(pattern = r"^[A-Za-z0-9_-]+(\.fifo)?$", max_length = 256, examples("order-events"))]
    TopicName,
    "must be 1 to 256 characters from A-Z, a-z, 0-9, '-' and '_', and may end in '.fifo'",
    |text| text.len() <= 256 && is_name(text)
);

impl TopicName {
    pub fn is_fifo(&self) -> bool {
        self.as_str().ends_with(".fifo")
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TopicArn {
    pub region: String,
    pub account: TenantId,
    pub topic: TopicName,
}

impl FromStr for TopicArn {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (region, account, topic) = split_arn(text, "sns", "topic")?;
        Ok(Self { region, account, topic })
    }
}

impl fmt::Display for TopicArn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "arn:aws:sns:{}:{}:{}", self.region, self.account, self.topic)
    }
}

/// A topic's name, `<tenantId>:<name>`, or its ARN.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct TopicAddress {
    pub owner: Option<TenantId>,
    pub region: Option<String>,
    pub name: TopicName,
}

impl TryFrom<String> for TopicAddress {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        Ok(match text.split_once(':') {
            None => Self { owner: None, region: None, name: text.parse()? },
            Some(("arn", _)) => {
                let TopicArn { region, account, topic } = text.parse()?;
                Self { owner: Some(account), region: Some(region), name: topic }
            }
            Some((owner, name)) => Self {
                owner: Some(owner.parse().map_err(|error: Error| error.at("its tenant"))?),
                region: None,
                name: name.parse()?,
            },
        })
    }
}

/// One of a tenant's own queues or topics, as somewhere to send to.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Destination {
    Queue(QueueName),
    Topic(TopicName),
}

/// No queue's name has a colon, so the two cannot be confused.
impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Queue(name) => name.fmt(f),
            Self::Topic(name) => write!(f, "{TOPIC_PREFIX}{name}"),
        }
    }
}

impl FromStr for Destination {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.strip_prefix(TOPIC_PREFIX) {
            Some(name) => name.parse().map(Self::Topic),
            None => text.parse().map(Self::Queue),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_topic_is_addressed_in_three_ways() {
        let read = |text: &str| {
            let TopicAddress { owner, region, name } = text.to_owned().try_into().ok()?;
            Some(format!("{owner:?} {region:?} {name}").replace(['"', '(', ')'], ""))
        };
        assert_eq!(read("arn").unwrap(), "None None arn");
        assert_eq!(read("123456789012:a.fifo").unwrap(), "SomeTenantId123456789012 None a.fifo");
        assert_eq!(
            read("arn:aws:sns:eu-west-1:123456789012:a").unwrap(),
            "SomeTenantId123456789012 Someeu-west-1 a"
        );
        for bad in ["", "team:a", "123456789012:", "arn:aws:sqs:eu-west-1:123456789012:a", "a.b"] {
            assert_eq!(read(bad), None, "{bad}");
        }
    }
}
