//! A tenant's list of queues. Each partition lists its own, in the script that makes or deletes
//! the queue, so the list can never disagree with what exists.

use futures_util::future::try_join_all;
use usher_domain::{
    Error, Result,
    limits::{PageLimit, PageOffset},
    queues::{Queue, QueueName},
};
use wildmatch::WildMatch;

use super::if_found;
use crate::{Partition, TenantStore, keys};

const PATTERN_CHARS: usize = 200;

pub struct CatalogEntry {
    pub name: QueueName,
    pub dead_letter_target: Option<QueueName>,
}

/// A substring, or a glob if it has `*` or `?`. Letter case is ignored.
pub struct NamePattern(WildMatch);

impl NamePattern {
    pub fn new(pattern: &str) -> Result<Self> {
        if pattern.chars().count() > PATTERN_CHARS {
            return Err(Error::invalid(format!("namePattern: at most {PATTERN_CHARS} characters")));
        }
        let is_glob = pattern.contains(['*', '?']);
        let glob = if is_glob { pattern.to_owned() } else { format!("*{pattern}*") };
        Ok(Self(WildMatch::new_case_insensitive(&glob)))
    }

    pub fn matches(&self, name: &str) -> bool {
        self.0.matches(name)
    }
}

impl TenantStore {
    /// Every queue, by name.
    pub async fn catalog(&self) -> Result<Vec<CatalogEntry>> {
        let partitions = try_join_all(Partition::all().map(|partition| async move {
            let key = keys::queue_catalog(&self.id, partition);
            self.store.redis().call("HGETALL", &[&key]).await?.rows(|[name, target]| {
                Ok(CatalogEntry {
                    name: name.parse()?,
                    dead_letter_target: target.parse_optional()?,
                })
            })
        }));
        let mut entries: Vec<_> = partitions.await?.into_iter().flatten().collect();
        entries.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        Ok(entries)
    }

    /// A page of the queues that match, and how many match.
    pub async fn queues(
        &self,
        pattern: &NamePattern,
        limit: PageLimit,
        offset: PageOffset,
    ) -> Result<(Vec<Queue>, u64)> {
        let mut entries = self.catalog().await?;
        entries.retain(|entry| pattern.matches(entry.name.as_str()));
        let total = entries.len() as u64;
        let page = entries.into_iter().skip(offset.get() as usize).take(limit.get() as usize);
        let queues = page.map(|entry| async { if_found(self.queue(entry.name).describe().await) });
        Ok((try_join_all(queues).await?.into_iter().flatten().collect(), total))
    }
}
