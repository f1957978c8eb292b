//! Deletes and receives share one script, so a consumer that does both waits for one fsync.

use std::time::Duration;

use bytes::{BufMut, Bytes};
use tokio::time::timeout;
use usher_domain::{Result, limits, queues::Dialect};

use super::{Leased, QueueStore, Receive, Token, binary, receipt::Packed, record::Stored};
use crate::redis::{
    Value,
    coalesce::{Call, Weight},
    connection::{LATEST_REPLY, OUTER_TIMEOUT, unanswered},
    reply::{put_text, unexpected},
    script::script,
};

pub struct ConsumeCall {
    pub deletes: Packed,
    /// With the generation of the queue that the caller has been waiting on, if it has.
    pub receive: Option<(Receive, Option<Token>)>,
}

pub struct Consumed {
    /// A byte for each receipt.
    pub outcomes: Bytes,
    pub leased: Leased,
    pub default_wait: Duration,
    pub more_may_be_ready: bool,
    /// Counted only for SQS, which has a limit on them.
    pub in_flight: u32,
}

impl Call for ConsumeCall {
    type Target = QueueStore;
    type Output = Consumed;

    /// Deletes and leases are separate commands, so each may be as many as a batch allows.
    fn weight(&self) -> Weight {
        let wanted = self.receive.as_ref().map_or(0, |(receive, _)| receive.max_messages.get());
        Weight { items: self.deletes.count().max(wanted as usize), bytes: 0 }
    }

    fn without_caller(self) -> Option<Self> {
        (self.deletes.count() > 0).then_some(Self { receive: None, ..self })
    }

    /// A script that is late still runs. Its reply is awaited after the callers have been told
    /// that it failed, so that dropping the reply gives back what the script leased.
    async fn run(queue: &QueueStore, calls: Vec<Self>) -> Result<Vec<Consumed>> {
        let reply = queue.store().finish_regardless(queue.clone().consume(calls));
        timeout(OUTER_TIMEOUT, reply).await.map_err(|_| unanswered())?
    }
}

impl QueueStore {
    async fn consume(self, calls: Vec<ConsumeCall>) -> Result<Vec<Consumed>> {
        let mut callers = Vec::new();
        for (receive, generation) in calls.iter().filter_map(|call| call.receive.as_ref()) {
            pack_caller(receive, *generation, &mut callers);
        }
        let receipts = Packed::join(calls.iter().map(|call| &call.deletes));
        let args = vec![receipts, binary(&rand::random::<Token>()), Value::Bytes(callers.into())];
        let reply =
            self.evaluate(self.script(script!("lua/consume.lua"), args).within(LATEST_REPLY));

        let [outcomes, generation, default_wait, more, in_flight, counts, envelopes, records] =
            reply.await?.fields()?;
        let (generation, default_wait) = (generation.array()?, default_wait.int()?);
        let (more_may_be_ready, in_flight) = (more.flag()?, in_flight.int()?);
        let (mut outcomes, mut counts) = (outcomes.bytes()?, counts.bytes()?.into_iter());
        let mut messages = Stored::join(envelopes, records.present())?.into_iter();
        let consumed = calls.iter().map(|call| {
            let count = if call.receive.is_some() { counts.next() } else { Some(0) };
            let count = count.ok_or_else(|| unexpected("a count for each caller"))?;
            Ok(Consumed {
                outcomes: call.deletes.take_outcomes(&mut outcomes),
                leased: Leased::new(
                    &self,
                    generation,
                    messages.by_ref().take(count.into()).collect(),
                ),
                default_wait: Duration::from_millis(default_wait),
                more_may_be_ready,
                in_flight,
            })
        });
        consumed.collect()
    }
}

fn pack_caller(receive: &Receive, generation: Option<Token>, callers: &mut Vec<u8>) {
    let Receive { max_messages, visibility, attempt_id, dialect, .. } = receive;
    callers.put_u8(max_messages.get() as u8);
    callers.put_i32(visibility.map_or(-1, |seconds| seconds.get() as i32 * 1000));
    callers.put_u32(if *dialect == Dialect::Sqs { limits::sqs::IN_FLIGHT } else { 0 });
    callers.put_slice(&generation.unwrap_or_default());
    put_text(callers, attempt_id.as_ref().map_or("", |id| id.as_str()));
}
