//! One tenant, or one of its queues, cannot take what the others need; and a team can see it coming.

use futures_util::future::join_all;
use tokio::{io::AsyncWriteExt, net::TcpSocket};

use crate::support::*;

async fn limit(server: &Server, tenant: &Tenant, limits: Value) {
    server.admin().patch(&tenant.admin_path(), json!({"limits": limits})).await.expect(200);
}

/// Returns how many were stored, and the refusal.
async fn fill_up(queue: &Queue, body_bytes: usize) -> (usize, Reply) {
    for stored in 0..5000 {
        let reply = queue.post("/messages", json!({"messageBody": "x".repeat(body_bytes)})).await;
        if reply.status != 201 {
            return (stored, reply);
        }
    }
    panic!("no send was refused");
}

async fn expect_served(tenant: &Tenant) {
    tenant.queue("new", json!({})).await.send("hello").await;
    tenant.client.post("/api/v1/locks/report/acquire", json!({"requestId": "a"})).await.expect(200);
    tenant.client.post("/api/v1/queue?user_id=ann", json!({})).await.expect(200);
}

#[tokio::test]
async fn as_memory_or_spill_runs_short_those_who_hold_the_most_are_refused_first() {
    for spill_mb in ["0", "16"] {
        let launch =
            Launch::embedded().env("USHER_STORE_MEMORY_MB", "32").env("USHER_SPILL_MB", spill_mb);
        let (server, mut refusals) = (launch.start().await, Vec::new());
        for number in 0..6 {
            let tenant = server.tenant(&format!("greedy-{number}")).await;
            let (stored, refusal) = fill_up(&tenant.queue("q", json!({})).await, 100_000).await;
            assert!(stored > 0 || number > 3, "tenant {number} got nothing");
            refusals.push(refusal.text);
        }
        assert_mentions(&refusals[5], &["kept for tenants that hold less"]);
        assert!(server.metric("usher_spill_used_bytes").await < 15.5 * 1_048_576.0);
        expect_served(&server.tenant("idle").await).await;
    }
}

#[tokio::test]
async fn a_full_queue_leaves_a_tenth_for_its_tenants_rooms_locks_and_other_queues() {
    let stack = Stack::start().await;
    limit(&stack.server, &stack.tenant, json!({"maxStoredBytes": 1_000_000})).await;
    let (stored, refusal) = fill_up(&stack.queue("full", json!({})).await, 9836).await;
    assert_mentions(
        &refusal.expect_problem(429, "quota_exceeded"),
        &["last tenth", "maxStoredBytes"],
    );
    assert_eq!(stored, 89);
    expect_served(&stack.tenant).await;
    let warning = format!("80% of its maxStoredBytes tenant={} name=\"team\"", stack.tenant.id);
    assert_eq!(stack.server.output().matches(&warning).count(), 1);
}

#[tokio::test]
async fn a_queues_own_limit_is_exact_and_holds_up_only_what_is_for_that_queue() {
    let stack = Stack::start().await;
    let target = stack.queue("small", json!({"maxStoredBytes": 10_400})).await;
    let once = json!({"messageBody": "x", "deduplicationId": "a"});
    let first = target.send_with(once.clone()).await;
    target.drain().await;
    let message = json!({"messageBody": "x".repeat(836)});
    let replies = join_all((0..30).map(|_| target.post("/messages", message.clone()))).await;
    assert_eq!(replies.iter().filter(|reply| reply.status == 201).count(), 10);
    let refusal = target.post("/messages", message).await.expect_problem(429, "quota_exceeded");
    assert_mentions(&refusal, &["'small' is at its own maxStoredBytes of 10400"]);
    assert_eq!(target.send_with(once).await, first);

    target.configure(json!({"maxStoredBytes": 10_000})).await.expect(200);
    let source =
        stack.queue("orders", json!({"maxReceiveCount": 1, "deadLetterTargetArn": "small"})).await;
    source.send("fails").await;
    source.let_time_out(1).await;
    eventually!(source.describe().await["outbox"][0]["waitingSeconds"].as_u64() >= Some(1));
    assert_eq!(target.drain().await.len(), 10);
    assert_eq!(target.receive_one().await["messageBody"], "fails");
}

#[tokio::test]
async fn replies_that_nobody_reads_are_bounded_and_leave_room_for_another_tenants() {
    let stack = Stack::start().await;
    let other = stack.server.tenant("other").await;
    let [ours, theirs] = [stack.queue("q", json!({})).await, other.queue("q", json!({})).await];
    // Each byte takes six in a reply, which is then far more than a socket holds.
    for _ in 0..3 {
        ours.send(&"\u{1}".repeat(1_000_000)).await;
    }
    theirs.send(&"x".repeat(1_000_000)).await;

    let key = text(&stack.tenant.created["apiKey"]);
    let request =
        format!("GET {}/messages HTTP/1.1\r\nHost: x\r\nX-API-Key: {key}\r\n\r\n", ours.path);
    let mut stalled = Vec::new();
    for _ in 0..12 {
        let socket = TcpSocket::new_v4().unwrap();
        socket.set_recv_buffer_size(4096).unwrap();
        let mut connection = socket.connect(stack.server.address().parse().unwrap()).await.unwrap();
        connection.write_all(request.as_bytes()).await.unwrap();
        connection.readable().await.unwrap();
        stalled.push(connection);
        if stack.server.output().contains("replies are waiting to be read") {
            break;
        }
    }
    assert!((5..9).contains(&stalled.len()), "{}", stalled.len());
    let receive =
        ours.post("/messages/receive", json!({"maxMessages": 3, "visibilityTimeoutSeconds": 2}));
    receive.await.expect_problem(503, "overloaded");
    assert_eq!(theirs.peek("ready").await.len(), 1);

    drop(stalled);
    assert_eq!(ours.receive_one().await["receiveCount"], 1);
}

#[tokio::test]
async fn a_list_takes_a_command_for_each_empty_queue_and_counts_by_its_length() {
    let stack = Stack::start().await;
    for batch in Vec::from_iter(0..200).chunks(20) {
        join_all(batch.iter().map(async |n| stack.queue(&format!("q{n}"), json!({})).await)).await;
    }
    let list = async || stack.tenant.client.get("/api/v1/queues?limit=1000").await;
    let before = stack.redis.count_of("zcard");
    assert_eq!(list().await.expect(200)["queues"].as_array().unwrap().len(), 200);
    assert_eq!(stack.redis.count_of("zcard"), before);

    limit(&stack.server, &stack.tenant, json!({"requestsPerSecond": 20})).await;
    eventually!(list().await.status == 200);
    list().await.expect_problem(429, "rate_limited");
}

#[tokio::test]
async fn a_quiet_tenants_send_reads_neither_its_usage_nor_its_key_again() {
    let stack = Stack::start().await;
    let queue = stack.queue("orders", json!({})).await;
    for pause in [0, 1100] {
        sleep_ms(pause).await;
        queue.send("warm").await;
    }
    sleep_ms(10_100).await;
    let counts = || ["hgetall", "hmget"].map(|command| stack.redis.count_of(command));
    let before = counts();
    queue.send("quiet").await;
    let after = counts();
    assert!(after[0] == before[0] && after[1] < before[1] + 200, "{before:?}, then {after:?}");
}

#[tokio::test]
async fn a_team_reads_its_usage_and_metrics_and_the_admin_everyones() {
    let stack = Stack::start().await;
    stack.queue("orders", json!({})).await.send("hello").await;
    for name in ["orders-empty", "secret"] {
        stack.queue(name, json!({})).await;
    }
    let rights = json!({"scopes": ["read"], "queues": ["orders*"]});
    let key =
        stack.server.admin().post(&(stack.tenant.admin_path() + "/keys"), rights).await.expect(201);
    let reader = stack.server.anonymous().with("x-api-key", &text(&key["apiKey"]));

    let usage = reader.get("/api/v1/usage").await.expect(200);
    assert_eq!(
        (&usage["queues"], &usage["limits"]["maxMemoryBytes"]),
        (&json!(3), &json!(256 << 20))
    );
    let (id, metrics) = (&stack.tenant.id, reader.get("/api/v1/metrics").await.text);
    let ready = |queue, count| {
        format!(
            "usher_queue_messages{{queue=\"{queue}\",state=\"ready\",tenant=\"{id}\"}} {count}\n"
        )
    };
    assert_mentions(
        &metrics,
        &[&ready("orders", 1), &ready("orders-empty", 0), "usher_tenant_limit"],
    );
    assert!(!metrics.contains("secret"));

    let series =
        format!("usher_tenant_usage{{name=\"team\",resource=\"stored_bytes\",tenant=\"{id}\"}}");
    assert_eq!(Some(stack.server.metric(&series).await), usage["storedBytes"].as_f64());
}

#[tokio::test]
async fn at_its_limit_a_tenant_can_add_no_settings_keys_or_attempt_ids_and_can_still_drain() {
    let stack = Stack::start().await;
    let queue = stack.queue("q.fifo", json!({})).await;
    queue.send_with(json!({"messageBody": "x", "groupId": "g"})).await;
    let path = stack.tenant.admin_path() + "/keys";
    let key = stack.server.admin().post(&path, json!({"scopes": ["keys"]})).await.expect(201);
    let maker = stack.server.anonymous().with("x-api-key", &text(&key["apiKey"]));
    let stored =
        async || stack.tenant.client.get("/api/v1/usage").await.expect(200)["storedBytes"].as_u64();
    let (before, made) =
        (stored().await, maker.post("/api/v1/keys", json!({"scopes": ["keys"]})).await.expect(201));
    assert!(stored().await > before);
    maker.delete(&format!("/api/v1/keys/{}", text(&made["keyId"]))).await.expect(204);
    assert_eq!(stored().await, before);

    limit(&stack.server, &stack.tenant, json!({"maxStoredBytes": 1000})).await;
    maker
        .post("/api/v1/keys", json!({"scopes": ["keys"]}))
        .await
        .expect_problem(429, "quota_exceeded");
    let another = stack.tenant.client.post("/api/v1/queues", json!({"queueName": "another"})).await;
    another.expect_problem(429, "quota_exceeded");
    queue.configure(json!({"visibilityTimeoutSeconds": 600})).await.expect(200);
    assert_eq!(queue.receive(json!({"attemptId": "a"})).await.len(), 1);
    assert_eq!(stack.redis.keys("*:memos"), [""; 0]);
}
