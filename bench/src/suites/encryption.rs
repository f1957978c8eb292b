//! What encryption costs a queue.

use anyhow::Result;
use serde_json::json;

use crate::{
    Bench,
    life_cycle::{BODY_BYTES, Load},
    process::Disk,
    report::{self, Report},
    systems::{rest::Queue, usher::Usher},
};

const NAMES: [&str; 2] = ["Encrypted", "Plain"];

pub async fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let usher = Usher::start(Disk::AsItIs).await?;
    let tenant = usher.tenant("encryption").await?.target;
    let queues = [Queue::create(&tenant, NAMES[0]).await?, Queue::create(&tenant, NAMES[1]).await?];
    let change = json!({"attributes": {"encrypted": true}}).to_string();
    tenant.connect().await?.call("PATCH", &queues[0].path, &change).await?;

    for (batch, body_bytes) in [(100, BODY_BYTES), (1, BODY_BYTES), (1, 64 * 1024)] {
        let entrant = |(name, queue)| usher.entrant(name, Load::new(batch, body_bytes), queue);
        let scores = bench
            .plan
            .compare(NAMES.into_iter().zip(queues.chunks(1)).map(entrant).collect())
            .await?;
        let title = format!("Batch {batch}, {body_bytes}-byte bodies");
        report::scores(&title, "Messages", &scores);
        report.ratio(&title, &scores, NAMES, 0.9);
    }
    Ok(())
}
