use std::{
    future::pending,
    sync::{Arc, Mutex},
};

use futures_util::{FutureExt, future::BoxFuture};
use tokio_util::sync::CancellationToken;
use usher_client::{Failure, Message};

use super::*;

/// What handlers have been given, in order.
#[derive(Clone, Default)]
struct Seen(Arc<Mutex<Vec<Message>>>);

impl Seen {
    fn add(&self, message: &Message) {
        self.0.lock().unwrap().push(message.clone());
    }

    /// A handler that succeeds, once it may finish.
    fn holding_until(
        &self,
        finish: &CancellationToken,
    ) -> impl Fn(Message) -> BoxFuture<'static, Result<(), Failure>> {
        |message| {
            self.add(&message);
            finish.clone().cancelled_owned().map(Ok).boxed()
        }
    }

    fn bodies(&self) -> Vec<String> {
        self.0.lock().unwrap().iter().map(|message| message.body.clone()).collect()
    }
}

async fn until_counts(queue: &Queue, counts: [u64; 4]) {
    eventually!(queue.counts().await == counts);
}

#[tokio::test]
async fn deletes_go_with_the_next_receive_and_errors_and_panics_are_reported() {
    let stack = Stack::start().await;
    let queue = stack.queue("orders", json!({"maxReceiveCount": 2})).await;
    queue.send_all(["again", "never", "panic"].map(|body| json!({"messageBody": body}))).await;
    queue.fill(50).await;
    let seen = Seen::default();
    let handler = |message: Message| {
        seen.add(&message);
        async move {
            match &*message.body {
                "never" => Err(Failure::permanent("주".repeat(2000))),
                "panic" => panic!("on purpose"),
                number => Ok(number.parse::<u8>().map(drop)?),
            }
        }
    };
    let worker = stack.client_queue("orders").worker();
    worker.run(handler, until_counts(&queue, [0, 0, 0, 3])).await.unwrap();

    assert_eq!(seen.bodies().len(), 50 + 2 + 1 + 2);
    assert_eq!(stack.requests_to("delete").await, 0);
    let expected = [
        ("again", "invalid digit found in string"),
        ("never", &"주".repeat(1365)),
        ("panic", "the handler panicked: on purpose"),
    ];
    assert_eq!(
        reasons(&queue.peek("dead").await),
        expected.map(|(body, why)| (body.into(), why.into()))
    );
}

#[tokio::test]
async fn a_job_outlasts_its_timeout_three_times_and_nobody_else_gets_it_or_the_next() {
    let stack = Stack::start().await;
    let queue = stack.queue("orders", json!({"visibilityTimeoutSeconds": 2})).await;
    queue.fill(2).await;
    let (seen, finish) = (Seen::default(), CancellationToken::new());
    let handler = seen.holding_until(&finish);
    let rival = async {
        eventually!(seen.bodies() == ["0"]);
        assert!(queue.receive(json!({"waitSeconds": 7})).await.is_empty());
        finish.cancel();
        until_counts(&queue, [0; 4]).await;
    };
    stack.client_queue("orders").worker().prefetch(1).run(handler, rival).await.unwrap();
    assert_eq!(seen.bodies(), ["0", "1"]);
}

#[tokio::test]
async fn a_stop_finishes_what_has_begun_and_gives_back_the_rest_unharmed() {
    let stack = Stack::start().await;
    let queue = stack.queue("orders", json!({"maxReceiveCount": 1})).await;
    queue.fill(10).await;
    let (seen, finish) = (Seen::default(), CancellationToken::new());
    let handler = seen.holding_until(&finish);
    let stop = CancellationToken::new();
    let operator = async {
        eventually!(seen.bodies().len() == 2);
        assert_eq!(queue.counts().await, [5, 0, 5, 0]);
        stop.cancel();
        until_counts(&queue, [8, 0, 2, 0]).await;
        finish.cancel();
    };
    let worker = stack.client_queue("orders").worker().concurrency(2).prefetch(3);
    tokio::join!(worker.run(handler, stop.cancelled()), operator).0.unwrap();
    assert_eq!((seen.bodies().len(), queue.counts().await), (2, [8, 0, 0, 0]));
    assert!(queue.drain().await.iter().all(|message| message["receiveCount"] == 1));
}

#[tokio::test]
async fn a_fifo_group_keeps_its_order_through_concurrency_and_failures() {
    let stack = Stack::start().await;
    let queue = stack.queue("orders.fifo", json!({})).await;
    let message = |n: usize| json!({"messageBody": n.to_string(), "groupId": (n % 3).to_string()});
    queue.send_all((0..60).map(message)).await;
    let done = Seen::default();
    let handler = |message: Message| {
        let done = done.clone();
        async move {
            let number: u64 = message.body.parse()?;
            sleep_ms(number * 7 % 5).await;
            if number.is_multiple_of(7) && message.last_error.is_none() {
                return Err("not yet".into());
            }
            done.add(&message);
            Ok(())
        }
    };
    let worker = stack.client_queue("orders.fifo").worker().concurrency(8).prefetch(30);
    worker.run(handler, until_counts(&queue, [0; 4])).await.unwrap();
    let done = Vec::from_iter(done.bodies().iter().map(|body| body.parse::<usize>().unwrap()));
    for group in 0..3 {
        assert!(
            done.iter().copied().filter(|n| n % 3 == group).eq((group..60).step_by(3)),
            "{done:?}"
        );
    }
}

#[tokio::test]
async fn it_outwaits_a_server_that_is_away_but_not_a_queue_that_is_gone() {
    let mut stack = Stack::start().await;
    let queue = stack.queue("orders", json!({"visibilityTimeoutSeconds": 600})).await;
    queue.send("begun before").await;
    let (seen, finish) = (Seen::default(), CancellationToken::new());
    let handler = seen.holding_until(&finish);
    let worker = stack.client_queue("orders").worker().concurrency(2);
    let operator = async {
        eventually!(seen.bodies().len() == 1);
        stack.server.kill();
        finish.cancel();
        stack.server.start_again().await;
        queue.send("sent after").await;
        until_counts(&queue, [0; 4]).await;
        queue.destroy().await;
    };
    let (outcome, ()) = tokio::join!(worker.run(handler, pending::<()>()), operator);
    assert!(outcome.unwrap_err().is("queue_not_found"));
    assert_eq!(seen.bodies(), ["begun before", "sent after"]);
}

#[tokio::test]
async fn every_handler_gets_a_group_of_its_own_even_if_the_queue_has_no_timeout() {
    let stack = Stack::start().await;
    let attributes = json!({"visibilityTimeoutSeconds": 0, "maxReceiveCount": 1});
    let queue = stack.queue("orders.fifo", attributes).await;
    let message = |n: usize| json!({"messageBody": n.to_string(), "groupId": (n / 10).to_string()});
    queue.send_all((0..40).map(message)).await;
    let (seen, finish) = (Seen::default(), CancellationToken::new());
    let operator = async {
        eventually!(seen.bodies() == ["0", "10", "20", "30"]);
        assert_eq!(queue.counts().await, [34, 0, 6, 0]);
        finish.cancel();
        until_counts(&queue, [0; 4]).await;
    };
    let worker = stack.client_queue("orders.fifo").worker().concurrency(4).prefetch(2);
    worker.run(seen.holding_until(&finish), operator).await.unwrap();
    assert_eq!(seen.bodies().len(), 40);
}
