//! Everything that touches Redis: keys, scripts, batching, wake-ups and the embedded server.
//!
//! A tenant's data is reached only through [`TenantStore`], which cannot spell another's keys.

mod catalog;
mod census;
mod coalesce;
mod connection;
mod due;
pub mod embedded;
mod health;
mod hints;
mod keys;
pub mod locks;
mod migrations;
mod parking;
pub mod queues;
mod reply;
pub mod rooms;
mod script;
mod secret;
mod store;
pub mod tenants;

pub use catalog::{Listing, NamePattern};
pub use census::Census;
pub use connection::{Cause, Durability, Endpoint, Outage, Patience};
pub use due::{Due, Work};
pub use keys::Partition;
pub use reply::if_found;
pub use secret::{Secret, Signer};
pub use store::{OpenError, Store, TenantStore};
