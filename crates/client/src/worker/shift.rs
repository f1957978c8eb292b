//! A worker from its start to its stop: one loop, which owns all of its state.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    pin::pin,
    time::Duration,
};

use futures_util::{
    FutureExt, StreamExt,
    future::{BoxFuture, OptionFuture},
    stream::FuturesUnordered,
};
use tokio::{
    task::{JoinError, JoinSet},
    time::{Instant, sleep, sleep_until},
};
use tracing::warn;
use usher_domain::limits::BATCH_ITEMS;
use uuid::Uuid;

use super::{
    Failure, Worker,
    holding::{Holding, Ticket},
    settlement::{Outcomes, Settlement},
};
use crate::{Error, Message, Receive, Received, Result, retry};

/// Shorter than the idle timeout of common proxies.
const LONG_POLL: Duration = Duration::from_secs(20);
const LONGEST_BETWEEN_REVIEWS: Duration = Duration::from_secs(5);

/// One that has ended, with its message's id.
type Job = (Ticket, Uuid, Result<(), Failure>);

/// The reply to a call that is not a receive.
enum Answer {
    Extended { tickets: Vec<Ticket>, until: Instant, outcomes: Outcomes },
    Settled { settlement: Settlement, count: usize, outcomes: Outcomes },
}

struct Receiving<'a> {
    reply: BoxFuture<'a, (Receive, Result<Received>)>,
    /// A long poll may be given up, and so carries no deletes.
    is_long: bool,
}

pub struct Shift<'a> {
    worker: &'a Worker,
    holding: Holding,
    jobs: JoinSet<Job>,
    /// The receipts of messages that are done, and whose deletes have not been sent.
    done: Vec<String>,
    receiving: Option<Receiving<'a>>,
    /// Whether the last receive got all that it asked for.
    may_have_more: bool,
    failed_receives: u32,
    calls: FuturesUnordered<BoxFuture<'a, Answer>>,
    /// How many messages `calls` are settling, and how many of those they are deleting.
    settling: usize,
    deleting: usize,
    lease: Duration,
    review_at: Instant,
    /// Set once it is stopping.
    outcome: Option<Result<()>>,
}

impl<'a> Shift<'a> {
    pub fn new(worker: &'a Worker, lease: Duration) -> Self {
        Self {
            worker,
            holding: Holding::default(),
            jobs: JoinSet::new(),
            done: Vec::new(),
            receiving: None,
            may_have_more: true,
            failed_receives: 0,
            calls: FuturesUnordered::new(),
            settling: 0,
            deleting: 0,
            lease,
            review_at: Instant::now(),
            outcome: None,
        }
    }

    pub async fn run<F>(mut self, handler: impl Fn(Message) -> F, stop: impl Future) -> Result<()>
    where
        F: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        let mut stop = pin!(stop);
        loop {
            if self.outcome.is_none() {
                self.begin_jobs(&handler);
                self.receive_more();
            } else {
                self.wind_down();
            }
            self.delete_what_no_receive_will();
            let is_idle = self.receiving.is_none() && self.jobs.is_empty() && self.settling == 0;
            if let Some(outcome) = self.outcome.take_if(|_| is_idle) {
                return outcome;
            }

            let reply = OptionFuture::from(self.receiving.as_mut().map(|call| &mut call.reply));
            let mut is_told_to_stop = false;
            tokio::select! {
                biased;
                () = sleep_until(self.review_at), if self.holding.len() > 0 => self.extend_leases(),
                Some((request, reply)) = reply => self.take_reply(request, reply),
                _ = &mut stop, if self.outcome.is_none() => is_told_to_stop = true,
                Some(answer) = self.calls.next() => self.take_answer(answer),
                Some(job) = self.jobs.join_next() => self.end_jobs(job),
            }
            // A stop comes after a reply that is here, whose messages would otherwise be left to time out,
            // but before any of them begins.
            if self.outcome.is_none() && (is_told_to_stop || stop.as_mut().now_or_never().is_some())
            {
                self.outcome = Some(Ok(()));
            }
        }
    }

    fn begin_jobs<F>(&mut self, handler: &impl Fn(Message) -> F)
    where
        F: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        while self.jobs.len() < self.worker.concurrency
            && let Some((ticket, message)) = self.holding.begin(Instant::now())
        {
            let id = message.id;
            let job = catch_unwind(AssertUnwindSafe(|| handler(message)));
            self.jobs.spawn(async move {
                let outcome = async { AssertUnwindSafe(job?).catch_unwind().await }.await;
                (ticket, id, outcome.unwrap_or_else(|panic| Err(Failure::of_panic(&*panic))))
            });
        }
    }

    fn end_jobs(&mut self, first: Result<Job, JoinError>) {
        let mut next = Some(first);
        // A job is never aborted, and catches its own panics.
        while let Some(Ok((ticket, message_id, outcome))) = next {
            if let Some((receipt, behind_it)) = self.holding.end(ticket, outcome.is_err()) {
                if matches!(outcome, Err(Failure::Retry(_) | Failure::Permanent(_))) {
                    warn!(queue = self.worker.queue.name(), %message_id, "a message failed");
                }
                let failed = |reason, retry| Settlement::Fail { reason, retry };
                match outcome {
                    Ok(()) => self.done.push(receipt),
                    Err(Failure::Retry(reason)) => self.settle(failed(reason, true), &[receipt]),
                    Err(Failure::Permanent(reason)) => {
                        self.settle(failed(reason, false), &[receipt])
                    }
                    Err(Failure::NotBegun) => self.settle(Settlement::Release, &[receipt]),
                }
                self.settle(Settlement::Release, &behind_it);
            }
            next = self.jobs.try_join_next();
        }
    }

    fn receive_more(&mut self) {
        let Worker { queue, concurrency, prefetch, .. } = self.worker;
        if self.receiving.is_some() {
            return;
        }
        let mut room = concurrency
            .saturating_add(*prefetch)
            .saturating_sub(self.holding.len() + self.settling);
        // A receive takes all that it can from one FIFO group, and only the first of those can begin.
        if queue.is_fifo() {
            room = room
                .min(prefetch.saturating_sub(self.holding.count_behind_others()).saturating_add(1));
        }
        if room == 0 {
            return;
        }
        let is_long = !self.may_have_more;
        let deletes = if is_long { 0 } else { self.done.len().min(BATCH_ITEMS) };
        let request = Receive {
            max_messages: room.min(BATCH_ITEMS),
            wait: if is_long { LONG_POLL } else { Duration::ZERO },
            visibility_timeout: Some(self.lease),
            delete: self.done.drain(..deletes).collect(),
        };
        let pause =
            (self.failed_receives > 0).then(|| sleep(retry::pause_after(self.failed_receives)));
        let reply = async move {
            OptionFuture::from(pause).await;
            let reply = queue.receive(&request).await;
            (request, reply)
        };
        self.receiving = Some(Receiving { reply: reply.boxed(), is_long });
    }

    fn take_reply(&mut self, request: Receive, reply: Result<Received>) {
        (self.receiving, self.may_have_more) = (None, false);
        let Received { messages, deleted } = match reply {
            Ok(received) => received,
            Err(error) => {
                self.done.extend(request.delete);
                self.failed_receives += 1;
                return self.take_error("cannot receive", error);
            }
        };
        (self.may_have_more, self.failed_receives) = (messages.len() == request.max_messages, 0);
        self.warn_of_refusals(deleted);
        let ends_at = Instant::now() + self.lease;
        for message in messages {
            self.holding.add(message, self.worker.queue.is_fifo(), ends_at);
        }
    }

    fn wind_down(&mut self) {
        self.receiving.take_if(|call| call.is_long);
        let receipts = self.holding.give_up_waiting();
        self.settle(Settlement::Release, &receipts);
    }

    /// Deletes wait only for a call that will be back at once, and only as many as the next can carry.
    fn delete_what_no_receive_will(&mut self) {
        let may_wait =
            self.deleting > 0 || self.receiving.as_ref().is_some_and(|call| !call.is_long);
        if !may_wait || self.done.len() > BATCH_ITEMS {
            let receipts = std::mem::take(&mut self.done);
            self.deleting += receipts.len();
            self.settle(Settlement::Delete, &receipts);
        }
    }

    fn settle(&mut self, settlement: Settlement, receipts: &[String]) {
        let queue = &self.worker.queue;
        self.settling += receipts.len();
        for receipts in receipts.chunks(BATCH_ITEMS).map(<[String]>::to_vec) {
            let settlement = settlement.clone();
            self.calls.push(Box::pin(async move {
                let outcomes = settlement.report(queue, &receipts).await;
                Answer::Settled { settlement, count: receipts.len(), outcomes }
            }));
        }
    }

    /// A lease is extended with about half of it left, and at each review after that until it is.
    fn extend_leases(&mut self) {
        let (queue, lease, now) = (&self.worker.queue, self.lease, Instant::now());
        self.review_at = now + LONGEST_BETWEEN_REVIEWS.min(lease / 6);
        for due in self.holding.ending_before(now + lease * 2 / 3).chunks(BATCH_ITEMS) {
            let (tickets, receipts): (_, Vec<_>) = due.iter().cloned().unzip();
            self.calls.push(Box::pin(async move {
                Answer::Extended {
                    tickets,
                    until: now + lease,
                    outcomes: queue.extend(&receipts, lease).await,
                }
            }));
        }
    }

    fn take_answer(&mut self, answer: Answer) {
        match answer {
            Answer::Settled { settlement, count, outcomes } => {
                self.deleting -= if settlement == Settlement::Delete { count } else { 0 };
                self.settling -= count;
                match outcomes {
                    Ok(outcomes) => self.warn_of_refusals(outcomes),
                    Err(error) if self.outcome.is_some() => self.stop_with(error),
                    Err(error) => self.take_error("cannot say what became of messages", error),
                }
            }
            Answer::Extended { outcomes: Err(error), .. } => {
                self.take_error("cannot extend leases", error)
            }
            Answer::Extended { tickets, until, outcomes: Ok(outcomes) } => {
                for (ticket, outcome) in tickets.into_iter().zip(outcomes) {
                    if let Err(error) = outcome {
                        self.lose(ticket, &error);
                    } else {
                        self.holding.extend(ticket, until);
                    }
                }
            }
        }
    }

    /// A job that has begun goes on, since half of one is worse than one that is done twice.
    fn lose(&mut self, ticket: Ticket, error: &Error) {
        if let Some(behind_it) = self.holding.lose(ticket) {
            warn!(queue = self.worker.queue.name(), %error, "lost the lease on a message");
            self.settle(Settlement::Release, &behind_it);
        }
    }

    fn warn_of_refusals(&self, outcomes: Vec<Result<()>>) {
        // A message that is gone needs nothing more, as when a first attempt got through after all.
        let refusals = outcomes.into_iter().filter_map(Result::err);
        for error in refusals.filter(|error| !error.is("message_not_found")) {
            warn!(queue = self.worker.queue.name(), %error, "a message was no longer this worker's");
        }
    }

    fn take_error(&mut self, what: &str, error: Error) {
        match error {
            Error::Unsure(_) => warn!(queue = self.worker.queue.name(), %error, "{what}"),
            refusal => self.stop_with(refusal),
        }
    }

    /// The first error stands.
    fn stop_with(&mut self, error: Error) {
        if !matches!(self.outcome, Some(Err(_))) {
            self.outcome = Some(Err(error));
        }
    }
}
