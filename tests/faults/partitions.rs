//! Cuts in the network, with each node, Sentinel and server on a host of its own.

use std::time::Duration;

use tokio::time::sleep;

use crate::{
    rig::{ONE_AT_A_TIME, Rig, Store, has_the_dead_letters, run},
    support::*,
    verdict::Anomalies,
};

/// Long enough for a failover, and for silent links to be given up.
const LONG: Duration = Duration::from_secs(18);
/// Long enough for a failover. The links survive it.
const SHORT: Duration = Duration::from_secs(9);

/// The hosts, by their part in the shard that is cut.
struct Cast<'a> {
    primary: &'a Node,
    near_replica: &'a Node,
    far_replica: &'a Node,
    /// The Sentinels, or the Cluster's other primaries.
    voters: Vec<&'a Host>,
    near_server: &'a Host,
    store: Vec<&'a Host>,
    everyone: Vec<&'a Host>,
}

impl<'a> Cast<'a> {
    fn of(rig: &'a Rig) -> Self {
        let Redis { nodes, sentinels, .. } = &rig.redis;
        let primary = &nodes[rig.busiest_primary().unwrap()];
        let replicas: Vec<_> = nodes.iter().filter(|node| node.is_replica_of(primary)).collect();
        let others = nodes.iter().filter(|node| node.is_primary() && !std::ptr::eq(*node, primary));
        let store: Vec<_> = nodes.iter().chain(sentinels).map(host).collect();
        let servers = rig.servers.each_ref().map(|server| &server.launch.port.host);
        Self {
            primary,
            near_replica: replicas[0],
            far_replica: replicas[1],
            voters: sentinels.iter().chain(others).map(host).collect(),
            near_server: servers[1],
            everyone: [&store[..], &servers].concat(),
            store,
        }
    }

    /// The primary, one replica, and one voter of three: on a Cluster, that is the primary itself.
    fn zone(&self) -> Vec<&'a Host> {
        [&[host(self.primary), host(self.near_replica)], &self.voters[2..]].concat()
    }

    /// Holds the cut for that long, and until one of `successors`, if any, has been promoted.
    async fn cut(&self, side: &[&Host], among: &[&Host], time: Duration, successors: &[&Node]) {
        let is_across = |host: &&Host| side.iter().all(|inside| inside.ip != host.ip);
        let _cut = Cut::between(side, &among.iter().copied().filter(is_across).collect::<Vec<_>>());
        sleep(time).await;
        eventually!(successors.is_empty() || successors.iter().copied().any(has_the_dead_letters));
    }
}

fn host(node: &Node) -> &Host {
    &node.port.host
}

async fn a_zone(cast: Cast<'_>) {
    let side = [cast.zone(), vec![cast.near_server]].concat();
    cast.cut(&side, &cast.everyone, LONG, &[cast.far_replica]).await;
}

async fn a_zone_that_the_servers_still_reach(cast: Cast<'_>) {
    cast.cut(&cast.zone(), &cast.store, LONG, &[cast.far_replica]).await;
}

async fn a_primary_alone(cast: Cast<'_>) {
    let successors = [cast.near_replica, cast.far_replica];
    cast.cut(&[host(cast.primary)], &cast.everyone, SHORT, &successors).await;
}

async fn a_replica_alone(cast: Cast<'_>) {
    cast.cut(&[host(cast.far_replica)], &cast.everyone, SHORT, &[]).await;
}

async fn the_voters_alone(cast: Cast<'_>) {
    cast.cut(&cast.voters, &cast.everyone, SHORT, &[]).await;
}

async fn run_privately(
    name: &str,
    store: Store,
    fault: impl AsyncFn(&mut Rig),
) -> Option<Anomalies> {
    let is_inside = {
        let _alone = ONE_AT_A_TIME.lock().await;
        enter_sandbox()
    };
    let until_healed = async |rig: &mut Rig, _| {
        fault(rig).await;
        rig.redis.wait_until_whole().await;
    };
    if is_inside { Some(run(name, store, until_healed).await) } else { None }
}

macro_rules! partitions {
    ($($cut:ident),+) => {$(
        mod $cut {
            partitions!($cut under sentinel, Sentinel);
            partitions!($cut under cluster, Cluster);
        }
    )+};
    ($cut:ident under $name:ident, $store:ident) => {
        #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
        async fn $name() {
            use super::{Anomalies, Cast, Rig, Store};
            let name = concat!(stringify!($cut), " under ", stringify!($name));
            let fault = async |rig: &mut Rig| super::$cut(Cast::of(rig)).await;
            if let Some(anomalies) = super::run_privately(name, Store::$store, fault).await {
                assert_eq!(anomalies, Anomalies::new());
            }
        }
    };
}

partitions!(
    a_zone,
    a_zone_that_the_servers_still_reach,
    a_primary_alone,
    a_replica_alone,
    the_voters_alone
);

/// The control. A server that is given the primary's own address asks no Sentinel, and with a short
/// `repl-timeout` it excuses a replica that is merely silent.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn the_checker_reports_losses_when_a_silent_replica_is_excused() {
    let fault = async |rig: &mut Rig| {
        let primary = &rig.redis.nodes[rig.busiest_primary().unwrap()];
        primary.call(&["CONFIG", "SET", "repl-timeout", "2"]);
        let plain = format!("redis://{}", primary.address());
        restart_on(&mut rig.servers[1], &plain).await;
        a_zone(Cast::of(rig)).await;
        rig.redis.wait_until_whole().await;
        restart_on(&mut rig.servers[1], &rig.redis.url()).await;
        // Visitors whose leaving was lost would keep their seats, and the others would wait for ever.
        eventually!(
            rig.tenant.client.try_post("/api/v1/rooms/default/reset", json!({})).await.is_some()
        );
    };
    if let Some(anomalies) = run_privately("silent_replica_excused", Store::Sentinel, fault).await {
        assert!(anomalies.contains_key("lost"), "{anomalies:?}");
    }
}

async fn restart_on(server: &mut Server, url: &str) {
    server.kill();
    server.launch.set_env("USHER_REDIS_URL", url);
    server.start_again().await;
}
