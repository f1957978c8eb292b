//! The commands that talk to a running server.

mod client;
mod guarded;
mod lock_run;

pub use self::lock_run::LockRun;
