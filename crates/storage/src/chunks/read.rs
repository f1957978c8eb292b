//! Finds records by their addresses: in the cache, or else in the store.

use std::collections::{BTreeSet, HashMap};

use bytes::Bytes;
use usher_domain::Result;
use uuid::Uuid;

use crate::{
    Patience,
    format::chunk::{Chunk, ChunkId, Unreadable, split_address},
    queues::QueueStore,
    redis::{
        reply::{Reply, binary},
        script::script,
    },
};

/// Bounds one reply from the store.
const CHUNKS_PER_CALL: usize = 32;

/// The chunks that one operation has at hand.
#[derive(Default)]
pub struct Chunks(HashMap<ChunkId, Chunk>);

impl Chunks {
    pub fn add(&mut self, chunk: Chunk) {
        self.0.insert(chunk.id, chunk);
    }

    pub fn get(&self, id: ChunkId) -> Option<&Chunk> {
        self.0.get(&id)
    }

    fn record(&self, address: Uuid) -> Result<Bytes, Unreadable> {
        let (id, index) = split_address(address);
        self.get(id).ok_or(Unreadable::Absent)?.record(index)
    }
}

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
    ) -> Result<Vec<Result<Bytes, Unreadable>>> {
        let mut records: Vec<_> = addresses.iter().map(|address| chunks.record(*address)).collect();
        for source in [Source::Cache, Source::Hash, Source::Script] {
            let unread = addresses.iter().zip(&records).filter(|(_, record)| record.is_err());
            let ids: BTreeSet<_> = unread.map(|(address, _)| split_address(*address).0).collect();
            if ids.is_empty() {
                break;
            }
            for ids in Vec::from_iter(ids).chunks(CHUNKS_PER_CALL) {
                self.fetch(source, ids).await?.into_iter().for_each(|chunk| chunks.add(chunk));
            }
            for (address, record) in addresses.iter().zip(&mut records) {
                if record.is_err() {
                    *record = chunks.record(*address);
                }
            }
        }
        Ok(records)
    }

    /// The chunk as the store has it now.
    pub(crate) async fn read_chunk(&self, id: ChunkId) -> Result<Option<Chunk>> {
        Ok(self.fetch(Source::Script, &[id]).await?.pop())
    }

    async fn fetch(&self, source: Source, ids: &[ChunkId]) -> Result<Vec<Chunk>> {
        let (cache, fields) = (self.chunk_cache(), ids.iter().map(|id| binary(id)));
        let reply = match source {
            Source::Cache => return Ok(ids.iter().filter_map(|id| cache.get(*id)).collect()),
            Source::Hash => {
                let words = [self.chunks_key()].into_iter().chain(fields).collect();
                Box::pin(self.store().redis().call_with("HMGET", words, Patience::Usual)).await?
            }
            Source::Script => self.run(script!("lua/read.lua"), fields.collect()).await?,
        };
        let mut found = Vec::new();
        for (id, bytes) in ids.iter().zip(reply.list()?) {
            let Some(bytes) = bytes.present().map(Reply::bytes).transpose()? else { continue };
            let mut chunk = Chunk { id: *id, bytes };
            if chunk.has_several_records() {
                // Copied, or the cache would hold on to the whole of the reply.
                chunk.bytes = Bytes::copy_from_slice(&chunk.bytes);
                cache.insert(&chunk);
            }
            found.push(chunk);
        }
        Ok(found)
    }
}
