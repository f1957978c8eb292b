//! What one tenant's flood does to another's latency.

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use anyhow::Result;
use futures_util::future::try_join_all;
use serde::de::IgnoredAny;

use crate::{http::Target, measure::Plan, server::Server};

const SEND: (&str, &str) = ("/api/v1/queues/q/messages", r#"{"messageBody":"x"}"#);

pub async fn flood(server: &Server, plan: &Plan) -> Result<()> {
    let (quiet, noisy) =
        (server.tenant("quiet").await?.target, server.tenant("noisy").await?.target);
    for tenant in [&quiet, &noisy] {
        tenant
            .connect()
            .await?
            .post::<IgnoredAny>("/api/v1/queues", r#"{"queueName":"q"}"#)
            .await?;
    }
    let wrong_key =
        server.target(format!("X-API-Key: sk-{}-{}\r\n", "A".repeat(20), "0".repeat(64)));
    for (name, flooder, connections) in [
        ("alone", &noisy, 0),
        ("beside a flood of sends", &noisy, plan.connections),
        ("beside a flood of wrong keys", &wrong_key, plan.connections),
    ] {
        let is_done = Cell::new(false);
        let flood = (0..connections).map(async |_| {
            let mut connection = flooder.connect().await?;
            while !is_done.get() {
                connection.request("POST", SEND.0, SEND.1).await?;
            }
            anyhow::Ok(())
        });
        let measure = async { (latencies(&quiet, plan).await, is_done.set(true)).0 };
        let (times, _) = tokio::try_join!(measure, try_join_all(flood))?;
        let (p50, p99) = (times[times.len() / 2], times[times.len() * 99 / 100]);
        println!("a send {name:<29} p50 {p50:.2?}, p99 {p99:.2?}");
    }
    Ok(())
}

/// In rising order. Every send must succeed.
async fn latencies(tenant: &Target, plan: &Plan) -> Result<Vec<Duration>> {
    let (mut connection, mut times, began) = (tenant.connect().await?, Vec::new(), Instant::now());
    while times.is_empty() || began.elapsed().as_secs_f64() < plan.seconds * f64::from(plan.runs) {
        let started = Instant::now();
        connection.post::<IgnoredAny>(SEND.0, SEND.1).await?;
        times.push(started.elapsed());
    }
    times.sort_unstable();
    Ok(times)
}
