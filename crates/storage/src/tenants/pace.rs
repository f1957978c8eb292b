//! Holds a tenant to its share of one server: its rate, its parked calls, and its turns at work
//! that takes many commands.

use std::{sync::Arc, time::Duration};

use futures_util::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    task::spawn_blocking,
    time::{Instant, sleep_until, timeout},
};
use usher_domain::{Error, ErrorKind, Result};

use super::meter::Meter;
use crate::{Partition, TenantStore};

/// How many lists, readings of usage and peeks a tenant has at the store at once. The others wait.
const TURNS: usize = 2;
const TURN_PATIENCE: Duration = Duration::from_secs(20);
/// How many deliveries from topics to its queues one server makes at once.
const DELIVERIES: usize = 16;
/// Then the mover gives its subscription back, so that movers cannot pile up.
const DELIVERY_PATIENCE: Duration = Duration::from_secs(3);
/// How many plain commands a list has at the store, which is about as much work as a few scripts.
const COMMANDS_AT_ONCE: usize = 32;
/// What counts as one request toward a tenant's rate.
pub const COMMANDS_PER_REQUEST: usize = 8;
/// Lists and peeks are spaced by this for each request that they count as, so that they leave most of a
/// thread to others. It comes to 25,000 queues a second, or 200 MB of messages.
const TIME_PER_REQUEST: Duration = Duration::from_micros(40);
/// How far they may run ahead of that.
const HEAD_START: Duration = Duration::from_millis(10);
/// The most seconds' worth of requests that a tenant can owe.
const LONGEST_DEBT: f64 = 5.0;

pub struct Pace {
    state: Mutex<State>,
    turns: Arc<Semaphore>,
    deliveries: Arc<Semaphore>,
    /// Held while it has a thread for long work.
    thread: Arc<tokio::sync::Mutex<()>>,
    /// Of the calls that wait for room for their replies, the one that holds this is next.
    pub line_for_replies: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct State {
    waits: u32,
    /// Requests that were not yet paid off at this time, at the tenant's rate.
    debt: Option<(f64, Instant)>,
    /// When the lists and peeks that have begun, or are waiting to, will have had their time.
    busy_until: Option<Instant>,
}

impl Default for Pace {
    fn default() -> Self {
        let (state, thread, line_for_replies) = Default::default();
        let [turns, deliveries] = [TURNS, DELIVERIES].map(|count| Arc::new(Semaphore::new(count)));
        Self { state, turns, deliveries, thread, line_for_replies }
    }
}

impl Pace {
    pub fn waits(&self) -> u32 {
        self.state.lock().waits
    }
}

/// One of the tenant's parked calls on this server.
pub struct Wait(Arc<Meter>);

impl Drop for Wait {
    fn drop(&mut self) {
        self.0.pace.state.lock().waits -= 1;
    }
}

impl TenantStore {
    /// Counts one request toward the tenant's rate on this server. A second's worth may come at once.
    pub async fn count_request(&self) -> Result<()> {
        let (meter, now) = (self.meter(), Instant::now());
        let rate = self.remembered_profile(&meter).await?.tenant.limits.requests_per_second.get();
        let (mut state, rate) = (meter.pace.state.lock(), f64::from(rate));
        let owed = state.debt.map_or(0.0, |(debt, at)| {
            (debt.min(LONGEST_DEBT * rate) - rate * (now - at).as_secs_f64()).max(0.0)
        });
        if owed + 1.0 > rate {
            let advice = self.how_to_raise("requestsPerSecond", rate as u64);
            return Err(ErrorKind::RateLimited.because(advice));
        }
        state.debt = Some((owed + 1.0, now));
        Ok(())
    }

    /// Counts a call that causes much work as this many more requests. Later calls pay for it.
    pub(crate) fn count_work(&self, requests: usize) {
        let meter = self.meter();
        meter.pace.state.lock().debt.iter_mut().for_each(|(debt, _)| *debt += requests as f64);
    }

    /// The same for work that is about to begin, which first waits for the tenant's earlier work.
    pub(crate) async fn begin_work(&self, requests: usize) -> Result<()> {
        self.count_work(requests);
        let (meter, now) = (self.meter(), Instant::now());
        let start = {
            let busy_until = &mut meter.pace.state.lock().busy_until;
            let start = busy_until.map_or(now, |at| at.max(now));
            if start > now + TURN_PATIENCE {
                return Err(too_many_waiting());
            }
            *busy_until = Some(start + TIME_PER_REQUEST * requests as u32);
            start
        };
        if start > now + HEAD_START {
            sleep_until(start - HEAD_START).await;
        }
        Ok(())
    }

    pub(crate) async fn begin_wait(&self) -> Result<Wait> {
        let meter = self.meter();
        let limit = self.remembered_profile(&meter).await?.tenant.limits.max_waits.get();
        let mut state = meter.pace.state.lock();
        if state.waits >= limit {
            return Err(ErrorKind::RateLimited.because(self.how_to_raise("maxWaits", limit.into())));
        }
        state.waits += 1;
        Ok(Wait(meter.clone()))
    }

    pub(crate) async fn take_turn(&self) -> Result<OwnedSemaphorePermit> {
        let turn = timeout(TURN_PATIENCE, self.meter().pace.turns.clone().acquire_owned()).await;
        turn.ok().and_then(Result::ok).ok_or_else(too_many_waiting)
    }

    pub(crate) async fn take_delivery_turn(&self) -> Option<OwnedSemaphorePermit> {
        let turn = self.meter().pace.deliveries.clone().acquire_owned();
        timeout(DELIVERY_PATIENCE, turn).await.ok()?.ok()
    }

    /// For work that would hold up a thread that all tenants share. Each has one thread for it at a time.
    pub(crate) async fn compute<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let thread = self.meter().pace.thread.clone().lock_owned().await;
        let outcome = spawn_blocking(move || (work(), thread).0).await;
        outcome.map_err(|error| Error::internal(error.to_string()))?
    }

    /// Runs a plain command on each partition, in the tenant's turn.
    pub(crate) async fn read_partitions<T, F: Future<Output = Result<T>>>(
        &self,
        read: impl Fn(Partition) -> F,
    ) -> Result<Vec<T>> {
        let _turn = self.take_turn().await?;
        stream::iter(Partition::all().map(read))
            .buffer_unordered(COMMANDS_AT_ONCE)
            .try_collect()
            .await
    }
}

fn too_many_waiting() -> Error {
    ErrorKind::Overloaded.because("too many of this tenant's lists and peeks are waiting")
}
