//! Queues. Each operation here is one script in `lua/`, or a few in an order that a crash
//! cannot corrupt. `lua/lib/keys.lua` describes the layout.

mod acknowledge;
mod catalog;
mod consume;
mod intake;
mod leased;
mod lifecycle;
#[cfg(test)]
mod model;
mod move_tasks;
mod peek;
mod receipt;
mod receive;
mod redrive;
mod rules;
mod send;
mod tend;

use usher_domain::{Error, ErrorKind, Result, queues::QueueName};

pub use self::{
    acknowledge::merge_outcomes, catalog::CatalogEntry, leased::Leased, lifecycle::Creation,
    peek::Page, receive::Receive, redrive::Redriven, tend::Chores,
};
pub(crate) use self::{
    consume::Receiver,
    intake::{Answer, Handling},
    receipt::ReceiptRange,
};
use crate::{
    Layout, Sealer, Secret, Store, TenantStore,
    chunks::ChunkCache,
    keys::{self, Kind},
    migrations,
    outbox::CarryCall,
    redis::{
        Key, Value,
        coalesce::Coalescer,
        connection::Evaluation,
        reply::{Reply, Token, binary, if_found},
        script::Script,
    },
    spill::PageInCall,
};

/// What all queues share within one server.
pub(crate) struct Shared {
    sends: Coalescer<intake::SendCall>,
    consumers: Coalescer<consume::ConsumeCall>,
    visibility_changes: Coalescer<acknowledge::VisibilityCall>,
    carriers: Coalescer<CarryCall>,
    pagers: Coalescer<PageInCall>,
    chunks: ChunkCache,
    known_settings: send::KnownSettings,
    receipts: Sealer,
}

impl Shared {
    pub fn new(secret: &Secret) -> Self {
        Self {
            sends: Coalescer::default(),
            consumers: Coalescer::default(),
            visibility_changes: Coalescer::default(),
            carriers: Coalescer::default(),
            pagers: Coalescer::default(),
            chunks: ChunkCache::default(),
            known_settings: send::KnownSettings::default(),
            receipts: Sealer::new(secret, "receipt", Layout::Lettered('r')),
        }
    }
}

/// One of a tenant's queues, which need not exist.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct QueueStore {
    tenant: TenantStore,
    name: QueueName,
}

impl TenantStore {
    /// Whether the queue exists makes no difference to a refusal.
    pub fn queue_in_reach(&self, name: QueueName) -> Result<QueueStore> {
        if !self.queues.includes(name.as_str()) {
            let detail =
                format!("this key is limited to some queues, and '{name}' is not among them");
            return Err(ErrorKind::MissingScope.because(detail));
        }
        Ok(self.queue(name))
    }

    pub(crate) fn queue(&self, name: QueueName) -> QueueStore {
        QueueStore { tenant: self.clone(), name }
    }
}

impl QueueStore {
    pub fn name(&self) -> &QueueName {
        &self.name
    }

    /// Another queue of the same tenant.
    pub(crate) fn sibling(&self, name: QueueName) -> Self {
        self.tenant.queue(name)
    }

    pub(crate) fn chunk_cache(&self) -> &ChunkCache {
        &self.shared().chunks
    }

    pub(crate) fn carriers(&self) -> &Coalescer<CarryCall> {
        &self.shared().carriers
    }

    pub(crate) fn pagers(&self) -> &Coalescer<PageInCall> {
        &self.shared().pagers
    }

    pub(crate) fn tenant(&self) -> &TenantStore {
        &self.tenant
    }

    pub(crate) fn store(&self) -> &Store {
        &self.tenant.store
    }

    fn shared(&self) -> &Shared {
        &self.store().0.queues
    }

    pub(crate) fn address(&self) -> String {
        Kind::Queue.address(&self.tenant.id, self.name.as_str())
    }

    fn keys(&self) -> impl Iterator<Item = Key> {
        Kind::Queue.keys(&self.tenant.id, self.name.as_str())
    }

    fn meta_key(&self) -> String {
        Kind::Queue.key(&self.tenant.id, self.name.as_str(), "meta")
    }

    pub(crate) fn chunks_key(&self) -> Value {
        keys::chunks(&self.tenant.id, self.name.as_str()).into()
    }

    pub(crate) async fn run(&self, script: &Script, args: Vec<Value>) -> Result<Reply> {
        self.evaluate(Evaluation::new(script, self.keys().collect(), args)).await
    }

    /// Every queue script answers nil when there is no queue.
    async fn evaluate(&self, evaluation: Evaluation<'_>) -> Result<Reply> {
        // Boxed, since it is large, and every future that runs a script would hold it and be moved.
        match Box::pin(self.store().redis().evaluate(evaluation)).await {
            Ok(reply) => reply.present().ok_or_else(|| self.not_found()),
            Err(failure) => Err(Box::pin(self.explain(failure.into())).await),
        }
    }

    /// A script fails on a queue that is in an older format. If that was why, it will not fail again.
    async fn explain(&self, error: Error) -> Error {
        let (redis, name) = (self.store().redis(), self.name.as_str());
        let was_older = error.kind == ErrorKind::Internal
            && migrations::run_on_straggler(redis, &self.tenant.id, name).await == Ok(true);
        if was_older {
            ErrorKind::Unavailable.because("the queue was being migrated; try again")
        } else {
            error
        }
    }

    fn not_found(&self) -> Error {
        ErrorKind::QueueNotFound.because(format!("there is no queue named '{}'", self.name))
    }
}
