//! Makes and checks keys. A key costs one argon2 check per server, and one read a second.

use std::{sync::Arc, time::Duration};

use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use tokio::{sync::Semaphore, time::timeout};
use usher_domain::{
    Error, ErrorKind, Result,
    tenants::{KeyId, NewKey, Scope, TenantId},
};
use usher_storage::{
    Secret, Signer, Store, TenantStore,
    tenants::{Credential, KeyRecord, Remembered},
};

use super::{
    api_key::ApiKey,
    known_keys::{Entry, KnownKeys},
};

/// A flood of made-up keys waits here, and not in the store, where it would delay everyone.
const CONCURRENT_FIRST_LOOKUPS: usize = 16;
const LOOKUP_PATIENCE: Duration = Duration::from_secs(3);
const CONCURRENT_HASHES: usize = 4;

pub struct Keyring {
    store: Store,
    known: KnownKeys,
    hashing: Arc<Semaphore>,
    first_lookups: Semaphore,
    sqs_secrets: Signer,
}

fn unknown_key() -> Error {
    ErrorKind::Unauthorized.because("this API key is wrong, or was revoked")
}

impl Keyring {
    pub fn new(store: Store, secret: &Secret) -> Self {
        Self {
            store,
            known: KnownKeys::new(),
            hashing: Arc::new(Semaphore::new(CONCURRENT_HASHES)),
            first_lookups: Semaphore::new(CONCURRENT_FIRST_LOOKUPS),
            sqs_secrets: secret.signer("sqs secret"),
        }
    }

    /// Returns the text to show once, and the record to store.
    pub async fn mint(&self, new: NewKey) -> Result<(String, KeyRecord)> {
        let (key, rights) = (ApiKey::generate()?, new.rights()?);
        let (text, id) = (key.reveal(), key.id.clone());
        let secret_hash = self.off_the_workers(move || key.hash()).await??;
        Ok((text, KeyRecord { id, name: new.name, rights, secret_hash }))
    }

    /// Derived, so never stored. Hex is safe in the broker URLs where clients put it.
    pub fn sqs_secret(&self, id: &KeyId) -> String {
        hex::encode(&self.sqs_secrets.sign([id.as_str().as_bytes()])[..20])
    }

    /// Call after revoking a key, so that this server obeys at once, even if the store's reply was lost.
    pub fn forget_key(&self, id: &KeyId) {
        self.known.forget(|credential| credential.key.id == *id);
    }

    /// Likewise, after changing or deleting a tenant.
    pub fn forget_tenant(&self, id: &TenantId) {
        self.known.forget(|credential| credential.tenant == *id);
    }

    /// Which key the caller has proved that it holds.
    pub async fn authenticate(&self, presented: &[u8]) -> Result<KeyId> {
        let key = ApiKey::parse(presented).ok_or_else(unknown_key)?;
        let entry = self.find(&key.id).await?;
        if !self.verify(&key, &entry).await? {
            return Err(unknown_key());
        }
        Ok(key.id)
    }

    /// Whose key it is, which is no proof that the caller holds it.
    pub async fn owner(&self, id: &KeyId) -> Result<TenantId> {
        Ok(self.find(id).await?.credential.tenant.clone())
    }

    pub(super) fn authorize(
        &self,
        credential: &Credential,
        any_of: &[Scope],
    ) -> Result<TenantStore> {
        let rights = &credential.key.rights;
        if rights.has_expired() {
            return Err(ErrorKind::Unauthorized.because("this API key has expired"));
        }
        if !credential.tenant_is_active {
            return Err(ErrorKind::TenantInactive.because("this key's tenant is deactivated"));
        }
        if !any_of.iter().any(|scope| rights.scopes.contains(scope)) {
            let scopes: Vec<_> = any_of.iter().map(|scope| format!("`{scope}`")).collect();
            let detail = format!("this call needs a key with the scope {}", scopes.join(" or "));
            return Err(ErrorKind::MissingScope.because(detail));
        }
        Ok(self
            .store
            .tenant(credential.tenant.clone())
            .limited_to(rights.queues.clone(), rights.topics.clone()))
    }

    pub(super) async fn find(&self, id: &KeyId) -> Result<Arc<Entry>> {
        let last = self.known.get(id);
        if let Some(entry) = last.as_ref().filter(|entry| entry.is_fresh()) {
            return Ok(entry.value.clone());
        }
        let _turn = match last.is_none() {
            true => Some(timeout(LOOKUP_PATIENCE, self.first_lookups.acquire()).await.map_err(
                |_| ErrorKind::Overloaded.because("too many keys are waiting to be checked"),
            )?),
            false => None,
        };
        let read = async |patience| {
            let Some(credential) = self.store.credential(id, patience).await? else {
                return Ok(None);
            };
            let proof = self.known.get(id).map(|kept| kept.value.proof.clone());
            Ok(Some(Arc::new(Entry { credential, proof: proof.unwrap_or_default() })))
        };
        let Some(entry) = Remembered::refresh(&self.store, last, read).await? else {
            // Made-up keys must not keep real ones from being remembered.
            if self.known.get(id).is_some() {
                self.forget_key(id);
            }
            return Err(unknown_key());
        };
        self.known.remember(id, &entry);
        Ok(entry.value)
    }

    async fn verify(&self, key: &ApiKey, entry: &Entry) -> Result<bool> {
        let digest: [u8; 32] = Sha256::digest(key.secret).into();
        let proof = &entry.proof;
        if proof.digest.get().is_none() {
            let _one_at_a_time = proof.checking.lock().await;
            let (key, hash) = (key.clone(), entry.credential.key.secret_hash.clone());
            if proof.digest.get().is_none()
                && self.off_the_workers(move || key.matches(&hash)).await?
            {
                let _ = proof.digest.set(digest);
            }
        }
        Ok(proof.digest.get().is_some_and(|known| known.ct_eq(&digest).into()))
    }

    async fn off_the_workers<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        // The permit goes with the work, which outlives a request that is dropped.
        let permit = self.hashing.clone().acquire_owned().await;
        let result = tokio::task::spawn_blocking(move || (work(), permit).0).await;
        result.map_err(|error| Error::internal(format!("hashing a key: {error}")))
    }
}
