//! What a key allows for one request, whichever protocol brought it.

use usher_domain::{
    Result,
    queues::Delivery,
    tenants::{KeyId, Scope},
};
use usher_storage::{TenantStore, queues::Leased};

use super::{Keyring, Permit};

/// A live key with a permit, whose request has been counted toward its tenant's rate.
pub struct Grant {
    key_id: KeyId,
    any_of: &'static [Scope],
}

impl Keyring {
    /// For a caller who has proved that it holds the key.
    pub async fn grant<P: Permit>(&self, key_id: KeyId) -> Result<(Grant, TenantStore)> {
        let tenant = self.authorize(&key_id, P::ANY_OF).await?;
        tenant.count_request().await?;
        Ok((Grant { key_id, any_of: P::ANY_OF }, tenant))
    }

    /// For after a wait, which may have outlasted the key.
    pub async fn check_again(&self, grant: &Grant) -> Result<()> {
        self.authorize(&grant.key_id, grant.any_of).await.map(drop)
    }

    /// If the key has ended meanwhile, the messages go back as though they were never received.
    pub async fn deliver(&self, grant: &Grant, leased: Leased) -> Result<Vec<Delivery>> {
        if !leased.is_empty() {
            self.check_again(grant).await?;
        }
        Ok(leased.deliver())
    }
}
