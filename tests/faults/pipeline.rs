//! Topics and a pipeline. Each message that is published to `orders` must reach two subscribers once.
//! One of those is the first of three steps, whose last publishes to `outcomes`, which has two more.
//!
//! The same body passes through every queue, and each of those must see it as one message.

use std::time::Instant;

use rand::RngExt;

use crate::{
    history::{Delivery, Outcome},
    support::*,
    workload::{Actor, LEASE},
};

/// Each step's queue, and where its results go.
pub const STEPS: [(&str, (&str, &str)); 3] = [
    ("step-1", ("queueName", "step-2")),
    ("step-2", ("queueName", "step-3")),
    ("step-3", ("topicName", "outcomes")),
];
/// Each topic, and its subscribers.
pub const TOPICS: [(&str, [&str; 2]); 3] = [
    ("orders", ["step-1", "audit"]),
    ("outcomes", ["shipping", "billing"]),
    ("ledger.fifo", ["first.fifo", "second.fifo"]),
];
pub const SUBSCRIBERS: [&str; 5] = ["audit", "shipping", "billing", "first.fifo", "second.fifo"];

/// The queues that must see what is published to a topic.
pub fn route_from(topic: &str) -> &'static [&'static str] {
    match topic {
        "orders" => &["audit", "step-1", "step-2", "step-3", "shipping", "billing"],
        _ => &["first.fifo", "second.fifo"],
    }
}

pub async fn set_up(tenant: &Tenant) {
    for name in SUBSCRIBERS.into_iter().chain(STEPS.map(|(name, _)| name)) {
        tenant.queue(name, json!({"maxReceiveCount": null})).await;
    }
    for (topic, queues) in TOPICS {
        tenant.topic(topic, json!({})).await;
        for queue in queues {
            tenant.subscribe(topic, queue, json!({})).await;
        }
    }
}

impl Actor {
    pub async fn work(mut self, step: usize) {
        while !self.done.is_cancelled() {
            if self.take_step(step, 0.97).await == 0 {
                sleep_ms(20).await;
            }
        }
    }

    /// Completes what it receives. Now and then it walks away, or asks again as if the reply were lost.
    async fn take_step(&mut self, step: usize, diligence: f64) -> usize {
        let (queue, (field, target)) = STEPS[step];
        let request = json!({"maxMessages": 5, "visibilityTimeoutSeconds": LEASE.as_secs()});
        let (_, received, reply) =
            self.call("POST", &format!("queues/{queue}/messages/receive"), request).await;
        let messages = reply["messages"].as_array().cloned().unwrap_or_default();
        for message in &messages {
            let result = json!({field: target, "messageBody": message["messageBody"]});
            let request = json!({"receiptHandle": message["receiptHandle"], "send": [result]});
            let (path, mut delete) = (format!("queues/{queue}/messages/complete"), None);
            if self.random.random_bool(diligence) {
                let (outcome, span, first) = self.call("POST", &path, request.clone()).await;
                delete = Some((outcome, span));
                if outcome != Outcome::Refused && self.random.random_bool(0.1) {
                    let (again, _, second) = self.call("POST", &path, request).await;
                    let is_sure = outcome == Outcome::Acknowledged && again == outcome;
                    self.history().changed_replies += usize::from(is_sure && first != second);
                }
            }
            self.history().deliveries.push(Delivery {
                queue: queue.to_owned(),
                body: text(&message["messageBody"]),
                message_id: text(&message["messageId"]),
                received,
                held_until: (received.asked + LEASE)
                    .min(delete.map_or(Instant::now() + LEASE, |(_, span)| span.asked)),
                delete,
            });
        }
        messages.len()
    }

    /// Until all that is still on its way has reached the subscribers.
    pub async fn finish_pipeline(&mut self) {
        self.wait_for_topic("orders").await;
        for (step, (queue, _)) in STEPS.into_iter().enumerate() {
            eventually!({
                while self.take_step(step, 1.0).await > 0 {}
                let (_, reply) = self.insist("GET", &format!("queues/{queue}"), Value::Null).await;
                self.is_empty(queue).await
                    && reply["outbox"] == json!([])
                    && reply["stats"]["inFlight"] == 0
            });
        }
        self.wait_for_topic("outcomes").await;
        self.wait_for_topic("ledger.fifo").await;
    }

    async fn wait_for_topic(&mut self, topic: &str) {
        eventually!(
            self.insist("GET", &format!("topics/{topic}"), Value::Null).await.1["stats"]["pending"]
                == 0
        );
    }
}
