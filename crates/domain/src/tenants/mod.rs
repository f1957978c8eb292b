//! Tenants and the keys that act for them.

mod key;
mod quota;
mod reach;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::{
    key::{Key, KeyId, NewKey, Rights, Scope},
    quota::{Capacity, LimitChanges, Limits, Resource, Usage, fair_share},
    reach::{NameGlob, Reach},
};
use crate::{nullable, values::checked_text};

checked_text!(
    /// Twelve digits; also the tenant's SQS account id.
    #[schema(pattern = "^[0-9]{12}$", examples("482910375566"))]
    TenantId,
    "must be twelve digits",
    |text| text.len() == 12 && text.bytes().all(|byte| byte.is_ascii_digit())
);

checked_text!(
    /// A name for people to read, in any script.
    #[schema(min_length = 1, max_length = 100, examples("backend-team"))]
    Label,
    "must be 1 to 100 characters, not all spaces, with no control characters",
    |text| {
        !text.trim().is_empty() && text.chars().count() <= 100 && !text.contains(char::is_control)
    }
);

checked_text!(
    /// Free text.
    #[schema(max_length = 1000, examples("백엔드 개발팀"))]
    Description,
    "must be at most 1000 characters",
    |text| text.chars().count() <= 1000
);

impl Label {
    /// Two labels that people would read as the same fold to the same text.
    pub fn folded(&self) -> String {
        self.as_str().trim().to_lowercase()
    }
}

#[derive(Debug, Clone, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Tenant {
    pub tenant_id: TenantId,
    pub name: Label,
    pub description: Option<Description>,
    pub created_at: DateTime<Utc>,
    /// An inactive tenant keeps its data, but its keys are refused.
    pub is_active: bool,
    pub limits: Limits,
}

#[derive(Debug, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NewTenant {
    /// Unique, whatever its letter case.
    pub name: Label,
    pub description: Option<Description>,
    pub limits: Option<LimitChanges>,
}

/// Fields that are left out keep their values.
#[derive(Debug, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schema(examples(json!({"isActive": false})))]
pub struct TenantChanges {
    pub name: Option<Label>,
    #[serde(default, deserialize_with = "nullable")]
    #[schema(value_type = Option<Description>)]
    pub description: Option<Option<Description>>,
    pub is_active: Option<bool>,
    pub limits: Option<LimitChanges>,
}
