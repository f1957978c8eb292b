//! Receiving, with long polls.

use std::{pin::pin, time::Duration};

use bytes::BufMut;
use fred::types::Value;
use tokio::{
    sync::oneshot,
    time::{Instant, timeout, timeout_at},
};
use usher_domain::{
    ErrorKind, Result,
    limits::{self, MaxMessages, VisibilitySeconds},
    queues::{DeduplicationId, Delivery, Dialect},
};

use super::{QueueStore, Token, binary, receipt::Receipt, record::Stored};
use crate::{
    coalesce::{Call, Weight},
    connection::{COMMAND_TIMEOUT, LATEST_REPLY, unanswered},
    script::script,
};

/// How long a receive may go on past its wait, while bounded scripts work through messages that
/// cannot be delivered, or serve other callers first.
const PERSISTENCE: Duration = Duration::from_secs(2);

#[derive(Debug, Clone)]
pub struct Receive {
    pub max_messages: MaxMessages,
    /// `None` is the queue's.
    pub visibility: Option<VisibilitySeconds>,
    /// `None` is the queue's `ReceiveMessageWaitTimeSeconds`.
    pub wait: Option<Duration>,
    /// On a FIFO queue, a retry with the same id gets the same messages.
    pub attempt_id: Option<DeduplicationId>,
    pub dialect: Dialect,
}

/// Messages that are leased but not yet on their way to a consumer. If this is dropped, as it is
/// when the client goes, they become ready again as though they had never been received.
pub struct Leased {
    queue: QueueStore,
    generation: Token,
    messages: Vec<Stored>,
}

impl Leased {
    pub fn is_empty(&self) -> bool {
        self.messages.is_empty()
    }

    pub fn deliver(mut self) -> Result<Vec<Delivery>> {
        let is_fifo = self.queue.name.is_fifo();
        let deliveries = self.messages.iter().map(|stored| {
            let receipt_handle = self.receipt(stored)?.seal(&self.queue);
            Ok(Delivery { message: stored.decode(is_fifo)?, receipt_handle })
        });
        let deliveries = deliveries.collect();
        self.messages.clear();
        deliveries
    }

    fn receipt(&self, stored: &Stored) -> Result<Receipt> {
        Ok(Receipt::new(self.generation, stored.id, stored.lease()?))
    }
}

impl Drop for Leased {
    fn drop(&mut self) {
        if self.is_empty() {
            return;
        }
        let receipts = self.messages.iter().filter_map(|stored| self.receipt(stored).ok());
        let args = receipts.map(|receipt| receipt.argument(Dialect::Rest, 0)).collect();
        let queue = self.queue.clone();
        self.queue.store().spawn(async move {
            // If this fails, the messages still return when their timeout ends.
            let _ = queue.run(script!("lua/give_back.lua"), args).await;
        });
    }
}

pub struct ReceiveCall {
    request: Receive,
    generation: Option<Token>,
}

pub struct Attempt {
    leased: Leased,
    default_wait: Duration,
    more_may_be_ready: bool,
    in_flight: u32,
}

impl ReceiveCall {
    async fn lease(queue: &QueueStore, calls: Vec<Self>) -> Result<Vec<Attempt>> {
        let lease = binary(&rand::random::<Token>());
        let args = [lease].into_iter().chain(calls.iter().map(Self::argument)).collect();
        let [generation, default_wait, more, in_flight, counts, messages] =
            queue.run_within(LATEST_REPLY, script!("lua/receive.lua"), args).await?.fields()?;
        let (generation, default_wait) = (generation.array()?, default_wait.int()?);
        let (more_may_be_ready, in_flight) = (more.flag()?, in_flight.int()?);
        let mut messages = Stored::list(messages)?.into_iter();
        counts.rows(|[count]| {
            let messages = messages.by_ref().take(count.int()?).collect();
            Ok(Attempt {
                leased: Leased { queue: queue.clone(), generation, messages },
                default_wait: Duration::from_millis(default_wait),
                more_may_be_ready,
                in_flight,
            })
        })
    }

    fn argument(&self) -> Value {
        let Receive { max_messages, visibility, attempt_id, dialect, .. } = &self.request;
        let mut argument = Vec::with_capacity(18);
        argument.put_u8(max_messages.get() as u8);
        argument.put_i32(visibility.map_or(-1, |seconds| seconds.get() as i32 * 1000));
        argument.put_u32(if *dialect == Dialect::Sqs { limits::sqs::IN_FLIGHT } else { 0 });
        argument.put_slice(&self.generation.unwrap_or_default());
        argument.put_slice(attempt_id.as_ref().map_or("", |id| id.as_str()).as_bytes());
        argument.put_u8(0);
        Value::Bytes(argument.into())
    }
}

impl Call for ReceiveCall {
    type Target = QueueStore;
    type Output = Attempt;

    const NEEDS_CALLER: bool = true;

    fn weight(&self) -> Weight {
        Weight { items: self.request.max_messages.get() as usize, bytes: 0 }
    }

    /// A script that is late still runs. Its reply is awaited after the callers have been told
    /// that it failed, so that dropping the reply gives back what the script leased.
    async fn run(queue: &QueueStore, calls: Vec<Self>) -> Result<Vec<Attempt>> {
        let (sender, attempts) = oneshot::channel();
        let owned = queue.clone();
        queue.store().spawn(async move { _ = sender.send(Self::lease(&owned, calls).await) });
        timeout(COMMAND_TIMEOUT, attempts).await.ok().and_then(Result::ok).ok_or_else(unanswered)?
    }
}

impl QueueStore {
    /// Returns as soon as there is any message, and empty when the wait ends or the server stops.
    pub async fn receive(&self, request: &Receive) -> Result<Leased> {
        let started = Instant::now();
        let spot = self.store().0.parking.park(self.address());
        let (mut generation, mut counted_wait) = (None, None);
        loop {
            let mut woken = pin!(spot.woken());
            woken.as_mut().enable();

            let call = ReceiveCall { request: request.clone(), generation };
            let attempt = self.shared().receives.submit(self.store(), self, call).await;
            // If the hint that the queue is gone was lost, its polls learn it from each other.
            let Attempt { leased, default_wait, more_may_be_ready, in_flight } = attempt
                .inspect_err(|error| {
                    if error.kind == ErrorKind::QueueNotFound {
                        spot.wake_next();
                    }
                })?;
            if *generation.get_or_insert(leased.generation) != leased.generation {
                spot.wake_next();
                return Err(self.not_found());
            }
            if !leased.is_empty() {
                if more_may_be_ready {
                    spot.wake_next();
                }
                return Ok(leased);
            }

            let wait = request.wait.unwrap_or(default_wait);
            if request.dialect == Dialect::Sqs && in_flight >= limits::sqs::IN_FLIGHT {
                if wait.is_zero() && !self.name.is_fifo() {
                    return Err(ErrorKind::LimitReached.because("too many messages are in flight"));
                }
            } else if more_may_be_ready && started.elapsed() < wait + PERSISTENCE {
                continue;
            }
            if counted_wait.is_none() && started.elapsed() < wait {
                counted_wait = Some(self.tenant.begin_wait().await?);
            }
            let parked =
                self.store().draining().run_until_cancelled(timeout_at(started + wait, woken));
            if started.elapsed() >= wait || !matches!(parked.await, Some(Ok(()))) {
                return Ok(leased);
            }
        }
    }
}
