//! Tests of the real binary, over HTTP, against a real Redis.
#![allow(clippy::unwrap_used)]

mod access;
mod bad_input;
mod crashes;
mod docs;
mod embedded;
mod locks;
mod outages;
mod queues;
mod rooms;
mod settings;
mod support;
mod tenants;
