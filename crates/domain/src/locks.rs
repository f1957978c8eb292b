//! Distributed locks.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{limits::Permits, values::checked_text};

checked_text!(
    /// Exact: `a`, `A` and `a/1` are three locks. Write `/` as `%2F`.
    #[schema(min_length = 1, max_length = 200, examples("nightly-report"))]
    LockName,
    "must be 1 to 200 characters of valid text, with no control characters",
    |text| {
        let is_bad = |c: char| c.is_control() || c == char::REPLACEMENT_CHARACTER;
        (1..=200).contains(&text.chars().count()) && !text.contains(is_bad)
    }
);

checked_text!(
    /// Names one request, so that its repeats count once. Use a new random one, such as a UUID.
    #[schema(min_length = 1, max_length = 128, examples("5f0c6f0e-8f0b-4a0c-9d4e-2b1f6f1c7a11"))]
    RequestId,
    "must be 1 to 128 characters",
    |text| (1..=128).contains(&text.chars().count())
);

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", remote = "Self")]
pub enum LockMode {
    #[default]
    Exclusive,
    Shared,
}

crate::read_in_any_case!(LockMode);

/// How many may hold a lock together. Only those who agree on this ever do.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Capacity(pub u32);

impl Capacity {
    /// More than any semaphore, so that readers and semaphores never mix.
    const SHARED: Self = Self(Permits::MAX.get() + 1);

    pub fn new(mode: LockMode, permits: Option<Permits>) -> Self {
        match (permits, mode) {
            (Some(permits), _) => Self(permits.get()),
            (None, LockMode::Exclusive) => Self(1),
            (None, LockMode::Shared) => Self::SHARED,
        }
    }

    pub fn mode(self) -> LockMode {
        if self.0 == 1 { LockMode::Exclusive } else { LockMode::Shared }
    }

    pub fn permits(self) -> Option<u32> {
        (self.0 != 1 && self != Self::SHARED).then_some(self.0)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Hold {
    /// The secret that renews, releases and re-enters this hold.
    pub lease_token: String,
    /// Higher than that of every earlier grant. Give it to the resource that the lock guards.
    pub fencing_token: u64,
    pub expires_at: DateTime<Utc>,
    pub hold_count: u32,
}

#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Lock {
    pub name: LockName,
    pub holder_count: u64,
    pub waiter_count: u64,
    /// Up to 100, those whose leases end first.
    pub holders: Vec<Holder>,
    /// The first 100, in order.
    pub waiters: Vec<Waiter>,
}

#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Holder {
    pub mode: LockMode,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub permits: Option<u32>,
    pub fencing_token: u64,
    pub hold_count: u32,
    pub acquired_at: DateTime<Utc>,
    pub expires_at: DateTime<Utc>,
}

#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Waiter {
    pub mode: LockMode,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub permits: Option<u32>,
    pub waiting_since: DateTime<Utc>,
}
