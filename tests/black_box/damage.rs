//! The embedded store's files, after a power cut, a bad disk or a careless hand.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use rustix::process::Signal;

use crate::support::*;

const COMMANDS: &str = "store/appendonlydir/appendonly.aof.1.incr.aof";
const SNAPSHOT: &str = "store/appendonlydir/appendonly.aof.1.base.rdb";
const MANIFEST: &str = "store/appendonlydir/appendonly.aof.manifest";
const BODIES: [&str; 3] = ["first", "second", "third"];

async fn running_with_messages() -> (Server, Queue) {
    let server = Launch::embedded().start().await;
    let queue = server.tenant("team").await.queue("orders", json!({})).await;
    for body in BODIES {
        queue.send(body).await;
    }
    (server, queue)
}

async fn stopped_with_messages() -> (Server, Queue) {
    let (mut server, queue) = running_with_messages().await;
    server.stop().await;
    (server, queue)
}

fn path(server: &Server, name: &str) -> PathBuf {
    server.home().join(".usher").join(name)
}

fn edit(path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}

fn position(bytes: &[u8], text: &str) -> usize {
    bytes.windows(text.len()).position(|window| window == text.as_bytes()).unwrap()
}

/// The contents of each file in a folder.
fn files_in(dir: &Path) -> Vec<Vec<u8>> {
    let mut paths: Vec<_> = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths.iter().map(|path| fs::read(path).unwrap()).collect()
}

/// Checks that a start is refused and changes nothing, and that a repair keeps a copy. Returns what
/// the repair said.
async fn refuse_and_repair(server: &mut Server, phrases: &[&str]) -> String {
    let log = path(server, "store/appendonlydir");
    let before = files_in(&log);
    assert_mentions(
        &server.refusal_to_start_again().await,
        &[phrases, &["`usher repair`"]].concat(),
    );
    assert_eq!(files_in(&log), before);

    let said = server.launch.run(&["repair"]).unwrap();
    let copy = said.lines().find_map(|line| line.strip_prefix("The files as they were are in "));
    assert_eq!(files_in(Path::new(copy.unwrap().trim_end_matches('.'))), before);
    assert_mentions(&server.launch.run(&["repair"]).unwrap(), &["needs no repair"]);
    server.start_again().await;
    said
}

#[tokio::test]
async fn a_torn_tail_is_cut_off_kept_and_logged() {
    let (mut server, queue) = stopped_with_messages().await;
    let unfinished = b"*1\r\n$5\r\nMULTI\r\n*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$9\r\nhal";
    let tails =
        [vec![0], vec![0; 70_000], unfinished.to_vec(), [&unfinished[..], &[0; 4096]].concat()];
    for tail in &tails {
        edit(&path(&server, COMMANDS), |bytes| bytes.extend(tail));
        server.start_again().await;
        assert_eq!(queue.counts().await, [3, 0, 0, 0]);
        server.stop().await;
    }
    assert_eq!(files_in(&path(&server, "store/torn")), tails);
    assert_eq!(server.output().matches("WARN cut a torn tail").count(), tails.len());
}

#[tokio::test]
async fn what_a_killed_rewrite_left_is_removed() {
    let (mut server, _) = stopped_with_messages().await;
    let leftover = path(&server, "store/temp-rewriteaof-4242.aof");
    fs::write(&leftover, "half a snapshot").unwrap();
    server.start_again().await;
    assert!(!leftover.exists());
}

#[tokio::test]
async fn damage_in_the_middle_is_refused_until_it_is_repaired() {
    let zeros: fn(&mut Vec<u8>, usize) = |bytes, at| bytes[at..at + 64].fill(0);
    let a_length_past_the_end: fn(&mut Vec<u8>, usize) = |bytes, at| {
        let length = at + position(&bytes[at..], "\r\n$") + 3;
        bytes.splice(length..length, *b"9999");
    };
    let an_unknown_command: fn(&mut Vec<u8>, usize) = |bytes, at| {
        let name = at + position(&bytes[at..], "RPUSH");
        bytes[name] = b'Q';
    };
    for spoil in [zeros, a_length_past_the_end, an_unknown_command] {
        let (mut server, queue) = stopped_with_messages().await;
        edit(&path(&server, COMMANDS), |bytes| spoil(bytes, position(bytes, "second")));
        let said = refuse_and_repair(&mut server, &["appendonly.aof.1.incr.aof"]).await;
        assert_mentions(&said, &["how it was at about 20", "is lost", ": queue orders"]);
        assert_eq!(bodies(&queue.drain().await), ["first"]);
    }
}

#[tokio::test]
async fn a_manifest_that_is_missing_empty_or_short_is_written_again_with_nothing_lost() {
    let (mut server, queue) = stopped_with_messages().await;
    let whole = fs::read_to_string(path(&server, MANIFEST)).unwrap();
    let first_line = whole.split_inclusive('\n').next();
    for (contents, cause) in
        [(None, "is missing"), (Some(""), "is garbled"), (first_line, "leaves out")]
    {
        fs::remove_file(path(&server, MANIFEST)).unwrap();
        contents.inspect(|contents| fs::write(path(&server, MANIFEST), contents).unwrap());
        refuse_and_repair(&mut server, &[&format!("appendonly.aof.manifest {cause}")]).await;
        assert_eq!(queue.counts().await, [3, 0, 0, 0]);
        server.stop().await;
    }
}

#[tokio::test]
async fn a_new_manifest_does_not_paper_over_a_missing_file() {
    let (mut server, queue) = stopped_with_messages().await;
    fs::remove_file(path(&server, MANIFEST)).unwrap();
    let after_the_gap = path(&server, &COMMANDS.replace(".1.", ".3."));
    fs::write(after_the_gap, "*1\r\n$8\r\nFLUSHALL\r\n").unwrap();
    let said = refuse_and_repair(&mut server, &["manifest is missing"]).await;
    assert_mentions(&said, &["appendonly.aof.2.incr.aof is missing", "is lost"]);
    assert_eq!(bodies(&queue.drain().await), BODIES);
}

#[tokio::test]
async fn a_snapshot_that_fails_its_checksum_is_loaded_only_after_a_repair() {
    let (mut server, queue) = stopped_with_messages().await;
    edit(&path(&server, SNAPSHOT), |bytes| {
        let at = position(bytes, "used-mem") + "used-mem".len() + 1;
        bytes[at] ^= 1;
    });
    let said = refuse_and_repair(&mut server, &["appendonly.aof.1.base.rdb", "checksum"]).await;
    assert_mentions(&said, &["may be wrong"]);
    assert_eq!(bodies(&queue.drain().await), BODIES);
}

#[tokio::test]
async fn a_directory_that_has_held_data_never_starts_empty() {
    let losses: [fn(&Server); 4] = [
        |server| fs::remove_dir_all(path(server, "store")).unwrap(),
        |server| fs::remove_dir_all(path(server, "store/appendonlydir")).unwrap(),
        |server| fs::remove_file(path(server, SNAPSHOT)).unwrap(),
        |server| fs::write(path(server, COMMANDS), "").unwrap(),
    ];
    for lose in losses {
        let (mut server, _) = stopped_with_messages().await;
        lose(&server);
        for _ in 0..2 {
            assert_mentions(
                &server.refusal_to_start_again().await,
                &[".usher/store", "`usher restore`"],
            );
        }
    }
}

#[tokio::test]
async fn a_first_start_that_failed_does_not_count_as_having_held_data() {
    let mut server = Launch::embedded().env("PATH", "/nowhere").spawn_server();
    assert!(!server.exit_status().await.success());
    server.launch.set_env("PATH", &std::env::var("PATH").unwrap());
    server.start_again().await;

    // One that was killed between the store's first snapshot and its manifest.
    server.stop().await;
    for file in [MANIFEST, COMMANDS] {
        fs::remove_file(path(&server, file)).unwrap();
    }
    fs::write(path(&server, "new"), "").unwrap();
    refuse_and_repair(&mut server, &["manifest is missing"]).await;
}

#[tokio::test]
async fn a_secret_that_is_missing_or_wrong_is_named_and_not_replaced_unasked() {
    let (mut server, queue) = stopped_with_messages().await;
    let secret = path(&server, "secret");
    let phrases = [secret.to_str().unwrap(), "`usher replace-secret`"];
    for wrong in ["", "the-secret-of-another-store"] {
        fs::write(&secret, wrong).unwrap();
        assert_mentions(&server.refusal_to_start_again().await, &phrases);
    }
    fs::remove_file(&secret).unwrap();
    assert_mentions(&server.refusal_to_start_again().await, &phrases);
    assert!(!secret.exists());

    server.launch.run(&["replace-secret"]).unwrap();
    server.start_again().await;
    assert_eq!(bodies(&queue.drain().await), BODIES);
}

#[tokio::test]
async fn files_that_are_removed_under_a_running_store_are_written_again() {
    let (mut server, queue) = running_with_messages().await;
    let (log, elsewhere) = (path(&server, "store/appendonlydir"), server.home().join("elsewhere"));
    fs::rename(&log, elsewhere).unwrap();
    eventually!(log.join("appendonly.aof.2.base.rdb").exists());
    eventually!(!fs::read_to_string(path(&server, MANIFEST)).unwrap().contains("aof.1."));
    server.kill();
    server.start_again().await;
    assert_eq!(bodies(&queue.drain().await), BODIES);
    assert_mentions(&server.output(), &["ERROR files of the store's log were removed"]);
}

#[tokio::test]
async fn a_server_whose_store_dies_with_its_files_gone_stops_rather_than_go_on_empty() {
    let (mut server, _) = running_with_messages().await;
    let store = server.store_pid().unwrap();
    signal(store, Signal::STOP);
    fs::remove_file(path(&server, MANIFEST)).unwrap();
    signal(store, Signal::KILL);
    assert!(!server.exit_status().await.success());
    assert_mentions(&server.output(), &["appendonly.aof.manifest is missing", "`usher repair`"]);
}

#[tokio::test]
async fn a_backup_that_was_cut_short_is_not_restored() {
    let (server, _) = running_with_messages().await;
    let backup = server.home().join("backup");
    server.launch.run(&["backup", backup.to_str().unwrap()]).unwrap();
    edit(&backup.join(SNAPSHOT), |bytes| bytes.truncate(bytes.len() / 2));
    let said = Launch::embedded().run(&["restore", backup.to_str().unwrap()]).unwrap_err();
    assert_mentions(&said, &["not a whole backup", "base.rdb is missing, cut short or damaged"]);
}

#[tokio::test]
async fn files_from_a_later_version_are_not_called_damaged() {
    let (mut server, _) = stopped_with_messages().await;
    edit(&path(&server, SNAPSHOT), |bytes| bytes[7..9].copy_from_slice(b"99"));
    assert_mentions(&server.refusal_to_start_again().await, &["is too old", "not damaged"]);
}

#[tokio::test]
async fn a_store_and_its_backups_keep_to_their_engine() {
    let (mut server, queue) = running_with_messages().await;
    let backup = server.home().join("backup");
    server.launch.run(&["backup", backup.to_str().unwrap()]).unwrap();
    server.stop().await;
    let engine = fs::read_to_string(path(&server, "store/engine")).unwrap();
    assert_eq!(fs::read_to_string(backup.join("store/engine")).unwrap(), engine);

    // A stand-in for the other engine, which gives its name and can do nothing else.
    let (name, words) = if engine == "redis\n" { ("valkey", "Valkey") } else { ("redis", "Redis") };
    let bin = tempfile::tempdir().unwrap();
    let program = bin.path().join(format!("{name}-server"));
    fs::write(&program, format!("#!/bin/sh\necho {words} server v=9\n")).unwrap();
    fs::set_permissions(program, fs::Permissions::from_mode(0o755)).unwrap();
    let bin = bin.path().display();

    server.launch.set_env("PATH", &bin.to_string());
    let missing = format!("belongs to {}-server", engine.trim());
    assert_mentions(&server.refusal_to_start_again().await, &[&missing]);

    // With no record, as in the first release, its snapshot shows the engine.
    fs::remove_file(path(&server, "store/engine")).unwrap();
    server.launch.set_env("PATH", &format!("{bin}:{}", std::env::var("PATH").unwrap()));
    server.launch.set_env("LANG", "xx_YY.UTF-8");
    server.start_again().await;
    assert_eq!(bodies(&queue.drain().await), BODIES);
    assert_eq!(fs::read_to_string(path(&server, "store/engine")).unwrap(), engine);
}
