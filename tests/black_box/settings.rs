//! Settings.

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::support::*;

#[tokio::test]
async fn a_misspelt_or_invalid_setting_stops_the_start_and_is_named() {
    for (name, value) in [
        ("USHER_LISTN", "127.0.0.1:1"),
        ("USHER_PORT", "9000"),
        ("USHER_LISTEN", "9010"),
        ("USHER_DURABILITY", "sometimes"),
        ("USHER_DURABILITY", "replicated"),
        ("USHER_LOG_FORMAT", "xml"),
        ("USHER_LOG_LEVEL", "loud"),
        ("USHER_WORKERS", "0"),
        ("USHER_KEEP_ALIVE_SECONDS", "0"),
        ("USHER_STORE_MEMORY_MB", "lots"),
        ("USHER_PUBLIC_URL", "example.com"),
        ("USHER_ADMIN_TOKEN", "hunter2"),
        ("USHER_REDIS_URL", "http://:hunter2@127.0.0.1"),
    ] {
        let output = Launch::embedded().env(name, value).refusal().await;
        assert_mentions(&output, &[name]);
        assert!(!output.contains("hunter2"), "{output}");
    }
    let output = Launch::embedded().config_file("durabilty = 'strict'").refusal().await;
    assert_mentions(&output, &["durabilty", "usher.toml"]);
    let output = Launch::embedded().config_file("\nsecret = hunter2").refusal().await;
    assert_mentions(&output, &["usher.toml", "line 2"]);
    assert!(!output.contains("hunter2"), "{output}");
    assert_mentions(&Launch::embedded().args(&["--workers", "x"]).refusal().await, &["--workers"]);
}

#[tokio::test]
async fn flags_beat_the_environment_which_beats_the_file() {
    let file = "\u{FEFF}listen = 'overridden'\r\nLog-Format = 'overridden'\r\n\
                admin_token = '0000000000000000007'\r\nworkers = 1\r\n";
    let launch = Launch::embedded()
        .config_file(file)
        .env("USHER_LOG_FORMAT", "overridden")
        .env("USHER_PORT", "tcp://10.0.0.1:9010")
        .env("USHER_SERVICE_HOST", "10.0.0.1")
        .env("USHER_REDIS_URL", "")
        .args(&["--log-format", "json"]);
    let server = launch.start().await;
    assert!(server.output().starts_with('{'));
    let admin = server.anonymous().with("authorization", "bearer 0000000000000000007");
    admin.get("/admin/tenants").await.expect(200);
}

#[tokio::test]
async fn an_outside_store_needs_both_credentials_and_keeps_its_secret() {
    let redis = Redis::start(&[]).await;
    for name in ["USHER_ADMIN_TOKEN", "USHER_SECRET"] {
        assert_mentions(&Launch::on(&redis).env(name, "").refusal().await, &[name]);
    }
    Launch::on(&redis).start().await;
    let output =
        Launch::on(&redis).env("USHER_SECRET", "another-secret-altogether").refusal().await;
    assert_mentions(&output, &["USHER_SECRET is not the secret"]);

    redis.call(&["HSET", "usher:{admin}:store", "layout", "99"]);
    assert_mentions(&Launch::on(&redis).refusal().await, &["layout 99"]);
}

#[tokio::test]
async fn an_idle_connection_is_closed_after_the_keep_alive() {
    let server = Launch::embedded().env("USHER_KEEP_ALIVE_SECONDS", "1").start().await;
    let mut connection = TcpStream::connect(server.address()).await.unwrap();
    connection.write_all(b"GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n").await.unwrap();
    let mut reply = String::new();
    tokio::time::timeout(PATIENCE, connection.read_to_string(&mut reply)).await.unwrap().unwrap();
    assert!(reply.starts_with("HTTP/1.1 200") && !reply.contains("close"), "{reply}");
}
