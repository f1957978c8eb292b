//! Topics through REST. The storage crate races their movers, and `faults` has the crashes.

mod backlogs;
mod delivery;
mod management;
mod tenants;

use crate::support::*;

/// Waits for that many, and then takes all that there are.
async fn arrivals(queue: &Queue, count: u64) -> Vec<Value> {
    eventually!(queue.counts().await[0] >= count);
    queue.drain().await
}

async fn wait_until_delivered(topic: &Queue) {
    eventually!(topic.describe().await["stats"]["pending"] == 0);
}

fn numbers(range: std::ops::Range<usize>) -> Vec<String> {
    range.map(|number| number.to_string()).collect()
}
