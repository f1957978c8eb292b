//! Enforces the policies that demand TLS. A tenant's profile says whether it has ever had one, so that the
//! calls of all other tenants need not read any settings.

use usher_domain::{ErrorKind, Result, policy::Denials, topics::Destination};

use crate::{
    TenantStore,
    redis::{reply::if_found, script::script},
};

impl TenantStore {
    /// For settings that are about to be stored.
    pub(crate) async fn note_denials(&self, denials: &Denials) -> Result<()> {
        if denials.demand_tls() {
            self.run(script!("lua/note_tls_demand.lua"), Vec::new()).await?;
        }
        Ok(())
    }

    pub async fn may_demand_tls(&self) -> Result<bool> {
        Ok(self.remembered_profile(&self.meter()).await?.demands_tls)
    }

    /// For a call that did not come over TLS. `actions` are SQS's for a queue, and SNS's for a topic.
    pub async fn admit_without_tls(&self, subject: &Destination, actions: &[&str]) -> Result<()> {
        let forbids =
            |denials: &Denials| actions.iter().any(|action| denials.demand_tls_for(action));
        let is_forbidden = match subject {
            Destination::Queue(name) => {
                if_found(self.queue_in_reach(name.clone())?.current_settings().await)?
                    .is_some_and(|known| forbids(&known.denials))
            }
            Destination::Topic(name) => {
                if_found(self.topic_in_reach(name.clone())?.current_settings().await)?
                    .is_some_and(|known| forbids(&known.denials))
            }
        };
        if is_forbidden {
            return Err(ErrorKind::TlsRequired.because(
                "a Deny in the Policy demands TLS for this call. Use HTTPS; if a proxy ends TLS, it must be \
                 among USHER_TRUSTED_PROXIES and send X-Forwarded-Proto",
            ));
        }
        Ok(())
    }
}
