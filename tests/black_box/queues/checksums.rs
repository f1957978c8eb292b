//! A record that has changed in the store is never delivered, and costs its neighbours nothing.

use crate::support::*;

const SPOIL: &str = include_str!("spoil.lua");
const AMOUNTS: [&str; 3] = ["amount-050", "amount-100", "amount-150"];

/// Sent through a server that then stops, so that the only copy is the store's.
async fn send_amounts(stack: &Stack, queue: &Queue, group: Option<&str>) {
    let sender = stack.second_server().await;
    queue
        .via(&sender)
        .send_all(AMOUNTS.map(|body| json!({"messageBody": body, "groupId": group})))
        .await;
}

fn spoil(stack: &Stack, keys: &str) {
    let key = &stack.redis.keys(keys)[0];
    assert_eq!(stack.redis.call(&["EVAL", SPOIL, "1", key, "amount%-100", "amount-000"]), "1");
}

async fn assert_is_set_aside(stack: &Stack, queue: &Queue) {
    let [letter] = &queue.peek("dead").await[..] else { panic!("not one dead letter") };
    assert_eq!((&letter["damaged"], &letter["messageBody"]), (&json!(true), &json!("")));
    let totals = &queue.describe().await["totals"];
    assert_eq!((&totals["damaged"], &totals["deadLettered"]), (&json!(1), &json!(0)));
    let log = stack.server.output();
    assert_mentions(&log, &["a message is damaged", &text(&letter["messageId"])]);
    assert!(!log.contains("amount-"));
}

#[tokio::test]
async fn a_damaged_message_is_set_aside_logged_and_counted_and_the_rest_flow() {
    for (name, group) in [("orders", None), ("orders.fifo", Some("a"))] {
        let stack = Stack::start().await;
        let target = stack.queue(&name.replace("orders", "failures"), json!({})).await;
        let attributes = json!({"deadLetterTargetArn": name.replace("orders", "failures")});
        let queue = stack.queue(name, attributes).await;
        send_amounts(&stack, &queue, group).await;
        spoil(&stack, "*:chunks");

        let mut delivered = Vec::new();
        for _ in 0..2 {
            delivered.push(queue.receive_one().await);
            queue.delete(&delivered).await;
        }
        assert_eq!(bodies(&delivered), ["amount-050", "amount-150"]);
        assert!(delivered.iter().all(|message| message["receiveCount"] == 1));
        assert_is_set_aside(&stack, &queue).await;
        let series =
            format!(r#"usher_queue_damaged_total{{queue="{name}",tenant="{}"}}"#, stack.tenant.id);
        assert_eq!(stack.server.metric(&series).await, 1.0);
        assert_eq!(target.counts().await, [0; 4]);
    }
}

#[tokio::test]
async fn a_letter_that_is_damaged_before_its_move_is_not_made_whole_by_it() {
    let stack = Stack::start().await;
    let target = stack.queue("failures", json!({})).await;
    let attributes = json!({"maxReceiveCount": 1, "deadLetterTargetArn": "failures"});
    let source = stack.queue("orders", attributes).await;
    target.destroy().await;
    {
        let other = stack.second_server().await;
        source.via(&other).send_all(AMOUNTS.map(|body| json!({"messageBody": body}))).await;
        source.via(&other).let_time_out(3).await;
    }
    assert_eq!(source.counts().await, [0, 0, 0, 3]);
    spoil(&stack, "*:kept_chunks");

    stack.queue("failures", json!({})).await;
    eventually!(target.counts().await[0] == 3);
    assert_eq!(bodies(&target.drain().await), ["amount-050", "amount-150"]);
    assert_is_set_aside(&stack, &target).await;
}

#[tokio::test]
async fn a_bit_that_flips_in_the_embedded_stores_log_is_caught() {
    let mut server = Launch::embedded().start().await;
    let tenant = server.tenant("team").await;
    let queue = tenant.queue("orders", json!({})).await;
    queue.send_all(AMOUNTS.map(|body| json!({"messageBody": body}))).await;
    server.stop().await;
    let log = server.home().join(".usher/store/appendonlydir/appendonly.aof.1.incr.aof");
    let mut bytes = std::fs::read(&log).unwrap();
    let at = bytes.windows(10).position(|window| window == b"amount-100").unwrap();
    bytes[at + 7] ^= 1;
    std::fs::write(log, bytes).unwrap();

    server.start_again().await;
    assert_eq!(bodies(&queue.receive_up_to(3).await), ["amount-050", "amount-150"]);
    assert_eq!(queue.counts().await, [0, 0, 2, 1]);

    server.launch.set_env("USHER_API_KEY", &text(&tenant.created["apiKey"]));
    assert_mentions(
        &server.launch.run(&["queue", "peek", "orders", "--state", "dead"]).unwrap(),
        &["DAMAGED"],
    );
    let export = server.launch.run(&["queue", "export", "orders", "--dead"]).unwrap_err();
    assert!(export.contains("damaged messages") && !export.contains("messageBody"), "{export}");
}
