//! Receiving, with long polls.

use std::{pin::pin, time::Duration};

use tokio::time::{Instant, timeout_at};
use usher_domain::{
    ErrorKind, Result,
    limits::{self, MaxMessages, VisibilitySeconds},
    queues::{DeduplicationId, Dialect},
    tenants::Resource,
};

use super::{
    Leased, QueueStore,
    consume::{ConsumeCall, Consumed, Receiver},
};
use crate::tenants::{Reservation, Tier};

/// How long a receive may go on past its wait, while bounded scripts work through messages that
/// cannot be delivered, or serve other callers first.
const PERSISTENCE: Duration = Duration::from_secs(2);
/// The same, while pages are read from the spill store, and other callers take their messages.
const PAGING_PERSISTENCE: Duration = Duration::from_secs(5);
/// About what an attempt id counts as, besides the ids of its messages.
const ATTEMPT_BYTES: u64 = 450;
/// A message that a `fail`, or a receive on SQS, dead-letters is in the target when that call returns,
/// unless it takes longer than this.
pub(super) const DEAD_LETTER_WAIT: Duration = Duration::from_secs(1);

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

impl QueueStore {
    /// Returns as soon as there is any message, and empty when the wait ends or the server stops.
    pub async fn receive(&self, request: &Receive) -> Result<Leased> {
        Ok(self.delete_and_receive([], request).await?.1)
    }

    /// A tenant with no room must still be able to drain, so the receive goes ahead without its attempt id.
    async fn make_room_for_attempt(&self, receiver: &mut Receiver) -> Result<Option<Reservation>> {
        if receiver.attempt_id.is_empty() || !self.name.is_fifo() {
            return Ok(None);
        }
        let bytes = ATTEMPT_BYTES + 16 * u64::from(receiver.wanted);
        let room =
            Box::pin(self.tenant.try_reserve(Tier::Draining, Resource::Bytes, bytes)).await?;
        Ok(room.inspect_err(|_| receiver.attempt_id.clear()).ok())
    }

    /// The deletes come before any wait. Gives an outcome for each, in order.
    pub async fn delete_and_receive(
        &self,
        handles: impl IntoIterator<Item = &str>,
        request: &Receive,
    ) -> Result<(Vec<Result<()>>, Leased)> {
        let started = Instant::now();
        let (verdicts, mut deletes) = self.open_all(handles, request.dialect);
        let waiter = self.store().0.parking.park(self.address());
        let (mut generation, mut counted_wait, mut deleted) = (None, None, None);
        let leased = loop {
            let mut woken = pin!(waiter.woken());
            woken.as_mut().enable();

            let mut receiver = Receiver::new(request, generation);
            let room = self.make_room_for_attempt(&mut receiver).await?;
            let receive = Some(receiver);
            let call = ConsumeCall { deletes: std::mem::take(&mut deletes), receive };
            let attempt = self.submit_consume(call).await;
            drop(room);
            // If the hint that the queue is gone was lost, its polls learn it from each other.
            let Consumed {
                outcomes,
                leased,
                default_wait,
                more_may_be_ready,
                in_flight,
                dead_lettered_to,
                is_front_low,
                ..
            } = attempt.inspect_err(|error| {
                if error.kind == ErrorKind::QueueNotFound {
                    waiter.wake_next();
                }
            })?;
            deleted.get_or_insert(outcomes);
            if *generation.get_or_insert(leased.generation) != leased.generation {
                waiter.wake_next();
                return Err(self.not_found());
            }
            if !leased.is_empty() && more_may_be_ready {
                waiter.wake_next();
            }
            if let Some(target) = dead_lettered_to.filter(|_| request.dialect == Dialect::Sqs) {
                // Boxed, so that it does not add to the size of every parked call.
                Box::pin(self.flush_to(target, DEAD_LETTER_WAIT)).await;
            }
            if !leased.is_empty() {
                break leased;
            }

            let wait = request.wait.unwrap_or(default_wait);
            if request.dialect == Dialect::Sqs && in_flight >= limits::sqs::IN_FLIGHT {
                if wait.is_zero() && !self.name.is_fifo() {
                    return Err(ErrorKind::LimitReached.because("too many messages are in flight"));
                }
            } else if is_front_low && started.elapsed() < wait + PAGING_PERSISTENCE {
                Box::pin(self.page_in()).await?;
                if !self.store().draining().is_cancelled() {
                    continue;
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
                break leased;
            }
        };
        Ok((verdicts.with_outcomes(&deleted.unwrap_or_default(), "deleted"), leased))
    }
}
