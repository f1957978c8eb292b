//! A backlog far larger than the store's memory: how fast it fills and drains, and what it costs.

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use serde_json::{Value, json};
use tokio::time::sleep;
use usher_domain::limits::BATCH_ITEMS;

use crate::{
    Bench, Peer,
    ledger::Ledger,
    life_cycle::{BODY_BYTES, Client},
    measure::Sorted,
    process::Disk,
    report::{self, Aim, Report, grouped, millis, rounded},
    systems::{
        rabbitmq::RabbitMq,
        rest::{Groups, Queue},
        usher::Usher,
    },
};

const MESSAGES: usize = 20_000_000;
const SMALL_STORE: (&str, &str) = ("USHER_STORE_MEMORY_MB", "128");
/// The backlog is filled and drained in this many parts, with a run of the near-empty queue beside each.
const PARTS: usize = 10;
/// That queue, and those whose memory is measured, hold at most this share of the backlog.
const NEAR_EMPTY: usize = 40;
const SAMPLE: usize = 200;
const RESTARTS: usize = 7;
const NEIGHBOURS_PAUSE: Duration = Duration::from_millis(5);
/// What a message counts as toward a tenant's limits.
const COUNTED_BYTES: f64 = BODY_BYTES as f64 + 164.0;

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Fill,
    Drain,
}

/// All the parts of one phase on one system.
#[derive(Default)]
struct Tally {
    messages: usize,
    took: Duration,
    neighbours_sends: Vec<Duration>,
}

impl Tally {
    fn rate(&self) -> f64 {
        self.messages as f64 / self.took.as_secs_f64()
    }

    fn neighbours_p99(&self) -> Duration {
        Sorted::new(self.neighbours_sends.iter().copied()).percentile(99)
    }

    /// Moves `count` messages in batches, over all the clients at once.
    async fn pump(
        &mut self,
        phase: Phase,
        count: usize,
        clients: Vec<impl Client>,
        ledger: &Ledger,
    ) -> Result<()> {
        let (left, began) = (Cell::new(count), Instant::now());
        let loops = clients.into_iter().map(async |mut client| {
            while let mut batch @ 1.. = left.get().min(BATCH_ITEMS) {
                left.set(left.get() - batch);
                if phase == Phase::Fill {
                    client.send(batch, ledger).await?;
                }
                while phase == Phase::Drain && batch > 0 {
                    batch -= client.consume(batch, ledger).await?;
                }
            }
            client.close(ledger).await
        });
        try_join_all(loops).await?;
        (self.messages, self.took) = (self.messages + count, self.took + began.elapsed());
        Ok(())
    }
}

/// A server with a queue to fill, and another tenant that sends one message at a time meanwhile.
struct Scene {
    usher: Usher,
    queue: Queue,
    neighbour: Queue,
    ledger: Ledger,
    tallies: [Tally; 2],
}

impl Scene {
    async fn start(setting: (&str, &str), limits: Value) -> Result<Self> {
        let usher = Usher::start_with([setting]).await?;
        let queue =
            Queue::create(&usher.tenant_with("owner", limits).await?.target, "backlog").await?;
        let neighbour = Queue::create(&usher.tenant("neighbour").await?.target, "quiet").await?;
        Ok(Self {
            usher,
            queue,
            neighbour,
            ledger: Ledger::new(BODY_BYTES),
            tallies: Default::default(),
        })
    }

    async fn run(&mut self, phase: Phase, count: usize, connections: usize) -> Result<()> {
        let (is_done, tally) = (Cell::new(false), &mut self.tallies[phase as usize]);
        let clients = try_join_all((0..connections).map(|_| self.queue.connect())).await?;
        let watch = async {
            let (mut client, ledger, mut times) =
                (self.neighbour.connect().await?, Ledger::new(BODY_BYTES), Vec::new());
            while times.is_empty() || !is_done.get() {
                let began = Instant::now();
                client.send(1, &ledger).await?;
                times.push(began.elapsed());
                client.consume(1, &ledger).await?;
                sleep(NEIGHBOURS_PAUSE).await;
            }
            client.close(&ledger).await.map(|()| times)
        };
        let pump =
            async { (tally.pump(phase, count, clients, &self.ledger).await, is_done.set(true)).0 };
        let (times, ()) = tokio::try_join!(watch, pump)?;
        tally.neighbours_sends.extend(times);
        self.usher.process.settle().await.map(drop)
    }

    /// From a `kill -9` until it is ready. The log is rewritten first, since its length at any
    /// moment depends on the time since the last rewrite, and not on the backlog.
    async fn time_restart(&mut self) -> Result<Duration> {
        self.usher.store().await?.rewrite_log().await?;
        let mut times = Vec::new();
        for _ in 0..RESTARTS {
            let began = Instant::now();
            self.usher.restart().await?;
            times.push(began.elapsed());
        }
        Ok(Sorted::new(times).median())
    }
}

/// The store's bytes for each message of a queue, leaving out the bodies and entries that have
/// not been spilled.
async fn bytes_each(
    usher: &Usher,
    queue: &Queue,
    name: &str,
    enveloped: Option<usize>,
) -> Result<f64> {
    usher.process.settle().await?;
    let mut connection = queue.tenant.connect().await?;
    let described: Value = serde_json::from_slice(connection.call("GET", &queue.path, "").await?)?;
    let spilled = described["stats"]["spilledBytes"].as_f64().unwrap_or_default() / COUNTED_BYTES;
    let (pattern, unspilled) = (format!("*:queue:{name}:*"), [":chunks", ":ready", ":front"]);
    let bytes = usher.store().await?.key_bytes(&pattern, &unspilled).await?;
    Ok(bytes as f64 / enveloped.map_or(spilled, |count| count as f64))
}

async fn other_kinds(count: usize) -> Result<[f64; 3]> {
    let mut figures = [0.0; 3];
    for (kind, figure) in ["singly", "grouped", "delayed"].into_iter().zip(&mut figures) {
        // The others keep an index in memory, which a small store's tenant has no room for.
        let store = if kind == "singly" { SMALL_STORE } else { ("USHER_STORE_MEMORY_MB", "384") };
        let (usher, ledger) = (Usher::start_with([store]).await?, Ledger::new(BODY_BYTES));
        let mut queue =
            Queue::create(&usher.tenant_with(kind, json!({})).await?.target, kind).await?;
        match kind {
            "grouped" => queue.groups = Some(Groups { count: 1000, run: 1 }),
            "delayed" => queue.delay_seconds = 900,
            _ => {}
        }
        let (mut client, batch) =
            (queue.connect().await?, if kind == "singly" { 1 } else { BATCH_ITEMS });
        for _ in 0..count.div_ceil(batch) {
            client.send(batch, &ledger).await?;
        }
        *figure =
            bytes_each(&usher, &queue, kind, (batch > 1).then(|| ledger.outstanding())).await?;
    }
    Ok(figures)
}

async fn rabbitmq(bench: &Bench, count: usize) -> Result<Option<[Tally; 2]>> {
    let Some(rabbit) = bench.start(Peer::Rabbitmq, RabbitMq::start(Disk::AsItIs)).await? else {
        return Ok(None);
    };
    let (mut tallies, ledger) = (<[Tally; 2]>::default(), Ledger::new(BODY_BYTES));
    for (phase, prefetch) in [(Phase::Fill, None), (Phase::Drain, Some(2 * BATCH_ITEMS as u16))] {
        let clients = try_join_all((0..bench.plan.connections).map(|_| rabbit.connect(prefetch)));
        tallies[phase as usize].pump(phase, count, clients.await?, &ledger).await?;
    }
    Ok(Some(tallies))
}

pub async fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let (count, connections) = (bench.backlog.unwrap_or(MESSAGES), bench.plan.connections);
    let mut deep = Scene::start(SMALL_STORE, json!({})).await?;
    let mut shallow =
        Scene::start(("USHER_SPILL_MB", "0"), json!({"maxStoredBytes": 1_u64 << 40})).await?;
    let (mut restarts, mut server_memory, mut store_memory, mut plain) = (Vec::new(), 0, 0, 0.0);
    for phase in [Phase::Fill, Phase::Drain] {
        for part in 1..=PARTS {
            deep.run(phase, count / PARTS, connections).await?;
            server_memory = server_memory.max(deep.usher.process.peak_memory()?);
            store_memory = store_memory.max(deep.usher.store().await?.peak_memory().await?);
            for phase in [Phase::Fill, Phase::Drain] {
                shallow.run(phase, count.div_ceil(NEAR_EMPTY), connections).await?;
            }
            if phase == Phase::Fill && [1, PARTS].contains(&part) {
                plain = bytes_each(&deep.usher, &deep.queue, "backlog", None).await?;
                restarts.push(deep.time_restart().await?);
            }
        }
    }
    ensure!(deep.ledger.outstanding() == 0, "not all that was sent came back");
    let [deep, shallow] = [deep, shallow].map(|scene| scene.tallies);
    let [singly, in_groups, delayed] = other_kinds(count.div_ceil(SAMPLE)).await?;
    let rabbit = rabbitmq(bench, count / PARTS).await?;

    let row = |name: String, [fill, drain]: &[Tally; 2]| {
        let p99 = |tally: &Tally| match tally.neighbours_sends.is_empty() {
            true => String::new(),
            false => millis(tally.neighbours_p99()),
        };
        [name, rounded(fill.rate()), rounded(drain.rate()), p99(fill), p99(drain)]
    };
    let mut rows = vec![
        row(format!("Usher, {} messages, 128 MiB store", grouped(count)), &deep),
        row(
            format!("Usher, {} at a time, no spill", grouped(count.div_ceil(NEAR_EMPTY))),
            &shallow,
        ),
    ];
    rows.extend(
        rabbit
            .as_ref()
            .map(|tallies| row(format!("RabbitMQ, {}", grouped(count / PARTS)), tallies)),
    );
    let heads =
        ["", "Filled a second", "Drained a second", "A neighbour's p99, filling", "draining"];
    report::table("A backlog, batch 100", heads, rows);
    let megabytes = |bytes: u64| format!("{:.0} MB", bytes as f64 / 1e6);
    let costs = [
        ["The store's memory for a grouped message".into(), format!("{in_groups:.0} bytes")],
        ["The same for a delayed one".into(), format!("{delayed:.0} bytes")],
        ["The store's peak memory".into(), megabytes(store_memory)],
        ["A restart with a tenth of the backlog".into(), millis(restarts[0])],
        ["A restart with all of it".into(), millis(restarts[1])],
    ];
    report::table("What it costs", ["", "Measured"], costs);

    report.note(
        "The store's memory for a spilled plain message",
        plain,
        Aim::AtMost(1.0),
        " bytes",
    );
    report.note("The same, sent one at a time", singly, Aim::AtMost(1.0), " bytes");
    for (at, phase) in ["Filling", "Draining"].into_iter().enumerate() {
        let against = |other: &[Tally; 2]| deep[at].rate() / other[at].rate();
        report.note(
            &format!("{phase}, against a near-empty queue"),
            against(&shallow),
            Aim::AtLeast(0.7),
            "×",
        );
        if let Some(rabbit) = &rabbit {
            report.note(
                &format!("{phase}, against RabbitMQ"),
                against(rabbit),
                Aim::AtLeast(2.0),
                "×",
            );
        }
        let slowdown = deep[at].neighbours_p99().div_duration_f64(shallow[at].neighbours_p99());
        report.note(
            &format!("{phase}: a neighbour's p99, against no spill"),
            slowdown,
            Aim::AtMost(3.0),
            "×",
        );
    }
    report.note("The server's peak memory", server_memory as f64 / 1e6, Aim::AtMost(300.0), " MB");
    let restart = restarts[1].div_duration_f64(restarts[0]);
    report.note(
        "A restart, against one with a tenth of the backlog",
        restart,
        Aim::AtMost(1.0),
        "×",
    );
    Ok(())
}
