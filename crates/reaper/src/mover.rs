//! Carries messages from a queue's outbox to other queues: dead letters, redrives and move tasks.

use usher_domain::Result;
use usher_storage::{if_found, queues::QueueStore};

/// So that one queue's outbox cannot keep its partition's other work waiting.
const BATCHES_PER_RUN: usize = 8;

pub async fn run_once(queue: &QueueStore) -> Result<()> {
    if_found(queue.move_batches(BATCHES_PER_RUN).await).map(drop)
}
