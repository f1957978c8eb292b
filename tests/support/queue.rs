use super::{Client, Reply, Server, Value, json};

#[track_caller]
pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string")).to_owned()
}

pub fn bodies(messages: &[Value]) -> Vec<String> {
    messages.iter().map(|message| text(&message["messageBody"])).collect()
}

pub fn receipts(messages: &[Value]) -> Vec<String> {
    messages.iter().map(|message| text(&message["receiptHandle"])).collect()
}

fn list(value: &Value) -> Vec<Value> {
    value.as_array().unwrap().clone()
}

/// `ok`, or the error's code, for each result.
pub fn outcomes(results: &Value) -> Vec<String> {
    let outcome = |result: &Value| result["error"]["code"].as_str().unwrap_or("ok").to_owned();
    list(results).iter().map(outcome).collect()
}

#[derive(Clone)]
pub struct Queue {
    pub client: Client,
    pub path: String,
}

impl Queue {
    pub fn named(client: &Client, name: &str) -> Self {
        Self { client: client.clone(), path: format!("/api/v1/queues/{name}") }
    }

    pub fn via(&self, server: &Server) -> Self {
        Self { client: self.client.via(server), path: self.path.clone() }
    }

    pub async fn post(&self, route: &str, body: Value) -> Reply {
        self.client.post(&format!("{}{route}", self.path), body).await
    }

    pub async fn try_post(&self, route: &str, body: Value) -> Option<Value> {
        self.client.try_post(&format!("{}{route}", self.path), body).await
    }

    pub async fn configure(&self, attributes: Value) -> Reply {
        self.client.patch(&self.path, json!({"attributes": attributes})).await
    }

    pub async fn destroy(&self) {
        self.client.delete(&self.path).await.expect(204);
    }

    pub async fn send(&self, body: &str) -> String {
        self.send_with(json!({"messageBody": body})).await
    }

    pub async fn send_with(&self, message: Value) -> String {
        text(&self.post("/messages", message).await.expect(201)["messageId"])
    }

    pub async fn send_all(&self, messages: impl IntoIterator<Item = Value>) {
        for batch in messages.into_iter().collect::<Vec<_>>().chunks(100) {
            let reply = self.post("/messages/batch", json!({"messages": batch})).await.expect(200);
            assert_eq!(outcomes(&reply["results"]), vec!["ok"; batch.len()]);
        }
    }

    /// Sends the numbers below `count` as bodies.
    pub async fn fill(&self, count: usize) {
        self.send_all((0..count).map(|n| json!({"messageBody": n.to_string()}))).await;
    }

    pub async fn receive(&self, request: Value) -> Vec<Value> {
        list(&self.post("/messages/receive", request).await.expect(200)["messages"])
    }

    pub async fn receive_up_to(&self, count: usize) -> Vec<Value> {
        self.receive(json!({"maxMessages": count})).await
    }

    /// Waits for one if need be.
    pub async fn receive_one(&self) -> Value {
        self.receive(json!({"waitSeconds": 30})).await.pop().expect("no message came")
    }

    /// Receives messages and lets their timeouts end at once.
    pub async fn let_time_out(&self, count: usize) -> Vec<Value> {
        self.receive(json!({"maxMessages": count, "visibilityTimeoutSeconds": 0})).await
    }

    /// Receives and deletes until nothing is ready.
    pub async fn drain(&self) -> Vec<Value> {
        let (mut all, mut last) = (Vec::new(), Vec::new());
        loop {
            last = self.receive(json!({"maxMessages": 100, "delete": receipts(&last)})).await;
            if last.is_empty() {
                return all;
            }
            all.extend(last.clone());
        }
    }

    /// Makes a call that takes the messages' receipts, and the fields of `request`.
    pub async fn settle(
        &self,
        action: &str,
        messages: &[Value],
        mut request: Value,
    ) -> Vec<String> {
        request["receiptHandles"] = receipts(messages).into();
        outcomes(&self.post(&format!("/messages/{action}"), request).await.expect(200)["results"])
    }

    pub async fn delete(&self, messages: &[Value]) -> Vec<String> {
        self.settle("delete", messages, json!({})).await
    }

    pub async fn hide(&self, messages: &[Value], seconds: u32) -> Vec<String> {
        self.settle("visibility", messages, json!({"visibilityTimeoutSeconds": seconds})).await
    }

    /// How many went; and how many were no dead letters, had no source, and had one out of reach.
    pub async fn redrive(&self, request: Value) -> (u64, [u64; 3]) {
        let reply = self.post("/redrive", request).await.expect(200);
        let skipped = ["notDeadLetters", "sourceMissing", "sourceOutOfReach"]
            .map(|why| reply["skipped"][why].as_u64().unwrap());
        assert_eq!(reply["skippedCount"], skipped.iter().sum::<u64>());
        (reply["redrivenCount"].as_u64().unwrap(), skipped)
    }

    pub async fn cancel(&self, id: &str) -> Reply {
        self.client.delete(&format!("{}/messages/{id}", self.path)).await
    }

    /// Every page.
    pub async fn peek(&self, state: &str) -> Vec<Value> {
        let (mut all, mut cursor) = (Vec::new(), String::new());
        loop {
            let path = format!("{}/messages?state={state}&cursor={cursor}", self.path);
            let page = self.client.get(&path).await.expect(200);
            all.extend(list(&page["messages"]));
            match page["nextCursor"].as_str() {
                Some(next) => cursor = next.to_owned(),
                None => return all,
            }
        }
    }

    pub async fn describe(&self) -> Value {
        self.client.get(&self.path).await.expect(200)
    }

    /// Ready, delayed, in flight and dead.
    pub async fn counts(&self) -> [u64; 4] {
        let stats = &self.describe().await["stats"];
        ["ready", "delayed", "inFlight", "dead"].map(|name| stats[name].as_u64().unwrap())
    }
}
