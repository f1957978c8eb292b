//! Messages between the script that leases them and the reply that carries them.

use usher_domain::{
    Result,
    queues::{Delivery, Dialect},
};

use super::{
    QueueStore, Token,
    receipt::{Packed, Receipt},
    record::Stored,
};
use crate::{
    Patience,
    redis::{
        reply::{Reply, id_arguments},
        script::script,
    },
};

/// Messages that are leased but not yet on their way to a consumer. If this is dropped, as it is
/// when the client goes, they become ready again as though they had never been received.
pub struct Leased {
    queue: QueueStore,
    pub(super) generation: Token,
    messages: Vec<Stored>,
}

impl Leased {
    pub(super) fn new(queue: &QueueStore, generation: Token, messages: Vec<Stored>) -> Self {
        Self { queue: queue.clone(), generation, messages }
    }

    pub fn is_empty(&self) -> bool {
        self.messages.is_empty()
    }

    /// Reads the records that the script left out. A message that was removed since is dropped.
    pub(super) async fn fetch_records(&mut self) -> Result<()> {
        if self.messages.iter().all(|stored| stored.record.is_some()) {
            return Ok(());
        }
        let ids = id_arguments(self.messages.iter().map(|stored| stored.id));
        let words = [self.queue.records_key()].into_iter().chain(ids).collect();
        let records =
            self.queue.store().redis().call_with("HMGET", words, Patience::Usual).await?.list()?;
        for (stored, record) in self.messages.iter_mut().zip(records) {
            stored.record = record.present().map(Reply::bytes).transpose()?;
        }
        self.messages.retain(|stored| stored.record.is_some());
        Ok(())
    }

    pub fn deliver(mut self) -> Result<Vec<Delivery>> {
        let (is_fifo, messages) = (self.queue.name.is_fifo(), std::mem::take(&mut self.messages));
        let mut deliveries = Vec::with_capacity(messages.len());
        for stored in messages {
            let receipt_handle = self.receipt(&stored).seal(&self.queue);
            deliveries.push(Delivery { message: stored.decode(is_fifo)?, receipt_handle });
        }
        Ok(deliveries)
    }

    fn receipt(&self, stored: &Stored) -> Receipt {
        Receipt::new(self.generation, stored.id, stored.lease)
    }
}

impl Drop for Leased {
    fn drop(&mut self) {
        if self.is_empty() {
            return;
        }
        let mut receipts = Packed::default();
        self.messages
            .iter()
            .for_each(|stored| receipts.push(self.receipt(stored), Dialect::Rest, 0));
        let queue = self.queue.clone();
        self.queue.store().spawn(async move {
            // If this fails, the messages still return when their timeout ends.
            let _ = queue.run(script!("lua/give_back.lua"), vec![Packed::join([&receipts])]).await;
        });
    }
}
