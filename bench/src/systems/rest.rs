//! Usher's REST API. Messages are deleted within the next receive.

use std::{fmt::Write, time::Duration};

use anyhow::{Result, bail};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};
use tokio::time::sleep;
use usher_domain::limits::BATCH_ITEMS;

use crate::{
    http::{Connection, Target},
    ledger::Ledger,
    life_cycle::Client,
};

const DELETE_RETRIES: usize = 10;
const RETRY_DELAY: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Queue {
    pub tenant: Target,
    pub path: String,
    pub groups: Option<Groups>,
    pub wait_seconds: u32,
    pub delay_seconds: u32,
    /// Whether each message gets a deduplication id of its own.
    pub deduplicates: bool,
    /// Whether each receive is followed by a change of its messages' timeouts.
    pub extends_leases: bool,
}

/// Messages go to `count` groups in turn, `run` of them to each.
#[derive(Clone, Copy)]
pub struct Groups {
    pub count: usize,
    pub run: usize,
}

pub struct Rest<'a> {
    queue: &'a Queue,
    connection: Connection,
    request: String,
    /// Of the last receive, as the items of a JSON list.
    receipts: String,
}

/// The reply to any call on messages.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Reply<'a> {
    #[serde(borrow)]
    messages: Vec<Delivery<'a>>,
    #[serde(alias = "deleted")]
    results: Vec<Outcome>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Delivery<'a> {
    message_body: &'a str,
    receipt_handle: &'a str,
}

#[derive(Deserialize)]
struct Outcome {
    error: Option<Value>,
}

impl Queue {
    pub async fn create(tenant: &Target, name: &str) -> Result<Self> {
        Self::create_as("queue", tenant, name).await
    }

    /// A topic, with new queues of these names subscribed. It is sent to as a queue is.
    pub async fn create_topic(
        tenant: &Target,
        name: &str,
        queues: &[String],
    ) -> Result<(Self, Vec<Self>)> {
        let (topic, mut subscribed) = (Self::create_as("topic", tenant, name).await?, Vec::new());
        let mut connection = tenant.connect().await?;
        for queue in queues {
            subscribed.push(Self::create(tenant, queue).await?);
            let request = json!({"topic": name, "queueName": queue}).to_string();
            connection.post::<IgnoredAny>("/api/v1/subscriptions", &request).await?;
        }
        Ok((topic, subscribed))
    }

    async fn create_as(kind: &str, tenant: &Target, name: &str) -> Result<Self> {
        let (all, request) = (format!("/api/v1/{kind}s"), json!({format!("{kind}Name"): name}));
        tenant.connect().await?.post::<IgnoredAny>(&all, &request.to_string()).await?;
        let path = format!("{all}/{name}");
        Ok(Self {
            tenant: tenant.clone(),
            path,
            groups: None,
            wait_seconds: 1,
            delay_seconds: 0,
            deduplicates: false,
            extends_leases: false,
        })
    }

    pub async fn connect(&self) -> Result<Rest<'_>> {
        let connection = self.tenant.connect().await?;
        Ok(Rest { queue: self, connection, request: String::new(), receipts: String::new() })
    }

    pub async fn fill(&self, messages: usize, ledger: &Ledger) -> Result<()> {
        let mut client = self.connect().await?;
        for sent in (0..messages).step_by(BATCH_ITEMS) {
            client.send(BATCH_ITEMS.min(messages - sent), ledger).await?;
        }
        Ok(())
    }

    /// Patient, because the load may have used up the tenant's rate or filled the server's time.
    pub async fn delete(&self) -> Result<()> {
        let mut connection = self.tenant.connect().await?;
        for _ in 0..DELETE_RETRIES {
            match connection.request("DELETE", &self.path, "").await?.status {
                204 | 404 => return Ok(()),
                429 | 503 => sleep(RETRY_DELAY).await,
                _ => break,
            }
        }
        connection.call("DELETE", &self.path, "").await.map(drop)
    }
}

impl Rest<'_> {
    /// Sends `self.request`, and settles any messages that come. Fails if any item did.
    async fn post(&mut self, route: &str, ledger: &Ledger) -> Result<usize> {
        let path = [&self.queue.path, route].concat();
        let Reply { messages, results } = self.connection.post(&path, &self.request).await?;
        self.request.clear();
        if let Some(error) = results.iter().find_map(|outcome| outcome.error.as_ref()) {
            bail!("{path}: {error}");
        }
        for message in &messages {
            ledger.settle(message.message_body.as_bytes())?;
            let comma = if self.receipts.is_empty() { "" } else { "," };
            self.receipts.extend([comma, "\"", message.receipt_handle, "\""]);
        }
        Ok(messages.len())
    }

    /// For the one message of the last receive: deletes it, and sends a new one to the same queue.
    pub async fn complete(&mut self, ledger: &Ledger) -> Result<()> {
        let (receipt, body) = (std::mem::take(&mut self.receipts), ledger.issue());
        let queue = self.queue.path.rsplit('/').next().unwrap_or_default();
        let result = format!(r#"{{"queueName":"{queue}","messageBody":"{body}"}}"#);
        write!(self.request, r#"{{"receiptHandle":{receipt},"send":[{result}]}}"#)?;
        self.post("/messages/complete", ledger).await.map(drop)
    }

    fn write_message(&mut self, ledger: &Ledger) -> std::fmt::Result {
        let body = ledger.issue();
        write!(self.request, r#"{{"messageBody":"{body}""#)?;
        if let Some(Groups { count, run }) = self.queue.groups {
            write!(self.request, r#","groupId":"group-{}""#, body.serial / run % count)?;
        }
        if self.queue.delay_seconds > 0 {
            write!(self.request, r#","delaySeconds":{}"#, self.queue.delay_seconds)?;
        }
        if self.queue.deduplicates {
            write!(self.request, r#","deduplicationId":"order-{}""#, body.serial)?;
        }
        self.request.write_char('}')
    }
}

impl Client for Rest<'_> {
    async fn send(&mut self, count: usize, ledger: &Ledger) -> Result<()> {
        if count == 1 {
            self.write_message(ledger)?;
            return self.post("/messages", ledger).await.map(drop);
        }
        for number in 0..count {
            self.request.push_str(if number == 0 { r#"{"messages":["# } else { "," });
            self.write_message(ledger)?;
        }
        self.request.push_str("]}");
        self.post("/messages/batch", ledger).await.map(drop)
    }

    async fn consume(&mut self, most: usize, ledger: &Ledger) -> Result<usize> {
        let (wait, receipts) = (self.queue.wait_seconds, &self.receipts);
        write!(
            self.request,
            r#"{{"maxMessages":{most},"waitSeconds":{wait},"delete":[{receipts}]}}"#
        )?;
        self.receipts.clear();
        let count = self.post("/messages/receive", ledger).await?;
        if self.queue.extends_leases && count > 0 {
            let receipts = &self.receipts;
            write!(
                self.request,
                r#"{{"receiptHandles":[{receipts}],"visibilityTimeoutSeconds":60}}"#
            )?;
            self.post("/messages/visibility", ledger).await?;
        }
        Ok(count)
    }

    async fn close(mut self, ledger: &Ledger) -> Result<()> {
        if self.receipts.is_empty() {
            return Ok(());
        }
        write!(self.request, r#"{{"receiptHandles":[{}]}}"#, self.receipts)?;
        self.post("/messages/delete", ledger).await.map(drop)
    }
}
