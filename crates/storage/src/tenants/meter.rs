//! Keeps track of what a tenant uses. `quota.rs` and `pace.rs` hold it to its limits with this.
//!
//! Usage is spread over 256 partitions, too many to read for each call. A server reads them all,
//! and then lets in a part of the headroom that it saw before it looks again. Near a limit that is
//! nothing, so there it looks each time, and it never refuses without looking. One server is
//! therefore exact, while each further one may add the part that it last saw.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures_util::{StreamExt, TryStreamExt, stream, stream::FuturesUnordered};
use parking_lot::{Mutex, RwLock};
use tokio::time::{Instant, sleep_until, timeout_at};
use usher_domain::{
    ErrorKind, Result,
    limits::MIB,
    tenants::{Capacity, Resource, Tenant, TenantId, Usage},
};

use super::{Profile, Remembered, data_key::DataKey, pace::Pace};
use crate::{
    Partition, Store, TenantStore, keys,
    redis::{
        connection::{COMMAND_TIMEOUT, OUTER_TIMEOUT, unanswered},
        reply::Reply,
        script::script,
    },
};

/// The part of the headroom that may be let in, while a reading is this fresh and after. The second
/// spares a quiet tenant a reading for each send.
const READING_FRESH_FOR: Duration = Duration::from_secs(10);
const SHARES_OF_HEADROOM: (u64, u64) = (8, 1024);
/// A tenant that is being spilled stays close to its limit on memory however much it sends, and an
/// eighth of that headroom may be less than its calls under way. So it gets half, up to this.
const MEMORY_STRIDE: u64 = 12 * MIB as u64;
/// Keeps a tenant that hammers at its limit from keeping the store busy with readings. One that
/// has added `WORTH_A_READING` since the last has paid for the next, and does not wait.
const READING_INTERVAL: Duration = Duration::from_millis(25);
const WORTH_A_READING: u64 = MIB as u64;
/// How long after the first partition's answer the others' are awaited.
const STRAGGLER_PATIENCE: Duration = Duration::from_secs(1);
const WARNING_PERCENT: u64 = 80;
const WARNING_INTERVAL: Duration = Duration::from_secs(600);
/// Of a usage hash, in the order in which `amounts_in` takes them.
const FIELDS: [&str; 7] = ["bytes", "settings", "spilled", "queues", "topics", "rooms", "locks"];
const TENANTS_PER_SCRIPT: usize = 250;

/// By `Resource`.
pub(super) type Amounts = [u64; Resource::ALL.len()];

#[derive(Default)]
pub struct Meters(RwLock<HashMap<TenantId, Arc<Meter>>>);

#[derive(Default)]
pub(super) struct Meter {
    state: Mutex<State>,
    /// What each partition last said. Its lock allows one reading at a time.
    shares: tokio::sync::Mutex<HashMap<Partition, Amounts>>,
    pub pace: Pace,
    pub data_key: Mutex<Option<Remembered<DataKey>>>,
}

#[derive(Default)]
struct State {
    profile: Option<Remembered<Arc<Profile>>>,
    reading: Option<Reading>,
    /// Both only ever rise; the difference is what calls under way may be adding.
    reserved: Amounts,
    finished: Amounts,
    warned_at: [Option<Instant>; Resource::ALL.len()],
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
    pub(super) fn and(mut self, mut other: Self) -> Self {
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

impl Meter {
    /// Any reading that began after `asked_at` is trusted for all the headroom that it shows.
    /// `limit` is given what that reading has in use.
    pub fn admit(
        self: &Arc<Self>,
        (resource, amount): (Resource, u64),
        limit: impl FnOnce(u64) -> u64,
        asked_at: Instant,
    ) -> Option<Reservation> {
        let (mut amounts, at) = (Amounts::default(), resource as usize);
        amounts[at] = amount;
        if amount > 0 {
            let (state, (while_fresh, after)) = (&mut *self.state.lock(), SHARES_OF_HEADROOM);
            let reading = state.reading?;
            let headroom = limit(reading.used[at]).saturating_sub(reading.used[at]);
            let allowance = match reading.began_at {
                began_at if began_at >= asked_at => headroom,
                began_at if began_at.elapsed() >= READING_FRESH_FOR => headroom / after,
                _ if resource == Resource::Memory => {
                    (headroom / while_fresh).max(MEMORY_STRIDE.min(headroom / 2))
                }
                _ => headroom / while_fresh,
            };
            (state.reserved[at] - reading.finished[at] + amount <= allowance).then_some(())?;
            state.reserved[at] += amount;
        }
        Some(Reservation(self.clone(), amounts))
    }

    /// As it was last read.
    pub fn used(&self) -> Amounts {
        self.state.lock().reading.map(|reading| reading.used).unwrap_or_default()
    }
}

impl Store {
    pub(super) fn capacity(&self) -> Capacity {
        Capacity { memory: self.redis().memory_cap(), spill: self.spill_capacity() }
    }

    fn usage_from(&self, profile: &Profile, shares: Amounts, waits: u32) -> Usage {
        let [stored_bytes, queues, topics, rooms, locks, memory_bytes] = with_keys(shares, profile);
        let limit = |resource| profile.tenant.limits.of(resource, self.capacity());
        Usage {
            queues,
            topics,
            rooms,
            locks,
            stored_bytes,
            max_stored_bytes: limit(Resource::Bytes),
            memory_bytes,
            max_memory_bytes: limit(Resource::Memory),
            waits,
        }
    }

    /// The usage of many tenants, with a script for each partition rather than a command for each share.
    pub(super) async fn usages(&self, profiles: Vec<Profile>) -> Result<Vec<(Tenant, Usage)>> {
        let mut sums = vec![Amounts::default(); profiles.len()];
        for (profiles, sums) in
            profiles.chunks(TENANTS_PER_SCRIPT).zip(sums.chunks_mut(TENANTS_PER_SCRIPT))
        {
            let reads = Partition::all().map(|partition| {
                let keys =
                    profiles.iter().map(|one| keys::usage(&one.tenant.tenant_id, partition).into());
                self.redis().run(
                    script!("lua/usages.lua"),
                    keys.collect(),
                    FIELDS.map(Into::into).into(),
                )
            });
            let mut replies = stream::iter(reads).buffer_unordered(4);
            while let Some(reply) = replies.try_next().await? {
                for (at, share) in
                    reply.rows(|[at, share]| Ok((at.int::<usize>()?, amounts_in(share)?)))?
                {
                    sums.get_mut(at).into_iter().for_each(|sum| *sum = total([&*sum, &share]));
                }
            }
        }
        let usage = |(profile, sum)| {
            let usage = self.usage_from(&profile, sum, 0);
            (profile.tenant, usage)
        };
        Ok(profiles.into_iter().zip(sums).map(usage).collect())
    }
}

impl TenantStore {
    pub async fn usage(&self) -> Result<Usage> {
        let meter = self.meter();
        let profile = self.remembered_profile(&meter).await?;
        let shares = self.read_partitions(|partition| self.read_share(partition)).await?;
        Ok(self.store.usage_from(&profile, total(&shares), meter.pace.waits()))
    }

    /// As this server last saw it. `None` if the tenant is deleted.
    pub(crate) async fn is_active(&self) -> Result<Option<bool>> {
        match self.remembered_profile(&self.meter()).await {
            Err(error) if error.kind == ErrorKind::TenantNotFound => Ok(None),
            profile => Ok(Some(profile?.tenant.is_active)),
        }
    }

    /// So that this server obeys a change at once.
    pub(super) fn forget_profile(&self) {
        self.meter().state.lock().profile = None;
    }

    pub(super) fn forget_meter(&self) {
        self.store.0.meters.0.write().remove(&self.id);
    }

    pub(super) fn meter(&self) -> Arc<Meter> {
        let meters = &self.store.0.meters.0;
        let known = meters.read().get(&self.id).cloned();
        known.unwrap_or_else(|| meters.write().entry(self.id.clone()).or_default().clone())
    }

    pub(super) async fn remembered_profile(&self, meter: &Meter) -> Result<Arc<Profile>> {
        let last = meter.state.lock().profile.clone();
        if let Some(profile) = last.as_ref().filter(|profile| profile.is_fresh()) {
            return Ok(profile.value.clone());
        }
        let read = async |patience| Ok(self.find_profile(patience).await?.map(Arc::new));
        let Some(profile) = Remembered::refresh(&self.store, last, read).await? else {
            self.forget_meter();
            return Err(self.not_found());
        };
        let kept = &mut meter.state.lock().profile;
        if kept.as_ref().is_none_or(|kept| kept.read_at < profile.read_at) {
            *kept = Some(profile.clone());
        }
        Ok(profile.value)
    }

    /// Calls that ask together share one reading.
    pub(super) async fn read_after(&self, meter: &Meter, asked_at: Instant) -> Result<Amounts> {
        let mut shares = meter.shares.lock().await;
        let State { reading: last, reserved, .. } = *meter.state.lock();
        let added_since = |reading: Reading| {
            reserved[Resource::Memory as usize] - reading.finished[Resource::Memory as usize]
        };
        let mut is_paid_for = true;
        match last {
            Some(reading) if reading.began_at >= asked_at => return Ok(reading.used),
            // Each would otherwise wait out a timeout of its own, one after another.
            _ if asked_at.elapsed() > COMMAND_TIMEOUT => {
                return Err(unanswered());
            }
            Some(reading) if added_since(reading) < WORTH_A_READING => {
                is_paid_for = false;
                sleep_until(reading.began_at + READING_INTERVAL).await
            }
            _ => {}
        }
        let (began_at, finished) = (Instant::now(), meter.state.lock().finished);
        let (outcome, ()) = tokio::join!(
            self.refresh(&mut shares, is_paid_for),
            self.store.redis().refresh_memory()
        );
        let profile = outcome.and(self.remembered_profile(meter).await)?;
        let used = with_keys(total(shares.values()), &profile);
        meter.state.lock().reading = Some(Reading { began_at, used, finished });
        self.warn_if_near_a_limit(meter, &profile.tenant, used);
        Ok(used)
    }

    fn warn_if_near_a_limit(&self, meter: &Meter, tenant: &Tenant, used: Amounts) {
        for (resource, used) in Resource::ALL.into_iter().zip(used) {
            let (limit, name) =
                (tenant.limits.of(resource, self.store.capacity()), resource.limit_name());
            let warned_at = &mut meter.state.lock().warned_at[resource as usize];
            if used > 0
                && used.saturating_mul(100) >= limit.saturating_mul(WARNING_PERCENT)
                && warned_at.is_none_or(|at| at.elapsed() >= WARNING_INTERVAL)
            {
                *warned_at = Some(Instant::now());
                tracing::warn!(
                    tenant = %self.id, name = tenant.name.as_str(), used, limit,
                    "a tenant has reached {WARNING_PERCENT}% of its {name}"
                );
            }
        }
    }

    /// A partition that is away keeps its last share, so that one shard cannot stop the others.
    async fn refresh(
        &self,
        shares: &mut HashMap<Partition, Amounts>,
        is_urgent: bool,
    ) -> Result<()> {
        let mut answers: FuturesUnordered<_> = Partition::all()
            .map(async |partition| {
                if !is_urgent {
                    partition.wait_for_wave().await;
                }
                (partition, self.read_share(partition).await)
            })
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
        amounts_in(
            self.store.redis().call("HMGET", &[&[key.as_str()], &FIELDS[..]].concat()).await?,
        )
    }
}

fn amounts_in(share: Reply) -> Result<Amounts> {
    let fields = share.fields::<7>()?.map(|field| field.present().map_or(Ok(0), Reply::int::<u64>));
    let [bytes, settings, spilled, queues, topics, rooms, locks] = fields;
    let bytes = bytes? + settings?;
    Ok([bytes, queues?, topics?, rooms?, locks?, bytes.saturating_sub(spilled?)])
}

/// Keys are in no partition.
fn with_keys(shares: Amounts, profile: &Profile) -> Amounts {
    total([&shares, &[profile.key_bytes, 0, 0, 0, 0, profile.key_bytes]])
}

fn total<'a>(shares: impl IntoIterator<Item = &'a Amounts>) -> Amounts {
    shares
        .into_iter()
        .fold(Amounts::default(), |sum, share| std::array::from_fn(|at| sum[at] + share[at]))
}
