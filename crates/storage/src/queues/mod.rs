//! Queues. Each operation here is one script in `lua/`, or a few in an order that a crash
//! cannot corrupt. `lua/lib/keys.lua` describes the layout.

mod acknowledge;
mod catalog;
mod courier;
mod lifecycle;
mod move_tasks;
mod peek;
mod receipt;
mod receive;
mod record;
mod redrive;
mod rules;
mod send;

use std::hash::{Hash, Hasher};

use fred::types::Value;
use usher_domain::{Error, ErrorKind, Result, queues::QueueName};

pub use self::{
    acknowledge::merge_outcomes,
    catalog::{CatalogEntry, NamePattern},
    lifecycle::Creation,
    peek::Page,
    receive::{Leased, Receive},
    redrive::Redriven,
};
use crate::{
    Secret, Signer, Store, TenantStore, coalesce::Coalescer, keys, reply::Reply, script::Script,
};

/// A random value that tells one generation, revision, lease or move from another.
type Token = [u8; 8];

fn binary(bytes: &[u8]) -> Value {
    Value::Bytes(bytes.to_vec().into())
}

/// What all queues share within one server.
pub(crate) struct Shared {
    sends: Coalescer<send::SendCall>,
    receives: Coalescer<receive::ReceiveCall>,
    deletes: Coalescer<acknowledge::DeleteCall>,
    visibility_changes: Coalescer<acknowledge::VisibilityCall>,
    known_settings: send::KnownSettings,
    receipt_signer: Signer,
}

impl Shared {
    pub fn new(secret: &Secret) -> Self {
        Self {
            sends: Coalescer::default(),
            receives: Coalescer::default(),
            deletes: Coalescer::default(),
            visibility_changes: Coalescer::default(),
            known_settings: send::KnownSettings::default(),
            receipt_signer: secret.signer("receipt"),
        }
    }
}

/// One of a tenant's queues, which need not exist.
#[derive(Clone)]
pub struct QueueStore {
    tenant: TenantStore,
    name: QueueName,
}

impl TenantStore {
    pub fn queue(&self, name: QueueName) -> QueueStore {
        QueueStore { tenant: self.clone(), name }
    }
}

impl QueueStore {
    pub fn name(&self) -> &QueueName {
        &self.name
    }

    fn store(&self) -> &Store {
        &self.tenant.store
    }

    fn shared(&self) -> &Shared {
        &self.store().0.queues
    }

    fn address(&self) -> String {
        keys::queue_address(&self.tenant.id, &self.name)
    }

    /// Every queue script answers nil when there is no queue.
    async fn run(&self, script: &Script, args: Vec<Value>) -> Result<Reply> {
        let keys = keys::queue(&self.tenant.id, &self.name);
        let reply = self.store().redis().run(script, keys, args).await?;
        reply.present().ok_or_else(|| self.not_found())
    }

    fn not_found(&self) -> Error {
        ErrorKind::QueueNotFound.because(format!("there is no queue named '{}'", self.name))
    }
}

impl PartialEq for QueueStore {
    fn eq(&self, other: &Self) -> bool {
        (&self.tenant.id, &self.name) == (&other.tenant.id, &other.name)
    }
}

impl Eq for QueueStore {}

impl Hash for QueueStore {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.tenant.id, &self.name).hash(state);
    }
}

/// Turns "there is no such queue" into `None`.
pub(crate) fn if_found<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind == ErrorKind::QueueNotFound => Ok(None),
        result => result.map(Some),
    }
}
