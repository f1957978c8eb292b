//! Tables for people, and JSON for scripts.

use std::io::{self, IsTerminal, Write};

use anyhow::{Result, ensure};
use clap::Args;
use comfy_table::{Table, presets};
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::Value;

const CELL_CHARS: usize = 100;

#[derive(Args, Clone, Copy)]
pub struct Output {
    /// Print JSON, as the API gives it
    #[arg(long, global = true)]
    pub json: bool,
}

/// Users' text must not reach a terminal as escape sequences.
pub fn printable(text: &str) -> String {
    text.chars()
        .map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() })
        .collect()
}

/// Drawn on standard error, and only if that is a terminal.
pub fn progress_bar(length: Option<u64>, figures: &str) -> Result<ProgressBar> {
    let style = ProgressStyle::with_template(&format!("{{wide_bar}} {figures} {{elapsed}}"))?;
    Ok(length.map_or_else(ProgressBar::no_length, ProgressBar::new).with_style(style))
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => "-".to_owned(),
        Value::String(text) => printable(text),
        Value::Array(items) if !items.iter().any(Value::is_object) => {
            items.iter().map(cell).collect::<Vec<_>>().join(",")
        }
        other => printable(&other.to_string()),
    }
}

fn print_rows(rows: impl IntoIterator<Item = Vec<String>>) -> Result<()> {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).add_rows(rows);
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    Ok(writeln!(io::stdout(), "{}", table.trim_fmt())?)
}

fn flatten(prefix: &str, value: &Value, rows: &mut Vec<Vec<String>>) {
    match value.as_object() {
        Some(fields) => fields
            .iter()
            .for_each(|(name, value)| flatten(&format!("{prefix}.{name}"), value, rows)),
        None => rows.push(vec![printable(prefix.trim_start_matches('.')), cell(value)]),
    }
}

impl Output {
    /// Each column is a heading and a JSON pointer.
    pub fn list(self, items: &[Value], columns: &[(&str, &str)]) -> Result<()> {
        if self.json {
            return Ok(writeln!(io::stdout(), "{}", Value::from(items))?);
        }
        let shortened = |text: String| match text.char_indices().nth(CELL_CHARS) {
            Some((end, _)) => format!("{}…", &text[..end]),
            None => text,
        };
        let row = |item: &Value| {
            columns
                .iter()
                .map(|(_, at)| shortened(cell(item.pointer(at).unwrap_or(&Value::Null))))
                .collect()
        };
        print_rows(
            [columns.iter().map(|(heading, _)| (*heading).to_owned()).collect()]
                .into_iter()
                .chain(items.iter().map(row)),
        )
    }

    pub fn record(self, record: &Value) -> Result<()> {
        if self.json {
            return Ok(writeln!(io::stdout(), "{record}")?);
        }
        let mut rows = Vec::new();
        flatten("", record, &mut rows);
        print_rows(rows)
    }
}

#[derive(Args)]
pub struct Consent {
    /// Do not ask first
    #[arg(long, short)]
    yes: bool,
}

impl Consent {
    pub fn obtain(&self, question: &str) -> Result<()> {
        if self.yes {
            return Ok(());
        }
        ensure!(io::stdin().is_terminal(), "{question} Add --yes to confirm");
        eprint!("{question} [y/N] ");
        let mut answer = String::new();
        io::stdin().read_line(&mut answer)?;
        ensure!(
            ["y", "yes"].contains(&answer.trim().to_lowercase().as_str()),
            "nothing was changed"
        );
        Ok(())
    }
}
