//! Finds records by their addresses: in the cache, in the store, or else in the spill store.

use std::collections::{BTreeSet, HashMap};

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use usher_domain::Result;
use uuid::Uuid;

use crate::{
    Patience,
    format::{
        chunk::{Chunk, ChunkId, Unreadable, split_address},
        page::Slot,
        spill::Location,
    },
    queues::QueueStore,
    redis::{
        Value,
        reply::{Reply, binary},
        script::script,
    },
    spill::with_patience,
};

/// Bounds one reply from the store.
const CHUNKS_PER_CALL: usize = 32;
const PAGES_AT_ONCE: usize = 8;

/// The chunks that one operation has at hand, and where the store has said that others are spilled.
#[derive(Default)]
pub struct Chunks {
    at_hand: HashMap<ChunkId, Chunk>,
    spilled: HashMap<ChunkId, Location>,
}

impl Chunks {
    fn add(&mut self, chunk: Chunk) {
        self.at_hand.insert(chunk.id, chunk);
    }

    /// Takes in what `lua/lib/fetch.lua` gave, or a plain command.
    pub fn add_reply(&mut self, id: ChunkId, reply: Reply) -> Result<()> {
        match reply.0 {
            Value::Null => {}
            Value::Array(_) => {
                let [location] = reply.fields()?;
                self.spilled.insert(id, location.unpack()?);
            }
            _ => self.add(Chunk { id, bytes: reply.bytes()? }),
        }
        Ok(())
    }

    pub fn get(&self, id: ChunkId) -> Option<&Chunk> {
        self.at_hand.get(&id)
    }

    pub fn is_any_spilled(&self, mut addresses: impl Iterator<Item = Uuid>) -> bool {
        !self.spilled.is_empty()
            && addresses.any(|address| self.spilled.contains_key(&split_address(address).0))
    }

    /// What is known of these records' chunks.
    pub fn part(&self, addresses: impl Iterator<Item = Uuid>) -> Self {
        let mut part = Self::default();
        for (id, _) in addresses.map(split_address) {
            part.at_hand.extend(self.at_hand.get(&id).map(|chunk| (id, chunk.clone())));
            part.spilled.extend(self.spilled.get(&id).map(|location| (id, *location)));
        }
        part
    }

    fn record(&self, address: Uuid) -> Result<Bytes, Unreadable> {
        let (id, index) = split_address(address);
        self.get(id).ok_or(Unreadable::Absent)?.record(index)
    }

    /// The chunks of the records that are still to be found.
    fn lacking(addresses: &[Uuid], records: &[Found]) -> BTreeSet<ChunkId> {
        let unread = addresses.iter().zip(records).filter(|(_, record)| record.is_err());
        unread.map(|(address, _)| split_address(*address).0).collect()
    }

    fn fill_in(&self, addresses: &[Uuid], records: &mut [Found]) {
        for (address, record) in addresses.iter().zip(records).filter(|(_, record)| record.is_err())
        {
            *record = self.record(*address);
        }
    }
}

pub type Found = Result<Bytes, Unreadable>;

/// Where to look, in order. Only the last is believed when it lacks a record.
#[derive(Clone, Copy)]
enum Source {
    Cache,
    /// A plain command, which is faster than a script but sees no kept chunk.
    Hash,
    Script,
}

impl QueueStore {
    /// The record at each address. `chunks` gains those that were needed.
    pub(crate) async fn read_records(
        &self,
        addresses: &[Uuid],
        chunks: &mut Chunks,
    ) -> Result<Vec<Found>> {
        let mut records = self.read_unspilled(addresses, chunks).await?;
        if !chunks.spilled.is_empty() {
            Box::pin(with_patience(self.read_spilled(addresses, chunks, &mut records))).await?;
        }
        Ok(records)
    }

    /// The same, without waiting for the spill store. `chunks` also learns which are there.
    pub(crate) async fn read_unspilled(
        &self,
        addresses: &[Uuid],
        chunks: &mut Chunks,
    ) -> Result<Vec<Found>> {
        let mut records: Vec<_> = addresses.iter().map(|address| chunks.record(*address)).collect();
        for source in [Source::Cache, Source::Hash, Source::Script] {
            let mut ids = Vec::from_iter(Chunks::lacking(addresses, &records));
            ids.retain(|id| matches!(source, Source::Cache) || !chunks.spilled.contains_key(id));
            if ids.is_empty() {
                break;
            }
            for ids in ids.chunks(CHUNKS_PER_CALL) {
                self.fetch(source, ids, chunks).await?;
            }
            chunks.fill_in(addresses, &mut records);
        }
        Ok(records)
    }

    async fn read_spilled(
        &self,
        addresses: &[Uuid],
        chunks: &mut Chunks,
        records: &mut [Found],
    ) -> Result<()> {
        let mut by_page: HashMap<Location, Vec<ChunkId>> = HashMap::new();
        for id in Chunks::lacking(addresses, records) {
            chunks
                .spilled
                .get(&id)
                .into_iter()
                .for_each(|at| by_page.entry(*at).or_default().push(id));
        }
        let reads = by_page.into_iter().map(|(location, ids)| async move {
            self.read_page(location, None).await.map(|page| (page, ids))
        });
        let mut pages = stream::iter(reads).buffer_unordered(PAGES_AT_ONCE);
        while let Some((page, ids)) = pages.try_next().await? {
            for id in ids {
                // A chunk with no bytes makes its records damaged, which is what a skipped page's are.
                let slot = page.as_ref().and_then(|page| page.slot(id));
                chunks.add(slot.map_or(Chunk { id, bytes: Bytes::new() }, Slot::to_chunk));
            }
        }
        chunks.fill_in(addresses, records);
        // So that an object which is put back is read afresh.
        for location in
            Chunks::lacking(addresses, records).iter().filter_map(|id| chunks.spilled.get(id))
        {
            self.store().spill()?.forget_page(*location);
        }
        Ok(())
    }

    /// The chunk as the store's memory has it now.
    pub(crate) async fn read_chunk(&self, id: ChunkId) -> Result<Option<Chunk>> {
        let mut chunks = Chunks::default();
        self.fetch(Source::Script, &[id], &mut chunks).await?;
        Ok(chunks.at_hand.remove(&id))
    }

    async fn fetch(&self, source: Source, ids: &[ChunkId], chunks: &mut Chunks) -> Result<()> {
        let (cache, fields) = (self.chunk_cache(), ids.iter().map(|id| binary(id)));
        let reply = match source {
            Source::Cache => {
                ids.iter().filter_map(|id| cache.get(*id)).for_each(|chunk| chunks.add(chunk));
                return Ok(());
            }
            Source::Hash => {
                let words = [self.key("chunks").into()].into_iter().chain(fields).collect();
                Box::pin(self.store().redis().call_with("HMGET", words, Patience::Usual)).await?
            }
            Source::Script => self.run(script!("lua/read.lua"), fields.collect()).await?,
        };
        for (id, found) in ids.iter().zip(reply.list()?) {
            let is_chunk = found.0.as_bytes().is_some();
            chunks.add_reply(*id, found)?;
            if let Some(chunk) = chunks.at_hand.get_mut(id)
                && is_chunk
                && chunk.has_several_records()
            {
                // Copied, or the cache would hold on to the whole of the reply.
                chunk.bytes = Bytes::copy_from_slice(&chunk.bytes);
                cache.insert(chunk);
            }
        }
        Ok(())
    }
}
