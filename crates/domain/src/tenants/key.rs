use std::{collections::BTreeSet, fmt};

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Label, NameGlob, Reach};
use crate::{
    AtMost, Error, Result,
    limits::GLOBS_PER_KEY,
    values::{checked_text, optional_time},
};

checked_text!(
    /// The public part of a key; also its SQS access key id.
    #[schema(pattern = "^[A-Z0-9]{20}$", examples("USHR7Q2M4XK9B3TD6WFA"))]
    KeyId,
    "must be 20 capital letters or digits",
    |text| text.len() == 20 && text.bytes().all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9'))
);

/// What a key may do. No scope implies another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", remote = "Self")]
pub enum Scope {
    Send,
    Receive,
    Manage,
    Rooms,
    Locks,
    Read,
    Keys,
}

crate::read_in_any_case!(Scope);

impl Scope {
    /// A key has `Keys` only if that is asked for by name.
    pub const USUAL: [Self; 6] =
        [Self::Send, Self::Receive, Self::Manage, Self::Rooms, Self::Locks, Self::Read];
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// All that a key may do, and until when.
#[derive(Debug, Clone, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Rights {
    pub scopes: BTreeSet<Scope>,
    /// `null` is all of the tenant's.
    #[schema(value_type = Option<Vec<NameGlob>>, required)]
    pub queues: Reach,
    /// `null` is all of the tenant's.
    #[schema(value_type = Option<Vec<NameGlob>>, required)]
    pub topics: Reach,
    pub expires_at: Option<DateTime<Utc>>,
}

impl Rights {
    pub fn has_expired(&self) -> bool {
        self.expires_at.is_some_and(|time| time <= Utc::now())
    }

    /// The first field in which the other's go beyond these.
    pub fn exceeded_by(&self, other: &Self) -> Option<&'static str> {
        let outlasts =
            self.expires_at.is_some_and(|end| other.expires_at.is_none_or(|time| time > end));
        [
            ("scopes", !self.scopes.is_superset(&other.scopes)),
            ("queues", !self.queues.includes_all_of(&other.queues)),
            ("topics", !self.topics.includes_all_of(&other.topics)),
            ("expiresAt", outlasts),
        ]
        .into_iter()
        .find_map(|(field, exceeds)| exceeds.then_some(field))
    }
}

#[derive(Debug, Clone, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Key {
    pub key_id: KeyId,
    pub name: Option<Label>,
    #[serde(flatten)]
    #[schema(inline)]
    pub rights: Rights,
    pub created_at: DateTime<Utc>,
}

type Globs = AtMost<NameGlob, GLOBS_PER_KEY>;

#[derive(Debug, Default, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schema(examples(json!({"name": "checkout", "scopes": ["send"], "queues": ["orders-*"]})))]
pub struct NewKey {
    pub name: Option<Label>,
    /// Every scope but `keys` when left out.
    #[schema(min_items = 1)]
    pub scopes: Option<BTreeSet<Scope>>,
    /// The only queues that it reaches. When left out: all of them, or none if `topics` is given.
    #[schema(value_type = Option<Vec<NameGlob>>, max_items = 100)]
    pub queues: Option<Globs>,
    /// The only topics that it reaches. When left out: all of them, or none if `queues` is given.
    #[schema(value_type = Option<Vec<NameGlob>>, max_items = 100)]
    pub topics: Option<Globs>,
    /// It never expires when left out.
    #[serde(default, deserialize_with = "optional_time")]
    pub expires_at: Option<DateTime<Utc>>,
}

impl NewKey {
    pub fn rights(&self) -> Result<Rights> {
        let is_limited = self.queues.is_some() || self.topics.is_some();
        let reach = |globs: &Option<Globs>| match is_limited {
            true => Reach::only(globs.iter().flat_map(|globs| globs.0.clone()).collect()),
            false => Reach::default(),
        };
        let rights = Rights {
            scopes: self.scopes.clone().unwrap_or(Scope::USUAL.into()),
            queues: reach(&self.queues),
            topics: reach(&self.topics),
            expires_at: self.expires_at,
        };
        if rights.scopes.is_empty() {
            return Err(Error::invalid(
                "scopes: name at least one, or leave the field out for all but `keys`",
            ));
        } else if rights.has_expired() {
            return Err(Error::invalid("expiresAt: must be in the future"));
        }
        Ok(rights)
    }
}
