//! Looks after the spill store: watches that it is there, gives back the space of messages that
//! are gone, and reads the pages that retention and move tasks have reached.

use std::time::Duration;

use tokio::time::{sleep, timeout};
use usher_domain::Result;
use usher_storage::{
    Store, if_found,
    queues::{Chores, QueueStore},
};

use crate::{pool::Pool, report};

const CONCURRENT_CLEANUPS: usize = 4;
const CONCURRENT_READS: usize = 16;
/// While it is up, and while it is down or calls to it fail.
const PROBE_INTERVALS: (Duration, Duration) = (Duration::from_secs(10), Duration::from_millis(500));
/// The first sweep waits too, which leaves time to notice that a store was restored by mistake.
const SWEEP_INTERVAL: Duration = Duration::from_secs(3600);

#[derive(Clone)]
pub struct SpillUpkeep {
    store: Store,
    cleanups: Pool,
    reads: Pool,
}

impl SpillUpkeep {
    pub fn start(store: Store) -> (Self, impl Future<Output = ()>) {
        let (cleanups, cleaning) = Pool::start(CONCURRENT_CLEANUPS);
        let (reads, reading) = Pool::start(CONCURRENT_READS);
        let upkeep = Self { store: store.clone(), cleanups, reads };
        let working = async move {
            let watch = async { tokio::join!(probe(&store), sweep(&store)) };
            tokio::join!(cleaning, reading, store.draining().run_until_cancelled(watch));
        };
        (upkeep, working)
    }

    pub fn request(&self, queue: &QueueStore, chores: &Chores) {
        if !chores.unwanted_objects.is_empty() {
            let (queue, ids) = (queue.clone(), chores.unwanted_objects.clone());
            self.submit(&self.cleanups, async move { queue.remove_objects(&ids).await });
        }
        for id in chores.sparse_objects.iter().copied() {
            let queue = queue.clone();
            self.submit(&self.cleanups, async move { queue.rewrite_object(id).await });
        }
        if chores.needs_a_page {
            let queue = queue.clone();
            self.submit(&self.reads, async move { if_found(queue.page_in().await).map(drop) });
        }
    }

    /// A server that is stopping does not wait for a spill store that is slow.
    fn submit(&self, pool: &Pool, chore: impl Future<Output = Result<()>> + Send + 'static) {
        let chore = self.store.draining().clone().run_until_cancelled_owned(chore);
        pool.submit(async { chore.await.unwrap_or(Ok(())) });
    }
}

async fn probe(store: &Store) {
    let (usual, shortest) = PROBE_INTERVALS;
    loop {
        let is_up = store.probe_spill().await;
        sleep(shortest).await;
        if is_up {
            let _ = timeout(usual, store.spill_has_failed()).await;
        }
    }
}

async fn sweep(store: &Store) {
    loop {
        sleep(SWEEP_INTERVAL).await;
        if let Ok(count @ 1..) = store.remove_orphans().await.inspect_err(report) {
            tracing::info!(count, "removed spill objects that no queue knew");
        }
    }
}
