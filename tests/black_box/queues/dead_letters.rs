use crate::support::*;

/// A source queue that gives each message one delivery, and its target.
async fn source_and_target(stack: &Stack) -> (Queue, Queue) {
    let target = stack.queue("failures", json!({})).await;
    let arn = format!("arn:aws:sqs:ap-northeast-2:{}:failures", stack.tenant.id);
    (stack.queue("orders", json!({"maxReceiveCount": 1, "deadLetterTargetArn": arn})).await, target)
}

#[tokio::test]
async fn a_message_that_keeps_timing_out_dies_and_redrive_brings_it_back() {
    let stack = Stack::start().await;
    let queue = stack.queue("orders", json!({"visibilityTimeoutSeconds": 1})).await;
    let id = queue.send("poison").await;
    let mut deliveries = Vec::new();
    for count in 1..=3 {
        deliveries.push(queue.receive_one().await);
        assert_eq!(deliveries[count - 1]["receiveCount"], count);
    }
    assert_eq!(
        receipts(&deliveries).into_iter().collect::<std::collections::BTreeSet<_>>().len(),
        3
    );

    eventually!(!stack.redis.keys("*orders:dead").is_empty());
    assert!(queue.receive_up_to(1).await.is_empty());
    let dead = queue.peek("dead").await;
    assert_eq!((&dead[0]["messageId"], &dead[0]["receiveCount"]), (&json!(id), &json!(3)));

    assert_eq!(queue.post("/redrive", json!({})).await.expect(200)["redrivenCount"], 1);
    assert_eq!(queue.delete(&deliveries[2..]).await, ["stale_receipt"]);
    let back = queue.receive_one().await;
    assert_eq!((&back["messageId"], &back["receiveCount"]), (&json!(id), &json!(1)));
}

#[tokio::test]
async fn dead_letters_reach_their_target_whole_and_stay_until_redriven() {
    let stack = Stack::start().await;
    let (source, target) = source_and_target(&stack).await;
    let attributes = json!({"why": {"type": "String", "value": "because"}});
    let id = source.send_with(json!({"messageBody": "poison", "attributes": attributes})).await;
    source.let_time_out(1).await;

    let letter = target.receive_one().await;
    assert_eq!((&letter["messageId"], &letter["attributes"]), (&json!(id), &attributes));
    assert_eq!(letter["sourceQueue"], "orders");
    target.hide(&[letter], 0).await;
    for _ in 0..5 {
        assert_eq!(target.let_time_out(1).await.len(), 1);
    }
    target.send("not a dead letter").await;
    eventually!(source.counts().await == [0; 4]);

    assert_eq!(target.redrive(json!({})).await, (1, [1, 0, 0]));
    assert_eq!(target.redrive(json!({})).await, (0, [1, 0, 0]));
    assert_eq!(source.redrive(json!({})).await, (0, [0, 0, 0]));
    let back = source.receive_one().await;
    assert_eq!((&back["messageId"], &back["receiveCount"]), (&json!(id), &json!(1)));
    assert!(back.get("sourceQueue").is_none());
    assert_eq!(bodies(&target.drain().await), ["not a dead letter"]);
}

#[tokio::test]
async fn redrive_sends_each_letter_to_its_own_source() {
    let stack = Stack::start().await;
    let (orders, target) = source_and_target(&stack).await;
    let attributes = json!({"maxReceiveCount": 1, "deadLetterTargetArn": "failures"});
    let mail = stack.queue("mail", attributes.clone()).await;
    let gone = stack.queue("gone", attributes).await;
    let named = orders.send("named").await;
    for queue in [&orders, &mail, &gone] {
        queue.send(&queue.path).await;
        queue.let_time_out(2).await;
    }
    eventually!(target.counts().await == [4, 0, 0, 0]);
    gone.destroy().await;

    let ids = json!({"messageIds": [named, named, "0198c0de-0000-7000-8000-000000000000"]});
    assert_eq!(target.redrive(ids).await, (1, [1, 0, 0]));
    assert_eq!(orders.receive_one().await["messageBody"], "named");
    assert_eq!(target.redrive(json!({})).await, (2, [0, 1, 0]));
    assert_eq!(orders.receive_one().await["messageBody"], orders.path);
    assert_eq!(mail.receive_one().await["messageBody"], mail.path);
    assert_eq!(bodies(&target.drain().await), [gone.path]);
}

#[tokio::test]
async fn with_its_target_missing_a_dead_letter_waits_in_sight() {
    let stack = Stack::start().await;
    let (source, target) = source_and_target(&stack).await;
    target.destroy().await;
    source.send("parked").await;
    source.let_time_out(1).await;
    assert_eq!(bodies(&source.peek("dead").await), ["parked"]);
    source.configure(json!({"retentionSeconds": 1})).await.expect(200);
    sleep_ms(1200).await;
    assert_eq!(source.counts().await, [0, 0, 0, 1]);

    stack.queue("failures", json!({})).await;
    assert_eq!(target.receive_one().await["messageBody"], "parked");
    eventually!(source.counts().await == [0; 4]);
}

#[tokio::test]
async fn a_dead_letter_goes_on_only_after_its_deliveries_in_the_new_queue() {
    let stack = Stack::start().await;
    let (source, middle) = source_and_target(&stack).await;
    let last = stack.queue("last", json!({})).await;
    middle
        .configure(json!({"deadLetterTargetArn": "last", "maxReceiveCount": 1}))
        .await
        .expect(200);
    source.send("poison").await;
    source.let_time_out(1).await;
    middle.hide(&[middle.receive_one().await], 0).await;
    let letter = last.receive_one().await;
    assert_eq!((&letter["sourceQueue"], &letter["receiveCount"]), (&json!("failures"), &json!(3)));
}

#[tokio::test]
async fn racing_reapers_move_each_letter_once_in_both_directions() {
    let stack = Stack::start().await;
    let _second = stack.second_server().await;
    let (source, target) = source_and_target(&stack).await;
    source.fill(1500).await;
    source.send_all(vec![json!({"messageBody": "x".repeat(1_000_000)}); 4]).await;
    source.send_all(vec![json!({"messageBody": "y".repeat(1_000_000)}); 4]).await;
    while !source.let_time_out(100).await.is_empty() {}
    eventually!(source.counts().await == [0; 4]);
    assert_eq!(target.counts().await, [1508, 0, 0, 0]);

    assert_eq!(target.post("/redrive", json!({})).await.expect(200)["redrivenCount"], 1508);
    eventually!(target.counts().await == [0; 4]);
    let mut ids: Vec<_> = source.drain().await.iter().map(|m| text(&m["messageId"])).collect();
    let count = ids.len();
    ids.sort();
    ids.dedup();
    assert_eq!((count, ids.len()), (1508, 1508));
}

#[tokio::test]
async fn a_redrive_answers_once_its_letters_are_back() {
    let stack = Stack::start().await;
    let (first, target) = source_and_target(&stack).await;
    let attributes = json!({"maxReceiveCount": 1, "deadLetterTargetArn": "failures"});
    let sources = [first, stack.queue("refunds", attributes).await];
    for (number, source) in (1..=40).zip(sources.iter().cycle()) {
        source.fill(10).await;
        source.let_time_out(10).await;
        eventually!(target.counts().await[0] == 10 * number);
    }
    assert_eq!(target.post("/redrive", json!({})).await.expect(200)["redrivenCount"], 400);
    target.destroy().await;
    for source in &sources {
        assert_eq!(source.counts().await[0], 200);
    }
}

#[tokio::test]
async fn a_missing_target_is_looked_for_without_moving_bodies_and_shows_in_the_api_and_metrics() {
    let stack = Stack::start().await;
    let (source, target) = source_and_target(&stack).await;
    target.destroy().await;
    source.send_all(vec![json!({"messageBody": "x".repeat(1_000_000)}); 4]).await;
    source.let_time_out(4).await;
    let lane = async || source.describe().await["outbox"][0].clone();
    eventually!(lane().await["targetMissing"] == true);

    let traffic = || {
        ["input", "output"]
            .map(|way| stack.redis.total("stats", &format!("total_net_{way}_bytes:")))
    };
    let before = traffic();
    while lane().await["waitingSeconds"].as_u64() < Some(3) {
        sleep_ms(500).await;
    }
    assert!(traffic().iter().zip(before).all(|(after, before)| after - before < 2_000_000));
    assert_eq!(
        (&lane().await["targetQueue"], &lane().await["messages"]),
        (&json!("failures"), &json!(4))
    );
    let series = format!(
        r#"usher_queue_outbox_wait_seconds{{queue="orders",tenant="{}"}}"#,
        stack.tenant.id
    );
    assert!(stack.server.metric(&series).await >= 3.0);
}
