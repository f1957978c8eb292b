//! Movers are stopped, raced and resumed between their steps, while the log is spilled and trimmed.

use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::json;
use usher_domain::{
    queues::{MessageState, NewMessage},
    topics::{DEFAULT_REGION, Lag, Obstacle, Publication, SubscriptionSettings, TopicSettings},
};

use super::{delivery::Mover, steps::Order, *};
use crate::{
    queues::{Creation, QueueStore},
    testing::{TestStore, message},
};

/// A topic whose deliveries happen only when a test makes them.
struct Rig {
    store: TestStore,
    topic: TopicStore,
    log: Log,
}

impl Rig {
    async fn start(attributes: serde_json::Value) -> Self {
        let (store, mut settings) = (TestStore::start().await, TopicSettings::default());
        store.tenant.store.begin_draining();
        settings.attributes.apply(&serde_json::from_value(attributes).unwrap());
        let topic = store.tenant.topic("events".parse().unwrap());
        topic.create(&settings).await.unwrap();
        Self { log: topic.log().await.unwrap(), topic, store }
    }

    async fn subscribe(&self, queue: &str, policy: Option<&str>) -> SubscriptionStore {
        let mut settings = SubscriptionSettings::new(queue.parse().unwrap(), DEFAULT_REGION.into());
        settings.set_filter_policy(policy);
        let (tenant, topic) = (&self.store.tenant, self.topic.name());
        let Creation::Created(new) =
            tenant.subscribe((tenant.id(), topic), &settings).await.unwrap()
        else {
            panic!("it was subscribed");
        };
        tenant.subscription(new.id).await.unwrap()
    }

    async fn publish(&self, numbers: impl IntoIterator<Item = usize>) {
        let publication = |number: usize| {
            let attributes = json!({"rest": {"type": "Number", "value": (number % 3).to_string()}});
            let attributes = serde_json::from_value(attributes).unwrap();
            Publication::from(NewMessage { attributes, ..message(&body(number)) })
        };
        let outcomes =
            self.topic.publish(&Vec::from_iter(numbers.into_iter().map(publication))).await;
        assert!(outcomes.unwrap().iter().all(Result::is_ok));
    }

    async fn claim(&self) -> Vec<(Mover, Order)> {
        let (orders, _) = self.log.claim().await.unwrap();
        orders.into_iter().map(|order| (Mover::new(&self.log, &order), order)).collect()
    }

    /// Lets time pass, and does all the work that there is.
    async fn settle(&self) {
        for _ in 0..6 {
            self.store.pass_seconds(6).await;
            let chores = self.log.tend().await.unwrap();
            self.log.0.remove_objects(&chores.unwanted_objects).await.unwrap();
            let orders = self.log.claim().await.map(|(orders, _)| orders).unwrap_or_default();
            for first in orders {
                let (mut mover, mut order) = (Mover::new(&self.log, &first), Some(first));
                while let Some(current) = order {
                    order = self.log.report(mover.carry_out(&current).await).await.unwrap();
                }
            }
        }
    }
}

fn body(number: usize) -> String {
    format!("{number:>400}")
}

async fn numbers_in(queue: &QueueStore) -> Vec<usize> {
    let messages = queue.peek_all(MessageState::Ready, 100).await;
    messages.iter().map(|(_, body)| body.trim().parse().unwrap()).collect()
}

#[tokio::test]
async fn each_subscription_gets_its_messages_once_and_in_order_whatever_its_movers_do() {
    for seed in 0..4 {
        let (rig, mut random) = (Rig::start(json!({})).await, StdRng::seed_from_u64(seed));
        let (all, some) =
            (rig.store.queue("all", json!({})).await, rig.store.queue("some", json!({})).await);
        rig.subscribe("all", None).await;
        rig.subscribe("some", Some(r#"{"rest": [1]}"#)).await;
        rig.subscribe("late", None).await;
        let (mut published, mut spilled, mut movers, mut reports) = (0, 0, Vec::new(), Vec::new());
        for _ in 0..250 {
            match random.random_range(0..10) {
                0 | 1 => {
                    let count = random.random_range(1..30);
                    rig.publish(published..published + count).await;
                    published += count;
                }
                2 => {
                    rig.store.pass_seconds(6).await;
                    movers.extend(rig.claim().await);
                }
                3 if random.random_bool(0.3) => spilled += rig.log.0.spill(0).await.unwrap().freed,
                4..=6 if !movers.is_empty() => {
                    let (mut mover, order) =
                        movers.swap_remove(random.random_range(0..movers.len()));
                    let report = mover.carry_out(&order).await;
                    // Some die before they report.
                    reports.extend(random.random_bool(0.8).then_some((mover, report)));
                }
                7..=9 if !reports.is_empty() => {
                    let (mover, report) =
                        reports.swap_remove(random.random_range(0..reports.len()));
                    movers
                        .extend(rig.log.report(report).await.unwrap().map(|order| (mover, order)));
                }
                _ => {}
            }
        }
        rig.publish(published..published + 100).await;
        published += 100;
        rig.topic.delete().await.unwrap();
        assert!(spilled > 0 && rig.log.0.spill(0).await.unwrap().freed > 0);

        let late = rig.store.queue("late", json!({})).await;
        rig.settle().await;
        for (mut sleeper, order) in movers {
            sleeper.carry_out(&order).await;
        }
        assert_eq!(numbers_in(&all).await, Vec::from_iter(0..published));
        assert_eq!(numbers_in(&late).await, Vec::from_iter(0..published));
        assert_eq!(numbers_in(&some).await, Vec::from_iter((1..published).step_by(3)));

        rig.settle().await;
        for queue in [all, some, late] {
            queue.purge().await.unwrap();
            assert_eq!(rig.store.keys_of(&queue).await, ["meta".to_owned()].into());
        }
        assert_eq!(rig.store.keys_of(&rig.log.0).await.len() + rig.store.objects().len(), 0);
        assert_eq!(rig.store.stored_bytes().await, 0);
        assert!(rig.store.tenant.subscriptions().await.unwrap().is_empty());
    }
}

#[tokio::test]
async fn retention_drops_what_waits_and_counts_it_for_those_who_lacked_it() {
    for spills in [false, true] {
        let rig = Rig::start(json!({"retentionSeconds": 1000})).await;
        let prompt = rig.store.queue("prompt", json!({})).await;
        let [kept_up, lagging] =
            [rig.subscribe("prompt", None).await, rig.subscribe("late", None).await];
        for start in (0..100).step_by(10) {
            rig.publish(start..start + 10).await;
        }
        rig.settle().await;
        assert_eq!(spills && rig.log.0.spill(0).await.unwrap().freed > 0, spills);
        rig.store.pass_seconds(500).await;
        rig.publish(100..105).await;
        rig.store.pass_seconds(500).await;
        rig.settle().await;

        let behind = lagging.describe().await.unwrap();
        assert_eq!(behind.lag, Lag { pending: 5, oldest_age_seconds: 536, expired: 100 });
        assert_eq!(behind.obstacle, Some(Obstacle::QueueMissing));
        assert_eq!(kept_up.describe().await.unwrap().lag, Lag::default());
        assert_eq!(rig.topic.describe().await.unwrap().totals.expired, 100);
        let late = rig.store.queue("late", json!({})).await;
        rig.settle().await;
        assert_eq!(numbers_in(&late).await, Vec::from_iter(100..105));
        assert_eq!(numbers_in(&prompt).await.len(), 105);
        assert_eq!(rig.topic.describe().await.unwrap().stats.stored_bytes, 0);
    }
}

#[tokio::test]
async fn a_lost_object_holds_a_subscription_until_the_owner_gives_up_on_it() {
    let rig = Rig::start(json!({})).await;
    let subscription = rig.subscribe("orders", None).await;
    for start in (0..100).step_by(10) {
        rig.publish(start..start + 10).await;
    }
    rig.store.pass_seconds(2).await;
    rig.log.0.spill(0).await.unwrap();
    rig.publish(100..101).await;
    rig.store.objects().into_iter().for_each(|file| std::fs::remove_file(file).unwrap());

    let queue = rig.store.queue("orders", json!({})).await;
    rig.settle().await;
    assert_eq!(subscription.describe().await.unwrap().obstacle, Some(Obstacle::Unavailable));
    assert_eq!(numbers_in(&queue).await, Vec::from_iter(0..10));
    rig.topic.skip_unreadable().await.unwrap();
    rig.settle().await;
    assert_eq!(numbers_in(&queue).await, Vec::from_iter((0..10).chain([100])));
    assert_eq!(rig.topic.describe().await.unwrap().totals.damaged, 90);
}

#[tokio::test]
async fn a_chunk_that_is_lost_is_passed_over_and_counted() {
    let rig = Rig::start(json!({})).await;
    let queue = rig.store.queue("orders", json!({})).await;
    rig.subscribe("orders", None).await;
    rig.publish(0..3).await;
    let chunks = rig.log.0.key("chunks");
    let ids = rig.store.call("HKEYS", &[&chunks]).await.rows(|[id]| id.array()).unwrap();
    ids.into_iter().for_each(|id| rig.log.0.chunk_cache().remove(id));
    rig.store.call("DEL", &[&chunks]).await;
    rig.publish(3..5).await;
    rig.settle().await;
    assert_eq!(numbers_in(&queue).await, [3, 4]);
    assert_eq!(rig.topic.describe().await.unwrap().totals.damaged, 3);
}

#[tokio::test]
async fn a_large_message_that_expires_no_longer_keeps_small_ones_out() {
    let rig = Rig::start(json!({"retentionSeconds": 100})).await;
    let queue = rig.store.queue("small", json!({"maxStoredBytes": 5000})).await;
    rig.subscribe("small", None).await;
    rig.publish(0..1).await;
    rig.topic.publish(&[message(&"x".repeat(5000)).into()]).await.unwrap();
    rig.settle().await;
    rig.store.pass_seconds(50).await;
    rig.publish(1..2).await;
    rig.settle().await;
    assert_eq!(numbers_in(&queue).await, [0, 1]);
}

#[tokio::test]
async fn of_two_movers_only_the_first_to_report_goes_on() {
    let rig = Rig::start(json!({})).await;
    rig.store.queue("orders", json!({})).await;
    rig.subscribe("orders", None).await;
    rig.publish(0..1).await;
    rig.settle().await;
    rig.publish(1..2).await;
    let mut movers = rig.claim().await;
    rig.store.pass_seconds(6).await;
    movers.extend(rig.claim().await);
    rig.publish(2..3).await;
    let mut next_orders = Vec::new();
    for (mut mover, order) in movers {
        next_orders.push(rig.log.report(mover.carry_out(&order).await).await.unwrap().is_some());
    }
    assert_eq!(next_orders, [true, false]);
}
