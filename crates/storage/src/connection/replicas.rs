//! Holds back replies until a primary's replicas have the writes behind them.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use fred::types::Key;
use tokio::sync::{mpsc, oneshot};

use super::{COMMAND_TIMEOUT, discovery::Discovery, endpoint::Address, link::Link};
use crate::{keys, script::script};

/// How long the other replicas are awaited, and the connection is held up, before one is enough.
const PATIENCE: Duration = Duration::from_millis(700);
const WAITING_CALLS: usize = 65_536;

/// Every replica that is keeping up must acknowledge, so that it does not matter which of them a
/// failover promotes. One that stops is excused only once it is clear that it was not promoted.
pub struct Replicas {
    requests: mpsc::Sender<(Key, oneshot::Sender<bool>)>,
    expected: Arc<AtomicU32>,
    online: AtomicU32,
}

impl Replicas {
    pub fn new(link: Arc<Link>, discovery: Arc<Discovery>, address: Address) -> Self {
        let (requests, mut inbox) = mpsc::channel::<(Key, oneshot::Sender<bool>)>(WAITING_CALLS);
        let expected = Arc::new(AtomicU32::new(1));
        let shared = expected.clone();
        tokio::spawn(async move {
            // One WAIT serves every call whose reply came while the last was under way.
            let mut calls = Vec::new();
            // A primary that restarts during its own failover looks healthy, with whichever
            // replicas have not yet been told to leave it.
            let mut is_confirmed = false;
            while inbox.recv_many(&mut calls, WAITING_CALLS).await > 0 {
                let wanted = shared.load(Relaxed);
                let count = acknowledgements(&link, &calls[0].0, wanted).await;
                let is_safe = (is_confirmed && count >= wanted)
                    || (count > 0 && !discovery.may_be_replacing(&address).await);
                is_confirmed = is_safe;
                if is_safe && count < wanted {
                    shared.store(count, Relaxed);
                }
                calls.drain(..).for_each(|(_, caller)| _ = caller.send(is_safe));
            }
        });
        Self { requests, expected, online: AtomicU32::new(0) }
    }

    pub fn note_online(&self, count: u32) {
        self.online.store(count, Relaxed);
        self.expected.fetch_max(count, Relaxed);
    }

    pub fn online(&self) -> u32 {
        self.online.load(Relaxed)
    }

    /// Whether the replicas have all that the primary had done when this was called.
    pub async fn have_caught_up(&self, key: Key) -> bool {
        let (caller, verdict) = oneshot::channel();
        self.requests.try_send((key, caller)).is_ok() && verdict.await.unwrap_or(false)
    }
}

async fn acknowledgements(link: &Link, neighbour: &Key, wanted: u32) -> u32 {
    // WAIT covers only up to this connection's last write. A script that wrote nothing, such as
    // the send of a duplicate, still vouches for what another server wrote.
    // EVAL, since the retry of an EVALSHA would go out behind the WAIT.
    let source = script!("../lua/barrier.lua").bundle().source.clone();
    let barrier = vec![source.into(), 1.into(), keys::barrier_beside(neighbour).into()];
    let write = link.send("EVAL", barrier, COMMAND_TIMEOUT);
    let wait = link.send(
        "WAIT",
        vec![wanted.into(), (PATIENCE.as_millis() as u32).into()],
        COMMAND_TIMEOUT,
    );
    let (written, count) = tokio::join!(biased; write, wait);
    written.and(count).ok().and_then(|count| count.int().ok()).unwrap_or(0)
}
