//! One check a second for each lock that this server has waiters for, however many they are.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use tokio::time::MissedTickBehavior;
use usher_domain::Result;

use super::LockStore;
use crate::{
    Store, Work,
    redis::{reply::binary, script::script},
};

const INTERVAL: Duration = Duration::from_secs(1);
const CONCURRENT_CHECKS: usize = 256;

pub async fn watch(store: Store) {
    let mut ticks = tokio::time::interval(INTERVAL);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        let awaited = stream::iter(store.0.locks.parked_locks.subjects());
        let check = async |address: String| {
            if let Ok((_, Work::Lock(lock))) = store.work_at(&address) {
                // After an outage, the next check finds that this server had counted as dead.
                let _ = lock.check().await;
            }
        };
        awaited.for_each_concurrent(CONCURRENT_CHECKS, check).await;
    }
}

impl LockStore {
    async fn check(&self) -> Result<()> {
        let (shared, address) = (self.shared(), self.address());
        let [counted_as_dead, uncollected] =
            self.run(script!("lua/check.lua"), [binary(&shared.server_id)]).await?.fields()?;
        if counted_as_dead.flag()? {
            shared.parked_locks.wake_all(&address);
        }
        for claim in uncollected.rows(|[id]| id.parse())? {
            shared.parked_claims.wake_all(&self.subject_of(claim));
        }
        Ok(())
    }
}
