//! The life-cycle workload on an operator's own server.

use anyhow::{Result, ensure};
use clap::{Args, builder::RangedU64ValueParser};
use usher_domain::limits::{BATCH_BYTES, BATCH_ITEMS, MESSAGE_BYTES};

use crate::{
    http::Target,
    ledger::SERIAL_DIGITS,
    life_cycle::{BODY_BYTES, Load},
    measure::{Plan, at_least_one},
    report,
    systems::rest::Queue,
    unless_interrupted,
};

#[derive(Args)]
pub struct Options {
    /// The server's address. For a private certificate authority, set SSL_CERT_FILE
    #[arg(long, env = "USHER_URL")]
    url: String,
    /// A key with the scopes manage, send and receive
    #[arg(long, env = "USHER_API_KEY", hide_env_values = true)]
    api_key: String,
    /// The batch sizes to try
    #[arg(long, value_delimiter = ',', default_value = "1,10,100", value_parser = between(1, BATCH_ITEMS))]
    batch: Vec<usize>,
    /// The size of each message
    #[arg(long, default_value_t = BODY_BYTES, value_parser = between(SERIAL_DIGITS, MESSAGE_BYTES))]
    body_bytes: usize,
    /// How many queues the connections are spread over
    #[arg(long, default_value_t = 1, value_parser = at_least_one)]
    queues: usize,
}

fn between(least: usize, most: usize) -> RangedU64ValueParser<usize> {
    (least as u64..=most as u64).into()
}

pub async fn run(plan: Plan, options: &Options) -> Result<()> {
    for batch in &options.batch {
        ensure!(
            batch * options.body_bytes <= BATCH_BYTES,
            "{batch} such bodies are over a batch's limit of {BATCH_BYTES} bytes; give smaller sizes with --batch"
        );
    }
    ensure!(options.queues <= plan.connections, "--queues cannot be more than --connections");
    let key: String = options.api_key.split_whitespace().collect();
    let tenant = Target::at(&options.url, format!("X-API-Key: {key}\r\n"))?;
    let mut queues = Vec::new();
    let outcome = unless_interrupted(measure(plan, options, &tenant, &mut queues)).await;
    for queue in &queues {
        if let Err(error) = queue.delete().await {
            eprintln!("{} was left behind: {error:#}", queue.path);
        }
    }
    outcome
}

async fn measure(
    plan: Plan,
    options: &Options,
    tenant: &Target,
    queues: &mut Vec<Queue>,
) -> Result<()> {
    // The name is random, so that no queue that matters is used or deleted.
    let prefix = format!("usher-bench-{:016x}", rand::random::<u64>());
    for number in 0..options.queues {
        queues.push(Queue::create(tenant, &format!("{prefix}-{number}")).await?);
    }
    let entrants = options.batch.iter().map(|batch| {
        let connect = async |number: usize| queues[number % queues.len()].connect().await;
        let load = Load::new(*batch, options.body_bytes);
        load.entrant(&format!("Batch {batch}"), "as the server is set up", None, connect)
    });
    let (bytes, connections) = (options.body_bytes, plan.connections);
    let title =
        format!("{bytes}-byte bodies; connections: {connections}; queues: {}", queues.len());
    report::scores(&title, "Messages", &plan.compare(entrants.collect()).await?);
    Ok(())
}
