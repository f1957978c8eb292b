//! A tenant's list of queues.

use usher_domain::{
    Result,
    queues::{Queue, QueueName},
};

use crate::{Listing, TenantStore, keys::Kind};

pub struct CatalogEntry {
    pub name: QueueName,
    pub dead_letter_target: Option<QueueName>,
}

impl TenantStore {
    /// Every queue, by name.
    pub async fn queue_catalog(&self) -> Result<Vec<CatalogEntry>> {
        let entries = self.catalog(Kind::Queue).await?.into_iter().map(|(name, target)| {
            Ok(CatalogEntry { name: name.parse()?, dead_letter_target: target.parse_optional()? })
        });
        entries.collect()
    }

    /// Every queue, with its counts.
    pub async fn all_queues(&self) -> Result<Vec<Queue>> {
        let entries = self.catalog(Kind::Queue).await?;
        self.describe_each(&entries, async |name| {
            self.queue(name.parse()?).describe_cheaply().await
        })
        .await
    }

    /// A page of the queues that match, and how many match.
    pub async fn queues(&self, listing: &Listing) -> Result<(Vec<Queue>, u64)> {
        self.list(Kind::Queue, listing, async |name| {
            self.queue(name.parse()?).describe_cheaply().await
        })
        .await
    }
}
