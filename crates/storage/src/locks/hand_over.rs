//! The short way from a release to the next waiter. When that waiter is parked on the releasing
//! server, the release collects its grant too, so a hand-over takes one fsync and no hint.

use std::collections::HashMap;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use usher_domain::{Result, locks::Hold};

use super::{LockStore, acquire::AttemptCall, lease::ClaimId};
use crate::reply::{Reply, Token};

/// By the id of the attempt.
#[derive(Default)]
pub struct Mailboxes(Mutex<HashMap<Token, oneshot::Sender<Hold>>>);

impl Mailboxes {
    pub fn open(&self, attempt: Token) -> oneshot::Receiver<Hold> {
        let (sender, mailbox) = oneshot::channel();
        self.0.lock().insert(attempt, sender);
        mailbox
    }

    pub fn close(&self, attempt: Token) -> Option<oneshot::Sender<Hold>> {
        self.0.lock().remove(&attempt)
    }
}

impl LockStore {
    /// Passes on the grant in a reply of `release.lua`.
    pub(super) fn hand_over(&self, grant: Reply) -> Result<()> {
        let [claim, attempt, fencing_token, expires_at] = grant.fields()?;
        let (claim, attempt): (ClaimId, _) = (claim.parse()?, attempt.array()?);
        let (fencing_token, expires_at) = (fencing_token.int()?, expires_at.time()?);
        let lease_token = self.seal(claim, fencing_token);
        match self.shared().mailboxes.close(attempt) {
            Some(mailbox) => {
                _ = mailbox.send(Hold { lease_token, fencing_token, expires_at, hold_count: 1 })
            }
            // Its own withdrawal may have failed, and the grant would then cost a whole lease.
            None => self.submit_unawaited(AttemptCall::withdrawal(claim, attempt)),
        }
        // A repeat of the request may be parked too.
        self.shared().parked_claims.wake_all(&self.topic_of(claim));
        Ok(())
    }
}
