//! What Usher's words mean: validated names, limits, models and errors. Nothing here does I/O.

mod any_case;
mod error;
pub mod limits;
pub mod locks;
pub mod policy;
pub mod queues;
pub mod rooms;
pub mod tenants;
pub mod topics;
mod values;

pub use any_case::AnyCase;
pub use error::{Error, ErrorKind, Result};
pub use values::{AtMost, nullable, optional_time};
