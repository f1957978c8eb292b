//! The settings of queues, topics, subscriptions and rooms as they are stored: JSON with a version of its own.
//!
//! These types are apart from those of the REST API, so that changing one of those cannot change
//! what is stored unnoticed: it stops the conversions here from compiling.

use std::collections::{BTreeMap, BTreeSet};

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use usher_domain::{
    Error, Result,
    limits::{
        AdmitPerMinute, BackoffSeconds, DeduplicationSeconds, DelaySeconds, MaxInFlight,
        MaxReceiveCount, RetentionSeconds, RoomSeconds, VisibilitySeconds, Visitors,
    },
    queues::{
        DeadLetterTarget, DeliveryRate, QueueAttributes, QueueName, QueueSettings,
        RedriveAllowPolicy, RetryBackoff, SqsSettings,
    },
    rooms::{Color, Mode, Origin, RoomSettings},
    tenants::{Description, Label, TenantId},
    topics::{FilterScope, SnsSettings, SubscriptionSettings, TopicAttributes, TopicSettings},
};

use crate::redis::reply::{to_json, unexpected};

/// Settings that give no version have this one.
const VERSION: u32 = 1;

/// Settings that have a stored form.
pub trait Stored: Sized {
    type Form: Serialize + DeserializeOwned;

    fn to_form(&self) -> Self::Form;
    fn from_form(form: Self::Form) -> Self;
}

#[derive(Serialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    settings: T,
}

#[derive(Deserialize)]
struct Version {
    version: Option<u32>,
}

pub fn encode(settings: &impl Stored) -> Result<String> {
    to_json(&Versioned { version: VERSION, settings: settings.to_form() })
}

pub fn decode<T: Stored>(json: &[u8]) -> Result<T> {
    let malformed = |_| unexpected("settings");
    match serde_json::from_slice::<Version>(json).map_err(malformed)?.version {
        None | Some(VERSION) => serde_json::from_slice(json).map(T::from_form).map_err(malformed),
        Some(other) => Err(Error::internal(format!("the stored settings have version {other}"))),
    }
}

/// A field is stored as it is, unless it is among the `#[nested]`, which have forms of their own. One that
/// older settings lack is an `Option`, or ends with `| default`.
macro_rules! stored_forms {
    ($($type:ident as $form:ident {
        $($field:ident: $field_type:ty $(| $default:ident)?,)*
        $(#[nested] { $($nested:ident: $nested_type:ty,)+ })?
    })+) => {$(
        #[derive(Serialize, Deserialize)]
        #[serde(rename_all = "camelCase")]
        pub struct $form {
            $($(#[serde($default)])? $field: $field_type,)*
            $($($nested: <$nested_type as Stored>::Form,)+)?
        }

        impl Stored for $type {
            type Form = $form;

            fn to_form(&self) -> $form {
                $form {
                    $($field: Clone::clone(&self.$field),)*
                    $($($nested: self.$nested.to_form(),)+)?
                }
            }

            fn from_form(form: $form) -> Self {
                Self {
                    $($field: form.$field,)*
                    $($($nested: Stored::from_form(form.$nested),)+)?
                }
            }
        }
    )+};
}

impl<T: Stored> Stored for Option<T> {
    type Form = Option<T::Form>;

    fn to_form(&self) -> Self::Form {
        self.as_ref().map(T::to_form)
    }

    fn from_form(form: Self::Form) -> Self {
        form.map(T::from_form)
    }
}

stored_forms! {
    QueueSettings as StoredQueue {
        #[nested] {
            attributes: QueueAttributes,
            sqs: SqsSettings,
        }
    }
    QueueAttributes as StoredAttributes {
        visibility_timeout_seconds: VisibilitySeconds,
        max_receive_count: Option<MaxReceiveCount>,
        dead_letter_target_arn: Option<DeadLetterTarget>,
        delay_seconds: DelaySeconds,
        retention_seconds: Option<RetentionSeconds>,
        content_based_deduplication: bool,
        max_in_flight_per_group: Option<MaxInFlight>,
        max_stored_bytes: Option<u64>,
        max_deliveries_per_second: Option<DeliveryRate>,
        paused: bool | default,
        deduplication_window_seconds: DeduplicationSeconds | default,
        encrypted: bool | default,
        #[nested] {
            retry_backoff: Option<RetryBackoff>,
        }
    }
    RetryBackoff as StoredBackoff {
        initial_seconds: BackoffSeconds,
        max_seconds: BackoffSeconds,
    }
    SqsSettings as StoredSqs {
        max_message_bytes: u32,
        receive_wait_seconds: u32,
        deduplicate_per_group: bool,
        dead_letters_on_receive: bool,
        redrive_allow_policy: Option<RedriveAllowPolicy>,
        inert: BTreeMap<String, String>,
        tags: BTreeMap<String, String>,
    }
    TopicSettings as StoredTopic {
        #[nested] {
            attributes: TopicAttributes,
            sns: SnsSettings,
        }
    }
    TopicAttributes as StoredTopicAttributes {
        subscribers: BTreeSet<TenantId>,
        retention_seconds: RetentionSeconds,
        content_based_deduplication: bool,
        encrypted: bool,
    }
    SnsSettings as StoredSns {
        max_message_bytes: Option<u32>,
        deduplicate_per_group: bool,
        signature_version: Option<u8>,
        inert: BTreeMap<String, String>,
        tags: BTreeMap<String, String>,
    }
    SubscriptionSettings as StoredSubscription {
        queue: QueueName,
        filter_policy: Option<String>,
        filter_scope: FilterScope,
        raw_delivery: bool,
        dead_letter_queue: Option<QueueName>,
        region: String,
        inert: BTreeMap<String, String>,
    }
    RoomSettings as StoredRoom {
        mode: Mode,
        admit_per_minute: AdmitPerMinute,
        max_active: Option<Visitors>,
        max_waiting: Visitors,
        max_joins_per_address: Option<Visitors>,
        session_seconds: RoomSeconds,
        max_session_seconds: Option<RoomSeconds>,
        claim_seconds: RoomSeconds,
        abandon_seconds: RoomSeconds,
        allowed_origins: Vec<Origin>,
        opens_at: Option<DateTime<Utc>>,
        ticket_in_url: bool,
        title: Option<Label>,
        message: Option<Description>,
        color: Option<Color>,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// It is read with or without its version, written back the same, and refused with a later one.
    fn assert_is_stored_as<T: Stored>(mut stored: Value) {
        let read = |stored: &Value| decode::<T>(stored.to_string().as_bytes());
        let without_version = read(&stored).unwrap();
        stored["version"] = 1.into();
        for settings in [without_version, read(&stored).unwrap()] {
            assert_eq!(serde_json::from_str::<Value>(&encode(&settings).unwrap()).unwrap(), stored);
        }
        stored["version"] = 2.into();
        assert!(read(&stored).is_err_and(|error| error.detail.contains("version 2")));
    }

    #[test]
    fn version_1_of_a_queues_settings() {
        assert_is_stored_as::<QueueSettings>(json!({
            "attributes": {
                "visibilityTimeoutSeconds": 1, "maxReceiveCount": 2, "delaySeconds": 3,
                "deadLetterTargetArn": "arn:aws:sqs:us-east-1:123456789012:failures",
                "retentionSeconds": 4, "contentBasedDeduplication": true, "maxInFlightPerGroup": 5,
                "retryBackoff": {"initialSeconds": 6, "maxSeconds": 7}, "maxStoredBytes": 9,
                "maxDeliveriesPerSecond": 0.5, "paused": true, "deduplicationWindowSeconds": 10,
                "encrypted": true,
            },
            "sqs": {
                "maxMessageBytes": 1024, "receiveWaitSeconds": 8, "deduplicatePerGroup": true,
                "deadLettersOnReceive": true, "inert": {"Policy": "{}"}, "tags": {"team": "주문"},
                "redriveAllowPolicy": {"redrivePermission": "byQueue", "sourceQueueArns": ["a"]},
            },
        }));
    }

    #[test]
    fn version_1_of_a_rooms_settings() {
        assert_is_stored_as::<RoomSettings>(json!({
            "mode": "paused", "admitPerMinute": 1, "maxActive": 2, "maxWaiting": 3,
            "maxJoinsPerAddress": null, "sessionSeconds": 4, "maxSessionSeconds": 5,
            "claimSeconds": 6, "abandonSeconds": 7, "allowedOrigins": ["https://shop.example"],
            "opensAt": "2030-01-02T03:04:05Z", "ticketInUrl": true, "title": "Sale",
            "message": "주문", "color": "#0f766e",
        }));
    }
}
