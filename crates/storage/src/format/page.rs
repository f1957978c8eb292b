//! A page: chunks that were spilled together, and are read together. A spill object is nothing
//! but pages, one after another.
//!
//! A page is a [`Header`], a table, and the chunks. For each chunk, the table has a [`ReadyEntry`]
//! of the records that were wanted, and the chunk's length. The header's checksum covers the table,
//! and each record has its own.

use bytes::Bytes;

use super::{
    bookkeeping::ReadyEntry,
    chunk::{Chunk, ChunkId},
    layout::{Field, Layout, layout},
    spill::Location,
};
use crate::redis::reply::Token;

const VERSION: u8 = 1;
const HEADER_BYTES: usize = 13;

layout! {
    pub struct Header {
        pub version: u8,
        /// Of the whole page, and of its table.
        pub length: u32,
        pub table_length: u32,
        /// CRC-32 of the page's location and its table, so that one page cannot pass for another.
        pub checksum: u32,
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Slot {
    pub entry: ReadyEntry,
    /// Empty if no record was wanted.
    pub bytes: Bytes,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Page {
    pub location: Location,
    pub slots: Vec<Slot>,
}

fn checksum(location: Location, table: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(&location.packed());
    hasher.update(table);
    hasher.finalize()
}

impl Page {
    /// The bytes of a page that will begin at `offset` in an object.
    pub fn encode(object: Token, offset: u32, slots: &[Slot]) -> (Location, Bytes) {
        let mut table = Vec::new();
        for Slot { entry, bytes } in slots {
            entry.put(&mut table);
            (bytes.len() as u32).put(&mut table);
        }
        let length =
            HEADER_BYTES + table.len() + slots.iter().map(|slot| slot.bytes.len()).sum::<usize>();
        let location = Location { object, offset, length: length as u32 };
        let mut page = Vec::with_capacity(length);
        let (table_length, checksum) = (table.len() as u32, checksum(location, &table));
        Header { version: VERSION, length: location.length, table_length, checksum }.put(&mut page);
        page.extend(table);
        slots.iter().for_each(|slot| page.extend_from_slice(&slot.bytes));
        (location, page.into())
    }

    /// Reads the page at the start of `bytes`. `None` if it is cut short, or its table is damaged.
    pub fn decode(object: Token, offset: u32, bytes: &Bytes) -> Option<Self> {
        let header = Header::unpack(bytes.get(..HEADER_BYTES)?)?;
        let location = Location { object, offset, length: header.length };
        let body = bytes.get(HEADER_BYTES..header.length as usize)?;
        let (mut table, mut chunks) = body.split_at_checked(header.table_length as usize)?;
        if header.version != VERSION || header.checksum != checksum(location, table) {
            return None;
        }
        let mut slots = Vec::new();
        while !table.is_empty() {
            let (entry, length) = (ReadyEntry::take(&mut table)?, u32::take(&mut table)?);
            slots
                .push(Slot { entry, bytes: bytes.slice_ref(chunks.split_off(..length as usize)?) });
        }
        Some(Self { location, slots })
    }

    /// The pages of a whole object. `None` unless all of them can be read.
    pub fn decode_all(object: Token, bytes: &Bytes) -> Option<Vec<Self>> {
        let (mut pages, mut offset) = (Vec::new(), 0);
        while (offset as usize) < bytes.len() {
            let page = Self::decode(object, offset, &bytes.slice(offset as usize..))?;
            offset += page.location.length;
            pages.push(page);
        }
        Some(pages)
    }

    pub fn slot(&self, id: ChunkId) -> Option<&Slot> {
        self.slots.iter().find(|slot| slot.entry.chunk == id)
    }
}

impl Slot {
    /// A copy, so that it does not hold on to the whole page.
    pub fn to_chunk(&self) -> Chunk {
        Chunk { id: self.entry.chunk, bytes: Bytes::copy_from_slice(&self.bytes) }
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;

    fn slots(random: &mut StdRng, count: usize) -> Vec<Slot> {
        let slot = |_| {
            let sizes = (0..random.random_range(0..4)).map(|index| (index, random.random::<u8>()));
            let sizes: Vec<_> = sizes.map(|(index, size)| (index, u32::from(size))).collect();
            let entry = ReadyEntry {
                chunk: random.random(),
                due_at: random.random_range(0..1 << 48),
                ..ReadyEntry::default()
            };
            let bytes = (0..random.random_range(0..30)).map(|_| random.random::<u8>()).collect();
            Slot { entry: entry.with_records(sizes), bytes }
        };
        (0..count).map(slot).collect()
    }

    #[test]
    fn an_object_gives_back_its_pages() {
        let (mut random, mut object, mut pages) =
            (StdRng::seed_from_u64(1), Vec::new(), Vec::new());
        for count in [3, 0, 600, 1] {
            let slots = slots(&mut random, count);
            let (location, bytes) = Page::encode([7; 8], object.len() as u32, &slots);
            object.extend(bytes);
            pages.push(Page { location, slots });
        }
        assert_eq!(Page::decode_all([7; 8], &object.into()), Some(pages));
    }

    #[test]
    fn a_page_that_is_cut_short_misplaced_or_wrong_in_its_table_is_refused() {
        let slots = slots(&mut StdRng::seed_from_u64(2), 3);
        let (_, page) = Page::encode([7; 8], 100, &slots);
        assert_eq!(
            (Page::decode([8; 8], 100, &page), Page::decode([7; 8], 0, &page)),
            (None, None)
        );
        assert!((0..page.len()).all(|end| Page::decode([7; 8], 100, &page.slice(..end)).is_none()));

        let chunks_from = page.len() - slots.iter().map(|slot| slot.bytes.len()).sum::<usize>();
        for bit in 0..8 * page.len() {
            let mut damaged = page.to_vec();
            damaged[bit / 8] ^= 1 << (bit % 8);
            let is_refused = Page::decode([7; 8], 100, &damaged.into()).is_none();
            assert_eq!(is_refused, bit / 8 < chunks_from, "bit {bit}");
        }
    }
}
