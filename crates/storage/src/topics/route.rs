//! What a subscription makes of a window: the messages that pass its filter, in the form that it asked for.

use std::sync::Arc;

use quick_cache::{Weighter, sync::Cache};
use tokio::task::spawn_blocking;
use usher_domain::{
    Error, Result,
    limits::{KIB, MIB},
    queues::NewMessage,
    tenants::TenantId,
    topics::{Filter, Notification, SubscriptionSettings, TopicArn, TopicName},
};
use uuid::Uuid;

use super::{
    Log,
    steps::Order,
    window::{Contents, MOST_BYTES},
};
use crate::{
    Patience,
    format::settings,
    redis::reply::{Token, binary},
};

const CACHE_BYTES: usize = 16 * MIB;
const BYTES_BESIDE_A_POLICY: usize = 512;
/// Filtering more than this could hold up the thread that does every tenant's work with the store.
const MOST_FILTERED_IN_PLACE: usize = 4 * KIB;

/// A subscription's settings, ready for use.
pub struct Route {
    pub settings: SubscriptionSettings,
    filter: Option<Filter>,
}

#[derive(Clone)]
struct ByBytes;

impl Weighter<(Uuid, Token), Arc<Route>> for ByBytes {
    fn weight(&self, _: &(Uuid, Token), route: &Arc<Route>) -> u64 {
        let policy = route.settings.filter_policy.as_ref().map_or(0, String::len);
        (BYTES_BESIDE_A_POLICY + 2 * policy) as u64
    }
}

/// By subscription and revision.
pub struct Routes(Cache<(Uuid, Token), Arc<Route>, ByBytes>);

impl Default for Routes {
    fn default() -> Self {
        Self(Cache::with_weighter(CACHE_BYTES / BYTES_BESIDE_A_POLICY, CACHE_BYTES as u64, ByBytes))
    }
}

impl Log {
    /// `None` once the subscription is gone. It may be newer than the order's revision, never older.
    pub(super) async fn route(&self, order: &Order) -> Result<Option<Arc<Route>>> {
        let (routes, key) = (&self.shared().routes.0, (order.subscription, order.revision));
        if let Some(route) = routes.get(&key) {
            return Ok(Some(route));
        }
        let words = vec![self.0.key("subscriptions").into(), binary(order.subscription.as_bytes())];
        let stored = self.store().redis().call_with("HGET", words, Patience::Usual).await?;
        let Some(stored) = stored.present() else { return Ok(None) };
        let mut settings: SubscriptionSettings = settings::decode(&stored.bytes()?)?;
        settings.inert.clear();
        let policy = settings.filter_policy.as_ref();
        let filter =
            policy.map(|policy| Filter::parse(policy, settings.filter_scope)).transpose()?;
        let route = Arc::new(Route { settings, filter });
        routes.insert(key, route.clone());
        Ok(Some(route))
    }
}

/// What a batch depends on, besides the route and the window.
pub struct Terms {
    pub owner: TenantId,
    pub topic: TopicName,
    pub signature_version: u8,
    /// How many of the topic's messages came before the window.
    pub passed: u64,
    pub most_messages: usize,
    /// The position in the window at which to stop.
    pub end: usize,
}

/// Messages that pass a filter, each with its position in its window.
#[derive(Default)]
pub struct Batch {
    pub messages: Vec<NewMessage>,
    pub positions: Vec<usize>,
    /// The position after the last that was looked at.
    pub end: usize,
}

impl Batch {
    /// Keeps the leading messages that are of the first one's kind.
    pub fn keep_alike(&mut self, kind: impl Fn(&NewMessage) -> bool) {
        if let Some(count) =
            self.messages.iter().position(|one| kind(one) != kind(&self.messages[0]))
        {
            self.end = self.positions[count];
            self.messages.truncate(count);
            self.positions.truncate(count);
        }
    }
}

impl Route {
    pub async fn select(self: &Arc<Self>, contents: &Arc<Contents>, terms: Terms) -> Result<Batch> {
        let sizes = contents.items.iter().flat_map(|item| &item.notification);
        let sizes = sizes.map(|notification| notification.publication.message.size());
        if self.filter.is_none() || sizes.sum::<usize>() <= MOST_FILTERED_IN_PLACE {
            return self.gather(contents, terms);
        }
        let (route, contents) = (self.clone(), contents.clone());
        let batch = spawn_blocking(move || route.gather(&contents, terms)).await;
        batch.map_err(|error| Error::internal(error.to_string()))?
    }

    fn gather(&self, contents: &Contents, terms: Terms) -> Result<Batch> {
        let SubscriptionSettings { queue, raw_delivery, region, .. } = &self.settings;
        let arn = TopicArn { region: region.clone(), account: terms.owner, topic: terms.topic };
        let (mut batch, mut bytes) = (Batch::default(), 0);
        for (item, sequence) in contents.items[..terms.end].iter().zip(terms.passed + 1..) {
            let passes = |one: &&Notification| {
                self.filter
                    .as_ref()
                    .is_none_or(|filter| filter.passes(&one.publication.message, &item.candidate))
            };
            if let Some(notification) = item.notification.as_ref().ok().filter(passes) {
                let message = match raw_delivery {
                    true => notification.raw(&arn.topic, queue),
                    false => {
                        notification.wrapped((&arn, terms.signature_version), sequence, queue)?
                    }
                };
                bytes += message.body.len();
                batch.messages.push(message);
                batch.positions.push(batch.end);
            }
            batch.end += 1;
            if batch.messages.len() >= terms.most_messages || bytes >= MOST_BYTES {
                break;
            }
        }
        Ok(batch)
    }
}
