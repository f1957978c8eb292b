//! Format 1 to format 2: each queue's records go into chunks. Tenants, rooms and locks are unchanged.
//!
//! Every step is one bounded script that either happens whole or finds that another server took it,
//! so servers may race, and any of them may be killed.

use std::{
    collections::BTreeSet,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::time::sleep;
use usher_domain::{
    Result,
    policy::{Denials, SQS},
    queues::QueueSettings,
    tenants::TenantId,
};
use uuid::Uuid;

use crate::{
    Partition, Patience, chunks,
    format::{
        bookkeeping::Counts,
        chunk::{Capacity, Chunk, split_address},
        layout::pack_all,
        settings,
    },
    keys::{self, Kind},
    redis::{
        Key, Value,
        connection::Connection,
        reply::{Reply, binary},
        script::{Script, script},
    },
};

/// An older server reads the store's record every two seconds, and until then could make a queue.
const OLDER_SERVERS_STOP_WITHIN: Duration = Duration::from_secs(3);
const CONCURRENT_QUEUES: usize = 8;
const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);

const OLD_ARRIVALS: &str = "old_arrivals";
/// In the order of `format_1.lua`.
const OLD_PARTS: [&str; 8] = [
    "records",
    "dead_records",
    "guests",
    "outbox",
    "old_ready",
    "old_envelopes",
    "old_dead_envelopes",
    OLD_ARRIVALS,
];

pub async fn run(redis: &Connection) -> Result<()> {
    let announce = |word: &'static str| {
        redis.run(script!("announce.lua"), vec![keys::STORE.into()], vec![word.into()])
    };
    let since_it_began = Duration::from_millis(announce("begun").await?.int()?);
    tracing::info!("migrating the store to format 2; older servers will stop");
    sleep(OLDER_SERVERS_STOP_WITHIN.saturating_sub(since_it_began)).await;

    let queues = all_queues(redis).await?;
    let (converted_queues, messages) = (AtomicU64::new(0), AtomicU64::new(0));
    let work = async {
        for_each(&queues, OldQueue::fence).await?;
        for_each(&queues, OldQueue::review_policy).await?;
        for_each(&queues, async |queue| {
            while let Some(count) = queue.convert_some().await? {
                messages.fetch_add(count, Relaxed);
            }
            Ok(converted_queues.fetch_add(1, Relaxed))
        })
        .await?;
        for_each(&queues, |queue| queue.run(script!("clean.lua"), Vec::new())).await
    };
    let report_progress = async {
        loop {
            sleep(PROGRESS_INTERVAL).await;
            let (queues_done, queues) = (converted_queues.load(Relaxed), queues.len());
            let messages_by_this_process = messages.load(Relaxed);
            tracing::info!(queues_done, queues, messages_by_this_process, "migrating");
        }
    };
    tokio::select! {
        outcome = work => outcome?,
        () = report_progress => {}
    }

    announce("ended").await?;
    tracing::info!(queues = queues.len(), "the store is migrated to format 2");
    Ok(())
}

/// Converts a queue that an older server made after the migration, as one that was paused or cut off
/// could. Returns whether this was such a queue.
pub async fn run_on_straggler(redis: &Connection, tenant: &TenantId, name: &str) -> Result<bool> {
    let queue = OldQueue { redis, tenant: tenant.clone(), name: name.to_owned() };
    if !queue.fence().await? {
        return Ok(false);
    }
    queue.review_policy().await?;
    while queue.convert_some().await?.is_some() {}
    queue.run(script!("clean.lua"), Vec::new()).await?;
    tracing::warn!(%tenant, queue = name, "migrated a queue that an older server had made");
    Ok(true)
}

async fn for_each<'a, T, F: Future<Output = Result<T>>>(
    queues: &'a [OldQueue<'a>],
    work: impl Fn(&'a OldQueue<'a>) -> F,
) -> Result<()> {
    let outcomes = stream::iter(queues).map(work).buffer_unordered(CONCURRENT_QUEUES);
    outcomes.try_for_each(async |_| Ok(())).await
}

/// Each partition's ranking names all its queues.
async fn all_queues(redis: &Connection) -> Result<Vec<OldQueue<'_>>> {
    let mut addresses = BTreeSet::new();
    for partition in Partition::all() {
        let (ranking, mut cursor) = (Kind::Queue.ranking(partition), "0".to_owned());
        loop {
            let page = redis.call("ZSCAN", &[&ranking, &cursor, "COUNT", "1000"]).await?;
            let [next, members] = page.fields()?;
            addresses.extend(members.rows(|[address, _size]| address.parse::<String>())?);
            cursor = next.parse()?;
            if cursor == "0" {
                break;
            }
        }
    }
    let queue = |address: &String| {
        let (_, tenant, name) = keys::split_address(address)?;
        Ok(OldQueue { redis, tenant, name: name.to_owned() })
    };
    addresses.iter().map(queue).collect()
}

struct OldQueue<'a> {
    redis: &'a Connection,
    tenant: TenantId,
    name: String,
}

impl OldQueue<'_> {
    async fn run(&self, script: &Script, args: Vec<Value>) -> Result<Reply> {
        let old = OLD_PARTS.map(|part| Key::from(Kind::Queue.key(&self.tenant, &self.name, part)));
        let keys = Kind::Queue.keys(&self.tenant, &self.name).chain(old);
        self.redis.run(script, keys.collect(), args).await
    }

    /// Returns whether it is still to be converted.
    async fn fence(&self) -> Result<bool> {
        let no_counts = binary(&pack_all([&Counts::default()]));
        self.run(script!("fence.lua"), vec![no_counts]).await?.flag()
    }

    /// Format 1 stored any `Deny`, and enforced none.
    async fn review_policy(&self) -> Result<()> {
        let meta = Kind::Queue.key(&self.tenant, &self.name, "meta");
        let Some(stored) = self.redis.call("HGET", &[&meta, "settings"]).await?.present() else {
            return Ok(());
        };
        let denials =
            Denials::of(&settings::decode::<QueueSettings>(&stored.bytes()?)?.sqs.inert, &SQS);
        if denials.demand_tls() {
            let script = script!("../../crates/storage/src/tenants/lua/note_tls_demand.lua");
            self.redis.run(script, keys::tenant(&self.tenant), Vec::new()).await?;
        }
        if denials.has_others {
            tracing::warn!(
                tenant = %self.tenant, queue = self.name,
                "this queue's Policy has a Deny that is not enforced; use keys that are limited to queues instead"
            );
        }
        Ok(())
    }

    /// Returns how many messages this server converted, or `None` once the queue is done.
    async fn convert_some(&self) -> Result<Option<u64>> {
        let Some(step) = self.run(script!("read.lua"), Vec::new()).await?.present() else {
            return Ok(None);
        };
        let [cursor, have_tickets, ids, records, batch] = step.fields()?;
        let records = records.rows(|[record]| record.present().map(Reply::bytes).transpose())?;
        let (chunks, addresses) = if have_tickets.flag()? {
            let ids = ids.rows(|[id]| id.array().map(Uuid::from_bytes))?;
            let chunks = ids.into_iter().map(split_address).zip(records);
            let chunks =
                chunks.filter_map(|((id, index), record)| Some(Chunk::of(id, &[(index, record?)])));
            (chunks.collect(), Vec::new())
        } else {
            // A record that is missing becomes an empty one, which a receive finds damaged.
            let records = records.iter().map(|record| record.as_deref().unwrap_or_default());
            Chunk::pack(records, Capacity::Scattered)
        };

        let has_arrived = match batch.present() {
            Some(batch) => self.has_arrived(batch).await?,
            None => false,
        };
        let addresses: Vec<_> = addresses.into_iter().flat_map(Uuid::into_bytes).collect();
        let (manifests, fields) = chunks::as_arguments(&chunks)?;
        let mut args = vec![cursor.0, u32::from(has_arrived).into(), binary(&addresses), manifests];
        args.extend(fields);
        self.run(script!("write.lua"), args).await?.int().map(Some)
    }

    /// A target remembered the last batch that it had accepted from each queue.
    async fn has_arrived(&self, batch: Reply) -> Result<bool> {
        let [target, generation, id] = batch.fields()?;
        let arrivals = Kind::Queue.key(&self.tenant, &target.parse::<String>()?, OLD_ARRIVALS);
        let words = vec![arrivals.into(), generation.0];
        let last = self.redis.call_with("HGET", words, Patience::Usual).await?;
        Ok(last.0.as_bytes() == id.0.as_bytes())
    }
}
