//! What spilling does in cases that random histories seldom reach. `queues/model.rs` has the rest.

use std::{fs, path::PathBuf, time::Duration};

use serde_json::json;
use usher_domain::{
    ErrorKind,
    limits::{MIB, MaxMessages},
    queues::{Dialect, MessageState, NewMessage},
};
use uuid::Uuid;

use crate::{
    format::chunk::split_address,
    queues::QueueStore,
    redis::{reply::binary, script::script},
    testing::{TestStore, message, ready_page, receive_of},
};

fn body(number: usize) -> String {
    format!("{number:>256}")
}

async fn fill(queue: &QueueStore, count: usize, batch: usize, group: Option<&str>) -> Vec<Uuid> {
    let new = |number| NewMessage {
        group_id: group.map(|group| group.parse().unwrap()),
        ..message(&body(number))
    };
    let mut ids = Vec::new();
    for batch in Vec::from_iter((0..count).map(new)).chunks(batch) {
        ids.extend(queue.send_all(batch).await);
    }
    ids
}

/// With the smallest sizes, so that a few hundred messages make several objects.
async fn spill_all(store: &TestStore, queue: &QueueStore) {
    store.pass_seconds(3).await;
    while queue.spill(0).await.unwrap().freed > 0 {}
    assert!(queue.describe().await.unwrap().stats.spilled_bytes > 0);
}

async fn drain(queue: &QueueStore) -> Result<Vec<String>, usher_domain::Error> {
    let mut bodies = Vec::new();
    loop {
        let held = queue.receive(&receive_of(70, 60, Dialect::Rest)).await?.deliver();
        if held.is_empty() {
            return Ok(bodies);
        }
        let handles = held.iter().map(|one| one.receipt_handle.as_str());
        queue.delete_messages(handles, Dialect::Rest).await?;
        bodies.extend(held.into_iter().map(|one| one.message.message_body));
    }
}

fn bytes_in(files: &[PathBuf]) -> u64 {
    files.iter().map(|file| file.metadata().unwrap().len()).sum()
}

#[tokio::test]
async fn messages_that_were_sent_singly_leave_under_a_byte_each_in_memory() {
    let store = TestStore::start().await;
    let queue = store.queue("orders", json!({})).await;
    let memory = async || {
        let mut bytes = 0;
        for part in store.keys_of(&queue).await {
            let words = ["USAGE", &store.key(&queue, &part), "SAMPLES", "0"];
            bytes += store.call("MEMORY", &words).await.int::<u64>().unwrap();
        }
        bytes
    };
    let mut sizes = Vec::new();
    for _ in 0..4 {
        fill(&queue, 700, 1, None).await;
        store.pass_seconds(3600).await;
        assert!(queue.spill(32 * MIB as u64).await.unwrap().freed > 0 || sizes.is_empty());
        sizes.push(memory().await);
    }
    assert!(sizes[3] < sizes[1] + 2 * 700, "{sizes:?}");
    assert_eq!(drain(&queue).await.unwrap().len(), 2800);
}

#[tokio::test]
async fn a_queue_is_not_spilled_until_a_message_has_waited_for_a_second() {
    let store = TestStore::start().await;
    for (name, group) in [("plain", None), ("grouped", Some("g"))] {
        let queue = store.queue(name, json!({})).await;
        fill(&queue, 200, 10, group).await;
        let spilled = queue.spill(0).await.unwrap();
        assert_eq!((spilled.freed, spilled.is_put_off), (0, true));
        store.pass_seconds(1).await;
        assert!(queue.spill(0).await.unwrap().freed > 0);
    }
}

#[tokio::test]
async fn a_peek_misses_nothing_while_the_queue_is_spilled_under_it() {
    let store = TestStore::start().await;
    let queue = store.queue("orders", json!({})).await;
    let ids = fill(&queue, 900, 7, None).await;
    store.pass_seconds(2).await;
    let (mut seen, mut cursor) = (Vec::new(), None);
    loop {
        let page = queue.peek(ready_page(MaxMessages::MAX, cursor.as_deref()));
        let page = page.await.unwrap();
        seen.extend(page.messages.iter().map(|message| message.message_id));
        queue.spill(0).await.unwrap();
        cursor = page.next_cursor;
        if cursor.is_none() {
            break;
        }
    }
    assert_eq!(seen, ids);
}

#[tokio::test]
async fn cancels_that_race_a_spill_are_neither_lost_nor_in_its_way() {
    let store = TestStore::start().await;
    let queue = store.queue("orders", json!({})).await;
    let ids = fill(&queue, 1200, 5, None).await;
    let cancel = async {
        for id in ids.iter().step_by(3) {
            queue.cancel(*id).await.unwrap();
        }
    };
    tokio::join!(spill_all(&store, &queue), cancel);
    assert!(store.objects().len() > 1);
    assert_eq!(queue.counts().await, [800, 0, 0, 0]);
    let kept = (0..1200).filter(|number| number % 3 > 0).map(body);
    assert_eq!(drain(&queue).await.unwrap(), Vec::from_iter(kept));
}

#[tokio::test]
async fn a_page_whose_messages_are_all_cancelled_gives_its_space_back() {
    let store = TestStore::start().await;
    let queue = store.queue("orders", json!({})).await;
    let ids = fill(&queue, 1000, 10, None).await;
    spill_all(&store, &queue).await;
    for id in ids[20..990].iter().rev() {
        queue.cancel(*id).await.unwrap();
    }
    store.settle(&[&queue]).await;
    assert!(store.objects().len() <= 2);
    assert_eq!(drain(&queue).await.unwrap(), Vec::from_iter((0..20).chain(990..1000).map(body)));
}

#[tokio::test]
async fn retention_drops_whole_pages_without_reading_them() {
    let store = TestStore::start().await;
    let queue = store.queue("orders", json!({"retentionSeconds": 60})).await;
    fill(&queue, 1000, 10, None).await;
    spill_all(&store, &queue).await;
    store.pass_seconds(60).await;
    store.settle(&[&queue]).await;
    assert_eq!(queue.describe().await.unwrap().totals.expired, 1000);
    assert_eq!(queue.store().spill_status().unwrap().read_bytes, 0);
    assert_eq!((store.objects().len(), store.stored_bytes().await), (0, 0));
}

#[tokio::test]
async fn one_dead_letter_does_not_pin_its_whole_object() {
    let store = TestStore::start().await;
    let queue = store.queue("orders", json!({"maxReceiveCount": 1})).await;
    fill(&queue, 300, 10, Some("g")).await;
    spill_all(&store, &queue).await;
    queue.take(1, 0).await;
    assert_eq!(drain(&queue).await.unwrap().len(), 299);
    store.pass_seconds(60).await;
    store.settle(&[&queue]).await;
    assert!((260..500).contains(&bytes_in(&store.objects())));
    assert_eq!(queue.peek_all(MessageState::Dead, 10).await[0].1, body(0));
}

#[tokio::test]
async fn an_unreadable_object_is_an_error_until_it_is_put_back_or_given_up() {
    type Harm = fn(&PathBuf);
    let harms: [Harm; 3] = [
        |file| fs::remove_file(file).unwrap(),
        |file| fs::write(file, "").unwrap(),
        |file| fs::write(file, vec![1; file.metadata().unwrap().len() as usize]).unwrap(),
    ];
    let cases = harms.into_iter().flat_map(|harm| [(harm, None), (harm, Some("g"))]);
    let store = TestStore::start().await;
    for ((harm, group), is_put_back) in cases.flat_map(|case| [(case, true), (case, false)]) {
        let queue = store.queue("orders", json!({})).await;
        fill(&queue, 200, 10, group).await;
        spill_all(&store, &queue).await;
        let [file] = &store.objects()[..] else { panic!("there should be one object") };
        let contents = fs::read(file).unwrap();
        harm(file);

        let error = drain(&queue).await.unwrap_err();
        assert_eq!(error.kind, ErrorKind::SpillUnavailable);
        assert!(error.detail.contains(file.file_name().unwrap().to_str().unwrap()), "{error}");
        // What the failed receive had leased is given back.
        while queue.counts().await[2] > 0 {}
        let [left, _, _, dead] = queue.counts().await;
        assert!(left >= 190 && dead == 0);

        match is_put_back {
            true => fs::write(file, contents).unwrap(),
            false => queue.skip_unreadable().await.unwrap(),
        }
        let delivered = drain(&queue).await.unwrap().len() as u64;
        let damaged = queue.describe().await.unwrap().totals.damaged;
        assert_eq!((delivered + damaged, damaged == 0), (left, is_put_back));
        assert_eq!(queue.counts().await, [0, 0, 0, if group.is_some() { damaged } else { 0 }]);
        queue.delete().await.unwrap();
        store.settle(&[&queue]).await;
        assert_eq!((store.objects().len(), store.keys_of(&queue).await.len()), (0, 0));
    }
}

#[tokio::test]
async fn a_folder_that_is_not_mounted_takes_nothing_and_loses_nothing() {
    let store = TestStore::start().await;
    let queue = store.queue("orders", json!({})).await;
    fill(&queue, 100, 10, None).await;
    spill_all(&store, &queue).await;
    queue.skip_unreadable().await.unwrap();
    fill(&queue, 100, 10, None).await;

    let (folder, away) = (store.spill_folder(), store.spill_folder().with_extension("away"));
    fs::rename(&folder, &away).unwrap();
    assert_eq!(queue.spill(0).await.unwrap_err().kind, ErrorKind::SpillUnavailable);
    assert_eq!(queue.page_in().await.unwrap_err().kind, ErrorKind::SpillUnavailable);
    fs::remove_dir_all(&folder).unwrap();
    fs::rename(&away, &folder).unwrap();
    assert_eq!(drain(&queue).await.unwrap().len(), 200);
}

#[tokio::test]
async fn a_sweep_removes_only_orphans_and_a_hold_keeps_everything() {
    let store = TestStore::start().await;
    let (kept, purged) =
        (store.queue("a.fifo", json!({})).await, store.queue("b", json!({})).await);
    for (queue, group) in [(&kept, Some("g")), (&purged, None)] {
        let new = |number: usize| NewMessage {
            group_id: group.map(|group| group.parse().unwrap()),
            deduplication_id: Some(number.to_string().parse().unwrap()),
            ..message(&body(number))
        };
        for tens in 0..10 {
            queue.send_all(&Vec::from_iter((10 * tens..10 * tens + 10).map(new))).await;
        }
        spill_all(&store, queue).await;
    }
    for name in
        [kept.object_name([1; 8]), "123456789012.gone.0102030405060708".into(), "notes".into()]
    {
        fs::write(store.spill_folder().join(name), "").unwrap();
    }
    purged.purge().await.unwrap();

    kept.store().hold_spill(Duration::from_secs(60)).await.unwrap();
    store.settle(&[&purged]).await;
    assert_eq!((kept.store().remove_orphans().await, store.objects().len()), (Ok(0), 5));
    store.pass_seconds(60).await;
    store.settle(&[&purged]).await;
    assert_eq!((kept.store().remove_orphans().await, store.objects().len()), (Ok(2), 2));
    assert_eq!(drain(&kept).await.unwrap(), Vec::from_iter((0..100).map(body)));
}

#[tokio::test]
async fn a_spiller_that_was_held_up_does_not_replace_the_entry_that_has_taken_its_number() {
    let store = TestStore::start().await;
    let queue = store.queue("orders", json!({})).await;
    let large = |letter: &str| [message(&letter.repeat(20_000))];
    queue.send_all(&large("a")).await;
    let second = queue.send_all(&large("b")).await[0];
    spill_all(&store, &queue).await;
    let page = store.call("LINDEX", &[&store.key(&queue, "pages"), "0"]).await.0;
    queue.cancel(second).await.unwrap();
    queue.reap().await;

    // What another server, which had planned the same page, would now ask.
    let args = vec![page, "".into(), binary(&split_address(second).0)];
    assert!(!queue.run(script!("lua/page_out.lua"), args).await.unwrap().flag().unwrap());
    assert_eq!(drain(&queue).await.unwrap(), ["a".repeat(20_000)]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_receive_gives_up_on_a_stalled_spill_store_before_its_lease_ends() {
    let store = TestStore::start().await;
    let queue = store.queue("orders", json!({})).await;
    fill(&queue, 20, 10, Some("g")).await;
    spill_all(&store, &queue).await;
    // Opening a pipe blocks until somebody writes to it.
    let object = store.objects().remove(0);
    fs::remove_file(&object).unwrap();
    assert!(std::process::Command::new("mkfifo").arg(&object).status().unwrap().success());

    let receive = receive_of(1, 2, Dialect::Rest);
    let outcome = tokio::time::timeout(Duration::from_millis(3500), queue.receive(&receive)).await;
    assert_eq!(outcome.unwrap().err().unwrap().kind, ErrorKind::SpillUnavailable);
    fs::write(object, "").unwrap();
}
