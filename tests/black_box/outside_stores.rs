//! Which outside stores a server accepts, waits for, and gives up on.

use std::{io::Write, net::TcpStream};

use crate::support::*;

#[tokio::test]
async fn a_store_that_could_lose_messages_is_refused_with_a_fix_that_works() {
    let redis = Redis::start(&["--appendonly", "no", "--appendfsync", "everysec"]).await;
    Launch::on(&redis).env("USHER_DURABILITY", "Relaxed").start().await;

    redis.call(&["CONFIG", "SET", "maxmemory-policy", "allkeys-lru"]);
    let output = Launch::on(&redis).env("USHER_DURABILITY", "relaxed").refusal().await;
    assert_mentions(&output, &["CONFIG SET maxmemory-policy noeviction"]);

    let output = Launch::on(&redis).refusal().await;
    let fixes: Vec<_> = output.lines().filter(|line| line.contains("CONFIG SET")).collect();
    assert_eq!(fixes.len(), 3, "{output}");
    for fix in fixes {
        assert_eq!(redis.call(&fix.split_whitespace().collect::<Vec<_>>()), "OK");
    }
    Launch::on(&redis).start().await;
}

#[tokio::test]
async fn a_volatile_policy_is_accepted_because_no_key_expires() {
    let redis = Redis::start(&["--maxmemory-policy", "volatile-lru"]).await;
    let server = Launch::on(&redis).start().await;
    let tenant = server.tenant("team").await;
    let queue = tenant.queue("orders", json!({})).await;
    queue.send_with(json!({"messageBody": "x", "deduplicationId": "1"})).await;
    queue.receive_one().await;
    tenant.client.post("/api/v1/locks/report/acquire", json!({"requestId": "1"})).await.expect(200);
    tenant.client.send("POST", "/api/v1/queue?user_id=ann", "").await.expect(200);
    assert_mentions(&redis.call(&["INFO", "keyspace"]), &[",expires=0,"]);
}

#[tokio::test]
async fn a_store_that_blocks_config_is_refused_under_strict_with_advice_that_it_can_take() {
    let redis = Redis::start(&["--rename-command", "CONFIG", "", "--requirepass", "p@ss"]).await;
    let launch = |password: &str| {
        let url = format!("redis://:{password}@{}", redis.nodes[0].address());
        Launch::on(&redis).env("USHER_REDIS_URL", &url)
    };
    let output = launch("p%40ss").refusal().await;
    assert_mentions(&output, &["cannot be shown", "USHER_DURABILITY=replicated", "=relaxed"]);
    assert!(!output.contains("CONFIG SET"), "{output}");
    launch("p%40ss").env("USHER_DURABILITY", "relaxed").start().await;

    let output = launch("hunter2").refusal().await;
    assert_mentions(&output, &["cannot connect", "WRONGPASS"]);
    assert!(!output.contains("hunter2"));
}

#[tokio::test]
async fn a_store_that_blocks_only_config_set_is_not_told_to_run_it() {
    let redis = Redis::start(&["--appendfsync", "everysec"]).await;
    redis.call(&["ACL", "SETUSER", "default", "-config|set"]);
    let output = Launch::on(&redis).refusal().await;
    assert_mentions(&output, &["appendfsync always"]);
    assert!(!output.contains("CONFIG SET"), "{output}");
}

#[tokio::test]
async fn a_store_that_is_loading_is_awaited_while_the_probes_answer() {
    let slowly = ["--key-load-delay", "10000", "--loading-process-events-interval-bytes", "1024"];
    let mut redis = Redis::start(&slowly).await;
    let fill = "for n = 1, 2000 do redis.call('SET', n, string.rep(n, 20)) end";
    eventually!(redis.call(&["EVAL", fill, "0"]).is_empty());
    redis.call(&["BGREWRITEAOF"]);
    eventually!(redis.call(&["INFO", "persistence"]).contains("aof_rewrite_in_progress:0"));
    redis.kill();
    redis.start_again().await;
    redis.call(&["ACL", "SETUSER", "usher", "on", ">secret", "~*", "&*", "+@all"]);

    let url = format!("redis://usher:secret@{}", redis.nodes[0].address());
    let mut server = Launch::on(&redis).env("USHER_REDIS_URL", &url).spawn_server();
    eventually!(server.output().contains("the store is loading"));
    server.anonymous().get("/healthz").await.expect(200);
    assert_mentions(&server.anonymous().get("/readyz").await.text, &["is loading"]);
    assert_eq!(server.metric(r#"usher_store_outage{cause="loading"}"#).await, 1.0);
    redis.call(&["CONFIG", "SET", "key-load-delay", "0"]);
    server.wait_until_ready().await;
}

#[tokio::test]
async fn nothing_is_acknowledged_until_a_new_log_is_complete() {
    let redis = Redis::start(&["--appendonly", "no", "--rdb-key-save-delay", "600000000"]).await;
    redis.call(&["SET", "slow", "to save"]);
    redis.call(&["CONFIG", "SET", "appendonly", "yes"]);
    let mut server = Launch::on(&redis).spawn_server();
    eventually!(server.output().contains("still writing its append-only file"));
    let refusal = server.admin().post("/admin/tenants", json!({"name": "team"})).await;
    assert_mentions(&refusal.expect_problem(503, "store_unavailable"), &["append-only file"]);

    // In one packet, so that the server never sees the log off.
    let again = b"CONFIG SET appendonly no rdb-key-save-delay 0\r\nCONFIG SET appendonly yes\r\n";
    let mut operator = TcpStream::connect(redis.nodes[0].address()).unwrap();
    operator.write_all(again).unwrap();
    server.wait_until_ready().await;

    // Later rewrites are safe, also across a new connection.
    let queue = server.tenant("team").await.queue("orders", json!({})).await;
    redis.call(&["CONFIG", "SET", "rdb-key-save-delay", "600000000"]);
    redis.call(&["BGREWRITEAOF"]);
    redis.call(&["CLIENT", "KILL", "TYPE", "normal"]);
    eventually!(queue.try_post("/messages", json!({"messageBody": "x"})).await.is_some());
    assert!(redis.call(&["INFO", "persistence"]).contains("aof_rewrite_in_progress:1"));

    redis.call(&["CONFIG", "SET", "appendonly", "no"]);
    server.wait_for_outage("unfit").await;
}

#[tokio::test]
async fn a_store_that_is_flushed_stops_a_strict_server_and_is_logged_by_a_relaxed_one() {
    let redis = Redis::start(&[]).await;
    let mut strict = Launch::on(&redis).start().await;
    let mut relaxed = Launch::on(&redis).env("USHER_DURABILITY", "relaxed").start().await;
    redis.call(&["FLUSHALL"]);
    assert!(!strict.exit_status().await.success());
    assert_mentions(&strict.output(), &["the store has lost data"]);
    eventually!(relaxed.output().contains("ERROR the store has lost its data"));
    relaxed.wait_until_ready().await;
    relaxed.tenant("team").await;
}

#[tokio::test]
async fn a_store_that_restarts_with_no_data_stops_the_server() {
    let mut redis = Redis::start(&[]).await;
    let mut server = Launch::on(&redis).start().await;
    redis.kill();
    std::fs::remove_dir_all(redis.nodes[0].dir.path().join("appendonlydir")).unwrap();
    redis.start_again().await;
    assert!(!server.exit_status().await.success());
    assert_mentions(&server.output(), &["the store has lost data"]);
    assert_eq!(redis.keys("*"), [""; 0]);
}

#[tokio::test]
async fn the_loss_of_any_one_shards_data_stops_the_server() {
    let redis = Redis::cluster(1, 60_000).await;
    let mut server = Launch::on(&redis).start().await;
    let primaries = redis.primaries();
    let other = primaries.iter().find(|node| node.call(&["KEYS", "*{admin}*"]).is_empty()).unwrap();
    other.call(&["FLUSHALL"]);
    assert!(!server.exit_status().await.success());
    assert_mentions(&server.output(), &["the store has lost data"]);
}
