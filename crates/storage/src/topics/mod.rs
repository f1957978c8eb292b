//! Topics. A topic is a *log* of chunks, with a *cursor* for each subscription. A publish is one
//! write, whatever the number of those, and movers then bring each its messages; see `delivery.rs`.
//!
//! A subscription is the only path from one tenant to another. It needs the owner's invitation, and
//! the subscriber's key.

mod delivery;
mod lifecycle;
mod log;
mod publish;
mod register;
mod route;
mod steps;
mod subscriptions;
#[cfg(test)]
mod tests;
mod window;

use usher_domain::{Error, ErrorKind, Result, topics::TopicName};

pub use self::{log::Log, subscriptions::SubscriptionStore};
pub(crate) use self::{publish::Deduplication, register::Registration, steps::Report};
use crate::{
    Partition, TenantStore,
    keys::Kind,
    redis::{coalesce::Coalescer, reply::Reply},
};

/// What all topics share within one server.
#[derive(Default)]
pub(crate) struct Shared {
    publishes: Coalescer<publish::PublishCall>,
    steps: Coalescer<steps::StepCall>,
    known_topics: publish::KnownTopics,
    routes: route::Routes,
}

/// One of a tenant's topics, which need not exist.
#[derive(Clone)]
pub struct TopicStore {
    tenant: TenantStore,
    name: TopicName,
}

impl TenantStore {
    /// Whether the topic exists makes no difference to a refusal.
    pub fn topic_in_reach(&self, name: TopicName) -> Result<TopicStore> {
        if !self.topics.includes(name.as_str()) {
            let detail =
                format!("this key is limited to some topics, and '{name}' is not among them");
            return Err(ErrorKind::MissingScope.because(detail));
        }
        Ok(self.topic(name))
    }

    pub(crate) fn topic(&self, name: TopicName) -> TopicStore {
        TopicStore { tenant: self.clone(), name }
    }
}

impl TopicStore {
    pub fn name(&self) -> &TopicName {
        &self.name
    }

    fn address(&self) -> String {
        Kind::Topic.address(&self.tenant.id, self.name.as_str())
    }

    /// The log that has this name now.
    pub(crate) async fn log(&self) -> Result<Log> {
        let catalog = Kind::Topic.catalog(&self.tenant.id, Partition::of(&self.address()));
        let id = self.tenant.store.redis().call("HGET", &[&catalog, self.name.as_str()]).await?;
        Ok(self.tenant.log(id.present().map(Reply::parse).ok_or_else(|| self.not_found())??))
    }

    /// Runs something on that log, which does not know the topic's name once it is gone.
    async fn on_log<T>(&self, work: impl AsyncFnOnce(Log) -> Result<T>) -> Result<T> {
        work(self.log().await?).await.map_err(|error| match error.kind {
            ErrorKind::TopicNotFound => self.not_found(),
            _ => error,
        })
    }

    fn not_found(&self) -> Error {
        ErrorKind::TopicNotFound.because(format!("there is no topic named '{}'", self.name))
    }
}
