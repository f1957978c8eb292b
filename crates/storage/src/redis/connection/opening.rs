//! The first connection: what is worth waiting for, and what stops a start.

use std::time::Duration;

use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::{Cause, Connection, Outage, RETRY_DELAY, routes};
use crate::OpenError;

/// How long a start waits for replicas that are still syncing, or for a store that is slow.
const GRACE: Duration = Duration::from_secs(10);

impl Connection {
    /// Returns once every primary has passed its checks. Upkeep runs on the caller's runtime.
    pub async fn open(&self) -> Result<(), OpenError> {
        let shared = &self.shared;
        shared.upkeep.get_or_init(|| {
            let upkeep = routes::keep_current(shared.routes.clone(), shared.terms.clone());
            AbortOnDropHandle::new(tokio::spawn(upkeep))
        });
        let (mut last_cause, mut since) = (Cause::Starting, Instant::now());
        while let Err(outage) = self.check_primaries() {
            let is_news = std::mem::replace(&mut last_cause, outage.cause) != outage.cause;
            if is_news {
                since = Instant::now();
            }
            match outage.cause {
                Cause::Starting => {}
                // The one voter that has answered so far may be out of date.
                _ if !shared.terms.discovery.has_heard_from_all() => {}
                Cause::NoReplica if since.elapsed() >= GRACE => {
                    return Err(OpenError::Unfit(outage.detail));
                }
                Cause::Unfit | Cause::NotPrimary => {
                    return Err(OpenError::Unfit(outage.detail));
                }
                Cause::Silent if since.elapsed() >= GRACE => return Err(outage.into()),
                Cause::Unreachable | Cause::Rejected => return Err(outage.into()),
                _ if is_news => tracing::warn!("waiting: {outage}"),
                _ => {}
            }
            self.set_gate(Some(outage));
            sleep(RETRY_DELAY).await;
        }
        self.warn_of_lone_replicas();
        Ok(())
    }

    fn check_primaries(&self) -> Result<(), Outage> {
        for primary in self.primaries()? {
            primary.session().inspect_err(|_| primary.nudge())?;
            if self.shared.terms.needs_a_replica() && primary.vitals().replicas_online == 0 {
                primary.nudge();
                return Err(Cause::NoReplica.because(format!(
                    "{} has no replica, so its loss could lose acknowledged messages. Give each \
                     primary two, or accept that risk with USHER_DURABILITY=relaxed.",
                    primary.address
                )));
            }
        }
        Ok(())
    }

    fn warn_of_lone_replicas(&self) {
        let primaries = self.primaries().unwrap_or_default();
        if self.shared.terms.needs_a_replica()
            && let Some(primary) = primaries.iter().find(|one| one.vitals().replicas_online == 1)
        {
            let address = &primary.address;
            tracing::warn!(
                "{address} has one replica, so writes will stop if either of them fails"
            );
        }
    }
}
