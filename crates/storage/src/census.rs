//! A look across all tenants, for metrics. Each partition ranks its things by size, so the cost
//! does not depend on how many there are.

use std::{cmp::Reverse, time::Duration};

use futures_util::future::try_join_all;
use usher_domain::{
    Result,
    queues::Queue,
    rooms::Room,
    tenants::{Tenant, TenantId, Usage},
    topics::Topic,
};

use crate::{
    Partition, Store, Work,
    keys::{self, Kind},
    redis::{reply::if_found, script::script},
};

/// How many queues, rooms, locks and topics are described, in the order of `Kind::ALL`.
const DESCRIBED: [usize; 4] = [1000, 200, 100, 500];
/// Four times a partition's fair share of the largest of those.
const NAMED_PER_PARTITION: u32 = 16;

#[derive(Default)]
pub struct Census {
    /// Of queues, rooms, locks and topics.
    pub counts: [u64; 4],
    /// Those that hold the most bytes, or for locks have the most waiters.
    pub queues: Vec<(TenantId, Queue)>,
    pub topics: Vec<(TenantId, Topic)>,
    pub rooms: Vec<(TenantId, Room)>,
    pub lock_waiters: Vec<(TenantId, u64)>,
    pub tenants: Vec<(Tenant, Usage)>,
    pub reaper_lag: Duration,
    pub memory_used: u64,
    pub memory_cap: Option<u64>,
    /// Of all spill objects.
    pub spilled_bytes: u64,
}

impl Store {
    pub async fn census(&self) -> Result<Census> {
        let replies = try_join_all(Partition::all().map(|partition| {
            let keys = [keys::due(partition)]
                .into_iter()
                .chain(Kind::ALL.map(|kind| kind.ranking(partition)));
            self.redis().run(
                script!("lua/census.lua"),
                keys.map(Into::into).collect(),
                vec![NAMED_PER_PARTITION.into()],
            )
        }));
        let (memory_used, memory_cap) = (self.redis().memory_used(), self.redis().memory_cap());
        let spilled_bytes = if self.spill().is_ok() { self.spilled_bytes().await? } else { 0 };
        let mut census = Census { memory_used, memory_cap, spilled_bytes, ..Census::default() };
        let mut ranked: [Vec<(Reverse<u64>, String)>; 4] = Default::default();
        for reply in replies.await? {
            let [lag, kinds @ ..] = reply.fields::<5>()?;
            census.reaper_lag = census.reaper_lag.max(Duration::from_millis(lag.int()?));
            for (kind, reply) in kinds.into_iter().enumerate() {
                let [count, largest] = reply.fields()?;
                census.counts[kind] += count.int::<u64>()?;
                ranked[kind].extend(
                    largest.rows(|[address, size]| Ok((Reverse(size.int()?), address.parse()?)))?,
                );
            }
        }

        let (mut queues, mut topics, mut rooms) = (Vec::new(), Vec::new(), Vec::new());
        for (mut things, limit) in ranked.into_iter().zip(DESCRIBED) {
            things.sort_unstable();
            for (Reverse(size), address) in things.into_iter().take(limit) {
                let (tenant, work) = self.work_at(&address)?;
                match work {
                    Work::Queue(queue) => {
                        queues.push(of(tenant, async move { queue.describe().await }))
                    }
                    Work::Topic(log) => {
                        topics.push(of(tenant, async move { log.describe().await }))
                    }
                    Work::Room(room) => {
                        rooms.push(of(tenant, async move { room.describe().await }))
                    }
                    Work::Lock(_) => census.lock_waiters.push((tenant, size)),
                }
            }
        }
        census.queues = try_join_all(queues).await?.into_iter().flatten().collect();
        census.topics = try_join_all(topics).await?.into_iter().flatten().collect();
        census.rooms = try_join_all(rooms).await?.into_iter().flatten().collect();
        census.tenants = self.all_usage().await?;
        Ok(census)
    }
}

async fn of<T>(
    tenant: TenantId,
    describe: impl Future<Output = Result<T>>,
) -> Result<Option<(TenantId, T)>> {
    Ok(if_found(describe.await)?.map(|thing| (tenant, thing)))
}
