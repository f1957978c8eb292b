//! A stretch of a log, as a mover reads it. Subscriptions that are at the same spot share one.

use std::sync::Arc;

use tokio::sync::OnceCell;
use usher_domain::{
    Result,
    limits::KIB,
    topics::{Candidate, Notification},
};

use super::Log;
use crate::{
    chunks::{Chunks, Found},
    format::{
        bookkeeping::ReadyEntry,
        chunk::{Unreadable, address},
        cipher::is_encrypted,
        record,
        spill::PageEntry,
    },
    redis::{
        Value,
        reply::{Reply, time},
    },
    spill::with_patience,
};

/// As in `lua/lib/log.lua`.
const SPOTS_PER_ENTRY: u64 = 256;
/// They bound one delivery, but a larger message goes alone.
const MOST_MESSAGES: usize = 500;
pub const MOST_BYTES: usize = 512 * KIB;

pub struct Window {
    from: u64,
    source: Source,
    contents: OnceCell<Arc<Contents>>,
}

enum Source {
    Memory(Vec<ReadyEntry>),
    Spill(PageEntry),
}

pub struct Contents {
    pub items: Vec<Item>,
    /// The spot after them.
    pub end: u64,
    /// The messages of a page that cannot be read, and that the topic's owner has given up on.
    pub lost: u32,
    pub is_any_encrypted: bool,
}

pub struct Item {
    pub spot: u64,
    pub notification: Result<Notification, Unreadable>,
    pub candidate: Candidate,
}

/// A message that is to be read: its spot, the rank of its entry, and its index there.
type Place = (u64, usize, u8);

impl Window {
    pub fn new(from: u64, reply: Reply) -> Result<Self> {
        let source = match reply.0 {
            Value::Array(_) => Source::Memory(reply.rows(|[entry]| entry.unpack())?),
            _ => Source::Spill(reply.unpack()?),
        };
        Ok(Self { from, source, contents: OnceCell::new() })
    }

    pub async fn contents(&self, log: &Log) -> Result<Arc<Contents>> {
        let read = async || match &self.source {
            Source::Memory(entries) => self.read_chunks(log, entries).await.map(Arc::new),
            Source::Spill(page) => self.read_page(log, page).await.map(Arc::new),
        };
        self.contents.get_or_try_init(read).await.cloned()
    }

    async fn read_chunks(&self, log: &Log, entries: &[ReadyEntry]) -> Result<Contents> {
        let (places, end) = self.places(self.from / SPOTS_PER_ENTRY, entries.iter());
        let addresses = places.iter().map(|(_, rank, index)| address(entries[*rank].chunk, *index));
        let records =
            log.0.read_records(&Vec::from_iter(addresses), &mut Chunks::default()).await?;
        let places = Vec::from_iter(places.into_iter().map(|place| (place, &entries[place.1])));
        Contents::of(log, places, records, end).await
    }

    async fn read_page(&self, log: &Log, entry: &PageEntry) -> Result<Contents> {
        let Some(page) = with_patience(log.0.read_page(entry.location(), None)).await? else {
            let end = (entry.first_entry + u64::from(entry.entries)) * SPOTS_PER_ENTRY;
            return Ok(Contents {
                items: Vec::new(),
                end,
                lost: entry.count.into(),
                is_any_encrypted: false,
            });
        };
        let (places, end) =
            self.places(entry.first_entry, page.slots.iter().map(|slot| &slot.entry));
        let read = |(_, rank, index): &Place| {
            page.slots[*rank].to_chunk().record(*index).map_err(|_| Unreadable::Damaged)
        };
        let records = places.iter().map(read).collect();
        let places =
            Vec::from_iter(places.into_iter().map(|place| (place, &page.slots[place.1].entry)));
        Contents::of(log, places, records, end).await
    }

    /// The messages to read of entries that begin with a number, and the spot after those.
    fn places<'a>(
        &self,
        first: u64,
        entries: impl Iterator<Item = &'a ReadyEntry>,
    ) -> (Vec<Place>, u64) {
        let (mut places, mut bytes, mut end) = (Vec::new(), 0, self.from);
        for (rank, entry) in entries.enumerate() {
            let start = (first + rank as u64) * SPOTS_PER_ENTRY;
            let records =
                entry.records().map(|(index, size)| (start + u64::from(index), index, size));
            for (spot, index, size) in records.filter(|(spot, ..)| *spot >= self.from) {
                bytes += size as usize;
                if !places.is_empty() && (places.len() == MOST_MESSAGES || bytes > MOST_BYTES) {
                    return (places, spot);
                }
                places.push((spot, rank, index));
            }
            end = start + SPOTS_PER_ENTRY;
        }
        (places, end)
    }
}

impl Contents {
    async fn of(
        log: &Log,
        places: Vec<(Place, &ReadyEntry)>,
        records: Vec<Found>,
        end: u64,
    ) -> Result<Self> {
        let is_any_encrypted = records.iter().flatten().any(|record| is_encrypted(record));
        let mut decryptor = log.owner().decryptor(is_any_encrypted).await?;
        let item = |(((spot, _, index), entry), record): ((Place, &ReadyEntry), Found)| {
            let (id, published_at) = (address(entry.chunk, index), time(entry.sent_at as i64)?);
            let publication = record.and_then(|record| {
                record::decode_onward(&record, &mut decryptor).ok_or(Unreadable::Damaged)
            });
            let notification =
                publication.map(|publication| Notification { id, published_at, publication });
            Ok(Item { spot, notification, candidate: Candidate::default() })
        };
        let items = places.into_iter().zip(records).map(item).collect::<Result<_>>()?;
        Ok(Self { items, end, lost: 0, is_any_encrypted })
    }
}
