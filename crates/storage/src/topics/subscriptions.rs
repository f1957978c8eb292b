//! Making, reading, changing and ending subscriptions.

use std::{pin::pin, time::Duration};

use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::time::{sleep, timeout};
use usher_domain::{
    Error, ErrorKind, Result,
    limits::{BATCH_BYTES, SUBSCRIPTIONS_PER_TOPIC},
    tenants::TenantId,
    topics::{Lag, Subscription, SubscriptionSettings, TopicName},
};
use uuid::Uuid;

use super::{Log, Registration, TopicStore};
use crate::{
    TenantStore,
    catalog::DESCRIBED_AT_ONCE,
    format::settings,
    queues::{Creation, RACE_ATTEMPTS, contended},
    redis::{
        Value,
        reply::{Reply, Token, binary, if_found, unexpected},
        script::{Script, script},
    },
};

/// What the store needs for a subscription besides its settings, in all the places that know of it.
const BYTES_BESIDE_SETTINGS: usize = 1500;
const DESCRIBED_PER_TURN: usize = 500;
const ENDED_PER_SCRIPT: usize = 200;
/// Before a change or an end, what was published gets this long to be delivered as things were.
const LONGEST_CATCH_UP: Duration = Duration::from_secs(1);
const CATCH_UP_POLL: Duration = Duration::from_millis(10);

/// A subscription as its subscriber, or its topic's owner, may see it. It need not exist.
pub struct SubscriptionStore {
    pub(super) viewer: TenantStore,
    pub(super) log: Log,
    pub(super) id: Uuid,
}

struct Reading {
    subscription: Subscription,
    /// How many of the topic's messages it has passed.
    passed: u64,
    /// Only the subscriber is told.
    revision: Option<Token>,
}

/// A subscription's revision and settings, which are stored together so that they are read together.
pub fn read_stored(stored: Reply) -> Result<(Token, SubscriptionSettings)> {
    let stored = stored.bytes()?;
    let (revision, rest) =
        stored.split_first_chunk().ok_or_else(|| unexpected("a subscription"))?;
    Ok((*revision, settings::decode(rest)?))
}

pub fn no_such_subscription() -> Error {
    ErrorKind::SubscriptionNotFound.because("there is no such subscription")
}

fn out_of_reach() -> Error {
    ErrorKind::MissingScope.because("this needs a key that reaches the subscribed queue")
}

impl TenantStore {
    /// Subscribes one of this tenant's queues, which need not exist. A topic that has not invited
    /// the tenant is not found, just as if it did not exist.
    pub async fn subscribe(
        &self,
        (owner, name): (&TenantId, &TopicName),
        settings: &SubscriptionSettings,
    ) -> Result<Creation<Subscription>> {
        self.topic_in_reach(name.clone())?;
        self.check_subscription(name, settings)?;
        let topic = self.store.tenant(owner.clone()).topic(name.clone());
        topic.on_log(async |log| self.subscribe_to(log, name, settings).await).await
    }

    async fn subscribe_to(
        &self,
        log: Log,
        topic: &TopicName,
        settings: &SubscriptionSettings,
    ) -> Result<Creation<Subscription>> {
        let subscribe = async |new: &[Value]| -> Result<Option<Uuid>> {
            let endpoint = [self.id.as_str().into(), settings.queue.as_str().into()];
            let id = log.0.run(script!("lua/subscribe.lua"), [&endpoint, new].concat()).await?;
            Ok(Uuid::from_slice(&id.bytes()?).ok())
        };
        let handle = |id| SubscriptionStore { viewer: self.clone(), log: log.clone(), id };
        if let Some(id) = subscribe(&[]).await? {
            return handle(id).describe().await.map(Creation::Existed);
        }

        let (new, stored) = (handle(Uuid::now_v7()), settings::encode(settings)?);
        let _room = self.reserve_for_settings(None, stored.len()).await?;
        self.register(new.id, &new.registration(topic, settings, stored.len())).await?;
        let (revision, most) = (binary(&rand::random::<Token>()), SUBSCRIPTIONS_PER_TOPIC as u32);
        let outcome =
            subscribe(&[binary(new.id.as_bytes()), stored.into(), revision, most.into()]).await;
        match &outcome {
            Ok(Some(id)) if *id == new.id => {
                // The reaper may have finished with a tenant that was deleted meanwhile.
                if let Err(error @ Error { kind: ErrorKind::TenantNotFound, .. }) =
                    self.profile().await
                {
                    return new.end().await.and(Err(error));
                }
                return new.describe().await.map(Creation::Created);
            }
            Err(error) if error.kind != ErrorKind::TopicNotFound => {}
            _ => self.unregister(new.id).await?,
        }
        let too_many =
            || ErrorKind::LimitReached.because(format!("a topic may have {most} subscriptions"));
        handle(outcome?.ok_or_else(too_many)?).describe().await.map(Creation::Existed)
    }

    fn check_subscription(&self, topic: &TopicName, settings: &SubscriptionSettings) -> Result<()> {
        let SubscriptionSettings { queue, dead_letter_queue, .. } = settings;
        for name in [queue].into_iter().chain(dead_letter_queue) {
            self.queue_in_reach(name.clone())?;
        }
        if queue.is_fifo() && !topic.is_fifo() {
            return Err(Error::invalid(
                "queueName: a FIFO queue can subscribe only to a FIFO topic",
            ));
        }
        if dead_letter_queue.as_ref().is_some_and(|name| name.is_fifo() != queue.is_fifo()) {
            return Err(Error::invalid(
                "the dead-letter queue must be a FIFO queue if, and only if, the subscribed queue is",
            ));
        }
        if dead_letter_queue.as_ref() == Some(queue) {
            return Err(Error::invalid("the dead-letter queue must not be the subscribed queue"));
        }
        settings.filter().map(drop).map_err(|error| error.at("filterPolicy"))
    }

    /// For metrics, so without their filter policies, which can be large.
    pub async fn all_subscriptions(&self) -> Result<Vec<Subscription>> {
        let (listed, mut all) = (self.subscriptions().await?, Vec::new());
        let mut rest = &listed[..];
        while !rest.is_empty() {
            let (mut found, looked_at) =
                self.describe_subscriptions(&rest[..rest.len().min(DESCRIBED_PER_TURN)]).await?;
            found
                .iter_mut()
                .flat_map(|one| &mut one.settings)
                .for_each(|own| own.filter_policy = None);
            all.extend(found);
            rest = &rest[looked_at..];
        }
        Ok(all)
    }

    /// Describes those that exist, in order, until they come to the size of a reply. Also gives how
    /// many it looked at.
    pub async fn describe_subscriptions(
        &self,
        listed: &[SubscriptionStore],
    ) -> Result<(Vec<Subscription>, usize)> {
        self.begin_work(listed.len()).await?;
        let _turn = self.take_turn().await?;
        let readings = stream::iter(listed).map(SubscriptionStore::describe_listed);
        let mut readings = pin!(readings.buffered(DESCRIBED_AT_ONCE));
        let (mut found, mut looked_at, mut bytes) = (Vec::new(), 0, 0);
        while bytes < BATCH_BYTES
            && let Some(reading) = readings.try_next().await?
        {
            let settings = reading.as_ref().and_then(|one| one.settings.as_ref());
            bytes += settings.map(settings::encode).transpose()?.map_or(0, |stored| stored.len());
            looked_at += 1;
            found.extend(reading);
        }
        Ok((found, looked_at))
    }
}

impl TopicStore {
    pub async fn subscription(&self, id: Uuid) -> Result<SubscriptionStore> {
        Ok(SubscriptionStore { viewer: self.tenant.clone(), log: self.log().await?, id })
    }

    /// Of all tenants, oldest first.
    pub async fn subscriptions(&self) -> Result<Vec<SubscriptionStore>> {
        self.on_log(async |log| {
            let handle =
                |id| SubscriptionStore { viewer: self.tenant.clone(), log: log.clone(), id };
            let _turn = self.tenant.take_turn().await?;
            Ok(log.subscription_ids().await?.into_iter().map(handle).collect())
        })
        .await
    }
}

impl Log {
    async fn subscription_ids(&self) -> Result<Vec<Uuid>> {
        let ids = self.0.run(script!("lua/list_subscriptions.lua"), Vec::new()).await?;
        let mut ids = ids.rows(|[id]| id.array().map(Uuid::from_bytes))?;
        ids.sort_unstable();
        Ok(ids)
    }

    pub(super) async fn end_uninvited(&self) -> Result<()> {
        for ids in self.subscription_ids().await?.chunks(ENDED_PER_SCRIPT) {
            self.end("", ids).await?;
        }
        Ok(())
    }

    /// See `lua/unsubscribe.lua`.
    async fn end(&self, tenant: &str, ids: &[Uuid]) -> Result<u64> {
        let args = [tenant.into()].into_iter().chain(ids.iter().map(|id| binary(id.as_bytes())));
        self.0.run(script!("lua/unsubscribe.lua"), args.collect()).await?.int()
    }
}

impl SubscriptionStore {
    pub fn id(&self) -> Uuid {
        self.id
    }

    pub async fn describe(&self) -> Result<Subscription> {
        Ok(self.read().await?.subscription)
    }

    async fn read(&self) -> Result<Reading> {
        let reply = self.run(script!("lua/describe_subscription.lua"), []).await?;
        let [topic, exists, subscriber, passed, published, age, expired, stored, obstacle] =
            reply.fields()?;
        let (revision, settings) = stored.present().map(read_stored).transpose()?.unzip();
        let settings = settings.filter(|own| self.viewer.queues.includes(own.queue.as_str()));
        let passed = passed.int()?;
        let subscription = Subscription {
            id: self.id,
            topic: topic.parse()?,
            topic_owner: self.log.owner().id().clone(),
            is_topic_deleted: !exists.flag()?,
            subscriber: subscriber.parse()?,
            lag: Lag {
                pending: published.int::<u64>()?.saturating_sub(passed),
                oldest_age_seconds: Duration::from_millis(age.int()?).as_secs(),
                expired: expired.int()?,
            },
            obstacle: obstacle
                .present()
                .filter(|_| settings.is_some())
                .map(Reply::parse)
                .transpose()?,
            settings,
        };
        Ok(Reading { subscription, passed, revision })
    }

    /// Applies `change` to the latest settings. Only the subscriber may, and the queue stays the same.
    pub async fn configure<E: From<Error>>(
        &self,
        change: impl Fn(&mut SubscriptionSettings) -> Result<(), E>,
    ) -> Result<Subscription, E> {
        self.catch_up().await;
        for _ in 0..RACE_ATTEMPTS {
            let Reading { subscription: Subscription { topic, settings, .. }, revision, .. } =
                self.read().await?;
            let (old, revision) = settings.zip(revision).ok_or_else(out_of_reach)?;
            let mut new = old.clone();
            change(&mut new)?;
            self.viewer.check_subscription(&topic, &new)?;
            let (old_length, stored) = (settings::encode(&old)?.len(), settings::encode(&new)?);
            let _room = self.viewer.reserve_for_settings(Some(old_length), stored.len()).await?;
            let registration = self.registration(&topic, &new, stored.len());
            let args = [stored.into(), binary(&rand::random::<Token>()), binary(&revision)];
            if self.run(script!("lua/change_subscription.lua"), args).await?.flag()? {
                self.viewer.reregister(self.id, &registration).await?;
                let is_dropped =
                    |name: &_| *name != new.queue && Some(name) != new.dead_letter_queue.as_ref();
                if let Some(name) = old.dead_letter_queue.filter(is_dropped) {
                    self.viewer.forget_subscription_in(&name, self.id).await?;
                }
                return Ok(self.describe().await?);
            }
        }
        Err(contended().into())
    }

    /// What it still has not had after a moment is no longer kept for it.
    pub async fn unsubscribe(&self) -> Result<()> {
        if let Ok(Reading { subscription, revision: Some(_), .. }) = self.read().await {
            subscription.settings.ok_or_else(out_of_reach)?;
        }
        self.catch_up().await;
        self.end().await?;
        // A mover would do this too, but a list would count it until then.
        self.viewer.unregister(self.id).await
    }

    pub(super) async fn end(&self) -> Result<()> {
        let ended = if_found(self.log.end(self.viewer.id.as_str(), &[self.id]).await)?;
        (ended == Some(1)).then_some(()).ok_or_else(no_such_subscription)
    }

    async fn catch_up(&self) {
        let mut published = None;
        let wait = async {
            while let Ok(Reading { subscription, passed, .. }) = self.read().await
                && passed < *published.get_or_insert(passed + subscription.lag.pending)
                && subscription.obstacle.is_none()
            {
                sleep(CATCH_UP_POLL).await;
            }
        };
        let _ = timeout(LONGEST_CATCH_UP, wait).await;
    }

    fn registration(
        &self,
        topic: &TopicName,
        settings: &SubscriptionSettings,
        length: usize,
    ) -> Registration {
        Registration {
            bytes: (BYTES_BESIDE_SETTINGS + topic.as_str().len() + length + length / 4) as u32,
            owner: self.log.owner().id().to_string(),
            log: self.log.0.name().to_string(),
            topic: topic.to_string(),
            queue: settings.queue.to_string(),
        }
    }

    async fn run<const N: usize>(&self, script: &Script, more: [Value; N]) -> Result<Reply> {
        let args =
            [self.viewer.id.as_str().into(), binary(self.id.as_bytes())].into_iter().chain(more);
        if_found(self.log.0.run(script, args.collect()).await)?.ok_or_else(no_such_subscription)
    }
}
