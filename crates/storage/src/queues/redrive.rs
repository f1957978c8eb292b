//! Sends dead letters back to the queues that they came from.

use std::{
    collections::{BTreeSet, HashMap},
    time::Duration,
};

use futures_util::future::join_all;
use usher_domain::{Result, queues::QueueName};
use uuid::Uuid;

use super::{QueueStore, binary, if_found};
use crate::redis::{Value, reply::Reply, script::script};

/// For one step's letters to be back. They have left for good, and arrive whether awaited or not.
const LONGEST_WAIT: Duration = Duration::from_secs(5);

#[derive(Debug, Default)]
pub struct Redriven {
    pub sent: u64,
    /// Not dead letters of this queue, or from a queue that no longer exists or is out of reach.
    pub skipped: u64,
}

struct Redrive<'a> {
    queue: &'a QueueStore,
    source_exists: HashMap<QueueName, bool>,
    counts: Redriven,
}

impl QueueStore {
    /// Redrives those that are here when it starts, a bounded step at a time.
    pub async fn redrive_all(&self) -> Result<Redriven> {
        let mut redrive = Redrive::of(self);
        let mut up_to = String::new();
        for kind in ["own", "foreign"] {
            let mut after = Some(0_i64);
            while let Some(start) = after {
                let args = vec![kind.into(), start.into(), up_to.as_str().into()];
                let [end, last, letters] = self.list_dead_letters(args).await?;
                up_to = end.int::<u64>()?.to_string();
                after = last.present().map(Reply::int).transpose()?;
                redrive.send_back(letters).await?;
            }
        }
        Ok(redrive.counts)
    }

    pub async fn redrive(&self, ids: &[Uuid]) -> Result<Redriven> {
        let mut seen = BTreeSet::new();
        let ids = ids.iter().filter(|id| seen.insert(**id)).map(|id| binary(id.as_bytes()));
        let args = ["named".into()].into_iter().chain(ids).collect();
        let [_, _, letters] = self.list_dead_letters(args).await?;
        let mut redrive = Redrive::of(self);
        redrive.send_back(letters).await?;
        let sent = redrive.counts.sent;
        Ok(Redriven { sent, skipped: seen.len() as u64 - sent })
    }

    async fn list_dead_letters(&self, args: Vec<Value>) -> Result<[Reply; 3]> {
        self.run(script!("lua/list_dead_letters.lua"), args).await?.fields()
    }
}

impl<'a> Redrive<'a> {
    fn of(queue: &'a QueueStore) -> Self {
        Self { queue, source_exists: HashMap::new(), counts: Redriven::default() }
    }

    async fn send_back(&mut self, letters: Reply) -> Result<()> {
        let mut ids = Vec::new();
        for (id, source) in letters.rows(|[id, source]| Ok((id.0, source.parse_optional()?)))? {
            if self.can_return_to(source).await? {
                ids.push(id);
            } else {
                self.counts.skipped += 1;
            }
        }
        while !ids.is_empty() {
            let reply = self.queue.run(script!("lua/redrive.lua"), ids.clone()).await?;
            let [looked_at, sent, sources] = reply.fields()?;
            ids.drain(..looked_at.int::<usize>()?.min(ids.len()));
            self.counts.sent += sent.int::<u64>()?;
            let flush =
                |[source]: [Reply; 1]| Ok(self.queue.flush_to(source.parse()?, LONGEST_WAIT));
            join_all(sources.rows(flush)?).await;
        }
        Ok(())
    }

    async fn can_return_to(&mut self, source: Option<QueueName>) -> Result<bool> {
        let Some(source) = source else { return Ok(true) };
        if !self.queue.tenant.queues.includes(source.as_str()) {
            return Ok(false);
        } else if let Some(exists) = self.source_exists.get(&source) {
            return Ok(*exists);
        }
        let exists = if_found(self.queue.sibling(source.clone()).describe().await)?.is_some();
        self.source_exists.insert(source, exists);
        Ok(exists)
    }
}
