use std::{collections::BTreeSet, fmt};

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Label;
use crate::{Error, Result, values::checked_text};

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
}

crate::read_in_any_case!(Scope);

impl Scope {
    pub const ALL: [Self; 5] = [Self::Send, Self::Receive, Self::Manage, Self::Rooms, Self::Locks];
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Debug, Clone, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Key {
    pub key_id: KeyId,
    pub name: Option<Label>,
    pub scopes: BTreeSet<Scope>,
    pub created_at: DateTime<Utc>,
}

#[derive(Debug, Default, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schema(examples(json!({"name": "checkout", "scopes": ["send"]})))]
pub struct NewKey {
    pub name: Option<Label>,
    /// Every scope when left out.
    #[schema(min_items = 1)]
    pub scopes: Option<BTreeSet<Scope>>,
}

impl NewKey {
    pub fn granted_scopes(&self) -> Result<BTreeSet<Scope>> {
        match &self.scopes {
            None => Ok(Scope::ALL.into()),
            Some(scopes) if scopes.is_empty() => {
                Err(Error::invalid("scopes: name at least one, or leave the field out for all"))
            }
            Some(scopes) => Ok(scopes.clone()),
        }
    }
}
