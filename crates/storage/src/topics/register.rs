//! A tenant's register of its subscriptions, which themselves live with their topics.
//!
//! One is entered here before it is made, and removed after it has ended. So the register lacks none,
//! but may name one that does not exist.

use std::time::{Duration, SystemTime};

use usher_domain::{
    ErrorKind, Result,
    limits::SUBSCRIPTIONS_PER_TENANT,
    topics::{Subscription, TopicArn},
};
use uuid::Uuid;

use super::{SubscriptionStore, subscriptions::no_such_subscription};
use crate::{
    Patience, TenantStore,
    format::layout::{Layout, layout},
    keys,
    redis::{
        Value,
        reply::{binary, if_found},
        script::script,
    },
    tenants::COMMANDS_PER_REQUEST,
};

/// An entry this old whose subscription does not exist was left by a call that was cut short. It allows
/// for the servers' clocks.
const ABANDONED_AFTER: Duration = Duration::from_secs(3600);

layout! {
    pub struct Registration {
        /// What the subscription counts as toward the subscriber's limits.
        pub bytes: u32,
        pub owner: String,
        pub log: String,
        pub topic: String,
        pub queue: String,
    }
}

impl TenantStore {
    /// One of the tenant's own, to whoever's topic.
    pub async fn subscription(&self, id: Uuid) -> Result<SubscriptionStore> {
        self.find_subscription(id, |_| true).await
    }

    /// The same if it is to this topic, or was to an earlier one of its name.
    pub async fn subscription_to(&self, topic: &TopicArn, id: Uuid) -> Result<SubscriptionStore> {
        let is_to_it = |entry: &Registration| {
            entry.owner == topic.account.as_str() && entry.topic == topic.topic.as_str()
        };
        self.find_subscription(id, is_to_it).await
    }

    async fn find_subscription(
        &self,
        id: Uuid,
        is_wanted: impl Fn(&Registration) -> bool,
    ) -> Result<SubscriptionStore> {
        let [_, register, _] = keys::subscriptions(&self.id);
        let words = vec![register.into(), binary(id.as_bytes())];
        let entry = self.store.redis().call_with("HGET", words, Patience::Usual).await?;
        let entry: Option<Registration> =
            entry.present().map(|entry| entry.unpack()).transpose()?;
        let entry = entry
            .filter(|entry| self.reaches(entry) && is_wanted(entry))
            .ok_or_else(no_such_subscription)?;
        self.registered(id, &entry)
    }

    /// Those in reach, oldest first. Some may not exist.
    pub async fn subscriptions(&self) -> Result<Vec<SubscriptionStore>> {
        let ([_, register, _], turn) = (keys::subscriptions(&self.id), self.take_turn().await?);
        let entries = self.store.redis().call("HGETALL", &[&register]).await?;
        drop(turn);
        let mut entries: Vec<(Uuid, Registration)> =
            entries.rows(|[id, entry]| Ok((Uuid::from_bytes(id.array()?), entry.unpack()?)))?;
        self.begin_work(entries.len() / COMMANDS_PER_REQUEST).await?;
        entries.retain(|(_, entry)| self.reaches(entry));
        entries.sort_unstable_by_key(|(id, _)| *id);
        entries.iter().map(|(id, entry)| self.registered(*id, entry)).collect()
    }

    fn reaches(&self, entry: &Registration) -> bool {
        self.topics.includes(&entry.topic) && self.queues.includes(&entry.queue)
    }

    fn registered(&self, id: Uuid, entry: &Registration) -> Result<SubscriptionStore> {
        let log = self.store.tenant(entry.owner.parse()?).log(entry.log.parse()?);
        Ok(SubscriptionStore { viewer: self.clone(), log, id })
    }

    /// For a tenant that is deleted.
    pub(crate) async fn end_subscriptions(&self) -> Result<()> {
        for subscription in self.subscriptions().await? {
            if_found(subscription.end().await)?;
            self.unregister(subscription.id).await?;
        }
        Ok(())
    }

    pub(super) async fn register(&self, id: Uuid, entry: &Registration) -> Result<()> {
        let most = SUBSCRIPTIONS_PER_TENANT;
        self.write_register(id, entry.packed(), most).await?.then_some(()).ok_or_else(|| {
            ErrorKind::LimitReached.because(format!("a tenant may have {most} subscriptions"))
        })
    }

    /// Only if it is registered.
    pub(super) async fn reregister(&self, id: Uuid, entry: &Registration) -> Result<()> {
        self.write_register(id, entry.packed(), 0).await.map(drop)
    }

    pub(super) async fn unregister(&self, id: Uuid) -> Result<()> {
        self.write_register(id, Vec::new(), 0).await.map(drop)
    }

    async fn write_register(&self, id: Uuid, entry: Vec<u8>, most: usize) -> Result<bool> {
        let keys = keys::subscriptions(&self.id).map(Into::into).into();
        let args = vec![binary(id.as_bytes()), Value::Bytes(entry.into()), (most as u32).into()];
        self.store.redis().run(script!("lua/register.lua"), keys, args).await?.flag()
    }
}

impl SubscriptionStore {
    /// For a list: `None` if it does not exist, and then an entry that was abandoned is removed.
    pub(super) async fn describe_listed(&self) -> Result<Option<Subscription>> {
        let subscription = if_found(self.describe().await)?;
        let age =
            self.id.get_timestamp().and_then(|made_at| SystemTime::from(made_at).elapsed().ok());
        if subscription.is_none() && age > Some(ABANDONED_AFTER) {
            self.viewer.unregister(self.id).await?;
        }
        Ok(subscription)
    }
}
