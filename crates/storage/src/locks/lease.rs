//! What a holder does with its lease token. The token is a signature over the hold, so the store
//! keeps no secret, and a repeated acquire is given the same one.

use std::str::FromStr;

use chrono::{DateTime, Utc};
use sha2::{Digest, Sha256};
use usher_domain::{
    Error, ErrorKind, Result,
    limits::LeaseSeconds,
    locks::{Capacity, Hold, RequestId},
};

use super::LockStore;
use crate::redis::{
    Value,
    reply::{Reply, binary, millis, unexpected},
    script::script,
};

#[derive(Debug, Clone, Copy)]
pub struct ClaimId([u8; 16]);

impl ClaimId {
    /// Requests with one id make one claim, on whichever server they arrive.
    pub fn new(request_id: Option<&RequestId>) -> Self {
        let digest = request_id.and_then(|id| Sha256::digest(id.as_str()).first_chunk().copied());
        Self(digest.unwrap_or_else(rand::random))
    }

    /// As scripts and hints spell it.
    pub fn text(self) -> String {
        hex::encode(self.0)
    }
}

impl FromStr for ClaimId {
    type Err = hex::FromHexError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        hex::FromHex::from_hex(text).map(Self)
    }
}

fn lost() -> Error {
    ErrorKind::LeaseLost.because("this lease has lapsed or was released, or is not of this lock")
}

fn text_or_empty(request_id: Option<&RequestId>) -> Value {
    request_id.map_or("", RequestId::as_str).into()
}

impl LockStore {
    /// With no `lease`, renews for as long as the acquire asked.
    pub async fn renew(&self, token: &str, lease: Option<LeaseSeconds>) -> Result<DateTime<Utc>> {
        let [id, fence] = self.open(token)?;
        let lease = lease.map(|lease| millis(lease.get()).to_string()).unwrap_or_default();
        self.run(script!("lua/renew.lua"), [id, fence, lease.into()])
            .await?
            .present()
            .ok_or_else(lost)?
            .time()
    }

    /// Returns the hold count that is left.
    pub async fn release(&self, token: &str, request_id: Option<&RequestId>) -> Result<u32> {
        let [id, fence] = self.open(token)?;
        let args = [id, fence, text_or_empty(request_id), binary(&self.shared().server_id)];
        let lock = self.clone();
        // The next waiter depends on the reply, even if this caller goes.
        let release = async move {
            let reply = lock.run(script!("lua/release.lua"), args).await?;
            let [left, grant] = reply.present().ok_or_else(lost)?.fields()?;
            if let Some(grant) = grant.present() {
                lock.hand_over(grant).await?;
            }
            left.int()
        };
        self.tenant.store.finish_regardless(release).await
    }

    pub async fn reenter(
        &self,
        token: &str,
        request_id: Option<&RequestId>,
        lease: LeaseSeconds,
        expected: Option<Capacity>,
    ) -> Result<Hold> {
        let [id, fence] = self.open(token)?;
        let (lease, capacity) =
            (millis(lease.get()) as u32, expected.map_or(0, |capacity| capacity.0));
        let args = [id, fence, text_or_empty(request_id), lease.into(), capacity.into()];
        let reply = self.run(script!("lua/reenter.lua"), args).await?;
        read_hold(reply, |_| token.trim().to_owned())?.ok_or_else(lost)
    }

    pub(super) fn seal(&self, id: ClaimId, fence: u64) -> String {
        let claims = [&id.0[..], &fence.to_be_bytes()].concat();
        self.shared().leases.seal(&claims, &[self.address().as_bytes()])
    }

    /// The claim's id and its fencing token, as arguments.
    fn open(&self, token: &str) -> Result<[Value; 2]> {
        let opened = || {
            let claims = self.shared().leases.open(token, &[self.address().as_bytes()])?;
            let (id, fence) = claims.split_first_chunk()?;
            let fence = u64::from_be_bytes(fence.try_into().ok()?);
            Some([ClaimId(*id).text().into(), fence.to_string().into()])
        };
        opened().ok_or_else(lost)
    }
}

/// Reads one reply of `acquire.lua` or `reenter.lua`. `None` means that the lock is busy.
pub fn read_hold(reply: Reply, token_for: impl FnOnce(u64) -> String) -> Result<Option<Hold>> {
    let mut fields = reply.list()?.into_iter();
    let mut next = || fields.next().ok_or_else(|| unexpected("an outcome"));
    match &next()?.bytes()?[..] {
        b"granted" => {
            let (fencing_token, expires_at, hold_count) =
                (next()?.int()?, next()?.time()?, next()?.int()?);
            Ok(Some(Hold {
                lease_token: token_for(fencing_token),
                fencing_token,
                expires_at,
                hold_count,
            }))
        }
        b"busy" => Ok(None),
        b"ended" => Err(ErrorKind::LeaseLost
            .because("this hold has ended; a new one needs a new requestId, and no leaseToken")),
        b"over quota" => Err(ErrorKind::StoreFull
            .because("the store's memory is full, so nobody more can take or await a lock")),
        b"crowded" => {
            Err(ErrorKind::RateLimited.because("this lock has as many waiters as it may"))
        }
        b"other mode" => Err(Error::invalid(
            "mode, permits: a repeat or a re-entry cannot change how a lock is held",
        )),
        _ => Err(unexpected("an outcome")),
    }
}
