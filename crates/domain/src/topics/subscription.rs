use std::{collections::BTreeMap, str::FromStr};

use serde::Serialize;
use utoipa::ToSchema;
use uuid::Uuid;

use super::{Filter, FilterScope, TopicName};
use crate::{queues::QueueName, tenants::TenantId};

#[derive(Debug, Clone)]
pub struct Subscription {
    pub id: Uuid,
    pub topic: TopicName,
    pub topic_owner: TenantId,
    /// What was published before that is still being delivered.
    pub is_topic_deleted: bool,
    pub subscriber: TenantId,
    pub lag: Lag,
    /// These two are `None` for a topic's owner, unless the queue is one that it may see.
    pub settings: Option<SubscriptionSettings>,
    pub obstacle: Option<Obstacle>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct SubscriptionSettings {
    pub queue: QueueName,
    /// JSON text, which `Filter::parse` takes.
    pub filter_policy: Option<String>,
    pub filter_scope: FilterScope,
    /// If not, each message is wrapped in SNS's envelope.
    pub raw_delivery: bool,
    /// Takes the messages while the queue is missing, and any that it would refuse from a sender.
    pub dead_letter_queue: Option<QueueName>,
    /// Of the topic's ARN in the envelope.
    pub region: String,
    /// SNS's attributes as they were given, to be read back.
    pub inert: BTreeMap<String, String>,
}

impl SubscriptionSettings {
    pub fn new(queue: QueueName, region: String) -> Self {
        Self {
            queue,
            filter_policy: None,
            filter_scope: FilterScope::default(),
            raw_delivery: true,
            dead_letter_queue: None,
            region,
            inert: BTreeMap::new(),
        }
    }

    pub fn filter(&self) -> crate::Result<Option<Filter>> {
        self.filter_policy
            .as_ref()
            .map(|policy| Filter::parse(policy, self.filter_scope))
            .transpose()
    }

    /// An empty text, or an empty object, is no policy.
    pub fn set_filter_policy(&mut self, policy: Option<&str>) {
        let is_empty = |text: &&str| {
            let inside = text.trim().strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
            inside.unwrap_or(text).trim().is_empty()
        };
        self.filter_policy = policy.filter(|text| !is_empty(text)).map(str::to_owned);
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Lag {
    /// Messages that it has not had yet, before its filter is applied.
    pub pending: u64,
    /// Of the oldest of those; 0 when there is none.
    pub oldest_age_seconds: u64,
    /// Messages that the topic's retention dropped before it had had them.
    pub expired: u64,
}

/// Why a subscription's last delivery could not be made.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum Obstacle {
    QueueMissing,
    /// The queue, its tenant or the store has no room.
    QueueFull,
    /// One of the two tenants is inactive, or the store or the spill store cannot be read.
    Unavailable,
}

impl Obstacle {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::QueueMissing => "queueMissing",
            Self::QueueFull => "queueFull",
            Self::Unavailable => "unavailable",
        }
    }
}

impl FromStr for Obstacle {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let all = [Self::QueueMissing, Self::QueueFull, Self::Unavailable];
        all.into_iter().find(|obstacle| obstacle.as_str() == text).ok_or(())
    }
}
