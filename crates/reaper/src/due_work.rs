//! Does what falls due in one partition: ends leases and delays, drops what has outlived
//! retention, compacts chunks, resumes topics' deliveries, admits visitors, and hands over lapsed locks.

use std::{sync::Arc, time::Duration};

use tokio::{sync::Semaphore, task::JoinSet, time::sleep};
use usher_domain::Result;
use usher_storage::{Partition, Store, Work, if_found, queues::QueueStore, topics::Log};

use crate::{mover::Mover, report, spill_upkeep::SpillUpkeep};

/// How many partitions are worked on at once, so that a backlog leaves room for callers.
const CONCURRENT_PARTITIONS: usize = 8;
const THINGS_PER_RUN: u32 = 16;
const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(1);
/// Work that falls due every millisecond is gathered into fewer, larger steps.
const SHORTEST_REST: Duration = Duration::from_millis(10);

/// They take the chores that wait for another shard, or for the spill store.
#[derive(Clone)]
pub struct Helpers {
    pub mover: Mover,
    pub upkeep: SpillUpkeep,
}

pub async fn run(store: Store, helpers: Helpers) {
    let turns = Arc::new(Semaphore::new(CONCURRENT_PARTITIONS));
    let watchers = Partition::all()
        .map(|partition| watch(store.clone(), partition, turns.clone(), helpers.clone()));
    JoinSet::from_iter(watchers).join_all().await;
}

async fn watch(store: Store, partition: Partition, turns: Arc<Semaphore>, helpers: Helpers) {
    let draining = store.draining();
    while !draining.is_cancelled() {
        let turn = turns.acquire().await;
        let outcome = run_once(&store, partition, &helpers).await;
        drop(turn);
        let rest = async {
            match outcome {
                Ok(Some(Duration::ZERO)) => {}
                Ok(next_in) => {
                    let next_in = next_in.map(|wait| wait.max(SHORTEST_REST));
                    store.wait_for_work(partition, next_in).await;
                }
                Err(error) => {
                    report(&error);
                    sleep(PAUSE_AFTER_ERROR).await;
                }
            }
        };
        draining.run_until_cancelled(rest).await;
    }
}

/// Gives each due thing one step, and returns how soon another run is needed.
async fn run_once(
    store: &Store,
    partition: Partition,
    helpers: &Helpers,
) -> Result<Option<Duration>> {
    if store.draining().is_cancelled() {
        return Ok(None);
    }
    let due = store.due_work(partition, THINGS_PER_RUN).await?;
    // One thing's failure must not keep the others waiting.
    let steps = due.now.iter().map(|work| async move {
        match work {
            Work::Queue(queue) => tend_queue(queue, helpers).await,
            Work::Topic(log) => tend_topic(log, helpers).await,
            Work::Room(room) => room.tend().await,
            Work::Lock(lock) => lock.tend().await,
        }
    });
    futures_util::future::join_all(steps).await.into_iter().collect::<Result<()>>()?;
    Ok(if due.now.is_empty() { due.next_in } else { Some(Duration::ZERO) })
}

async fn tend_queue(queue: &QueueStore, helpers: &Helpers) -> Result<()> {
    let chores = queue.tend().await?;
    helpers.upkeep.request(queue, &chores);
    chores.lanes.into_iter().for_each(|target| helpers.mover.request(queue, target));
    if !chores.sparse_chunks.is_empty() {
        if_found(Box::pin(queue.compact(&chores.sparse_chunks)).await)?;
    }
    Ok(())
}

async fn tend_topic(log: &Log, helpers: &Helpers) -> Result<()> {
    log.tend().await.map(|chores| helpers.upkeep.request(log.holder(), &chores))
}
