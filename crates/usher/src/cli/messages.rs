//! `usher send`, `usher publish`, `usher receive`, `usher fail`, `usher complete` and `usher redrive`.

use std::{
    io::{self, IsTerminal, Write},
    process::ExitCode,
};

use anyhow::{Context, Result, anyhow};
use clap::Args;
use serde_json::{Value, json};
use usher_domain::{queues::QueueName, topics::TopicName};

use super::{Common, NO_MESSAGE, items, output::printable, parse_assignment};

#[derive(Args)]
struct Message {
    /// [default: all of standard input]
    body: Option<String>,
    #[arg(long, value_name = "ID")]
    group: Option<String>,
    #[arg(long, value_name = "ID")]
    deduplication_id: Option<String>,
    /// A String attribute; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_assignment)]
    attribute: Vec<(String, String)>,
}

impl Message {
    fn read(self) -> Result<Value> {
        let body = self
            .body
            .map_or_else(|| io::read_to_string(io::stdin()), Ok)
            .context("the body must be UTF-8 text")?;
        let attributes = Value::from_iter(self.attribute);
        Ok(json!({
            "messageBody": body, "attributes": attributes,
            "groupId": self.group, "deduplicationId": self.deduplication_id,
        }))
    }
}

#[derive(Args)]
pub struct SendMessage {
    queue: QueueName,
    #[command(flatten)]
    message: Message,
    #[arg(long, value_name = "SECONDS")]
    delay: Option<u32>,
    #[command(flatten)]
    common: Common,
}

impl SendMessage {
    pub async fn run(self) -> Result<()> {
        let (client, mut message) = (self.common.connection.as_tenant()?, self.message.read()?);
        message["delaySeconds"] = self.delay.into();
        let url = client.url("api/v1/queues/{}/messages", &[self.queue.as_str()]);
        self.common.output.record(&client.post(url, &message).await?)
    }
}

#[derive(Args)]
pub struct Publish {
    topic: TopicName,
    #[command(flatten)]
    message: Message,
    #[command(flatten)]
    common: Common,
}

impl Publish {
    pub async fn run(self) -> Result<()> {
        let (client, message) = (self.common.connection.as_tenant()?, self.message.read()?);
        let url = client.url("api/v1/topics/{}/messages", &[self.topic.as_str()]);
        self.common.output.record(&client.post(url, &message).await?)
    }
}

#[derive(Args)]
#[command(group = clap::ArgGroup::new("targets").required(true).multiple(true))]
pub struct Complete {
    queue: QueueName,
    /// As `usher receive --json` shows it
    receipt_handle: String,
    #[command(flatten)]
    message: Message,
    /// A queue that gets the result; may be repeated
    #[arg(long, value_name = "QUEUE", group = "targets")]
    to_queue: Vec<QueueName>,
    /// A topic that gets the result; may be repeated
    #[arg(long, value_name = "TOPIC", group = "targets")]
    to_topic: Vec<TopicName>,
    #[command(flatten)]
    common: Common,
}

impl Complete {
    pub async fn run(self) -> Result<()> {
        let (client, message) = (self.common.connection.as_tenant()?, self.message.read()?);
        let queues = self.to_queue.iter().map(|name| ("queueName", name.as_str()));
        let targets = queues.chain(self.to_topic.iter().map(|name| ("topicName", name.as_str())));
        let send = Value::from_iter(targets.map(|(field, name)| {
            let mut message = message.clone();
            message[field] = name.into();
            message
        }));
        let url = client.url("api/v1/queues/{}/messages/complete", &[self.queue.as_str()]);
        let reply =
            client.post(url, &json!({"receiptHandle": self.receipt_handle, "send": send})).await?;
        self.common.output.list(&items(reply, "results"), &[("ID", "/messageId")])
    }
}

/// Prints each body on a line of its own. The exit status is 3 if there was no message.
#[derive(Args)]
pub struct Receive {
    queue: QueueName,
    #[arg(long, value_name = "COUNT", default_value_t = 1)]
    max: u32,
    #[arg(long, value_name = "SECONDS", default_value_t = 0)]
    wait: u32,
    /// Delete the messages once they are printed. Otherwise they come back after their timeout
    #[arg(long)]
    delete: bool,
    #[command(flatten)]
    common: Common,
}

impl Receive {
    pub async fn run(self) -> Result<ExitCode> {
        let (client, output) = (self.common.connection.as_tenant()?, self.common.output);
        let url = client.url("api/v1/queues/{}/messages/receive", &[self.queue.as_str()]);
        let request = json!({"maxMessages": self.max, "waitSeconds": self.wait});
        let messages = items(client.post(url, &request).await?, "messages");
        if output.json {
            output.list(&messages, &[])?;
        }
        for body in messages
            .iter()
            .filter(|_| !output.json)
            .filter_map(|message| message["messageBody"].as_str())
        {
            writeln!(
                io::stdout(),
                "{}",
                if io::stdout().is_terminal() { printable(body) } else { body.to_owned() }
            )?;
        }
        if messages.is_empty() {
            return Ok(NO_MESSAGE.into());
        }
        if self.delete {
            let handles = messages.iter().filter_map(|message| message["receiptHandle"].as_str());
            let handles = Vec::from_iter(handles.map(str::to_owned));
            for outcome in client.queue(self.queue.as_str())?.delete(&handles).await? {
                outcome.map_err(|error| anyhow!("a message was not deleted: {error}"))?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

#[derive(Args)]
pub struct Fail {
    queue: QueueName,
    /// As `usher receive --json` shows it
    receipt_handle: String,
    reason: Option<String>,
    /// Make it a dead letter at once
    #[arg(long)]
    no_retry: bool,
    #[command(flatten)]
    common: Common,
}

impl Fail {
    pub async fn run(self) -> Result<()> {
        let queue = self.common.connection.as_tenant()?.queue(self.queue.as_str())?;
        let reason = self.reason.unwrap_or_default();
        let outcomes = queue.fail(&[self.receipt_handle], &reason, !self.no_retry).await?;
        Ok(outcomes.into_iter().collect::<Result<(), _>>()?)
    }
}

#[derive(Args)]
pub struct Redrive {
    queue: QueueName,
    /// [default: all]
    message_ids: Option<Vec<String>>,
    #[command(flatten)]
    common: Common,
}

impl Redrive {
    pub async fn run(self) -> Result<()> {
        let client = self.common.connection.as_tenant()?;
        let url = client.url("api/v1/queues/{}/redrive", &[self.queue.as_str()]);
        self.common
            .output
            .record(&client.post(url, &json!({"messageIds": self.message_ids})).await?)
    }
}
