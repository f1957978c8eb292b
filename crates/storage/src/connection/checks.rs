//! Refuses a store that could lose what the server acknowledges.

use std::collections::HashMap;

use super::{COMMAND_TIMEOUT, link::Link};
use crate::OpenError;

const OLDEST_MAJOR_VERSION: u32 = 7;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Durability {
    /// A write is acknowledged after an fsync and, where there is failover, replication.
    Strict,
    /// A write is acknowledged after the store's reply, whatever its persistence.
    Relaxed,
}

/// The fields of a server's `INFO`.
pub struct Info(HashMap<String, String>);

impl Info {
    pub async fn read(link: &Link) -> Result<Self, OpenError> {
        let reply =
            link.send("INFO", Vec::new(), COMMAND_TIMEOUT).await.map_err(OpenError::from_fred)?;
        let text: String = reply.parse()?;
        let pairs = text.lines().filter_map(|line| line.split_once(':'));
        Ok(Self(pairs.map(|(name, value)| (name.into(), value.into())).collect()))
    }

    pub fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    pub fn is_primary(&self) -> bool {
        self.get("role") == "master"
    }

    pub fn replicas_keeping_up(&self) -> u32 {
        let keeps_up = |replica: &&String| {
            let has = |wanted: &str| replica.split(',').any(|field| field == wanted);
            has("state=online") && (has("lag=0") || has("lag=1"))
        };
        (0..).map_while(|n| self.0.get(&format!("slave{n}"))).filter(keeps_up).count() as u32
    }
}

/// Says why the server is unfit, and how to mend it.
pub async fn check(
    link: &Link,
    info: &Info,
    expects_cluster: bool,
    durability: Durability,
) -> Result<(), String> {
    let version = info.get("redis_version");
    let major = version.split('.').next().and_then(|major| major.parse::<u32>().ok());
    if major.is_none_or(|major| major < OLDEST_MAJOR_VERSION) {
        return Err(format!(
            "it is Redis {version}, and Usher needs Redis 7.0 or later, or Valkey"
        ));
    }
    if info.get("cluster_enabled") == "1" && !expects_cluster {
        return Err(
            "it is a Cluster node, so USHER_REDIS_URL must begin with redis-cluster://".into()
        );
    }
    if !info.is_primary() {
        return Err(
            "it is not a primary; point USHER_REDIS_URL at the primary, or use redis-sentinel://"
                .into(),
        );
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
            match read_setting(link, setting).await {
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
    Err(reason)
}

async fn read_setting(link: &Link, name: &str) -> Option<String> {
    let [_, value] = link.ask("CONFIG", &["GET", name]).await.ok()?.fields().ok()?;
    value.parse().ok()
}
