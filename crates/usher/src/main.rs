//! The `usher` binary.

mod cli;
mod data_dir;
mod logging;
mod serve;
mod settings;

use std::{
    io::{self, Write},
    process::ExitCode,
};

use clap::{Parser, Subcommand};

use crate::settings::{Flags, Settings};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
#[command(version, about)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the server
    Serve(Box<Flags>),
    /// Use distributed locks
    #[command(subcommand)]
    Lock(LockCommand),
    /// Print the OpenAPI document
    Openapi,
}

#[derive(Subcommand)]
enum LockCommand {
    /// Run a command while holding a lock
    Run(Box<cli::LockRun>),
}

// HTTP workers have threads of their own. This one does the store's I/O and runs the reaper.
#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    run(Cli::parse().command).await.unwrap_or_else(|error| {
        eprintln!("usher: {error:#}");
        ExitCode::FAILURE
    })
}

async fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Serve(flags) => serve::serve(Settings::load(&flags)?).await?,
        Command::Lock(LockCommand::Run(run)) => return run.run().await,
        Command::Openapi => io::stdout().write_all(usher_api::openapi_json().as_bytes())?,
    }
    Ok(ExitCode::SUCCESS)
}
