//! Movers are stopped, raced and resumed between their steps.

use serde_json::json;
use usher_domain::queues::{MessageState, MoveStatus};

use super::*;
use crate::testing::{TestStore, message};

/// A source that holds `count` dead letters, and their target.
async fn with_letters(store: &TestStore, name: &str, count: usize) -> (QueueStore, QueueStore) {
    let target = store.queue("failures", json!({})).await;
    let attributes = json!({"maxReceiveCount": 1, "deadLetterTargetArn": "failures"});
    let source = store.queue(name, attributes).await;
    add_letters(&source, count).await;
    (source, target)
}

async fn add_letters(source: &QueueStore, count: usize) {
    source.send_all(&vec![message("letter"); count]).await;
    source.take(count, 0).await;
    source.tend().await.unwrap();
}

/// A mover that has been given a batch, and has not yet delivered it.
async fn loaded<'a>(source: &'a QueueStore, target: &QueueStore) -> (Visit<'a>, Bytes, Batch) {
    let visit = Visit { source, target: Destination::Queue(target.name().clone()) };
    let pass = visit.find_target().await.unwrap().unwrap();
    let batch = visit.advance(None, true).await.unwrap().unwrap();
    (visit, pass, batch)
}

/// Puts all of a queue's ready letters in its outbox, and carries none.
async fn redrive_without_carrying(queue: &QueueStore) {
    let letters = queue.peek_all(MessageState::Ready, 100).await;
    let ids = letters.iter().map(|(id, _)| binary(id.as_bytes())).collect();
    queue.run(script!("../queues/lua/redrive.lua"), ids).await.unwrap();
}

#[tokio::test]
async fn a_batch_that_arrived_but_was_not_settled_is_not_taken_twice() {
    let store = TestStore::start().await;
    let (source, target) = with_letters(&store, "orders", 3).await;
    let (visit, pass, batch) = loaded(&source, &target).await;
    assert!(visit.deliver(&pass, batch).await.unwrap().is_some());
    assert_eq!(target.purge().await.unwrap(), 3);

    store.settle(&[&source, &target]).await;
    assert_eq!([source.counts().await, target.counts().await], [[0; 4]; 2]);
}

#[tokio::test]
async fn a_mover_that_slept_until_its_lane_was_forgotten_brings_nothing() {
    let store = TestStore::start().await;
    let (source, target) = with_letters(&store, "orders", 3).await;
    let (sleeper, pass, batch) = loaded(&source, &target).await;
    store.settle(&[&source, &target]).await;
    assert_eq!(target.purge().await.unwrap(), 3);
    assert_eq!(store.keys_of(&target).await, ["meta".to_owned()].into());

    assert!(sleeper.deliver(&pass, batch).await.unwrap().is_none());
    assert_eq!(target.counts().await, [0; 4]);
}

#[tokio::test]
async fn a_late_wish_to_forget_a_lane_spares_its_later_batch() {
    let store = TestStore::start().await;
    let (source, target) = with_letters(&store, "orders", 1).await;
    let (visit, pass, batch) = loaded(&source, &target).await;
    let first = batch.name.clone();
    let arrived = visit.deliver(&pass, batch).await.unwrap();
    visit.advance(arrived, true).await.unwrap();

    add_letters(&source, 1).await;
    let (visit, pass, batch) = loaded(&source, &target).await;
    visit.deliver(&pass, batch).await.unwrap();
    visit.close(first).await.unwrap();
    assert_eq!(target.purge().await.unwrap(), 2);
    store.settle(&[&source, &target]).await;
    assert_eq!([source.counts().await, target.counts().await], [[0; 4]; 2]);
}

#[tokio::test]
async fn letters_arrive_whatever_the_targets_clock_says_and_it_then_remembers_nothing() {
    let store = TestStore::start().await;
    for (name, skew) in [("early", 3600), ("late", -3600)] {
        let (source, target) = with_letters(&store, name, 2).await;
        store.skew_clock_of(&target, skew).await;
        store.settle(&[&source]).await;
        assert_eq!([source.counts().await, target.counts().await], [[0; 4], [2, 0, 0, 0]]);
        assert!(!store.keys_of(&target).await.contains("arrivals"));
        target.purge().await.unwrap();
    }
}

#[tokio::test]
async fn what_has_left_arrives_although_its_queue_is_purged_deleted_or_made_again() {
    for fate in ["purged", "deleted", "made again"] {
        let store = TestStore::start().await;
        let (orders, target) = with_letters(&store, "orders", 4).await;
        let (mail, _) = with_letters(&store, "mail", 5).await;
        store.settle(&[&orders, &mail]).await;
        target.send_all(&[message("stays behind")]).await;
        redrive_without_carrying(&target).await;
        if fate == "purged" {
            target.purge().await.unwrap();
            target.purge_dead_letters().await.unwrap();
        } else {
            target.delete().await.unwrap();
        }
        if fate == "made again" {
            store.queue("failures", json!({})).await;
        }

        store.settle(&[&target]).await;
        for (source, count) in [(orders, 4), (mail, 5)] {
            let letters = source.take(100, 60).await;
            assert!(letters.iter().all(|letter| letter.message.message_body == "letter"));
            assert_eq!((letters.len(), source.purge().await.unwrap()), (count, count as u64));
        }
        assert_eq!(store.keys_of(&target).await.len(), usize::from(fate != "deleted"), "{fate}");
        assert_eq!(store.stored_bytes().await, 0);
    }
}

#[tokio::test]
async fn a_missing_target_stops_only_its_own_lane_and_its_batch_goes_back() {
    let store = TestStore::start().await;
    let (orders, target) = with_letters(&store, "orders", 4).await;
    let (mail, _) = with_letters(&store, "mail", 5).await;
    store.settle(&[&orders, &mail]).await;
    redrive_without_carrying(&target).await;
    orders.delete().await.unwrap();
    store.settle(&[&target]).await;
    assert_eq!([target.counts().await, mail.counts().await], [[4, 0, 0, 0], [5, 0, 0, 0]]);

    // With both ends gone, nothing is kept for them.
    redrive_without_carrying(&target).await;
    target.delete().await.unwrap();
    mail.delete().await.unwrap();
    store.settle(&[&target]).await;
    assert_eq!((store.keys_of(&target).await.len(), store.stored_bytes().await), (0, 0));
}

#[tokio::test]
async fn dead_letters_whose_target_vanishes_on_the_way_wait_in_their_order() {
    let store = TestStore::start().await;
    let (source, target) = with_letters(&store, "orders", 2).await;
    let first = source.peek_all(MessageState::Dead, 100).await;
    let (visit, pass, batch) = loaded(&source, &target).await;
    add_letters(&source, 1).await;
    target.delete().await.unwrap();
    assert!(visit.deliver(&pass, batch).await.unwrap().is_none());

    store.settle(&[&source]).await;
    assert_eq!(source.peek_all(MessageState::Dead, 100).await[..2], first);
    let [lane] = &source.describe().await.unwrap().outbox[..] else { panic!("not one lane") };
    assert_eq!((lane.messages, lane.target_missing), (3, true));
    assert!(lane.waiting_seconds >= 18);

    store.queue("failures", json!({})).await;
    source.reap().await;
    assert_eq!(target.counts().await, [3, 0, 0, 0]);
    assert!(source.describe().await.unwrap().outbox.is_empty());
}

#[tokio::test]
async fn an_old_report_of_a_missing_target_takes_nothing_back() {
    let store = TestStore::start().await;
    let (source, target) = with_letters(&store, "orders", 2).await;
    loaded(&source, &target).await;
    let report = async |state: Value| {
        let args = vec!["failures".into(), state];
        let reply = source.run(script!("lua/report_missing.lua"), args).await.unwrap();
        reply.list().unwrap().remove(0).0
    };
    let state = report("".into()).await;

    let (visit, pass, batch) = loaded(&source, &target).await;
    visit.deliver(&pass, batch).await.unwrap();
    assert_eq!(target.purge().await.unwrap(), 2);
    report(state).await;
    store.settle(&[&source]).await;
    assert_eq!([source.counts().await, target.counts().await], [[0; 4]; 2]);
}

#[tokio::test]
async fn a_move_task_counts_what_has_arrived_and_gives_new_ids() {
    let store = TestStore::start().await;
    let [from, to] = [store.queue("from", json!({})).await, store.queue("to", json!({})).await];
    let mut ids = Vec::new();
    for _ in 0..3 {
        ids.extend(from.send_all(&vec![message("moved"); 90]).await);
    }
    from.start_move_task(Some(to.name()), None).await.unwrap();
    from.tend().await.unwrap();
    assert_eq!(from.move_tasks().await.unwrap()[0].moved, 0);

    for _ in 0..2 {
        store.settle(&[&from]).await;
    }
    let task = &from.move_tasks().await.unwrap()[0];
    assert_eq!((task.status, task.moved), (MoveStatus::Completed, 270));
    let moved = to.peek_all(MessageState::Ready, 100).await;
    assert_eq!(moved.iter().filter(|(id, body)| !ids.contains(id) && body == "moved").count(), 270);
    assert_eq!(store.keys_of(&from).await, ["meta".to_owned()].into());
}

#[tokio::test]
async fn a_batch_that_goes_back_does_not_double_a_letter_that_is_already_back() {
    let store = TestStore::start().await;
    let (source, target) = with_letters(&store, "orders", 1).await;
    let (visit, pass, batch) = loaded(&source, &target).await;
    visit.deliver(&pass, batch).await.unwrap();
    target.redrive_all().await.unwrap();
    target.delete().await.unwrap();

    store.settle(&[&source, &target]).await;
    assert_eq!(source.counts().await, [1, 0, 0, 0]);
    source.purge().await.unwrap();
    assert_eq!(store.stored_bytes().await, 0);
}

#[tokio::test]
async fn a_batch_does_not_go_back_to_dead_letters_that_were_purged_or_to_a_new_queue() {
    for is_made_again in [false, true] {
        let store = TestStore::start().await;
        let (source, target) = with_letters(&store, "orders", 2).await;
        loaded(&source, &target).await;
        target.delete().await.unwrap();
        if is_made_again {
            source.delete().await.unwrap();
            store.queue("orders", json!({})).await;
        } else {
            source.purge_dead_letters().await.unwrap();
        }
        store.settle(&[&source]).await;
        assert_eq!((source.counts().await, store.stored_bytes().await), ([0; 4], 0));
    }
}

#[tokio::test]
async fn each_of_many_redrives_at_once_answers_only_when_its_own_letter_is_back() {
    let store = TestStore::start().await;
    let (source, target) = with_letters(&store, "orders", 3 * BATCHES_PER_VISIT).await;
    store.settle(&[&source]).await;
    let letters = target.peek_all(MessageState::Ready, 100).await;
    let redrives = letters.iter().map(async |(id, _)| {
        target.redrive(&[*id]).await.unwrap();
        source.cancel(*id).await.unwrap();
    });
    assert_eq!(futures_util::future::join_all(redrives).await.len(), 3 * BATCHES_PER_VISIT);
}
