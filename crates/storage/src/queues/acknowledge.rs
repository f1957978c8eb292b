//! What a consumer does with receipts: delete, or change the visibility timeout.

use fred::types::Value;
use usher_domain::{Error, Result, limits::VisibilitySeconds, queues::Dialect};

use super::{
    QueueStore,
    receipt::{self, Receipt},
};
use crate::{
    coalesce::{Call, Coalescer, Weight},
    reply::unexpected,
    script::script,
};

pub struct ReceiptCall<const DELETES: bool>(Vec<Value>);
pub type DeleteCall = ReceiptCall<true>;
pub type VisibilityCall = ReceiptCall<false>;

impl<const DELETES: bool> Call for ReceiptCall<DELETES> {
    type Target = QueueStore;
    type Output = Vec<Result<()>>;

    fn weight(&self) -> Weight {
        Weight { items: self.0.len(), bytes: 0 }
    }

    async fn run(queue: &QueueStore, calls: Vec<Self>) -> Result<Vec<Self::Output>> {
        let script =
            if DELETES { script!("lua/delete.lua") } else { script!("lua/change_visibility.lua") };
        let counts: Vec<_> = calls.iter().map(|call| call.0.len()).collect();
        let receipts = calls.into_iter().flat_map(|call| call.0).collect();
        let replies = queue.run(script, receipts).await?.list()?;
        let mut outcomes = replies.into_iter().map(receipt::outcome);
        Ok(counts.into_iter().map(|count| outcomes.by_ref().take(count).collect()).collect())
    }
}

impl QueueStore {
    /// Gives an outcome for each receipt, in order.
    pub async fn delete_messages(
        &self,
        handles: impl IntoIterator<Item = &str>,
        dialect: Dialect,
    ) -> Result<Vec<Result<()>>> {
        let changes = handles.into_iter().map(|handle| (handle, VisibilitySeconds::MIN));
        self.use_receipts(&self.shared().deletes, changes, dialect).await
    }

    /// Gives an outcome for each receipt, in order.
    pub async fn change_visibility(
        &self,
        changes: impl IntoIterator<Item = (&str, VisibilitySeconds)>,
        dialect: Dialect,
    ) -> Result<Vec<Result<()>>> {
        self.use_receipts(&self.shared().visibility_changes, changes, dialect).await
    }

    async fn use_receipts<const DELETES: bool>(
        &self,
        coalescer: &Coalescer<ReceiptCall<DELETES>>,
        changes: impl IntoIterator<Item = (&str, VisibilitySeconds)>,
        dialect: Dialect,
    ) -> Result<Vec<Result<()>>> {
        let mut genuine = Vec::new();
        let opened: Vec<Result<()>> = changes
            .into_iter()
            .map(|(handle, timeout)| {
                genuine.push(Receipt::open(handle, self)?.argument(dialect, timeout.get() * 1000));
                Ok(())
            })
            .collect();
        // This runs even with no genuine receipt, so that a missing queue is reported as such.
        let outcomes = coalescer.submit(self.store(), self, ReceiptCall(genuine)).await?;
        Ok(merge_outcomes(opened, outcomes))
    }
}

/// Gives each item that passed its check the next of the store's outcomes.
pub fn merge_outcomes<T, E: From<Error>>(
    checks: Vec<Result<(), E>>,
    outcomes: impl IntoIterator<Item = Result<T, E>>,
) -> Vec<Result<T, E>> {
    let mut outcomes = outcomes.into_iter();
    let mut next = || outcomes.next().unwrap_or_else(|| Err(unexpected("an outcome each").into()));
    checks.into_iter().map(|check| check.and_then(|()| next())).collect()
}
