//! Logs go to standard error, as text or as one JSON object a line.

use std::io::{self, IsTerminal};

use clap::ValueEnum;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

pub fn start(format: LogFormat, level: LevelFilter) {
    // Libraries are held to warnings: at lower levels some log the data that passes through them.
    let filter = Targets::new()
        .with_target("usher", level)
        .with_target("usher::audit", LevelFilter::INFO)
        .with_target("fred", LevelFilter::OFF)
        // It reports every malformed request as an error.
        .with_target("actix_http", LevelFilter::OFF)
        .with_default(level.min(LevelFilter::WARN));
    let output = fmt::layer().with_writer(io::stderr).log_internal_errors(false);
    let logs = tracing_subscriber::registry().with(filter);
    match format {
        LogFormat::Text => {
            logs.with(output.with_target(false).with_ansi(io::stderr().is_terminal())).init();
        }
        LogFormat::Json => logs.with(output.json().flatten_event(true)).init(),
    }
}
