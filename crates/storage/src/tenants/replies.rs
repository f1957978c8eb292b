//! Bounds the memory that replies hold, from before their bodies are read until they are sent.
//!
//! A tenant may hold as much as is still free. So one alone gets half, and however many are greedy,
//! there is room for another.

use std::{collections::HashMap, pin::pin, time::Duration};

use parking_lot::Mutex;
use tokio::{sync::Notify, time::timeout};
use usher_domain::{
    Error, ErrorKind, Result,
    limits::{KIB, MIB},
    tenants::TenantId,
};

use crate::TenantStore;

const SERVER_BYTES: usize = 192 * MIB;
/// Replies this small are bounded well enough by the number of connections.
const FREE_BYTES: usize = 48 * KIB;
/// While a reply is made, its bodies are in their chunks, in its messages and in its text.
const COPIES: usize = 3;
const PATIENCE: Duration = Duration::from_secs(4);

#[derive(Default)]
pub struct ReplyBudget {
    held: Mutex<Held>,
    freed: Notify,
}

#[derive(Default)]
struct Held {
    total: usize,
    by_tenant: HashMap<TenantId, usize>,
}

impl Held {
    fn change(&mut self, tenant: &TenantId, from: usize, to: usize) {
        let own = self.by_tenant.entry(tenant.clone()).or_default();
        (*own, self.total) = (*own + to - from, self.total + to - from);
        if *own == 0 {
            self.by_tenant.remove(tenant);
        }
    }
}

/// What one reply holds, until this is dropped.
#[derive(Default)]
pub struct ReplyRoom(Option<(TenantStore, usize)>);

impl ReplyRoom {
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// For a reply that is made, and holds this much whether or not there is room.
    pub fn resize(&mut self, bytes: usize) {
        if let Some((tenant, held)) = &mut self.0 {
            let budget = &tenant.store.0.replies;
            budget.held.lock().change(&tenant.id, std::mem::replace(held, bytes), bytes);
            budget.freed.notify_waiters();
        }
    }
}

impl Drop for ReplyRoom {
    fn drop(&mut self) {
        self.resize(0);
    }
}

pub fn no_room() -> Error {
    ErrorKind::Overloaded
        .because("too many large replies are waiting to be read; try again shortly")
}

impl TenantStore {
    /// For a reply with this many bytes of messages, if there is room now.
    pub(crate) fn try_room_for(&self, bytes: usize) -> Option<ReplyRoom> {
        if bytes <= FREE_BYTES {
            return Some(ReplyRoom::default());
        }
        let (mut held, needed) = (self.store.0.replies.held.lock(), COPIES * bytes);
        let own = held.by_tenant.get(&self.id).copied().unwrap_or_default();
        (own + needed + held.total <= SERVER_BYTES).then(|| {
            held.change(&self.id, 0, needed);
            ReplyRoom(Some((self.clone(), needed)))
        })
    }

    pub(crate) async fn room_for(&self, bytes: usize) -> Result<ReplyRoom> {
        if bytes <= FREE_BYTES {
            return Ok(ReplyRoom::default());
        }
        let meter = self.meter();
        let wait = async {
            let _first_in_line = meter.pace.line_for_replies.lock().await;
            loop {
                let mut freed = pin!(self.store.0.replies.freed.notified());
                freed.as_mut().enable();
                match self.try_room_for(bytes) {
                    Some(room) => return room,
                    None => freed.await,
                }
            }
        };
        timeout(PATIENCE, wait).await.map_err(|_| no_room())
    }
}
