//! The `usher` binary.

mod access;
mod cli;
mod data_dir;
mod listener;
mod logging;
mod maintenance;
mod serve;
mod settings;

use std::{
    io::{self, Write},
    path::PathBuf,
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
    /// Copy the running embedded store, with its credentials, into a new folder
    Backup {
        folder: PathBuf,
        #[command(flatten)]
        flags: Box<Flags>,
    },
    /// Make an empty data directory from a backup
    Restore {
        folder: PathBuf,
        #[command(flatten)]
        flags: Box<Flags>,
    },
    /// Give the store a new secret: USHER_SECRET if it is set, or else a generated one
    ReplaceSecret(Box<Flags>),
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

fn configure(flags: &Flags) -> anyhow::Result<Settings> {
    Settings::load(flags)
        .inspect(|settings| logging::start(settings.log_format, settings.log_level))
}

async fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Serve(flags) => serve::serve(configure(&flags)?).await?,
        Command::Backup { folder, flags } => {
            maintenance::backup(&configure(&flags)?, &folder).await?
        }
        Command::Restore { folder, flags } => maintenance::restore(&configure(&flags)?, &folder)?,
        Command::ReplaceSecret(flags) => maintenance::replace_secret(&configure(&flags)?).await?,
        Command::Lock(LockCommand::Run(run)) => return run.run().await,
        Command::Openapi => io::stdout().write_all(usher_api::openapi_json().as_bytes())?,
    }
    Ok(ExitCode::SUCCESS)
}
