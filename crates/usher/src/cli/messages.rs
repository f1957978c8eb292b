//! `usher send`, `usher receive` and `usher redrive`.

use std::{
    io::{self, IsTerminal, Write},
    process::ExitCode,
};

use anyhow::{Context, Result, bail};
use clap::Args;
use serde_json::{Map, json};
use usher_domain::queues::QueueName;

use super::{Common, client::items, output::printable, parse_assignment};

const NOTHING_RECEIVED: u8 = 3;

#[derive(Args)]
pub struct SendMessage {
    queue: QueueName,
    /// [default: all of standard input]
    body: Option<String>,
    #[arg(long, value_name = "SECONDS")]
    delay: Option<u32>,
    #[arg(long, value_name = "ID")]
    group: Option<String>,
    #[arg(long, value_name = "ID")]
    deduplication_id: Option<String>,
    /// A String attribute; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_assignment)]
    attribute: Vec<(String, String)>,
    #[command(flatten)]
    common: Common,
}

impl SendMessage {
    pub async fn run(self) -> Result<()> {
        let client = self.common.connection.as_tenant()?;
        let body = self
            .body
            .map_or_else(|| io::read_to_string(io::stdin()), Ok)
            .context("the body must be UTF-8 text")?;
        let attributes: Map<_, _> = self
            .attribute
            .into_iter()
            .map(|(name, value)| (name, json!({"value": value})))
            .collect();
        let message = json!({
            "messageBody": body, "attributes": attributes, "delaySeconds": self.delay,
            "groupId": self.group, "deduplicationId": self.deduplication_id,
        });
        self.common.output.record(
            &client
                .post(client.url("api/v1/queues/{}/messages", &[self.queue.as_str()]), &message)
                .await?,
        )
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
        let url =
            |action| client.url("api/v1/queues/{}/messages/{}", &[self.queue.as_str(), action]);
        let request = json!({"maxMessages": self.max, "waitSeconds": self.wait});
        let messages = items(client.post(url("receive"), &request).await?, "messages");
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
            return Ok(NOTHING_RECEIVED.into());
        }
        if self.delete {
            let handles: Vec<_> =
                messages.iter().map(|message| &message["receiptHandle"]).collect();
            let results = items(
                client.post(url("delete"), &json!({"receiptHandles": handles})).await?,
                "results",
            );
            if let Some(detail) =
                results.iter().find_map(|result| result["error"]["detail"].as_str())
            {
                bail!("a message was not deleted: {detail}");
            }
        }
        Ok(ExitCode::SUCCESS)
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
