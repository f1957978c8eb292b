use super::*;

#[tokio::test]
async fn a_full_or_missing_queue_holds_up_nobody_else_and_catches_up() {
    let stack = Stack::start().await;
    let topic = stack.tenant.topic("events", json!({})).await;
    let well = stack.queue("well", json!({})).await;
    let small = stack.queue("small", json!({"maxStoredBytes": 20_000})).await;
    stack.tenant.subscribe("events", "well", json!({})).await;
    let full = stack.tenant.subscribe("events", "small", json!({})).await;
    let missing = stack.tenant.subscribe("events", "missing", json!({})).await;
    topic.fill(300).await;
    assert_eq!(bodies(&arrivals(&well, 300).await), numbers(0..300));

    eventually!(full.describe().await["obstacle"] == "queueFull");
    assert!(small.describe().await["stats"]["storedBytes"].as_u64().unwrap() <= 20_000);
    assert_eq!(full.describe().await["pending"], 300 - small.counts().await[0]);
    eventually!(missing.describe().await["oldestAgeSeconds"] != 0);
    let (behind, stats) = (missing.describe().await, topic.describe().await["stats"].take());
    assert_eq!(
        (&behind["obstacle"], &behind["pending"], &stats["pending"]),
        (&json!("queueMissing"), &json!(300), &json!(300))
    );
    assert!(stats["storedBytes"].as_u64().unwrap() < 300 * 170, "{stats}");
    let metrics = stack.tenant.client.get("/api/v1/metrics").await.text;
    assert_mentions(
        &metrics,
        &["usher_topic_pending_messages{", "usher_subscription_pending_messages{queue=\"missing\""],
    );

    let mut drained = Vec::new();
    eventually!((drained.extend(small.drain().await), drained.len() >= 300).1);
    assert_eq!(bodies(&drained), numbers(0..300));
    assert_eq!(
        bodies(&arrivals(&stack.queue("missing", json!({})).await, 300).await),
        numbers(0..300)
    );
}

#[tokio::test]
async fn deleting_a_topic_takes_nothing_back_and_a_new_one_of_its_name_starts_afresh() {
    let stack = Stack::start().await;
    let topic = stack.tenant.topic("events", json!({})).await;
    let subscription = stack.tenant.subscribe("events", "late", json!({})).await;
    topic.fill(3).await;
    topic.destroy().await;
    topic
        .post("/messages", json!({"messageBody": "x"}))
        .await
        .expect_problem(404, "topic_not_found");
    stack.tenant.topic("events", json!({})).await.send("to the new one").await;
    assert_eq!(topic.describe().await["stats"]["subscriptions"], 0);
    assert_eq!(subscription.describe().await["topicDeleted"], true);

    let queue = stack.queue("late", json!({})).await;
    eventually!(!subscription.exists().await);
    assert_eq!(bodies(&queue.drain().await), numbers(0..3));
    topic.destroy().await;
    queue.destroy().await;
    eventually!(stack.redis.keys("tenant:*{p*").is_empty());
}

#[tokio::test]
async fn what_expires_is_counted_and_logged() {
    let stack = Stack::start().await;
    let topic = stack.tenant.topic("events", json!({"retentionSeconds": 1})).await;
    let subscription = stack.tenant.subscribe("events", "missing", json!({})).await;
    topic.fill(3).await;
    eventually!(subscription.describe().await["expired"] == 3);
    let series =
        format!("usher_topic_expired_total{{tenant=\"{}\",topic=\"events\"}}", stack.tenant.id);
    assert_eq!(stack.server.metric(&series).await, 3.0);
    eventually!(stack.server.output().contains("topic=events count=3"));
}

#[tokio::test]
async fn a_backlog_outgrows_the_store_and_is_in_its_backup() {
    let small = || Launch::embedded().env("USHER_STORE_MEMORY_MB", "16");
    let server = small().start().await;
    let tenant = server.tenant("team").await;
    let topic = tenant.topic("events", json!({})).await;
    tenant.subscribe("events", "late", json!({})).await;
    let body = |number: usize| format!("{number:>2000}");
    topic.send_all((0..10_000).map(|number| json!({"messageBody": body(number)}))).await;
    assert!(topic.describe().await["stats"]["spilledBytes"].as_u64().unwrap() > 16_000_000);

    let (folder, restored) = (tempfile::TempDir::new().unwrap(), small());
    let backup = folder.path().join("backup");
    server.launch.run(&["backup", backup.to_str().unwrap()]).unwrap();
    restored.run(&["restore", backup.to_str().unwrap()]).unwrap();
    let restored = restored.start().await;
    let queue =
        Tenant { client: tenant.client.via(&restored), ..tenant }.queue("late", json!({})).await;
    assert!(bodies(&arrivals(&queue, 10_000).await) == Vec::from_iter((0..10_000).map(body)));
    eventually!(topic.via(&restored).describe().await["stats"]["storedBytes"] == 0);
}

#[tokio::test]
async fn a_backlog_that_fills_its_tenant_can_still_be_delivered() {
    let stack = Stack::start().await;
    let limits = json!({"limits": {"maxStoredBytes": 1_000_000}});
    stack.server.admin().patch(&stack.tenant.admin_path(), limits).await.expect(200);
    let mut topics = Vec::new();
    for name in numbers(0..20) {
        topics.push(stack.tenant.topic(&name, json!({})).await);
        stack.tenant.subscribe(&name, "late", json!({})).await;
    }
    let mut published = 0;
    for topic in &topics {
        for bytes in [600_000, 50_000, 500] {
            let message = json!({"messageBody": "x".repeat(bytes)});
            while topic.post("/messages", message.clone()).await.status == 201 {
                published += 1;
            }
        }
    }

    let (queue, mut drained) = (stack.queue("late", json!({})).await, 0);
    eventually!((drained += queue.drain().await.len(), drained == published).1);
}
