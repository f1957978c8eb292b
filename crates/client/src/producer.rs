//! Sending, with retries that never store a message twice.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use tokio::{
    sync::{mpsc, oneshot},
    task::yield_now,
    time::Instant,
};
use usher_domain::limits::{BATCH_BYTES, BATCH_ITEMS};
use uuid::Uuid;

use crate::{Error, NewMessage, Queue, Result, Sent, error::Problem, retry};

/// Well within the five minutes for which a queue remembers a producer's last batch.
const RETRY_FOR: Duration = Duration::from_secs(60);

/// Sends whole batches, one at a time. It numbers them, so the queue knows a repeat.
#[derive(Debug)]
pub struct BatchSender {
    queue: Queue,
    last: BatchNumber,
}

#[derive(Debug, Clone, Copy, Serialize)]
struct BatchNumber {
    id: Uuid,
    sequence: u32,
}

impl BatchNumber {
    fn first() -> Self {
        Self { id: Uuid::new_v4(), sequence: 0 }
    }

    fn next(self) -> Self {
        self.sequence.checked_add(1).map_or_else(Self::first, |sequence| Self { sequence, ..self })
    }
}

#[derive(Serialize)]
struct Batch<'a, T> {
    messages: &'a [T],
    producer: BatchNumber,
}

#[derive(Deserialize)]
struct Reply {
    results: Vec<Outcome>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Outcome {
    #[serde(default)]
    message_id: Uuid,
    sequence_number: Option<String>,
    error: Option<Problem>,
}

impl BatchSender {
    pub(crate) fn new(queue: Queue) -> Self {
        Self { queue, last: BatchNumber::first() }
    }

    /// Takes up to 100 [`NewMessage`]s, or anything with the same JSON, of 4 MiB in all, and gives an
    /// outcome for each. It keeps trying for a minute while the server is away or busy.
    pub async fn send(&mut self, messages: &[impl Serialize]) -> Result<Vec<Result<Sent>>> {
        self.send_until(Instant::now() + RETRY_FOR, messages).await
    }

    async fn send_until(
        &mut self,
        deadline: Instant,
        messages: &[impl Serialize],
    ) -> Result<Vec<Result<Sent>>> {
        self.last = self.last.next();
        let batch = Batch { messages, producer: self.last };
        let Reply { results } =
            retry::until(deadline, || self.queue.post("batch", &batch, Duration::ZERO)).await?;
        let read = |Outcome { message_id, sequence_number, error }| match error {
            Some(problem) => Err(problem.into()),
            None => Ok(Sent { id: message_id, sequence_number }),
        };
        Ok(results.into_iter().map(read).collect())
    }
}

/// Sends single messages. Those that come while a request is under way travel together in the next,
/// in the order in which they came, so none waits for a timer. Clones share the requests.
#[derive(Debug, Clone)]
pub struct Producer(mpsc::UnboundedSender<Pending>);

struct Pending {
    json: Box<RawValue>,
    deadline: Instant,
    reply: oneshot::Sender<Result<Sent>>,
}

impl Producer {
    pub(crate) fn start(sender: BatchSender) -> Self {
        // Callers wait for their outcomes, which is the bound. Waiting for room would change their order.
        let (pending, waiting) = mpsc::unbounded_channel();
        tokio::spawn(send_all(sender, waiting));
        Self(pending)
    }

    /// Returns once the message is stored. It keeps trying for a minute while the server is away or
    /// busy. After [`Error::Unsure`], or if this call is dropped, the message may or may not be stored.
    pub async fn send(&self, message: impl Into<NewMessage>) -> Result<Sent> {
        let json = to_raw_value(&message.into()).map_err(Error::invalid)?;
        let (reply, outcome) = oneshot::channel();
        let stopped = || Error::Unsure("the producer's task has stopped".to_owned());
        let pending = Pending { json, deadline: Instant::now() + RETRY_FOR, reply };
        self.0.send(pending).map_err(|_| stopped())?;
        outcome.await.map_err(|_| stopped())?
    }
}

async fn send_all(mut sender: BatchSender, mut waiting: mpsc::UnboundedReceiver<Pending>) {
    let mut taken = Vec::new();
    while !taken.is_empty() || waiting.recv_many(&mut taken, BATCH_ITEMS).await > 0 {
        // The callers that the last reply woke may be about to send again.
        yield_now().await;
        let room = BATCH_ITEMS - taken.len();
        taken.extend(std::iter::from_fn(|| waiting.try_recv().ok()).take(room));

        let count = count_that_fits(taken.iter().map(|one| one.json.get().len()));
        let batch = Vec::from_iter(taken.drain(..count));
        let deadline = batch.iter().fold(Instant::now(), |latest, one| latest.max(one.deadline));
        let messages = Vec::from_iter(batch.iter().map(|one| &one.json));
        let outcomes = sender.send_until(deadline, &messages).await;
        let outcomes = outcomes.unwrap_or_else(|error| vec![Err(error); count]);
        for (pending, outcome) in batch.into_iter().zip(outcomes) {
            let _ = pending.reply.send(outcome);
        }
    }
}

/// One that is too large for any batch goes alone, and is refused alone.
fn count_that_fits(sizes: impl Iterator<Item = usize>) -> usize {
    let totals = sizes.scan(0, |total, size| {
        *total += size;
        Some(*total)
    });
    totals.take_while(|total| *total <= BATCH_BYTES).count().max(1)
}
