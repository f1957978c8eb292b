//! What scripts leave of chunks, in cases that random histories seldom reach.

use serde_json::json;
use usher_domain::{
    limits::MaxMessages,
    queues::{Delivery, Dialect, MessageState},
};

use crate::{
    queues::QueueStore,
    testing::{TestStore, message, ready_page},
};

async fn delete(queue: &QueueStore, deliveries: impl IntoIterator<Item = &Delivery>) {
    let handles = deliveries.into_iter().map(|delivery| delivery.receipt_handle.as_str());
    let outcomes = queue.delete_messages(handles, Dialect::Rest).await.unwrap();
    assert!(outcomes.iter().all(Result::is_ok));
}

async fn bytes_in(store: &TestStore, queue: &QueueStore, part: &str) -> usize {
    let values = store.call("HVALS", &[&store.key(queue, part)]).await;
    values.rows(|[value]| Ok(value.bytes()?.len())).unwrap().into_iter().sum()
}

#[tokio::test]
async fn a_whole_chunk_needs_no_map_and_repeated_receipts_free_it_once() {
    let store = TestStore::start().await;
    let queue = store.queue("orders", json!({})).await;
    for count in [1, 2, 100] {
        queue.send_all(&vec![message("body"); count]).await;
        let held = queue.take(100, 60).await;
        let keys = ["chunks", "meta", "run_ends", "runs"].map(str::to_owned);
        assert_eq!(store.keys_of(&queue).await, keys.into());
        delete(&queue, held.iter().chain(&held)).await;
        assert_eq!((store.keys_of(&queue).await.len(), store.stored_bytes().await), (1, 0));
    }
    assert_eq!(queue.describe().await.unwrap().totals.deleted, 103);
}

#[tokio::test]
async fn a_deduplication_id_or_a_cancel_gives_no_message_an_envelope() {
    let store = TestStore::start().await;
    let queue = store.queue("orders", json!({"contentBasedDeduplication": true})).await;
    let ids = queue.send_all(&["a", "b", "a", "c", "d"].map(message)).await;
    queue.cancel(ids[3]).await.unwrap();
    let held = queue.take(10, 60).await;
    assert_eq!(Vec::from_iter(held.iter().map(|one| &one.message.message_body)), ["a", "b", "d"]);
    assert!(!store.keys_of(&queue).await.contains("envelopes"));
}

#[tokio::test]
async fn receives_and_peeks_get_past_more_cancelled_chunks_than_one_script_reads() {
    let store = TestStore::start().await;
    let queue = store.queue("orders", json!({})).await;
    queue.send_all(&[message("first")]).await;
    for _ in 0..450 {
        queue.cancel(queue.send_all(&[message("cancelled")]).await[0]).await.unwrap();
    }
    queue.send_all(&[message("last")]).await;
    assert_eq!(queue.peek_all(MessageState::Ready, 100).await.len(), 2);
    for body in ["first", "last"] {
        let held = queue.take(1, 60).await;
        assert_eq!(held[0].message.message_body, body);
        delete(&queue, &held).await;
    }
    assert_eq!(store.keys_of(&queue).await.len(), 1);
}

#[tokio::test]
async fn a_compactor_with_an_old_list_brings_nothing_back() {
    let store = TestStore::start().await;
    let queue = store.queue("orders", json!({})).await;
    queue.send_all(&vec![message(&"x".repeat(500)); 100]).await;
    let held = queue.take(100, 600).await;
    delete(&queue, &held[10..]).await;
    store.pass_seconds(4).await;
    let old_list = queue.tend().await.unwrap().sparse_chunks;
    assert_eq!(old_list.len(), 1);

    delete(&queue, &held[1..10]).await;
    store.settle(&[&queue]).await;
    let size = bytes_in(&store, &queue, "chunks").await;
    assert!(size < 600, "{size}");
    queue.compact(&old_list).await.unwrap();
    assert_eq!(bytes_in(&store, &queue, "chunks").await, size);

    delete(&queue, &held[..1]).await;
    queue.compact(&old_list).await.unwrap();
    assert_eq!(store.keys_of(&queue).await.len(), 1);
}

#[tokio::test]
async fn a_purge_frees_its_part_of_a_chunk_that_dead_letters_share() {
    for purges_dead in [false, true] {
        let store = TestStore::start().await;
        let queue = store.queue("orders", json!({"maxReceiveCount": 1})).await;
        queue.send_all(&vec![message(&"x".repeat(500)); 100]).await;
        queue.take(if purges_dead { 99 } else { 1 }, 0).await;
        queue.tend().await.unwrap();
        let purged =
            if purges_dead { queue.purge_dead_letters().await } else { queue.purge().await };
        assert_eq!(purged.unwrap(), 99);

        store.settle(&[&queue]).await;
        assert!((500..600).contains(&bytes_in(&store, &queue, "kept_chunks").await));
        let state = if purges_dead { MessageState::Ready } else { MessageState::Dead };
        assert_eq!(queue.peek_all(state, 100).await.len(), 1);
    }
}

#[tokio::test]
async fn a_peek_goes_on_from_its_cursor_though_the_head_has_been_received() {
    let store = TestStore::start().await;
    let (queue, two) = (store.queue("orders", json!({})).await, MaxMessages::new(2).unwrap());
    for body in ["a", "b", "c", "d"] {
        queue.send_all(&[message(body)]).await;
    }
    let cursor = queue.peek(ready_page(two, None)).await.unwrap().next_cursor;
    queue.take(1, 60).await;
    let page = queue.peek(ready_page(two, cursor.as_deref())).await.unwrap();
    assert_eq!(Vec::from_iter(page.messages.iter().map(|one| &one.message_body)), ["c", "d"]);
}
