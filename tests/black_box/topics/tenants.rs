use super::*;

struct Pair {
    stack: Stack,
    guest: Tenant,
    topic: Queue,
    address: String,
}

impl Pair {
    async fn start() -> Self {
        let stack = Stack::start().await;
        let guest = stack.server.tenant("guest").await;
        let topic = stack.tenant.topic("events", json!({"subscribers": [guest.id]})).await;
        Self { address: format!("{}:events", stack.tenant.id), stack, guest, topic }
    }

    async fn set_active(&self, tenant: &Tenant, is_active: bool) {
        self.stack
            .server
            .admin()
            .patch(&tenant.admin_path(), json!({"isActive": is_active}))
            .await
            .expect(200);
    }
}

#[tokio::test]
async fn only_an_invited_tenant_finds_a_topic_and_neither_side_sees_into_the_other() {
    let Pair { stack, guest, topic, address } = Pair::start().await;
    let stranger = stack.server.tenant("stranger").await;
    let uninvited = stranger.try_subscribe(&address, "inbox", json!({})).await;
    let nowhere = stranger.try_subscribe(&format!("{}:events", guest.id), "inbox", json!({})).await;
    assert_eq!(
        uninvited.expect_problem(404, "topic_not_found"),
        nowhere.expect_problem(404, "topic_not_found")
    );

    let own = stack.queue("secret-inbox", json!({})).await;
    let subscription =
        guest.subscribe(&address, "secret-inbox", json!({"filterPolicy": {"secret": [1]}})).await;
    topic
        .send_with(
            json!({"messageBody": "x", "attributes": {"secret": {"type": "Number", "value": "1"}}}),
        )
        .await;
    eventually!(subscription.describe().await["obstacle"] == "queueMissing");
    let owners_view = topic.client.get(&format!("{}/subscriptions", topic.path)).await;
    let seen = &owners_view.expect(200)["subscriptions"][0];
    assert_eq!((&seen["subscriber"], &seen["pending"]), (&json!(guest.id), &json!(1)));
    assert!(
        !owners_view.text.contains("secret") && !owners_view.text.contains("Missing"),
        "{seen}"
    );
    guest.client.get(&topic.path).await.expect_problem(404, "topic_not_found");
    for client in [&stranger.client, &stack.tenant.client] {
        for method in ["GET", "PATCH", "DELETE"] {
            client
                .send(method, &subscription.path, "")
                .await
                .expect_problem(404, "subscription_not_found");
        }
    }

    assert_eq!(bodies(&arrivals(&guest.queue("secret-inbox", json!({})).await, 1).await), ["x"]);
    assert_eq!(own.counts().await, [0; 4]);
    topic
        .client
        .delete(&format!("{}/subscriptions/{}", topic.path, subscription.id))
        .await
        .expect(204);
    assert!(!subscription.exists().await);
    eventually!(guest.client.get("/api/v1/subscriptions").await.expect(200)["total"] == 0);
}

#[tokio::test]
async fn withdrawing_an_invitation_ends_its_subscriptions_for_good() {
    let Pair { stack: _stack, guest, topic, address } = Pair::start().await;
    let subscription = guest.subscribe(&address, "inbox", json!({})).await;
    topic.send("waits").await;
    topic.configure(json!({"subscribers": []})).await.expect(200);
    let queue = guest.queue("inbox", json!({})).await;
    topic.configure(json!({"subscribers": [guest.id]})).await.expect(200);
    topic.send("between").await;
    assert!(!subscription.exists().await);

    guest.subscribe(&address, "inbox", json!({})).await;
    topic.send("welcome back").await;
    assert_eq!(bodies(&arrivals(&queue, 1).await), ["welcome back"]);
}

#[tokio::test]
async fn nothing_is_delivered_while_either_tenant_is_inactive_or_the_subscriber_is_full() {
    let pair = Pair::start().await;
    let Pair { stack, guest, topic, address } = &pair;
    let subscription = guest.subscribe(address, "inbox", json!({})).await;
    topic.send("first").await;
    eventually!(subscription.describe().await["obstacle"] == "queueMissing");
    pair.set_active(&stack.tenant, false).await;
    eventually!(subscription.describe().await["obstacle"] == "unavailable");
    let queue = guest.queue("inbox", json!({})).await;
    pair.set_active(guest, false).await;
    pair.set_active(&stack.tenant, true).await;
    topic.send("second").await;
    sleep_ms(1000).await;
    assert_eq!(topic.describe().await["stats"]["pending"], 2);

    let limit = async |bytes: Value| {
        stack
            .server
            .admin()
            .patch(&guest.admin_path(), json!({"limits": {"maxStoredBytes": bytes}}))
            .await
            .expect(200)
    };
    limit(json!(100)).await;
    pair.set_active(guest, true).await;
    eventually!(subscription.describe().await["obstacle"] == "queueFull");
    limit(Value::Null).await;
    assert_eq!(bodies(&arrivals(&queue, 2).await), ["first", "second"]);
}

#[tokio::test]
async fn deleting_either_tenant_leaves_nothing_of_it_with_the_other() {
    for deletes_owner in [false, true] {
        let Pair { stack, guest, topic, address } = Pair::start().await;
        guest.subscribe(&address, "missing", json!({})).await;
        topic.send("waits").await;
        let (gone, stays) =
            if deletes_owner { (&stack.tenant, &guest) } else { (&guest, &stack.tenant) };
        stack.server.admin().delete(&gone.admin_path()).await.expect(204);
        eventually!(stack.redis.keys(&format!("tenant:{}:*", gone.id)).is_empty());
        let last_words = || Vec::from_iter(stack.redis.keys(&format!("tenant:{}:{{p*", stays.id)));
        // The topic's own: its meta, its catalog and its usage.
        eventually!(last_words().len() == if deletes_owner { 0 } else { 3 });
    }
}

#[tokio::test]
async fn a_limited_key_subscribes_and_sees_only_its_own_topics_and_queues() {
    let stack = Stack::start().await;
    let rights = json!({"topics": ["billing-*"], "queues": ["billing-*"]});
    let key =
        stack.server.admin().post(&(stack.tenant.admin_path() + "/keys"), rights).await.expect(201);
    let client = stack.server.anonymous().with("x-api-key", &text(&key["apiKey"]));
    let limited = Tenant { client: client.clone(), id: stack.tenant.id.clone(), created: key };
    let own = limited.topic("billing-events", json!({})).await;
    stack.tenant.topic("salaries", json!({})).await;
    for (topic, queue) in [("salaries", "billing-in"), ("billing-events", "salaries-in")] {
        limited.try_subscribe(topic, queue, json!({})).await.expect_problem(403, "missing_scope");
        let subscription = stack.tenant.subscribe(topic, queue, json!({})).await;
        client
            .patch(&subscription.path, json!({}))
            .await
            .expect_problem(404, "subscription_not_found");
    }
    let hidden = own.client.get(&format!("{}/subscriptions", own.path)).await.expect(200);
    let path = format!(
        "{}/subscriptions/{}",
        own.path,
        text(&hidden["subscriptions"][0]["subscriptionId"])
    );
    client.delete(&path).await.expect_problem(403, "missing_scope");
    limited.subscribe("billing-events", "billing-in", json!({})).await;
    for path in [
        "/api/v1/topics",
        "/api/v1/subscriptions",
        "/api/v1/metrics",
        &format!("{}/subscriptions", own.path),
    ] {
        let shown = client.get(path).await.text;
        assert!(shown.contains("billing-events") && !shown.contains("salaries"), "{shown}");
    }
}
