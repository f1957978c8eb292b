//! `fail`, `release` and `lastError`.

use crate::support::*;

fn reason(message: &Value) -> &str {
    message["lastError"]["reason"].as_str().unwrap_or("none")
}

#[tokio::test]
async fn a_reason_follows_its_message_through_a_backoff_to_the_target_and_back() {
    let stack = Stack::start().await;
    let target = stack.queue("failures", json!({})).await;
    let attributes = json!({
        "maxReceiveCount": 2, "deadLetterTargetArn": "failures",
        "retryBackoff": {"initialSeconds": 2, "maxSeconds": 2},
    });
    let queue = stack.queue("orders", attributes).await;
    queue.send("order").await;
    let first = [queue.receive_one().await];
    assert_eq!(reason(&first[0]), "none");

    let given = "카드 거절\0\n<b>";
    assert_eq!(queue.settle("fail", &first, json!({"reason": given})).await, ["ok"]);
    let waiting = queue.peek("delayed").await;
    assert_eq!(reason(&waiting[0]), given);
    assert_eq!(queue.settle("fail", &first, json!({"reason": "a repeat"})).await, ["ok"]);
    assert_eq!(queue.hide(&first, 600).await, ["stale_receipt"]);

    let second = [queue.receive_one().await];
    assert_eq!(second[0]["lastError"], waiting[0]["lastError"]);
    assert_eq!(queue.settle("fail", &first, json!({})).await, ["stale_receipt"]);
    let too_long = json!({"receiptHandles": receipts(&second), "reason": "주".repeat(1366)});
    let refusal = queue.post("/messages/fail", too_long).await;
    assert_mentions(&refusal.expect_problem(400, "invalid_request"), &["reason", "4,096 bytes"]);
    let longest = "x".repeat(4096);
    assert_eq!(queue.settle("fail", &second, json!({"reason": longest})).await, ["ok"]);
    let letter = [target.receive_one().await];
    assert_eq!(reason(&letter[0]), longest);
    assert_eq!(queue.describe().await["totals"]["failed"], 2);

    for _ in 0..2 {
        assert_eq!(
            target.settle("fail", &letter, json!({"reason": longest, "retry": false})).await,
            ["ok"]
        );
    }
    assert_eq!(target.redrive(json!({})).await, (1, [0, 0, 0]));
    assert_eq!(reason(&queue.let_time_out(1).await[0]), longest);
    assert_eq!(reason(&queue.peek("delayed").await[0]), "the visibility timeout ended");
}

#[tokio::test]
async fn without_a_retry_messages_are_dead_at_once_however_large_and_their_group_goes_on() {
    let stack = Stack::start().await;
    let queue = stack.queue("orders.fifo", json!({})).await;
    let (large, mut held) = ("x".repeat(900_000), Vec::new());
    for group in 0..6 {
        queue.send_with(json!({"messageBody": large, "groupId": group.to_string()})).await;
        held.push(queue.receive_one().await);
    }
    queue.send_with(json!({"messageBody": "next", "groupId": "0"})).await;
    assert_eq!(queue.settle("fail", &held, json!({"retry": false})).await, ["ok"; 6]);
    assert_eq!(queue.counts().await, [1, 0, 0, 6]);
    assert_eq!(reason(&queue.peek("dead").await[5]), "the consumer gave no reason");
    assert_eq!(bodies(&queue.drain().await), ["next"]);
}

#[tokio::test]
async fn a_release_is_not_a_delivery() {
    let stack = Stack::start().await;
    let queue = stack.queue("orders", json!({"maxReceiveCount": 1})).await;
    queue.fill(2).await;
    for _ in 0..3 {
        let held = queue.receive_up_to(2).await;
        assert_eq!((&held[1]["receiveCount"], reason(&held[1])), (&json!(1), "none"));
        queue.hide(&held[..1], 600).await;
        assert_eq!(queue.settle("release", &held, json!({})).await, ["ok"; 2]);
        assert_eq!(queue.settle("release", &held, json!({})).await, ["stale_receipt"; 2]);
    }
}

#[tokio::test]
async fn reasons_cannot_take_a_tenant_far_past_its_limit_nor_keep_it_from_draining() {
    let stack = Stack::start().await;
    let queue = stack.queue("orders", json!({})).await;
    queue.fill(100).await;
    let limits = json!({"limits": {"maxStoredBytes": 100_000}});
    stack.server.admin().patch(&stack.tenant.admin_path(), limits).await.expect(200);
    let request = json!({"reason": "x".repeat(4096), "retry": false});
    assert_eq!(queue.settle("fail", &queue.receive_up_to(100).await, request).await, ["ok"; 100]);
    assert_mentions(reason(&queue.peek("dead").await[99]), &["was not kept"]);
}
