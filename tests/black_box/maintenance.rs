//! Backup, restore, the way to an outside store, and replacing the secret.

use std::process::Command;

use chrono::{DateTime, Utc};

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn a_backup_taken_under_load_restores_and_seeds_an_outside_store() {
    let scratch = tempfile::tempdir().unwrap();
    let backup = scratch.path().join("backup").display().to_string();
    let server = Launch::embedded().start().await;
    let tenant = server.tenant("team").await;
    let (queue, busy) =
        (tenant.queue("orders", json!({})).await, tenant.queue("busy", json!({})).await);
    queue.fill(300).await;
    let held = queue.receive(json!({"visibilityTimeoutSeconds": 600})).await;

    let writer = tokio::spawn(async move {
        loop {
            busy.send("more").await;
        }
    });
    sleep_ms(50).await;
    let began = Utc::now();
    server.launch.run(&["backup", &backup]).unwrap();
    let ended = Utc::now();
    writer.abort();
    assert!(server.launch.run(&["backup", &backup]).unwrap_err().contains("not empty"));
    assert!(server.launch.run(&["restore", &backup]).unwrap_err().contains("not empty"));

    let launch = Launch::embedded();
    assert!(
        launch
            .run(&["restore", scratch.path().to_str().unwrap()])
            .unwrap_err()
            .contains("not a whole backup")
    );
    let said = launch.run(&["restore", &backup]).unwrap();
    assert_mentions(&said, &["revoked since then work again", "deactivated"]);
    let time = said.split("as of ").nth(1).unwrap().split('.').next().unwrap();
    let time: DateTime<Utc> = time.parse().unwrap();
    assert!((began.timestamp()..=ended.timestamp()).contains(&time.timestamp()), "{said}");
    let restored = launch.start().await;
    assert_eq!(restored.admin().get("/admin/tenants").await.expect(200)["total"], 1);

    let mut redis = Redis::start(&[]).await;
    // It listens before it has made its files.
    eventually!(redis.call(&["PING"]) == "PONG");
    redis.kill();
    let files = redis.nodes[0].dir.path().join("appendonlydir");
    std::fs::remove_dir_all(&files).unwrap();
    assert!(
        Command::new("cp")
            .args(["-R", &format!("{backup}/store/appendonlydir")])
            .arg(files)
            .status()
            .unwrap()
            .success()
    );
    redis.start_again().await;
    let secret = std::fs::read_to_string(format!("{backup}/secret")).unwrap();
    let outside = Launch::on(&redis)
        .env("USHER_SECRET", &secret)
        .env("USHER_SPILL_URL", &format!("file://{backup}/spill"))
        .start()
        .await;

    for copy in [&restored, &outside] {
        assert_eq!(queue.via(copy).delete(&held).await, ["ok"]);
        assert_eq!(queue.via(copy).drain().await.len(), 299);
    }
}

#[tokio::test]
async fn replacing_an_outside_stores_secret_stops_old_servers_and_voids_what_it_signed() {
    let mut stack = Stack::start().await;
    let queue = stack.queue("orders", json!({"visibilityTimeoutSeconds": 1})).await;
    queue.send("kept").await;
    let held = queue.receive_up_to(1).await;
    assert!(
        stack
            .server
            .launch
            .run(&["replace-secret"])
            .unwrap_err()
            .contains("already has this secret")
    );

    let launch = Launch::on(&stack.redis).env("USHER_SECRET", "a-new-secret-that-nobody-knows");
    launch.run(&["replace-secret"]).unwrap();
    assert!(!stack.server.exit_status().await.success());
    let server = launch.start().await;
    assert_eq!(queue.via(&server).delete(&held).await, ["invalid_receipt"]);
    assert_eq!(queue.via(&server).receive_one().await["messageBody"], "kept");
}

#[tokio::test]
async fn a_store_in_a_newer_format_is_refused_untouched() {
    let mut stack = Stack::start().await;
    stack.queue("orders", json!({})).await.send("kept").await;
    stack.server.stop().await;
    stack.redis.call(&["HSET", "usher:{admin}:store", "layout", "99"]);
    let changes = || stack.redis.total("persistence", "rdb_changes_since_last_save:");
    let before = changes();
    assert!(Launch::on(&stack.redis).refusal().await.contains("upgrade Usher"));
    let another_secret =
        Launch::on(&stack.redis).env("USHER_SECRET", "a-new-secret-that-nobody-knows");
    assert!(another_secret.run(&["replace-secret"]).unwrap_err().contains("upgrade Usher"));
    assert_eq!(changes(), before);
}
