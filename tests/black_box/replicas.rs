//! Which replicas a write waits for. Partitions are the subject of `tests/faults`.

use rustix::process::Signal;

use crate::support::*;

async fn orders_on(launch: Launch) -> (Server, Queue) {
    let server = launch.start().await;
    let queue = server.tenant("team").await.queue("orders", json!({})).await;
    (server, queue)
}

async fn try_send(queue: &Queue) -> Reply {
    queue.post("/messages", json!({"messageBody": "x"})).await
}

#[tokio::test]
async fn strict_acknowledges_nothing_that_no_replica_has() {
    let mut redis = Redis::sentinel(2).await;
    let server = Launch::on(&redis).start().await;
    let queue = server.tenant("team").await.queue("orders", json!({})).await;
    let send = async |id: &str| {
        queue.post("/messages", json!({"messageBody": "x", "deduplicationId": id})).await
    };

    redis.nodes[2].kill();
    eventually!(send("one").await.status == 201);
    signal(redis.nodes[1].pid(), Signal::STOP);
    // The retry is a duplicate, and so writes nothing, but must not vouch for the first.
    for _ in 0..2 {
        send("none").await.expect_problem(503, "store_unavailable");
    }
    signal(redis.nodes[1].pid(), Signal::CONT);
    eventually!(send("none").await.status == 201);
    assert_eq!(queue.counts().await, [2, 0, 0, 0]);

    redis.nodes[1].kill();
    assert!(Launch::on(&redis).refusal().await.contains("has no replica"));
    Launch::on(&redis).env("USHER_DURABILITY", "relaxed").start().await;
}

#[tokio::test]
async fn a_redrive_that_finds_nothing_left_does_not_vouch_for_one_that_no_replica_has() {
    let redis = Redis::start(&[]).await;
    let replica = redis.add_replica().await;
    let (_server, queue) =
        orders_on(Launch::on(&redis).env("USHER_DURABILITY", "replicated")).await;
    queue.configure(json!({"maxReceiveCount": 1})).await.expect(200);
    queue.send("x").await;
    queue.let_time_out(1).await;
    eventually!(queue.counts().await == [0, 0, 0, 1]);

    signal(replica.pid(), Signal::STOP);
    for _ in 0..2 {
        queue.post("/redrive", json!({})).await.expect_problem(503, "store_unavailable");
    }
    signal(replica.pid(), Signal::CONT);
    eventually!(queue.post("/redrive", json!({})).await.status == 200);
    assert_eq!(queue.counts().await, [1, 0, 0, 0]);
}

#[tokio::test]
async fn a_replica_that_the_sentinels_can_reach_is_awaited_though_the_primary_has_lost_it() {
    let redis = Redis::sentinel(2).await;
    for sentinel in &redis.sentinels {
        sentinel.call(&["SENTINEL", "SET", "usher", "down-after-milliseconds", "60000"]);
    }
    let (server, queue) = orders_on(Launch::on(&redis)).await;
    redis.nodes[2].call(&["CONFIG", "SET", "masterauth", "wrong", "masteruser", "nobody"]);
    redis.nodes[2].call(&["CLIENT", "KILL", "TYPE", "master"]);

    let refusal = try_send(&queue).await.expect_problem(503, "store_unavailable");
    assert_mentions(&refusal, &["a replica that could be promoted"]);
    server.wait_for_outage("replica_behind").await;
    assert_mentions(
        &server.output(),
        &[&format!("replica {} is not connected", redis.nodes[2].address())],
    );
    assert_mentions(&try_send(&queue).await.text, &["was turned away"]);

    // One that cannot be promoted need not be awaited.
    redis.nodes[2].call(&["CONFIG", "SET", "replica-priority", "0"]);
    eventually!(try_send(&queue).await.status == 201);
}

#[tokio::test]
async fn a_new_replica_does_not_stop_writes_while_it_takes_its_copy() {
    let redis = Redis::sentinel(2).await;
    let (_server, queue) = orders_on(Launch::on(&redis)).await;
    redis.call(&["CONFIG", "SET", "repl-diskless-sync-delay", "600"]);
    let _new = redis.add_replica().await;
    for sentinel in &redis.sentinels {
        eventually!(
            sentinel.call(&["SENTINEL", "REPLICAS", "usher"]).matches("\nslave\n").count() == 6
        );
    }
    for _ in 0..15 {
        try_send(&queue).await.expect(201);
        sleep_ms(100).await;
    }
    assert_eq!(redis.nodes[0].replicas_online(), 2);
}

#[tokio::test]
async fn a_server_that_cannot_reach_most_sentinels_acknowledges_nothing() {
    let mut redis = Redis::sentinel(2).await;
    let (mut server, queue) = orders_on(Launch::on(&redis)).await;
    redis.sentinels[0].kill();
    sleep_ms(3500).await;
    try_send(&queue).await.expect(201);

    redis.sentinels[1].kill();
    assert_mentions(&server.wait_for_outage("no_majority").await, &["majority"]);
    assert_mentions(&server.output(), &["only 1 of the 3"]);
    try_send(&queue).await.expect_problem(503, "store_unavailable");
    // Reads too, since the primary that it reaches may have been replaced.
    server.admin().get("/admin/tenants").await.expect_problem(503, "store_unavailable");
    redis.sentinels[1].start_again().await;
    server.wait_until_ready().await;
}

#[tokio::test]
async fn behind_a_plain_address_a_write_waits_for_the_replicas_that_the_primary_lists() {
    let redis = Redis::start(&[]).await;
    let mut replica = redis.add_replica().await;
    eventually!(redis.nodes[0].replicas_online() == 1);
    let (server, queue) = orders_on(Launch::on(&redis)).await;
    eventually!(!redis.call(&["INFO", "replication"]).contains(",offset=0,"));
    signal(replica.pid(), Signal::STOP);
    try_send(&queue).await.expect_problem(503, "store_unavailable");
    server.wait_for_outage("replica_behind").await;
    replica.kill();
    eventually!(try_send(&queue).await.status == 201);
}

#[tokio::test]
async fn replicated_needs_a_replica_but_neither_a_log_nor_config() {
    let redis = Redis::start(&["--appendonly", "no", "--rename-command", "CONFIG", ""]).await;
    let mut replica = redis.add_replica().await;
    let (server, queue) = orders_on(Launch::on(&redis).env("USHER_DURABILITY", "Replicated")).await;
    queue.send("x").await;
    assert!(replica.call(&["KEYS", "*"]).contains(":orders:chunks"));

    replica.kill();
    try_send(&queue).await.expect_problem(503, "store_unavailable");
    server.wait_for_outage("no_replica").await;
}

#[tokio::test]
async fn a_server_that_starts_during_a_failover_waits_for_the_new_primary() {
    let mut redis = Redis::sentinel(2).await;
    redis.nodes[0].kill();
    let (server, queue) = orders_on(Launch::on(&redis)).await;
    assert_mentions(&server.output(), &["WARN waiting"]);
    queue.send("x").await;
}
