//! Merges the places that settings come from, and remembers which gave each, for errors.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Context, Result, anyhow, bail};
use config::{Config, Environment, File, FileFormat, Source};
use serde::Serialize;

/// Variables with Usher's prefix that are for something other than `usher serve`.
const NOT_SETTINGS: [&str; 7] =
    ["config", "url", "api_key", "fencing_token", "lease_token", "lock_name", "old_secret"];

struct Given {
    text: String,
    /// As the user wrote it, such as `USHER_LISTEN` or `--listen`.
    label: String,
}

#[derive(Default)]
pub struct Sources {
    given: BTreeMap<String, Given>,
    known: Vec<&'static str>,
}

impl Sources {
    pub fn read(file: Option<&Path>, flags: &impl Serialize) -> Result<Self> {
        let mut sources = Self::default();
        if let Some(path) = file {
            let text = std::fs::read_to_string(path)
                .with_context(|| format!("cannot read {}", path.display()))?;
            let file = File::from_str(&text, FileFormat::Toml);
            sources
                .add(&file, |key| format!("`{key}` in {}", path.display()))
                .with_context(|| path.display().to_string())?;
        }
        let is_setting = |(name, value): &(String, String)| {
            let key = name.strip_prefix("USHER_").unwrap_or_default().to_lowercase();
            !NOT_SETTINGS.contains(&key.as_str()) && !is_from_kubernetes(&key, value)
        };
        let lossy = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
        let variables = std::env::vars_os().map(|(name, value)| (lossy(name), lossy(value)));
        let environment =
            Environment::with_prefix("USHER").source(Some(variables.filter(is_setting).collect()));
        sources.add(&environment, |key| format!("USHER_{}", key.to_uppercase()))?;
        sources.add(&Config::try_from(flags)?, |key| format!("--{}", key.replace('_', "-")))?;
        Ok(sources)
    }

    /// Later sources win. An empty value counts as not given.
    fn add(&mut self, source: &dyn Source, label: impl Fn(&str) -> String) -> Result<()> {
        for (key, value) in source.collect().map_err(without_quoted_lines)? {
            if value.kind == config::ValueKind::Nil {
                continue;
            }
            let label = label(&key);
            let text =
                as_text(value).with_context(|| format!("{label} must be a value, not a table"))?;
            if !text.trim().is_empty() {
                let given = Given { text: text.trim().to_owned(), label };
                self.given.insert(key.to_lowercase().replace('-', "_"), given);
            }
        }
        Ok(())
    }

    /// An error names the setting but never repeats its value, which may be a secret.
    pub fn take<T>(
        &mut self,
        name: &'static str,
        parse: impl Fn(&str) -> Result<T>,
    ) -> Result<Option<T>> {
        self.known.push(name);
        let Some(Given { text, label }) = self.given.remove(name) else { return Ok(None) };
        parse(&text).context(label).map(Some)
    }

    pub fn refuse_the_rest(self) -> Result<()> {
        let unknown: Vec<_> = self.given.into_values().map(|given| given.label).collect();
        if !unknown.is_empty() {
            bail!(
                "unknown setting {}; the settings are {}",
                unknown.join(", "),
                self.known.join(", ")
            );
        }
        Ok(())
    }
}

/// A list in a file reads like one with commas in a variable.
fn as_text(value: config::Value) -> Option<String> {
    match value.kind {
        config::ValueKind::Array(items) => {
            Some(items.into_iter().map(as_text).collect::<Option<Vec<_>>>()?.join(","))
        }
        _ => value.into_string().ok(),
    }
}

/// Kubernetes gives each pod variables such as `USHER_PORT` for a service named `usher`.
fn is_from_kubernetes(key: &str, value: &str) -> bool {
    let is_port_detail = key.contains("port_") && key.contains("_tcp");
    is_port_detail
        || key.contains("service_host")
        || key.contains("service_port")
        || (key.ends_with("port") && value.starts_with("tcp://"))
}

/// A TOML error quotes the faulty line, which may hold a secret.
fn without_quoted_lines(error: config::ConfigError) -> anyhow::Error {
    let text = error.to_string();
    let lines: Vec<_> =
        text.lines().filter(|line| !line.is_empty() && !line.contains(" |")).collect();
    anyhow!(lines.join(": "))
}
