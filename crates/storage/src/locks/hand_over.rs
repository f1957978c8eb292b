//! The short way from a release to the next waiter. When that waiter is parked on the releasing
//! server, the release collects its grant too, so a hand-over takes one fsync and no hint.

use std::collections::HashMap;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use usher_domain::{Result, locks::Hold};

use super::{LockStore, lease::ClaimId};
use crate::redis::{
    reply::{Reply, Token},
    script::script,
};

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
    pub(super) async fn hand_over(&self, grant: Reply) -> Result<()> {
        let [claim, attempt, fencing_token, expires_at] = grant.fields()?;
        let (claim, attempt): (ClaimId, _) = (claim.parse()?, attempt.array()?);
        let (fencing_token, expires_at) = (fencing_token.int()?, expires_at.time()?);
        let lease_token = self.seal(claim, fencing_token);
        let hold = Hold { lease_token, fencing_token, expires_at, hold_count: 1 };
        let was_awaited = self.shared().mailboxes.close(attempt).map(|mailbox| mailbox.send(hold));
        // A repeat of the request may be parked too.
        self.shared().parked_claims.wake_all(&self.subject_of(claim));
        if was_awaited.is_none() {
            // If the waiter went and could not say so, the grant would cost a whole lease.
            let args = [claim.text().into(), fencing_token.to_string().into()];
            let _ = self.run(script!("lua/recall.lua"), args).await;
        }
        Ok(())
    }
}
