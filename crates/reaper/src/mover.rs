//! Carries messages from outboxes to other queues: dead letters, redrives, move tasks and results. It
//! works apart from the due work, so that a target on a slow shard does not hold up leases and delays.

use usher_domain::topics::Destination;
use usher_storage::queues::QueueStore;

use crate::pool::Pool;

const CONCURRENT_LANES: usize = 32;

#[derive(Clone)]
pub struct Mover(Pool);

impl Mover {
    pub fn start() -> (Self, impl Future<Output = ()>) {
        let (pool, working) = Pool::start(CONCURRENT_LANES);
        (Self(pool), working)
    }

    pub fn request(&self, source: &QueueStore, target: Destination) {
        let source = source.clone();
        self.0.submit(async move { source.carry_to(target).await.map(drop) });
    }
}
