//! Says which primary serves a slot, and keeps that up to date.

use std::{collections::HashMap, ops::RangeInclusive, sync::Arc};

use parking_lot::RwLock;
use tokio_util::task::AbortOnDropHandle;

use super::{
    discovery::Owners,
    endpoint::Address,
    outage::{Cause, Outage},
    primary::{Primary, Terms},
};

pub struct Routes {
    owners: Vec<(RangeInclusive<u16>, Arc<Primary>)>,
    /// Each with the task that keeps it connected.
    primaries: HashMap<Address, (Arc<Primary>, AbortOnDropHandle<()>)>,
    /// Why a slot might have no owner.
    gap: Outage,
}

impl Default for Routes {
    fn default() -> Self {
        let gap = Cause::Starting.because("finding the primaries");
        Self { owners: Vec::new(), primaries: HashMap::new(), gap }
    }
}

impl Routes {
    pub fn primary_for(&self, slot: u16) -> Result<Arc<Primary>, Outage> {
        let owner = self.owners.iter().find(|(slots, _)| slots.contains(&slot));
        owner.map(|(_, primary)| primary.clone()).ok_or_else(|| self.gap.clone())
    }

    /// Fails if none is known.
    pub fn primaries(&self) -> Result<Vec<Arc<Primary>>, Outage> {
        let all: Vec<_> = self.primaries.values().map(|(primary, _)| primary.clone()).collect();
        if all.is_empty() { Err(self.gap.clone()) } else { Ok(all) }
    }

    pub fn memory_cap(&self) -> Option<u64> {
        let caps = self.primaries.values().map(|(primary, _)| primary.memory_cap());
        caps.map(|cap| Some(cap).filter(|cap| *cap > 0))
            .sum::<Option<u64>>()
            .filter(|total| *total > 0)
    }

    /// What would be free, and the cap, if every primary were as full as the fullest.
    pub fn memory_free(&self) -> Option<(u64, u64)> {
        let cap = self.memory_cap()?;
        let least = self.primaries.values().map(|(primary, _)| primary.memory_free()).min()?;
        Some((least * self.primaries.len() as u64, cap))
    }

    fn assign(&mut self, owners: Owners, terms: &Arc<Terms>) {
        self.primaries.retain(|address, _| owners.iter().any(|(_, owner)| owner == address));
        let connect = |address: &Address| {
            let primary = Arc::new(Primary::new(address.clone(), terms.clone()));
            let task = tokio::spawn(primary.clone().keep_connected());
            (primary, AbortOnDropHandle::new(task))
        };
        self.owners.clear();
        for (slots, address) in owners {
            let (primary, _) = self.primaries.entry(address).or_insert_with_key(connect);
            self.owners.push((slots, primary.clone()));
        }
        self.gap = Cause::ClusterDown
            .because("no node serves some of its slots")
            .continuing(Some(&self.gap));
    }
}

pub async fn keep_current(routes: Arc<RwLock<Routes>>, terms: Arc<Terms>) {
    let update = |owners| match owners {
        Ok(owners) => routes.write().assign(owners, &terms),
        Err(outage) => routes.write().gap = outage,
    };
    terms.discovery.clone().run(update).await;
}
