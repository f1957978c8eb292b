//! Deleting a message and sending its results in one step.

use crate::support::*;

async fn complete(queue: &Queue, message: &Value, send: Value) -> Reply {
    queue
        .post(
            "/messages/complete",
            json!({"receiptHandle": message["receiptHandle"], "send": send}),
        )
        .await
}

async fn held(queue: &Queue, body: &str) -> Value {
    queue.send(body).await;
    queue.receive_one().await
}

#[tokio::test]
async fn results_reach_queues_and_topics_under_the_ids_given_and_a_repeat_sends_nothing() {
    let stack = Stack::start().await;
    let [source, next, ordered, heard] = [
        stack.queue("source", json!({})).await,
        stack.queue("next", json!({})).await,
        stack.queue("ordered.fifo", json!({})).await,
        stack.queue("heard", json!({})).await,
    ];
    stack.tenant.topic("events", json!({})).await;
    stack.tenant.subscribe("events", "heard", json!({"rawDelivery": false})).await;
    let send = json!([
        {"queueName": "next", "messageBody": "주문", "attributes": {"n": {"value": "1"}}},
        {"topicName": "events", "messageBody": "charged", "deduplicationId": "once"},
        {"queueName": "ordered.fifo", "messageBody": "a", "groupId": "g"},
        {"queueName": "next", "messageBody": "later", "delaySeconds": 600},
        {"queueName": "ordered.fifo", "messageBody": "b", "groupId": "g"},
        {"queueName": "source", "messageBody": "again"},
        {"topicName": "events", "messageBody": "charged twice", "deduplicationId": "once"},
        {"queueName": "next", "messageBody": "cancelled"},
    ]);
    let message = held(&source, "order").await;
    let first = complete(&source, &message, send.clone()).await.expect(200);
    let id = |at: usize| text(&first["results"][at]["messageId"]);
    assert_eq!(complete(&source, &message, send.clone()).await.expect(200), first);

    eventually!(source.counts().await == [1, 0, 0, 0] && next.counts().await == [2, 1, 0, 0]);
    next.cancel(&id(7)).await.expect(204);
    let [arrived] = &next.drain().await[..] else { panic!("not one") };
    assert_eq!(
        (text(&arrived["messageId"]), text(&arrived["messageBody"])),
        (id(0), "주문".into())
    );
    assert_eq!(arrived["attributes"]["n"]["value"], "1");
    assert_eq!(next.peek("delayed").await[0]["messageId"], id(3));
    assert_eq!(source.drain().await[0]["messageId"], id(5));
    eventually!(ordered.counts().await[0] == 2);
    assert_eq!(bodies(&ordered.drain().await), ["a", "b"]);
    assert_mentions(&text(&heard.receive_one().await["messageBody"]), &[&id(1), r#""charged""#]);
    assert_eq!(heard.counts().await, [0, 0, 1, 0]);

    next.destroy().await;
    source.post("/purge", json!({})).await.expect(200);
    assert_eq!(complete(&source, &message, send).await.expect(200), first);
    eventually!(source.describe().await["stats"]["storedBytes"] == 0);
}

#[tokio::test]
async fn neither_its_own_results_nor_its_notes_keep_a_queue_full() {
    let stack = Stack::start().await;
    let queue = stack.queue("loop", json!({"maxStoredBytes": 2000})).await;
    let mut message = held(&queue, "first").await;
    for body in ["x"; 12].map(str::to_owned).into_iter().chain(["y".repeat(5000)]) {
        complete(&queue, &message, json!([{"queueName": "loop", "messageBody": body}]))
            .await
            .expect(200);
        message = queue.receive_one().await;
    }
    queue.delete(&[message]).await;
    eventually!(queue.post("/messages", json!({"messageBody": "x"})).await.status == 201);
    queue.destroy().await;
    eventually!(stack.tenant.client.get("/api/v1/usage").await.expect(200)["storedBytes"] == 0);
}

#[tokio::test]
async fn a_stale_receipt_or_a_bad_result_changes_nothing() {
    let stack = Stack::start().await;
    let [source, next] =
        [stack.queue("source", json!({})).await, stack.queue("next", json!({})).await];
    stack.queue("ordered.fifo", json!({})).await;
    let good = json!({"queueName": "next", "messageBody": "x"});
    source.send("order").await;
    let (stale, message) = (source.let_time_out(1).await.remove(0), source.receive_one().await);
    complete(&source, &stale, json!([good])).await.expect_problem(409, "stale_receipt");
    for (bad, status, cause) in [
        (json!({"queueName": "nowhere", "messageBody": "x"}), 404, "no queue named 'nowhere'"),
        (json!({"topicName": "next", "messageBody": "x"}), 404, "no topic named 'next'"),
        (json!({"queueName": "ordered.fifo", "messageBody": "x"}), 400, "groupId"),
        (json!({"messageBody": "x"}), 400, "queueName and topicName"),
        (json!({"queueName": "next", "messageBody": "x".repeat((1 << 20) + 1)}), 413, "limit"),
    ] {
        let problem = complete(&source, &message, json!([good, bad])).await.expect(status);
        assert_mentions(&text(&problem["detail"]), &["send[1]", cause]);
    }
    for rights in [json!({"scopes": ["receive"]}), json!({"queues": ["source"]})] {
        let key = stack
            .server
            .admin()
            .post(&(stack.tenant.admin_path() + "/keys"), rights)
            .await
            .expect(201);
        let limited = Queue::named(
            &stack.server.anonymous().with("x-api-key", &text(&key["apiKey"])),
            "source",
        );
        complete(&limited, &message, json!([good])).await.expect_problem(403, "missing_scope");
    }
    assert_eq!([source.counts().await, next.counts().await], [[0, 0, 1, 0], [0; 4]]);
    assert_eq!(complete(&source, &message, json!([])).await.expect(200), json!({"results": []}));
    assert_eq!(source.counts().await, [0; 4]);
}

#[tokio::test]
async fn of_many_calls_at_once_each_message_sends_once() {
    let stack = Stack::start().await;
    let [source, next] =
        [stack.queue("source", json!({})).await, stack.queue("next", json!({})).await];
    source.fill(60).await;
    let messages = source.receive_up_to(60).await;
    let step = async |message: &Value| {
        let send = json!([{"queueName": "next", "messageBody": message["messageBody"]}]);
        complete(&source, message, send).await.expect(200)
    };
    let replies = futures_util::future::join_all(messages.iter().chain(&messages).map(step)).await;
    assert_eq!(replies[..60], replies[60..]);
    eventually!(next.counts().await[0] >= 60);
    let mut numbers: Vec<u32> =
        bodies(&next.drain().await).iter().map(|body| body.parse().unwrap()).collect();
    numbers.sort_unstable();
    assert_eq!(numbers, Vec::from_iter(0..60));
}

#[tokio::test]
async fn results_wait_in_sight_for_a_target_that_is_full_or_goes_and_outlive_their_queue() {
    let stack = Stack::start().await;
    let [source, next] = [
        stack.queue("source", json!({})).await,
        stack.queue("next", json!({"maxStoredBytes": 1})).await,
    ];
    let send = json!([{"queueName": "next", "messageBody": "x"}]);
    for _ in 0..2 {
        complete(&source, &held(&source, "order").await, send.clone()).await.expect(200);
    }
    assert_eq!([source.counts().await, next.counts().await], [[0; 4], [1, 0, 0, 0]]);
    next.destroy().await;
    eventually!(source.describe().await["outbox"][0]["targetMissing"] == true);
    assert_eq!(source.counts().await, [0; 4]);
    source.destroy().await;
    assert_eq!(stack.queue("next", json!({})).await.receive_one().await["messageBody"], "x");
}

#[tokio::test]
async fn at_the_quota_a_step_may_add_no_more_than_it_frees() {
    let stack = Stack::start().await;
    let [source, next] =
        [stack.queue("source", json!({})).await, stack.queue("next", json!({})).await];
    let message = held(&source, &"x".repeat(10_000)).await;
    let used = stack.tenant.client.get("/api/v1/usage").await.expect(200)["storedBytes"].take();
    stack
        .server
        .admin()
        .patch(&stack.tenant.admin_path(), json!({"limits": {"maxStoredBytes": used}}))
        .await
        .expect(200);
    let result = |bytes| json!([{"queueName": "next", "messageBody": "y".repeat(bytes)}]);
    complete(&source, &message, result(10_001)).await.expect_problem(429, "quota_exceeded");
    complete(&source, &message, result(10_000)).await.expect(200);
    eventually!([source.counts().await, next.counts().await] == [[0; 4], [1, 0, 0, 0]]);
}
