//! The embedded store on a small disk of its own.

use std::{
    fs::File,
    io::{Read, Write},
    process::Command,
};

use rand::distr::{Alphanumeric, SampleString};
use tempfile::TempDir;

use crate::{rig::ONE_AT_A_TIME, support::*};

const DISK_BYTES: usize = 64 << 20;

/// Only within the sandbox.
pub fn mount_small_disk() -> TempDir {
    let disk = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let mut mount = Command::new("mount");
    mount.args(["-t", "tmpfs", "-o", &format!("size={DISK_BYTES}"), "tmpfs"]).arg(disk.path());
    assert!(mount.status().unwrap().success());
    disk
}

/// `None` outside the sandbox, once the test has passed inside it.
async fn on_a_small_disk(memory_mb: &str) -> Option<(Server, Queue, TempDir)> {
    let _alone = ONE_AT_A_TIME.lock().await;
    let disk = enter_sandbox().then(mount_small_disk)?;
    let data = disk.path().join("data");
    let launch = Launch::embedded().env("USHER_DATA_DIR", data.to_str().unwrap());
    let server = launch
        .env("USHER_ADMIN_TOKEN", ADMIN_TOKEN)
        .env("USHER_STORE_MEMORY_MB", memory_mb)
        .start()
        .await;
    let queue = server.tenant("team").await.queue("orders", json!({})).await;
    Some((server, queue, disk))
}

/// Bodies that a rewrite cannot compress.
async fn send_batch(queue: &Queue, bytes: usize) -> Reply {
    let message = |_| json!({"messageBody": Alphanumeric.sample_string(&mut rand::rng(), bytes)});
    queue.post("/messages/batch", json!({"messages": Vec::from_iter((0..50).map(message))})).await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn sends_stop_while_there_is_room_to_rewrite_and_to_drain() {
    let Some((server, queue, _disk)) = on_a_small_disk("1024").await else { return };
    for bytes in [20_000, 200, 20_000, 2000] {
        let fill = async |_| {
            for batches in 0..DISK_BYTES / bytes / 50 {
                let reply = send_batch(&queue, bytes).await;
                if reply.status != 200 {
                    assert_mentions(
                        &reply.expect_problem(503, "store_full"),
                        &["disk is nearly full"],
                    );
                    return 50 * batches;
                }
            }
            panic!("no send was refused");
        };
        let stored: usize = futures_util::future::join_all((0..8).map(fill)).await.iter().sum();
        assert!(stored * (bytes + 200) > DISK_BYTES / 8, "only {stored} of {bytes} bytes fitted");
        server.anonymous().get("/readyz").await.expect(200);
        assert_eq!(queue.drain().await.len(), stored);
        eventually!(server.metric("usher_store_writable").await == 1.0);
    }
    assert!(!server.output().contains("the embedded store stopped"));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn consumers_can_drain_a_disk_that_something_else_has_filled() {
    let Some((mut server, queue, disk)) = on_a_small_disk("1024").await else { return };
    for _ in 0..20 {
        send_batch(&queue, 2000).await.expect(200);
    }
    let fill = |name: &str| {
        let mut file = File::create(disk.path().join(name)).unwrap();
        std::io::copy(&mut std::io::repeat(1).take(DISK_BYTES as u64), &mut file).unwrap_err();
    };
    // Slowly, so that the server sees it coming.
    let mut file = File::create(disk.path().join("stranger")).unwrap();
    while file.write_all(&[1; 256 << 10]).is_ok() {
        sleep_ms(10).await;
    }
    // The stranger may have taken a slice of the reserve too. Until the server gives up the next,
    // it may still be reporting the room that it saw a moment ago.
    eventually!(rustix::fs::statvfs(disk.path()).unwrap().f_bavail > 0);
    eventually!(server.metric(r#"usher_store_outage{cause="disk_low"}"#).await == 1.0);
    send_batch(&queue, 2000).await.expect_problem(503, "store_full");
    queue.delete(&queue.receive_up_to(50).await).await;

    server.stop().await;
    fill("another");
    server.start_again().await;
    queue.delete(&queue.receive_up_to(50).await).await;

    std::fs::remove_file(disk.path().join("data/store/reserve")).unwrap();
    fill("third");
    server.wait_for_outage("disk_full").await;
    queue.post("/messages/receive", json!({})).await.expect_problem(503, "store_full");
    std::fs::remove_file(disk.path().join("third")).unwrap();
    server.wait_until_ready().await;
    assert_eq!(queue.drain().await.len(), 900);

    drop(file);
    std::fs::remove_file(disk.path().join("stranger")).unwrap();
    eventually!(send_batch(&queue, 2000).await.status == 200);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn spill_leaves_the_store_the_room_that_it_needs() {
    let Some((server, queue, disk)) = on_a_small_disk("8").await else { return };
    let mut stored = 0;
    let refusal = loop {
        match send_batch(&queue, 2000).await {
            reply if reply.status == 200 => stored += 50,
            reply => break reply.expect_problem(429, "quota_exceeded"),
        }
    };
    assert_mentions(&refusal, &["of its disk for the embedded store"]);
    assert!(stored * 2000 > 8 << 20, "only {stored} fitted");
    server.tenant("neighbour").await.queue("orders", json!({})).await.send("there is room").await;
    assert_eq!(queue.drain().await.len(), stored);
    eventually!(spill_objects(&disk.path().join("data/spill")).is_empty());
}
