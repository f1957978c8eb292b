//! The first connection: what is worth waiting for, and what stops a start.

use std::time::Duration;

use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::{Cause, Connection, Outage, RETRY_DELAY, routes};
use crate::OpenError;

/// How long a start waits for replicas that are still syncing, or for a store that is slow.
const GRACE: Duration = Duration::from_secs(10);

impl Connection {
    /// Returns once the primaries have passed their checks. Upkeep runs on the caller's runtime.
    pub async fn open(&self) -> Result<(), OpenError> {
        let shared = &self.shared;
        shared.upkeep.get_or_init(|| {
            let upkeep = routes::keep_current(shared.routes.clone(), shared.terms.clone());
            AbortOnDropHandle::new(tokio::spawn(upkeep))
        });
        let (mut last_cause, mut since, mut logged) = (Cause::Starting, Instant::now(), None);
        while let Err(outage) = self.check_primaries() {
            if std::mem::replace(&mut last_cause, outage.cause) != outage.cause {
                since = Instant::now();
            }
            let (primaries, has_lasted) = (self.primaries(), since.elapsed() >= GRACE);
            // Once a voter has answered, a primary that does not is no mistake in the URL.
            let may_be_replaced = shared.terms.endpoint.has_failover() && primaries.is_ok();
            match outage.cause {
                // The one voter that has answered so far may be out of date.
                _ if !shared.terms.discovery.has_heard_from_all() && !has_lasted => {}
                Cause::Unfit => return Err(OpenError::Unfit(outage.detail)),
                Cause::NotPrimary if !may_be_replaced => {
                    return Err(OpenError::Unfit(outage.detail));
                }
                Cause::NoReplica if has_lasted => return Err(OpenError::Unfit(outage.detail)),
                Cause::Rejected => return Err(outage.into()),
                Cause::Unreachable if !may_be_replaced => return Err(outage.into()),
                Cause::Silent if has_lasted && !may_be_replaced => return Err(outage.into()),
                // A shard that stays away must not keep the server from the others.
                _ if has_lasted && primaries.iter().flatten().any(|one| one.session().is_ok()) => {
                    break;
                }
                _ => {}
            }
            if outage.cause != Cause::Starting && logged.replace(outage.cause) != Some(outage.cause)
            {
                tracing::warn!("waiting: {outage}");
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
