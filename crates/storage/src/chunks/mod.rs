//! Writes, caches and reads the chunks that hold messages' records.
//!
//! A record never changes, so a server may keep a chunk from the send onwards. The cache is never
//! the only copy, and is not asked whether a message exists: scripts give out every address.

mod cache;
mod compaction;
mod read;
#[cfg(test)]
mod tests;

pub use self::compaction::SparseChunk;
pub(crate) use self::{cache::ChunkCache, read::Chunks};
use crate::{
    format::{chunk::Chunk, layout::pack_all},
    redis::{
        Value,
        reply::{binary, unexpected},
    },
};

/// New chunks as scripts take them: their manifests in one argument, and the id and bytes of each.
pub(crate) fn as_arguments(chunks: &[Chunk]) -> usher_domain::Result<(Value, Vec<Value>)> {
    let manifests: Option<Vec<_>> = chunks.iter().map(Chunk::manifest).collect();
    let manifests = pack_all(&manifests.ok_or_else(|| unexpected("a whole chunk"))?);
    let fields = chunks.iter().flat_map(|chunk| [binary(&chunk.id), chunk.bytes.clone().into()]);
    Ok((Value::Bytes(manifests.into()), fields.collect()))
}
