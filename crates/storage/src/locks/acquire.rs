//! Acquiring a lock, with a wait.

use std::{pin::pin, time::Duration};

use bytes::BufMut;
use tokio::time::{Instant, sleep_until};
use usher_domain::{
    Error, ErrorKind, Result,
    limits::LeaseSeconds,
    locks::{Capacity, Hold, RequestId},
    tenants::Resource,
};

use super::{
    LockStore,
    lease::{ClaimId, read_hold},
};
use crate::{
    redis::{
        Value,
        coalesce::{Call, Weight},
        reply::{Reply, Token, binary, millis, unexpected},
        script::script,
    },
    tenants::{Reservation, Tier},
};

pub struct Acquire {
    pub wait: Duration,
    pub lease: LeaseSeconds,
    pub capacity: Capacity,
    pub request_id: Option<RequestId>,
}

/// What a request id costs the store, for as long as it is remembered.
const LOCK_BYTES: u64 = 1000;
const REMEMBERED_REQUEST_BYTES: u64 = 500;

/// At its limits a tenant can still use the claims and locks that it has, and only the script
/// knows which those are.
#[derive(Clone, Copy)]
enum MayAdd {
    Nothing,
    Claim,
    Lock,
}

pub struct AttemptCall(Vec<u8>);

impl Call for AttemptCall {
    type Target = LockStore;
    type Output = Reply;

    /// An attempt takes several commands, so fewer of them than of messages go in one script.
    fn weight(&self) -> Weight {
        Weight { items: 5, bytes: 0 }
    }

    async fn run(lock: &LockStore, calls: Vec<Self>) -> Result<Vec<Reply>> {
        let args = [binary(&lock.shared().server_id)]
            .into_iter()
            .chain(calls.into_iter().map(|call| Value::Bytes(call.0.into())));
        let args: Vec<_> = args.collect();
        match lock.run(script!("lua/acquire.lua"), args.clone()).await {
            Err(error) if error.kind == ErrorKind::StoreFull => {
                lock.run(script!("lua/acquire_when_full.lua"), args).await?.list()
            }
            reply => reply?.list(),
        }
    }
}

/// One request's pursuit of a claim. If this is dropped unfinished, as it is when the client
/// goes, it gives up its place or its grant. With a request id, either is kept briefly for a retry.
struct Attempt {
    lock: LockStore,
    claim: ClaimId,
    id: Token,
    request: Acquire,
    may_add: MayAdd,
    is_finished: bool,
}

impl Attempt {
    fn names(&self) -> Vec<u8> {
        [self.claim.text().as_bytes(), &self.id].concat()
    }

    async fn seek(&self, wait: Duration) -> Result<Option<Hold>> {
        let mut argument = self.names();
        argument.put_u32(self.request.capacity.0);
        argument.put_u32(millis(self.request.lease.get()) as u32);
        argument.put_u32(wait.as_micros().div_ceil(1000) as u32);
        argument.put_slice(&[self.request.request_id.is_some().into(), self.may_add as u8]);
        let reply = self.lock.submit(AttemptCall(argument)).await?;
        read_hold(reply, |fence| self.lock.seal(self.claim, fence))
    }
}

impl Drop for Attempt {
    fn drop(&mut self) {
        self.lock.shared().mailboxes.close(self.id);
        if !self.is_finished {
            let (lock, withdrawal) = (self.lock.clone(), AttemptCall(self.names()));
            // It follows this attempt's other calls down one lane. If it fails, the claim lapses.
            self.lock.tenant.store.spawn(async move { _ = lock.submit(withdrawal).await });
        }
    }
}

/// A hold that is not yet on its way to the caller, and is given up if this is dropped.
pub struct Granted {
    attempt: Attempt,
    hold: Hold,
}

impl Granted {
    pub fn deliver(mut self) -> Hold {
        self.attempt.is_finished = true;
        self.hold
    }
}

impl LockStore {
    pub async fn acquire(&self, request: Acquire) -> Result<Granted> {
        let (deadline, draining) = (Instant::now() + request.wait, self.tenant.store.draining());
        let (may_add, over_quota, mut reservations) = self.make_room(&request).await?;
        let _wait =
            if request.wait.is_zero() { None } else { Some(self.tenant.begin_wait().await?) };
        let claim = ClaimId::new(request.request_id.as_ref());
        let claim_waiter = self.shared().parked_claims.park(self.subject_of(claim));
        let lock_waiter = self.shared().parked_locks.park(self.address());
        let mut attempt = Attempt {
            lock: self.clone(),
            claim,
            id: rand::random(),
            request,
            may_add,
            is_finished: false,
        };
        let mut mailbox = self.shared().mailboxes.open(attempt.id);
        loop {
            let (mut granted, mut dropped) =
                (pin!(claim_waiter.woken()), pin!(lock_waiter.woken()));
            granted.as_mut().enable();
            dropped.as_mut().enable();

            let is_draining = draining.is_cancelled();
            let wait =
                if is_draining { Duration::ZERO } else { deadline.duration_since(Instant::now()) };
            let outcome = attempt.seek(wait).await.map_err(|error| match &over_quota {
                Some(explained) if error.kind == ErrorKind::StoreFull => explained.clone(),
                _ => error,
            });
            reservations.clear();
            match outcome? {
                Some(hold) => return Ok(Granted { attempt, hold }),
                None if wait.is_zero() => {
                    attempt.is_finished = true;
                    return Err(if is_draining {
                        ErrorKind::Unavailable.because("this server is stopping; ask another")
                    } else {
                        ErrorKind::LockBusy.because("the lock is held, or others are ahead in line")
                    });
                }
                None => {}
            }
            tokio::select! {
                biased;
                hold = &mut mailbox => {
                    return Ok(Granted { attempt, hold: hold.map_err(|_| unexpected("a grant"))? });
                }
                () = granted => {}
                () = dropped => {}
                () = sleep_until(deadline) => {}
                () = draining.cancelled() => {}
            }
        }
    }

    async fn make_room(
        &self,
        request: &Acquire,
    ) -> Result<(MayAdd, Option<Error>, Vec<Reservation>)> {
        let bytes =
            LOCK_BYTES + request.request_id.as_ref().map_or(0, |_| REMEMBERED_REQUEST_BYTES);
        let mut reservations = Vec::new();
        // Consumers may need a lock to drain the queues that have filled the tenant's share.
        for (resource, amount, tier, otherwise) in [
            (Resource::Bytes, bytes, Tier::Draining, MayAdd::Nothing),
            (Resource::Locks, 1, Tier::Usual, MayAdd::Claim),
        ] {
            match self.tenant.try_reserve(tier, resource, amount).await? {
                Ok(reservation) => reservations.push(reservation),
                Err(refusal) => return Ok((otherwise, Some(refusal), reservations)),
            }
        }
        Ok((MayAdd::Lock, None, reservations))
    }

    /// As hints spell it.
    pub(super) fn subject_of(&self, claim: ClaimId) -> String {
        format!("{} {}", claim.text(), self.address())
    }

    async fn submit(&self, call: AttemptCall) -> Result<Reply> {
        self.shared().attempts.submit(&self.tenant.store, self, call).await
    }
}
