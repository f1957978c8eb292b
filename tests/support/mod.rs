mod client;
#[allow(dead_code, reason = "only the history checker cuts the network")]
mod host;
mod node;
mod port;
mod proxy;
mod queue;
mod redis;
#[allow(dead_code, reason = "only the history checker has S3")]
mod s3;
mod server;
#[allow(dead_code, reason = "the history checker only subscribes")]
mod topic;

use std::{
    fs,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

pub use serde_json::{Value, json};

pub use self::{
    client::{Client, Reply},
    node::Node,
    port::Port,
    proxy::Proxy,
    queue::{Queue, bodies, outcomes, receipts, text},
    redis::Redis,
    server::{ADMIN_TOKEN, Launch, SECRET, Server, Tenant, is_running, signal},
};
#[allow(unused_imports, reason = "likewise")]
pub use self::{
    host::{Cut, Host, enter_sandbox},
    s3::S3,
};

/// Only a test that is failing waits this long.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// Waits until a condition holds.
macro_rules! eventually {
    ($condition:expr) => {{
        let deadline = $crate::support::Deadline::new(stringify!($condition));
        while !$condition {
            deadline.pause().await;
        }
    }};
}

pub(crate) use eventually;

pub struct Deadline(Instant, &'static str);

impl Deadline {
    pub fn new(what: &'static str) -> Self {
        Self(Instant::now() + PATIENCE, what)
    }

    pub async fn pause(&self) {
        assert!(Instant::now() < self.0, "never came true: {}", self.1);
        sleep_ms(20).await;
    }
}

#[track_caller]
pub fn assert_mentions(output: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(output.contains(phrase), "{phrase:?} is not in: {output}");
    }
}

pub async fn sleep_ms(millis: u64) {
    tokio::time::sleep(Duration::from_millis(millis)).await;
}

/// What every store has in a spill folder, but for its mark.
pub fn spill_objects(folder: &Path) -> Vec<PathBuf> {
    let within = |folder: PathBuf| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    within(folder.to_owned()).flat_map(within).filter(|file| !file.ends_with("owner")).collect()
}

/// A store, a server on it, and a tenant.
pub struct Stack {
    pub tenant: Tenant,
    pub server: Server,
    pub redis: Redis,
}

impl Stack {
    pub async fn start() -> Self {
        let redis = Redis::chosen().await;
        let server = Launch::on(&redis).start().await;
        Self { tenant: server.tenant("team").await, server, redis }
    }

    pub async fn second_server(&self) -> Server {
        Launch::on(&self.redis).start().await
    }

    pub async fn queue(&self, name: &str, attributes: Value) -> Queue {
        self.tenant.queue(name, attributes).await
    }
}
