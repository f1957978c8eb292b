//! An operator who redrives dead letters, and then at once purges or deletes the queue that held them.
//!
//! Each round has queues of its own, so that a call whose outcome was unknown cannot touch a later one's.

use rand::RngExt;

use crate::{
    history::{Key, Outcome, body_of},
    support::*,
    workload::Actor,
};

const LETTERS: u64 = 10;
/// Of which the first two are sources, and the last holds their dead letters.
const QUEUES_PER_ROUND: u64 = 3;

impl Actor {
    pub async fn operate(mut self) {
        for round in 0.. {
            if self.done.is_cancelled() {
                return;
            }
            let holder = format!("holder-{}-{round}", self.number);
            let sources =
                ["a", "b"].map(|letter| format!("source-{}-{round}{letter}", self.number));
            let first = |queue| (round * QUEUES_PER_ROUND + queue) * LETTERS;
            self.insist("POST", "queues", json!({"queueName": holder})).await;
            for (source, number) in sources.iter().zip(0..) {
                self.make_dead_letters(source, &holder, first(number)).await;
            }
            let (bystanders, were_sent_once) = self.send_letters(&holder, first(2)).await;

            self.insist("POST", &format!("queues/{holder}/redrive"), json!({})).await;
            if self.random.random_bool(0.5) {
                self.insist("POST", &format!("queues/{holder}/purge"), json!({})).await;
            } else {
                self.insist("DELETE", &format!("queues/{holder}"), Value::Null).await;
                self.insist("POST", "queues", json!({"queueName": holder})).await;
            }
            // A send that was tried twice may be stored again after the purge.
            let fate = if were_sent_once { Outcome::Purged } else { Outcome::Unknown };
            self.history().sends.extend(bystanders.into_iter().map(|key| (key, fate)));
            self.take(&holder, 100, 1.0).await;

            for source in sources {
                let is_back = self.take(&source, 100, 1.0).await == LETTERS as usize;
                if !is_back || !self.is_empty(&source).await {
                    self.history().awaited_queues.push(source);
                }
            }
            self.history().redrives += 1;
        }
    }

    /// Returns once they are all in `holder`, and `source` makes no more.
    async fn make_dead_letters(&mut self, source: &str, holder: &str, first: u64) {
        let attributes = json!({"maxReceiveCount": 1, "deadLetterTargetArn": holder});
        self.insist("POST", "queues", json!({"queueName": source, "attributes": attributes})).await;
        self.send_letters(source, first).await;
        while !self.is_empty(source).await {
            let request = json!({"maxMessages": 7, "visibilityTimeoutSeconds": 0});
            self.call("POST", &format!("queues/{source}/messages/receive"), request).await;
            sleep_ms(10).await;
        }
        let attributes = json!({"maxReceiveCount": null, "deadLetterTargetArn": null});
        self.insist("PATCH", &format!("queues/{source}"), json!({"attributes": attributes})).await;
    }

    /// Also returns whether the first try was acknowledged.
    async fn send_letters(&mut self, queue: &str, first: u64) -> (Vec<Key>, bool) {
        let keys: Vec<_> =
            (first..first + LETTERS).map(|position| (self.number, position)).collect();
        let message =
            |key: &Key| json!({"messageBody": body_of(*key), "deduplicationId": key.1.to_string()});
        let request = json!({"messages": keys.iter().map(message).collect::<Vec<_>>()});
        let path = format!("queues/{queue}/messages/batch");
        let was_prompt = self.call("POST", &path, request.clone()).await.0 == Outcome::Acknowledged;
        let is_stored =
            was_prompt || self.insist("POST", &path, request).await.1["results"].is_array();
        let outcome = if is_stored { Outcome::Acknowledged } else { Outcome::Unknown };
        self.history().sends.extend(keys.iter().map(|key| (*key, outcome)));
        (keys, was_prompt)
    }

    pub async fn is_empty(&mut self, queue: &str) -> bool {
        let (_, reply) = self.insist("GET", &format!("queues/{queue}"), Value::Null).await;
        ["ready", "inFlight", "dead"]
            .iter()
            .all(|name| reply["stats"][name].as_u64().unwrap_or(0) == 0)
    }
}
