//! Carries messages from one queue to another: dead letters, redrives and move tasks.
//!
//! The two queues may be on different shards, so no script sees both. A queue's outbox has a *lane*
//! of numbered batches for each target, and a mover takes three steps, any of which may be cut short
//! or raced:
//!
//! 1. It probes the target, which moves no bodies, and gets its *pass*.
//! 2. It reads the lane's first batch, and the target accepts that unless it has had the number.
//! 3. It settles the batch at the source, which frees it, and gets the next.
//!
//! A target forgets a lane that has fallen idle, so what it remembers is bounded. Its pass then
//! changes, so a mover that slept through all this cannot bring an old batch again.

#[cfg(test)]
mod tests;

use std::time::Duration;

use bytes::Bytes;
use usher_domain::{
    Result,
    queues::{Lane, QueueName},
};

use crate::{
    chunks::{self, Chunks},
    format::{
        chunk::{Capacity, Chunk, Unreadable},
        envelope::Envelope,
        layout::pack_all,
    },
    queues::QueueStore,
    redis::{
        Value,
        coalesce::{Call, Weight},
        reply::{Reply, if_found, unexpected},
        script::script,
    },
};

/// So that one lane cannot keep a mover for ever. The rest is due again at once.
const BATCHES_PER_VISIT: usize = 8;

/// A wish that a lane be emptied. Those that come together share one visit.
pub(crate) struct CarryCall;

impl Call for CarryCall {
    type Target = (QueueStore, QueueName);
    /// Whether the visit left batches that could have been carried.
    type Output = bool;

    fn weight(&self) -> Weight {
        Weight::default()
    }

    async fn run((source, target): &Self::Target, calls: Vec<Self>) -> Result<Vec<bool>> {
        let visit = Visit { source, target: source.sibling(target.clone()) };
        Ok(vec![if_found(visit.run().await)?.unwrap_or(false); calls.len()])
    }
}

impl QueueStore {
    /// Takes a bounded number of batches from the outbox to one target. Returns whether there may be more.
    pub async fn carry_to(&self, target: QueueName) -> Result<bool> {
        self.carriers().submit(self.store(), &(self.clone(), target), CarryCall).await
    }

    /// Returns once the target has all that was waiting for it. After an error, or `patience`, it
    /// leaves the rest to the reaper.
    pub(crate) async fn flush_to(&self, target: QueueName, patience: Duration) {
        let flush = async { while self.carry_to(target.clone()).await == Ok(true) {} };
        let _ = tokio::time::timeout(patience, flush).await;
    }
}

pub(crate) fn read_lane(lane: Reply) -> Result<Lane> {
    let [target, messages, waited, is_missing] = lane.fields()?;
    Ok(Lane {
        target_queue: target.parse()?,
        messages: messages.int()?,
        waiting_seconds: Duration::from_millis(waited.int()?).as_secs(),
        target_missing: is_missing.flag()?,
    })
}

struct Batch {
    /// The lane's id, and the batch's number in it.
    name: [Value; 2],
    reason: Value,
    envelopes: Vec<Envelope>,
    may_be_spilled: bool,
}

struct Visit<'a> {
    source: &'a QueueStore,
    target: QueueStore,
}

impl Visit<'_> {
    /// Returns whether there may be more to carry.
    async fn run(&self) -> Result<bool> {
        let (mut pass, mut arrived) = (None, None);
        for carried in 0..=BATCHES_PER_VISIT {
            if pass.is_none() {
                pass = self.find_target().await?;
            }
            let Some(known_pass) = &pass else { return Ok(false) };
            let will_carry = carried < BATCHES_PER_VISIT;
            let Some(batch) = self.advance(arrived.take(), will_carry).await? else {
                return Ok(!will_carry);
            };
            let name = batch.name.clone();
            match self.deliver(known_pass, batch).await? {
                true => arrived = Some(name),
                false => pass = None,
            }
        }
        Ok(true)
    }

    /// The target's pass. If there is no target, it tells the source so. A lane whose target is
    /// full is left to fall due again.
    async fn find_target(&self) -> Result<Option<Value>> {
        let mut state = Bytes::new();
        for _ in 0..=BATCHES_PER_VISIT {
            let probe = self.target.run(script!("lua/probe.lua"), Vec::new());
            if let Some(Reply(pass)) = if_found(probe.await)? {
                return Ok(Some(pass).filter(|pass| pass.as_bytes() != Some(b"")));
            }
            let args = vec![self.target_name(), state.into()];
            state = self.source.run(script!("lua/report_missing.lua"), args).await?.bytes()?;
            if state.is_empty() {
                break;
            }
        }
        Ok(None)
    }

    async fn advance(
        &self,
        arrived: Option<[Value; 2]>,
        will_carry: bool,
    ) -> Result<Option<Batch>> {
        let mut args = vec![self.target_name(), u32::from(will_carry).into()];
        args.extend(arrived.into_iter().flatten());
        let [verdict, lane, number, reason, envelopes, may_be_spilled] =
            self.source.run(script!("lua/advance.lua"), args).await?.fields_or_nil()?;
        let name = [lane.0, number.0];
        match &verdict.bytes()?[..] {
            b"batch" => {
                let envelopes = envelopes.rows(|[envelope]| envelope.unpack())?;
                Ok(Some(Batch {
                    name,
                    reason: reason.0,
                    envelopes,
                    may_be_spilled: may_be_spilled.flag()?,
                }))
            }
            b"spent" => self.close(name).await.map(|()| None),
            b"more" | b"empty" => Ok(None),
            _ => Err(unexpected("a lane's state")),
        }
    }

    /// Returns whether the target has the batch.
    async fn deliver(&self, pass: &Value, mut batch: Batch) -> Result<bool> {
        // Settling the batch frees as much memory as it takes in the target, unless it is spilled.
        let spilled = batch.envelopes.iter().filter(|_| batch.may_be_spilled);
        let _room = self
            .source
            .tenant()
            .reserve_to_move(spilled.map(|one| u64::from(one.size)).sum())
            .await?;
        let addresses: Vec<_> = batch.envelopes.iter().map(|envelope| envelope.address).collect();
        let records = self.source.read_records(&addresses, &mut Chunks::default()).await?;
        if records.contains(&Err(Unreadable::Damaged)) {
            let (queue, target) = (self.source.name(), self.target.name());
            tracing::error!(%queue, %target, "a message that is moving to another queue is damaged");
        }
        // No record is empty, so one that is damaged here is found to be damaged there too. One
        // that is absent was settled by another mover, and the target will refuse this copy.
        let records: Vec<_> = records.into_iter().map(Result::unwrap_or_default).collect();
        let (chunks, addresses) =
            Chunk::pack(records.iter().map(|record| &record[..]), Capacity::Scattered);
        for ((envelope, address), record) in batch.envelopes.iter_mut().zip(addresses).zip(&records)
        {
            (envelope.address, envelope.size) = (address, record.len() as u32);
        }

        let (manifests, fields) = chunks::as_arguments(&chunks)?;
        let mut args = vec![pass.clone(), self.source.name().as_str().into()];
        args.extend(batch.name);
        args.extend([batch.reason, Value::Bytes(pack_all(&batch.envelopes).into()), manifests]);
        args.extend(fields);
        let answer = if_found(self.target.run(script!("lua/accept.lua"), args).await)?;
        answer.map_or(Ok(false), Reply::flag)
    }

    async fn close(&self, last_batch: [Value; 2]) -> Result<()> {
        if_found(self.target.run(script!("lua/forget.lua"), last_batch.to_vec()).await)?;
        let args = [self.target_name()].into_iter().chain(last_batch).collect();
        self.source.run(script!("lua/close.lua"), args).await.map(drop)
    }

    fn target_name(&self) -> Value {
        self.target.name().as_str().into()
    }
}
