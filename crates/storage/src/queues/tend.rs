//! The reaper's visit to a queue.

use usher_domain::{Result, topics::Destination};

use super::QueueStore;
use crate::{ObjectId, SparseChunk, redis::script::script};

/// What a visit found that no one script can do. If it is left undone, a later visit finds it again.
#[derive(Default)]
pub struct Chores {
    /// The targets of the outbox's lanes that need a mover.
    pub lanes: Vec<Destination>,
    pub sparse_chunks: Vec<SparseChunk>,
    pub unwanted_objects: Vec<ObjectId>,
    pub sparse_objects: Vec<ObjectId>,
    /// Retention or a move task has reached messages that are paged out.
    pub needs_a_page: bool,
}

impl QueueStore {
    /// Does one bounded step of whatever is due.
    pub async fn tend(&self) -> Result<Chores> {
        let reply = self.run(script!("lua/tend.lua"), vec![self.address().into()]).await?;
        let [lanes, sparse_chunks, unwanted_objects, sparse_objects, needs_a_page] =
            reply.fields()?;
        Ok(Chores {
            lanes: lanes.rows(|[target]| target.parse())?,
            sparse_chunks: sparse_chunks.rows(|[claim]| SparseChunk::read(claim))?,
            unwanted_objects: unwanted_objects.rows(|[id]| id.array())?,
            sparse_objects: sparse_objects.rows(|[id]| id.array())?,
            needs_a_page: needs_a_page.flag()?,
        })
    }
}
