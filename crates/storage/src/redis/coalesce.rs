//! Turns concurrent calls on one thing into one script call, and so into one fsync.
//!
//! There is no timer. A lone call leaves at once, and those that arrive while it is away leave
//! together next.

use std::{
    collections::{HashMap, VecDeque, hash_map::Entry},
    hash::Hash,
    sync::Arc,
};

use parking_lot::Mutex;
use tokio::sync::oneshot;
use usher_domain::{Error, ErrorKind, Result, limits::MIB};

use crate::{Store, redis::reply::unexpected};

/// Keeps a script short, and its commands below Lua's limit of 8,000 arguments.
const BATCH: Weight = Weight { items: 1000, bytes: 4 * MIB };
const BACKLOG_CALLS: usize = 20_000;
const BACKLOG_BYTES: usize = 256 * MIB;

#[derive(Debug, Clone, Copy, Default)]
pub struct Weight {
    pub items: usize,
    pub bytes: usize,
}

pub trait Call: Sized + Send + 'static {
    /// What calls must have in common to travel together.
    type Target: Clone + Eq + Hash + Send + Sync + 'static;
    type Output: Send + 'static;

    fn weight(&self) -> Weight;

    /// What is still worth doing once the caller has gone.
    fn without_caller(self) -> Option<Self> {
        Some(self)
    }

    /// Returns one output for each call, in order.
    fn run(
        target: &Self::Target,
        calls: Vec<Self>,
    ) -> impl Future<Output = Result<Vec<Self::Output>>> + Send;
}

type Caller<C> = oneshot::Sender<Result<<C as Call>::Output>>;

struct Lane<C: Call> {
    waiting: VecDeque<(C, Caller<C>)>,
    bytes: usize,
}

/// A lane exists exactly as long as a task is driving it.
pub struct Coalescer<C: Call>(Arc<Mutex<HashMap<C::Target, Lane<C>>>>);

impl<C: Call> Default for Coalescer<C> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<C: Call> Coalescer<C> {
    pub async fn submit(&self, store: &Store, target: &C::Target, call: C) -> Result<C::Output> {
        let (caller, output) = oneshot::channel();
        if self.enqueue(target, call, caller)? {
            store.spawn(Self(self.0.clone()).drive(target.clone()));
        }
        output.await.unwrap_or_else(|_| Err(unexpected("one result for each call")))
    }

    /// Returns whether the lane is new.
    fn enqueue(&self, target: &C::Target, call: C, caller: Caller<C>) -> Result<bool> {
        let mut lanes = self.0.lock();
        let entry = lanes.entry(target.clone());
        let is_new = matches!(entry, Entry::Vacant(_));
        let lane = entry.or_insert_with(|| Lane { waiting: VecDeque::new(), bytes: 0 });
        if lane.waiting.len() >= BACKLOG_CALLS || lane.bytes >= BACKLOG_BYTES {
            return Err(ErrorKind::Overloaded.because("too many calls are waiting for the store"));
        }
        lane.bytes += call.weight().bytes;
        lane.waiting.push_back((call, caller));
        Ok(is_new)
    }

    async fn drive(self, target: C::Target) {
        while let Some((calls, callers)) = self.next_batch(&target) {
            match C::run(&target, calls).await {
                Ok(outputs) => {
                    for (caller, output) in callers.into_iter().zip(outputs) {
                        let _ = caller.send(Ok(output));
                    }
                }
                Err(error) => self.fail(&target, callers, &error),
            }
        }
    }

    fn next_batch(&self, target: &C::Target) -> Option<(Vec<C>, Vec<Caller<C>>)> {
        let mut lanes = self.0.lock();
        let lane = lanes.get_mut(target)?;
        let (mut calls, mut callers, mut total) = (Vec::new(), Vec::new(), Weight::default());
        while let Some((next, _)) = lane.waiting.front() {
            let Weight { items, bytes } = next.weight();
            let fits = total.items + items <= BATCH.items && total.bytes + bytes <= BATCH.bytes;
            if !fits && !calls.is_empty() {
                break;
            }
            let (call, caller) = lane.waiting.pop_front()?;
            lane.bytes -= bytes;
            if let Some(call) = if caller.is_closed() { call.without_caller() } else { Some(call) }
            {
                total = Weight { items: total.items + items, bytes: total.bytes + bytes };
                calls.push(call);
                callers.push(caller);
            }
        }
        if calls.is_empty() {
            lanes.remove(target);
            return None;
        }
        Some((calls, callers))
    }

    fn fail(&self, target: &C::Target, mut callers: Vec<Caller<C>>, error: &Error) {
        // Those behind would each wait out a timeout of their own, one batch after another.
        if error.kind == ErrorKind::Unavailable
            && let Some(lane) = self.0.lock().get_mut(target)
        {
            lane.bytes = 0;
            callers.extend(lane.waiting.drain(..).map(|(_, caller)| caller));
        }
        for caller in callers {
            let _ = caller.send(Err(error.clone()));
        }
    }
}
