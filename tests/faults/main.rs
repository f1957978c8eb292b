//! A history checker. Clients on two servers record every operation while one fault at a time is
//! injected, and the record is then searched for anything that Usher promises cannot happen.
//!
//! `SOAK_ROUNDS` repeats each fault, and `SOAK_MESSAGES` sets the traffic on each side of it.
#![allow(clippy::unwrap_used)]

#[cfg(target_os = "linux")]
mod full_disk;
mod history;
mod operator;
#[cfg(target_os = "linux")]
mod partitions;
mod pipeline;
mod rig;
mod scenarios;
mod spill;
#[allow(dead_code, unused_imports, reason = "the black-box tests use the rest")]
#[path = "../support/mod.rs"]
mod support;
mod verdict;
mod workload;
