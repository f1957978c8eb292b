//! When the store fails, callers are told so, and the server recovers by itself.

use std::time::Duration;

use futures_util::future::join_all;
use rustix::process::Signal;

use crate::support::*;

/// Far above the server's own three seconds, so that a slow machine does not fail the test.
const HANG: Duration = Duration::from_secs(15);

async fn expect_unavailable(stack: &Stack, queue: &Queue) {
    let sends = join_all((0..50).map(|_| queue.post("/messages", json!({"messageBody": "maybe"}))));
    let (admin, anonymous) = (stack.server.admin(), stack.server.anonymous());
    let calls = async {
        tokio::join!(
            sends,
            queue.post(
                "/messages/receive",
                json!({"waitSeconds": 60, "visibilityTimeoutSeconds": 0})
            ),
            admin.get("/admin/tenants"),
            anonymous.get("/readyz"),
        )
    };
    let (sends, receive, list, ready) = tokio::time::timeout(HANG, calls).await.unwrap();
    for reply in sends.iter().chain([&receive, &list, &ready]) {
        reply.expect_problem(503, "store_unavailable");
        assert_eq!(reply.header("retry-after"), "1");
    }
    anonymous.get("/healthz").await.expect(200);
}

async fn expect_recovery(stack: &mut Stack, queue: &Queue) {
    stack.server.wait_until_ready().await;
    assert!(bodies(&queue.drain().await).contains(&"before".to_owned()));
    let (polled, _) = tokio::join!(queue.receive_one(), async {
        sleep_ms(200).await;
        queue.send("after").await
    });
    assert_eq!(polled["messageBody"], "after");
}

#[tokio::test]
async fn a_dead_store() {
    let mut stack = Stack::start().await;
    let queue = stack.queue("orders", json!({})).await;
    queue.send("before").await;
    stack.redis.kill();
    expect_unavailable(&stack, &queue).await;
    stack.redis.start_again().await;
    expect_recovery(&mut stack, &queue).await;
}

#[tokio::test]
async fn a_frozen_store() {
    let mut stack = Stack::start().await;
    let queue = stack.queue("orders", json!({})).await;
    queue.send("before").await;
    stack.redis.signal(Signal::STOP);
    expect_unavailable(&stack, &queue).await;
    stack.redis.signal(Signal::CONT);
    expect_recovery(&mut stack, &queue).await;
}

#[tokio::test]
async fn a_flushed_script_cache_goes_unnoticed() {
    let stack = Stack::start().await;
    let queue = stack.queue("orders", json!({})).await;
    queue.send("first").await;
    stack.redis.call(&["SCRIPT", "FLUSH"]);
    queue.send("second").await;
    assert_eq!(bodies(&queue.drain().await), ["first", "second"]);
}

#[tokio::test]
async fn a_lost_reply_is_a_503_and_the_command_is_not_sent_again() {
    let redis = Redis::start(&[]).await;
    let proxy = Proxy::to(&redis).await;
    let mut server = Launch::on(&redis).env("USHER_REDIS_URL", &proxy.url()).start().await;
    let queue = server.tenant("team").await.queue("orders", json!({})).await;
    queue.send("warms the script cache").await;

    proxy.lose_reply_to("needle");
    queue
        .post("/messages", json!({"messageBody": "needle"}))
        .await
        .expect_problem(503, "store_unavailable");
    server.wait_until_ready().await;
    assert_eq!(queue.counts().await, [2, 0, 0, 0]);

    let retried = json!({"messageBody": "retried", "deduplicationId": "1"});
    proxy.lose_reply_to("retried");
    queue.post("/messages", retried.clone()).await.expect(503);
    assert!(proxy.has_lost_it());
    server.wait_until_ready().await;
    queue.send_with(retried).await;
    assert_eq!(bodies(&queue.drain().await)[1..], ["needle", "retried"]);
}

#[tokio::test]
async fn a_dead_letter_whose_move_is_interrupted_arrives_once() {
    let redis = Redis::start(&[]).await;
    let proxy = Proxy::to(&redis).await;
    let server = Launch::on(&redis).env("USHER_REDIS_URL", &proxy.url()).start().await;
    let tenant = server.tenant("team").await;
    let target = tenant.queue("failures", json!({})).await;
    let attributes = json!({"maxReceiveCount": 1, "deadLetterTargetArn": "failures"});
    let source = tenant.queue("orders", attributes).await;
    source.send("warms the script cache").await;
    source.let_time_out(1).await;
    target.delete(&[target.receive_one().await]).await;

    source.send("needle").await;
    // The only later command that holds the body is the one that hands it to the target.
    proxy.lose_reply_to("needle");
    source.let_time_out(1).await;
    eventually!(
        server.anonymous().get("/readyz").await.status == 200
            && redis.keys("*failures:chunks").len() == 1
    );
    eventually!(target.try_post("/messages/delete", json!({"receiptHandles": []})).await.is_some());
    sleep_ms(500).await;
    assert_eq!(bodies(&target.drain().await), ["needle"]);

    eventually!(source.counts().await == [0; 4]);
    assert_eq!(target.counts().await, [0; 4]);
}

#[tokio::test]
async fn a_receive_that_the_store_answers_late_uses_up_no_delivery() {
    let stack = Stack::start().await;
    let queue = stack.queue("orders", json!({"visibilityTimeoutSeconds": 600})).await;
    assert!(queue.receive_up_to(1).await.is_empty());
    queue.send("precious").await;
    stack.redis.call(&["CLIENT", "PAUSE", "10000", "WRITE"]);
    queue.post("/messages/receive", json!({})).await.expect_problem(503, "store_unavailable");
    stack.redis.call(&["CLIENT", "UNPAUSE"]);
    assert_eq!(queue.receive_one().await["receiveCount"], 1);
}

#[tokio::test]
async fn links_that_go_silent_are_replaced_and_so_is_the_subscribers() {
    let redis = Redis::start(&[]).await;
    let proxy = Proxy::to(&redis).await;
    let server = Launch::on(&redis).env("USHER_REDIS_URL", &proxy.url()).start().await;
    let queue = server.tenant("team").await.queue("orders", json!({})).await;
    // The forgotten connection stays subscribed, since Redis never hears that it has gone.
    let subscribers = || redis.call(&["CLIENT", "LIST", "TYPE", "pubsub"]).lines().count();
    eventually!(subscribers() == 1);

    proxy.forget_connections();
    eventually!(queue.try_post("/messages", json!({"messageBody": "x"})).await.is_some());
    eventually!(subscribers() == 2);
    assert!(server.output().contains("has owed a reply for 15s"));
}
