//! Runs a handler for each message of a queue.

mod failure;
mod holding;
mod settlement;
mod shift;

use std::{pin::pin, time::Duration};

use tokio::time::sleep;
use tracing::warn;

pub use self::failure::Failure;
use self::shift::Shift;
use crate::{Error, Message, Queue, Result, retry};

const LEASE_IF_THE_QUEUE_HAS_NONE: Duration = Duration::from_secs(30);

#[derive(Debug, Clone)]
#[must_use]
pub struct Worker {
    queue: Queue,
    concurrency: usize,
    prefetch: usize,
    lease: Option<Duration>,
}

impl Worker {
    pub(crate) fn new(queue: Queue) -> Self {
        Self { queue, concurrency: 1, prefetch: 0, lease: None }
    }

    /// How many messages are handled at once; 1 by default. Those of one FIFO group never are.
    pub fn concurrency(self, count: usize) -> Self {
        Self { concurrency: count.max(1), ..self }
    }

    /// How many more it may hold, ready for a handler; none by default. It speeds up short jobs, but
    /// keeps messages from other workers.
    pub fn prefetch(self, count: usize) -> Self {
        Self { prefetch: count, ..self }
    }

    /// How long a message stays hidden if this process dies. By default it is the queue's visibility
    /// timeout as the worker starts, or 30 seconds if that is 0.
    pub fn lease(self, length: Duration) -> Self {
        Self { lease: Some(length.max(Duration::from_secs(1))), ..self }
    }

    /// Handles each message in a task of its own, and extends its lease meanwhile, so a handler must not
    /// block its thread. After `Ok` the message is deleted, and an error or a panic is reported as its
    /// failure.
    ///
    /// Once `stop` is done, it gives back what it has not begun, and returns when the rest is finished. It
    /// outwaits a server that is away, but stops in the same way, with an error, if the queue or the key is gone.
    pub async fn run<F>(self, handler: impl Fn(Message) -> F, stop: impl Future) -> Result<()>
    where
        F: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        let mut stop = pin!(stop);
        let lease = tokio::select! {
            lease = self.choose_lease() => lease?,
            _ = &mut stop => return Ok(()),
        };
        Shift::new(&self, lease).run(handler, stop).await
    }

    async fn choose_lease(&self) -> Result<Duration> {
        if let Some(lease) = self.lease {
            return Ok(lease);
        }
        let mut failures = 0;
        let queue = loop {
            match self.queue.describe().await {
                Err(error @ Error::Unsure(_)) => {
                    warn!(queue = self.queue.name(), %error, "cannot read the queue")
                }
                outcome => break outcome?,
            }
            failures += 1;
            sleep(retry::pause_after(failures)).await;
        };
        let seconds =
            queue["attributes"]["visibilityTimeoutSeconds"].as_u64().filter(|seconds| *seconds > 0);
        Ok(seconds.map_or(LEASE_IF_THE_QUEUE_HAS_NONE, Duration::from_secs))
    }
}
