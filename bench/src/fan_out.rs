//! The workload that every topic is given: some connections publish batches, and others receive and
//! delete them from each subscribed queue. Publishers wait when any queue is too far behind.

use std::cell::Cell;

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use tokio::sync::Semaphore;

use crate::{
    ledger::Ledger,
    life_cycle::{Client, Load},
    measure::{Entrant, Plan, Step},
    process::Process,
};

pub const QUEUES: usize = 10;
const MOST_BATCHES_BEHIND: u32 = 256;

/// What the publishers and one queue's consumers know of each other.
struct Subscriber {
    ledger: Ledger,
    /// A permit for each batch that is published and not yet claimed, and at the end one for each consumer.
    wake_ups: Semaphore,
    unclaimed: Cell<usize>,
    /// A permit for each batch that may still be published.
    room: Semaphore,
}

struct Race<'a> {
    load: &'a Load,
    subscribers: [Subscriber; QUEUES],
    publishers_left: Cell<usize>,
    consumers_each: usize,
}

struct Publisher<'a, C>(C, &'a Race<'a>);

impl<C: Client> Step for Publisher<'_, C> {
    async fn step(&mut self) -> Result<usize> {
        let Self(client, Race { load: Load { batch, ledger }, subscribers, .. }) = self;
        for subscriber in subscribers {
            subscriber.room.acquire().await?.forget();
            (0..*batch).for_each(|_| _ = subscriber.ledger.issue());
        }
        client.send(*batch, ledger).await?;
        for subscriber in subscribers {
            subscriber.unclaimed.update(|count| count + 1);
            subscriber.wake_ups.add_permits(1);
        }
        Ok(QUEUES * batch)
    }

    /// The run lasts until every queue has been drained.
    async fn finish(self) -> Result<()> {
        let Self(client, race) = self;
        client.close(&race.load.ledger).await?;
        race.publishers_left.update(|count| count - 1);
        if race.publishers_left.get() == 0 {
            race.subscribers.iter().for_each(|one| one.wake_ups.add_permits(race.consumers_each));
            for subscriber in &race.subscribers {
                subscriber.room.acquire_many(MOST_BATCHES_BEHIND).await?.forget();
            }
        }
        Ok(())
    }
}

impl Subscriber {
    fn new(ledger: Ledger) -> Self {
        let room = Semaphore::new(MOST_BATCHES_BEHIND as usize);
        Self { ledger, wake_ups: Semaphore::new(0), unclaimed: Cell::new(0), room }
    }

    async fn consume(&self, mut client: impl Client, batch: usize) -> Result<()> {
        loop {
            self.wake_ups.acquire().await?.forget();
            let Some(left) = self.unclaimed.get().checked_sub(1) else {
                return client.close(&self.ledger).await;
            };
            self.unclaimed.set(left);
            let mut consumed = 0;
            while consumed < batch {
                consumed += client.consume(batch - consumed, &self.ledger).await?;
            }
            self.room.add_permits(1);
        }
    }
}

/// `connect` is given the number of a queue to consume from, or `None` to publish. The units are deliveries.
pub fn entrant<'a, C: Client>(
    (name, durability, server): (&str, &'static str, &'a Process),
    batch: usize,
    connect: impl AsyncFn(Option<usize>) -> Result<C> + 'a,
) -> Entrant<'a> {
    Entrant::new(name, durability, async move |plan: Plan| {
        let (load, publishers) = (Load::usual(batch), plan.connections.div_ceil(5));
        let race = Race {
            load: &load,
            subscribers: std::array::from_fn(|_| Subscriber::new(load.ledger.twin())),
            publishers_left: Cell::new(publishers),
            consumers_each: ((plan.connections - publishers) / QUEUES).max(1),
        };
        let queues = || (0..QUEUES * race.consumers_each).map(|number| number % QUEUES);
        let consumers = try_join_all(queues().map(|queue| connect(Some(queue)))).await?;
        let publishers = try_join_all((0..publishers).map(|_| connect(None))).await?;
        let consuming =
            queues().zip(consumers).map(|(at, client)| race.subscribers[at].consume(client, batch));
        let publishing =
            plan.run(Some(server), publishers.into_iter().map(|client| Publisher(client, &race)));
        let (run, _) = tokio::try_join!(publishing, try_join_all(consuming))?;
        let is_whole = race.subscribers.iter().all(|one| one.ledger.outstanding() == 0);
        ensure!(is_whole, "not all that was published reached every queue");
        Ok(run)
    })
}
