mod command;
mod holding;
mod waiting;

use crate::support::*;

#[derive(Clone)]
struct Lock {
    client: Client,
    path: String,
}

impl Lock {
    fn named(tenant: &Tenant, name: &str) -> Self {
        Self { client: tenant.client.clone(), path: format!("/api/v1/locks/{name}") }
    }

    fn via(&self, server: &Server) -> Self {
        Self { client: self.client.via(server), path: self.path.clone() }
    }

    async fn post(&self, action: &str, request: Value) -> Reply {
        self.client.post(&format!("{}/{action}", self.path), request).await
    }

    async fn acquire(&self, request: Value) -> Value {
        self.post("acquire", request).await.expect(200)
    }

    /// With a lease that outlasts the test.
    async fn wait_for(&self) -> Value {
        self.acquire(json!({"waitSeconds": 30, "leaseSeconds": 600})).await
    }

    async fn is_busy(&self, request: Value) -> bool {
        self.post("acquire", request).await.json()["code"] == "lock_busy"
    }

    async fn with_token(&self, action: &str, hold: &Value, mut request: Value) -> Reply {
        request["leaseToken"] = hold["leaseToken"].clone();
        self.post(action, request).await
    }

    async fn release(&self, hold: &Value) {
        self.with_token("release", hold, json!({})).await.expect(200);
    }

    /// Holders and waiters.
    async fn counts(&self) -> [u64; 2] {
        let lock = self.client.get(&self.path).await.expect(200);
        ["holderCount", "waiterCount"].map(|name| lock[name].as_u64().unwrap())
    }

    /// Starts a wait, and returns once it is in line.
    async fn line_up(&self, mut request: Value) -> tokio::task::JoinHandle<reqwest::Result<Reply>> {
        let (lock, [_, before]) = (self.clone(), self.counts().await);
        request["waitSeconds"] = 60.into();
        let call = tokio::spawn(async move {
            lock.client
                .try_send("POST", &(lock.path + "/acquire"), request.to_string().into())
                .await
        });
        eventually!(self.counts().await[1] > before);
        call
    }
}

async fn granted(call: tokio::task::JoinHandle<reqwest::Result<Reply>>) -> Value {
    tokio::time::timeout(PATIENCE, call).await.unwrap().unwrap().unwrap().expect(200)
}

fn fence(hold: &Value) -> u64 {
    hold["fencingToken"].as_u64().unwrap()
}
