//! `maxDeliveriesPerSecond`, `paused` and `deduplicationWindowSeconds`.

use chrono::{DateTime, Utc};
use futures_util::future::join_all;

use crate::support::*;

/// Of one message at a time, until a poll finds none. Gives when each was delivered, by the store's clock.
async fn consume(queue: Queue) -> Vec<i64> {
    let (mut times, mut last) = (Vec::new(), Vec::new());
    while queue.describe().await["totals"]["deleted"] != queue.describe().await["totals"]["sent"] {
        last = queue.receive(json!({"waitSeconds": 1, "delete": receipts(&last)})).await;
        let time = |one: &Value| text(&one["firstReceivedAt"]).parse::<DateTime<Utc>>().unwrap();
        times.extend(last.iter().map(|one| time(one).timestamp_millis()));
    }
    times
}

#[tokio::test]
async fn sixteen_consumers_on_two_servers_keep_one_pace() {
    const RATE: i64 = 20;
    let stack = Stack::start().await;
    let second = stack.second_server().await;
    let check = async |name| {
        let queue = stack.queue(name, json!({"maxDeliveriesPerSecond": RATE})).await;
        let group = |n: usize| name.ends_with(".fifo").then(|| n.to_string());
        queue.send_all((0..80).map(|n| json!({"messageBody": "x", "groupId": group(n)}))).await;
        let consumers = (0..16).map(|n| consume(queue.via([&stack.server, &second][n % 2])));
        let mut times = join_all(consumers).await.concat();
        times.sort_unstable();
        assert_eq!(times.len(), 80);
        for (first, from) in times.iter().enumerate() {
            for (count, to) in (1..).zip(&times[first..]) {
                assert!(1000 * count <= RATE * (1000 + to - from), "{count} in {} ms", to - from);
            }
        }
    };
    tokio::join!(check("orders"), check("orders.fifo"));
}

#[tokio::test]
async fn throttled_polls_sleep_and_a_retried_attempt_needs_no_turn() {
    let redis = Redis::start(&[]).await;
    let server = Launch::on(&redis).start().await;
    let tenant = server.tenant("team").await;
    let queue = tenant.queue("orders.fifo", json!({"maxDeliveriesPerSecond": 0.001})).await;
    queue.send_all((0..20).map(|n| json!({"messageBody": "x", "groupId": n.to_string()}))).await;
    let attempt = json!({"attemptId": "first", "maxMessages": 10});
    let first = queue.receive(attempt.clone()).await;
    assert_eq!((first.len(), receipts(&queue.receive(attempt).await)), (1, receipts(&first)));

    let hints = || redis.count_of("publish");
    let before = hints();
    let polls = join_all((0..16).map(|_| queue.receive(json!({"waitSeconds": 2})))).await;
    assert!(polls.concat().is_empty());
    // Each throttled script hints once. A poll runs one as it begins, and may be re-checked.
    assert!((1..=20).contains(&(hints() - before)), "{} scripts", hints() - before);

    queue.configure(json!({"maxDeliveriesPerSecond": null})).await.expect(200);
    assert_eq!(queue.receive_up_to(100).await.len(), 19);
    let refusal = queue.configure(json!({"maxDeliveriesPerSecond": 0})).await;
    assert_mentions(&refusal.expect_problem(400, "invalid_request"), &["paused"]);
}

#[tokio::test]
async fn a_paused_queue_takes_sends_and_resuming_wakes_its_polls() {
    let stack = Stack::start().await;
    let second = stack.second_server().await;
    let queue = stack.queue("orders", json!({})).await;
    queue.send("held").await;
    let held = [queue.receive_one().await];
    queue.configure(json!({"paused": true})).await.expect(200);
    queue.fill(4).await;
    assert!(queue.receive(json!({"delete": receipts(&held), "waitSeconds": 1})).await.is_empty());
    assert_eq!(queue.counts().await, [4, 0, 0, 0]);
    let series = format!(r#"usher_queue_paused{{queue="orders",tenant="{}"}}"#, stack.tenant.id);
    assert_eq!(stack.server.metric(&series).await, 1.0);

    let elsewhere = queue.via(&second);
    let resume = async {
        sleep_ms(200).await;
        queue.configure(json!({"paused": false})).await.expect(200)
    };
    let (mut all, _) = tokio::join!(join_all((0..4).map(|_| elsewhere.receive_one())), resume);
    all.sort_by_key(|one| text(&one["messageBody"]));
    assert_eq!(bodies(&all), ["0", "1", "2", "3"]);
}
