//! Everything that is stored about a topic, apart from its messages and subscriptions.

use std::collections::{BTreeMap, BTreeSet};

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::TopicName;
use crate::{
    AtMost,
    limits::{RetentionSeconds, SUBSCRIBERS_PER_TOPIC},
    tenants::TenantId,
};

#[derive(Debug, Clone)]
pub struct Topic {
    pub name: TopicName,
    pub settings: TopicSettings,
    pub created_at: DateTime<Utc>,
    pub modified_at: DateTime<Utc>,
    pub stats: TopicStats,
    pub totals: TopicTotals,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct TopicStats {
    pub subscriptions: u64,
    /// Messages that some subscription has not had yet.
    pub pending: u64,
    /// Of the oldest of those; 0 when there is none.
    pub oldest_age_seconds: u64,
    /// What the topic counts toward its tenant's `maxStoredBytes`.
    pub stored_bytes: u64,
    /// The part of that which is in the spill store, and not in memory.
    pub spilled_bytes: u64,
}

/// Messages since the topic was made.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct TopicTotals {
    pub published: u64,
    /// Dropped by retention before every subscription had had them.
    pub expired: u64,
    /// Deliveries that were passed over because the stored bytes were damaged.
    pub damaged: u64,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct TopicSettings {
    pub attributes: TopicAttributes,
    pub sns: SnsSettings,
}

#[derive(Debug, Clone, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct TopicAttributes {
    /// The other tenants that may subscribe.
    pub subscribers: BTreeSet<TenantId>,
    /// How long a message waits for a subscription that cannot take it.
    pub retention_seconds: RetentionSeconds,
    /// A message with no `deduplicationId` gets the SHA-256 of its body as one.
    pub content_based_deduplication: bool,
    /// Whether the messages that come from now on are stored encrypted, here and in every queue that gets them.
    pub encrypted: bool,
}

impl Default for TopicAttributes {
    fn default() -> Self {
        Self {
            subscribers: BTreeSet::new(),
            retention_seconds: RetentionSeconds::of::<1_209_600>(),
            content_based_deduplication: false,
            encrypted: false,
        }
    }
}

/// Attributes that are left out keep their values, or take their defaults on a new topic.
#[derive(Debug, Clone, Default, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schema(examples(json!({"subscribers": ["123456789012"]})))]
pub struct TopicAttributeChanges {
    /// The whole list. Leaving a tenant out ends its subscriptions.
    #[schema(value_type = Option<Vec<TenantId>>, max_items = 100)]
    pub subscribers: Option<AtMost<TenantId, SUBSCRIBERS_PER_TOPIC>>,
    /// Fourteen days by default.
    pub retention_seconds: Option<RetentionSeconds>,
    pub content_based_deduplication: Option<bool>,
    pub encrypted: Option<bool>,
}

impl TopicAttributes {
    pub fn apply(&mut self, changes: &TopicAttributeChanges) {
        if let Some(AtMost(subscribers)) = &changes.subscribers {
            self.subscribers = subscribers.iter().cloned().collect();
        }
        self.retention_seconds = changes.retention_seconds.unwrap_or(self.retention_seconds);
        self.content_based_deduplication =
            changes.content_based_deduplication.unwrap_or(self.content_based_deduplication);
        self.encrypted = changes.encrypted.unwrap_or(self.encrypted);
    }
}

/// The settings that only the SNS API shows and changes.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct SnsSettings {
    /// Without one, each API has its own limit.
    pub max_message_bytes: Option<u32>,
    pub deduplicate_per_group: bool,
    /// The envelope's `SignatureVersion`, if one was set.
    pub signature_version: Option<u8>,
    /// Attributes that are stored as they were given, such as `Policy`, by their SNS names.
    pub inert: BTreeMap<String, String>,
    pub tags: BTreeMap<String, String>,
}
