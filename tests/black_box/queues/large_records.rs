//! Large chunks are written just ahead of their script, and any is read just after it. Neither may show.

use crate::support::*;

fn large(mark: &str) -> Value {
    json!({"messageBody": mark.repeat(60_000)})
}

fn chunks_in(redis: &Redis) -> usize {
    let count = |key: &String| redis.call(&["HLEN", key]).parse::<usize>().unwrap();
    redis.keys("*:chunks").iter().map(count).sum()
}

#[tokio::test]
async fn a_send_that_is_not_accepted_leaves_no_chunk() {
    let stack = Stack::start().await;
    let other_server = stack.second_server().await;
    for mut message in [large("x"), json!({"messageBody": "small"})] {
        for group in [None, Some("a")] {
            message["groupId"] = group.into();
            let queue = stack.queue("orders", json!({})).await;
            queue.send_with(message.clone()).await;

            // This server learns of each change only from the script that refuses its send.
            queue
                .via(&other_server)
                .configure(json!({"visibilityTimeoutSeconds": 5}))
                .await
                .expect(200);
            queue.send_with(message.clone()).await;
            assert_eq!(chunks_in(&stack.redis), 2);

            let mut repeated = message.clone();
            repeated["deduplicationId"] = "1".into();
            assert_eq!(queue.send_with(repeated.clone()).await, queue.send_with(repeated).await);
            assert_eq!(chunks_in(&stack.redis), 3);

            queue.via(&other_server).destroy().await;
            queue.post("/messages", message.clone()).await.expect_problem(404, "queue_not_found");
            assert_eq!(stack.redis.keys("*:orders:*"), [""; 0]);
        }
    }
}

#[tokio::test]
async fn a_store_that_is_full_or_has_forgotten_its_scripts_stores_all_or_nothing() {
    let stack = Stack::start().await;
    let limits = json!({"limits": {"maxStoredBytes": 1_000_000}});
    stack.server.admin().patch(&stack.tenant.admin_path(), limits).await.expect(200);
    let queue = stack.queue("orders", json!({})).await;
    queue.send_with(large("a")).await;
    stack.redis.call(&["SCRIPT", "FLUSH"]);
    queue.send_with(large("b")).await;

    stack.redis.call(&["CONFIG", "SET", "maxmemory", "1"]);
    assert_eq!(queue.post("/messages", large("c")).await.json()["code"], "store_full");
    assert_eq!(chunks_in(&stack.redis), 2);
    assert_eq!(bodies(&queue.drain().await), ["a", "b"].map(|mark| mark.repeat(60_000)));
}

#[tokio::test]
async fn a_lost_reply_is_a_503_and_the_message_is_stored_once() {
    let redis = Redis::start(&[]).await;
    let proxy = Proxy::to(&redis).await;
    let mut server = Launch::on(&redis).env("USHER_REDIS_URL", &proxy.url()).start().await;
    let queue = server.tenant("team").await.queue("orders", json!({})).await;
    proxy.lose_reply_to("EXEC");
    queue.post("/messages", large("a")).await.expect_problem(503, "store_unavailable");
    server.wait_until_ready().await;
    assert_eq!((queue.counts().await, chunks_in(&redis)), ([1, 0, 0, 0], 1));
}

#[tokio::test]
async fn a_last_delivery_with_no_timeout_still_carries_its_body() {
    let stack = Stack::start().await;
    let sender = stack.second_server().await;
    stack.queue("failures", json!({})).await;
    for (name, target) in [("orders", None), ("mail", Some("failures"))] {
        let attributes = json!({"maxReceiveCount": 1, "deadLetterTargetArn": target});
        let queue = stack.queue(name, attributes).await;
        queue.via(&sender).send_all((0..40).map(|_| large("a"))).await;
        // Each receive also buries those before it, whose chunks move as they die.
        let receives = (0..40).map(async |number| {
            sleep_ms(number / 4).await;
            queue.let_time_out(1).await.len()
        });
        assert_eq!(futures_util::future::join_all(receives).await, [1; 40]);
    }
}

#[tokio::test]
async fn a_receive_whose_records_cannot_be_read_uses_up_no_delivery() {
    let redis = Redis::start(&[]).await;
    let proxy = Proxy::to(&redis).await;
    let server = Launch::on(&redis).env("USHER_REDIS_URL", &proxy.url()).start().await;
    let attributes = json!({"visibilityTimeoutSeconds": 600});
    let queue = server.tenant("team").await.queue("orders", attributes).await;
    // Through another server, so that this one has no copy.
    queue.via(&Launch::on(&redis).start().await).send_with(large("a")).await;
    proxy.lose_reply_to("*3\r\n$5\r\nHMGET\r\n");
    queue.post("/messages/receive", json!({})).await.expect_problem(503, "store_unavailable");
    assert_eq!(queue.receive_one().await["receiveCount"], 1);
}
