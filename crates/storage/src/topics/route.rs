//! What a subscription makes of a window: the messages that pass its filter, in the form that it asked for.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use quick_cache::{Weighter, sync::Cache};
use usher_domain::{
    Result,
    limits::{KIB, MIB},
    queues::NewMessage,
    tenants::TenantId,
    topics::{Filter, Notification, SubscriptionSettings, TopicArn, TopicName},
};
use uuid::Uuid;

use super::{
    Log,
    steps::Order,
    subscriptions::read_stored,
    window::{Contents, MOST_BYTES},
};
use crate::{
    Patience, TenantStore,
    cache::weighed_cache,
    redis::reply::{Token, binary},
};

const CACHE_BYTES: usize = 32 * MIB;
const BYTES_BESIDE_A_POLICY: usize = 512;
/// At the most.
const PARSED_BYTES_PER_BYTE: usize = 16;
/// More work than these would hold up the thread that does every tenant's work with the store. The first
/// is in bytes of a policy, and the second in bytes of messages times what the filter costs for each.
const MOST_PARSED_IN_PLACE: usize = 4 * KIB;
const MOST_FILTERED_IN_PLACE: usize = 256 * KIB;
/// What reading a body as JSON costs, beside `Filter::cost`.
const COST_OF_READING: usize = 16;
/// Then a batch goes with what it has, so that its mover's claim does not lapse.
const LONGEST_SELECTION: Duration = Duration::from_millis(250);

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
        (BYTES_BESIDE_A_POLICY + PARSED_BYTES_PER_BYTE * policy) as u64
    }
}

/// By subscription and revision.
pub struct Routes(Cache<(Uuid, Token), Arc<Route>, ByBytes>);

impl Default for Routes {
    fn default() -> Self {
        Self(weighed_cache(CACHE_BYTES, CACHE_BYTES / BYTES_BESIDE_A_POLICY, ByBytes))
    }
}

impl Log {
    /// `None` if the subscription has changed, or gone, since the order.
    pub(super) async fn route(&self, order: &Order) -> Result<Option<Arc<Route>>> {
        let (routes, key) = (&self.shared().routes.0, (order.subscription, order.revision));
        if let Some(route) = routes.get(&key) {
            return Ok(Some(route));
        }
        let words = vec![self.0.key("subscriptions").into(), binary(order.subscription.as_bytes())];
        let stored = self.store().redis().call_with("HGET", words, Patience::Usual).await?;
        let stored = stored.present().map(read_stored).transpose()?;
        let Some((_, mut settings)) = stored.filter(|(revision, _)| *revision == order.revision)
        else {
            return Ok(None);
        };
        settings.inert.clear();
        let is_large =
            settings.filter_policy.as_ref().is_some_and(|text| text.len() > MOST_PARSED_IN_PLACE);
        let parse = move || Ok(Arc::new(Route { filter: settings.filter()?, settings }));
        let subscriber = self.store().tenant(order.subscriber.clone());
        let route = if is_large { subscriber.compute(parse).await } else { parse() }?;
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
    pub async fn select(
        self: &Arc<Self>,
        subscriber: &TenantStore,
        contents: &Arc<Contents>,
        terms: Terms,
    ) -> Result<Batch> {
        let notifications = contents.items.iter().flat_map(|item| &item.notification);
        let bytes = notifications.map(|notification| notification.publication.message.size());
        let work = self
            .filter
            .as_ref()
            .map_or(0, |filter| (COST_OF_READING + filter.cost()) * bytes.sum::<usize>());
        if work <= MOST_FILTERED_IN_PLACE {
            return self.gather(contents, terms);
        }
        let (route, contents) = (self.clone(), contents.clone());
        subscriber.compute(move || route.gather(&contents, terms)).await
    }

    fn gather(&self, contents: &Contents, terms: Terms) -> Result<Batch> {
        let SubscriptionSettings { queue, raw_delivery, region, .. } = &self.settings;
        let arn = TopicArn { region: region.clone(), account: terms.owner, topic: terms.topic };
        let (mut batch, mut bytes, began) = (Batch::default(), 0, Instant::now());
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
            let is_late = self.filter.is_some() && began.elapsed() >= LONGEST_SELECTION;
            if batch.messages.len() >= terms.most_messages || bytes >= MOST_BYTES || is_late {
                break;
            }
        }
        Ok(batch)
    }
}
