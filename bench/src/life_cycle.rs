//! The workload that every queue is given: each connection sends a batch, waits until that is
//! acknowledged, then receives and deletes as many, and starts again.

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;

use crate::{
    ledger::Ledger,
    measure::{Entrant, Plan, Step},
    process::Process,
};

pub const BODY_BYTES: usize = 256;

/// One connection to one queue.
pub trait Client {
    async fn send(&mut self, count: usize, ledger: &Ledger) -> Result<()>;

    /// Receives up to `most` messages, settles them, and returns how many. Their deletion may be
    /// left to the next call, or to `close`.
    async fn consume(&mut self, most: usize, ledger: &Ledger) -> Result<usize>;

    async fn close(self, ledger: &Ledger) -> Result<()>;
}

pub struct Load {
    pub batch: usize,
    pub ledger: Ledger,
}

struct LifeCycle<'a, C>(C, &'a Load);

impl<C: Client> Step for LifeCycle<'_, C> {
    async fn step(&mut self) -> Result<usize> {
        let Self(client, Load { batch, ledger }) = self;
        client.send(*batch, ledger).await?;
        let mut consumed = 0;
        while consumed < *batch {
            consumed += client.consume(batch - consumed, ledger).await?;
        }
        Ok(consumed)
    }

    async fn finish(self) -> Result<()> {
        self.0.close(&self.1.ledger).await
    }
}

/// Takes one message of a backlog at each step.
pub struct Drain<'a, C>(pub C, pub &'a Ledger);

impl<C: Client> Step for Drain<'_, C> {
    async fn step(&mut self) -> Result<usize> {
        self.0.consume(1, self.1).await
    }

    async fn finish(self) -> Result<()> {
        self.0.close(self.1).await
    }
}

impl Load {
    pub fn new(batch: usize, body_bytes: usize) -> Self {
        Self { batch, ledger: Ledger::new(body_bytes) }
    }

    pub fn usual(batch: usize) -> Self {
        Self::new(batch, BODY_BYTES)
    }

    /// `connect` is given the number of the connection.
    pub fn entrant<'a, C: Client>(
        self,
        name: &str,
        durability: &'static str,
        server: Option<&'a Process>,
        connect: impl AsyncFn(usize) -> Result<C> + 'a,
    ) -> Entrant<'a> {
        Entrant::new(name, durability, async move |plan: Plan| {
            let backlog = self.ledger.outstanding();
            let clients = try_join_all((0..plan.connections).map(|number| connect(number))).await?;
            let steps = clients.into_iter().map(|client| LifeCycle(client, &self));
            let run = plan.run(server, steps).await?;
            ensure!(self.ledger.outstanding() == backlog, "not all that was sent came back");
            Ok(run)
        })
    }
}
