//! Tests of the real binary, over HTTP, against a real Redis.
#![allow(clippy::unwrap_used)]

mod access;
mod bad_input;
mod client;
mod counting;
mod crashes;
mod damage;
mod docs;
mod embedded;
mod encryption;
mod limits;
mod locks;
mod maintenance;
mod migration;
mod neighbours;
mod outages;
mod outside_stores;
mod probes;
mod queues;
mod replicas;
mod rooms;
mod settings;
mod spill;
#[path = "../support/mod.rs"]
mod support;
mod tenants;
mod topics;
mod topologies;
