//! A format-1 store becomes format 2 whatever happens meanwhile. `tests/formats` checks every kind of
//! record on the embedded store; here the same fixture, with a backlog added, is on outside stores.

use std::{fs, path::Path};

use crate::support::*;

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/formats/1");
const BACKLOG: usize = 12_000;

fn fixture_file(name: &str) -> String {
    fs::read_to_string(Path::new(FIXTURE).join(name)).unwrap().trim().to_owned()
}

fn told() -> Value {
    serde_json::from_str(&fixture_file("told.json")).unwrap()
}

/// Copies the fixture's keys into a store, each to the primary that will have it.
async fn load_fixture(redis: &Redis) {
    let mut holder = Node::new();
    let snapshot = Path::new(FIXTURE).join("data/store/appendonlydir/appendonly.aof.1.base.rdb");
    fs::copy(snapshot, holder.dir.path().join("dump.rdb")).unwrap();
    holder.start(&["--appendonly", "no"]).await;
    eventually!(holder.call(&["PING"]) == "PONG");
    let primaries = redis.primaries();
    for key in holder.call(&["KEYS", "*"]).lines() {
        let takes_it = |primary: &&Node| {
            let (ip, port) = (&primary.port.host.ip, primary.port.number.to_string());
            holder.call(&["MIGRATE", ip, &port, key, "0", "5000"]) == "OK"
        };
        assert!(primaries.iter().any(takes_it), "{key}");
    }
}

fn key_of(redis: &Redis, queue: &str, part: &str) -> String {
    redis.keys(&format!("*:queue:{queue}:meta"))[0].replace(":meta", &format!(":{part}"))
}

fn add_to(redis: &Redis, queue: &str, args: &[&str]) {
    let start = ["EVAL", include_str!("format_1.lua"), "1", &key_of(redis, queue, "meta")];
    assert_eq!(redis.call(&[&start, args].concat()), "done");
}

async fn in_format_1(redis: Redis) -> Redis {
    load_fixture(&redis).await;
    add_to(&redis, "arrived", &["tickets", &BACKLOG.to_string()]);
    add_to(&redis, "failures", &["leaving", "R", "stranded", "700"]);
    add_to(&redis, "failures", &["leaving", "M", "moving", "3"]);
    redis
}

fn launch(redis: &Redis) -> Launch {
    Launch::on(redis).env("USHER_SECRET", &fixture_file("data/secret"))
}

fn queue(server: &Server, name: &str) -> Queue {
    Queue::named(&server.anonymous().with("x-api-key", &text(&told()["tenant"]["apiKey"])), name)
}

async fn assert_is_whole(server: &Server, redis: &Redis) {
    let numbers: Vec<_> = (1..=BACKLOG).map(|number| number.to_string()).collect();
    assert!(bodies(&queue(server, "arrived").drain().await) == numbers);
    assert_eq!(queue(server, "orders").counts().await, [3, 0, 0, 1]);
    let timed = queue(server, "timed");
    assert_eq!(timed.delete(&[json!({"receiptHandle": told()["receipt"]})]).await, ["ok"]);
    assert_eq!(timed.counts().await, [1, 1, 0, 0]);
    for (name, counts) in [
        ("failures", [0; 4]),
        ("stranded", [700, 0, 0, 1]),
        ("moving", [3, 0, 0, 0]),
        ("moving-target", [2, 0, 0, 0]),
    ] {
        eventually!(queue(server, name).counts().await == counts);
    }
    for pattern in ["*:records", "*:dead_records", "*:old_*", "*:outbox", "*:guests"] {
        assert_eq!(redis.keys(pattern), [""; 0]);
    }

    // Every byte that was counted is given back, and every key is found.
    let path = format!("/admin/tenants/{}", text(&told()["tenant"]["tenantId"]));
    server.admin().delete(&path).await.expect(204);
    eventually!(redis.keys("tenant:*:{p*").is_empty());
}

#[tokio::test]
async fn racing_servers_migrate_a_sentinel_store_and_a_cluster() {
    for redis in [Redis::sentinel(1).await, Redis::cluster(1, 60_000).await] {
        let redis = in_format_1(redis).await;
        let servers =
            futures_util::future::join_all([(); 3].map(|()| launch(&redis).start())).await;
        assert_mentions(
            &servers.iter().map(Server::output).collect::<String>(),
            &["migrating the store", "is migrated to format 2"],
        );
        assert_is_whole(&servers[0], &redis).await;
    }
}

#[tokio::test]
async fn a_full_store_is_migrated_by_servers_that_are_killed_after_every_few_steps() {
    let redis = in_format_1(Redis::start(&[]).await).await;
    redis.call(&["CONFIG", "SET", "maxmemory", "1"]);
    let record = |field| redis.call(&["HGET", "usher:{admin}:store", field]);
    let changes = || redis.total("persistence", "rdb_changes_since_last_save:");
    let mut kills = 0;
    while record("layout") == "1" || !record("migrating").is_empty() {
        let (before, mut server) = (changes(), launch(&redis).spawn_server());
        eventually!(changes() > before + 10 || record("layout") + &record("migrating") == "2");
        server.kill();
        kills += 1;
    }
    assert!(kills > 1);
    redis.call(&["CONFIG", "SET", "maxmemory", "0"]);
    assert_is_whole(&launch(&redis).start().await, &redis).await;
}

#[tokio::test]
async fn a_batch_that_its_target_had_accepted_is_not_brought_again() {
    let redis = Redis::start(&[]).await;
    load_fixture(&redis).await;
    let accept = "local meta = redis.call('HMGET', KEYS[1], 'generation', 'move') \
        return redis.call('HSET', KEYS[2], meta[1], cmsgpack.unpack(meta[2]).id)";
    let keys = [key_of(&redis, "moving", "meta"), key_of(&redis, "moving-target", "arrivals")];
    assert_eq!(redis.call(&["EVAL", accept, "2", &keys[0], &keys[1]]), "1");

    let server = launch(&redis).start().await;
    assert_eq!(queue(&server, "moving").counts().await, [0; 4]);
    assert_eq!(bodies(&queue(&server, "moving-target").drain().await), ["resident"]);
    // A format-1 script begins by reading the rules as JSON, so it now fails before it writes.
    let read_rules = "return cjson.decode(redis.call('HGET', KEYS[1], 'rules')).address";
    assert!(redis.call(&["EVAL", read_rules, "1", &keys[0]]).starts_with("ERR"));
}

#[tokio::test]
async fn a_queue_that_an_older_server_made_after_the_migration_is_migrated_when_it_is_met() {
    let redis = Redis::start(&[]).await;
    load_fixture(&redis).await;
    redis.call(&["HSET", "usher:{admin}:store", "layout", "2"]);
    let server = launch(&redis).start().await;
    let orders = queue(&server, "orders");
    eventually!(orders.client.get(&orders.path).await.status == 200);
    assert_eq!(orders.drain().await.len(), 3);
    assert_eq!(orders.counts().await, [0, 0, 0, 1]);
}

#[tokio::test]
async fn a_running_server_stops_if_its_store_goes_back_to_format_1() {
    let mut stack = Stack::start().await;
    stack.redis.call(&["HSET", "usher:{admin}:store", "layout", "1"]);
    assert!(!stack.server.exit_status().await.success());
    assert_mentions(&stack.server.output(), &["gone back to layout 1"]);
}

#[tokio::test]
async fn the_security_that_a_queue_had_asked_for_begins_to_apply() {
    let redis = Redis::start(&[]).await;
    load_fixture(&redis).await;
    let wishes = [
        ("orders", "SqsManagedSseEnabled", "true", true),
        ("jobs", "KmsMasterKeyId", "alias/a", true),
        ("fair", "SqsManagedSseEnabled", "false", false),
        ("timed", "FifoThroughputLimit", "perQueue", false),
    ];
    wishes
        .iter()
        .for_each(|(name, attribute, value, _)| add_to(&redis, name, &["ask", attribute, value]));
    let tls = json!({"Bool": {"aws:SecureTransport": "false"}});
    for (name, condition) in [("failures", tls), ("arrived", Value::Null)] {
        let deny =
            json!({"Effect": "Deny", "Principal": "*", "Action": "sqs:*", "Condition": condition});
        add_to(&redis, name, &["ask", "Policy", &json!({"Statement": [deny]}).to_string()]);
    }
    let mut server = launch(&redis).start().await;
    let refusal = queue(&server, "failures").post("/messages", json!({"messageBody": "x"})).await;
    refusal.expect_problem(403, "tls_required");
    queue(&server, "arrived").send("x").await;
    server.stop().await;
    server.start_again().await;
    let log = server.output();
    let warnings =
        Vec::from_iter(log.lines().filter(|line| line.contains("Deny that is not enforced")));
    assert!(matches!(warnings[..], [line] if line.contains("arrived")), "{log}");

    for (name, _, _, is_encrypted) in wishes {
        let queue = queue(&server, name);
        assert_eq!(queue.describe().await["attributes"]["encrypted"], is_encrypted);
        queue.send("sent since").await;
        let chunks = redis.call(&["--no-raw", "HVALS", &key_of(&redis, name, "chunks")]);
        assert_eq!(chunks.contains("sent since"), !is_encrypted);
    }
    assert_eq!(bodies(&queue(&server, "orders").drain().await).len(), 4);
}
