//! Rules that depend on the time, on a clock that the test moves.

use std::time::Duration;

use serde_json::json;
use usher_domain::{Error, queues::NewMessage};

use crate::{
    keys::HINTS_CHANNEL,
    redis::subscription::{Heard, Subscription},
    testing::{TestStore, message},
};

#[tokio::test]
async fn a_pace_gives_all_that_it_allows_and_saves_up_one_second_at_most() {
    let store = TestStore::start().await;
    for (name, rate, expected) in [
        ("fast", 7.0, [7, 7, 7, 7, 7, 7]),
        ("odd", 2.5, [2, 2, 2, 2, 2, 2]),
        ("slow", 0.25, [1, 0, 0, 0, 1, 1]),
    ] {
        let queue = store.queue(name, json!({"maxDeliveriesPerSecond": rate})).await;
        queue.send_all(&vec![message("x"); 100]).await;
        for (seconds, expected) in [0, 1, 1, 1, 1, 60].into_iter().zip(expected) {
            store.pass_seconds(seconds).await;
            assert_eq!(queue.take(100, 600).await.len(), expected, "{name}");
        }
    }
}

#[tokio::test]
async fn a_deduplication_id_counts_for_the_queues_window() {
    let store = TestStore::start().await;
    let sent = [NewMessage { deduplication_id: "order-1".parse().ok(), ..message("x") }];
    for (window, given) in [(2, Some(2)), (300, None), (604_800, Some(604_800))] {
        let attributes = json!({"deduplicationWindowSeconds": given});
        let queue = store.queue(&window.to_string(), attributes).await;
        let first = queue.send_all(&sent).await;
        store.pass_seconds(window - 1).await;
        queue.reap().await;
        assert_eq!(queue.send_all(&sent).await, first);
        store.pass_seconds(1).await;
        assert_ne!(queue.send_all(&sent).await, first);
    }
}

#[tokio::test]
async fn polls_are_told_of_their_turn_and_of_a_resume_and_of_nothing_while_paused() {
    let store = TestStore::start().await;
    let queue =
        store.queue("orders", json!({"maxDeliveriesPerSecond": 0.25, "paused": true})).await;
    let mut hints = Subscription::open(store.tenant.store.redis(), HINTS_CHANNEL).await.unwrap();
    queue.send_all(&vec![message("x"); 5]).await;
    let resume = queue.configure(|settings| {
        settings.attributes.paused = false;
        Ok::<_, Error>(())
    });
    resume.await.unwrap();
    queue.take(5, 600).await;
    store.pass_seconds(1).await;
    queue.take(5, 600).await;

    let mut heard = Vec::new();
    while heard.len() < 3 {
        let hint = tokio::time::timeout(Duration::from_secs(30), hints.next()).await.unwrap();
        let Some(Heard::Text(hint)) = hint else { panic!("a hint was lost") };
        heard.extend((!hint.starts_with("due")).then_some(hint));
    }
    assert_eq!(
        heard,
        ["wake 1", "later 4000", "later 3000"].map(|hint| format!("{hint} {}", queue.address()))
    );
}
