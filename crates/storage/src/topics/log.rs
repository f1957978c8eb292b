//! A topic's log, by its id. It outlives its topic until every subscription has had what is in it.

use std::time::Duration;

use usher_domain::{
    Result,
    queues::QueueName,
    topics::{Topic, TopicStats, TopicTotals},
};

use super::Shared;
use crate::{
    Store, TenantStore,
    format::{bookkeeping::Counts, settings},
    keys::Kind,
    queues::{Chores, QueueStore},
    redis::{reply::Token, script::script},
};

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Log(pub(crate) QueueStore);

impl TenantStore {
    pub(crate) fn log(&self, id: QueueName) -> Log {
        Log(self.holder(Kind::Topic, id))
    }
}

impl Log {
    /// What holds its chunks and spill objects.
    pub fn holder(&self) -> &QueueStore {
        &self.0
    }

    pub(super) fn owner(&self) -> &TenantStore {
        self.0.tenant()
    }

    pub(super) fn store(&self) -> &Store {
        self.0.store()
    }

    pub(super) fn shared(&self) -> &Shared {
        &self.store().0.topics
    }

    pub(crate) async fn describe(&self) -> Result<Topic> {
        Ok(self.describe_revision().await?.0)
    }

    pub(super) async fn describe_revision(&self) -> Result<(Topic, Token)> {
        let [name, revision, stored, created_at, modified_at, counts, subscriptions, pending, age] =
            self.0.run(script!("lua/describe.lua"), Vec::new()).await?.fields()?;
        let counts: Counts = counts.unpack()?;
        let topic = Topic {
            name: name.parse()?,
            settings: settings::decode(&stored.bytes()?)?,
            created_at: created_at.time()?,
            modified_at: modified_at.time()?,
            stats: TopicStats {
                subscriptions: subscriptions.int()?,
                pending: pending.int()?,
                oldest_age_seconds: Duration::from_millis(age.int()?).as_secs(),
                stored_bytes: counts.stored_bytes(),
                spilled_bytes: counts.spilled_bytes(),
            },
            totals: TopicTotals {
                published: counts.sent,
                expired: counts.expired,
                damaged: counts.damaged,
            },
        };
        Ok((topic, revision.array()?))
    }

    /// The reaper's visit: one bounded step of whatever is due. It starts any deliveries that need it.
    pub async fn tend(&self) -> Result<Chores> {
        let reply = self.0.run(script!("lua/tend.lua"), vec![self.0.address().into()]).await?;
        let [needs_mover, unwanted_objects, expired, name] = reply.fields()?;
        if needs_mover.flag()? {
            self.start_deliveries();
        }
        if let count @ 1.. = expired.int::<u64>()? {
            tracing::warn!(
                tenant = %self.owner().id(), topic = %name.parse::<String>()?, count,
                "messages expired before every subscription had had them"
            );
        }
        Ok(Chores {
            unwanted_objects: unwanted_objects.rows(|[id]| id.array())?,
            ..Chores::default()
        })
    }
}
