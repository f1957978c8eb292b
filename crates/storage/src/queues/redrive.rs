//! Sends dead letters back to the queues that they came from.

use std::{
    collections::{BTreeSet, HashMap},
    time::Duration,
};

use futures_util::future::join_all;
use usher_domain::{
    Result,
    queues::{QueueName, Skipped},
};
use uuid::Uuid;

use super::{QueueStore, binary, if_found};
use crate::redis::{Value, reply::Reply, script::script};

/// For one step's letters to be back. They have left for good, and arrive whether awaited or not.
const LONGEST_WAIT: Duration = Duration::from_secs(5);

#[derive(Debug, Default)]
pub struct Redriven {
    pub sent: u64,
    pub skipped: Skipped,
}

struct Redrive<'a> {
    queue: &'a QueueStore,
    source_exists: HashMap<QueueName, bool>,
    has_seen_foreign: bool,
    counts: Redriven,
}

impl QueueStore {
    /// Redrives those that are here when it starts, a bounded step at a time.
    pub async fn redrive_all(&self) -> Result<Redriven> {
        let mut redrive = Redrive::of(self);
        let (mut up_to, mut others) = (String::new(), None);
        for kind in ["own", "foreign"] {
            let mut after = Some(0_i64);
            while let Some(start) = after {
                let args = vec![kind.into(), start.into(), up_to.as_str().into()];
                let [end, last, letters, without_source] = self.list_dead_letters(args).await?;
                up_to = end.int::<u64>()?.to_string();
                after = last.present().map(Reply::int).transpose()?;
                others.get_or_insert(without_source.int()?);
                redrive.send_back(letters).await?;
            }
        }
        // On any other queue, nobody expects a redrive to touch the live messages.
        if let Some(count @ 1..) = others
            && (redrive.has_seen_foreign || self.is_a_target().await?)
        {
            redrive.counts.skipped.not_dead_letters = count;
        }
        Ok(redrive.counts)
    }

    async fn is_a_target(&self) -> Result<bool> {
        let catalog = self.tenant.queue_catalog().await?;
        Ok(catalog.iter().any(|entry| entry.dead_letter_target.as_ref() == Some(&self.name)))
    }

    pub async fn redrive(&self, ids: &[Uuid]) -> Result<Redriven> {
        let mut seen = BTreeSet::new();
        let ids = ids.iter().filter(|id| seen.insert(**id)).map(|id| binary(id.as_bytes()));
        let args = ["named".into()].into_iter().chain(ids).collect();
        let [_, _, letters, _] = self.list_dead_letters(args).await?;
        let mut redrive = Redrive::of(self);
        redrive.send_back(letters).await?;
        let Redriven { sent, mut skipped } = redrive.counts;
        skipped.not_dead_letters = seen.len() as u64 - sent - skipped.total();
        Ok(Redriven { sent, skipped })
    }

    async fn list_dead_letters(&self, args: Vec<Value>) -> Result<[Reply; 4]> {
        self.run(script!("lua/list_dead_letters.lua"), args).await?.fields()
    }
}

impl<'a> Redrive<'a> {
    fn of(queue: &'a QueueStore) -> Self {
        Self {
            queue,
            source_exists: HashMap::new(),
            has_seen_foreign: false,
            counts: Redriven::default(),
        }
    }

    async fn send_back(&mut self, letters: Reply) -> Result<()> {
        let mut ids = Vec::new();
        let read = |[id, source]: [Reply; 2]| Ok((id.0, source.parse_optional::<QueueName>()?));
        for (id, source) in letters.rows(read)? {
            self.has_seen_foreign |= source.is_some();
            match source {
                Some(source) if !self.queue.tenant.queues.includes(source.as_str()) => {
                    self.counts.skipped.source_out_of_reach += 1
                }
                Some(source) if !self.exists(&source).await? => {
                    self.counts.skipped.source_missing += 1
                }
                _ => ids.push(id),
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

    async fn exists(&mut self, source: &QueueName) -> Result<bool> {
        if let Some(exists) = self.source_exists.get(source) {
            return Ok(*exists);
        }
        let exists = if_found(self.queue.sibling(source.clone()).describe().await)?.is_some();
        self.source_exists.insert(source.clone(), exists);
        Ok(exists)
    }
}
