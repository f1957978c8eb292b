//! Bounds the memory that request bodies hold, so that overload is a quick 503 and not a crash.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use usher_domain::{
    ErrorKind, Result,
    limits::{KIB, MIB},
    tenants::TenantId,
};

const SERVER_BYTES: usize = 256 * MIB;
/// So that one tenant cannot use up the server's.
const TENANT_BYTES: usize = 96 * MIB;
/// A body this small is bounded well enough by the number of connections. Consumers' requests are,
/// so they go on draining during an overload.
pub const FREE_BYTES: usize = 16 * KIB;

#[derive(Default, Clone)]
pub struct Budget(Arc<Mutex<Held>>);

#[derive(Default)]
struct Held {
    total: usize,
    by_tenant: HashMap<Option<TenantId>, usize>,
}

/// What one request holds, until this is dropped.
pub struct Charge {
    budget: Budget,
    tenant: Option<TenantId>,
    bytes: usize,
}

impl Budget {
    pub fn open(&self, tenant: Option<TenantId>) -> Charge {
        Charge { budget: self.clone(), tenant, bytes: 0 }
    }
}

impl Charge {
    /// Only bytes that have arrived are charged, so a slow upload cannot reserve more than it sent.
    pub fn raise_to(&mut self, body_bytes: usize) -> Result<()> {
        let more = body_bytes.saturating_sub(FREE_BYTES + self.bytes);
        if more == 0 {
            return Ok(());
        }
        let Held { total, by_tenant } = &mut *self.budget.0.lock();
        if *total + more > SERVER_BYTES
            || by_tenant.get(&self.tenant).unwrap_or(&0) + more > TENANT_BYTES
        {
            return Err(ErrorKind::Overloaded
                .because("too many large requests are under way; try again shortly"));
        }
        *by_tenant.entry(self.tenant.clone()).or_default() += more;
        *total += more;
        self.bytes += more;
        Ok(())
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        if self.bytes > 0 {
            let Held { total, by_tenant } = &mut *self.budget.0.lock();
            *total -= self.bytes;
            by_tenant.entry(self.tenant.clone()).and_modify(|held| *held -= self.bytes);
            by_tenant.retain(|_, held| *held > 0);
        }
    }
}
