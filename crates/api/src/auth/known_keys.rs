//! The keys that this server has read from the store.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use quick_cache::sync::Cache;
use tokio::time::Instant;
use usher_domain::tenants::KeyId;
use usher_storage::tenants::{Credential, Remembered};

const CAPACITY: usize = 100_000;

pub struct KnownKeys {
    entries: Cache<KeyId, Remembered<Arc<Entry>>>,
    /// A read that began before a key was last forgotten may be out of date, and must not bring it
    /// back. Its lock is held while entries change.
    forgot_at: Mutex<Instant>,
}

pub struct Entry {
    pub credential: Credential,
    pub proof: Arc<Proof>,
}

#[derive(Default)]
pub struct Proof {
    /// The digest of the secret, once argon2 has vouched for it.
    pub digest: OnceLock<[u8; 32]>,
    pub checking: tokio::sync::Mutex<()>,
}

impl KnownKeys {
    pub fn new() -> Self {
        Self { entries: Cache::new(CAPACITY), forgot_at: Mutex::new(Instant::now()) }
    }

    pub fn get(&self, id: &KeyId) -> Option<Remembered<Arc<Entry>>> {
        self.entries.get(id)
    }

    pub fn remember(&self, id: &KeyId, entry: &Remembered<Arc<Entry>>) {
        let forgot_at = self.forgot_at.lock();
        let is_newest = self.entries.peek(id).is_none_or(|kept| kept.read_at < entry.read_at);
        if entry.read_at > *forgot_at && is_newest {
            self.entries.insert(id.clone(), entry.clone());
        }
    }

    pub fn forget(&self, is_outdated: impl Fn(&Credential) -> bool) {
        let mut forgot_at = self.forgot_at.lock();
        self.entries.retain(|_, entry| !is_outdated(&entry.value.credential));
        *forgot_at = Instant::now();
    }
}
