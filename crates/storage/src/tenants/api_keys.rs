//! A tenant's keys. The store holds only a hash of each secret.

use std::collections::BTreeSet;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use usher_domain::{
    ErrorKind, Result,
    limits::KEYS_PER_TENANT,
    tenants::{Key, KeyId, Label, Scope, TenantId},
};

use crate::{
    Patience, Store, TenantStore, keys,
    redis::{
        reply::{time, to_json},
        script::script,
    },
};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct KeyRecord {
    pub id: KeyId,
    pub name: Option<Label>,
    pub scopes: BTreeSet<Scope>,
    /// In PHC format.
    pub secret_hash: String,
}

#[derive(Serialize, Deserialize)]
struct StoredKey {
    tenant: TenantId,
    key: KeyRecord,
}

/// What is needed to judge a request that presents a key.
#[derive(Debug, Clone)]
pub struct Credential {
    pub key: KeyRecord,
    pub tenant: TenantId,
    pub tenant_is_active: bool,
}

impl KeyRecord {
    pub(super) fn stored_for(&self, tenant: &TenantId) -> Result<String> {
        to_json(&StoredKey { tenant: tenant.clone(), key: self.clone() })
    }

    fn shown(self, created_at: DateTime<Utc>) -> Key {
        Key { key_id: self.id, name: self.name, scopes: self.scopes, created_at }
    }
}

impl Store {
    pub async fn credential(&self, id: &KeyId, patience: Patience) -> Result<Option<Credential>> {
        let args = vec![keys::API_KEYS.into(), id.as_str().into()];
        let stored = self.redis().call_with("HGET", args, patience).await?;
        let Some(stored) = stored.present() else { return Ok(None) };
        let StoredKey { tenant, key } = stored.json()?;
        let profile = self.tenant(tenant.clone()).find_profile(patience).await?;
        Ok(profile.map(|profile| Credential { key, tenant, tenant_is_active: profile.is_active }))
    }
}

impl TenantStore {
    pub async fn add_key(&self, key: KeyRecord) -> Result<Key> {
        let limit = KEYS_PER_TENANT as u32;
        let args = vec![key.id.as_str().into(), key.stored_for(&self.id)?.into(), limit.into()];
        match self.run(script!("lua/add_key.lua"), args).await?.int()? {
            0 => Err(ErrorKind::LimitReached
                .because(format!("a tenant may have {limit} keys; revoke one first"))),
            created_at => Ok(key.shown(time(created_at)?)),
        }
    }

    pub async fn keys(&self) -> Result<Vec<Key>> {
        let reply = self.run(script!("lua/list_keys.lua"), Vec::new()).await?;
        reply.rows(|[created_at, stored]| {
            Ok(stored.json::<StoredKey>()?.key.shown(created_at.time()?))
        })
    }

    pub async fn revoke_key(&self, id: &KeyId) -> Result<()> {
        if self.run(script!("lua/revoke_key.lua"), vec![id.as_str().into()]).await?.flag()? {
            Ok(())
        } else {
            Err(ErrorKind::KeyNotFound.because(format!("tenant {} has no key {id}", self.id)))
        }
    }
}
