//! `kill -9` under load loses nothing that was acknowledged.

use std::{cell::RefCell, collections::BTreeSet};

use futures_util::future::join_all;
use rustix::process::Signal;
use tokio_util::sync::CancellationToken;

use crate::support::*;

#[derive(Default)]
struct History {
    sent: BTreeSet<String>,
    /// Including those whose outcome is unknown.
    delete_attempted: BTreeSet<String>,
    deleted: BTreeSet<String>,
}

async fn produce(
    queue: &Queue,
    producer: usize,
    history: &RefCell<History>,
    done: &CancellationToken,
) {
    for n in (0..).take_while(|_| !done.is_cancelled()) {
        let body = format!("{producer}-{n}");
        match queue.try_post("/messages", json!({"messageBody": body})).await {
            Some(_) => _ = history.borrow_mut().sent.insert(body),
            None => sleep_ms(10).await,
        }
    }
}

async fn consume(queue: &Queue, history: &RefCell<History>, done: &CancellationToken) {
    while !done.is_cancelled() {
        let Some(reply) = queue.try_post("/messages/receive", json!({})).await else {
            sleep_ms(10).await;
            continue;
        };
        let messages = reply["messages"].as_array().unwrap();
        history.borrow_mut().delete_attempted.extend(bodies(messages));
        let reply =
            queue.try_post("/messages/delete", json!({"receiptHandles": receipts(messages)}));
        if reply.await.is_some_and(|reply| reply["results"] == json!([{}])) {
            history.borrow_mut().deleted.extend(bodies(messages));
        }
    }
}

async fn survives(kill_server: bool, kill_store: bool) {
    let mut server = Launch::embedded().start().await;
    let attributes = json!({"visibilityTimeoutSeconds": 1, "maxReceiveCount": null});
    let queue = server.tenant("team").await.queue("orders", attributes).await;
    let (history, done) = (RefCell::<History>::default(), CancellationToken::new());
    let more_traffic = async || {
        let before = history.borrow().sent.len();
        eventually!(history.borrow().sent.len() > before + 300);
    };

    tokio::join!(
        join_all((0..12).map(|producer| produce(&queue, producer, &history, &done))),
        join_all((0..4).map(|_| consume(&queue, &history, &done))),
        async {
            for _ in 0..3 {
                more_traffic().await;
                if kill_store {
                    signal(server.store_pid().unwrap(), Signal::KILL);
                }
                if kill_server {
                    server.kill();
                    server.start_again().await;
                }
            }
            more_traffic().await;
            done.cancel();
        }
    );

    queue.configure(json!({"visibilityTimeoutSeconds": 600})).await.expect(200);
    let mut left = Vec::new();
    eventually!({
        left.extend(bodies(&queue.drain().await));
        queue.counts().await == [0; 4]
    });
    let History { sent, delete_attempted, deleted } = history.into_inner();
    let distinct: BTreeSet<_> = left.iter().cloned().collect();
    assert!(!deleted.is_empty() && !left.is_empty());
    assert_eq!(distinct.len(), left.len(), "a message was stored twice");
    assert_eq!(&(&sent - &delete_attempted) - &distinct, BTreeSet::new(), "lost");
    assert_eq!(&deleted & &distinct, BTreeSet::new(), "back after a delete");
}

#[tokio::test]
async fn of_the_server() {
    survives(true, false).await;
}

#[tokio::test]
async fn of_the_store() {
    survives(false, true).await;
}

#[tokio::test]
async fn of_both() {
    survives(true, true).await;
}
