//! NATS JetStream: a work-queue stream on file, acknowledged publishes, and a pull consumer.

use std::process::Command;

use anyhow::{Result, bail, ensure};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufStream},
    net::TcpStream,
};

use super::buffered;
use crate::{
    http::tcp,
    ledger::Ledger,
    life_cycle::{Client, Load},
    measure::Entrant,
    process::{Process, Site},
};

pub const NAME: &str = "NATS";
const DURABILITY: &str = "no fsync before replies";

pub struct Nats(Process);

struct Connection {
    stream: BufStream<TcpStream>,
    inbox: String,
    line: String,
    payload: Vec<u8>,
}

#[derive(Deserialize)]
struct ApiReply {
    error: Option<Value>,
}

impl Nats {
    pub async fn start() -> Result<Self> {
        let (site, mut command) = (Site::new()?, Command::new("nats-server"));
        command.args(["--jetstream", "--store_dir", "data", "--addr", "127.0.0.1", "--port"]);
        command.arg(site.port.to_string());
        let nats = Self(site.start(command).await?);

        let stream = json!({"name": "bench", "subjects": ["bench"], "retention": "workqueue", "storage": "file"});
        // The default of 1,000 unacknowledged messages would hold back the large batches.
        let consumer =
            json!({"durable_name": "all", "ack_policy": "explicit", "max_ack_pending": -1});
        let mut connection = nats.connect().await?;
        for (subject, request) in [
            ("$JS.API.STREAM.CREATE.bench", stream),
            (
                "$JS.API.CONSUMER.DURABLE.CREATE.bench.all",
                json!({"stream_name": "bench", "config": consumer}),
            ),
        ] {
            connection.request(subject, &request.to_string()).await?;
            connection.expect_success().await?;
        }
        Ok(nats)
    }

    pub fn entrant(&self, load: Load) -> Entrant<'_> {
        load.entrant(NAME, DURABILITY, Some(&self.0), async |_| self.connect().await)
    }

    async fn connect(&self) -> Result<Connection> {
        let inbox = format!("_INBOX.{:x}", rand::random::<u64>());
        let mut stream = buffered(tcp(&self.0.site.address()).await?);
        let greeting = format!("CONNECT {{\"verbose\":false}}\r\nSUB {inbox} 1\r\n");
        stream.write_all(greeting.as_bytes()).await?;
        Ok(Connection { stream, inbox, line: String::new(), payload: Vec::new() })
    }
}

impl Connection {
    /// Leaves with the next read.
    async fn request(&mut self, subject: &str, payload: &str) -> Result<()> {
        let request = format!("PUB {subject} {} {}\r\n{payload}\r\n", self.inbox, payload.len());
        Ok(self.stream.write_all(request.as_bytes()).await?)
    }

    /// Reads the next message into `self.payload`, and returns the subject for a reply to it.
    async fn next(&mut self) -> Result<String> {
        loop {
            self.stream.flush().await?;
            self.line.clear();
            self.stream.read_line(&mut self.line).await?;
            let mut words = self.line.split_ascii_whitespace();
            match (words.next(), words.next_back()) {
                (Some("MSG"), Some(length)) => {
                    let length = length.parse()?;
                    self.payload.resize(length + 2, 0);
                    self.stream.read_exact(&mut self.payload).await?;
                    self.payload.truncate(length);
                    return Ok(words.nth(2).unwrap_or_default().into());
                }
                (Some("PING"), _) => self.stream.write_all(b"PONG\r\n").await?,
                (Some("INFO"), _) => {}
                _ => bail!("NATS said {:?}", self.line),
            }
        }
    }

    async fn expect_success(&mut self) -> Result<()> {
        self.next().await?;
        let ApiReply { error } = serde_json::from_slice(&self.payload)?;
        ensure!(error.is_none(), "NATS said {error:?}");
        Ok(())
    }
}

impl Client for Connection {
    async fn send(&mut self, count: usize, ledger: &Ledger) -> Result<()> {
        for _ in 0..count {
            self.request("bench", &ledger.issue().to_string()).await?;
        }
        for _ in 0..count {
            self.expect_success().await?;
        }
        Ok(())
    }

    /// As in NATS's own clients, an acknowledgement is not answered.
    async fn consume(&mut self, most: usize, ledger: &Ledger) -> Result<usize> {
        self.request("$JS.API.CONSUMER.MSG.NEXT.bench.all", &most.to_string()).await?;
        let mut acknowledgements = String::new();
        for _ in 0..most {
            acknowledgements.extend(["PUB ", &self.next().await?, " 4\r\n+ACK\r\n"]);
            ledger.settle(&self.payload)?;
        }
        self.stream.write_all(acknowledgements.as_bytes()).await?;
        Ok(most)
    }

    async fn close(mut self, _: &Ledger) -> Result<()> {
        self.request("$JS.API.CONSUMER.INFO.bench.all", "").await?;
        self.expect_success().await
    }
}
