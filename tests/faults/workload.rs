//! Clients that use queues, topics, a lock and a room through two servers, and record all that happens.

use std::{
    sync::{Arc, Mutex, MutexGuard},
    time::{Duration, Instant, UNIX_EPOCH},
};

use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::{
    history::{Delivery, History, Outcome, Span, Tenure, Visit, body_of},
    pipeline::{self, STEPS, SUBSCRIBERS},
    support::*,
};

pub const SEATS: usize = 2;
pub const LEASE: Duration = Duration::from_secs(2);
const BATCH: u64 = 10;
const PADDING_BYTES: usize = 3000;
const STEADY_PAUSE_MS: u64 = 80;
/// The pipeline takes messages one at a time, and should keep up.
const PUBLISHERS_PAUSE_MS: u64 = 250;
/// A lane whose mover failed is taken up again after five seconds.
const LONGEST_MOVE_MS: u64 = 7000;
/// Consumers fail all that these hold, so it all moves on to `failures`, often on another shard.
const DOOMED: [&str; 4] = ["doomed-1", "doomed-2", "doomed-3", "doomed-4"];
const WORKED: [&str; 4] = ["plain-1", "plain-2", "ordered.fifo", "failures"];

#[derive(Clone, Copy, PartialEq)]
pub enum Pace {
    FlatOut,
    /// Producers are steady, with larger messages, and each consumer is away most of the time.
    InBursts,
}

pub struct Workload {
    pace: Pace,
    history: Arc<Mutex<History>>,
    clients: [Client; 2],
    done: CancellationToken,
    tasks: JoinSet<()>,
}

pub struct Actor {
    pace: Pace,
    history: Arc<Mutex<History>>,
    clients: [Client; 2],
    pub done: CancellationToken,
    pub random: StdRng,
    pub number: usize,
}

fn is_between_bursts() -> bool {
    !UNIX_EPOCH.elapsed().unwrap().as_secs().is_multiple_of(4)
}

impl Workload {
    pub async fn start(servers: &[Server; 2], tenant: &Tenant, pace: Pace) -> Self {
        let limits =
            json!({"limits": {"maxStoredBytes": 1_u64 << 40, "maxMemoryBytes": 1_u64 << 40}});
        servers[0].admin().patch(&tenant.admin_path(), limits).await.expect(200);
        for name in WORKED {
            tenant.queue(name, json!({"maxReceiveCount": null})).await;
        }
        for name in DOOMED {
            tenant
                .queue(name, json!({"maxReceiveCount": 1, "deadLetterTargetArn": "failures"}))
                .await;
        }
        pipeline::set_up(tenant).await;
        let room = json!({"maxActive": SEATS, "admitPerMinute": 600_000, "claimSeconds": 600});
        tenant.client.send("PUT", "/api/v1/rooms/default", room.to_string()).await.expect(201);

        let clients = [tenant.client.clone(), tenant.client.via(&servers[1])];
        let mut workload = Self {
            pace,
            history: Arc::default(),
            clients,
            done: CancellationToken::new(),
            tasks: JoinSet::new(),
        };
        for queue in ["plain-1", "plain-2", "ordered.fifo", "ordered.fifo", "ordered.fifo"]
            .into_iter()
            .chain(DOOMED)
        {
            workload.tasks.spawn(workload.actor().produce("queues", queue));
        }
        for topic in ["orders", "ledger.fifo"] {
            let publisher = workload.actor();
            publisher.history().routes.insert(publisher.number, pipeline::route_from(topic));
            workload.tasks.spawn(publisher.produce("topics", topic));
        }
        for step in (0..STEPS.len()).flat_map(|step| [step; 2]) {
            workload.tasks.spawn(workload.actor().work(step));
        }
        for queue in
            WORKED.into_iter().chain(WORKED).chain(["failures"]).chain(DOOMED).chain(SUBSCRIBERS)
        {
            workload.tasks.spawn(workload.actor().consume(queue));
        }
        for _ in 0..4 {
            workload.tasks.spawn(workload.actor().contend());
            workload.tasks.spawn(workload.actor().visit());
            workload.tasks.spawn(workload.actor().operate());
        }
        workload
    }

    fn actor(&self) -> Actor {
        let (history, number) = (self.history.clone(), self.tasks.len());
        Actor {
            pace: self.pace,
            history,
            clients: self.clients.clone(),
            done: self.done.clone(),
            random: StdRng::seed_from_u64(number as u64),
            number,
        }
    }

    /// Waits until this many more messages are acknowledged, and all the other work has moved on.
    pub async fn progress(&self, messages: usize) {
        let counts = || {
            let history = self.history.lock().unwrap();
            [history.acknowledged, history.holds.len(), history.visits.len(), history.redrives]
        };
        let [sent, holds, visits, redrives] = counts();
        for step in (0..=messages).step_by(1000) {
            eventually!(counts()[0] > sent + step);
        }
        eventually!(counts()[1] > holds + 4 && counts()[2] > visits + 4 && counts()[3] > redrives);
    }

    pub async fn finish(mut self) -> History {
        self.done.cancel();
        while let Some(ended) = self.tasks.join_next().await {
            ended.unwrap();
        }
        let mut drainer = self.actor();
        let awaited = std::mem::take(&mut drainer.history().awaited_queues);
        if !awaited.is_empty() {
            sleep_ms(LONGEST_MOVE_MS).await;
        }
        drainer.finish_pipeline().await;
        for queue in DOOMED
            .into_iter()
            .chain(WORKED)
            .chain(SUBSCRIBERS)
            .chain(awaited.iter().map(String::as_str))
        {
            eventually!({
                while drainer.take(queue, 100, 1.0).await > 0 {}
                drainer.is_empty(queue).await
            });
        }
        std::mem::take(&mut self.history.lock().unwrap())
    }
}

impl Actor {
    pub fn history(&self) -> MutexGuard<'_, History> {
        self.history.lock().unwrap()
    }

    pub async fn call(&mut self, method: &str, path: &str, body: Value) -> (Outcome, Span, Value) {
        let (client, asked) = (self.clients.choose(&mut self.random).unwrap(), Instant::now());
        let body = if body.is_null() { Vec::new() } else { body.to_string().into() };
        let reply = client.try_send(method, &format!("/api/v1/{path}"), body).await.ok();
        let (span, json) = (
            Span { asked, answered: Instant::now() },
            reply.as_ref().map_or(Value::Null, Reply::json),
        );
        let outcome = match reply.map(|reply| reply.status) {
            Some(..300) => return (Outcome::Acknowledged, span, json),
            Some(409) => return (Outcome::Refused, span, json),
            Some(500) => panic!("{path}: {json}"),
            Some(400..500) => Outcome::Refused,
            _ if json["code"] == "store_full" => Outcome::Refused,
            _ => Outcome::Unknown,
        };
        self.history().failed_calls += 1;
        sleep_ms(25).await;
        (outcome, span, json)
    }

    /// Repeats a call that is safe to repeat until it gets a definite answer.
    pub async fn insist(&mut self, method: &str, path: &str, body: Value) -> (Span, Value) {
        let asked = Instant::now();
        loop {
            let (outcome, span, json) = self.call(method, path, body.clone()).await;
            if outcome != Outcome::Unknown && json["code"] != "store_full" {
                return (Span { asked, ..span }, json);
            }
        }
    }

    /// A FIFO stream, and half of the other batches, are retried with deduplication ids.
    async fn produce(mut self, kind: &'static str, queue: &'static str) {
        let (path, stream) = (format!("{kind}/{queue}/messages/batch"), self.number);
        let mut acknowledged_at = Instant::now();
        for first in (0..).step_by(BATCH as usize) {
            if self.done.is_cancelled() {
                return;
            }
            let padding = (self.pace == Pace::InBursts)
                .then(|| json!({"padding": {"value": ".".repeat(PADDING_BYTES)}}));
            match (kind, self.pace) {
                ("topics", _) => sleep_ms(PUBLISHERS_PAUSE_MS).await,
                (_, Pace::InBursts) => sleep_ms(STEADY_PAUSE_MS).await,
                (_, Pace::FlatOut) => {}
            }
            let is_fifo = queue.ends_with(".fifo");
            let retries = is_fifo || self.random.random_bool(0.5);
            let keys = (first..first + BATCH).map(|position| (stream, position));
            let message = |key| {
                json!({
                    "messageBody": body_of(key),
                    "attributes": padding,
                    "groupId": is_fifo.then(|| stream.to_string()),
                    "deduplicationId": retries.then(|| format!("{key:?}").replace(' ', "")),
                })
            };
            let request = json!({"messages": keys.clone().map(message).collect::<Vec<_>>()});
            let outcome = match retries {
                true if self.insist("POST", &path, request.clone()).await.1["results"]
                    .is_array() =>
                {
                    Outcome::Acknowledged
                }
                true => Outcome::Unknown,
                false => self.call("POST", &path, request).await.0,
            };
            let mut history = self.history();
            if outcome == Outcome::Acknowledged {
                let pause = std::mem::replace(&mut acknowledged_at, Instant::now()).elapsed();
                history.longest_pause = history.longest_pause.max(pause);
                history.acknowledged += BATCH as usize;
            }
            history.sends.extend(keys.map(|key| (key, outcome)));
        }
    }

    async fn consume(mut self, queue: &'static str) {
        while !self.done.is_cancelled() {
            let wanted = self.random.random_range(10..=50);
            if self.take(queue, wanted, 0.9).await == 0 {
                sleep_ms(10).await;
            }
            // All are away at the same times.
            while self.pace == Pace::InBursts && !self.done.is_cancelled() && is_between_bursts() {
                sleep_ms(50).await;
            }
        }
    }

    /// Receives, and settles what it gets. Returns how many messages the first receive gave.
    pub async fn take(&mut self, queue: &str, wanted: u32, diligence: f64) -> usize {
        let request = json!({"maxMessages": wanted, "visibilityTimeoutSeconds": LEASE.as_secs()});
        let path = format!("queues/{queue}/messages/receive");
        let (_, mut received, mut reply) = self.call("POST", &path, request.clone()).await;
        let count = reply["messages"].as_array().map_or(0, Vec::len);
        while let Some(messages) = reply["messages"].as_array().filter(|all| !all.is_empty()) {
            let Some(deletion) = self.settle(queue, messages, received, &request, diligence).await
            else {
                break;
            };
            (received, reply) = deletion;
        }
        count
    }

    /// Deletes, alone or within the next receive; or releases; or now and then walks away. Returns
    /// the reply to a delete.
    async fn settle(
        &mut self,
        queue: &str,
        messages: &[Value],
        received: Span,
        next_receive: &Value,
        diligence: f64,
    ) -> Option<(Span, Value)> {
        let (path, handles) = (format!("queues/{queue}/messages"), receipts(messages));
        let (mut held_until, mut deletion) = (received.asked + LEASE, None);
        if !DOOMED.contains(&queue) && self.random.random_bool(diligence) {
            let (route, request, results) = if self.random.random_bool(0.5) {
                ("delete", json!({"receiptHandles": handles}), "results")
            } else {
                let mut request = next_receive.clone();
                request["delete"] = json!(handles);
                ("receive", request, "deleted")
            };
            deletion =
                Some((self.call("POST", &format!("{path}/{route}"), request).await, results));
        } else if diligence == 1.0 || self.random.random_bool(0.95) {
            held_until = held_until.min(Instant::now());
            let release = json!({"receiptHandles": handles, "visibilityTimeoutSeconds": 0});
            self.call("POST", &format!("{path}/visibility"), release).await;
        }
        let delivery = |(n, message): (usize, &Value)| Delivery {
            queue: queue.to_owned(),
            body: text(&message["messageBody"]),
            message_id: text(&message["messageId"]),
            received,
            held_until,
            delete: deletion.as_ref().map(|((outcome, span, reply), results)| {
                let was_refused = reply[results][n]["error"].is_object();
                (if was_refused { Outcome::Refused } else { *outcome }, *span)
            }),
        };
        self.history().deliveries.extend(messages.iter().enumerate().map(delivery));
        deletion.map(|((_, span, reply), _)| (span, reply))
    }

    async fn contend(mut self) {
        for turn in 0.. {
            if self.done.is_cancelled() {
                return;
            }
            let id = format!("{}-{turn}", self.number);
            let request =
                json!({"waitSeconds": 1, "leaseSeconds": LEASE.as_secs(), "requestId": id});
            let (span, hold) = self.insist("POST", "locks/report/acquire", request).await;
            if let Some(fence) = hold["fencingToken"].as_u64() {
                sleep_ms(self.random.random_range(1..20)).await;
                self.history().holds.push(Tenure {
                    from: span.answered,
                    until: Instant::now().min(span.asked + LEASE),
                    fence,
                });
                self.insist(
                    "POST",
                    "locks/report/release",
                    json!({"leaseToken": hold["leaseToken"], "requestId": id}),
                )
                .await;
            }
        }
    }

    async fn visit(mut self) {
        for turn in 0.. {
            if self.done.is_cancelled() {
                return;
            }
            let user = format!("user_id={}-{turn}", self.number);
            let (joined, _) = self.insist("POST", &format!("queue?{user}"), Value::Null).await;
            let mut visit = Visit { joined, last_waiting: None, seat: None };
            loop {
                let (span, standing) =
                    self.insist("GET", &format!("queue/rank?{user}"), Value::Null).await;
                sleep_ms(self.random.random_range(5..30)).await;
                match standing["state"].as_str() {
                    Some("waiting") => visit.last_waiting = Some(span.asked),
                    Some("admitted") => {
                        break visit.seat =
                            Some(Tenure { from: span.answered, until: Instant::now(), fence: 0 });
                    }
                    _ => break,
                }
            }
            self.history().visits.push(visit);
            self.insist("DELETE", &format!("queue?{user}"), Value::Null).await;
        }
    }
}
