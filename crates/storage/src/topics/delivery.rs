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
    topics::Obstacle,
};
use uuid::Uuid;

use super::{
    Log, Report,
    route::{Batch, Route, Terms},
    steps::{Order, Outcome, Task},
    window::{Contents, Item, Window},
};
use crate::{
    TenantStore,
    format::chunk::Unreadable,
    outbox::{Admission, Arrival},
    queues::QueueStore,
    redis::reply::if_found,
};

const UNAVAILABLE: Outcome = Outcome::HeldUp(Obstacle::Unavailable, 0);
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
            let report = report.unwrap_or_else(|| current.no_progress(Outcome::Left));
            order = self.report(report).await.ok().flatten();
        }
    }
}

impl Order {
    fn no_progress(&self, outcome: Outcome) -> Report {
        Report {
            subscription: self.subscription,
            from: self.spot,
            to: self.spot,
            ..Report::default()
        }
        .with(outcome)
    }

    /// Past the first `count` of its window's messages.
    fn progress(&self, contents: &Contents, count: usize) -> Report {
        let damaged =
            contents.items[..count].iter().filter(|item| item.notification.is_err()).count();
        Report {
            to: contents.items.get(count).map_or(contents.end, |next| next.spot),
            count: count as u32 + contents.lost,
            damaged: damaged as u32 + contents.lost,
            ..self.no_progress(Outcome::Ready)
        }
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
            most_messages: if matches!(order.task, Task::Probe(_)) { 1 } else { usize::MAX },
            absent: BTreeSet::new(),
        }
    }

    pub async fn carry_out(&mut self, order: &Order) -> Report {
        let outcome = self.try_to_carry_out(order).await;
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
            order.no_progress(Outcome::HeldUp(obstacle, 0))
        });
        if let count @ 1.. = report.damaged {
            tracing::error!(%tenant, %topic, %subscription, count, "damaged messages were passed over");
        }
        report
    }

    async fn try_to_carry_out(&mut self, order: &Order) -> Result<Report> {
        if !matches!(order.task, Task::Close) {
            match [self.log.owner().is_active().await?, self.subscriber.is_active().await?] {
                [None, _] | [_, None] => return Ok(order.no_progress(Outcome::Ended)),
                [Some(true), Some(true)] => {}
                _ => return Ok(order.no_progress(UNAVAILABLE)),
            }
        }
        let Some(_turn) = self.subscriber.take_delivery_turn().await else {
            return Ok(order.no_progress(UNAVAILABLE));
        };
        let Some(route) = self.log.route(order).await? else {
            return Ok(order.no_progress(Outcome::Ready));
        };
        match &order.task {
            Task::Deliver(window) => self.deliver(order, window, &route).await,
            Task::Probe(needs) => Ok(order.no_progress(self.probe(&route, *needs).await?)),
            Task::Close => {
                self.close(order, &route).await.map(|()| order.no_progress(Outcome::Closed))
            }
        }
    }

    /// The subscribed queue, and any dead-letter queue.
    fn queues(&self, route: &Route) -> (QueueStore, Option<QueueStore>) {
        let queue = |name: &QueueName| self.subscriber.queue(name.clone());
        (queue(&route.settings.queue), route.settings.dead_letter_queue.as_ref().map(queue))
    }

    async fn probe(&self, route: &Route, needs: u64) -> Result<Outcome> {
        let has_room = async |queue: &QueueStore| {
            Ok::<_, Error>(
                queue.probe(needs).await?.is_some()
                    && queue.reserve_for_published(needs, 1).await?.is_ok(),
            )
        };
        let (queue, dead_letters) = self.queues(route);
        let has_room = match (has_room(&queue).await, dead_letters) {
            (Ok(true), _) => true,
            (own, None) => own?,
            // Either may be the one that the next message is for.
            (own, Some(dead_letters)) => has_room(&dead_letters).await.or(own)?,
        };
        Ok(if has_room { Outcome::Ready } else { Outcome::HeldUp(Obstacle::QueueFull, needs) })
    }

    async fn deliver(
        &mut self,
        order: &Order,
        window: &Window,
        route: &Arc<Route>,
    ) -> Result<Report> {
        let contents = &window.contents(&self.log).await?;
        let terms = self.terms(order, contents);
        let mut batch = route.select(&self.subscriber, contents, terms).await?;
        let Some(&first) = batch.positions.first() else {
            return Ok(order.progress(contents, batch.end));
        };
        let target = self.choose_target(route, &mut batch).await?;
        let spot = |position: Option<&usize>| position.map_or(0, |at| contents.items[*at].spot);
        let arrival = Arrival {
            lane: order.subscription.into_bytes().into(),
            first: spot(batch.positions.first()),
            last: spot(batch.positions.last()),
            footprint: 0,
            pass: self.pass.to_vec(),
        };
        let (admission, needs) =
            target.accept_published(arrival, &batch.messages, contents.is_any_encrypted).await?;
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
            Admission::SettingsChanged => first,
            Admission::Full if batch.messages.len() > 1 => {
                self.most_messages = 1;
                first
            }
            Admission::Full => {
                return Ok(order
                    .progress(contents, first)
                    .with(Outcome::HeldUp(Obstacle::QueueFull, needs)));
            }
        };
        Ok(order.progress(contents, done))
    }

    /// A dead-letter queue, if there is one, takes what the subscribed queue would refuse from a sender.
    /// The batch is cut down to what goes to one queue, so that each remembers only spots that are done with.
    async fn choose_target(&self, route: &Route, batch: &mut Batch) -> Result<QueueStore> {
        let (queue, dead_letters) = self.queues(route);
        let Some(dead_letters) = dead_letters else { return Ok(queue) };
        let Some(known) = if_found(queue.current_settings().await)? else {
            return Ok(dead_letters);
        };
        let fits = |message: &NewMessage| {
            message.size() <= known.settings.sqs.max_message_bytes as usize
                && message.attributes.iter().count() <= MESSAGE_ATTRIBUTES
        };
        batch.keep_alike(fits);
        let is_for_queue = batch.messages.iter().all(fits)
            || if_found(dead_letters.current_settings().await)?.is_none();
        Ok(if is_for_queue { queue } else { dead_letters })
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

    async fn close(&self, order: &Order, Route { settings, .. }: &Route) -> Result<()> {
        for name in [&settings.queue].into_iter().chain(&settings.dead_letter_queue) {
            self.subscriber.forget_subscription_in(name, order.subscription).await?;
        }
        self.subscriber.unregister(order.subscription).await
    }
}

impl TenantStore {
    pub(super) async fn forget_subscription_in(&self, queue: &QueueName, id: Uuid) -> Result<()> {
        self.queue(queue.clone()).forget_lane(id.as_bytes(), END_OF_ANY_LOG).await
    }
}
