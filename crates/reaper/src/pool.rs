//! Runs chores that visits have found, a few at a time, apart from the visits themselves.

use futures_util::future::BoxFuture;
use tokio::{sync::mpsc, task::JoinSet};
use usher_domain::Result;

use crate::report;

const WAITING_CHORES: usize = 4096;

type Chore = BoxFuture<'static, Result<()>>;

/// The pool stops when every one of these is dropped, and finishes the chores that it has begun.
#[derive(Clone)]
pub struct Pool(mpsc::Sender<Chore>);

impl Pool {
    pub fn start(concurrency: usize) -> (Self, impl Future<Output = ()>) {
        let (sender, chores) = mpsc::channel(WAITING_CHORES);
        (Self(sender), run(chores, concurrency))
    }

    /// A chore that finds no room is found again by a later visit.
    pub fn submit(&self, chore: impl Future<Output = Result<()>> + Send + 'static) {
        let _ = self.0.try_send(Box::pin(chore));
    }
}

async fn run(mut chores: mpsc::Receiver<Chore>, concurrency: usize) {
    let mut running = JoinSet::new();
    while let Some(chore) = chores.recv().await {
        if chores.is_closed() {
            break;
        }
        while running.len() >= concurrency {
            running.join_next().await;
        }
        running.spawn(async { chore.await.inspect_err(report) });
    }
    running.join_all().await;
}
