//! A tenant's keys. The store holds only a hash of each secret.

use std::collections::BTreeSet;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use usher_domain::{
    Error, ErrorKind, Result,
    limits::KEYS_PER_TENANT,
    tenants::{Key, KeyId, Label, Reach, Resource, Rights, Scope, TenantId},
};

use super::Tier;
use crate::{
    Patience, Store, TenantStore, keys,
    redis::{
        reply::{time, to_json},
        script::script,
    },
};

/// What the store needs for a key besides its record.
const KEY_BYTES: u64 = 250;

#[derive(Clone, Copy, PartialEq)]
pub enum Maker {
    Admin,
    Tenant,
}

#[derive(Debug, Clone)]
pub struct KeyRecord {
    pub id: KeyId,
    pub name: Option<Label>,
    pub rights: Rights,
    /// In PHC format.
    pub secret_hash: String,
}

#[derive(Serialize, Deserialize)]
struct StoredKey {
    tenant: TenantId,
    key: StoredRecord,
    /// Toward the tenant's bytes.
    #[serde(default)]
    counted: u64,
}

#[derive(Serialize, Deserialize)]
struct StoredRecord {
    id: KeyId,
    name: Option<Label>,
    scopes: BTreeSet<Scope>,
    secret_hash: String,
    #[serde(default, skip_serializing_if = "Reach::is_everything")]
    queues: Reach,
    #[serde(default, skip_serializing_if = "Reach::is_everything")]
    topics: Reach,
    #[serde(skip_serializing_if = "Option::is_none")]
    expires_at: Option<DateTime<Utc>>,
}

impl From<StoredRecord> for KeyRecord {
    fn from(stored: StoredRecord) -> Self {
        let StoredRecord { id, name, scopes, secret_hash, queues, topics, expires_at } = stored;
        Self { id, name, rights: Rights { scopes, queues, topics, expires_at }, secret_hash }
    }
}

/// What is needed to judge a request that presents a key.
#[derive(Debug, Clone)]
pub struct Credential {
    pub key: KeyRecord,
    pub tenant: TenantId,
    pub tenant_is_active: bool,
}

impl KeyRecord {
    pub(super) fn stored_for(&self, tenant: &TenantId, counted: u64) -> Result<String> {
        let Self { id, name, rights: Rights { scopes, queues, topics, expires_at }, secret_hash } =
            self.clone();
        let key = StoredRecord { id, name, scopes, secret_hash, queues, topics, expires_at };
        to_json(&StoredKey { tenant: tenant.clone(), key, counted })
    }

    fn shown(self, created_at: DateTime<Utc>) -> Key {
        Key { key_id: self.id, name: self.name, rights: self.rights, created_at }
    }
}

impl Store {
    pub async fn credential(&self, id: &KeyId, patience: Patience) -> Result<Option<Credential>> {
        let args = vec![keys::API_KEYS.into(), id.as_str().into()];
        let stored = self.redis().call_with("HGET", args, patience).await?;
        let Some(stored) = stored.present() else { return Ok(None) };
        let StoredKey { tenant, key, .. } = stored.json()?;
        let profile = self.tenant(tenant.clone()).find_profile(patience).await?;
        Ok(profile.map(|profile| Credential {
            key: key.into(),
            tenant,
            tenant_is_active: profile.tenant.is_active,
        }))
    }
}

impl TenantStore {
    /// One that the admin makes counts toward no limit on bytes.
    pub async fn add_key(&self, key: KeyRecord, maker: Maker) -> Result<Key> {
        let size = KEY_BYTES + key.stored_for(&self.id, 0)?.len() as u64;
        let counted = if maker == Maker::Tenant { size } else { 0 };
        let _room = self.try_reserve(Tier::Draining, Resource::Bytes, counted).await??;
        let limit = KEYS_PER_TENANT as u32;
        let args =
            vec![key.id.as_str().into(), key.stored_for(&self.id, counted)?.into(), limit.into()];
        match self.run(script!("lua/add_key.lua"), args).await?.int()? {
            0 => Err(ErrorKind::LimitReached
                .because(format!("a tenant may have {limit} keys; revoke one first"))),
            created_at => Ok(key.shown(time(created_at)?)),
        }
    }

    pub async fn keys(&self) -> Result<Vec<Key>> {
        let reply = self.run(script!("lua/list_keys.lua"), Vec::new()).await?;
        reply.rows(|[created_at, stored]| {
            Ok(KeyRecord::from(stored.json::<StoredKey>()?.key).shown(created_at.time()?))
        })
    }

    pub async fn key(&self, id: &KeyId) -> Result<KeyRecord> {
        let credential = self.store.credential(id, Patience::Usual).await?;
        let own = credential.filter(|credential| credential.tenant == self.id);
        own.map(|credential| credential.key).ok_or_else(|| self.no_such_key(id))
    }

    pub async fn revoke_key(&self, id: &KeyId) -> Result<()> {
        let reply = self.run(script!("lua/revoke_key.lua"), vec![id.as_str().into()]).await?;
        reply.flag()?.then_some(()).ok_or_else(|| self.no_such_key(id))
    }

    fn no_such_key(&self, id: &KeyId) -> Error {
        ErrorKind::KeyNotFound.because(format!("tenant {} has no key {id}", self.id))
    }
}
