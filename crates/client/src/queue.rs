//! The calls on one queue's messages. Each makes one attempt.

use std::time::Duration;

use reqwest::Method;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use usher_domain::{limits::REASON_BYTES, queues::QueueName};

use crate::{BatchSender, Client, Message, Producer, Result, Worker, error::Problem};

/// Beyond any wait that the call asks for. It allows for the largest batch on a slow link.
const TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug, Clone)]
pub struct Queue {
    client: Client,
    name: QueueName,
}

#[derive(Debug, Clone, Default)]
pub struct Receive {
    /// Up to 100. With 0, it is 1.
    pub max_messages: usize,
    /// For the first message, up to a minute.
    pub wait: Duration,
    /// The queue's by default.
    pub visibility_timeout: Option<Duration>,
    /// Up to 100 receipt handles, to delete before any wait.
    pub delete: Vec<String>,
}

#[derive(Debug)]
#[non_exhaustive]
pub struct Received {
    pub messages: Vec<Message>,
    /// An outcome for each receipt in `delete`.
    pub deleted: Vec<Result<()>>,
}

#[derive(Deserialize)]
struct Outcome {
    error: Option<Problem>,
}

fn outcomes(all: Vec<Outcome>) -> Vec<Result<()>> {
    all.into_iter().map(|one| one.error.map_or(Ok(()), |problem| Err(problem.into()))).collect()
}

pub(crate) fn whole_seconds(duration: Duration) -> u64 {
    duration.as_secs().saturating_add((duration.subsec_nanos() > 0).into())
}

impl Queue {
    pub(crate) fn new(client: Client, name: QueueName) -> Self {
        Self { client, name }
    }

    pub fn name(&self) -> &str {
        self.name.as_str()
    }

    pub fn is_fifo(&self) -> bool {
        self.name.is_fifo()
    }

    /// Starts a task, which ends with the producer's last clone.
    pub fn producer(&self) -> Producer {
        Producer::start(self.batch_sender())
    }

    pub fn batch_sender(&self) -> BatchSender {
        BatchSender::new(self.clone())
    }

    pub fn worker(&self) -> Worker {
        Worker::new(self.clone())
    }

    /// Its attributes and counts, as the REST API gives them.
    pub async fn describe(&self) -> Result<Value> {
        let url = self.client.url("api/v1/queues/{}", &[self.name()]);
        self.client.call_within(TIMEOUT, Method::GET, url, None::<&Value>).await
    }

    pub async fn receive(&self, receive: &Receive) -> Result<Received> {
        #[derive(Deserialize)]
        struct Reply {
            messages: Vec<Message>,
            deleted: Vec<Outcome>,
        }

        let request = json!({
            "maxMessages": receive.max_messages.max(1),
            "waitSeconds": whole_seconds(receive.wait),
            "visibilityTimeoutSeconds": receive.visibility_timeout.map(whole_seconds),
            "delete": receive.delete,
        });
        let reply: Reply = self.post("receive", &request, receive.wait).await?;
        Ok(Received { messages: reply.messages, deleted: outcomes(reply.deleted) })
    }

    /// This and the three that follow take up to 100 receipt handles, and give an outcome for each.
    pub async fn delete(&self, receipts: &[String]) -> Result<Vec<Result<()>>> {
        self.settle("delete", json!({"receiptHandles": receipts})).await
    }

    /// Hides the messages for `timeout` from now.
    pub async fn extend(&self, receipts: &[String], timeout: Duration) -> Result<Vec<Result<()>>> {
        let seconds = whole_seconds(timeout);
        self.settle(
            "visibility",
            json!({"receiptHandles": receipts, "visibilityTimeoutSeconds": seconds}),
        )
        .await
    }

    /// Gives back messages that were not begun. Their deliveries do not count.
    pub async fn release(&self, receipts: &[String]) -> Result<Vec<Result<()>>> {
        self.settle("release", json!({"receiptHandles": receipts})).await
    }

    /// Without `retry`, the messages are dead letters at once. The reason is cut to 4 KiB.
    pub async fn fail(
        &self,
        receipts: &[String],
        reason: &str,
        retry: bool,
    ) -> Result<Vec<Result<()>>> {
        let reason = (0..=REASON_BYTES).rev().find_map(|end| reason.get(..end));
        self.settle("fail", json!({"receiptHandles": receipts, "reason": reason, "retry": retry}))
            .await
    }

    async fn settle(&self, action: &str, request: Value) -> Result<Vec<Result<()>>> {
        #[derive(Deserialize)]
        struct Reply {
            results: Vec<Outcome>,
        }

        let Reply { results } = self.post(action, &request, Duration::ZERO).await?;
        Ok(outcomes(results))
    }

    pub(crate) async fn post<T: DeserializeOwned>(
        &self,
        action: &str,
        request: &impl Serialize,
        wait: Duration,
    ) -> Result<T> {
        let url = self.client.url("api/v1/queues/{}/messages/{}", &[self.name(), action]);
        self.client
            .call_within(wait.saturating_add(TIMEOUT), Method::POST, url, Some(request))
            .await
    }
}
