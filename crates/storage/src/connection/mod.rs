//! The way to Redis. A command that may have run is never sent again, a reply is passed on only
//! once it is as durable as was promised, and every wait has a limit.

mod checks;
mod discovery;
mod endpoint;
mod evaluation;
mod link;
mod replicas;
mod routes;

use std::{sync::Arc, time::Duration};

use fred::types::{Key, Value};
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep},
};
use tokio_util::task::AbortOnDropHandle;
use usher_domain::{Error, ErrorKind, Result};

use self::routes::{Node, Routes, Surveyor};
pub use self::{
    checks::{Durability, Info},
    endpoint::{Address, Endpoint},
    evaluation::Evaluation,
    link::Link,
};
use crate::{OpenError, reply::Reply, script::Script};

pub const COMMAND_TIMEOUT: Duration = Duration::from_secs(3);
/// A connection that owes a reply for this long is given up.
pub const LATEST_REPLY: Duration = Duration::from_secs(15);
const RETRY_DELAY: Duration = Duration::from_millis(25);
/// How long a start waits for replicas that are still syncing.
const REPLICA_WAIT: Duration = Duration::from_secs(10);
/// Refusals that come before a command runs, and that a moment or another node will mend.
const NOT_RUN: [&str; 6] = ["MOVED", "ASK", "TRYAGAIN", "LOADING", "READONLY", "MASTERDOWN"];
const REFUSED_TRANSACTION: &str = "EXECABORT Transaction discarded because of: ";

pub struct Connection {
    endpoint: Endpoint,
    routes: watch::Receiver<Routes>,
    nudge: Arc<Notify>,
    _surveyor: AbortOnDropHandle<()>,
}

impl Connection {
    pub async fn open(endpoint: &Endpoint, durability: Durability) -> Result<Self, OpenError> {
        let mut surveyor = Surveyor::new(endpoint, durability);
        let (routes, nudge) = (surveyor.routes.subscribe(), surveyor.nudge.clone());
        let (started, mut announced) = (Instant::now(), false);
        loop {
            let surveyed = surveyor.survey().await;
            match surveyed
                .and_then(|()| check_replicas(&routes.borrow(), started.elapsed() < REPLICA_WAIT))
            {
                Err(OpenError::NotYet(reason)) if !std::mem::replace(&mut announced, true) => {
                    tracing::info!("waiting for the store: {reason}");
                }
                Err(OpenError::NotYet(_)) => sleep(4 * RETRY_DELAY).await,
                outcome => break outcome?,
            }
        }
        let surveyor = AbortOnDropHandle::new(tokio::spawn(surveyor.keep_watch()));
        Ok(Self { endpoint: endpoint.clone(), routes, nudge, _surveyor: surveyor })
    }

    pub async fn run(&self, script: &Script, keys: Vec<Key>, args: Vec<Value>) -> Result<Reply> {
        self.evaluate(Evaluation::new(script, keys, args)).await
    }

    pub async fn evaluate(&self, evaluation: Evaluation<'_>) -> Result<Reply> {
        let Evaluation { script, keys, .. } = &evaluation;
        let first_key = keys.first().ok_or_else(|| Error::internal("a script has no key"))?;
        let (mut patience, slot) = (Patience::new(), first_key.cluster_hash());
        loop {
            let node = self.node_for(slot, &mut patience).await?;
            let replicas = node.replicas.as_ref().filter(|_| script.may_write());
            if replicas.is_some_and(|replicas| replicas.online() == 0) {
                self.pause(&patience, "the store's primary has no replica, so nothing was written")
                    .await?;
                continue;
            }
            match evaluation.send(&node.link).await {
                Ok(reply) => {
                    return match replicas {
                        Some(replicas) if !replicas.have_caught_up(first_key.clone()).await => {
                            Err(self.in_doubt())
                        }
                        _ => Ok(reply),
                    };
                }
                Err(error) => self.retry_or_fail(script.name, &error, &mut patience).await?,
            }
        }
    }

    /// Runs a command whose first argument is its key. It waits for no replica.
    pub async fn call(&self, command: &'static str, args: &[&str]) -> Result<Reply> {
        self.call_with(command, args.iter().map(|arg| (*arg).into()).collect()).await
    }

    pub async fn call_with(&self, command: &'static str, args: Vec<Value>) -> Result<Reply> {
        let slot =
            fred::util::redis_keyslot(args.first().and_then(Value::as_bytes).unwrap_or_default());
        let mut patience = Patience::new();
        loop {
            let node = self.node_for(slot, &mut patience).await?;
            match node.link.send(command, args.clone(), COMMAND_TIMEOUT).await {
                Ok(reply) => return Ok(reply),
                Err(error) => self.retry_or_fail(command, &error, &mut patience).await?,
            }
        }
    }

    /// The sum of the primaries' caps, in bytes.
    pub fn memory_cap(&self) -> Option<u64> {
        self.routes.borrow().memory_cap()
    }

    pub fn memory_used(&self) -> u64 {
        self.routes.borrow().memory_used()
    }

    pub fn is_primary(&self, address: &Address) -> bool {
        self.routes.borrow().nodes().any(|node| node.address == *address)
    }

    /// A connection of its own to any primary.
    pub async fn open_link_for_hints(&self) -> Option<(Address, Link)> {
        let address =
            self.routes.borrow().nodes().find(|node| node.link.is_open())?.address.clone();
        let link = Link::open_for_hints(self.endpoint.node(&address)).await.ok()?;
        Some((address, link))
    }

    async fn node_for(&self, slot: u16, patience: &mut Patience) -> Result<Arc<Node>> {
        loop {
            let (node, broken_since) = {
                let routes = self.routes.borrow();
                (routes.node_for(slot), routes.broken_since)
            };
            if let Some(node) = node {
                return Ok(node);
            }
            // A short outage is waited out. In a long one, callers are told at once.
            patience.since = patience.since.min(broken_since.unwrap_or(patience.since));
            self.pause(patience, "the store cannot be reached; try again shortly").await?;
        }
    }

    async fn retry_or_fail(
        &self,
        operation: &str,
        error: &fred::error::Error,
        patience: &mut Patience,
    ) -> Result<()> {
        if *error.kind() == fred::error::ErrorKind::Backpressure {
            return Err(ErrorKind::Overloaded.because("too many calls are waiting for the store"));
        }
        let cause = error.details().trim_start_matches(REFUSED_TRANSACTION);
        match cause.split(' ').next().unwrap_or_default() {
            code if NOT_RUN.contains(&code) => {
                self.pause(patience, "the store is moving or loading this data; try again shortly")
                    .await
            }
            "OOM" => Err(ErrorKind::StoreFull.because(
                "the store's memory is full, so nothing was added; \
                 receive and delete messages, or give the store more memory",
            )),
            "ERR" | "WRONGTYPE" | "NOPERM" | "CROSSSLOT" => {
                Err(Error::internal(format!("{operation}: {}", error.details())))
            }
            _ => {
                tracing::debug!(operation, %error, "the store did not answer");
                Err(self.in_doubt())
            }
        }
    }

    async fn pause(&self, patience: &Patience, refusal: &'static str) -> Result<()> {
        self.nudge.notify_one();
        if patience.since.elapsed() >= COMMAND_TIMEOUT {
            return Err(ErrorKind::Unavailable.because(refusal));
        }
        sleep(RETRY_DELAY).await;
        Ok(())
    }

    fn in_doubt(&self) -> Error {
        self.nudge.notify_one();
        unanswered()
    }
}

/// How long a call has been trying to find a node that will run it.
struct Patience {
    since: Instant,
}

impl Patience {
    fn new() -> Self {
        Self { since: Instant::now() }
    }
}

fn check_replicas(routes: &Routes, may_wait: bool) -> Result<(), OpenError> {
    let counts =
        routes.nodes().filter_map(|node| Some((&node.address, node.replicas.as_ref()?.online())));
    match counts.min_by_key(|(_, count)| *count) {
        Some((address, 0)) if may_wait => {
            Err(OpenError::NotYet(format!("{address} has no replica")))
        }
        Some((address, 0)) => Err(OpenError::Unfit(format!(
            "{address} has no replica, so a failover could lose acknowledged messages. Give each \
             primary two (REPLICAOF, or CLUSTER REPLICATE), or accept that risk with USHER_DURABILITY=relaxed."
        ))),
        Some((address, 1)) => {
            tracing::warn!(
                "{address} has one replica, so writes will stop if either of them fails"
            );
            Ok(())
        }
        _ => Ok(()),
    }
}

pub fn unanswered() -> Error {
    ErrorKind::Unavailable
        .because("the store did not answer, so the call may or may not have taken effect")
}
