use futures_util::future::join_all;
use usher_client::NewMessage;

use super::*;

#[tokio::test]
async fn concurrent_sends_travel_together_in_order_and_each_has_its_own_result() {
    let stack = Stack::start().await;
    let queue = stack.queue("orders.fifo", json!({})).await;
    let producer = stack.client_queue("orders.fifo").producer();
    let body = |n: usize| match n {
        7 => String::new(),
        8 => "x".repeat(5 << 20),
        20..26 => "x".repeat(900_000),
        _ => n.to_string(),
    };
    let results =
        join_all((0..150).map(|n| producer.send(NewMessage::new(body(n)).group_id("g")))).await;
    assert!(results[7].as_ref().unwrap_err().is("invalid_request"));
    assert!(results[8].as_ref().unwrap_err().is("request_too_large"));

    let stored = queue.drain().await;
    assert!(bodies(&stored).into_iter().eq((0..7).chain(9..150).map(body)));
    let ids = results.iter().flatten().map(|sent| sent.id.to_string());
    assert!(ids.eq(stored.iter().map(|message| text(&message["messageId"]))));
    assert!((1..=8).contains(&stack.requests_to("batch").await));
    assert!(
        stack.client_queue("absent").producer().send("x").await.unwrap_err().is("queue_not_found")
    );
}

#[tokio::test]
async fn a_lost_reply_stores_nothing_twice_and_the_queues_own_deduplication_still_applies() {
    let stack = Stack::start().await;
    let proxy = Proxy::to_address(stack.server.address()).await;
    for (name, by_content, expected) in [("plain", false, 2), ("by-content", true, 1)] {
        let queue = stack.queue(name, json!({"contentBasedDeduplication": by_content})).await;
        let producer = client_queue(&proxy.address(), &stack.tenant, name).producer();
        proxy.lose_reply_to("the same");
        let first = producer.send("the same").await.unwrap();
        assert!(proxy.has_lost_it());
        producer.send("the same").await.unwrap();
        let stored = queue.drain().await;
        assert_eq!((stored.len(), text(&stored[0]["messageId"])), (expected, first.id.to_string()));
    }
}
