//! Brings a subscription's messages to its queue. Each subscription that is behind has a mover of its
//! own, so none waits for another. A mover repeats three steps, any of which may be cut short or raced:
//!
//! 1. The log gives it an order, with the cursor's spot and a window from there.
//! 2. It brings the messages that pass the filter to the queue, which takes each spot once.
//! 3. It reports how far it got, which moves the cursor.

use std::{collections::BTreeSet, sync::Arc};

use bytes::Bytes;
use usher_domain::{
    Error, ErrorKind, Result,
    limits::MESSAGE_ATTRIBUTES,
    queues::{NewMessage, QueueName},
    topics::{Obstacle, SubscriptionSettings},
};
use uuid::Uuid;

use super::{
    Log, Report,
    route::{Batch, Route, Terms},
    steps::Order,
    window::{Contents, Item, Window},
};
use crate::{
    TenantStore,
    format::chunk::Unreadable,
    outbox::{Admission, Arrival},
    queues::{Known, QueueStore},
    redis::reply::if_found,
};

/// After every spot.
const END_OF_ANY_LOG: u64 = u64::MAX;

impl Log {
    /// Gives a mover to each subscription that needs one. If this fails, the reaper does it.
    pub(super) fn start_deliveries(&self) {
        let log = self.clone();
        self.store().spawn(async move {
            while !log.store().draining().is_cancelled()
                && let Ok((orders, may_be_more)) = log.claim().await
            {
                orders.into_iter().for_each(|order| log.store().spawn(log.clone().serve(order)));
                if !may_be_more {
                    break;
                }
            }
        });
    }

    async fn serve(self, first: Order) {
        let (mut mover, mut order) = (Mover::new(&self, &first), Some(first));
        while let Some(current) = order {
            let report =
                self.store().draining().run_until_cancelled(mover.carry_out(&current)).await;
            let report = report.unwrap_or_else(|| current.no_progress("left"));
            order = self.report(report).await.ok().flatten();
        }
    }
}

impl Order {
    fn no_progress(&self, outcome: &str) -> Report {
        let (subscription, outcome) = (self.subscription, outcome.to_owned());
        Report { subscription, from: self.spot, to: self.spot, outcome, ..Report::default() }
    }

    /// Past the first `count` of its window's messages.
    fn progress(&self, contents: &Contents, count: usize) -> Report {
        let damaged =
            contents.items[..count].iter().filter(|item| item.notification.is_err()).count();
        Report {
            to: contents.items.get(count).map_or(contents.end, |next| next.spot),
            count: count as u32 + contents.lost,
            damaged: damaged as u32 + contents.lost,
            ..self.no_progress("ready")
        }
    }
}

impl Report {
    fn held_up(self, obstacle: Obstacle, needs: u64) -> Self {
        Self { outcome: obstacle.as_str().to_owned(), needs, ..self }
    }
}

/// What a mover remembers from one order to the next.
pub struct Mover {
    log: Log,
    subscriber: TenantStore,
    /// The last that a queue gave. Each order was read after that.
    pass: Bytes,
    /// After a queue had no room, a batch is one message, and then doubles.
    most_messages: usize,
    /// The spots of the last window whose chunks were not found.
    absent: BTreeSet<u64>,
}

impl Mover {
    pub fn new(log: &Log, order: &Order) -> Self {
        Self {
            log: log.clone(),
            subscriber: log.store().tenant(order.subscriber.clone()),
            pass: Bytes::new(),
            most_messages: if order.needs.is_some() { 1 } else { usize::MAX },
            absent: BTreeSet::new(),
        }
    }

    pub async fn carry_out(&mut self, order: &Order) -> Report {
        let outcome = match &order.window {
            Some(window) => self.deliver(order, window).await,
            None => self.close(order).await,
        };
        let (tenant, topic, subscription) =
            (self.log.owner().id(), &order.topic, order.subscription);
        let report = outcome.unwrap_or_else(|Error { kind, detail }| {
            let obstacle = match kind {
                ErrorKind::QueueNotFound => Obstacle::QueueMissing,
                ErrorKind::StoreFull => Obstacle::QueueFull,
                _ => Obstacle::Unavailable,
            };
            if kind == ErrorKind::Internal {
                tracing::error!(%tenant, %topic, %subscription, error = &*detail, "a delivery failed");
            }
            order.no_progress("").held_up(obstacle, 0)
        });
        if let count @ 1.. = report.damaged {
            tracing::error!(%tenant, %topic, %subscription, count, "damaged messages were passed over");
        }
        report
    }

    async fn deliver(&mut self, order: &Order, window: &Window) -> Result<Report> {
        let unavailable = || Ok(order.no_progress("").held_up(Obstacle::Unavailable, 0));
        match [self.log.owner().is_active().await?, self.subscriber.is_active().await?] {
            [None, _] | [_, None] => return Ok(order.no_progress("ended")),
            [Some(true), Some(true)] => {}
            _ => return unavailable(),
        }
        let (Some(route), Some(_turn)) =
            (self.log.route(order).await?, self.subscriber.take_delivery_turn().await)
        else {
            return unavailable();
        };
        let SubscriptionSettings { queue, dead_letter_queue, .. } = &route.settings;
        let (queue, dead_letters) = (
            self.subscriber.queue(queue.clone()),
            dead_letter_queue.clone().map(|name| self.subscriber.queue(name)),
        );
        match (
            self.deliver_to(order, window, &route, (&queue, dead_letters.as_ref())).await,
            &dead_letters,
        ) {
            (Err(error), Some(dead_letters)) if error.kind == ErrorKind::QueueNotFound => {
                if if_found(queue.probe(0).await)?.is_some() {
                    return Err(error);
                }
                self.deliver_to(order, window, &route, (dead_letters, None)).await
            }
            (outcome, _) => outcome,
        }
    }

    /// With `dead_letters`, that gets the messages which `queue` would refuse from a sender.
    async fn deliver_to(
        &mut self,
        order: &Order,
        window: &Window,
        route: &Arc<Route>,
        (queue, dead_letters): (&QueueStore, Option<&QueueStore>),
    ) -> Result<Report> {
        // A subscription that is held up is tried again without reading any body.
        if let Some(needs) = order.needs
            && (queue.probe(needs).await?.is_none() || queue.reserve(needs).await?.is_err())
        {
            return Ok(order.no_progress("").held_up(Obstacle::QueueFull, needs));
        }
        let contents = &window.contents(&self.log).await?;
        let mut batch = route.select(contents, self.terms(order, contents)).await?;
        let Some(&first) = batch.positions.first() else {
            return Ok(order.progress(contents, batch.end));
        };

        let mut target = queue;
        if let Some(dead_letters) = dead_letters {
            let limit = queue.current_settings().await?.settings.sqs.max_message_bytes as usize;
            let fits = |one: &NewMessage| {
                one.size() <= limit && one.attributes.iter().count() <= MESSAGE_ATTRIBUTES
            };
            // Each batch goes whole to one queue, so that each remembers only spots that are done with.
            batch.keep_alike(fits);
            target = if fits(&batch.messages[0]) { queue } else { dead_letters };
        }
        let known = target.known_settings().await?;
        let (admission, needs) = self.bring(order, contents, &batch, (target, &known)).await?;
        let done = match admission {
            Admission::Taken => {
                self.most_messages = self.most_messages.saturating_mul(2);
                batch.end
            }
            Admission::Had(last) => contents.items.partition_point(|item| item.spot <= last),
            Admission::NeedsPass(pass) => {
                self.pass = pass;
                first
            }
            Admission::SettingsChanged => target.learn_settings().await.map(|_| first)?,
            Admission::Full if batch.messages.len() > 1 => {
                self.most_messages = 1;
                first
            }
            Admission::Full => {
                return Ok(order.progress(contents, first).held_up(Obstacle::QueueFull, needs));
            }
        };
        Ok(order.progress(contents, done))
    }

    /// A chunk that was spilled or dropped since the order never comes back to memory. So one that is not
    /// found ends the batch, but if a later order has it there still, it is lost.
    fn terms(&mut self, order: &Order, contents: &Contents) -> Terms {
        let is_absent =
            |item: &Item| item.notification.as_ref().is_err_and(|why| *why == Unreadable::Absent);
        let is_in_doubt = |item: &Item| is_absent(item) && !self.absent.contains(&item.spot);
        let end = contents.items.iter().position(is_in_doubt).unwrap_or(contents.items.len());
        self.absent =
            contents.items.iter().filter(|item| is_absent(item)).map(|item| item.spot).collect();
        Terms {
            owner: self.log.owner().id().clone(),
            topic: order.topic.clone(),
            signature_version: order.signature_version,
            passed: order.passed,
            most_messages: self.most_messages,
            end,
        }
    }

    async fn bring(
        &self,
        order: &Order,
        contents: &Contents,
        batch: &Batch,
        (queue, known): (&QueueStore, &Known),
    ) -> Result<(Admission, u64)> {
        let spot = |position: Option<&usize>| position.map_or(0, |at| contents.items[*at].spot);
        let arrival = Arrival {
            lane: order.subscription.into_bytes().into(),
            first: spot(batch.positions.first()),
            last: spot(batch.positions.last()),
            footprint: 0,
            pass: self.pass.to_vec(),
        };
        queue.accept_published(known, arrival, &batch.messages).await
    }

    /// Removes what the subscriber has of a subscription that has ended.
    async fn close(&self, order: &Order) -> Result<Report> {
        if let Some(route) = self.log.route(order).await? {
            for name in [&route.settings.queue].into_iter().chain(&route.settings.dead_letter_queue)
            {
                self.subscriber.forget_subscription_in(name, order.subscription).await?;
            }
        }
        self.subscriber.unregister(order.subscription).await?;
        Ok(order.no_progress("forgotten"))
    }
}

impl TenantStore {
    pub(super) async fn forget_subscription_in(&self, queue: &QueueName, id: Uuid) -> Result<()> {
        self.queue(queue.clone()).forget_lane(id.as_bytes(), END_OF_ANY_LOG).await
    }
}
