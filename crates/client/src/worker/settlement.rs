//! Tells the server what became of messages.

use std::time::Duration;

use tokio::time::Instant;

use crate::{Queue, Result, retry};

/// After this, the messages are left to time out.
const RETRY_FOR: Duration = Duration::from_secs(30);

/// Of a call, and then of each receipt.
pub type Outcomes = Result<Vec<Result<()>>>;

#[derive(Clone, PartialEq)]
pub enum Settlement {
    Delete,
    Release,
    Fail { reason: String, retry: bool },
}

impl Settlement {
    /// Each of these calls is safe to repeat.
    pub async fn report(&self, queue: &Queue, receipts: &[String]) -> Outcomes {
        let attempt = || async {
            match self {
                Self::Delete => queue.delete(receipts).await,
                Self::Release => queue.release(receipts).await,
                Self::Fail { reason, retry } => queue.fail(receipts, reason, *retry).await,
            }
        };
        retry::until(Instant::now() + RETRY_FOR, attempt).await
    }
}
