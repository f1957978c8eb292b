//! A chunk: the records of messages that were stored together. Scripts never look inside one.
//!
//! It is a version, flags, the number of records, a table with an [`Entry`] for each, and then the
//! records. A record's *address* is its chunk's id followed by its index, and so is a UUIDv7.
//! Indexes rise but may have gaps, so that a chunk can lose records and keep its id.

use bytes::{Buf, BufMut, Bytes};
use usher_domain::limits::KIB;
use uuid::Uuid;

use super::layout::{Layout, layout};

const VERSION: u8 = 1;
const HEADER_BYTES: usize = 4;
const ENTRY_BYTES: usize = 13;
const MOST_RECORDS: usize = 256;

pub type ChunkId = [u8; 15];

layout! {
    pub struct Header {
        pub version: u8,
        /// None is defined, and a reader refuses any that it does not know.
        pub flags: u8,
        pub count: u16,
    }
}

layout! {
    /// Each stands alone, so that damage to one costs one record.
    pub struct Entry {
        pub index: u8,
        pub start: u32,
        pub length: u32,
        /// CRC-32 of the address and the record, so that one record cannot pass for another.
        pub checksum: u32,
    }
}

layout! {
    /// All that scripts are told of a chunk.
    pub struct Manifest {
        pub chunk: ChunkId,
        pub indexes: Vec<u8>,
        /// For each record, in four bytes, the sum of the lengths up to and including its own.
        pub ends: Vec<u8>,
    }
}

pub fn address(chunk: ChunkId, index: u8) -> Uuid {
    Uuid::from_bytes(std::array::from_fn(|at| chunk.get(at).copied().unwrap_or(index)))
}

pub fn split_address(address: Uuid) -> (ChunkId, u8) {
    let [chunk @ .., index] = address.into_bytes();
    (chunk, index)
}

/// When the server that packed a chunk did so, in milliseconds on its own clock.
pub fn time_of(chunk: ChunkId) -> u64 {
    (&chunk[..]).get_uint(6)
}

fn checksum(address: Uuid, record: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(address.as_bytes());
    hasher.update(record);
    hasher.finalize()
}

/// The most bytes in a chunk of several records. A reader of one record fetches them all. Each
/// size leaves room for Redis's own header, short of the next size that its allocator gives.
#[derive(Debug, Clone, Copy)]
pub enum Capacity {
    /// For messages that will leave in the order in which they came.
    InOrder = 64 * KIB as isize - 16,
    /// For those that groups or delays will scatter.
    Scattered = 16 * KIB as isize - 16,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unreadable {
    Absent,
    Damaged,
}

#[derive(Debug, Clone)]
pub struct Chunk {
    pub id: ChunkId,
    pub bytes: Bytes,
}

impl Chunk {
    /// The indexes must rise.
    pub fn of(id: ChunkId, records: &[(u8, impl AsRef<[u8]>)]) -> Self {
        let mut start = HEADER_BYTES + ENTRY_BYTES * records.len();
        let length: usize = records.iter().map(|(_, record)| record.as_ref().len()).sum();
        let mut bytes = Vec::with_capacity(start + length);
        Header { version: VERSION, flags: 0, count: records.len() as u16 }.put(&mut bytes);
        for (index, record) in records {
            let (index, record) = (*index, record.as_ref());
            let checksum = checksum(address(id, index), record);
            Entry { index, start: start as u32, length: record.len() as u32, checksum }
                .put(&mut bytes);
            start += record.len();
        }
        records.iter().for_each(|(_, record)| bytes.put_slice(record.as_ref()));
        Self { id, bytes: bytes.into() }
    }

    /// Packs records into new chunks, and gives each record's address. Addresses rise with time,
    /// which keeps messages with equal scores in the order in which they were sent.
    pub fn pack<'a>(
        records: impl IntoIterator<Item = &'a [u8]>,
        capacity: Capacity,
    ) -> (Vec<Self>, Vec<Uuid>) {
        let mut records = records.into_iter().peekable();
        let (mut chunks, mut addresses) = (Vec::new(), Vec::new());
        while records.peek().is_some() {
            let (id, mut members, mut bytes) =
                (split_address(Uuid::now_v7()).0, Vec::new(), HEADER_BYTES);
            while let Some(record) = records.next_if(|record| {
                bytes += ENTRY_BYTES + record.len();
                members.is_empty() || (members.len() < MOST_RECORDS && bytes <= capacity as usize)
            }) {
                addresses.push(address(id, members.len() as u8));
                members.push((members.len() as u8, record));
            }
            chunks.push(Self::of(id, &members));
        }
        (chunks, addresses)
    }

    /// Packs records at addresses that `pack` once gave, in the same order. Some may be left out.
    pub fn pack_at<'a>(records: impl IntoIterator<Item = (Uuid, &'a [u8])>) -> Vec<Self> {
        let records =
            Vec::from_iter(records.into_iter().map(|(at, record)| (split_address(at), record)));
        let chunks =
            records.chunk_by(|((left, _), _), ((right, _), _)| left == right).map(|members| {
                let indexed = members.iter().map(|((_, index), record)| (*index, record));
                Self::of(members[0].0.0, &Vec::from_iter(indexed))
            });
        chunks.collect()
    }

    /// A record is given only if it is exactly what was stored under this index.
    pub fn record(&self, index: u8) -> Result<Bytes, Unreadable> {
        let table = self.table().ok_or(Unreadable::Damaged)?;
        let intact = |entry: &[u8; ENTRY_BYTES]| {
            let entry = Entry::unpack(entry).filter(|entry| entry.index == index)?;
            let record = self.bytes.get(entry.start as usize..)?.get(..entry.length as usize)?;
            (checksum(address(self.id, index), record) == entry.checksum)
                .then(|| self.bytes.slice_ref(record))
        };
        // With no gaps, an index is a position.
        let found = table.get(usize::from(index)).into_iter().chain(table).find_map(intact);
        found.ok_or_else(|| match self.manifest() {
            Some(manifest) if !manifest.indexes.contains(&index) => Unreadable::Absent,
            _ => Unreadable::Damaged,
        })
    }

    pub fn has_several_records(&self) -> bool {
        self.table().is_some_and(|table| table.len() > 1)
    }

    /// `None` if the table does not add up.
    pub fn manifest(&self) -> Option<Manifest> {
        let table = self.table()?;
        let first = HEADER_BYTES + ENTRY_BYTES * table.len();
        let (mut manifest, mut end) = (Manifest { chunk: self.id, ..Manifest::default() }, first);
        for entry in table {
            let Entry { index, start, length, .. } = Entry::unpack(entry)?;
            if start as usize != end || manifest.indexes.last() >= Some(&index) {
                return None;
            }
            end += length as usize;
            manifest.indexes.push(index);
            manifest.ends.put_u32((end - first) as u32);
        }
        (end == self.bytes.len()).then_some(manifest)
    }

    /// The same chunk with only these records. `None` unless all of them are intact.
    pub fn subset(&self, indexes: &[u8]) -> Option<Self> {
        let records = indexes.iter().map(|index| Some((*index, self.record(*index).ok()?)));
        Some(Self::of(self.id, &records.collect::<Option<Vec<_>>>()?))
    }

    fn table(&self) -> Option<&[[u8; ENTRY_BYTES]]> {
        let mut rest = &self.bytes[..];
        let Header { version: VERSION, flags: 0, count } = Header::take(&mut rest)? else {
            return None;
        };
        Some(rest.get(..ENTRY_BYTES * usize::from(count))?.as_chunks().0)
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;

    fn records(random: &mut StdRng, count: usize, longest: usize) -> Vec<Vec<u8>> {
        let record = |_| (0..random.random_range(0..=longest)).map(|_| random.random()).collect();
        (0..count).map(record).collect()
    }

    fn pack(records: &[Vec<u8>]) -> (Vec<Chunk>, Vec<Uuid>) {
        Chunk::pack(records.iter().map(Vec::as_slice), Capacity::Scattered)
    }

    #[test]
    fn every_record_is_found_at_its_address_in_chunks_of_bounded_size() {
        let mut random = StdRng::seed_from_u64(1);
        for (count, longest) in [(0, 0), (1, 0), (700, 3), (700, 300), (12, 30_000)] {
            let records = records(&mut random, count, longest);
            let (chunks, addresses) = pack(&records);
            assert_eq!(addresses.len(), count);
            assert!(addresses.is_sorted_by(|a, b| a < b));
            for (address, record) in addresses.into_iter().zip(records) {
                assert_eq!(address.get_version_num(), 7);
                let (id, index) = split_address(address);
                let chunk = chunks.iter().find(|chunk| chunk.id == id).unwrap();
                assert_eq!(chunk.record(index).unwrap(), record);
            }
            for chunk in chunks {
                let is_alone = chunk.manifest().unwrap().indexes.len() == 1;
                assert!(is_alone || chunk.bytes.len() <= Capacity::Scattered as usize);
            }
        }
    }

    #[test]
    fn a_subset_keeps_its_addresses_and_lacks_the_rest() {
        let mut random = StdRng::seed_from_u64(2);
        let records = records(&mut random, 256, 20);
        let mut chunk = pack(&records).0.remove(0);
        let mut kept: Vec<u8> = (0..=255).collect();
        while !kept.is_empty() {
            kept.retain(|_| random.random());
            chunk = chunk.subset(&kept).unwrap();
            assert_eq!(chunk.manifest().unwrap().indexes, kept);
            for (index, record) in (0..=255).zip(&records) {
                let expected = kept.contains(&index).then(|| Bytes::from(record.clone()));
                assert_eq!(chunk.record(index), expected.ok_or(Unreadable::Absent));
            }
        }
    }

    #[test]
    fn no_flipped_bit_gives_a_wrong_record_and_past_the_header_it_costs_one() {
        let records = records(&mut StdRng::seed_from_u64(3), 6, 12);
        let chunk = pack(&records).0.remove(0);
        for bit in 0..8 * chunk.bytes.len() {
            let mut bytes = chunk.bytes.to_vec();
            bytes[bit / 8] ^= 1 << (bit % 8);
            let damaged = Chunk { bytes: bytes.into(), ..chunk };
            let read = |(index, record): (u8, &Vec<u8>)| {
                damaged.record(index).inspect(|found| assert_eq!(found, record)).is_err()
            };
            let lost = (0..).zip(&records).map(read).filter(|is_lost| *is_lost).count();
            assert!(lost <= 1 || bit / 8 < HEADER_BYTES, "bit {bit} cost {lost}");
            assert_eq!(damaged.subset(&[0, 1, 2, 3, 4, 5]).is_some(), lost == 0);
        }
    }

    #[test]
    fn a_chunk_that_is_cut_short_or_under_another_id_gives_nothing_wrong() {
        let chunk = pack(&[b"first".to_vec(), b"second".to_vec()]).0.remove(0);
        for length in 0..chunk.bytes.len() {
            let short = Chunk { bytes: chunk.bytes.slice(..length), ..chunk };
            assert_eq!((short.record(1), short.manifest()), (Err(Unreadable::Damaged), None));
        }
        assert_eq!(Chunk { id: [7; 15], ..chunk }.record(0), Err(Unreadable::Damaged));
    }
}
