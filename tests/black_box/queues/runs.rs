//! Messages that are delivered for the first time are leased in runs, which must change nothing but
//! the speed.

use crate::support::*;

async fn stored_bytes(stack: &Stack) -> Value {
    stack.server.admin().get(&stack.tenant.admin_path()).await.json()["usage"]["storedBytes"].take()
}

#[tokio::test]
async fn a_receipt_that_is_given_twice_counts_once() {
    let stack = Stack::start().await;
    let queue = stack.queue("orders", json!({})).await;
    queue.send("stays").await;
    let (_stays, before) = (queue.receive_one().await, stored_bytes(&stack).await);
    queue.send("goes").await;
    let goes = queue.receive_one().await;
    assert_eq!(queue.delete(&[goes.clone(), goes]).await, ["ok", "ok"]);
    assert_eq!(stored_bytes(&stack).await, before);
}

#[tokio::test]
async fn retention_ends_a_lease_that_would_outlast_it() {
    let stack = Stack::start().await;
    let attributes = json!({"retentionSeconds": 3, "visibilityTimeoutSeconds": 600});
    let queue = stack.queue("orders", attributes).await;
    queue.send("brief").await;
    queue.receive_one().await;
    eventually!(queue.counts().await == [0; 4]);
}

#[tokio::test]
async fn callers_who_share_a_script_each_get_their_own_timeout() {
    let stack = Stack::start().await;
    let queue = stack.queue("orders", json!({})).await;
    queue.fill(60).await;
    let receives = (1..=20).map(async |minutes: i64| {
        let request = json!({"maxMessages": 3, "visibilityTimeoutSeconds": 60 * minutes});
        let messages = queue.receive(request).await;
        assert_eq!(messages.len(), 3);
        for message in messages {
            let time =
                |name| text(&message[name]).parse::<chrono::DateTime<chrono::Utc>>().unwrap();
            assert_eq!((time("visibleAt") - time("firstReceivedAt")).num_seconds(), 60 * minutes);
        }
    });
    futures_util::future::join_all(receives).await;
    assert_eq!(queue.counts().await, [0, 0, 60, 0]);
}

#[tokio::test]
async fn a_life_cycle_takes_two_scripts_and_no_command_for_each_message() {
    let stack = Stack::start().await;
    let (queue, mut held) = (stack.queue("orders", json!({})).await, Vec::new());
    let mut counts = Vec::new();
    for _ in 0..3 {
        queue.fill(100).await;
        held = queue.receive(json!({"maxMessages": 100, "delete": receipts(&held)})).await;
        counts.push(["hincrby", "hdel", "ltrim"].map(|command| stack.redis.count_of(command)));
    }
    // Each script that changes the queue's size adds to the tenant's usage. A run and a chunk go.
    let [scripts, removals, leases] = [0, 1, 2].map(|at| counts[2][at] - counts[1][at]);
    assert_eq!([scripts, removals, leases], [2, 2, 1]);
}

#[tokio::test]
async fn a_group_that_a_receives_deletes_set_free_is_announced() {
    let stack = Stack::start().await;
    let queue = stack.queue("orders.fifo", json!({})).await;
    let message = |group| json!({"messageBody": "x", "groupId": group});
    queue.send_all(["a", "b"].map(message)).await;
    let held = queue.receive_up_to(2).await;
    queue.send_all(["a", "a", "b"].map(message)).await;

    let hints = stack.redis.count_of("publish");
    let taken = queue.receive(json!({"maxMessages": 2, "delete": receipts(&held)})).await;
    assert!(taken.iter().all(|message| message["groupId"] == "a"));
    assert_eq!(stack.redis.count_of("publish"), hints + 1);
}

#[tokio::test]
async fn a_receive_looks_past_more_lapsed_leases_than_one_step_ends() {
    let stack = Stack::start().await;
    let attributes = json!({"maxReceiveCount": 2, "visibilityTimeoutSeconds": 600});
    let queue = stack.queue("orders", attributes).await;
    queue.fill(200).await;
    let first = [queue.receive_up_to(100).await, queue.receive_up_to(100).await];
    for batch in &first {
        queue.hide(batch, 0).await;
    }
    let doomed = [queue.receive_up_to(100).await, queue.receive_up_to(100).await];
    queue.send("behind them").await;
    for batch in doomed.iter().chain([&queue.receive_up_to(1).await]) {
        queue.hide(batch, 1).await;
    }
    // The leases end while the store is paused, so the receive gets there before the reaper.
    stack.redis.call(&["CLIENT", "PAUSE", "1100", "WRITE"]);
    assert_eq!(bodies(&queue.receive_up_to(1).await), ["behind them"]);
}

#[tokio::test]
async fn one_message_in_a_hundred_that_is_held_back_does_not_keep_its_neighbours_in_memory() {
    let stack = Stack::start().await;
    for (name, extends) in [("received", false), ("extended", true)] {
        let queue = stack.queue(name, json!({"visibilityTimeoutSeconds": 3600})).await;
        for _ in 0..60 {
            queue.send_all(vec![json!({"messageBody": "x".repeat(256)}); 100]).await;
            let mut batch = queue.receive_up_to(100).await;
            let held = [batch.remove(42)];
            if extends {
                queue.hide(&held, 7200).await;
            }
            queue.delete(&batch).await;
        }
        let memory_of = |key: &String| stack.redis.call(&["MEMORY", "USAGE", key, "SAMPLES", "0"]);
        let memory = || -> usize {
            let keys = stack.redis.keys(&format!("*:queue:{name}:*"));
            keys.iter().map(|key| memory_of(key).parse::<usize>().unwrap_or(0)).sum()
        };
        // What the quota counts for a message, which is about what one needs with an envelope.
        eventually!(memory() <= 2 * 60 * (256 + 164));
        assert_eq!(bodies(&queue.peek("inFlight").await), vec!["x".repeat(256); 60]);
    }
}
