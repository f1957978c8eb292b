//! What scripts keep about a queue's spill objects, and about the pages in them.

use super::layout::layout;
use crate::redis::reply::Token;

layout! {
    /// Where a page is.
    #[derive(Copy, Eq, Hash)]
    pub struct Location {
        pub object: Token,
        pub offset: u32,
        pub length: u32,
    }
}

layout! {
    /// Stands for consecutive entries of the ready list, which are in a page with their chunks.
    pub struct PageEntry {
        /// As in `Location`.
        pub object: Token,
        pub offset: u32,
        pub length: u32,
        /// The number of the first entry, and how many there are.
        pub first_entry: u64,
        pub entries: u16,
        /// Its messages that are not cancelled, and their counted bytes.
        pub count: u16,
        pub bytes: u32,
        /// The least and the greatest of its entries'.
        pub due_at: u64,
        pub last_due_at: u64,
        /// The least and the greatest time in its messages' ids.
        pub earliest: u64,
        pub latest: u64,
        /// The greatest `latest` of this page and those before it, which can be searched for.
        pub reach: u64,
        /// A bit for each message, from the lowest of the first byte, up to the last that is set.
        pub cancelled: Vec<u8>,
    }
}

layout! {
    /// A queue's record of one of its objects, from before it is written until after it is removed.
    pub struct SpillObject {
        pub size: u32,
        /// The queue's, when the object was begun.
        pub serial: u64,
        /// The counted bytes of its messages: in pages that the ready list leads to, in chunks that
        /// have maps, and in kept chunks. A purge of the live messages voids the first two.
        pub paged: u32,
        pub mapped: u32,
        pub kept: u32,
        pub live_era: u32,
        /// Until when it may still be being written; 0 once it is in use.
        pub writable_until: u64,
        /// Set when its removal begins. From then on nothing may come to refer to it.
        pub is_condemned: bool,
    }
}

impl PageEntry {
    pub fn location(&self) -> Location {
        Location { object: self.object, offset: self.offset, length: self.length }
    }

    pub fn is_cancelled(&self, position: usize) -> bool {
        self.cancelled.get(position / 8).is_some_and(|byte| byte >> (position % 8) & 1 == 1)
    }

    pub fn set_cancelled(&mut self, position: usize) {
        self.cancelled.resize(self.cancelled.len().max(position / 8 + 1), 0);
        self.cancelled[position / 8] |= 1 << (position % 8);
    }
}
