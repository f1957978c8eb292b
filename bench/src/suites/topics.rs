//! Fan-out beside the peers', what many subscribers and the way through a topic cost, and a pipeline's step.

use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::future::try_join_all;
use serde_json::Value;
use tokio::time::sleep;

use crate::{
    Bench, Peer, fan_out,
    http::Target,
    ledger::Ledger,
    life_cycle::{BODY_BYTES, Client, Load},
    measure::{Entrant, Plan, Sorted},
    process::Disk,
    report::{self, Aim, Report, grouped, millis},
    systems::{
        SYNCED,
        nats::{self, Nats},
        rabbitmq::{self, RabbitMq},
        rest::Queue,
        usher::Usher,
    },
};

const BATCH: usize = 10;
/// Lets a consumer delete its message and park again before the next is sent.
const PAUSE: Duration = Duration::from_millis(2);

pub async fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    beside_peers(bench, report).await?;
    let usher = Usher::start(Disk::AsItIs).await?;
    let tenant = usher.tenant("bench").await?.target;
    to_a_parked_poll(bench.plan, &tenant, report).await?;
    pipeline_step(bench.plan, &usher, &tenant).await?;
    to_many(bench, &tenant, report).await
}

async fn topic(tenant: &Target, name: &str, queues: usize) -> Result<(Queue, Vec<Queue>)> {
    let queues = Vec::from_iter((0..queues).map(|number| format!("{name}-{number}")));
    Queue::create_topic(tenant, name, &queues).await
}

async fn beside_peers(bench: &Bench, report: &mut Report) -> Result<()> {
    let usher = Usher::start(Disk::AsItIs).await?;
    let (topic, queues) =
        topic(&usher.tenant("bench").await?.target, "events", fan_out::QUEUES).await?;
    let rabbit = bench.start(Peer::Rabbitmq, RabbitMq::start(Disk::AsItIs)).await?;
    let nats = bench.start(Peer::Nats, Nats::start()).await?;

    let connect =
        async |queue: Option<usize>| queue.map_or(&topic, |at| &queues[at]).connect().await;
    let mut entrants = vec![fan_out::entrant(("Usher", SYNCED, &usher.process), BATCH, connect)];
    entrants.extend(try_join_all(rabbit.iter().map(|rabbit| rabbit.fan_out(BATCH))).await?);
    entrants.extend(try_join_all(nats.iter().map(|nats| nats.fan_out(BATCH))).await?);
    let (title, scores) =
        ("One topic into 10 queues, batch 10", bench.plan.compare(entrants).await?);
    report::scores(title, "Deliveries", &scores);
    for peer in [rabbitmq::NAME, nats::NAME] {
        report.ratio(title, &scores, ["Usher", peer], 2.0);
    }
    Ok(())
}

fn row(name: &str, times: &Sorted<Duration>) -> [String; 3] {
    [name.into(), millis(times.median()), millis(times.percentile(99))]
}

/// The two ways take turns, into one queue.
async fn to_a_parked_poll(plan: Plan, tenant: &Target, report: &mut Report) -> Result<()> {
    let ((topic, queues), ledger) = (topic(tenant, "prompt", 1).await?, Ledger::new(BODY_BYTES));
    let mut senders = [queues[0].connect().await?, topic.connect().await?];
    let (mut consumer, mut times, began) =
        (queues[0].connect().await?, [Vec::new(), Vec::new()], Instant::now());
    while times[0].is_empty() || began.elapsed() < 8 * plan.length {
        for (sender, times) in senders.iter_mut().zip(&mut times) {
            let send = async {
                sleep(PAUSE).await;
                let sent_at = Instant::now();
                sender.send(BATCH, &ledger).await.map(|()| sent_at)
            };
            let receive = async {
                while consumer.consume(BATCH, &ledger).await? == 0 {}
                Ok(Instant::now())
            };
            let (sent_at, received_at) = tokio::try_join!(send, receive)?;
            times.push(received_at - sent_at);
        }
    }
    let [sent, published] = times.map(Sorted::new);
    report::table(
        "To a parked poll's reply",
        ["From", "p50", "p99"],
        [row("A send", &sent), row("A publish", &published)],
    );
    let ratio = published.percentile(99).div_duration_f64(sent.percentile(99));
    report.note(
        "From a publish to a parked poll: p99 against a send's",
        ratio,
        Aim::AtMost(3.0),
        "×",
    );
    Ok(())
}

/// Each connection receives a message, and sends another in its place.
async fn pipeline_step(plan: Plan, usher: &Usher, tenant: &Target) -> Result<()> {
    let (plain, atomic) =
        ([Queue::create(tenant, "plain").await?], Queue::create(tenant, "atomic").await?);
    let ledger = Ledger::new(BODY_BYTES);
    atomic.fill(plan.connections, &ledger).await?;
    let complete = async |plan: Plan| {
        let clients = try_join_all((0..plan.connections).map(|_| atomic.connect())).await?;
        let ledger = &ledger;
        let steps = clients.into_iter().map(|mut client| {
            async move || {
                while client.consume(1, ledger).await? == 0 {}
                client.complete(ledger).await.map(|()| 1)
            }
        });
        plan.run(Some(&usher.process), steps).await
    };
    let entrants = vec![
        Entrant::new("Complete", SYNCED, complete),
        usher.entrant("Send, and delete", Load::usual(1), &plain),
    ];
    // Each call is remembered for five minutes, so a longer race would measure the store's memory.
    let scores = Plan { runs: plan.runs.min(3), ..plan }.compare(entrants).await?;
    report::scores("A pipeline's step", "Messages", &scores);
    Ok(())
}

async fn to_many(bench: &Bench, tenant: &Target, report: &mut Report) -> Result<()> {
    let (ledger, many) = (Ledger::new(BODY_BYTES), bench.crowd.div_ceil(10));
    let topics = [topic(tenant, "one", 1).await?.0, topic(tenant, "many", many).await?.0];
    let (mut watcher, mut rows) = (tenant.connect().await?, Vec::new());
    for (pace, in_a_row) in [("each once the last is delivered", 1), ("ten in a row", 10)] {
        let (mut times, began) = ([Vec::new(), Vec::new()], Instant::now());
        while times[0].is_empty() || began.elapsed() < 4 * bench.plan.length {
            for (topic, times) in topics.iter().zip(&mut times) {
                let mut publisher = topic.connect().await?;
                for _ in 0..in_a_row {
                    let sent_at = Instant::now();
                    publisher.send(BATCH, &ledger).await?;
                    times.push(sent_at.elapsed());
                }
                while serde_json::from_slice::<Value>(watcher.call("GET", &topic.path, "").await?)?
                    ["stats"]["pending"]
                    != 0
                {
                    sleep(PAUSE).await;
                }
            }
        }
        let ([one, all], name) =
            (times.map(Sorted::new), format!("{} subscribers, {pace}", grouped(many)));
        let ratio = all.median().div_duration_f64(one.median());
        report.note(
            &format!("A publish to {name}: p50 against one's"),
            ratio,
            Aim::AtMost(2.0),
            "×",
        );
        rows.extend([row(&format!("One subscriber, {pace}"), &one), row(&name, &all)]);
    }
    report::table("Until a publish is acknowledged", ["To", "p50", "p99"], rows);
    Ok(())
}
