//! Holds a tenant to its limits.
//!
//! Usage is spread over 256 partitions, too many to read for each call. A server reads them all,
//! and then lets in up to an eighth of the headroom that it saw before it looks again. Near a
//! limit that is nothing, so there it looks each time, and it never refuses without looking. One
//! server is therefore exact, while each further one may add the eighth that it last saw.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures_util::{StreamExt, future::try_join_all, stream::FuturesUnordered};
use parking_lot::{Mutex, RwLock};
use tokio::time::{Instant, sleep_until, timeout_at};
use usher_domain::{
    ErrorKind, Result,
    limits::MIB,
    tenants::{Capacity, Limits, Resource, TenantId, Usage},
};

use super::Remembered;
use crate::{
    Partition, TenantStore, keys,
    redis::{
        connection::{COMMAND_TIMEOUT, OUTER_TIMEOUT, memory_full, unanswered},
        reply::Reply,
    },
    spill::{RELIEF_PATIENCE, Subject},
};

const READING_FRESH_FOR: Duration = Duration::from_secs(10);
/// Keeps a tenant that hammers at its limit from keeping the store busy with readings. One that
/// has added `WORTH_A_READING` since the last has paid for the next, and does not wait.
const READING_INTERVAL: Duration = Duration::from_millis(25);
const WORTH_A_READING: u64 = MIB as u64;
/// How long after the first partition's answer the others' are awaited.
const STRAGGLER_PATIENCE: Duration = Duration::from_secs(1);
const SHARE_OF_HEADROOM: u64 = 8;
/// A tenant that is being spilled stays close to its limit on memory however much it sends, and an
/// eighth of that headroom may be less than its calls under way. So it gets half, up to this.
const MEMORY_STRIDE: u64 = 12 * MIB as u64;
/// Of `maxMemoryBytes`, and of a primary's cap.
const PERCENT_TO_DRAIN: u64 = 125;
const STORE_PERCENT_TO_DRAIN: u64 = 110;

type Amounts = [u64; Resource::ALL.len()];

#[derive(Default)]
pub struct Meters(RwLock<HashMap<TenantId, Arc<Meter>>>);

#[derive(Default)]
struct Meter {
    state: Mutex<State>,
    /// What each partition last said. Its lock allows one reading at a time.
    shares: tokio::sync::Mutex<HashMap<Partition, Amounts>>,
}

#[derive(Default)]
struct State {
    limits: Option<Remembered<Limits>>,
    reading: Option<Reading>,
    /// Both only ever rise; the difference is what calls under way may be adding.
    reserved: Amounts,
    finished: Amounts,
    waits: u32,
    /// Requests that were not yet paid off at this time, at the tenant's rate.
    request_debt: Option<(f64, Instant)>,
}

#[derive(Clone, Copy)]
struct Reading {
    began_at: Instant,
    used: Amounts,
    /// What had finished when it began, and so is surely in `used`.
    finished: Amounts,
}

/// Counts toward a limit until the call that adds the thing is over.
pub struct Reservation(Arc<Meter>, Amounts);

impl Reservation {
    fn of(meter: Arc<Meter>, resource: Resource, amount: u64) -> Self {
        let mut amounts = Amounts::default();
        amounts[resource as usize] = amount;
        Self(meter, amounts)
    }

    fn and(mut self, mut other: Self) -> Self {
        self.1 = total([&self.1, &std::mem::take(&mut other.1)]);
        self
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let finished = &mut self.0.state.lock().finished;
        *finished = total([&*finished, &self.1]);
    }
}

/// One of the tenant's parked calls on this server.
pub struct Wait(Arc<Meter>);

impl Drop for Wait {
    fn drop(&mut self) {
        self.0.state.lock().waits -= 1;
    }
}

impl State {
    /// Any reading that began after `asked_at` is trusted for all the headroom that it shows.
    fn admit(&mut self, resource: Resource, amount: u64, limit: u64, asked_at: Instant) -> bool {
        let (Some(reading), at) = (self.reading, resource as usize) else { return false };
        let headroom = limit.saturating_sub(reading.used[at]);
        let allowance = match reading.began_at {
            began_at if began_at >= asked_at => headroom,
            began_at if began_at.elapsed() >= READING_FRESH_FOR => 0,
            _ if resource == Resource::Memory => {
                (headroom / SHARE_OF_HEADROOM).max(MEMORY_STRIDE.min(headroom / 2))
            }
            _ => headroom / SHARE_OF_HEADROOM,
        };
        let fits = self.reserved[at] - reading.finished[at] + amount <= allowance;
        self.reserved[at] += if fits { amount } else { 0 };
        fits
    }
}

impl TenantStore {
    /// Counts one request toward the tenant's rate on this server. A second's worth may come at once.
    pub async fn count_request(&self) -> Result<()> {
        let (meter, now) = (self.meter(), Instant::now());
        let rate = f64::from(self.limits(&meter).await?.requests_per_second.get());
        let mut state = meter.state.lock();
        let owed = state
            .request_debt
            .map_or(0.0, |(debt, at)| (debt.min(rate) - rate * (now - at).as_secs_f64()).max(0.0));
        if owed + 1.0 > rate {
            return Err(
                ErrorKind::RateLimited.because(self.how_to_raise("requestsPerSecond", rate as u64))
            );
        }
        state.request_debt = Some((owed + 1.0, now));
        Ok(())
    }

    pub(crate) async fn begin_wait(&self) -> Result<Wait> {
        let meter = self.meter();
        let limit = self.limits(&meter).await?.max_waits.get();
        let mut state = meter.state.lock();
        if state.waits >= limit {
            return Err(ErrorKind::RateLimited.because(self.how_to_raise("maxWaits", limit.into())));
        }
        state.waits += 1;
        Ok(Wait(meter.clone()))
    }

    pub(crate) async fn reserve(&self, resource: Resource, amount: u64) -> Result<Reservation> {
        self.try_reserve(100, resource, amount).await?
    }

    /// Reserves within `percent` of the limit. The inner error is the refusal, for callers that
    /// can still do something without the reservation.
    pub(crate) async fn try_reserve(
        &self,
        percent: u64,
        resource: Resource,
        amount: u64,
    ) -> Result<Result<Reservation>> {
        match (self.reserve_now(percent, resource, amount).await?, resource) {
            // What is added goes to memory first.
            (Ok(stored), Resource::Bytes) => {
                Ok(self.reserve_memory(percent, amount).await?.map(|memory| stored.and(memory)))
            }
            (outcome, _) => Ok(outcome),
        }
    }

    /// For work that brings some of a spilled backlog into memory in order to get rid of it. It may
    /// go further than a send, or a full tenant could never drain, but not without bound.
    pub(crate) async fn reserve_to_drain(&self, bytes: u64) -> Result<Option<Reservation>> {
        if bytes == 0 {
            return Ok(None);
        } else if self.store.is_any_primary_over(STORE_PERCENT_TO_DRAIN) {
            return Err(memory_full());
        }
        let limit = self.limit(&self.meter(), Resource::Memory).await?;
        self.reserve_memory(PERCENT_TO_DRAIN, bytes.min(limit / 8)).await?.map(Some)
    }

    /// If it does not fit, this waits for the reaper to spill.
    async fn reserve_memory(&self, percent: u64, amount: u64) -> Result<Result<Reservation>> {
        let (deadline, mut has_hope) = (Instant::now() + RELIEF_PATIENCE, true);
        loop {
            match self.reserve_now(percent, Resource::Memory, amount).await? {
                Err(_) if has_hope && self.store.spill_capacity() > 0 => {
                    let subject = Subject::Tenant(self.id.clone());
                    has_hope = Box::pin(self.store.await_relief(subject, deadline)).await;
                }
                outcome => return Ok(outcome.map_err(|error| self.store.with_spill_refusal(error))),
            }
        }
    }

    async fn reserve_now(
        &self,
        percent: u64,
        resource: Resource,
        amount: u64,
    ) -> Result<Result<Reservation>> {
        let meter = self.meter();
        let stated = self.limit(&meter, resource).await?;
        let limit = stated.saturating_mul(percent) / 100;
        // Calls that are under way may be counted twice, so a near miss is worth another look.
        let give_up_at = Instant::now() + COMMAND_TIMEOUT;
        while Instant::now() < give_up_at {
            let asked_at = Instant::now();
            if amount == 0 || meter.state.lock().admit(resource, amount, limit, asked_at) {
                return Ok(Ok(Reservation::of(meter, resource, amount)));
            }
            let used = Box::pin(self.read_after(&meter, asked_at)).await?;
            let memory_limit = self.limit(&meter, Resource::Memory).await?;
            self.store.watch_tenant(&self.id, used[Resource::Memory as usize], memory_limit);
            if meter.state.lock().admit(resource, amount, limit, asked_at) {
                return Ok(Ok(Reservation::of(meter, resource, amount)));
            } else if used[resource as usize] + amount > limit {
                break;
            }
        }
        Ok(Err(ErrorKind::QuotaExceeded.because(self.how_to_raise(resource.limit_name(), stated))))
    }

    /// What the tenant has in memory now, and its limit.
    pub(crate) async fn memory(&self) -> Result<(u64, u64)> {
        let meter = self.meter();
        let limit = self.limit(&meter, Resource::Memory).await?;
        Ok((self.read_after(&meter, Instant::now()).await?[Resource::Memory as usize], limit))
    }

    pub async fn usage(&self) -> Result<Usage> {
        let shares = try_join_all(Partition::all().map(|partition| self.read_share(partition)));
        let [stored_bytes, queues, rooms, locks, memory_bytes] = total(&shares.await?);
        let meter = self.meter();
        let max_stored_bytes = self.limit(&meter, Resource::Bytes).await?;
        let max_memory_bytes = self.limit(&meter, Resource::Memory).await?;
        let waits = meter.state.lock().waits;
        Ok(Usage {
            queues,
            rooms,
            locks,
            stored_bytes,
            max_stored_bytes,
            memory_bytes,
            max_memory_bytes,
            waits,
        })
    }

    async fn limit(&self, meter: &Meter, resource: Resource) -> Result<u64> {
        let (memory, spill) = (self.store.redis().memory_cap(), self.store.spill_capacity());
        Ok(self.limits(meter).await?.of(resource, Capacity { memory, spill }))
    }

    /// So that this server obeys a change at once.
    pub(super) fn forget_limits(&self) {
        self.meter().state.lock().limits = None;
    }

    pub(super) fn forget_meter(&self) {
        self.store.0.meters.0.write().remove(&self.id);
    }

    fn how_to_raise(&self, name: &str, limit: u64) -> String {
        format!(
            "this tenant is at its limit {name} of {limit}; an admin can raise it with \
             PATCH /admin/tenants/{} {{\"limits\": {{\"{name}\": …}}}}",
            self.id
        )
    }

    fn meter(&self) -> Arc<Meter> {
        let meters = &self.store.0.meters.0;
        let known = meters.read().get(&self.id).cloned();
        known.unwrap_or_else(|| meters.write().entry(self.id.clone()).or_default().clone())
    }

    async fn limits(&self, meter: &Meter) -> Result<Limits> {
        let last = meter.state.lock().limits.clone();
        if let Some(limits) = last.as_ref().filter(|limits| limits.is_fresh()) {
            return Ok(limits.value);
        }
        let read =
            async |patience| Ok(self.find_profile(patience).await?.map(|tenant| tenant.limits));
        let Some(limits) = Remembered::refresh(last, read).await? else {
            self.forget_meter();
            return Err(self.not_found());
        };
        let kept = &mut meter.state.lock().limits;
        if kept.as_ref().is_none_or(|kept| kept.read_at < limits.read_at) {
            *kept = Some(limits.clone());
        }
        Ok(limits.value)
    }

    /// Calls that ask together share one reading.
    async fn read_after(&self, meter: &Meter, asked_at: Instant) -> Result<Amounts> {
        let mut shares = meter.shares.lock().await;
        let State { reading: last, reserved, .. } = *meter.state.lock();
        let added_since = |reading: Reading| {
            reserved[Resource::Memory as usize] - reading.finished[Resource::Memory as usize]
        };
        match last {
            Some(reading) if reading.began_at >= asked_at => return Ok(reading.used),
            // Each would otherwise wait out a timeout of its own, one after another.
            _ if asked_at.elapsed() > COMMAND_TIMEOUT => {
                return Err(unanswered());
            }
            Some(reading) if added_since(reading) < WORTH_A_READING => {
                sleep_until(reading.began_at + READING_INTERVAL).await
            }
            _ => {}
        }
        let (began_at, finished) = (Instant::now(), meter.state.lock().finished);
        self.refresh(&mut shares).await?;
        let used = total(shares.values());
        meter.state.lock().reading = Some(Reading { began_at, used, finished });
        Ok(used)
    }

    /// A partition that is away keeps its last share, so that one shard cannot stop the others.
    async fn refresh(&self, shares: &mut HashMap<Partition, Amounts>) -> Result<()> {
        let mut answers: FuturesUnordered<_> = Partition::all()
            .map(async |partition| (partition, self.read_share(partition).await))
            .collect();
        let mut outcome = Err(unanswered());
        let mut give_up_at = Instant::now() + OUTER_TIMEOUT;
        while let Ok(Some((partition, answer))) = timeout_at(give_up_at, answers.next()).await {
            match answer {
                Ok(share) => {
                    shares.insert(partition, share);
                    give_up_at = give_up_at.min(Instant::now() + STRAGGLER_PATIENCE);
                    outcome = Ok(());
                }
                Err(error) => outcome = outcome.or(Err(error)),
            }
        }
        outcome
    }

    async fn read_share(&self, partition: Partition) -> Result<Amounts> {
        let key = keys::usage(&self.id, partition);
        let words = [&key, "bytes", "settings", "spilled", "queues", "rooms", "locks"];
        amounts_in(self.store.redis().call("HMGET", &words).await?)
    }
}

/// Of the fields that `read_share` asks for.
pub(super) fn amounts_in(share: Reply) -> Result<Amounts> {
    let fields = share.fields::<6>()?.map(|field| field.present().map_or(Ok(0), Reply::int::<u64>));
    let [bytes, settings, spilled, queues, rooms, locks] = fields;
    let bytes = bytes? + settings?;
    Ok([bytes, queues?, rooms?, locks?, bytes.saturating_sub(spilled?)])
}

fn total<'a>(shares: impl IntoIterator<Item = &'a Amounts>) -> Amounts {
    shares
        .into_iter()
        .fold(Amounts::default(), |sum, share| std::array::from_fn(|at| sum[at] + share[at]))
}
