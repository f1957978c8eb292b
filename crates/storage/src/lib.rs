//! Everything that touches Redis: keys, scripts, batching, wake-ups and the embedded server.
//!
//! A tenant's data is reached only through [`TenantStore`], which cannot spell another's keys.

mod cache;
mod catalog;
mod census;
mod chunks;
mod due;
mod format;
mod health;
mod keys;
pub mod locks;
mod lua_modules;
mod migrations;
mod outbox;
mod parking;
pub mod queues;
mod redis;
pub mod rooms;
mod sealer;
mod secret;
mod spill;
mod store;
pub mod tenants;
#[cfg(test)]
mod testing;
pub mod topics;
mod wake_ups;

pub use catalog::{Listing, NamePattern};
pub use census::Census;
pub use chunks::SparseChunk;
pub use due::{Due, Work};
pub use keys::Partition;
pub use redis::{
    connection::{Cause, Durability, Endpoint, Outage, Patience},
    embedded,
    reply::if_found,
};
pub use sealer::{Layout, Sealer};
pub use secret::{Secret, Signer};
pub use spill::{
    ObjectId, Shortage, SpillSettings, SpillStatus, SpillUrl, Spilled, StoreDisk, Survey,
    restore_spill,
};
pub use store::{OpenError, Store, TenantStore};
