//! What one tenant's flood does to another's latency.

use std::cell::Cell;

use anyhow::Result;
use futures_util::future::try_join_all;

use crate::{
    measure::{Entrant, Plan},
    process::Disk,
    report::{self, millis},
    systems::{SYNCED, rest::Queue, usher::Usher},
};

const SEND: (&str, &str) = ("/api/v1/queues/q/messages", r#"{"messageBody":"x"}"#);

pub async fn run(plan: Plan) -> Result<()> {
    let usher = Usher::start(Disk::AsItIs).await?;
    let (quiet, noisy) =
        (&usher.tenant("quiet").await?.target, &usher.tenant("noisy").await?.target);
    for tenant in [quiet, noisy] {
        Queue::create(tenant, "q").await?;
    }
    let wrong_key =
        &usher.target(format!("X-API-Key: sk-{}-{}\r\n", "A".repeat(20), "0".repeat(64)));

    let floods = [
        ("Is quiet", noisy, 0),
        ("Floods the server with sends", noisy, plan.connections),
        ("Floods it with wrong keys", wrong_key, plan.connections),
    ];
    let entrants = floods.map(|(name, flooder, connections)| {
        Entrant::new(name, SYNCED, async move |plan: Plan| {
            let (is_done, mut sender) = (Cell::new(false), quiet.connect().await?);
            let flood = (0..connections).map(async |_| {
                let mut connection = flooder.connect().await?;
                while !is_done.get() {
                    connection.request("POST", SEND.0, SEND.1).await?;
                }
                anyhow::Ok(())
            });
            let send = async || sender.call("POST", SEND.0, SEND.1).await.map(|_| 1);
            let measure = async { (plan.run(None, [send]).await, is_done.set(true)).0 };
            Ok(tokio::try_join!(measure, try_join_all(flood))?.0)
        })
    });
    let rows = plan.compare(entrants.into()).await?.into_iter().map(|score| {
        let times = score.step_times();
        [score.name, millis(times.median()), millis(times.percentile(99))]
    });
    report::table("One tenant's sends", ["While another tenant", "p50", "p99"], rows);
    Ok(())
}
