//! Sets up a store and two servers, and runs the workload through a fault.

use tokio::sync::Mutex;

use crate::{
    support::*,
    verdict::{Anomalies, judge},
    workload::{Pace, SEATS, Workload},
};

/// A second scenario's load would be a second fault.
pub static ONE_AT_A_TIME: Mutex<()> = Mutex::const_new(());

pub struct Rig {
    pub servers: [Server; 2],
    pub tenant: Tenant,
    pub proxy: Option<Proxy>,
    pub redis: Redis,
}

pub enum Store {
    Single,
    BehindProxy,
    Sentinel,
    Cluster,
    /// Under `relaxed`, with persistence off.
    Forgetful,
}

impl Rig {
    pub async fn start(redis: Redis, has_proxy: bool, adjust: impl Fn(Launch) -> Launch) -> Self {
        let proxy = if has_proxy { Some(Proxy::to(&redis).await) } else { None };
        let url = proxy.as_ref().map_or(redis.url(), Proxy::url);
        let launch = || adjust(Launch::on(&redis).env("USHER_REDIS_URL", &url)).start();
        let servers = [launch().await, launch().await];
        Self { tenant: servers[0].tenant("team").await, servers, proxy, redis }
    }

    /// The primary that has the dead letters' target, which every kind of traffic reaches.
    pub fn busiest_primary(&self) -> Option<usize> {
        self.redis.nodes.iter().position(has_the_dead_letters)
    }
}

pub fn has_the_dead_letters(node: &Node) -> bool {
    node.is_primary() && !node.call(&["KEYS", "*:failures:meta"]).is_empty()
}

fn setting(name: &str, default: usize) -> usize {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

pub async fn run(name: &str, store: Store, fault: impl AsyncFn(&mut Rig, usize)) -> Anomalies {
    let _alone = ONE_AT_A_TIME.lock().await;
    let redis = match store {
        Store::Single | Store::BehindProxy => Redis::start(&[]).await,
        Store::Forgetful => Redis::start(&["--appendonly", "no"]).await,
        Store::Sentinel => Redis::sentinel(2).await,
        Store::Cluster => Redis::cluster(2, 3000).await,
    };
    let durability = if matches!(store, Store::Forgetful) { "relaxed" } else { "" };
    let adjust = |launch: Launch| launch.env("USHER_DURABILITY", durability);
    let mut rig = Rig::start(redis, matches!(store, Store::BehindProxy), adjust).await;
    check(name, &mut rig, Pace::FlatOut, fault).await
}

pub async fn check(
    name: &str,
    rig: &mut Rig,
    pace: Pace,
    mut fault: impl AsyncFnMut(&mut Rig, usize),
) -> Anomalies {
    let workload = Workload::start(&rig.servers, &rig.tenant, pace).await;
    // A snapshot that holds the tenant and its queues, so that only messages are at stake.
    rig.redis.call(&["SAVE"]);
    let messages = setting("SOAK_MESSAGES", 2000);
    workload.progress(messages).await;
    for round in 0..setting("SOAK_ROUNDS", 1) {
        fault(rig, round).await;
        workload.progress(messages).await;
    }
    let history = workload.finish().await;
    let anomalies = judge(&history, SEATS);
    let (sent, holds, visits, failed) =
        (history.acknowledged, history.holds.len(), history.visits.len(), history.failed_calls);
    let (redrives, pause) = (history.redrives, history.longest_pause.as_secs_f32());
    let piped = history.deliveries.iter().filter(|one| one.queue == "billing").count();
    assert!(piped > 0);
    println!(
        "\n{name}: {sent} messages, {piped} through the pipeline, {redrives} redrives, {holds} holds, {visits} visits, {failed} failed calls, \
         longest pause {pause:.1} s; anomalies: {anomalies:?}"
    );
    anomalies
}
