//! Removes the data of deleted tenants.

use std::time::Duration;

use usher_domain::Result;
use usher_storage::{Partition, Store};

use crate::report;

const INTERVAL: Duration = Duration::from_millis(500);
/// Of each kind: queues, topics, rooms and locks.
const THINGS_PER_STEP: u32 = 16;

pub async fn run(store: Store) {
    let work = async {
        loop {
            if !run_once(&store).await.inspect_err(report).unwrap_or(false) {
                tokio::time::sleep(INTERVAL).await;
            }
        }
    };
    store.draining().run_until_cancelled(work).await;
}

/// Returns whether there was a tenant to remove.
async fn run_once(store: &Store) -> Result<bool> {
    let Some(tenant) = store.any_departed_tenant().await? else { return Ok(false) };
    for partition in Partition::all() {
        while tenant.remove_some(partition, THINGS_PER_STEP).await? > 0 {}
    }
    tenant.finish_removal().await?;
    tracing::info!(tenant = %tenant.id(), "removed a deleted tenant's data");
    Ok(true)
}
