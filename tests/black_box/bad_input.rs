//! Bad input gets a 4xx that names the cause; untidy input works.

use crate::support::*;

const MIB: usize = 1024 * 1024;

#[tokio::test]
async fn each_mistake_is_named() {
    let stack = Stack::start().await;
    let queue = stack.queue("q", json!({})).await;
    let with = |attributes| format!(r#"{{"queueName": "a", "attributes": {attributes}}}"#);
    let message = |fields| format!(r#"{{"messageBody": "x", {fields}}}"#);
    let many = |item| json!(vec![item; 101]);
    let cases: Vec<(&str, String, &str)> = vec![
        ("", "{}".into(), "queueName"),
        ("", r#"{"queueName": "no spaces"}"#.into(), "queueName"),
        ("", r#"{"queueName": "주문"}"#.into(), "queueName"),
        ("", r#"{"queueName": 7}"#.into(), "queueName"),
        ("", r#"{"queueName": "a", "colour": 1}"#.into(), "colour"),
        ("", with(r#"{"visibilityTimeout": 1}"#), "visibilityTimeout"),
        ("", with(r#"{"visibilityTimeoutSeconds": 43201}"#), "attributes.visibilityTimeoutSeconds"),
        ("", with(r#"{"maxReceiveCount": 0}"#), "attributes.maxReceiveCount"),
        ("", with(r#"{"retentionSeconds": -1}"#), "attributes.retentionSeconds"),
        ("", with(r#"{"retryBackoff": {"initialSeconds": 9, "maxSeconds": 1}}"#), "retryBackoff"),
        ("", with(r#"{"deadLetterTargetArn": "arn:nonsense"}"#), "deadLetterTargetArn"),
        ("", with(r#"{"deadLetterTargetArn": "missing"}"#), "does not exist"),
        ("", with(r#"{"deadLetterTargetArn": "a"}"#), "its own"),
        ("/a.b/messages", message(r#""delaySeconds": 0"#), "queueName"),
        ("/q/messages", "".into(), "messageBody"),
        ("/q/messages", r#"{"messageBody": ""}"#.into(), "messageBody"),
        ("/q/messages", r#"{"messageBody": 1}"#.into(), "messageBody"),
        ("/q/messages", message(r#""delaySeconds": "5""#), "delaySeconds"),
        ("/q/messages", message(r#""delaySeconds": 1.5"#), "delaySeconds"),
        ("/q/messages", message(r#""delaySeconds": 1e30"#), "delaySeconds"),
        ("/q/messages", message(r#""deliverAt": "tomorrow""#), "deliverAt"),
        ("/q/messages", message(r#""deliverAt": "9999-01-01T00:00:00Z""#), "deliverAt"),
        (
            "/q/messages",
            message(r#""deliverAt": "2020-01-01T00:00:00Z", "delaySeconds": 1"#),
            "not both",
        ),
        ("/q/messages", message(r#""deduplicationId": "a b""#), "deduplicationId"),
        ("/q/messages", message(r#""attributes": {"a": 1}"#), "attributes.a"),
        ("/q/messages", message(r#""attributes": {"n": {"type": "Number", "value": "x"}}"#), "'n'"),
        ("/q/messages/batch", r#"{"messages": []}"#.into(), "messages"),
        (
            "/q/messages/batch",
            json!({"messages": many(json!({"messageBody": "x"}))}).to_string(),
            "100",
        ),
        (
            "/q/messages/batch",
            format!(r#"{{"messages": [{}]}}"#, message(r#""delay": 1"#)),
            "messages[0]: delay",
        ),
        ("/q/messages/receive", r#"{"maxMessages": 0}"#.into(), "maxMessages"),
        ("/q/messages/receive", r#"{"maxMessages": 101}"#.into(), "maxMessages"),
        ("/q/messages/receive", r#"{"waitSeconds": 61}"#.into(), "waitSeconds"),
        ("/q/messages/receive?waitSeconds=5", "".into(), "waitSeconds"),
        ("/q/messages/delete", r#"{"receiptHandles": "r"}"#.into(), "receiptHandles"),
        (
            "/q/messages/delete",
            json!({"receiptHandles": many(json!("r"))}).to_string(),
            "receiptHandles",
        ),
        ("/q/messages/visibility", r#"{"receiptHandles": []}"#.into(), "visibilityTimeoutSeconds"),
        ("/q/purge", r#"{"state": "ready"}"#.into(), "state"),
        ("/q/purge?state=dead", "".into(), "state"),
        ("/q/redrive", r#"{"messageIds": ["7"]}"#.into(), "messageIds[0]"),
    ];
    for (route, body, cause) in cases {
        let reply =
            queue.client.send("POST", &format!("/api/v1/queues{route}"), body.clone()).await;
        let detail = reply.expect_problem(400, "invalid_request");
        assert!(detail.contains(cause), "{body:.200} gave: {detail}");
    }
    for (route, cause) in [
        ("?limit=0", "limit"),
        ("?limit=ten", "limit"),
        ("?offset=-1", "offset"),
        ("?page=2", "page"),
        ("/q/messages?state=lost", "state"),
        ("/q/messages?cursor=x", "cursor"),
    ] {
        let reply = queue.client.get(&format!("/api/v1/queues{route}")).await;
        assert!(reply.expect_problem(400, "invalid_request").contains(cause), "{reply:?}");
    }
    assert!(queue.cancel("7").await.expect_problem(400, "invalid_request").contains("messageId"));
    assert_eq!(queue.client.get("/api/v1/queues").await.json()["total"], 1);
    assert_eq!(queue.counts().await, [0; 4]);
}

#[tokio::test]
async fn malformed_json_and_wrong_routes_are_problems_too() {
    let stack = Stack::start().await;
    let queue = stack.queue("q", json!({})).await;
    let path = format!("{}/messages", queue.path);
    for body in [
        &b"{\"messageBody\": "[..],
        b"messageBody=x",
        b"[\"x\"]",
        b"{\"messageBody\": \"\xff\"}",
        b"{\"messageBody\": \"\\ud800\"}",
        b"{\"messageBody\": \"x\"} trailing",
        &b"[".repeat(100_000),
    ] {
        queue.client.send("POST", &path, body).await.expect_problem(400, "malformed_json");
    }
    queue.client.get("/api/v1/queues/q/nothing").await.expect_problem(404, "route_not_found");
    let reply = queue.client.send("PUT", &path, "").await;
    assert!(reply.expect_problem(405, "method_not_allowed").contains(reply.header("allow")));
}

#[tokio::test]
async fn size_limits_are_exact() {
    let stack = Stack::start().await;
    let queue = stack.queue("q", json!({})).await;
    let sized = |bytes| json!({"messageBody": "x".repeat(bytes)});

    let escaped = "\u{1}".repeat(MIB);
    queue.send(&escaped).await;
    assert!(bodies(&queue.drain().await) == [escaped]);
    queue.post("/messages", sized(MIB + 1)).await.expect_problem(413, "message_too_large");
    let mut with_attribute = sized(MIB - 7);
    with_attribute["attributes"] = json!({"a": {"value": "b"}});
    queue.post("/messages", with_attribute).await.expect_problem(413, "message_too_large");
    queue.post("/messages", sized(7 * MIB)).await.expect_problem(413, "request_too_large");

    let mut batch = vec![sized(MIB); 4];
    queue.send_all(batch.clone()).await;
    batch.push(sized(1));
    queue
        .post("/messages/batch", json!({"messages": batch}))
        .await
        .expect_problem(413, "request_too_large");
    queue.send_all(vec![sized(MIB); 2]).await;
    let first = queue.receive_up_to(100).await.len();
    assert!((1..=4).contains(&first));
    assert_eq!(first + queue.drain().await.len(), 6);
}

#[tokio::test]
async fn untidy_requests_work_like_tidy_ones() {
    let stack = Stack::start().await;
    let queue = stack.queue("q", json!({})).await;
    let as_curl = queue.client.with("content-type", "application/x-www-form-urlencoded");
    let body =
        "\u{FEFF} {\r\n\"messageBody\": \"a=b&c\", \"delaySeconds\": 0.0, \"groupId\": null}\r\n";
    as_curl.send("POST", "/api/v1/queues/q/messages/", body).await.expect(201);
    let key_as_bearer = format!("bearer  {}", text(&stack.tenant.created["apiKey"]));
    let bearer = stack.server.anonymous().with("authorization", &key_as_bearer);
    bearer.get("/api/v1/queues/?limit=5").await.expect(200);
    let reply = bearer.send("POST", "/api/v1/queues/q/messages/receive", "").await.expect(200);
    assert_eq!(reply["messages"][0]["messageBody"], "a=b&c");
}

#[tokio::test]
async fn a_choice_may_be_written_in_any_letter_case() {
    let stack = Stack::start().await;
    let (queue, client) = (stack.queue("orders", json!({})).await, &stack.tenant.client);
    queue.send("kept").await;
    queue.post("/purge", json!({"state": "DEAD"})).await.expect(200);
    queue.receive_one().await;
    assert_eq!(bodies(&queue.peek("inflight").await), ["kept"]);

    let room = client.send("PUT", "/api/v1/rooms/sale", r#"{"mode": "PAUSED"}"#).await;
    assert_eq!(room.expect(201)["mode"], "paused");
    client.post("/api/v1/locks/report/acquire", json!({"mode": "Shared"})).await.expect(200);
    assert_eq!(client.get("/api/v1/locks/report").await.json()["holders"][0]["mode"], "shared");
    let keys = format!("{}/keys", stack.tenant.admin_path());
    let key = stack.server.admin().post(&keys, json!({"scopes": ["Send"]})).await.expect(201);
    assert_eq!(key["scopes"], json!(["send"]));

    let refusal = queue.post("/purge", json!({"state": "Dying"})).await.expect(400);
    assert!(text(&refusal["detail"]).starts_with("state: unknown variant `Dying`"));
}

#[tokio::test]
async fn only_a_field_that_is_really_unknown_fails_a_whole_batch() {
    let stack = Stack::start().await;
    let queue = stack.queue("orders", json!({})).await;
    let send = async |entry: Value| {
        queue.post("/messages/batch", json!({"messages": [{"messageBody": "good"}, entry]})).await
    };
    for (entry, field) in [
        (json!({"messageBody": "x", "delay": 1}), "messages[1]: delay"),
        (
            json!({"messageBody": "x", "attributes": {"a": {"value": "1", "kind": "Number"}}}),
            "kind",
        ),
    ] {
        assert_mentions(&send(entry).await.expect_problem(400, "invalid_request"), &[field]);
    }
    let lookalike = json!({"messageBody": "x", "delaySeconds": ": unknown field `"});
    let results = &send(lookalike).await.expect(200)["results"];
    assert_eq!(results[1]["error"]["code"], "invalid_request");
    assert_eq!(bodies(&queue.drain().await), ["good"]);
}
