use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Origin;
use crate::{
    Error, Result,
    limits::{ALLOWED_ORIGINS, AdmitPerMinute, RoomSeconds, Visitors},
    tenants::{Description, Label},
    values::checked_text,
};

const FASTEST_POLL_SECONDS: u32 = 3;
const SLOWEST_POLL_SECONDS: u32 = 20;
const LATE_POLL_SECONDS: u32 = 10;
/// Each this many places further back, polls come a second less often.
const PLACES_PER_POLL_SECOND: u64 = 100;

checked_text!(
    /// The page's accent.
    #[schema(pattern = "^#([0-9a-fA-F]{3}){1,2}$", examples("#0f766e"))]
    Color,
    "must look like #0f766e",
    |text| {
        let is_hex = |digits: &str| digits.bytes().all(|byte| byte.is_ascii_hexdigit());
        matches!(text.len(), 4 | 7) && text.strip_prefix('#').is_some_and(is_hex)
    }
);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", remote = "Self")]
pub enum Mode {
    /// Admits within the limits.
    Queue,
    /// Admits nobody, except through `allow`. Sessions go on.
    Paused,
    /// Lets everyone through, whatever the limits.
    Open,
}

crate::read_in_any_case!(Mode);

/// A field that is left out takes its default.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
#[schema(examples(json!({"maxActive": 500, "allowedOrigins": ["https://shop.example"]})))]
pub struct RoomSettings {
    pub mode: Mode,
    pub admit_per_minute: AdmitPerMinute,
    /// The most visitors on the site at once.
    pub max_active: Option<Visitors>,
    pub max_waiting: Visitors,
    /// New places a minute for one public address (for IPv6, one /64).
    pub max_joins_per_address: Option<Visitors>,
    /// A session ends after this long with no request.
    pub session_seconds: RoomSeconds,
    /// A session ends after this long, however busy.
    pub max_session_seconds: Option<RoomSeconds>,
    /// A turn lapses unless it is claimed within this time.
    pub claim_seconds: RoomSeconds,
    /// A silent visitor keeps their place for this long.
    pub abandon_seconds: RoomSeconds,
    /// Where visitors may be sent. The first is the default.
    #[schema(max_items = 50)]
    pub allowed_origins: Vec<Origin>,
    /// Those who come earlier are shuffled, and those who come later go behind them.
    #[serde(deserialize_with = "crate::optional_time")]
    pub opens_at: Option<DateTime<Utc>>,
    /// Adds a one-time `usher_ticket` to the redirect, for a site on another domain.
    pub ticket_in_url: bool,
    pub title: Option<Label>,
    pub message: Option<Description>,
    pub color: Option<Color>,
}

impl Default for RoomSettings {
    fn default() -> Self {
        Self {
            mode: Mode::Queue,
            admit_per_minute: AdmitPerMinute::of::<600>(),
            max_active: None,
            max_waiting: Visitors::of::<1_000_000>(),
            max_joins_per_address: Some(Visitors::of::<300>()),
            session_seconds: RoomSeconds::of::<300>(),
            max_session_seconds: None,
            claim_seconds: RoomSeconds::of::<90>(),
            abandon_seconds: RoomSeconds::of::<600>(),
            allowed_origins: Vec::new(),
            opens_at: None,
            ticket_in_url: false,
            title: None,
            message: None,
            color: None,
        }
    }
}

impl RoomSettings {
    /// For a room that a join made, which nobody has set up.
    pub fn manual() -> Self {
        Self { admit_per_minute: AdmitPerMinute::MIN, ..Self::default() }
    }

    pub fn check(&self) -> Result<()> {
        if self.allowed_origins.len() > ALLOWED_ORIGINS {
            return Err(Error::invalid(format!(
                "allowedOrigins: may hold at most {ALLOWED_ORIGINS}"
            )));
        }
        Ok(())
    }

    /// Soon enough that a visitor who obeys can neither miss a turn nor lose their place.
    fn slowest_poll_seconds(&self) -> u32 {
        (self.claim_seconds.get() / 2)
            .min(self.abandon_seconds.get() / 3)
            .clamp(1, SLOWEST_POLL_SECONDS)
    }

    /// A visitor who is silent for longer is stepped over.
    pub fn presence_seconds(&self) -> u32 {
        self.slowest_poll_seconds() + LATE_POLL_SECONDS.min(self.claim_seconds.get())
    }

    pub fn poll_seconds(&self, places_ahead: u64, wait_seconds: Option<u64>) -> u32 {
        let seconds = (places_ahead / PLACES_PER_POLL_SECOND)
            .min(wait_seconds.map_or(u64::MAX, |wait| wait / 4));
        seconds.max(FASTEST_POLL_SECONDS.into()).min(self.slowest_poll_seconds().into()) as u32
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_visitor_who_polls_as_told_is_always_present() {
        for (claim, abandon) in
            (1..200).flat_map(|claim| [3, 10, 600].map(|abandon| (claim, abandon)))
        {
            let settings = RoomSettings {
                claim_seconds: RoomSeconds::new(claim).unwrap(),
                abandon_seconds: RoomSeconds::new(abandon).unwrap(),
                ..RoomSettings::default()
            };
            let slowest = settings.poll_seconds(u64::MAX, None);
            assert!(
                slowest < settings.presence_seconds()
                    && i64::from(slowest) <= claim.min(abandon - 1)
            );
        }
        let defaults = RoomSettings::default();
        assert_eq!([0, 1000, 100_000].map(|ahead| defaults.poll_seconds(ahead, None)), [3, 10, 20]);
    }
}
