use super::*;

#[tokio::test]
async fn topics_are_made_listed_changed_and_counted() {
    let stack = Stack::start().await;
    let (client, longest) = (&stack.tenant.client, "x".repeat(256));
    let topic = stack.tenant.topic(&longest, json!({"retentionSeconds": 60})).await;
    let create = async |name: &str, attributes| {
        client.post("/api/v1/topics", json!({"topicName": name, "attributes": attributes})).await
    };
    create(&longest, json!({})).await.expect(200);
    create(&longest, json!({"retentionSeconds": 61})).await.expect_problem(409, "topic_exists");
    create(&"x".repeat(257), json!({})).await.expect_problem(400, "invalid_request");
    let changed = topic.configure(json!({"contentBasedDeduplication": true})).await.expect(200);
    assert_eq!(
        changed["attributes"],
        json!({"subscribers": [], "retentionSeconds": 60, "contentBasedDeduplication": true, "encrypted": false})
    );
    assert_eq!(topic.send("same").await, topic.send("same").await);
    let delayed = topic.post("/messages", json!({"messageBody": "x", "delaySeconds": 1})).await;
    assert_mentions(&delayed.expect_problem(400, "invalid_request"), &["takes no delay"]);

    // A queue may have a topic's name.
    stack.queue("events", json!({})).await;
    stack.tenant.topic("events", json!({})).await;
    let listed = client.get("/api/v1/topics?namePattern=EVE").await.expect(200);
    assert_eq!(
        (&listed["total"], &listed["topics"][0]["topicName"]),
        (&json!(1), &json!("events"))
    );
    assert_eq!(client.get("/api/v1/usage").await.expect(200)["topics"], 2);
    stack
        .server
        .admin()
        .patch(&stack.tenant.admin_path(), json!({"limits": {"maxTopics": 2}}))
        .await
        .expect(200);
    assert_mentions(
        &create("more", json!({})).await.expect_problem(429, "quota_exceeded"),
        &["maxTopics"],
    );
}

#[tokio::test]
async fn a_repeated_subscription_is_the_same_one_and_a_bad_one_is_refused() {
    let stack = Stack::start().await;
    stack.tenant.topic("events", json!({})).await;
    let policy = json!({"filterPolicy": {"a": [1], "b": ["x"]}});
    let first = stack.tenant.subscribe("events", "orders", policy).await;
    let subscribe =
        async |queue, settings| stack.tenant.try_subscribe("events", queue, settings).await;
    for settings in
        [json!({}), json!({"filterPolicy": r#"{"b":["x"], "a":[1]}"#, "rawDelivery": true})]
    {
        assert_eq!(subscribe("orders", settings).await.expect(200)["subscriptionId"], first.id);
    }
    subscribe("orders", json!({"rawDelivery": false}))
        .await
        .expect_problem(409, "subscription_exists");
    for (queue, settings, cause) in [
        (
            "mail",
            json!({"filterPolicy": {"a": [{"contains": "x"}]}}),
            "filterPolicy: 'a': 'contains'",
        ),
        ("mail", json!({"filterPolicy": {"a": {"b": [1]}}}), "nested"),
        ("mail", json!({"filterPolicy": [1]}), "JSON object"),
        ("mail.fifo", json!({}), "FIFO"),
    ] {
        assert_mentions(
            &subscribe(queue, settings).await.expect_problem(400, "invalid_request"),
            &[cause],
        );
    }
    first.client.patch(&first.path, json!({"filterPolicy": {"a": 1}})).await.expect(400);
    let listed = first.client.get("/api/v1/subscriptions").await.expect(200);
    assert_eq!(listed["subscriptions"], json!([first.describe().await]));
    assert_eq!(listed["subscriptions"][0]["filterPolicy"], json!({"a": [1], "b": ["x"]}));
}

#[tokio::test]
async fn at_its_quota_a_publisher_is_refused_but_still_learns_of_a_repeat() {
    let stack = Stack::start().await;
    let topic = stack.tenant.topic("events", json!({})).await;
    let message = |id| json!({"messageBody": "x", "deduplicationId": id});
    let first = topic.send_with(message("first")).await;
    stack
        .server
        .admin()
        .patch(&stack.tenant.admin_path(), json!({"limits": {"maxStoredBytes": 100}}))
        .await
        .expect(200);
    assert_eq!(topic.send_with(message("first")).await, first);
    topic.post("/messages", message("second")).await.expect_problem(429, "quota_exceeded");
}
