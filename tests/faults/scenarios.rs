//! Crashes, stalls and failovers. Each runs alone, with default settings and two replicas for each
//! primary.

use std::collections::BTreeSet;

use rustix::process::Signal;

use crate::{
    rig::{Rig, Store, run},
    support::*,
    verdict::Anomalies,
};

macro_rules! scenarios {
    ($($name:ident on $store:ident: $fault:expr;)+) => {$(
        #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
        async fn $name() {
            assert_eq!(run(stringify!($name), Store::$store, $fault).await, Anomalies::new());
        }
    )+};
}

scenarios! {
    killed_server on Single: async |rig, round| {
        rig.servers[round % 2].kill();
        sleep_ms(300).await;
        rig.servers[round % 2].start_again().await;
    };
    rolling_restart on Single: async |rig, _| {
        for server in &mut rig.servers {
            server.stop().await;
            server.start_again().await;
        }
    };
    killed_store on Single: kill_store;
    dropped_replies on BehindProxy: async |rig, _| {
        for marker in [":plain-1:", ":ordered.fifo:", ":failures:", ":doomed-1:", ":step-2:", ":topic:", ":report:", ":room:"].repeat(3) {
            rig.proxy.as_ref().unwrap().lose_reply_to(marker);
            eventually!(rig.proxy.as_ref().unwrap().has_lost_it());
            sleep_ms(200).await;
        }
    };
    forgotten_connections on BehindProxy: async |rig, _| rig.proxy.as_ref().unwrap().forget_connections();
    paused_store on Single: async |rig, _| {
        rig.redis.signal(Signal::STOP);
        sleep_ms(4500).await;
        rig.redis.signal(Signal::CONT);
    };
    flushed_script_cache on Single: async |rig, _| {
        for _ in 0..20 {
            assert_eq!(rig.redis.call(&["SCRIPT", "FLUSH"]), "OK");
            sleep_ms(50).await;
        }
    };
    full_memory on Single: async |rig, _| {
        assert_eq!(rig.redis.call(&["CONFIG", "SET", "maxmemory", "1"]), "OK");
        sleep_ms(1500).await;
        rig.redis.call(&["CONFIG", "SET", "maxmemory", "0"]);
    };
    death_of_a_sentinel_primary on Sentinel: kill_a_primary;
    sentinel_failover_of_a_live_primary on Sentinel: async |rig, _| {
        let old = rig.redis.primaries()[0].address();
        eventually!(rig.redis.sentinels[1].call(&["SENTINEL", "FAILOVER", "usher"]) == "OK");
        eventually!(rig.redis.primaries().iter().all(|primary| primary.address() != old));
        rig.redis.wait_until_whole().await;
    };
    death_of_a_cluster_primary on Cluster: kill_a_primary;
    death_of_a_sentinel_replica on Sentinel: kill_a_replica;
    death_of_a_cluster_replica on Cluster: kill_a_replica;
    resharding on Cluster: reshard;
}

#[cfg(target_os = "linux")]
scenarios! {
    disk_that_refuses_writes on Single: async |rig, _| {
        use rustix::process::{Pid, Resource, Rlimit, prlimit};

        let pid = rig.redis.nodes[0].pid();
        prlimit(Pid::from_raw(pid as i32), Resource::Fsize, Rlimit { current: Some(1), maximum: None }).unwrap();
        // With an fsync for every write, Redis exits rather than acknowledge one that failed.
        eventually!(!is_running(pid));
        kill_store(rig, 0).await;
    };
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn the_checker_reports_losses_when_persistence_is_off() {
    let anomalies = run("persistence_off", Store::Forgetful, kill_store).await;
    assert!(anomalies.contains_key("lost"), "{anomalies:?}");
}

async fn kill_store(rig: &mut Rig, _round: usize) {
    rig.redis.kill();
    sleep_ms(300).await;
    rig.redis.start_again().await;
}

/// Brings it back once it is replaced.
async fn kill_a_primary(rig: &mut Rig, _round: usize) {
    let victim = rig.busiest_primary().unwrap();
    rig.redis.nodes[victim].kill();
    eventually!(rig.busiest_primary().is_some());
    rig.redis.nodes[victim].start_again().await;
    rig.redis.wait_until_whole().await;
}

/// Brings it back once writes have gone on without it.
async fn kill_a_replica(rig: &mut Rig, _round: usize) {
    let (primary, nodes) = (rig.busiest_primary().unwrap(), &mut rig.redis.nodes);
    let victim = nodes.iter().position(|node| node.is_replica_of(&nodes[primary])).unwrap();
    nodes[victim].kill();
    for server in &mut rig.servers {
        server.wait_until_ready().await;
    }
    nodes[victim].start_again().await;
    rig.redis.wait_until_whole().await;
}

/// Moves every slot that holds anything to the next shard, a few keys at a time.
async fn reshard(rig: &mut Rig, _round: usize) {
    let primaries = rig.redis.primaries();
    let slots_of = |node: &&Node| -> BTreeSet<_> {
        let keys = node.call(&["KEYS", "*:meta"]) + "\n" + &node.call(&["KEYS", "*:store"]);
        keys.split_whitespace().map(|key| node.call(&["CLUSTER", "KEYSLOT", key])).collect()
    };
    let slots: Vec<_> = primaries.iter().map(slots_of).collect();
    for (shard, slot) in slots
        .iter()
        .enumerate()
        .flat_map(|(shard, slots)| slots.iter().map(move |slot| (shard, slot)))
    {
        let (from, to) = (primaries[shard], primaries[(shard + 1) % primaries.len()]);
        let (from_id, to_id) = (from.call(&["CLUSTER", "MYID"]), to.call(&["CLUSTER", "MYID"]));
        // The last round's moves may not have reached every node yet.
        eventually!(to.call(&["CLUSTER", "SETSLOT", slot, "IMPORTING", &from_id]) == "OK");
        eventually!(from.call(&["CLUSTER", "SETSLOT", slot, "MIGRATING", &to_id]) == "OK");
        let port = to.port.number.to_string();
        loop {
            let keys = from.call(&["CLUSTER", "GETKEYSINSLOT", slot, "4"]);
            if keys.is_empty() {
                break;
            }
            let migrate = ["MIGRATE", "127.0.0.1", &port, "", "0", "5000", "KEYS"];
            assert_eq!(
                from.call(&migrate.into_iter().chain(keys.lines()).collect::<Vec<_>>()),
                "OK"
            );
        }
        for node in [to, from].into_iter().chain(primaries.iter().copied()) {
            node.call(&["CLUSTER", "SETSLOT", slot, "NODE", &to_id]);
        }
    }
}
