//! Refuses, at start, a store that could lose what the server acknowledges.

use std::collections::HashMap;

use crate::{OpenError, connection::Connection};

const OLDEST_MAJOR_VERSION: u32 = 7;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Durability {
    /// A write is acknowledged after an fsync.
    Strict,
    /// A write is acknowledged after the store's reply, whatever its persistence.
    Relaxed,
}

struct Info(HashMap<String, String>);

impl Info {
    async fn read(redis: &Connection) -> Result<Self, OpenError> {
        let text: String = redis.call("INFO", &[]).await?.parse()?;
        let pairs = text.lines().filter_map(|line| line.split_once(':'));
        Ok(Self(pairs.map(|(name, value)| (name.into(), value.into())).collect()))
    }

    fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }
}

pub async fn check(redis: &Connection, durability: Durability) -> Result<(), OpenError> {
    let info = Info::read(redis).await?;
    let unfit = |reason: String| Err(OpenError::Unfit(reason));

    let version = info.get("redis_version");
    let major = version.split('.').next().and_then(|major| major.parse::<u32>().ok());
    if major.is_none_or(|major| major < OLDEST_MAJOR_VERSION) {
        return unfit(format!(
            "it is Redis {version}, and Usher needs Redis 7.0 or later, or Valkey"
        ));
    }
    if info.get("cluster_enabled") == "1" {
        return unfit("it is a Cluster node, and USHER_REDIS_URL must name a single server".into());
    }
    if info.get("role") != "master" {
        return unfit("it is not a primary; point USHER_REDIS_URL at the primary".into());
    }

    let mut fixes = Vec::new();
    if info.get("maxmemory_policy") != "noeviction" {
        fixes.push(("maxmemory-policy", "noeviction"));
    }
    let needs_eviction_fix = !fixes.is_empty();
    if durability == Durability::Strict {
        if info.get("aof_enabled") != "1" {
            fixes.push(("appendonly", "yes"));
        }
        for (setting, needed) in [("appendfsync", "always"), ("no-appendfsync-on-rewrite", "no")] {
            match read_setting(redis, setting).await {
                Some(value) if value == needed => {}
                Some(_) => fixes.push((setting, needed)),
                None => tracing::warn!(
                    "could not verify that the store has `{setting} {needed}`, because it blocks \
                     CONFIG; check that with its provider"
                ),
            }
        }
    }
    if fixes.is_empty() {
        return Ok(());
    }

    let mut reason = "it could lose acknowledged messages. Run these on it, and put the same \
                      settings in its configuration file:\n"
        .to_owned();
    reason.extend(fixes.iter().map(|(setting, value)| format!("\n  CONFIG SET {setting} {value}")));
    if !needs_eviction_fix {
        reason.push_str("\n\nOr accept that risk with USHER_DURABILITY=relaxed.");
    }
    unfit(reason)
}

async fn read_setting(redis: &Connection, name: &str) -> Option<String> {
    let [_, value] = redis.call("CONFIG", &["GET", name]).await.ok()?.fields().ok()?;
    value.parse().ok()
}
