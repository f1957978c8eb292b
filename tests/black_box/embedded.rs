//! The store that the server runs for itself, and how the server stops.

use std::{os::unix::fs::PermissionsExt, process::Command};

use rustix::process::Signal;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::support::*;

#[tokio::test]
async fn the_first_start_prints_a_command_that_creates_a_tenant() {
    let mut server = Launch::embedded().start().await;
    let output = server.output();
    assert!(output.contains(&format!("http://{}", server.address())));
    for (name, mode) in [("", 0o700), ("admin-token", 0o600), ("secret", 0o600)] {
        let path = server.home().join(".usher").join(name);
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, mode);
        assert!(path.is_dir() || !output.contains(std::fs::read_to_string(path).unwrap().trim()));
    }

    let command = output.lines().find(|line| line.trim().starts_with("curl")).unwrap();
    let printed = Command::new("sh").args(["-c", command]).output().unwrap().stdout;
    assert!(String::from_utf8(printed).unwrap().contains("\"apiKey\":\"sk-"));

    server.stop().await;
    server.start_again().await;
    assert_eq!(server.output().matches("curl").count(), 1);
    assert_eq!(server.admin().get("/admin/tenants").await.expect(200)["total"], 1);
}

#[tokio::test]
async fn a_data_directory_serves_one_server_however_deep_it_is() {
    let parent = tempfile::tempdir().unwrap();
    let dir = parent.path().join("it's deep ".repeat(12)).join("데이터");
    let launch = || Launch::embedded().env("USHER_DATA_DIR", dir.to_str().unwrap());
    let mut first = launch().start().await;
    assert!(launch().refusal().await.contains("another server is using"));
    first.stop().await;
}

#[tokio::test]
async fn with_no_redis_installed_the_server_says_what_to_do() {
    let output = Launch::embedded().env("PATH", "/nowhere").refusal().await;
    assert!(
        output.contains("redis-server is on PATH") && output.contains("USHER_REDIS_URL"),
        "{output}"
    );
}

#[tokio::test]
async fn kill_9_leaves_no_orphan() {
    let mut server = Launch::embedded().start().await;
    let store = server.store_pid().unwrap();
    server.kill();
    eventually!(!is_running(store));
}

#[tokio::test]
async fn a_full_store_refuses_sends_and_lets_consumers_drain() {
    let server = Launch::embedded()
        .env("USHER_STORE_MEMORY_MB", "16")
        .env("USHER_SPILL_MB", "0")
        .start()
        .await;
    let tenant = server.tenant("team").await;
    server
        .admin()
        .patch(&tenant.admin_path(), json!({"limits": {"maxStoredBytes": 1 << 30}}))
        .await
        .expect(200);
    let queue = tenant.queue("orders", json!({})).await;
    let message = json!({"messageBody": "x".repeat(100_000)});
    let mut stored = 0;
    let refusal = loop {
        match queue.post("/messages", message.clone()).await {
            reply if reply.status == 201 && stored < 1000 => stored += 1,
            reply => break reply,
        }
    };
    refusal.expect_problem(503, "store_full");
    assert_eq!(queue.drain().await.len(), stored);
    eventually!(queue.post("/messages", message.clone()).await.status == 201);
}

#[tokio::test]
async fn stopping_ends_parked_polls_finishes_work_and_stops_the_store_last() {
    for stop_signal in [Signal::TERM, Signal::INT] {
        let mut server = Launch::embedded().start().await;
        let tenant = server.tenant("team").await;
        let idle = tenant.queue("idle", json!({})).await;
        let busy = tenant.queue("busy", json!({})).await;
        let store = server.store_pid().unwrap();

        let body = r#"{"messageBody": "half sent"}"#;
        let head = format!(
            "POST {}/messages HTTP/1.1\r\nHost: x\r\nX-API-Key: {}\r\nContent-Length: {}\r\n\r\n",
            busy.path,
            text(&tenant.created["apiKey"]),
            body.len()
        );
        let mut slow = TcpStream::connect(server.address()).await.unwrap();
        slow.write_all((head + &body[..5]).as_bytes()).await.unwrap();

        let (polled, ()) = tokio::join!(idle.receive(json!({"waitSeconds": 60})), async {
            sleep_ms(500).await;
            signal(server.pid(), stop_signal);
        });
        assert!(polled.is_empty());

        slow.write_all(&body.as_bytes()[5..]).await.unwrap();
        let mut reply = String::new();
        slow.read_to_string(&mut reply).await.unwrap();
        assert!(reply.starts_with("HTTP/1.1 201"), "{reply}");
        drop(slow);
        assert!(server.exit_status().await.success());
        assert!(!is_running(store));

        server.start_again().await;
        assert_eq!(bodies(&busy.drain().await), ["half sent"]);
    }
}

#[tokio::test]
async fn what_cannot_be_run_on_the_path_is_passed_over() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("valkey-server"), "").unwrap();
    let path = format!("{}:{}", folder.path().display(), std::env::var("PATH").unwrap());
    let server = Launch::embedded().env("PATH", &path).start().await;
    server.anonymous().get("/readyz").await.expect(200);
}
