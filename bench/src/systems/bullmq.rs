//! BullMQ has no protocol, so `peers/bullmq.js` runs the workload through its library.

use std::{process::Command, time::Duration};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use crate::{
    life_cycle::Load,
    measure::{Entrant, Plan, Run},
    process::{Process, Site, peer_file},
};

pub const NAME: &str = "BullMQ";
const DURABILITY: &str = "fsync each second";

pub struct BullMq(Process);

/// Times are in seconds.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Tally {
    took: f64,
    server_cpu: f64,
    client_cpu: f64,
    steps: Vec<f64>,
}

impl BullMq {
    /// Redis is set up as BullMQ's guide to production advises.
    pub async fn start() -> Result<Self> {
        let (site, mut command) = (Site::new()?, Command::new("redis-server"));
        command
            .args(["--bind", "127.0.0.1", "--port", &site.port.to_string(), "--save", ""])
            .args(["--appendonly", "yes", "--appendfsync", "everysec"])
            .args(["--maxmemory-policy", "noeviction"]);
        site.start(command).await.map(Self)
    }

    pub fn entrant(&self, load: Load) -> Entrant<'_> {
        Entrant::new(NAME, DURABILITY, async move |plan| self.run(plan, &load).await)
    }

    async fn run(&self, plan: Plan, load: &Load) -> Result<Run> {
        let (port, millis) = (self.0.site.port.into(), plan.length.as_millis() as usize);
        let arguments = [port, plan.connections, load.batch, load.ledger.body_bytes(), millis];
        let mut node = tokio::process::Command::new("node");
        node.arg(peer_file("bullmq.js")).args(arguments.map(|number| number.to_string()));

        let output = node.kill_on_drop(true).output().await.context("cannot start node")?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let Tally { took, server_cpu, client_cpu, steps } = serde_json::from_slice(&output.stdout)?;
        Ok(Run {
            units: steps.len() * load.batch,
            took: Duration::from_secs_f64(took),
            steps: steps.into_iter().map(Duration::from_secs_f64).collect(),
            server_cpu: Some(Duration::from_secs_f64(server_cpu)),
            client_cpu: Duration::from_secs_f64(client_cpu),
        })
    }
}
