//! Workloads on queues, through the REST API.

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};

use crate::{
    http::{Connection, Target},
    measure::Plan,
    server::Server,
};

const BODY_BYTES: usize = 256;

#[derive(Deserialize)]
struct Received<'a> {
    #[serde(borrow)]
    messages: Vec<Delivery<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Delivery<'a> {
    message_body: &'a str,
    receipt_handle: &'a str,
}

/// The requests of one life cycle, made once.
struct Queue {
    path: String,
    body: String,
    batch: usize,
    send: (String, String),
    receive: (String, String),
    delete_path: String,
}

impl Queue {
    async fn create(tenant: &Target, name: &str, batch: usize) -> Result<Self> {
        let request = json!({"queueName": name}).to_string();
        tenant.connect().await?.post::<IgnoredAny>("/api/v1/queues", &request).await?;
        let (path, body) = (format!("/api/v1/queues/{name}"), "x".repeat(BODY_BYTES));
        let message = json!({"messageBody": body});
        let send = match batch {
            1 => (format!("{path}/messages"), message.to_string()),
            _ => (
                format!("{path}/messages/batch"),
                json!({"messages": vec![message; batch]}).to_string(),
            ),
        };
        let receive =
            (format!("{path}/messages/receive"), json!({"maxMessages": batch}).to_string());
        Ok(Self {
            delete_path: format!("{path}/messages/delete"),
            path,
            body,
            batch,
            send,
            receive,
        })
    }

    async fn send(&self, connection: &mut Connection) -> Result<()> {
        connection.post::<IgnoredAny>(&self.send.0, &self.send.1).await.map(drop)
    }

    async fn life_cycle(&self, connection: &mut Connection) -> Result<usize> {
        self.send(connection).await?;
        let Received { messages } = connection.post(&self.receive.0, &self.receive.1).await?;
        ensure!(messages.len() == self.batch, "a receive missed messages that were ready");
        ensure!(messages.iter().all(|message| message.message_body == self.body), "a body changed");
        let handles: Vec<_> = messages.iter().map(|message| message.receipt_handle).collect();
        let request = format!(r#"{{"receiptHandles":["{}"]}}"#, handles.join(r#"",""#));
        connection.post::<IgnoredAny>(&self.delete_path, &request).await?;
        Ok(self.batch)
    }

    async fn check_empty(&self, tenant: &Target) -> Result<()> {
        let mut connection = tenant.connect().await?;
        let queue: Value =
            serde_json::from_slice(connection.request("GET", &self.path, "").await?.body)?;
        let stats = &queue["stats"];
        ensure!(stats["ready"] == 0 && stats["inFlight"] == 0, "messages were left: {stats}");
        Ok(())
    }
}

pub async fn life_cycles(server: &Server, plan: &Plan) -> Result<()> {
    let tenant = server.tenant("bench").await?.target;
    for batch in [1, 10, 100] {
        let queue = Queue::create(&tenant, &format!("batch-{batch}"), batch).await?;
        let rates =
            plan.measure(&tenant, async |connection| queue.life_cycle(connection).await).await?;
        queue.check_empty(&tenant).await?;
        println!("life cycles, batch {batch:>3}: {rates}");
    }
    Ok(())
}

pub async fn purge(server: &Server, messages: usize) -> Result<()> {
    let (owner, neighbour) =
        (server.tenant("owner").await?.target, server.tenant("neighbour").await?.target);
    let quiet = Queue::create(&neighbour, "quiet", 1).await?;
    for (action, method, route) in [("purge", "POST", "/purge"), ("delete", "DELETE", "")] {
        let backlog = Queue::create(&owner, action, 100).await?;
        let mut connection = owner.connect().await?;
        for _ in 0..messages / backlog.batch {
            backlog.send(&mut connection).await?;
        }

        let done = Cell::new(false);
        let watch = async {
            let (mut connection, mut slowest) = (neighbour.connect().await?, Duration::ZERO);
            while !done.get() {
                let started = Instant::now();
                quiet.send(&mut connection).await?;
                slowest = slowest.max(started.elapsed());
            }
            anyhow::Ok(slowest)
        };
        let act = async {
            let started = Instant::now();
            let status = connection.request(method, &(backlog.path + route), "").await?.status;
            ensure!(status < 300, "{action} failed with {status}");
            let took = started.elapsed();
            // The store frees the memory in the background.
            tokio::time::sleep(Duration::from_secs(2)).await;
            done.set(true);
            Ok(took)
        };
        let (slowest, took) = tokio::try_join!(watch, act)?;
        println!(
            "{action} of {messages}: {took:.1?}; the other tenant's slowest send: {slowest:.1?}"
        );
    }
    Ok(())
}
