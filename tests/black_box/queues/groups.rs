//! FIFO and fair queues.

use std::{cell::RefCell, collections::BTreeMap};

use futures_util::future::join_all;
use rand::{RngExt, SeedableRng, rngs::StdRng};

use crate::support::*;

/// The body's first letter is the group.
async fn send_grouped(queue: &Queue, bodies: &[&str]) {
    queue
        .send_all(bodies.iter().map(|body| json!({"messageBody": body, "groupId": body[..1]})))
        .await;
}

#[tokio::test]
async fn a_fifo_group_delivers_up_to_its_first_hidden_message() {
    let stack = Stack::start().await;
    let queue = stack.queue("orders.fifo", json!({})).await;
    assert_eq!(queue.describe().await["attributes"]["maxReceiveCount"], Value::Null);
    send_grouped(&queue, &["a1", "b1", "a2", "a3"]).await;

    let held = queue.receive_up_to(2).await;
    assert_eq!(bodies(&held), ["a1", "a2"]);
    assert!(text(&held[0]["sequenceNumber"]) < text(&held[1]["sequenceNumber"]));
    queue.hide(&held[..1], 0).await;
    let again = queue.receive_up_to(10).await;
    assert_eq!(bodies(&again), ["b1", "a1"]);
    queue.delete(&again).await;
    assert!(queue.receive_up_to(10).await.is_empty());

    let (freed, _) = tokio::join!(queue.receive_one(), queue.delete(&held[1..]));
    assert_eq!(freed["messageBody"], "a3");
}

#[tokio::test]
async fn fifo_sends_need_a_group_and_take_only_the_queues_delay() {
    let stack = Stack::start().await;
    let queue = stack.queue("orders.fifo", json!({"delaySeconds": 600})).await;
    for (message, field) in [
        (json!({"messageBody": "x"}), "groupId"),
        (json!({"messageBody": "x", "groupId": "g", "delaySeconds": 1}), "delaySeconds"),
    ] {
        assert!(
            queue
                .post("/messages", message)
                .await
                .expect_problem(400, "invalid_request")
                .contains(field)
        );
    }
    queue.send_with(json!({"messageBody": "a1", "groupId": "a", "delaySeconds": 0})).await;
    assert_eq!(queue.counts().await, [0, 1, 0, 0]);
    queue.configure(json!({"delaySeconds": 0})).await.expect(200);
    send_grouped(&queue, &["a2"]).await;
    assert_eq!(bodies(&queue.drain().await), ["a1", "a2"]);

    send_grouped(&queue, &["a3"]).await;
    queue.configure(json!({"delaySeconds": 600})).await.expect(200);
    assert!(queue.receive_up_to(1).await.is_empty());
}

#[tokio::test]
async fn a_retried_attempt_gets_the_same_messages_until_one_is_touched() {
    let stack = Stack::start().await;
    let queue = stack.queue("orders.fifo", json!({})).await;
    send_grouped(&queue, &["a1", "a2"]).await;
    let attempt = json!({"maxMessages": 10, "attemptId": "first"});
    let first = queue.receive(attempt.clone()).await;
    let retry = queue.receive(attempt.clone()).await;
    assert_eq!((receipts(&retry), &retry[1]["receiveCount"]), (receipts(&first), &json!(1)));
    assert!(queue.receive(json!({"attemptId": "first"})).await.is_empty());
    queue.hide(&first[1..], 60).await;
    assert!(queue.receive(attempt).await.is_empty());
}

#[tokio::test]
async fn fifo_dead_letters_keep_their_order_there_and_back() {
    let stack = Stack::start().await;
    let target = stack.queue("failures.fifo", json!({})).await;
    let attributes = json!({"deadLetterTargetArn": "failures.fifo", "maxReceiveCount": 1});
    let source = stack.queue("orders.fifo", attributes).await;
    let sent = ["a1", "a2", "a3", "a4"];
    send_grouped(&source, &sent).await;
    for message in source.receive_up_to(4).await.into_iter().rev() {
        source.hide(&[message], 0).await;
    }
    eventually!(target.counts().await[0] == 4);
    assert_eq!(bodies(&target.let_time_out(4).await), sent);
    target.post("/redrive", json!({})).await.expect(200);
    eventually!(source.counts().await[0] == 4);
    assert_eq!(bodies(&source.drain().await), sent);
}

#[tokio::test]
async fn fifty_groups_keep_their_order_under_sixteen_failing_consumers_on_two_servers() {
    const EACH: usize = 30;
    let stack = Stack::start().await;
    let second = stack.second_server().await;
    let queue = stack.queue("orders.fifo", json!({"visibilityTimeoutSeconds": 2})).await;
    let messages = (0..EACH).flat_map(|n| {
        (0..50)
            .map(move |group| json!({"messageBody": n.to_string(), "groupId": format!("g{group}")}))
    });
    // For each group, the last message whose handling a consumer finished.
    let progress = RefCell::new(BTreeMap::<String, usize>::new());
    let is_done = || progress.borrow().values().filter(|last| **last == EACH - 1).count() == 50;

    let consumers = (0..16).map(async |seed| {
        let queue = if seed % 2 == 0 { queue.clone() } else { queue.via(&second) };
        let mut random = StdRng::seed_from_u64(seed);
        while !is_done() {
            let request = json!({"maxMessages": random.random_range(1..=10), "waitSeconds": 1});
            let batch = queue.receive(request).await;
            let handled = if random.random_bool(0.3) {
                random.random_range(0..=batch.len())
            } else {
                batch.len()
            };
            for message in &batch[..handled] {
                let n: usize = text(&message["messageBody"]).parse().unwrap();
                let mut progress = progress.borrow_mut();
                let next = progress.get(&text(&message["groupId"])).map_or(0, |last| last + 1);
                // A repeat is allowed: on a slow machine a delete can come after the timeout.
                assert!(
                    n == next || (n < next && message["receiveCount"] != 1),
                    "{n} came before {next}"
                );
                progress.insert(text(&message["groupId"]), n.max(next.saturating_sub(1)));
            }
            queue.delete(&batch[..handled]).await;
            if random.random_bool(0.9) {
                queue.hide(&batch[handled..], 0).await;
            }
        }
    });
    let run = async { tokio::join!(queue.send_all(messages), join_all(consumers)) };
    tokio::time::timeout(2 * PATIENCE, run).await.unwrap();
}

#[tokio::test]
async fn one_groups_backlog_starves_nobody() {
    let stack = Stack::start().await;
    let queue = stack.queue("jobs", json!({"visibilityTimeoutSeconds": 600})).await;
    let flood = json!({"messageBody": "noisy", "groupId": "noisy"});
    join_all((0..4).map(|_| queue.send_all(vec![flood.clone(); 25_000]))).await;
    for quiet in
        [json!({"messageBody": "quiet", "groupId": "quiet"}), json!({"messageBody": "quiet"})]
    {
        queue.send_with(quiet).await;
        let next_two = [queue.receive_up_to(1).await, queue.receive_up_to(1).await].concat();
        assert!(bodies(&next_two).contains(&"quiet".to_owned()));
    }
}

#[tokio::test]
async fn groups_take_turns_within_their_cap() {
    let stack = Stack::start().await;
    let queue = stack.queue("jobs", json!({"maxInFlightPerGroup": 2})).await;
    send_grouped(&queue, &["a1", "a2", "a3", "a4", "b1", "b2", "c1"]).await;
    let mut held = Vec::new();
    for _ in 0..6 {
        held.extend(queue.receive_up_to(1).await);
    }
    assert_eq!(bodies(&held), ["a1", "b1", "c1", "a2", "b2"]);

    let (freed, _) = tokio::join!(queue.receive_one(), queue.delete(&held[..1]));
    assert_eq!(freed["messageBody"], "a3");
    let (freed, _) =
        tokio::join!(queue.receive_one(), queue.configure(json!({"maxInFlightPerGroup": null})));
    assert_eq!(freed["messageBody"], "a4");
}

#[tokio::test]
async fn a_receive_runs_the_same_commands_however_many_groups_there_are() {
    let stack = Stack::start().await;
    for suffix in ["", ".fifo"] {
        let mut costs = Vec::new();
        for size in [10, 3000] {
            let queue =
                stack.queue(&format!("q{size}{suffix}"), json!({"maxInFlightPerGroup": 1})).await;
            queue.send_all(vec![json!({"messageBody": "x", "groupId": "blocked"}); size]).await;
            queue.receive_up_to(1).await;
            queue
                .send_all((0..size).map(|n| json!({"messageBody": "x", "groupId": n.to_string()})))
                .await;
            let lookups = || stack.redis.count_of("zrangebylex");
            let before = lookups();
            assert_eq!(queue.receive_up_to(5).await.len(), 5);
            costs.push(lookups() - before);
        }
        assert!(costs[0] > 0 && costs[0] == costs[1], "{costs:?}");
    }
}

#[tokio::test]
async fn a_retry_keeps_what_its_abandoned_attempt_leased() {
    let stack = Stack::start().await;
    let second = stack.second_server().await;
    let queue = stack.queue("orders.fifo", json!({"visibilityTimeoutSeconds": 600})).await;
    assert!(queue.via(&second).receive_up_to(1).await.is_empty());
    send_grouped(&queue, &["a1"]).await;

    let attempt = json!({"attemptId": "slow"});
    stack.redis.call(&["CLIENT", "PAUSE", "900", "WRITE"]);
    let _ =
        tokio::time::timeout(std::time::Duration::from_millis(200), queue.receive(attempt.clone()))
            .await;
    let retried = queue.via(&second).receive(attempt).await;
    sleep_ms(200).await;
    assert!(queue.receive_up_to(1).await.is_empty());
    assert_eq!(queue.delete(&retried).await, ["ok"]);
}

#[tokio::test]
async fn lowering_a_fifo_queues_receive_count_buries_its_backlog_a_step_at_a_time() {
    let stack = Stack::start().await;
    let queue = stack.queue("orders.fifo", json!({"visibilityTimeoutSeconds": 600})).await;
    queue
        .send_all(
            (0..2000)
                .map(|n| json!({"messageBody": n.to_string(), "groupId": (n / 100).to_string()})),
        )
        .await;
    for batch in join_all((0..20).map(|_| queue.receive_up_to(100))).await {
        queue.hide(&batch, 0).await;
    }
    queue.configure(json!({"maxReceiveCount": 1})).await.expect(200);
    let before = stack.redis.count_of("time");
    eventually!(queue.receive_up_to(1).await.is_empty() && queue.counts().await == [0, 0, 0, 2000]);
    assert!(stack.redis.count_of("time") - before >= 5);
    let dead = queue.peek("dead").await;
    let in_first_group = dead.iter().filter(|letter| letter["groupId"] == "0");
    assert!(
        in_first_group
            .map(|letter| text(&letter["messageBody"]))
            .eq((0..100).map(|n| n.to_string()))
    );
}

#[tokio::test]
async fn a_groups_cap_spares_ungrouped_messages_and_a_released_head_comes_again_alone() {
    let stack = Stack::start().await;
    let fair = stack.queue("fair", json!({"maxInFlightPerGroup": 1})).await;
    fair.fill(3).await;
    fair.send_all(["a1", "a2"].map(|body| json!({"messageBody": body, "groupId": "a"}))).await;
    assert_eq!(fair.receive_up_to(10).await.len(), 4);

    let fifo = stack.queue("orders.fifo", json!({})).await;
    fifo.send_all(["a1", "a2", "a3"].map(|body| json!({"messageBody": body, "groupId": "a"})))
        .await;
    let held = fifo.receive_up_to(2).await;
    fifo.hide(&held[..1], 0).await;
    assert_eq!(bodies(&fifo.receive_up_to(10).await), ["a1"]);
}
