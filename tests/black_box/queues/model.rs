//! Seeded random sequences of operations agree with a simple model of a queue.
//!
//! Every timeout and delay is either zero or longer than the test, so no step depends on timing.

use std::collections::BTreeMap;

use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};

use crate::support::*;

const LONG: u32 = 3600;
const MAX_RECEIVES: u64 = 2;
const STATES: [&str; 4] = ["ready", "delayed", "inFlight", "dead"];

#[derive(Clone, Copy, Debug, PartialEq)]
enum State {
    Ready,
    Delayed,
    InFlight,
    Dead,
}

#[derive(Debug)]
struct Message {
    id: String,
    body: String,
    group: Option<&'static str>,
    state: State,
    receives: u64,
    receipt: Option<Value>,
}

struct Model {
    queue: Queue,
    random: StdRng,
    fifo: bool,
    groups: &'static [Option<&'static str>],
    cap: usize,
    /// In the order in which each group delivers.
    messages: Vec<Message>,
    deliveries: Vec<Value>,
    deduplicated: BTreeMap<u8, String>,
    deaths: Vec<String>,
}

impl Model {
    fn position(&self, id: &Value) -> Option<usize> {
        self.messages.iter().position(|message| message.id == *id)
    }

    /// The messages that a receive may return now.
    fn deliverable(&self) -> Vec<&Message> {
        let of_group = |group: &Option<&str>| {
            let line: Vec<_> = self
                .messages
                .iter()
                .filter(|m| m.group == *group && m.state != State::Dead)
                .collect();
            let busy = line.iter().filter(|m| m.state == State::InFlight).count();
            let room = if group.is_some() { self.cap.saturating_sub(busy) } else { usize::MAX };
            let is_fit = |m: &&Message| m.state == State::Ready && m.receives < MAX_RECEIVES;
            let fit = line.into_iter().take_while(|m| !self.fifo || is_fit(m)).filter(is_fit);
            fit.take(room).collect::<Vec<_>>()
        };
        self.groups.iter().flat_map(of_group).collect()
    }

    /// A FIFO message dies only once nothing of its group is ahead of it.
    fn bury_exhausted(&mut self) {
        for i in 0..self.messages.len() {
            let (ahead, message) = (&self.messages[..i], &self.messages[i]);
            let is_blocked = self.fifo
                && ahead.iter().any(|m| m.group == message.group && m.state != State::Dead);
            if message.state == State::Ready && message.receives >= MAX_RECEIVES && !is_blocked {
                self.deaths.push(message.id.clone());
                self.messages[i].state = State::Dead;
            }
        }
    }

    async fn send(&mut self) {
        let group = *self.groups.choose(&mut self.random).unwrap();
        let is_delayed = !self.fifo && self.random.random_bool(0.1);
        let duplicate = self.random.random_bool(0.2).then(|| self.random.random_range(0..5_u8));
        // Large ones take their own way to the store and back.
        let body = "x".repeat(if self.random.random_bool(0.15) { 30_000 } else { 1 });
        let request = json!({
            "messageBody": body,
            "groupId": group,
            "delaySeconds": is_delayed.then_some(LONG),
            "deduplicationId": duplicate.map(|n| n.to_string()),
        });
        let id = self.queue.send_with(request).await;
        if let Some(first) = duplicate.and_then(|n| self.deduplicated.insert(n, id.clone())) {
            return assert_eq!(id, first);
        }
        let state = if is_delayed { State::Delayed } else { State::Ready };
        self.messages.push(Message { id, body, group, state, receives: 0, receipt: None });
    }

    async fn receive(&mut self) {
        let (wanted, lapses) = (self.random.random_range(1..=5), self.random.random_bool(0.3));
        let count = self.random.random_range(0..5_usize).saturating_sub(2);
        let (deletes, expected) = self.pick_deletes(count);
        let timeout = if lapses { 0 } else { LONG };
        let request = json!({"maxMessages": wanted, "visibilityTimeoutSeconds": timeout, "delete": receipts(&deletes)});
        let reply = self.queue.post("/messages/receive", request).await.expect(200);
        assert_eq!(outcomes(&reply["deleted"]), expected);
        let received = reply["messages"].as_array().unwrap().clone();
        self.bury_exhausted();

        let mut deliverable = self.deliverable();
        assert_eq!(received.len(), wanted.min(deliverable.len()));
        for delivery in &received {
            let at = deliverable
                .iter()
                .position(|m| m.id == delivery["messageId"])
                .expect("not deliverable");
            let message = deliverable.remove(at);
            // Among ungrouped messages, only those that were never delivered have a set order.
            let is_ordered = |m: &Message| {
                m.group.is_some() || (m.receives == 0 && !self.deaths.contains(&m.id))
            };
            let overtook =
                |m: &&Message| m.group == message.group && is_ordered(m) && is_ordered(message);
            assert!(!deliverable[..at].iter().any(overtook), "out of order");
        }
        for delivery in received {
            let at = self.position(&delivery["messageId"]).unwrap();
            let message = &mut self.messages[at];
            message.receives += 1;
            assert_eq!(delivery["messageBody"], message.body);
            assert_eq!(delivery["receiveCount"], message.receives);
            message.receipt = Some(delivery["receiptHandle"].clone());
            message.state = if lapses { State::Ready } else { State::InFlight };
            self.deliveries.push(delivery);
        }
    }

    /// A recent delivery, where its message is, and whether it is the latest one.
    fn pick_delivery(&mut self) -> Option<(Value, Option<(usize, bool)>)> {
        let recent = &self.deliveries[self.deliveries.len().saturating_sub(8)..];
        let delivery = recent.choose(&mut self.random)?.clone();
        let is_latest =
            |at: usize| self.messages[at].receipt.as_ref() == Some(&delivery["receiptHandle"]);
        let found = self.position(&delivery["messageId"]).map(|at| (at, is_latest(at)));
        Some((delivery, found))
    }

    /// Removes what deleting some recent deliveries would, and returns them with their outcomes.
    fn pick_deletes(&mut self, count: usize) -> (Vec<Value>, Vec<&'static str>) {
        let picks: Vec<_> = (0..count).filter_map(|_| self.pick_delivery()).collect();
        let is_deleted = |id: &str| {
            picks.iter().any(|(delivery, found)| {
                delivery["messageId"] == id && matches!(found, Some((_, true)))
            })
        };
        self.messages.retain(|message| !is_deleted(&message.id));
        let outcome =
            |found| if matches!(found, Some((_, false))) { "stale_receipt" } else { "ok" };
        picks.into_iter().map(|(delivery, found)| (delivery, outcome(found))).unzip()
    }

    async fn delete(&mut self) {
        let (deliveries, expected) = self.pick_deletes(1);
        assert_eq!(self.queue.delete(&deliveries).await, expected);
    }

    async fn change_visibility(&mut self) {
        let Some((delivery, found)) = self.pick_delivery() else { return };
        let releases = self.random.random_bool(0.7);
        let expected = match found.map(|(at, is_latest)| (&mut self.messages[at], is_latest)) {
            None | Some((Message { state: State::Dead, .. }, _)) => "message_not_found",
            Some((message, true)) if !self.fifo || message.state == State::InFlight => {
                message.state = if releases { State::Ready } else { State::InFlight };
                "ok"
            }
            Some(_) => "stale_receipt",
        };
        assert_eq!(self.queue.hide(&[delivery], if releases { 0 } else { LONG }).await, [expected]);
    }

    async fn cancel(&mut self) {
        if !self.messages.is_empty() {
            let id = self.messages.remove(self.random.random_range(0..self.messages.len())).id;
            self.queue.cancel(&id).await.expect(204);
            self.queue.cancel(&id).await.expect(404);
        }
    }

    async fn redrive(&mut self) {
        let dead = self.queue.peek("dead").await;
        assert_eq!(
            self.queue.post("/redrive", json!({})).await.expect(200)["redrivenCount"],
            dead.len()
        );
        for letter in dead {
            let message = self.messages.remove(self.position(&letter["messageId"]).unwrap());
            self.messages.push(Message {
                state: State::Ready,
                receives: 0,
                receipt: None,
                ..message
            });
        }
    }

    async fn purge(&mut self) {
        let dead = self.random.random_bool(0.5);
        self.queue.post("/purge", json!({"state": dead.then_some("dead")})).await.expect(200);
        self.messages.retain(|message| (message.state == State::Dead) != dead);
        self.deduplicated.retain(|_, _| dead);
    }

    async fn compare(&mut self) {
        let ids_in = |state| {
            let mut ids: Vec<_> =
                self.messages.iter().filter(|m| m.state == state).map(|m| m.id.clone()).collect();
            ids.sort();
            ids
        };
        let expected = [State::Ready, State::Delayed, State::InFlight, State::Dead].map(ids_in);
        assert_eq!(self.queue.counts().await, expected.each_ref().map(|ids| ids.len() as u64));
        let state = self.random.random_range(0..STATES.len());
        let mut ids: Vec<_> =
            self.queue.peek(STATES[state]).await.iter().map(|m| text(&m["messageId"])).collect();
        ids.sort();
        assert_eq!(ids, expected[state], "{}", STATES[state]);
    }
}

async fn agrees(suffix: &str, groups: &'static [Option<&'static str>]) {
    let stack = Stack::start().await;
    for seed in 0..4 {
        let cap = (seed % 2 == 1).then_some(2);
        let attributes = json!({"maxReceiveCount": MAX_RECEIVES, "maxInFlightPerGroup": cap});
        let mut model = Model {
            queue: stack.queue(&format!("seed-{seed}{suffix}"), attributes).await,
            random: StdRng::seed_from_u64(seed),
            fifo: !suffix.is_empty(),
            groups,
            cap: cap.unwrap_or(usize::MAX),
            messages: Vec::new(),
            deliveries: Vec::new(),
            deduplicated: BTreeMap::new(),
            deaths: Vec::new(),
        };
        for step in 0..400 {
            println!("seed {seed}, step {step}");
            match model.random.random_range(0..100) {
                0..30 => model.send().await,
                30..55 => model.receive().await,
                55..72 => model.delete().await,
                72..90 => model.change_visibility().await,
                90..96 => model.cancel().await,
                96..99 => model.redrive().await,
                _ => model.purge().await,
            }
            model.bury_exhausted();
            model.compare().await;
        }
        assert!(!model.deaths.is_empty());

        // With every message gone, no index may hold anything.
        for message in model.messages {
            model.queue.cancel(&message.id).await.expect(204);
        }
        assert!(model.queue.receive_up_to(1).await.is_empty());
        let mut keys = stack.redis.keys(&format!("*:seed-{seed}{suffix}:*"));
        keys.retain(|key| !key.ends_with(":meta") && !key.contains(":memo"));
        assert_eq!(keys, [""; 0]);
        assert_eq!(
            model.queue.describe().await["stats"]["storedBytes"],
            250 * model.deduplicated.len()
        );
        model.queue.destroy().await;
        let usage = stack.server.admin().get(&stack.tenant.admin_path()).await.json();
        assert_eq!(usage["usage"]["storedBytes"], 0);
    }
}

#[tokio::test]
async fn standard_queue() {
    agrees("", &[None]).await;
}

#[tokio::test]
async fn fair_queue() {
    agrees("", &[None, Some("a"), Some("ab"), Some("b")]).await;
}

#[tokio::test]
async fn fifo_queue() {
    agrees(".fifo", &[Some("a"), Some("ab"), Some("b")]).await;
}
