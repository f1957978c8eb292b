//! What a server says of itself.

use std::collections::HashMap;

use usher_domain::Result;

use super::{link::Link, outage::Outage};
use crate::redis::reply::Reply;

/// The fields of a server's `INFO`.
pub struct Info(HashMap<String, String>);

/// A replica that is connected to a primary, as that primary sees it.
#[derive(Debug, Clone)]
pub struct Follower {
    pub address: String,
    /// How much of the primary's stream it has acknowledged, or `None` during a full copy.
    pub offset: Option<u64>,
}

impl Info {
    pub async fn read(link: &Link) -> Result<Self, Outage> {
        Ok(Self::parse(link.ask("INFO", &[]).await?)?)
    }

    pub fn parse(reply: Reply) -> Result<Self> {
        let text: String = reply.parse()?;
        let pairs = text.lines().filter_map(|line| line.split_once(':'));
        Ok(Self(pairs.map(|(name, value)| (name.into(), value.into())).collect()))
    }

    pub fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    pub fn number(&self, name: &str) -> u64 {
        self.get(name).parse().unwrap_or(0)
    }

    pub fn flag(&self, name: &str) -> bool {
        self.get(name) == "1"
    }

    pub fn is_primary(&self) -> bool {
        self.get("role") == "master"
    }

    pub fn is_rewriting(&self) -> bool {
        self.flag("aof_rewrite_in_progress") || self.flag("aof_rewrite_scheduled")
    }

    /// What counts toward the memory cap, which buffers for replicas and the log do not.
    pub fn memory_used(&self) -> u64 {
        self.number("used_memory").saturating_sub(self.number("mem_not_counted_for_evict"))
    }

    pub fn replicas_online(&self) -> usize {
        self.replica_lines().filter(|line| line.contains("state=online")).count()
    }

    pub fn followers(&self) -> Vec<Follower> {
        let follower = |line: &String| {
            let field = |name| line.split(',').find_map(|pair| pair.strip_prefix(name));
            let [ip, port, state, offset] =
                ["ip=", "port=", "state=", "offset="].map(|name| field(name).unwrap_or_default());
            // One that has been sent its copy is online, at offset 0, while it loads it.
            let offset = offset.parse().ok().filter(|offset| state == "online" && *offset > 0);
            Follower { address: format!("{ip}:{port}"), offset }
        };
        self.replica_lines().map(follower).collect()
    }

    fn replica_lines(&self) -> impl Iterator<Item = &String> {
        (0..).map_while(|n| self.0.get(&format!("slave{n}")))
    }
}
