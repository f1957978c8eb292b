//! Rewrites a chunk without the records that are gone, so that a few long-lived messages do not
//! keep all their neighbours' bodies in memory. It keeps its id, so no address changes.

use bytes::Bytes;
use usher_domain::Result;

use super::Chunks;
use crate::{
    format::{
        chunk::{ChunkId, address},
        layout::pack_all,
    },
    queues::QueueStore,
    redis::{
        Value,
        reply::{Reply, binary},
        script::script,
    },
};

/// A chunk of which at most half is still wanted.
pub struct SparseChunk {
    id: ChunkId,
    wanted: Bytes,
}

impl SparseChunk {
    pub(crate) fn read(claim: Reply) -> Result<Self> {
        let [id, wanted] = claim.fields()?;
        Ok(Self { id: id.array()?, wanted: wanted.bytes()? })
    }
}

impl QueueStore {
    pub async fn compact(&self, sparse: &[SparseChunk]) -> Result<()> {
        let wanted = sparse.iter().flat_map(|SparseChunk { id, wanted }| {
            wanted.iter().map(move |index| address(*id, *index))
        });
        let mut chunks = Chunks::default();
        self.read_records(&wanted.collect::<Vec<_>>(), &mut chunks).await?;

        let args = sparse.iter().flat_map(|SparseChunk { id, wanted }| {
            let smaller = chunks.get(*id).and_then(|chunk| chunk.subset(wanted));
            match smaller.and_then(|chunk| Some((chunk.manifest()?, chunk.bytes))) {
                Some((manifest, bytes)) => {
                    [Value::Bytes(pack_all([&manifest]).into()), bytes.into()]
                }
                // A damaged chunk is left as it is, for a receive to find.
                None => [binary(id), "".into()],
            }
        });
        self.run(script!("lua/compact.lua"), args.collect()).await.map(drop)
    }
}
