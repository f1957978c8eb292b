//! Following a message: its trace, and its id in the log.

use crate::support::*;

const TRACE: &str = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";
const OWN_TRACE: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-00";

#[tokio::test]
async fn a_traceparent_stays_with_its_message_by_every_way_in() {
    let stack = Stack::start().await;
    let plain = stack.queue("orders", json!({})).await;
    let traced = Queue::named(&plain.client.with("traceparent", TRACE), "orders");
    let next_trace = async || plain.receive_one().await["traceparent"].clone();

    traced.send("x").await;
    let first = plain.receive_one().await;
    assert_eq!(first["traceparent"], TRACE);
    let send = json!([{"queueName": "orders", "messageBody": "x"}]);
    let request = json!({"receiptHandle": first["receiptHandle"], "send": send});
    traced.post("/messages/complete", request).await.expect(200);
    assert_eq!(next_trace().await, TRACE);

    traced
        .send_all([
            json!({"messageBody": "x"}),
            json!({"messageBody": "x", "traceparent": OWN_TRACE}),
        ])
        .await;
    assert_eq!([next_trace().await, next_trace().await], [TRACE, OWN_TRACE]);

    let client = &traced.client;
    client.post("/api/v1/topics", json!({"topicName": "news"})).await.expect(201);
    client
        .post("/api/v1/subscriptions", json!({"topic": "news", "queueName": "orders"}))
        .await
        .expect(201);
    client.post("/api/v1/topics/news/messages", json!({"messageBody": "x"})).await.expect(201);
    assert_eq!(next_trace().await, TRACE);

    Queue::named(&plain.client.with("traceparent", "00-nonsense"), "orders").send("x").await;
    assert_eq!(next_trace().await, Value::Null);
}

#[tokio::test]
async fn only_the_debug_log_names_messages() {
    let stack = Stack::start().await;
    let verbose = Launch::on(&stack.redis).env("USHER_LOG_LEVEL", "debug").start().await;
    let queue = stack.queue("orders", json!({})).await;
    for (server, expected) in [(&stack.server, 0), (&verbose, 5)] {
        let queue = queue.via(server);
        let id = queue.send("private body").await;
        queue
            .settle("fail", &[queue.receive_one().await], json!({"reason": "private reason"}))
            .await;
        queue.delete(&[queue.receive_one().await]).await;
        let log = server.output();
        let lines = Vec::from_iter(log.lines().filter(|line| line.contains(&id)));
        assert_eq!(lines.len(), expected, "{log}");
        for (line, event) in
            lines.iter().zip(["sent", "delivered", "failed", "delivered", "deleted"])
        {
            assert_mentions(line, &[event, "queue=orders"]);
        }
        assert!(!log.contains("private"));
    }
}
