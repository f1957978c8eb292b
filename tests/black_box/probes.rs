//! Callers, `/readyz`, the metrics and the log all say why the store is unwell.

use crate::support::*;

async fn orders_on(redis: &Redis) -> (Server, Queue) {
    let server = Launch::on(redis).start().await;
    let queue = server.tenant("team").await.queue("orders", json!({})).await;
    queue.send("before").await;
    assert_eq!(server.metric("usher_store_writable").await, 1.0);
    (server, queue)
}

/// `code` is the store's own word for the refusal.
async fn expect_refusals(server: &Server, queue: &Queue, cause: &str, code: &str) {
    assert_mentions(&server.wait_for_outage(cause).await, &[code]);
    let (send, receive) = tokio::join!(
        queue.post("/messages", json!({"messageBody": "refused"})),
        queue.post("/messages/receive", json!({})),
    );
    for reply in [send, receive] {
        assert_mentions(
            &reply.expect_problem(503, "store_unavailable"),
            &[code, "was turned away"],
        );
    }
}

async fn expect_recovery(server: &mut Server, queue: &Queue) {
    server.wait_until_ready().await;
    assert_eq!(server.metric("usher_store_writable").await, 1.0);
    assert_mentions(&server.output(), &["the store is writable again"]);
    assert_eq!(bodies(&queue.drain().await), ["before"]);
}

#[tokio::test]
async fn a_snapshot_that_failed() {
    let redis = Redis::start(&["--save", "3600 1"]).await;
    let (mut server, queue) = orders_on(&redis).await;
    std::fs::create_dir(redis.nodes[0].dir.path().join("dump.rdb")).unwrap();
    redis.call(&["BGSAVE"]);
    expect_refusals(&server, &queue, "misconf", "MISCONF").await;
    redis.call(&["CONFIG", "SET", "save", ""]);
    expect_recovery(&mut server, &queue).await;
}

#[tokio::test]
async fn fewer_replicas_than_the_store_demands() {
    let redis = Redis::start(&[]).await;
    let (mut server, queue) = orders_on(&redis).await;
    redis.call(&["CONFIG", "SET", "min-replicas-to-write", "1"]);
    expect_refusals(&server, &queue, "too_few_replicas", "NOREPLICAS").await;
    redis.call(&["CONFIG", "SET", "min-replicas-to-write", "0"]);
    expect_recovery(&mut server, &queue).await;
}

#[tokio::test]
async fn a_script_that_never_ends() {
    let redis = Redis::start(&["--busy-reply-threshold", "100"]).await;
    let (mut server, queue) = orders_on(&redis).await;
    let mut stranger = std::net::TcpStream::connect(redis.nodes[0].address()).unwrap();
    std::io::Write::write_all(&mut stranger, b"EVAL 'while true do end' 0\r\n").unwrap();
    expect_refusals(&server, &queue, "busy", "BUSY").await;
    redis.call(&["SCRIPT", "KILL"]);
    expect_recovery(&mut server, &queue).await;
}

#[tokio::test]
async fn a_cluster_that_is_down() {
    let redis = Redis::cluster(1, 60_000).await;
    let (mut server, queue) = orders_on(&redis).await;
    let primaries = redis.primaries();
    let owner = primaries[0].call(&["CLUSTER", "MYID"]);
    for node in &primaries {
        node.call(&["CLUSTER", "DELSLOTS", "0"]);
    }
    expect_refusals(&server, &queue, "cluster_down", "CLUSTERDOWN").await;
    for node in &primaries {
        node.call(&["CLUSTER", "SETSLOT", "0", "NODE", &owner]);
    }
    expect_recovery(&mut server, &queue).await;
}

#[tokio::test]
async fn a_store_that_keeps_restarting() {
    let mut redis = Redis::start(&[]).await;
    let (mut server, queue) = orders_on(&redis).await;
    for _ in 0..3 {
        redis.kill();
        redis.start_again().await;
        eventually!(
            queue.try_post("/messages/delete", json!({"receiptHandles": []})).await.is_some()
        );
        eventually!(redis.call(&["CLIENT", "LIST", "TYPE", "pubsub"]).contains("sub=1"));
    }
    server.wait_for_outage("restarting").await;
    expect_recovery(&mut server, &queue).await;
}

#[tokio::test]
async fn a_full_store_is_ready_for_consumers_but_not_writable() {
    let redis = Redis::start(&[]).await;
    let (mut server, queue) = orders_on(&redis).await;
    redis.call(&["CONFIG", "SET", "maxmemory", "1"]);
    eventually!(server.metric(r#"usher_store_outage{cause="memory_full"}"#).await == 1.0);
    assert_eq!(server.metric("usher_store_writable").await, 0.0);
    assert_eq!(server.metric("usher_store_up").await, 1.0);
    server.anonymous().get("/readyz").await.expect(200);
    redis.call(&["CONFIG", "SET", "maxmemory", "0"]);
    eventually!(server.metric("usher_store_writable").await == 1.0);
    expect_recovery(&mut server, &queue).await;
}
