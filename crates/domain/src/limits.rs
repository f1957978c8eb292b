//! Every limit that a caller can meet, in one table.

use crate::values::bounded;

pub const KIB: usize = 1024;
pub const MIB: usize = 1024 * KIB;

/// A body plus its attributes' names, types and values.
pub const MESSAGE_BYTES: usize = MIB;
/// All the messages of one send, or of one receive's reply.
pub const BATCH_BYTES: usize = 4 * MIB;
pub const BATCH_ITEMS: usize = 100;
pub const MESSAGE_ATTRIBUTES: usize = 10;
pub const ATTRIBUTE_NAME_CHARS: usize = 256;
pub const NUMBER_DIGITS: usize = 38;
/// A text to search for.
pub const SEARCH_BYTES: usize = 256;
/// Why a delivery failed.
pub const REASON_BYTES: usize = 4 * KIB;
pub const ALLOWED_ORIGINS: usize = 50;
/// In base64 it must fit a URL, which the HTTP server limits to 64 KiB.
pub const REDIRECT_URL_BYTES: usize = 40 * KIB;
pub const KEYS_PER_TENANT: usize = 2000;
/// In each of a key's lists of queues and topics.
pub const GLOBS_PER_KEY: usize = 100;
/// The other tenants that one topic invites.
pub const SUBSCRIBERS_PER_TOPIC: usize = 100;
pub const SUBSCRIPTIONS_PER_TOPIC: usize = 2000;
/// Of its queues, to anyone's topics.
pub const SUBSCRIPTIONS_PER_TENANT: usize = 10_000;

/// From about one a day.
pub const DELIVERIES_PER_SECOND: std::ops::RangeInclusive<f64> = 0.00001..=1_000_000.0;

/// A request body that carries no message.
pub const REQUEST_BYTES: usize = 256 * KIB;

/// The size of a request that carries `payload` bytes of messages: JSON can spell a byte with six.
pub const fn request_bytes_for(payload: usize) -> usize {
    6 * payload + REQUEST_BYTES
}

bounded! {
    /// Seconds that a received message stays hidden from other consumers.
    VisibilitySeconds: 0..=43_200;
    /// Seconds before a message can be received, up to a year.
    DelaySeconds: 0..=31_622_400;
    /// Seconds that a message is kept once it is due, up to ten years.
    RetentionSeconds: 1..=316_224_000;
    /// Seconds that a message is held back after a delivery fails.
    BackoffSeconds: 1..=31_622_400;
    /// Seconds for which a deduplication id is remembered, up to a week.
    DeduplicationSeconds: 1..=604_800;
    /// Deliveries after which a message becomes a dead letter.
    MaxReceiveCount: 1..=1000;
    /// Messages of one group that may be in flight at once.
    MaxInFlight: 1..=1_000_000;
    /// Messages in one reply.
    MaxMessages: 1..=100;
    /// Seconds that a call may wait.
    WaitSeconds: 0..=60;
    /// Visitors let in each minute, a sixth of them in any ten seconds. 0 admits only through `allow`.
    AdmitPerMinute: 0..=6_000_000;
    /// A number of visitors.
    Visitors: 1..=10_000_000;
    /// Visitors to let in at once.
    AllowCount: 0..=100_000;
    /// Seconds, up to a week.
    RoomSeconds: 1..=604_800;
    /// Seconds that a lock is held unless it is renewed, up to a day.
    LeaseSeconds: 1..=86_400;
    /// Holders that a semaphore admits at once.
    Permits: 1..=100_000;
    /// How many of something a tenant may have.
    Allowance: 0..=100_000_000;
    /// Requests a second.
    RequestRate: 1..=100_000_000;
    /// Items in one page of a list.
    PageLimit: 1..=1000;
    /// Items to skip at the start of a list.
    PageOffset: 0..=1_000_000_000;
}

/// Calls through the SQS API have SQS's own, mostly narrower, limits.
pub mod sqs {
    use std::ops::RangeInclusive;

    pub const BATCH_ITEMS: usize = 10;
    pub const BATCH_BYTES: usize = super::MIB;
    pub const DELAY_SECONDS: RangeInclusive<u32> = 0..=900;
    pub const WAIT_SECONDS: RangeInclusive<u32> = 0..=20;
    pub const RETENTION_SECONDS: RangeInclusive<u32> = 60..=1_209_600;
    pub const MESSAGE_BYTES: RangeInclusive<u32> = 1024..=1_048_576;
    pub const KMS_REUSE_SECONDS: RangeInclusive<u32> = 60..=86_400;
    pub const LIST_RESULTS: RangeInclusive<u32> = 1..=1000;
    pub const MOVE_RATE: RangeInclusive<u32> = 1..=500;
    pub const MOVE_TASKS_LISTED: RangeInclusive<u32> = 1..=10;
    pub const IN_FLIGHT: u32 = 120_000;
    pub const REDRIVE_SOURCES: usize = 10;
    pub const TAGS: usize = 200;
    pub const TAG_KEY_CHARS: usize = 128;
    pub const TAG_VALUE_CHARS: usize = 256;
    /// A policy, a KMS key id or a trace header.
    pub const DOCUMENT_BYTES: usize = 20 * super::KIB;
}

/// The same for the SNS API. Those of filter policies apply through REST too.
pub mod sns {
    use std::ops::RangeInclusive;

    use super::KIB;

    /// Of a message, and of a batch, unless the topic has a `MaximumMessageSize`.
    pub const DEFAULT_MESSAGE_BYTES: usize = 256 * KIB;
    pub const MESSAGE_BYTES: RangeInclusive<u32> = 1024..=1_048_576;
    pub const MESSAGE_ATTRIBUTES: usize = 100;
    pub const SUBJECT_CHARS: usize = 100;
    pub const DISPLAY_NAME_CHARS: usize = 100;
    pub const TAGS: usize = 50;
    pub const LIST_RESULTS: usize = 100;
    /// A policy, or any other attribute that is only read back.
    pub const DOCUMENT_BYTES: usize = 30 * KIB;
    pub const FILTER_BYTES: usize = 256 * KIB;
    /// At the top of a policy, and of each branch of an `$or`.
    pub const FILTER_KEYS: usize = 5;
    pub const FILTER_COMPLEXITY: usize = 150;
    /// Usher's own, which only a policy with `$or`s many levels deep can reach.
    pub const FILTER_CONDITIONS: usize = 2000;
    pub const STARS_PER_WILDCARD: usize = 3;
    pub const WILDCARD_POINTS: usize = 100;
}
