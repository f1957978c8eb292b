//! Background work. Every server runs all of it, with no leader: each step is atomic in the
//! store and safe to repeat, so servers that race only save each other work.

mod due;
mod tenants;

use std::{sync::Arc, time::Duration};

use tokio::{sync::Semaphore, task::JoinSet};
use usher_domain::{Error, ErrorKind};
use usher_storage::{Partition, Store};

/// How many partitions are worked on at once, so that a backlog leaves room for callers.
const CONCURRENT_PARTITIONS: usize = 8;
const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(1);

/// Runs until the store begins to drain, and finishes the steps that are under way.
pub async fn run(store: Store) {
    let turns = Arc::new(Semaphore::new(CONCURRENT_PARTITIONS));
    let mut workers = JoinSet::new();
    for partition in Partition::all() {
        workers.spawn(due::watch(store.clone(), partition, turns.clone()));
    }
    workers.spawn(tenants::watch(store));
    workers.join_all().await;
}

fn report(error: &Error) {
    // An outage is reported by the calls that meet it; 256 partitions need not each repeat it.
    if error.kind != ErrorKind::Unavailable {
        tracing::error!(%error, "background work failed");
    }
}
