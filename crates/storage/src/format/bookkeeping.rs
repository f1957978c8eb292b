//! What scripts keep about a queue's chunks, so that most messages need no entry of their own.

use uuid::Uuid;

use super::{
    chunk::ChunkId,
    layout::{Layout, layout},
    spill::Location,
};
use crate::redis::reply::Token;

/// What the store needs for a message besides its record; `OVERHEAD` in marks.lua is the same.
pub const OVERHEAD_BYTES: u32 = 160;
/// The most that a message's envelope counts as; see `queues/lua/lib/index_bytes.lua`.
pub const ENVELOPE_BYTES: u64 = 490;

/// What a remembered deduplication id counts as; see `lua/memos.lua`.
pub fn memo_bytes(name: &str) -> u64 {
    250 + 2 * name.len() as u64
}
/// One of the marks in marks.lua.
const LISTED: u8 = b'L';

layout! {
    /// One entry of the ready list: a chunk's manifest, and the times that its messages share.
    pub struct ReadyEntry {
        pub chunk: ChunkId,
        pub indexes: Vec<u8>,
        pub ends: Vec<u8>,
        pub sent_at: u64,
        pub due_at: u64,
    }
}

impl ReadyEntry {
    /// The index and size of each record.
    pub fn records(&self) -> impl Iterator<Item = (u8, u32)> {
        let ends = self.ends.as_chunks().0.iter().map(|end| u32::from_be_bytes(*end));
        let sizes = ends.scan(0, |last, end| Some(end.wrapping_sub(std::mem::replace(last, end))));
        self.indexes.iter().copied().zip(sizes)
    }

    /// The same entry, with these records in place of its own.
    pub fn with_records(&self, records: impl IntoIterator<Item = (u8, u32)>) -> Self {
        let (mut indexes, mut ends, mut end) = (Vec::new(), Vec::new(), 0_u32);
        for (index, size) in records {
            end += size;
            indexes.push(index);
            ends.extend(end.to_be_bytes());
        }
        Self { indexes, ends, ..*self }
    }

    pub fn counted_bytes(&self) -> u64 {
        self.records().map(|(_, size)| u64::from(size + OVERHEAD_BYTES)).sum()
    }
}

layout! {
    /// What has become of each record of a chunk. A chunk has none while all of it is listed, or
    /// in one run.
    pub struct ChunkMap {
        /// As in the manifest.
        pub indexes: Vec<u8>,
        pub ends: Vec<u8>,
        /// A byte for each record; see `chunks/lua/lib/marks.lua`.
        pub marks: Vec<u8>,
        /// The counted bytes of the records that are gone.
        pub wasted: u32,
        /// While the ready list has an entry for the chunk, the map must outlast the chunk.
        pub is_listed: bool,
        /// Whether it waits for compaction.
        pub is_sparse: bool,
        /// Whether it is in `spillable`.
        pub is_spillable: bool,
        /// A `Location` if the chunk is spilled; else empty. A spilled chunk has a map, unless its
        /// entry in the ready list is paged out with it.
        pub location: Vec<u8>,
    }
}

impl ChunkMap {
    /// For an entry that is coming back to the ready list without its chunk.
    pub fn paged_in(entry: &ReadyEntry, location: Location) -> Self {
        Self {
            indexes: entry.indexes.clone(),
            ends: entry.ends.clone(),
            marks: vec![LISTED; entry.indexes.len()],
            is_listed: true,
            location: location.packed(),
            ..Self::default()
        }
    }
}

layout! {
    /// Goes ahead of a kept chunk's map: the eras in `Counts` when it was written.
    pub struct Eras {
        pub live_era: u32,
        pub dead_era: u32,
    }
}

layout! {
    /// Neighbours in one chunk that are in flight for the first time, under one lease.
    pub struct Run {
        /// The id of the first.
        pub name: Uuid,
        /// The index of the last.
        pub last: u8,
        /// Its last byte is the index of the first, so that a receipt leads to its run.
        pub lease: Token,
        pub sent_at: u64,
        pub due_at: u64,
        pub received_at: u64,
        pub hidden_until: u64,
        /// As in the manifest while the run is a whole chunk that has no map; else empty.
        pub indexes: Vec<u8>,
        pub ends: Vec<u8>,
    }
}

layout! {
    /// A queue's counters. They are one value, so that a script writes them with one command.
    pub struct Counts {
        /// Orders groups, turns and dead letters.
        pub serial: u64,
        /// The ready list's entries are numbered, and this many have left its head.
        pub first_entry: u64,
        /// Messages in the ready list, in runs, and in the outbox.
        pub listed: u64,
        pub in_runs: u64,
        pub leaving: u64,
        /// How many of the last are the results of completed messages.
        pub results: u64,
        pub live_bytes: u64,
        pub dead_bytes: u64,
        pub outbox_bytes: u64,
        /// How much of each of those is not in memory.
        pub live_spilled: u64,
        pub dead_spilled: u64,
        pub outbox_spilled: u64,
        /// What remembered ids count as, and the indexes; see `queues/lua/lib/index_bytes.lua`.
        pub memo_bytes: u64,
        pub index_bytes: u64,
        /// How many pages of the ready list are out.
        pub pages: u64,
        /// Chunks that a purge may not simply unlink.
        pub kept: u64,
        /// How often the live messages, and the dead letters, were purged.
        pub live_era: u32,
        pub dead_era: u32,
        /// Lanes into this queue that it has forgotten.
        pub forgotten: u64,
        pub sent: u64,
        pub deleted: u64,
        pub failed: u64,
        pub expired: u64,
        pub dead_lettered: u64,
        pub damaged: u64,
    }
}

impl Counts {
    pub fn stored_bytes(&self) -> u64 {
        self.live_bytes + self.dead_bytes + self.outbox_bytes + self.memo_bytes + self.index_bytes
    }

    pub fn spilled_bytes(&self) -> u64 {
        self.live_spilled + self.dead_spilled + self.outbox_spilled
    }
}
