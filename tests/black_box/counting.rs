//! Whatever a tenant makes the store keep is counted, at no less than four fifths of its real size.

use futures_util::{StreamExt, stream};

use crate::support::*;

/// Enough that the store does not use its compact encodings.
const COUNT: usize = 530;

struct Scale {
    stack: Stack,
    /// The real and the counted bytes at the last look.
    last: [f64; 2],
}

impl Scale {
    async fn new() -> Self {
        let redis = Redis::start(&["--appendonly", "no"]).await;
        let server = Launch::on(&redis).env("USHER_DURABILITY", "relaxed").start().await;
        Self { stack: Stack { tenant: server.tenant("team").await, server, redis }, last: [0.0; 2] }
    }

    /// Judges what has been added since the last look.
    async fn check(&mut self, what: &str) {
        let Stack { server, tenant, redis } = &self.stack;
        let real: f64 = redis.call(&["EVAL", include_str!("key_bytes.lua"), "0"]).parse().unwrap();
        let usage = &server.admin().get(&tenant.admin_path()).await.expect(200)["usage"];
        let now = [real, usage["memoryBytes"].as_f64().unwrap()];
        let [real, counted] = [0, 1].map(|at| now[at] - self.last[at]);
        println!(
            "{what}: {:.0} real bytes each, {:.0} counted",
            real / COUNT as f64,
            counted / COUNT as f64
        );
        assert!(real > 0.0 && real <= 1.25 * counted, "{what}: {real} bytes count as {counted}");
        self.last = now;
    }

    async fn each(&self, method: &str, request: impl Fn(usize) -> (String, Value)) {
        let (client, request) = (&self.stack.tenant.client, &request);
        let call = async |number| {
            let (path, body) = request(number);
            let reply = client.send(method, &format!("/api/v1/{path}"), body.to_string()).await;
            assert!(reply.status < 300, "{path}: {}", reply.text);
        };
        // One at a time, so that each has a chunk and a run to itself.
        stream::iter(0..COUNT).for_each(call).await;
    }

    async fn send_singly(&self, queue: &str, attributes: Value, message: impl Fn(usize) -> Value) {
        self.stack.queue(queue, attributes).await;
        self.each("POST", |number| {
            let mut message = message(number);
            message["messageBody"] = "x".into();
            (format!("queues/{queue}/messages"), message)
        })
        .await;
    }

    async fn receive_singly(&self, queue: &str, request: impl Fn(usize) -> Value) {
        self.each("POST", |number| (format!("queues/{queue}/messages/receive"), request(number)))
            .await;
    }
}

fn longest(number: usize) -> String {
    format!("{number:0128}")
}

#[tokio::test]
async fn plain_delayed_and_dead_messages() {
    let mut scale = Scale::new().await;
    scale.send_singly("listed", json!({}), |_| json!({})).await;
    scale.check("a listed message").await;
    scale.send_singly("held", json!({}), |_| json!({})).await;
    scale.receive_singly("held", |_| json!({"visibilityTimeoutSeconds": 600})).await;
    scale.check("one in flight").await;
    scale.send_singly("delayed", json!({"delaySeconds": 600}), |_| json!({})).await;
    scale.check("a delayed one").await;

    let failing = scale.stack.queue("failing", json!({})).await;
    failing.fill(COUNT).await;
    while let held @ [_, ..] = &failing.receive_up_to(100).await[..] {
        failing.settle("fail", held, json!({"reason": "x".repeat(4096), "retry": false})).await;
    }
    scale.check("one with the longest reason").await;

    let source = "s".repeat(80);
    let target = scale.stack.queue("target", json!({})).await;
    for (name, target) in [("dead", None), (&source, Some("target"))] {
        let attributes = json!({"maxReceiveCount": 1, "deadLetterTargetArn": target});
        scale.send_singly(name, attributes, |n| json!({"groupId": longest(n)})).await;
        scale.receive_singly(name, |_| json!({"visibilityTimeoutSeconds": 0})).await;
        let queue = Queue::named(&scale.stack.tenant.client, name);
        eventually!(
            queue.counts().await == [0, 0, 0, if target.is_none() { COUNT as u64 } else { 0 }]
        );
        scale.check("a dead letter with a group of its own").await;
    }
    assert_eq!(target.counts().await[0], COUNT as u64);
}

#[tokio::test]
async fn groups_and_remembered_ids() {
    let mut scale = Scale::new().await;
    scale.send_singly("fair", json!({}), |n| json!({"groupId": longest(n)})).await;
    scale.check("a message with a group of its own").await;
    let batch = (0..COUNT).map(|_| json!({"messageBody": "x", "groupId": longest(0)}));
    scale.stack.queue("one-group", json!({})).await.send_all(batch).await;
    scale.check("one of a batch in one group").await;
    scale.send_singly("once", json!({}), |n| json!({"deduplicationId": longest(n)})).await;
    Queue::named(&scale.stack.tenant.client, "once").drain().await;
    scale.check("a deduplication id").await;

    scale.send_singly("a.fifo", json!({}), |n| json!({"groupId": longest(n)})).await;
    scale
        .receive_singly(
            "a.fifo",
            |n| json!({"attemptId": longest(n), "visibilityTimeoutSeconds": 600}),
        )
        .await;
    scale.check("a FIFO message in flight, and its attempt id").await;
    let few = scale.stack.queue("b.fifo", json!({})).await;
    few.send_all((0..20).map(|_| json!({"messageBody": "x", "groupId": "g"}))).await;
    let attempt =
        |n| json!({"attemptId": longest(n), "maxMessages": 20, "visibilityTimeoutSeconds": 0});
    scale.receive_singly("b.fifo", attempt).await;
    scale.check("an attempt id for twenty messages").await;
}

#[tokio::test]
async fn queues_rooms_visitors_and_locks() {
    let mut scale = Scale::new().await;
    scale.each("POST", |n| ("queues".into(), json!({"queueName": format!("{n:080}")}))).await;
    scale.check("a queue").await;
    let origins = Vec::from_iter((0..20).map(|n| format!("https://{n:060}.example")));
    let settings =
        json!({"mode": "paused", "message": "주".repeat(1000), "allowedOrigins": origins});
    scale.each("PUT", |n| (format!("rooms/{n:064}"), settings.clone())).await;
    scale.check("a room").await;
    for (room, length) in [(0, 8), (1, 128)] {
        scale
            .each("POST", |n| (format!("queue?queue={room:064}&user_id={n:0length$}"), json!({})))
            .await;
        scale.check("a visitor").await;
    }
    for length in [8, 200] {
        let request = |n| json!({"leaseSeconds": 600, "requestId": longest(n)});
        scale.each("POST", |n| (format!("locks/{n:0length$}/acquire"), request(n))).await;
        scale.check("a lock").await;
    }
}

#[tokio::test]
async fn topics_subscriptions_and_results() {
    let mut scale = Scale::new().await;
    let topic = |n: usize| format!("{n:0256}");
    scale.each("POST", |n| ("topics".into(), json!({"topicName": topic(n)}))).await;
    scale.check("a topic").await;
    for topics in [COUNT, 1] {
        let request =
            |n| json!({"topic": topic(n % topics), "queueName": format!("{topics:040}{n:040}")});
        scale.each("POST", |n| ("subscriptions".into(), request(n))).await;
        scale.check("a subscription").await;
    }
    let message =
        |n| json!({"messageBody": "x", "groupId": longest(n), "deduplicationId": longest(n)});
    scale.each("POST", |n| (format!("topics/{}/messages", topic(1)), message(n))).await;
    scale.check("a published message that waits").await;

    scale.stack.queue("full", json!({"maxStoredBytes": 0})).await;
    let source = scale.stack.queue("source", json!({})).await;
    source.fill(COUNT).await;
    let send = json!([{"queueName": "full", "messageBody": "x"}]);
    for _ in 0..COUNT {
        let request =
            json!({"receiptHandle": source.receive_one().await["receiptHandle"], "send": send});
        source.post("/messages/complete", request).await.expect(200);
    }
    scale.check("a result that waits, and its note").await;
}
