//! Backlogs that are larger than memory. The storage crate tests the scripts, and `faults` the crashes.

use std::{fs, path::PathBuf};

use futures_util::future::join_all;
use tempfile::TempDir;

use crate::support::*;

const MIB: u64 = 1 << 20;

fn body(number: usize) -> String {
    format!("{number:>2000}")
}

async fn fill(queue: &Queue, count: usize, extras: impl Fn(usize) -> Value) {
    let message = |number| {
        let mut message = extras(number);
        message["messageBody"] = body(number).into();
        message
    };
    queue.send_all((0..count).map(message)).await;
}

fn plain(_: usize) -> Value {
    json!({})
}

async fn spilled_bytes(queue: &Queue) -> u64 {
    queue.describe().await["stats"]["spilledBytes"].as_u64().unwrap()
}

async fn limit(server: &Server, tenant: &Tenant, limits: Value) {
    server.admin().patch(&tenant.admin_path(), json!({"limits": limits})).await.expect(200);
}

fn spill_of(server: &Server) -> PathBuf {
    server.home().join(".usher/spill")
}

fn url_of(folder: &std::path::Path) -> String {
    format!("file://{}", folder.display())
}

/// A tenant has 4 MiB of it.
fn small_store() -> Launch {
    Launch::embedded().env("USHER_STORE_MEMORY_MB", "16")
}

#[tokio::test]
async fn with_no_setting_touched_a_backlog_outgrows_the_store_and_outlasts_a_kill() {
    let mut server = small_store().start().await;
    let tenant = server.tenant("team").await;
    let queue = tenant.queue("orders", json!({})).await;
    fill(&queue, 12_000, plain).await;
    let usage = &server.admin().get(&tenant.admin_path()).await.expect(200)["usage"];
    assert_eq!(usage["storedBytes"].as_u64().unwrap() / 2164 / 100, 120);
    assert_eq!(usage["maxStoredBytes"], (16 + 65_536) * MIB / 4);
    assert_eq!(usage["maxMemoryBytes"], 4 * MIB);
    assert!(usage["memoryBytes"].as_u64().unwrap() <= 4 * MIB);
    assert!(server.metric("usher_spill_used_bytes").await > 20e6);

    server.kill();
    server.start_again().await;
    assert_eq!(queue.counts().await, [12_000, 0, 0, 0]);
    assert!(bodies(&queue.drain().await) == Vec::from_iter((0..12_000).map(body)));
    assert_eq!(queue.describe().await["stats"]["storedBytes"], 0);
}

/// This one runs on each kind of store.
#[tokio::test]
async fn every_kind_of_message_spills_and_any_server_serves_it_and_gives_the_space_back() {
    let (redis, folder) = (Redis::chosen().await, TempDir::new().unwrap());
    let launch = || Launch::on(&redis).env("USHER_SPILL_URL", &url_of(folder.path())).start();
    let (first, second) = tokio::join!(launch(), launch());
    let tenant = first.tenant("team").await;
    limit(&first, &tenant, json!({"maxMemoryBytes": 4 * MIB})).await;
    let [fifo, delayed, dead, purged] = [
        tenant.queue("ordered.fifo", json!({})).await,
        tenant.queue("delayed", json!({})).await,
        tenant.queue("dead", json!({"maxReceiveCount": 1, "deadLetterTargetArn": null})).await,
        tenant.queue("purged", json!({})).await,
    ];
    let failures = tenant.queue("failures", json!({})).await;
    fill(&dead, 600, plain).await;
    while !dead.let_time_out(100).await.is_empty() {}
    fill(&fifo, 1000, |n| json!({"groupId": "g", "deduplicationId": n.to_string()})).await;
    fill(&delayed, 600, |_| json!({"delaySeconds": 600})).await;
    fill(&purged, 1500, plain).await;
    for queue in [&fifo, &delayed, &dead, &purged] {
        eventually!(spilled_bytes(queue).await > 0);
    }

    let all = |count| Vec::from_iter((0..count).map(body));
    assert!(bodies(&fifo.via(&second).drain().await) == all(1000));
    let waiting = delayed.via(&second).peek("delayed").await;
    assert!(bodies(&waiting) == all(600));
    delayed.cancel(&text(&waiting[0]["messageId"])).await.expect(204);
    let listed = purged.via(&second).peek("ready").await;
    assert!(bodies(&listed) == all(1500));
    purged.via(&second).cancel(&text(&listed[300]["messageId"])).await.expect(204);
    assert_eq!(purged.post("/purge", json!({})).await.expect(200)["purgedCount"], 1499);

    assert_eq!(dead.post("/redrive", json!({})).await.expect(200)["redrivenCount"], 600);
    dead.configure(json!({"deadLetterTargetArn": "failures"})).await.expect(200);
    while !dead.via(&second).let_time_out(100).await.is_empty() {}
    eventually!(failures.counts().await[0] == 600);
    let mut arrived = bodies(&failures.drain().await);
    arrived.sort();
    assert!(arrived == all(600));

    first.admin().delete(&tenant.admin_path()).await.expect(204);
    eventually!(spill_objects(folder.path()).is_empty() && redis.keys("tenant:*").is_empty());
}

#[tokio::test]
async fn when_the_store_itself_runs_short_the_largest_queue_spills_and_one_that_keeps_up_does_not()
{
    let server = small_store().start().await;
    let (hoarder, other) = (server.tenant("hoarder").await, server.tenant("other").await);
    limit(&server, &hoarder, json!({"maxMemoryBytes": 1_u64 << 40})).await;
    let (backlog, brisk) = (hoarder.queue("q", json!({})).await, other.queue("q", json!({})).await);
    for _ in 0..12 {
        fill(&backlog, 1000, plain).await;
        fill(&brisk, 100, plain).await;
        assert_eq!(brisk.drain().await.len(), 100);
    }
    assert!(spilled_bytes(&backlog).await > 8 * MIB);
    let is_others = |file: &PathBuf| file.to_str().unwrap().contains(&other.id);
    assert!(!spill_objects(&spill_of(&server)).iter().any(is_others));
}

#[tokio::test]
async fn a_full_spill_store_refuses_sends_once_memory_is_full_too_and_says_so() {
    let server = small_store().env("USHER_SPILL_MB", "4").start().await;
    let tenant = server.tenant("team").await;
    limit(&server, &tenant, json!({"maxStoredBytes": 1_u64 << 40})).await;
    let queue = tenant.queue("orders", json!({})).await;
    let (message, mut stored) = (json!({"messageBody": "x".repeat(50_000)}), 0);
    let refusal = loop {
        match queue.post("/messages", message.clone()).await {
            reply if reply.status == 201 && stored < 1000 => stored += 1,
            reply => break reply.expect_problem(429, "quota_exceeded"),
        }
    };
    assert_mentions(&refusal, &["USHER_SPILL_MB", "maxMemoryBytes"]);
    assert!((6 * MIB..=8 * MIB).contains(&(stored * 50_000)), "{stored}");
    assert_eq!(server.metric("usher_spill_writable").await, 0.0);
    assert_eq!(queue.drain().await.len() as u64, stored);
    queue.send_with(message).await;
}

#[tokio::test]
async fn a_consumer_that_never_deletes_cannot_pull_the_whole_backlog_into_memory() {
    let server = small_store().start().await;
    let tenant = server.tenant("team").await;
    let queue = tenant.queue("orders", json!({"visibilityTimeoutSeconds": 600})).await;
    queue.fill(50_000).await;
    let mut held = Vec::new();
    let refusal = loop {
        let reply = queue.post("/messages/receive", json!({"maxMessages": 100})).await;
        match reply.json()["messages"].as_array() {
            Some(messages) if !messages.is_empty() => held.push(messages.clone()),
            _ => break reply.expect_problem(429, "quota_exceeded"),
        }
    };
    assert_mentions(&refusal, &["maxMemoryBytes", "deleted or purged"]);
    let taken: usize = join_all(held.iter().map(|some| queue.delete(some))).await.concat().len();
    assert_eq!(taken + queue.drain().await.len(), 50_000);
}

#[tokio::test]
async fn a_missing_object_is_named_and_counted_and_an_operator_can_get_past_it() {
    let server = small_store().start().await;
    let tenant = server.tenant("team").await;
    let (queue, other) =
        (tenant.queue("orders", json!({})).await, tenant.queue("b", json!({})).await);
    fill(&queue, 3000, plain).await;
    // The oldest is surely in use, and a later one may be being written.
    let objects = spill_objects(&spill_of(&server));
    let lost =
        objects.iter().min_by_key(|file| file.metadata().unwrap().modified().unwrap()).unwrap();
    fs::remove_file(lost).unwrap();

    let mut delivered = 0;
    let refusal = loop {
        let reply = queue.post("/messages/receive", json!({"maxMessages": 100})).await;
        match reply.json()["messages"].as_array() {
            Some(messages) if !messages.is_empty() => {
                delivered += queue.delete(messages).await.len()
            }
            _ => break reply.expect_problem(503, "spill_unavailable"),
        }
    };
    let name = lost.file_name().unwrap().to_str().unwrap();
    assert_mentions(&refusal, &[name, "is missing", "skip-unreadable"]);
    assert_mentions(&server.output(), &[name]);
    assert!(server.metric("usher_spill_unreadable_total").await >= 1.0);
    let backup = server.home().join("backup").display().to_string();
    assert_mentions(&server.launch.run(&["backup", &backup]).unwrap_err(), &["is not whole", name]);
    other.send("unaffected").await;
    other.receive_one().await;

    queue.post("/skip-unreadable", json!({})).await.expect(204);
    delivered += queue.drain().await.len();
    let damaged = queue.describe().await["totals"]["damaged"].as_u64().unwrap() as usize;
    assert!(damaged > 0 && delivered + damaged == 3000, "{delivered} and {damaged}");
}

#[tokio::test]
async fn a_server_starts_only_with_its_stores_own_spill_store() {
    let (redis, other_redis) = (Redis::start(&[]).await, Redis::start(&[]).await);
    let [own, empty, others] = [(); 3].map(|()| TempDir::new().unwrap());
    let with =
        |redis, folder: &TempDir| Launch::on(redis).env("USHER_SPILL_URL", &url_of(folder.path()));
    assert_mentions(
        &Launch::on(&redis).start().await.output(),
        &["backlogs are limited by memory"],
    );
    with(&other_redis, &others).start().await;
    let mut server = with(&redis, &own).start().await;
    let tenant = server.tenant("team").await;
    limit(&server, &tenant, json!({"maxMemoryBytes": MIB})).await;
    let queue = tenant.queue("orders", json!({})).await;
    fill(&queue, 1000, plain).await;
    server.stop().await;

    assert_mentions(&Launch::on(&redis).refusal().await, &["USHER_SPILL_URL is not set"]);
    for folder in [&empty, &others] {
        assert_mentions(
            &with(&redis, folder).refusal().await,
            &["is not this store's spill store"],
        );
    }
    assert_mentions(
        &Launch::on(&redis).run(&["replace-spill"]).unwrap_err(),
        &["still holds messages"],
    );
    with(&redis, &empty).run(&["replace-spill"]).unwrap();
    with(&redis, &empty).start().await;
    Launch::on(&other_redis).run(&["replace-spill"]).unwrap();
    Launch::on(&other_redis).start().await;
    // Two stores may share a place, since each has a folder of its own there.
    with(&other_redis, &own).start().await;
    server.start_again().await;
    assert_eq!(queue.drain().await.len(), 1000);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_backup_has_every_object_that_its_snapshot_needs_though_the_queue_is_purged_meanwhile() {
    let (server, scratch) = (small_store().start().await, TempDir::new().unwrap());
    let backup = scratch.path().join("backup").display().to_string();
    let tenant = server.tenant("team").await;
    let (queue, busy) =
        (tenant.queue("orders", json!({})).await, tenant.queue("b", json!({})).await);
    fill(&queue, 3000, plain).await;
    let churned = busy.clone();
    let churn = tokio::spawn(async move {
        loop {
            fill(&churned, 2500, plain).await;
            churned.post("/purge", json!({})).await.expect(200);
        }
    });
    eventually!(spilled_bytes(&busy).await > 0);
    server.launch.run(&["backup", &backup]).unwrap();
    churn.abort();

    let own_url = url_of(&spill_of(&server));
    let refusal = small_store().env("USHER_SPILL_URL", &own_url).run(&["restore", &backup]);
    assert_mentions(&refusal.unwrap_err(), &["may still be using it"]);
    let launch = small_store();
    launch.run(&["restore", &backup]).unwrap();
    let restored = launch.start().await;
    assert!(bodies(&queue.via(&restored).drain().await) == Vec::from_iter((0..3000).map(body)));
    let [ready, ..] = busy.via(&restored).counts().await;
    assert_eq!(busy.via(&restored).drain().await.len() as u64, ready);
}

#[tokio::test]
async fn a_tenant_with_many_small_backlogs_spills_them_too() {
    let server = small_store().start().await;
    let tenant = server.tenant("team").await;
    for number in 0..250 {
        let queue = tenant.queue(&format!("q{number}"), json!({})).await;
        // The first batch is the head of the queue, which stays in memory.
        fill(&queue, 1, plain).await;
        fill(&queue, 10, plain).await;
    }
    assert!(server.metric("usher_spill_used_bytes").await > 1e6);
}

#[tokio::test]
async fn a_redrive_arrives_though_dead_letters_have_taken_all_of_the_tenants_memory() {
    let server = small_store().start().await;
    let tenant = server.tenant("team").await;
    let failures = tenant.queue("failures", json!({})).await;
    let orders = tenant
        .queue("orders", json!({"maxReceiveCount": 1, "deadLetterTargetArn": "failures"}))
        .await;
    fill(&orders, 2500, plain).await;
    while !orders.let_time_out(100).await.is_empty() {}
    eventually!(failures.counts().await[0] == 2500);
    assert!(spilled_bytes(&failures).await > 0);

    limit(&server, &tenant, json!({"maxMemoryBytes": MIB})).await;
    assert_eq!(failures.post("/redrive", json!({})).await.expect(200)["redrivenCount"], 2500);
    eventually!(orders.counts().await[0] == 2500);
}
