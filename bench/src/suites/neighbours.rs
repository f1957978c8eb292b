//! What one tenant's load does to another's latency, and what many quiet tenants cost.

use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, future::try_join_all, stream};
use serde_json::{Value, json};
use tokio::{io::AsyncWriteExt, time::interval};

use crate::{
    Bench,
    http::{Target, tcp},
    measure::Sorted,
    process::Disk,
    report::{self, Aim, Report, grouped, millis},
    systems::{rest::Queue, usher::Usher},
};

const MESSAGES: &str = "/api/v1/queues/q/messages";
const BATCH: &str = "/api/v1/queues/q/messages/batch";
const ONE_MESSAGE: &str = r#"{"messageBody":"x"}"#;
const QUIET_INTERVAL: Duration = Duration::from_millis(5);

/// Connections that make the same request over and over, whatever the reply.
struct Flood<'a> {
    senders: Vec<&'a Target>,
    request: (&'a str, &'a str, &'a str),
    /// If not, each makes one request and then lets its socket fill.
    reads_replies: bool,
}

impl<'a> Flood<'a> {
    fn new(target: &'a Target, connections: usize, request: (&'a str, &'a str, &'a str)) -> Self {
        Self { senders: vec![target; connections], request, reads_replies: true }
    }

    /// Returns only with an error.
    async fn run(&self) -> Result<()> {
        let (method, path, body) = self.request;
        let connections = self.senders.iter().map(async |target| {
            if self.reads_replies {
                let mut connection = target.connect().await?;
                loop {
                    connection.request(method, path, body).await?;
                }
            }
            let mut socket = tcp(&target.address).await?;
            // Several, since a socket's buffers can take a whole reply.
            let request = format!("{method} {path} HTTP/1.1\r\nHost: x\r\n{}\r\n", target.headers);
            socket.write_all(request.repeat(4).as_bytes()).await?;
            std::future::pending::<Result<()>>().await
        });
        try_join_all(connections).await?;
        std::future::pending().await
    }
}

/// On a thread of its own, so that reading the flood's replies does not delay it. Every send must succeed.
async fn time_sends(target: Target, length: Duration) -> Result<Sorted<Duration>> {
    let sends = async move || {
        let (mut connection, mut times, began) =
            (target.connect().await?, Vec::new(), Instant::now());
        while times.is_empty() || began.elapsed() < length {
            let sent_at = Instant::now();
            connection.call("POST", MESSAGES, ONE_MESSAGE).await?;
            times.push(sent_at.elapsed());
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(Sorted::new(times))
    };
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build();
    tokio::task::spawn_blocking(move || runtime()?.block_on(sends())).await?
}

/// With a tenant's default limits, and a queue.
async fn team(usher: &Usher, name: &str) -> Result<Target> {
    let target = usher.tenant_with(name, json!({})).await?.target;
    Queue::create(&target, "q").await.map(|_| target)
}

fn batch_of(message: impl Fn(usize) -> Value) -> String {
    json!({"messages": Vec::from_iter((0..100).map(message))}).to_string()
}

/// Each message has a group of its own.
async fn fill_until_refused(target: &Target) -> Result<String> {
    let mut connection = target.connect().await?;
    loop {
        let first = rand::random::<u64>();
        let batch =
            batch_of(|n| json!({"messageBody": "x", "groupId": format!("{first:040}-{n}")}));
        if connection.request("POST", BATCH, &batch).await?.status != 200 {
            return Ok(batch);
        }
    }
}

struct Table<'a> {
    length: Duration,
    quiet_p99: Option<Duration>,
    rows: Vec<[String; 4]>,
    report: &'a mut Report,
}

impl Table<'_> {
    /// The first is the one with which the others are compared.
    async fn add(
        &mut self,
        name: &str,
        usher: &Usher,
        neighbour: &Target,
        flood: Flood<'_>,
    ) -> Result<()> {
        usher.process.settle().await?;
        let times = tokio::select! {
            Err(error) = flood.run() => return Err(error),
            times = time_sends(neighbour.clone(), self.length) => times?,
        };
        let (p99, megabytes) = (times.percentile(99), usher.process.peak_memory()? as f64 / 1e6);
        self.rows.push([
            name.into(),
            millis(times.median()),
            millis(p99),
            format!("{megabytes:.0} MB"),
        ]);
        if let Some(quiet) = self.quiet_p99 {
            self.report.note(
                &format!("{name}: p99"),
                p99.div_duration_f64(quiet),
                Aim::AtMost(5.0),
                "×",
            );
            self.report.note(&format!("{name}: the server"), megabytes, Aim::AtMost(500.0), " MB");
        }
        self.quiet_p99.get_or_insert(p99);
        Ok(())
    }
}

async fn floods(bench: &Bench, table: &mut Table<'_>) -> Result<()> {
    let (usher, connections) = (Usher::start(Disk::AsItIs).await?, bench.plan.connections);
    let (quiet, noisy, peeker) =
        (team(&usher, "quiet").await?, team(&usher, "noisy").await?, team(&usher, "peeker").await?);
    let wrong_key =
        usher.target(format!("X-API-Key: sk-{}-{}\r\n", "A".repeat(20), "0".repeat(64)));
    let queues = bench.crowd.div_ceil(10);
    for number in 1..queues {
        Queue::create(&noisy, &format!("q{number}")).await?;
    }
    let large = json!({"messageBody": "x".repeat(1_000_000)}).to_string();
    for _ in 0..4 {
        peeker.connect().await?.call("POST", MESSAGES, &large).await?;
    }

    let (send, peek) = (("POST", MESSAGES, ONE_MESSAGE), ("GET", MESSAGES, ""));
    // These are 40, 300 and 400 with the usual 64 connections.
    let [listers, readers, stallers] =
        [40, 300, 400].map(|count| (count * connections).div_ceil(64));
    let list = Flood::new(&noisy, listers, ("GET", "/api/v1/queues?limit=1000", ""));
    for (name, flood) in [
        ("Is quiet".to_owned(), Flood::new(&noisy, 0, send)),
        ("Floods the server with sends".to_owned(), Flood::new(&noisy, connections, send)),
        ("Floods it with wrong keys".to_owned(), Flood::new(&wrong_key, connections, send)),
        (format!("Lists {} queues, {listers} times at once", grouped(queues)), list),
        (format!("Peeks at 4 MB, {readers} times at once"), Flood::new(&peeker, readers, peek)),
        (
            format!("Peeks at it {stallers} times, and reads nothing"),
            Flood { reads_replies: false, ..Flood::new(&peeker, stallers, peek) },
        ),
    ] {
        table.add(&name, &usher, &quiet, flood).await?;
    }
    Ok(())
}

async fn full_tenants(bench: &Bench, table: &mut Table<'_>) -> Result<()> {
    let memory_mb = bench.crowd.div_ceil(80).max(16).to_string();
    let usher = Usher::start_with([("USHER_STORE_MEMORY_MB", memory_mb.as_str())]).await?;
    let (quiet, mut full) = (team(&usher, "quiet").await?, Vec::new());
    for number in 1..=6 {
        let target = team(&usher, &format!("full-{number}")).await?;
        let batch = fill_until_refused(&target).await?;
        full.push(target);
        let flood = Flood {
            senders: full.iter().collect(),
            request: ("POST", BATCH, &batch),
            reads_replies: true,
        };
        if number == 1 {
            let mut sibling = full[0].connect().await?;
            Queue::create(&full[0], "next").await?;
            sibling.call("POST", "/api/v1/queues/next/messages", ONE_MESSAGE).await?;
            table
                .add("Is full of messages with a group each, and sends on", &usher, &quiet, flood)
                .await?;
        } else if number == 6 {
            table
                .add("Is one of six like that, who have filled the store", &usher, &quiet, flood)
                .await?;
        }
    }
    Ok(())
}

/// The same sends, from one tenant and spread over many.
async fn quiet_tenants(bench: &Bench, report: &mut Report) -> Result<()> {
    let (usher, count) = (Usher::start(Disk::AsItIs).await?, bench.crowd.div_ceil(5));
    let connect = async |number| {
        let mut connection = team(&usher, &format!("team-{number}")).await?.connect().await?;
        connection.call("POST", MESSAGES, ONE_MESSAGE).await.map(drop).map(|()| connection)
    };
    let mut connections: Vec<_> =
        stream::iter(0..count).map(connect).buffered(4).try_collect().await?;
    let sends = (bench.plan.length * 14).div_duration_f64(QUIET_INTERVAL) as usize;
    let mut cpu_each = Vec::new();
    // The first round has each tenant's records read after the last was made.
    for (tenants, sends) in [(count, count), (1, sends), (count, sends)] {
        let (before, mut pace) = (usher.process.settle().await?, interval(QUIET_INTERVAL));
        for number in 0..sends {
            pace.tick().await;
            connections[number % tenants].call("POST", MESSAGES, ONE_MESSAGE).await?;
        }
        cpu_each.push(usher.process.cpu_time()?.saturating_sub(before).div_f64(sends as f64));
    }
    let rows = [(1, cpu_each[1]), (count, cpu_each[2])]
        .map(|(tenants, cpu)| [grouped(tenants), millis(cpu)]);
    report::table("200 sends a second", ["Tenants", "CPU for each, with the store's"], rows);
    let what = format!("The CPU of {} quiet tenants, against one", grouped(count));
    report.note(&what, cpu_each[2].div_duration_f64(cpu_each[1]), Aim::AtMost(1.5), "×");
    Ok(())
}

pub async fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let mut table =
        Table { length: bench.plan.length * 4, quiet_p99: None, rows: Vec::new(), report };
    floods(bench, &mut table).await?;
    full_tenants(bench, &mut table).await?;
    let heads = ["While another tenant", "p50", "p99", "The server's peak so far"];
    report::table("One tenant's sends", heads, table.rows);
    quiet_tenants(bench, report).await
}
