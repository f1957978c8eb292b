//! The admin's view: tenants and their keys.

mod api_keys;
mod removal;

use fred::types::Value;
use futures_util::future::try_join_all;
use usher_domain::{
    Error, ErrorKind, Result,
    limits::{PageLimit, PageOffset},
    tenants::{Label, NewTenant, Tenant, TenantChanges, TenantId, Usage},
};

pub use self::api_keys::{Credential, KeyRecord};
use crate::{
    Store, TenantStore,
    keys::{self, Kind},
    reply::{Reply, to_json},
    script::{Script, script},
};

/// Random ids collide about once in 10^12 tries for each existing tenant.
const ID_ATTEMPTS: usize = 5;

fn name_taken(name: &Label) -> Error {
    ErrorKind::TenantExists.because(format!("name: a tenant named '{name}' already exists"))
}

impl Store {
    pub async fn create_tenant(&self, new: NewTenant, first_key: &KeyRecord) -> Result<Tenant> {
        for _ in 0..ID_ATTEMPTS {
            let digits = rand::random_range(100_000_000_000_u64..1_000_000_000_000);
            let tenant = self.tenant(digits.to_string().parse()?);
            let args = vec![
                tenant.id.as_str().into(),
                new.name.as_str().into(),
                new.name.folded().into(),
                to_json(&new.description)?.into(),
                first_key.id.as_str().into(),
                first_key.stored_for(&tenant.id)?.into(),
            ];
            match tenant.run(script!("lua/create.lua"), args).await?.parse::<String>()?.as_str() {
                "ok" => return tenant.profile().await,
                "name taken" => return Err(name_taken(&new.name)),
                _ => {}
            }
        }
        Err(Error::internal("found no free tenant id"))
    }

    /// A page of tenants, oldest first, and how many there are.
    pub async fn tenants(
        &self,
        limit: PageLimit,
        offset: PageOffset,
    ) -> Result<(Vec<Tenant>, u64)> {
        let [first, last] = [offset.get(), offset.get() + limit.get() - 1].map(|n| n.to_string());
        let total = self.redis().call("ZCARD", &[keys::TENANTS]).await?.int()?;
        let ids = self.redis().call("ZRANGE", &[keys::TENANTS, &first, &last]).await?;
        let tenants = ids.rows(|[id]| Ok(self.tenant(id.parse::<TenantId>()?)))?;
        let profiles = try_join_all(tenants.iter().map(TenantStore::find_profile)).await?;
        Ok((profiles.into_iter().flatten().collect(), total))
    }
}

impl TenantStore {
    pub async fn profile(&self) -> Result<Tenant> {
        self.find_profile().await?.ok_or_else(|| self.not_found())
    }

    async fn find_profile(&self) -> Result<Option<Tenant>> {
        let key = keys::tenant_profile(&self.id);
        let args = [&key, "name", "description", "created_at", "active"];
        let [name, description, created_at, active] =
            self.store.redis().call("HMGET", &args).await?.fields()?;
        let Some(name) = name.present() else { return Ok(None) };
        Ok(Some(Tenant {
            tenant_id: self.id.clone(),
            name: name.parse()?,
            description: description.json()?,
            created_at: created_at.time()?,
            is_active: active.flag()?,
        }))
    }

    pub async fn usage(&self) -> Result<Usage> {
        let count = async |kind| Ok::<_, Error>(self.catalog(kind).await?.len() as u64);
        Ok(Usage {
            queues: count(Kind::Queue).await?,
            rooms: count(Kind::Room).await?,
            locks: count(Kind::Lock).await?,
        })
    }

    pub async fn change(&self, changes: &TenantChanges) -> Result<Tenant> {
        let name = changes.name.as_ref();
        let args = vec![
            self.id.as_str().into(),
            name.map_or("", Label::as_str).into(),
            name.map(Label::folded).unwrap_or_default().into(),
            changes.description.as_ref().map(to_json).transpose()?.unwrap_or_default().into(),
            changes.is_active.map_or("", |active| if active { "1" } else { "0" }).into(),
        ];
        match (self.run(script!("lua/change.lua"), args).await?.flag()?, name) {
            (false, Some(name)) => Err(name_taken(name)),
            _ => self.profile().await,
        }
    }

    /// The tenant and its keys are gone at once. The reaper removes its data.
    pub async fn delete(&self) -> Result<()> {
        self.run(script!("lua/delete.lua"), vec![self.id.as_str().into()]).await.map(drop)
    }

    async fn run(&self, script: &Script, args: Vec<Value>) -> Result<Reply> {
        let reply = self.store.redis().run(script, keys::tenant(&self.id), args).await?;
        reply.present().ok_or_else(|| self.not_found())
    }

    fn not_found(&self) -> Error {
        ErrorKind::TenantNotFound.because(format!("there is no tenant {}", self.id))
    }
}
