//! Decides whether a tenant may add something to the store.

use tokio::time::Instant;
use usher_domain::{
    Error, ErrorKind, Result,
    limits::KIB,
    tenants::{Resource, fair_share},
};

use super::{Reservation, meter::Meter};
use crate::{
    TenantStore,
    redis::connection::{COMMAND_TIMEOUT, memory_full},
    spill::{RELIEF_PATIENCE, Subject},
};

/// A queue holds little while it has less than one part in this many of its tenant's limits.
const LITTLE: u64 = 100;
/// Settings up to this size can always be changed, so that a full tenant can still mend them.
const MODEST_SETTINGS: usize = 2 * KIB;
/// As in `lua/usage.lua`.
const BYTES_BESIDE_SETTINGS: u64 = 1500;

/// How far toward a limit a call may go. Each value is in percent.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tier {
    /// A send to a queue that holds much. The rest is for rooms, locks and the other queues.
    Backlog = 90,
    /// A publish to a topic that holds little. The rest is for making the queue that it waits for.
    Publishing = 95,
    Usual = 100,
    /// A topic's messages for a queue that holds little. They may be what fills the tenant.
    Delivering = 115,
    /// What consumers may need in order to drain a tenant that is full.
    Draining = 125,
}

/// The refusal is apart from other errors, for callers that can still do something without.
pub type Outcome = Result<Result<Reservation>>;

impl TenantStore {
    pub(crate) async fn reserve(&self, resource: Resource, amount: u64) -> Result<Reservation> {
        self.try_reserve(Tier::Usual, resource, amount).await?
    }

    pub(crate) async fn try_reserve(&self, tier: Tier, resource: Resource, amount: u64) -> Outcome {
        match (self.reserve_now(tier, resource, amount).await?, resource) {
            // What is added goes to memory first.
            (Ok(stored), Resource::Bytes) => {
                Ok(self.reserve_memory(tier, amount).await?.map(|memory| stored.and(memory)))
            }
            (outcome, _) => Ok(outcome),
        }
    }

    /// `if_little` is for a queue that holds little. `holdings` gives the queue's stored bytes and its
    /// bytes in memory, if they come to matter.
    pub(crate) async fn reserve_to_send(
        &self,
        if_little: Tier,
        amount: u64,
        holdings: impl Future<Output = Result<[u64; 2]>>,
    ) -> Outcome {
        if let Ok(stored) = self.reserve_now(Tier::Backlog, Resource::Bytes, amount).await?
            && let Ok(memory) = self.reserve_now(Tier::Backlog, Resource::Memory, amount).await?
        {
            return Ok(Ok(stored.and(memory)));
        }
        let (meter, [stored, memory]) = (self.meter(), holdings.await?);
        let holds_little = stored <= self.limit(&meter, Resource::Bytes).await? / LITTLE
            && memory <= self.limit(&meter, Resource::Memory).await? / LITTLE;
        let tier = if holds_little { if_little } else { Tier::Backlog };
        Box::pin(self.try_reserve(tier, Resource::Bytes, amount)).await
    }

    /// For a send that the store has refused with `error`. Returns when another try is worthwhile, which
    /// is never after `give_up_at`. The first call sets that.
    pub(crate) async fn outwait(
        &self,
        error: Error,
        give_up_at: &mut Option<Instant>,
    ) -> Result<()> {
        if error != memory_full() {
            return Err(error);
        }
        let deadline = *give_up_at.get_or_insert(Instant::now() + RELIEF_PATIENCE);
        let has_hope = self.await_relief(Subject::Store, deadline).await;
        has_hope.then_some(()).ok_or_else(|| self.with_spill_refusal(error))
    }

    /// For the settings of a queue, topic, subscription or room, given their length now and after. `None` is a new one.
    pub(crate) async fn reserve_for_settings(
        &self,
        old: Option<usize>,
        new: usize,
    ) -> Result<Reservation> {
        let bytes = match old {
            None => BYTES_BESIDE_SETTINGS + new as u64,
            Some(old) => new.saturating_sub(old.max(MODEST_SETTINGS)) as u64,
        };
        self.reserve(Resource::Bytes, bytes).await
    }

    /// For spilled messages that are to be delivered while many are already held.
    pub(crate) async fn reserve_to_page_in(&self, bytes: u64) -> Result<Reservation> {
        let bytes = self.at_most_a_step(bytes).await?;
        let is_short = self.store.redis().memory_free().is_some_and(|(free, cap)| free < cap / 25);
        let refusal = match self.reserve_now(Tier::Draining, Resource::Memory, bytes).await? {
            Ok(reservation) if !is_short => return Ok(reservation),
            Ok(_) => over_its_share(),
            Err(refusal) => refusal,
        };
        Err(refusal.kind.because(format!(
            "no more of this queue's backlog can be delivered until some of its messages that are in \
             flight or dead are deleted or purged: {refusal}"
        )))
    }

    /// For spilled bodies that are to pass through memory on their way to another queue. They can be
    /// spilled again, so this refuses only if the spill store takes nothing.
    pub(crate) async fn reserve_to_move(&self, bytes: u64) -> Result<Option<Reservation>> {
        if bytes == 0 {
            return Ok(None);
        }
        let bytes = self.at_most_a_step(bytes).await?;
        match self.reserve_memory(Tier::Draining, bytes).await? {
            Err(_) if self.store.spill_capacity() > 0 && self.spill_refusal().is_none() => Ok(None),
            outcome => {
                outcome.map(Some).map_err(|error| ErrorKind::SpillUnavailable.because(error.detail))
            }
        }
    }

    /// So that a page, batch or message which is large for the tenant's memory can still go, alone.
    pub(crate) async fn at_most_a_step(&self, bytes: u64) -> Result<u64> {
        Ok(bytes.min(self.limit(&self.meter(), Resource::Memory).await? / 8))
    }

    /// What the tenant has in memory now, and its limit.
    pub(crate) async fn memory(&self) -> Result<(u64, u64)> {
        let meter = self.meter();
        let limit = self.limit(&meter, Resource::Memory).await?;
        Ok((self.read_after(&meter, Instant::now()).await?[Resource::Memory as usize], limit))
    }

    /// As it was last read.
    pub(crate) fn spilled_bytes(&self) -> u64 {
        let used = self.meter().used();
        used[Resource::Bytes as usize].saturating_sub(used[Resource::Memory as usize])
    }

    /// If it does not fit, this waits for the reaper to spill.
    async fn reserve_memory(&self, tier: Tier, amount: u64) -> Outcome {
        let (deadline, mut has_hope) = (Instant::now() + RELIEF_PATIENCE, true);
        loop {
            match self.reserve_now(tier, Resource::Memory, amount).await? {
                Err(refusal) if has_hope && self.store.spill_capacity() > 0 => {
                    let subject = match refusal.kind {
                        ErrorKind::StoreFull => Subject::Store,
                        _ => Subject::Tenant(self.id.clone()),
                    };
                    has_hope = Box::pin(self.await_relief(subject, deadline)).await;
                }
                outcome => return Ok(outcome.map_err(|error| self.with_spill_refusal(error))),
            }
        }
    }

    async fn reserve_now(&self, tier: Tier, resource: Resource, amount: u64) -> Outcome {
        let meter = self.meter();
        let stated = self.limit(&meter, resource).await?;
        let own_limit = stated.saturating_mul(tier as u64) / 100;
        let is_shared = resource == Resource::Memory && tier != Tier::Draining;
        let limit = |used| match is_shared.then(|| self.store.redis().memory_free()).flatten() {
            Some((free, cap)) => own_limit.min(fair_share(used, free, cap)),
            None => own_limit,
        };
        // Calls that are under way may be counted twice, so a near miss is worth another look.
        let give_up_at = Instant::now() + COMMAND_TIMEOUT;
        while Instant::now() < give_up_at {
            let asked_at = Instant::now();
            if let Some(reservation) = meter.admit((resource, amount), limit, asked_at) {
                return Ok(Ok(reservation));
            }
            let all = Box::pin(self.read_after(&meter, asked_at)).await?;
            let memory_limit = self.limit(&meter, Resource::Memory).await?;
            self.store.watch_tenant(&self.id, all[Resource::Memory as usize], memory_limit);
            let used = all[resource as usize];
            if let Some(reservation) = meter.admit((resource, amount), limit, asked_at) {
                return Ok(Ok(reservation));
            } else if used + amount > own_limit {
                break;
            } else if used + amount > limit(used) {
                return Ok(Err(over_its_share()));
            }
        }
        let advice = self.how_to_raise(resource.limit_name(), stated);
        Ok(Err(ErrorKind::QuotaExceeded.because(match tier {
            Tier::Backlog | Tier::Publishing => format!(
                "the last tenth of a limit is kept for rooms, locks and queues that hold little, so for this call {advice}"
            ),
            _ => advice,
        })))
    }

    async fn limit(&self, meter: &Meter, resource: Resource) -> Result<u64> {
        Ok(self.remembered_profile(meter).await?.tenant.limits.of(resource, self.store.capacity()))
    }

    pub(super) fn how_to_raise(&self, name: &str, limit: u64) -> String {
        format!(
            "this tenant is at its limit {name} of {limit}; an admin can raise it with \
             PATCH /admin/tenants/{} {{\"limits\": {{\"{name}\": …}}}}",
            self.id
        )
    }
}

fn over_its_share() -> Error {
    ErrorKind::StoreFull.because(
        "the store's memory is nearly full, and what is left is kept for tenants that hold less; \
         receive and delete messages, or give the store more memory",
    )
}
