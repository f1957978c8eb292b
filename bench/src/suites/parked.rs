//! How soon a message reaches a parked poll when there are thousands, and what they cost.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures_util::{StreamExt, stream::FuturesUnordered};
use serde_json::Value;
use tokio::{sync::mpsc, time::sleep};
use usher_domain::limits::WaitSeconds;

use crate::{
    Bench,
    ledger::Ledger,
    life_cycle::{BODY_BYTES, Client},
    measure::{Plan, Sorted},
    process::Disk,
    report::{self, Aim, Report, grouped, millis},
    systems::{
        rest::{Queue, Rest},
        usher::Usher,
    },
};

/// Lets a consumer delete its message and park again before the next is sent.
const PAUSE: Duration = Duration::from_millis(2);

/// A server on which polls are parked, spread evenly over its queues.
struct Lot {
    usher: Usher,
    tenant_id: String,
    queues: Vec<Queue>,
}

pub async fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let (quiet, ledger) = (Lot::open(1).await?, Ledger::new(BODY_BYTES));
    sleep(bench.plan.length).await;
    let idle = quiet.usher.process.memory()? as f64 / 1e6;
    report.note("An idle server's memory, without its store", idle, Aim::AtMost(40.0), " MB");
    // Not in turns with the others, whose parked polls would slow it too.
    let lone = quiet.time_sends(bench.plan, &ledger, async || Some(Instant::now())).await?;

    let row = |name: &str, times: &Sorted<Duration>| {
        let [p50, p99, slowest] = [50, 99, 100].map(|percent| millis(times.percentile(percent)));
        [name.into(), p50, p99, slowest]
    };
    let mut rows = vec![row("A lone send, until its own reply", &lone)];
    for (queues, place) in [(1, "on one queue"), (bench.crowd, "on a queue each")] {
        let polls = format!("{} polls {place}", grouped(bench.crowd));
        let (bytes_each, times) = Lot::open(queues).await?.measure(bench, &ledger).await?;
        let ratio = times.percentile(99).div_duration_f64(lone.percentile(99));
        report.note(&format!("{polls}: p99 against a lone send's"), ratio, Aim::AtMost(5.0), "×");
        report.note(
            &format!("{polls}: memory for each"),
            bytes_each / 1e3,
            Aim::AtMost(30.0),
            " KB",
        );
        rows.push(row(&format!("With {polls}"), &times));
    }
    report::table("From a send to a parked consumer's reply", ["", "p50", "p99", "Slowest"], rows);
    Ok(())
}

impl Lot {
    async fn open(count: usize) -> Result<Self> {
        let usher = Usher::start(Disk::AsItIs).await?;
        let (tenant, mut queues) = (usher.tenant("bench").await?, Vec::new());
        for number in 0..count {
            let mut queue = Queue::create(&tenant.target, &format!("queue-{number}")).await?;
            queue.wait_seconds = WaitSeconds::MAX.get();
            queues.push(queue);
        }
        Ok(Self { usher, tenant_id: tenant.id, queues })
    }

    /// Returns the bytes that a parked poll takes, and the time that each message took.
    async fn measure(&self, bench: &Bench, ledger: &Ledger) -> Result<(f64, Sorted<Duration>)> {
        let (arrival, mut arrivals) = mpsc::unbounded_channel();
        let consume = async |mut consumer: Rest<'_>| -> Result<()> {
            loop {
                if consumer.consume(1, ledger).await? > 0 {
                    arrival.send(Instant::now())?;
                }
            }
        };
        let (memory_before, mut consumers) =
            (self.usher.process.memory()?, FuturesUnordered::new());
        for queue in self.queues.iter().cycle().take(bench.crowd) {
            consumers.push(consume(queue.connect().await?));
        }
        let measure = async {
            self.wait_for_polls(bench.crowd).await?;
            let times = self.time_sends(bench.plan, ledger, async || arrivals.recv().await).await?;
            let memory = self.usher.process.memory()?.saturating_sub(memory_before);
            Ok((memory as f64 / bench.crowd as f64, times))
        };
        tokio::select! {
            outcome = measure => outcome,
            Some(Err(error)) = consumers.next() => Err(error),
        }
    }

    async fn wait_for_polls(&self, count: usize) -> Result<()> {
        let (mut admin, path) =
            (self.usher.admin().connect().await?, format!("/admin/tenants/{}", self.tenant_id));
        while serde_json::from_slice::<Value>(admin.call("GET", &path, "").await?)?["usage"]["waits"]
            != count
        {
            sleep(Duration::from_millis(100)).await;
        }
        Ok(())
    }

    /// Sends one message at a time, and times each until the moment that `end` gives.
    async fn time_sends(
        &self,
        plan: Plan,
        ledger: &Ledger,
        mut end: impl AsyncFnMut() -> Option<Instant>,
    ) -> Result<Sorted<Duration>> {
        let (mut producer, mut times, began) =
            (self.queues[0].connect().await?, Vec::new(), Instant::now());
        while times.is_empty() || began.elapsed() < plan.length * plan.runs as u32 {
            sleep(PAUSE).await;
            let sent_at = Instant::now();
            producer.send(1, ledger).await?;
            times.push(end().await.context("the consumers have gone")? - sent_at);
        }
        Ok(Sorted::new(times))
    }
}
