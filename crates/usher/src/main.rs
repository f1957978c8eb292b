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

use clap::{CommandFactory, Parser, Subcommand};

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
    /// Copy the running embedded store, with its spill and credentials, into a new folder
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
    /// Mend a damaged embedded store, after saying what would be lost and keeping a copy
    Repair {
        #[command(flatten)]
        consent: cli::Consent,
        #[command(flatten)]
        flags: Box<Flags>,
    },
    /// Give the store a new secret: USHER_SECRET if it is set, or else a generated one
    ///
    /// If any message is encrypted, it needs the old secret too: in the data directory, or as USHER_OLD_SECRET.
    ReplaceSecret {
        /// Go on without the old secret, and lose every encrypted message
        #[arg(long)]
        abandon_encrypted: bool,
        #[command(flatten)]
        flags: Box<Flags>,
    },
    /// Keep spill objects from being removed, while an outside store and its bucket are backed up
    HoldSpill {
        #[arg(value_parser = clap::value_parser!(u16).range(1..=1440))]
        minutes: u16,
        #[command(flatten)]
        flags: Box<Flags>,
    },
    /// Accept the spill store that the settings name, or none, when the store's own is lost or retired
    ReplaceSpill(Box<Flags>),
    #[command(flatten)]
    Client(Box<cli::Command>),
    /// Print the OpenAPI document
    Openapi,
    /// Print a script that completes these commands in a shell
    Completions { shell: clap_complete::Shell },
}

// HTTP workers have threads of their own. This one does the store's I/O and runs the reaper.
#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    run(Cli::parse().command).await.unwrap_or_else(|error| {
        // A reader such as `head` that has seen enough is not worth a message.
        if error
            .downcast_ref::<io::Error>()
            .is_none_or(|error| error.kind() != io::ErrorKind::BrokenPipe)
        {
            eprintln!("usher: {error:#}");
        }
        cli::exit_code_for(&error).into()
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
        Command::Restore { folder, flags } => {
            maintenance::restore(&configure(&flags)?, &folder).await?
        }
        Command::Repair { consent, flags } => {
            maintenance::repair(&configure(&flags)?, &consent).await?
        }
        Command::ReplaceSecret { abandon_encrypted, flags } => {
            maintenance::replace_secret(&configure(&flags)?, abandon_encrypted).await?
        }
        Command::HoldSpill { minutes, flags } => {
            maintenance::hold_spill(&configure(&flags)?, minutes).await?
        }
        Command::ReplaceSpill(flags) => maintenance::replace_spill(&configure(&flags)?).await?,
        Command::Client(command) => return command.run().await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "usher", &mut script);
            io::stdout().write_all(&script)?;
        }
        Command::Openapi => io::stdout().write_all(usher_api::openapi_json().as_bytes())?,
    }
    Ok(ExitCode::SUCCESS)
}
