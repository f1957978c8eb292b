//! Carries messages from outboxes to other queues: dead letters, redrives and move tasks. It works
//! apart from the due work, so that a target on a slow shard does not hold up leases and delays.

use tokio::{sync::mpsc, task::JoinSet};
use usher_domain::queues::QueueName;
use usher_storage::queues::QueueStore;

use crate::report;

const CONCURRENT_LANES: usize = 32;
const WAITING_LANES: usize = 4096;

type Lane = (QueueStore, QueueName);

/// Hands lanes to the mover, which stops when every one of these is dropped.
#[derive(Clone)]
pub struct Mover(mpsc::Sender<Lane>);

impl Mover {
    pub fn start() -> (Self, impl Future<Output = ()>) {
        let (sender, lanes) = mpsc::channel(WAITING_LANES);
        (Self(sender), run(lanes))
    }

    pub fn request(&self, source: &QueueStore, target: QueueName) {
        // A lane that finds no room falls due again when its claim ends.
        let _ = self.0.try_send((source.clone(), target));
    }
}

async fn run(mut lanes: mpsc::Receiver<Lane>) {
    let mut visits = JoinSet::new();
    while let Some((source, target)) = lanes.recv().await {
        if lanes.is_closed() {
            break;
        }
        while visits.len() >= CONCURRENT_LANES {
            visits.join_next().await;
        }
        visits.spawn(async move { source.carry_to(target).await.inspect_err(report) });
    }
    visits.join_all().await;
}
