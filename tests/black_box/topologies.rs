//! Sentinel, Cluster, TLS and ACL users. Their failures are the subject of `tests/faults`.

use std::{path::Path, process::Command};

use futures_util::future::join_all;
use rustix::process::Signal;

use crate::support::*;

/// A certificate for 127.0.0.1 that vouches for itself, and its key.
fn make_certificate(dir: &Path) -> (String, String) {
    let (certificate, key) =
        (dir.join("cert.pem").display().to_string(), dir.join("key.pem").display().to_string());
    let mut openssl = Command::new("openssl");
    openssl
        .args(["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=usher", "-days", "2"])
        .args([
            "-addext",
            "subjectAltName=IP:127.0.0.1",
            "-addext",
            "basicConstraints=critical,CA:FALSE",
        ])
        .args(["-out", &certificate, "-keyout", &key]);
    assert!(openssl.output().unwrap().status.success());
    (certificate, key)
}

#[tokio::test]
async fn one_tenants_queues_spread_over_all_three_shards() {
    let redis = Redis::cluster(1, 60_000).await;
    let plain = format!("redis://{}", redis.nodes[0].address());
    assert!(
        Launch::on(&redis)
            .env("USHER_REDIS_URL", &plain)
            .refusal()
            .await
            .contains("redis-cluster://")
    );

    let server = Launch::on(&redis).start().await;
    assert_mentions(&server.output(), &["has one replica", "`cluster-require-full-coverage yes`"]);
    let tenant = server.tenant("team").await;
    join_all(
        (0..60).map(async |n| tenant.queue(&format!("q{n}"), json!({})).await.send("x").await),
    )
    .await;
    for primary in redis.primaries() {
        assert!(primary.call(&["KEYS", "*:chunks"]).contains(&tenant.id));
    }
}

#[tokio::test]
async fn a_store_that_comes_back_unfit_is_not_written_to() {
    let redis = Redis::start(&[]).await;
    let mut server = Launch::on(&redis).start().await;
    let queue = server.tenant("team").await.queue("orders", json!({})).await;
    redis.call(&["CONFIG", "SET", "appendfsync", "no"]);
    redis.call(&["CLIENT", "KILL", "TYPE", "normal"]);
    eventually!(server.output().contains("CONFIG SET appendfsync always"));
    queue.post("/messages", json!({"messageBody": "x"})).await.expect(503);
    redis.call(&["CONFIG", "SET", "appendfsync", "always"]);
    server.wait_until_ready().await;
}

#[tokio::test]
async fn the_store_is_reached_over_tls_as_the_acl_user_in_the_docs() {
    let dir = tempfile::tempdir().unwrap();
    let ((certificate, key), port) = (make_certificate(dir.path()), Port::reserve());
    let tls = [
        "--tls-port",
        &port.number.to_string(),
        "--tls-cert-file",
        &certificate,
        "--tls-key-file",
        &key,
    ];
    let redis = Redis::start(&[&tls[..], &["--tls-auth-clients", "no"]].concat()).await;
    let docs = include_str!("../../docs/stores.md");
    let user = docs.lines().find(|line| line.starts_with("ACL SETUSER")).unwrap();
    assert_eq!(redis.call(&user.split(' ').collect::<Vec<_>>()), "OK");

    let launch = || {
        Launch::on(&redis)
            .env("USHER_REDIS_URL", &format!("rediss://usher:PASSWORD@{}", port.address()))
    };
    let elsewhere = tempfile::tempdir().unwrap();
    let stranger = make_certificate(elsewhere.path()).0;
    assert!(launch().env("SSL_CERT_FILE", &stranger).refusal().await.contains("cannot connect"));
    let server = launch().env("SSL_CERT_FILE", &certificate).start().await;
    let queue = server.tenant("team").await.queue("orders", json!({})).await;
    queue.send("x").await;
    assert_eq!(queue.drain().await.len(), 1);
    queue.destroy().await;
    assert_eq!(redis.call(&["ACL", "LOG"]), "");
}

#[tokio::test]
async fn the_listener_speaks_tls() {
    let dir = tempfile::tempdir().unwrap();
    let (certificate, key) = make_certificate(dir.path());
    let launch = || Launch::embedded().env("USHER_TLS_CERT", &certificate);
    assert!(launch().refusal().await.contains("must be set together"));
    assert!(launch().env("USHER_TLS_KEY", &certificate).refusal().await.contains("USHER_TLS_KEY"));

    let server = launch().env("USHER_TLS_KEY", &key).spawn_server();
    eventually!(server.output().contains("curl https://"));
    let command =
        server.output().lines().find(|line| line.trim().starts_with("curl")).unwrap().to_owned();
    let printed = Command::new("sh")
        .args(["-c", &format!("{command} --include --cacert {certificate}")])
        .output()
        .unwrap();
    assert!(printed.stdout.starts_with(b"HTTP/1.1 201"));
}

#[tokio::test]
async fn a_silent_shard_does_not_stop_sends_to_the_others() {
    let redis = Redis::cluster(1, 60_000).await;
    let server = Launch::on(&redis).start().await;
    let tenant = server.tenant("team").await;
    let queues =
        join_all((0..30).map(async |n| tenant.queue(&format!("q{n}"), json!({})).await)).await;
    // So little headroom that every send needs a new reading of the tenant's usage.
    let limits = json!({"limits": {"maxStoredBytes": 200_000}});
    server.admin().patch(&tenant.admin_path(), limits).await.expect(200);
    let primaries = redis.primaries();
    let silent =
        primaries.iter().find(|node| node.call(&["KEYS", "*{admin}*"]).is_empty()).unwrap();
    let its_keys = silent.call(&["KEYS", "*"]);
    signal(silent.pid(), Signal::STOP);

    let elsewhere = (0..30).find(|n| !its_keys.contains(&format!(":q{n}:"))).unwrap();
    queues[elsewhere].send(&"x".repeat(30_000)).await;
}

#[tokio::test]
async fn known_keys_go_on_working_while_the_shard_that_holds_them_is_away() {
    for fault in [Signal::KILL, Signal::STOP] {
        let redis = Redis::cluster(1, 60_000).await;
        let server = Launch::on(&redis).start().await;
        let (tenant, idle) = (server.tenant("team").await, server.tenant("idle").await);
        let queues =
            join_all((0..30).map(async |n| tenant.queue(&format!("q{n}"), json!({})).await)).await;
        let revoked = server.tenant("revoked").await;
        revoked.client.get("/api/v1/queues").await.expect(200);
        let key = format!(
            "{}/keys/{}",
            revoked.admin_path(),
            text(&revoked.created["sqs"]["accessKeyId"])
        );
        server.admin().delete(&key).await.expect(204);

        let primaries = redis.primaries();
        let away =
            primaries.iter().find(|node| !node.call(&["KEYS", "*{admin}*"]).is_empty()).unwrap();
        let its_keys = away.call(&["KEYS", "*"]);
        let queue = &queues[(0..30).find(|n| !its_keys.contains(&format!(":q{n}:"))).unwrap()];
        signal(away.pid(), fault);
        sleep_ms(1100).await;
        for _ in 0..20 {
            queue.send("x").await;
            queue.delete(&[queue.receive_one().await]).await;
        }
        let (revoked, idle) =
            tokio::join!(revoked.client.get(&queue.path), idle.client.get(&queue.path));
        assert_eq!([revoked.status, idle.status], [503, 503]);
    }
}

#[tokio::test]
async fn a_server_starts_although_a_shard_is_lost_and_waits_while_its_own_records_move() {
    let mut redis = Redis::cluster(1, 60_000).await;
    Launch::on(&redis).start().await;
    let holds_records = |node: &Node| !node.call(&["KEYS", "*{admin}*"]).is_empty();
    let (owner, lost) = if holds_records(&redis.nodes[1]) { (1, 2) } else { (2, 1) };
    let owner = if holds_records(&redis.nodes[owner]) { owner } else { 0 };
    let slot = redis.call(&["CLUSTER", "KEYSLOT", "{admin}"]);
    let target = redis.nodes[lost].call(&["CLUSTER", "MYID"]);
    redis.nodes[lost].kill();
    // With its record gone from a slot that is migrating, the owner points to the target.
    redis.nodes[owner].call(&["DEL", "usher:{admin}:store"]);
    redis.nodes[owner].call(&["CLUSTER", "SETSLOT", &slot, "MIGRATING", &target]);

    let server = Launch::on(&redis).spawn_server();
    eventually!(server.output().contains("waiting to prepare the store"));
    redis.nodes[owner].call(&["CLUSTER", "SETSLOT", &slot, "STABLE"]);
    eventually!(server.admin().get("/admin/tenants").await.status == 200);
    server.wait_for_outage("unreachable").await;
    assert_mentions(&server.output(), &[": Connection refused"]);
}
