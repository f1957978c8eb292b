//! The chunks that this server has lately sent or read.

use bytes::Bytes;
use quick_cache::{
    DefaultHashBuilder, OptionsBuilder, Weighter,
    sync::{Cache, DefaultLifecycle},
};
use usher_domain::{
    Result,
    limits::{KIB, MIB},
};

use crate::{
    format::chunk::{Chunk, ChunkId},
    redis::reply::Reply,
};

const BUDGET: usize = 64 * MIB;
const BYTES_BESIDE_A_CHUNK: usize = 128;

#[derive(Clone)]
struct ByBytes;

impl Weighter<ChunkId, Bytes> for ByBytes {
    fn weight(&self, _: &ChunkId, bytes: &Bytes) -> u64 {
        (bytes.len() + BYTES_BESIDE_A_CHUNK) as u64
    }
}

pub struct ChunkCache(Cache<ChunkId, Bytes, ByBytes>);

impl Default for ChunkCache {
    #[expect(clippy::unwrap_used, reason = "every option that it needs is set")]
    fn default() -> Self {
        let options = OptionsBuilder::new()
            .weight_capacity(BUDGET as u64)
            .estimated_items_capacity(BUDGET / (4 * KIB))
            // Few, so that each can hold several of the largest chunks.
            .shards(4)
            // A backlog fills the hot part with chunks that nobody will read for a long time.
            .hot_allocation(0.5)
            .build()
            .unwrap();
        let hasher = DefaultHashBuilder::default();
        Self(Cache::with_options(options, ByBytes, hasher, DefaultLifecycle::default()))
    }
}

impl ChunkCache {
    pub fn get(&self, id: ChunkId) -> Option<Chunk> {
        self.0.get(&id).map(|bytes| Chunk { id, bytes })
    }

    pub fn insert(&self, chunk: &Chunk) {
        self.0.insert(chunk.id, chunk.bytes.clone());
    }

    pub fn remove(&self, id: ChunkId) {
        self.0.remove(&id);
    }

    /// Takes the ids of the chunks that a script has freed, one after another.
    pub fn remove_freed(&self, ids: Reply) -> Result<()> {
        ids.bytes().map(|ids| ids.as_chunks().0.iter().for_each(|id| self.remove(*id)))
    }
}
