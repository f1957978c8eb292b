//! Removes a deleted tenant's data. The tenant stays on a list in the store until all of it is
//! gone, so the work survives a restart, and any server can finish it.

use usher_domain::Result;

use crate::{Partition, Store, TenantStore, keys, queues::if_found};

const THINGS_PER_STEP: &str = "16";

impl Store {
    pub async fn any_departed_tenant(&self) -> Result<Option<TenantStore>> {
        let id = self.redis().call("SRANDMEMBER", &[keys::DEPARTED]).await?.present();
        id.map(|id| Ok(self.tenant(id.parse()?))).transpose()
    }
}

impl TenantStore {
    /// Removes a few of the tenant's things from a partition, and returns how many it found.
    pub async fn remove_some(&self, partition: Partition) -> Result<usize> {
        let catalog = keys::queue_catalog(&self.id, partition);
        let names = self.store.redis().call("HRANDFIELD", &[&catalog, THINGS_PER_STEP]).await?;
        let queues = names.rows(|[name]| Ok(self.queue(name.parse()?)))?;
        for queue in &queues {
            if_found(queue.delete().await)?;
        }
        Ok(queues.len())
    }

    pub async fn finish_removal(&self) -> Result<()> {
        self.store.redis().call("SREM", &[keys::DEPARTED, self.id.as_str()]).await.map(drop)
    }
}
