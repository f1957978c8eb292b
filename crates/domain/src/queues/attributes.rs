//! The settings of a queue that the REST API shows and changes.

use serde::{Deserialize, Serialize, Serializer};
use utoipa::ToSchema;

use super::{DeadLetterTarget, QueueName};
use crate::{
    Error, Result,
    limits::{
        BackoffSeconds, DELIVERIES_PER_SECOND, DeduplicationSeconds, DelaySeconds, MaxInFlight,
        MaxReceiveCount, RetentionSeconds, VisibilitySeconds,
    },
    nullable,
};

const DEFAULT_RECEIVES: MaxReceiveCount = MaxReceiveCount::of::<3>();

impl Default for DeduplicationSeconds {
    fn default() -> Self {
        Self::of::<300>()
    }
}

/// Deliveries a second, over all consumers. It may be a fraction.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize, ToSchema)]
#[serde(try_from = "f64")]
#[schema(minimum = 0.00001, maximum = 1_000_000)]
pub struct DeliveryRate(f64);

impl TryFrom<f64> for DeliveryRate {
    type Error = String;

    fn try_from(rate: f64) -> Result<Self, String> {
        let (least, most) = DELIVERIES_PER_SECOND.into_inner();
        DELIVERIES_PER_SECOND.contains(&rate).then_some(Self(rate)).ok_or_else(|| {
            format!("must be from {least} to {most}, or null; `paused` stops deliveries")
        })
    }
}

/// A whole number comes back as it was typed, with no point.
impl Serialize for DeliveryRate {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        match self.0.fract() {
            0.0 => output.serialize_u64(self.0 as u64),
            _ => output.serialize_f64(self.0),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct QueueAttributes {
    pub visibility_timeout_seconds: VisibilitySeconds,
    /// `null` is unlimited.
    pub max_receive_count: Option<MaxReceiveCount>,
    /// With `null`, dead letters stay with this queue.
    pub dead_letter_target_arn: Option<DeadLetterTarget>,
    pub delay_seconds: DelaySeconds,
    /// `null` keeps messages until they are deleted.
    pub retention_seconds: Option<RetentionSeconds>,
    /// A message with no `deduplicationId` gets the SHA-256 of its body as one.
    pub content_based_deduplication: bool,
    pub max_in_flight_per_group: Option<MaxInFlight>,
    pub retry_backoff: Option<RetryBackoff>,
    /// Past this many `stats.storedBytes`, sends are refused. With `null`, only the tenant's limit applies.
    pub max_stored_bytes: Option<u64>,
    pub max_deliveries_per_second: Option<DeliveryRate>,
    /// A paused queue takes sends, and delivers nothing.
    pub paused: bool,
    pub deduplication_window_seconds: DeduplicationSeconds,
    /// Whether the messages that come from now on are stored encrypted.
    pub encrypted: bool,
}

/// After a `fail` or a visibility timeout, a message waits `initialSeconds`, doubled for each earlier
/// delivery, up to `maxSeconds`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RetryBackoff {
    pub initial_seconds: BackoffSeconds,
    pub max_seconds: BackoffSeconds,
}

/// Attributes that are left out keep their values, or take their defaults on a new queue.
#[derive(Debug, Clone, Default, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schema(examples(json!({"visibilityTimeoutSeconds": 60, "maxReceiveCount": 5})))]
pub struct AttributeChanges {
    /// 30 by default.
    pub visibility_timeout_seconds: Option<VisibilitySeconds>,
    /// 3 by default, but unlimited (`null`) on a FIFO queue with no dead-letter target.
    #[serde(default, deserialize_with = "nullable")]
    #[schema(value_type = Option<MaxReceiveCount>)]
    pub max_receive_count: Option<Option<MaxReceiveCount>>,
    #[serde(default, deserialize_with = "nullable")]
    #[schema(value_type = Option<DeadLetterTarget>)]
    pub dead_letter_target_arn: Option<Option<DeadLetterTarget>>,
    pub delay_seconds: Option<DelaySeconds>,
    #[serde(default, deserialize_with = "nullable")]
    #[schema(value_type = Option<RetentionSeconds>)]
    pub retention_seconds: Option<Option<RetentionSeconds>>,
    pub content_based_deduplication: Option<bool>,
    #[serde(default, deserialize_with = "nullable")]
    #[schema(value_type = Option<MaxInFlight>)]
    pub max_in_flight_per_group: Option<Option<MaxInFlight>>,
    #[serde(default, deserialize_with = "nullable")]
    #[schema(value_type = Option<RetryBackoff>)]
    pub retry_backoff: Option<Option<RetryBackoff>>,
    #[serde(default, deserialize_with = "nullable")]
    #[schema(value_type = Option<u64>)]
    pub max_stored_bytes: Option<Option<u64>>,
    #[serde(default, deserialize_with = "nullable")]
    #[schema(value_type = Option<DeliveryRate>)]
    pub max_deliveries_per_second: Option<Option<DeliveryRate>>,
    pub paused: Option<bool>,
    /// 300 by default. A change applies to the ids that are sent from then on.
    pub deduplication_window_seconds: Option<DeduplicationSeconds>,
    pub encrypted: Option<bool>,
}

impl QueueAttributes {
    pub fn defaults_for(name: &QueueName) -> Self {
        Self {
            visibility_timeout_seconds: VisibilitySeconds::of::<30>(),
            // Setting a message aside unasked would let its successors overtake it.
            max_receive_count: (!name.is_fifo()).then_some(DEFAULT_RECEIVES),
            dead_letter_target_arn: None,
            delay_seconds: DelaySeconds::MIN,
            retention_seconds: None,
            content_based_deduplication: false,
            max_in_flight_per_group: None,
            retry_backoff: None,
            max_stored_bytes: None,
            max_deliveries_per_second: None,
            paused: false,
            deduplication_window_seconds: DeduplicationSeconds::default(),
            encrypted: false,
        }
    }

    pub fn apply(&mut self, name: &QueueName, changes: &AttributeChanges) -> Result<()> {
        fn set<T: Clone>(field: &mut T, change: &Option<T>) {
            if let Some(value) = change {
                field.clone_from(value);
            }
        }

        if let Some(Some(backoff)) = changes.retry_backoff
            && backoff.initial_seconds > backoff.max_seconds
        {
            return Err(Error::invalid(
                "attributes.retryBackoff: initialSeconds must not be above maxSeconds",
            ));
        }
        // Gaining or losing a target brings the default count that goes with it.
        match (&self.dead_letter_target_arn, &changes.dead_letter_target_arn) {
            (None, Some(Some(_))) => _ = self.max_receive_count.get_or_insert(DEFAULT_RECEIVES),
            (Some(_), Some(None)) if name.is_fifo() => self.max_receive_count = None,
            _ => {}
        }
        set(&mut self.visibility_timeout_seconds, &changes.visibility_timeout_seconds);
        set(&mut self.max_receive_count, &changes.max_receive_count);
        set(&mut self.dead_letter_target_arn, &changes.dead_letter_target_arn);
        set(&mut self.delay_seconds, &changes.delay_seconds);
        set(&mut self.retention_seconds, &changes.retention_seconds);
        set(&mut self.content_based_deduplication, &changes.content_based_deduplication);
        set(&mut self.max_in_flight_per_group, &changes.max_in_flight_per_group);
        set(&mut self.retry_backoff, &changes.retry_backoff);
        set(&mut self.max_stored_bytes, &changes.max_stored_bytes);
        set(&mut self.max_deliveries_per_second, &changes.max_deliveries_per_second);
        set(&mut self.encrypted, &changes.encrypted);
        set(&mut self.paused, &changes.paused);
        set(&mut self.deduplication_window_seconds, &changes.deduplication_window_seconds);
        Ok(())
    }
}
