//! Messages between the script that leases them and the reply that carries them.

use std::time::Duration;

use tokio::time::Instant;
use usher_domain::{
    Result,
    queues::{Delivery, Dialect, Message},
};
use uuid::Uuid;

use super::{
    QueueStore, Token,
    receipt::{Receipt, SortedReceipts},
};
use crate::{
    chunks::Found,
    format::{cipher::is_encrypted, envelope::Envelope, record},
    redis::{Value, reply::if_found, script::script},
    tenants::ReplyRoom,
};

/// Messages that are leased but not yet on their way to a consumer. If this is dropped, as it is
/// when the client goes, they become ready again as though they had never been received.
pub struct Leased {
    queue: QueueStore,
    pub(super) generation: Token,
    envelopes: Vec<Envelope>,
    /// One for each envelope, once the records have been read, with whether it is stored encrypted.
    messages: Vec<(Message, bool)>,
    /// To be held until the reply is sent.
    pub room: ReplyRoom,
}

impl Leased {
    pub(super) fn new(queue: &QueueStore, generation: Token, envelopes: Vec<Envelope>) -> Self {
        Self {
            queue: queue.clone(),
            generation,
            envelopes,
            messages: Vec::new(),
            room: ReplyRoom::default(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.envelopes.is_empty()
    }

    pub(super) fn addresses(&self) -> impl Iterator<Item = Uuid> {
        self.envelopes.iter().map(|envelope| envelope.address)
    }

    /// The visibility timeout that the messages were given, if there are any.
    fn timeout(&self) -> Option<Duration> {
        let first = self.envelopes.first()?;
        Some(Duration::from_millis(first.hidden_until.saturating_sub(first.received_at)))
    }

    /// Once the lease has ended, giving the messages back no longer undoes the delivery.
    pub(super) fn deadline_to_fill(&self) -> Instant {
        const WITH_NO_TIMEOUT: Duration = Duration::from_secs(20);
        Instant::now()
            + self.timeout().filter(|lease| !lease.is_zero()).unwrap_or(WITH_NO_TIMEOUT) / 2
    }

    pub(super) fn count(&self) -> usize {
        self.envelopes.len()
    }

    /// Takes a record for each message, and returns the messages whose records are of no use.
    pub(super) async fn fill(&mut self, records: &[Found]) -> Result<Vec<Envelope>> {
        let mut decryptor = self.queue.tenant.decryptor_for(records, &self.envelopes).await?;
        let (is_fifo, mut records) = (self.queue.name.is_fifo(), records.iter());
        self.messages.reserve(self.envelopes.len());
        let unreadable = self.envelopes.extract_if(.., |envelope| {
            let record = records.next().and_then(|record| record.as_ref().ok());
            let message = record.and_then(|record| {
                Some((
                    record::decode(envelope, record, is_fifo, &mut decryptor)?,
                    is_encrypted(record),
                ))
            });
            message.map(|message| self.messages.push(message)).is_none()
        });
        Ok(unreadable.collect())
    }

    /// For leased messages whose records could not be read.
    pub(super) async fn set_aside(&self, envelopes: &[Envelope]) -> Result<()> {
        let args = vec![receipts(self.generation, envelopes)];
        let reply = self.queue.run(script!("lua/set_aside.lua"), args);
        let Some(ids) = if_found(reply.await)? else { return Ok(()) };
        for message_id in ids.rows(|[id]| id.array().map(Uuid::from_bytes))? {
            tracing::error!(
                tenant = %self.queue.tenant.id, queue = %self.queue.name, %message_id,
                "a message is damaged in the store; it was put among the queue's dead letters"
            );
        }
        Ok(())
    }

    pub fn deliver(mut self) -> Vec<Delivery> {
        let (envelopes, messages) =
            (std::mem::take(&mut self.envelopes), std::mem::take(&mut self.messages));
        envelopes.iter().for_each(|envelope| self.queue.log(envelope.id, "delivered"));
        let deliveries =
            envelopes.iter().zip(messages).map(|(envelope, (message, is_encrypted))| Delivery {
                message,
                receipt_handle: receipt(self.generation, envelope).seal(&self.queue, is_encrypted),
            });
        deliveries.collect()
    }
}

impl Drop for Leased {
    fn drop(&mut self) {
        if self.is_empty() {
            return;
        }
        let (queue, receipts) = (self.queue.clone(), receipts(self.generation, &self.envelopes));
        self.queue.store().spawn(async move {
            // If this fails, the messages still return when their timeout ends.
            let _ = queue.run(script!("lua/give_back.lua"), vec![receipts]).await;
        });
    }
}

fn receipt(generation: Token, envelope: &Envelope) -> Receipt {
    Receipt { generation, id: envelope.id, lease: envelope.lease }
}

fn receipts(generation: Token, envelopes: &[Envelope]) -> Value {
    let presented = |envelope| receipt(generation, envelope).presented(Dialect::Rest, 0);
    SortedReceipts::of(&envelopes.iter().map(presented).collect::<Vec<_>>()).argument()
}
