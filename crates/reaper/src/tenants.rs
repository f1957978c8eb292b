//! Removes the data of deleted tenants.

use std::time::Duration;

use usher_domain::Result;
use usher_storage::{Partition, Store};

use crate::report;

const INTERVAL: Duration = Duration::from_millis(500);

pub async fn watch(store: Store) {
    let work = async {
        loop {
            if !remove_one(&store).await.inspect_err(report).unwrap_or(false) {
                tokio::time::sleep(INTERVAL).await;
            }
        }
    };
    store.draining().run_until_cancelled(work).await;
}

/// Returns whether there was a tenant to remove.
async fn remove_one(store: &Store) -> Result<bool> {
    let Some(tenant) = store.any_departed_tenant().await? else { return Ok(false) };
    for partition in Partition::all() {
        while tenant.remove_some(partition).await? > 0 {}
    }
    tenant.finish_removal().await?;
    tracing::info!(tenant = %tenant.id(), "removed a deleted tenant's data");
    Ok(true)
}
