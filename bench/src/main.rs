//! A load generator. It starts the `usher` binary beside it on a fresh data directory.

mod http;
mod locks;
mod measure;
mod neighbours;
mod queues;
mod rooms;
mod server;

use anyhow::Result;
use clap::{Parser, Subcommand};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::{measure::Plan, server::Server};

#[derive(Parser)]
#[command(about)]
struct Cli {
    #[command(subcommand)]
    workload: Workload,
    #[command(flatten)]
    plan: Plan,
}

#[derive(Subcommand)]
enum Workload {
    /// Send, receive and delete 256-byte messages, in batches of 1, 10 and 100
    Queues,
    /// Purge and delete a backlog while another tenant sends, and time the slowest send
    Purge {
        #[arg(long, default_value_t = 1_000_000)]
        messages: usize,
    },
    /// Time one tenant's sends while another floods the server
    Neighbours,
    /// Hand one lock over among 1, 64 and 10,000 contenders
    Locks,
    /// Join, poll and pass the gate of a waiting room with a long line
    Rooms {
        #[arg(long, default_value_t = 1_000_000)]
        waiting: usize,
    },
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let Cli { workload, plan } = Cli::parse();
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum.or(Some(10_240)), maximum })?;
    let server = Server::start().await?;
    match workload {
        Workload::Queues => queues::life_cycles(&server, &plan).await,
        Workload::Purge { messages } => queues::purge(&server, messages).await,
        Workload::Neighbours => neighbours::flood(&server, &plan).await,
        Workload::Locks => locks::hand_overs(&server, &plan).await,
        Workload::Rooms { waiting } => rooms::crowd(&server, &plan, waiting).await,
    }
}
