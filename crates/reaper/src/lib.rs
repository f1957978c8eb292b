//! Background work. Every server runs all of it, with no leader: each step is atomic in the
//! store and safe to repeat, so servers that race only save each other work.

mod due_work;
mod mover;
mod pool;
mod spill;
mod spill_upkeep;
mod tenant_removal;

use usher_domain::{Error, ErrorKind};
use usher_storage::Store;

/// Runs until the store begins to drain, and finishes the steps that are under way.
pub async fn run(store: Store) {
    let (mover, moving) = mover::Mover::start();
    let (upkeep, keeping_up) = spill_upkeep::SpillUpkeep::start(store.clone());
    tokio::join!(
        due_work::run(store.clone(), due_work::Helpers { mover, upkeep }),
        moving,
        spill::run(store.clone()),
        keeping_up,
        tenant_removal::run(store)
    );
}

fn report(error: &Error) {
    // An outage is logged once, where it is found; 256 partitions need not each repeat it.
    if !matches!(
        error.kind,
        ErrorKind::Unavailable | ErrorKind::StoreFull | ErrorKind::SpillUnavailable
    ) {
        tracing::error!(%error, "background work failed");
    }
}
