//! How soon a message reaches a parked poll when there are thousands, and what they cost.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures_util::{TryStreamExt, stream::FuturesUnordered};
use serde_json::Value;
use tokio::{sync::mpsc, time::sleep};

use crate::{
    Bench,
    ledger::Ledger,
    life_cycle::{BODY_BYTES, Client},
    measure::{Plan, Sorted},
    process::Disk,
    report::{self, Aim, Report, grouped, millis},
    systems::{rest::Queue, usher::Usher},
};

const LONGEST_WAIT_SECONDS: u32 = 60;
/// Lets a consumer delete its message and park again before the next is sent.
const PAUSE: Duration = Duration::from_millis(2);

/// A server on which polls are parked, spread evenly over its queues.
struct Lot {
    name: String,
    usher: Usher,
    tenant_id: String,
    queues: Vec<Queue>,
}

pub async fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let quiet = Lot::open(1).await?;
    sleep(bench.plan.length).await;
    let idle = quiet.usher.process.memory() as f64 / 1e6;
    report.note("An idle server's memory, without its store", idle, Aim::AtMost(40.0), " MB");

    let (ledger, mut rows) = (Ledger::new(BODY_BYTES), Vec::new());
    for queues in [1, bench.crowd] {
        let lot = Lot::open(queues).await?;
        let (polls, memory_before) =
            (format!("{} polls {}", grouped(bench.crowd), lot.name), lot.usher.process.memory());
        let (arrival, mut arrivals) = mpsc::unbounded_channel();
        let mut consumers = Vec::new();
        for queue in lot.queues.iter().cycle().take(bench.crowd) {
            consumers.push(queue.connect().await?);
        }
        let consumers = consumers.into_iter().map(async |mut consumer| -> Result<()> {
            loop {
                if consumer.consume(1, &ledger).await? > 0 {
                    arrival.send(Instant::now())?;
                }
            }
        });
        let measure = async {
            lot.wait_for_polls(bench.crowd).await?;
            let each =
                lot.usher.process.memory().saturating_sub(memory_before) / bench.crowd as u64;
            report.note(
                &format!("Memory for each of {polls}"),
                each as f64 / 1e3,
                Aim::AtMost(30.0),
                " KB",
            );
            let (mut lone, mut delivered) = (Vec::new(), Vec::new());
            for _ in 0..bench.plan.runs {
                lone.extend(
                    quiet.time_sends(bench.plan, &ledger, async || Some(Instant::now())).await?,
                );
                delivered.extend(
                    lot.time_sends(bench.plan, &ledger, async || arrivals.recv().await).await?,
                );
            }
            anyhow::Ok([lone, delivered].map(Sorted::new))
        };
        let [lone, delivered] = tokio::select! {
            times = measure => times?,
            failure = consumers.collect::<FuturesUnordered<_>>().try_collect() => return failure,
        };
        let ratio = delivered.percentile(99).div_duration_f64(lone.percentile(99));
        let what = format!("p99 from a send to one of {polls}, against a lone send's");
        report.note(&what, ratio, Aim::AtMost(5.0), "×");
        for (name, times) in
            [("A lone send".into(), lone), (format!("To one of {polls}"), delivered)]
        {
            rows.push([name, millis(times.median()), millis(times.percentile(99))]);
        }
    }
    report::table("From a send to a parked consumer's reply", ["", "p50", "p99"], rows);
    Ok(())
}

impl Lot {
    async fn open(count: usize) -> Result<Self> {
        let usher = Usher::start(Disk::AsItIs).await?;
        let (tenant, mut queues) = (usher.tenant("bench").await?, Vec::new());
        for number in 0..count {
            let mut queue = Queue::create(&tenant.target, &format!("queue-{number}")).await?;
            queue.wait_seconds = LONGEST_WAIT_SECONDS;
            queues.push(queue);
        }
        let name = if count == 1 { "on one queue" } else { "on a queue each" }.into();
        Ok(Self { name, usher, tenant_id: tenant.id, queues })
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
    ) -> Result<Vec<Duration>> {
        let (mut producer, mut times, began) =
            (self.queues[0].connect().await?, Vec::new(), Instant::now());
        while began.elapsed() < plan.length {
            sleep(PAUSE).await;
            let sent_at = Instant::now();
            producer.send(1, ledger).await?;
            times.push(end().await.context("the consumers have gone")? - sent_at);
        }
        Ok(times)
    }
}
