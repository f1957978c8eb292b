//! What removing a large backlog does to another tenant.

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use anyhow::Result;

use crate::{
    Bench,
    ledger::Ledger,
    life_cycle::{BODY_BYTES, Client},
    process::Disk,
    report::{self, grouped, millis},
    systems::{rest::Queue, usher::Usher},
};

pub async fn run(bench: &Bench) -> Result<()> {
    let (usher, ledger) = (Usher::start(Disk::AsItIs).await?, Ledger::new(BODY_BYTES));
    let owner = usher.tenant("owner").await?.target;
    let neighbour = Queue::create(&usher.tenant("neighbour").await?.target, "quiet").await?;
    let mut rows = Vec::new();
    for (action, method, route) in [("Purge", "POST", "/purge"), ("Delete", "DELETE", "")] {
        let backlog = Queue::create(&owner, action).await?;
        backlog.fill(bench.backlog(), &ledger).await?;

        let is_done = Cell::new(false);
        let watch = async {
            let (mut producer, mut slowest) = (neighbour.connect().await?, Duration::ZERO);
            while !is_done.get() {
                let started = Instant::now();
                producer.send(1, &ledger).await?;
                slowest = slowest.max(started.elapsed());
            }
            anyhow::Ok(slowest)
        };
        let act = async {
            let (mut connection, started) = (owner.connect().await?, Instant::now());
            connection.call(method, &(backlog.path + route), "").await?;
            let took = started.elapsed();
            // The store frees the memory in the background.
            tokio::time::sleep(bench.plan.length).await;
            is_done.set(true);
            Ok(took)
        };
        let (slowest, took) = tokio::try_join!(watch, act)?;
        rows.push([action.into(), millis(took), millis(slowest)]);
    }
    let title = format!("Removing {} messages", grouped(bench.backlog()));
    report::table(&title, ["", "Took", "Another tenant's slowest send"], rows);
    Ok(())
}
