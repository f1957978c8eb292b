//! Waiting rooms and their visitors.

mod destination;
mod estimate;
mod origin;
mod settings;

use chrono::{DateTime, Utc};
use serde::Serialize;
use utoipa::ToSchema;

pub use self::{
    destination::{Destination, path_reference},
    estimate::{Seats, Turnover},
    origin::Origin,
    settings::{Color, Mode, RoomSettings},
};
use crate::values::checked_text;

checked_text!(
    /// Case-sensitive. It is part of a cookie's name.
    #[schema(pattern = "^[A-Za-z0-9_-]{1,64}$", examples("default"))]
    RoomName,
    "must be 1 to 64 characters from A-Z, a-z, 0-9, '-' and '_'",
    |text| {
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'-' || byte == b'_';
        (1..=64).contains(&text.len()) && text.bytes().all(allowed)
    }
);

impl Default for RoomName {
    fn default() -> Self {
        Self("default".into())
    }
}

checked_text!(
    /// Any short text that names one visitor.
    #[schema(min_length = 1, max_length = 128, examples("100"))]
    UserId,
    "must be 1 to 128 characters, with no control characters",
    |text| (1..=128).contains(&text.chars().count()) && !text.contains(char::is_control)
);

#[derive(Debug, Clone, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Room {
    pub name: RoomName,
    #[serde(flatten)]
    pub settings: RoomSettings,
    pub stats: RoomStats,
    pub created_at: DateTime<Utc>,
}

#[derive(Debug, Clone, Copy, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct RoomStats {
    pub waiting: u64,
    /// Those of `waiting` who were heard from lately, and so can be given a turn.
    pub present: u64,
    /// Sessions, and turns that are yet to be claimed.
    pub active: u64,
    pub admitted_last_minute: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum VisitorState {
    /// Neither waiting nor admitted.
    Unknown,
    /// Waiting for the room to open, with no place yet.
    Early,
    Waiting,
    Admitted,
}

/// Where one visitor stands.
#[derive(Debug, Clone, Copy, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Standing {
    /// From 1 while waiting, 0 until the room opens, and otherwise -1. It rises only when someone ahead misses a turn
    /// unawares, and so has their place back.
    pub rank: i64,
    pub state: VisitorState,
    /// `null` when nothing is known about how fast the line moves.
    pub estimated_wait_seconds: Option<u64>,
    /// Ask again this soon, or risk being stepped over.
    pub poll_after_seconds: u32,
}

impl Standing {
    pub const UNKNOWN: Self = Self {
        rank: -1,
        state: VisitorState::Unknown,
        estimated_wait_seconds: None,
        poll_after_seconds: 0,
    };
}
