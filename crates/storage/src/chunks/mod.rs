//! Writes, caches and reads the chunks that hold messages' records.
//!
//! A record never changes, so a server may keep a chunk from the send onwards. The cache is never
//! the only copy, and is not asked whether a message exists: scripts give out every address.

mod cache;
mod compaction;
mod read;
#[cfg(test)]
mod tests;
mod write;

pub use self::compaction::SparseChunk;
pub(crate) use self::{
    cache::ChunkCache,
    read::{Chunks, Found},
    write::as_arguments,
};
