//! What is done with listed messages that are paged out: bringing them in, peeking and cancelling.

use futures_util::{StreamExt, stream};
use usher_domain::{Result, queues::Message};
use uuid::Uuid;

use super::read::with_patience;
use crate::{
    format::{
        bookkeeping::{ChunkMap, OVERHEAD_BYTES},
        chunk::split_address,
        envelope::Envelope,
        layout::Layout,
        page::{Page, Slot},
        record,
        spill::PageEntry,
    },
    queues::QueueStore,
    redis::{
        Value,
        coalesce::{Call, Weight},
        reply::binary,
        script::script,
    },
};

/// A queue whose consumers hold fewer messages than this may always page in, so that nothing else
/// can keep it from draining.
const FEW_HELD: u64 = 2000;
/// As in `queues/lua/peek.lua`.
const SPOTS_PER_ENTRY: u64 = 256;

/// A wish that the front be filled. Those that come together share one reading.
pub struct PageInCall;

impl Call for PageInCall {
    type Target = QueueStore;
    type Output = ();

    fn weight(&self) -> Weight {
        Weight::default()
    }

    async fn run(queue: &QueueStore, calls: Vec<Self>) -> Result<Vec<()>> {
        let draining = queue.store().draining();
        draining.run_until_cancelled(queue.page_in_next()).await.transpose()?;
        Ok(vec![(); calls.len()])
    }
}

pub enum Cancellation {
    Done,
    NotInThePage,
    AlreadyGone,
    /// The page has come in, or been dropped.
    Overtaken,
}

/// Each slot, with the index and size of its records that are not cancelled, and their positions.
fn uncancelled<'a>(
    page: &'a Page,
    entry: &'a PageEntry,
) -> impl Iterator<Item = (&'a Slot, impl Iterator<Item = (usize, (u8, u32))>)> {
    page.slots.iter().scan(0, move |next, slot| {
        let first = std::mem::replace(next, *next + slot.entry.indexes.len());
        let records = (first..).zip(slot.entry.records());
        Some((slot, records.filter(move |(position, _)| !entry.is_cancelled(*position))))
    })
}

impl QueueStore {
    /// Reads the next pages, if the front is running low, and lists their messages there.
    pub async fn page_in(&self) -> Result<()> {
        with_patience(self.pagers().submit(self.store(), self, PageInCall)).await
    }

    /// The same, without waiting. A receive that finds the front empty learns of any failure.
    pub(crate) fn read_ahead(&self) {
        if self.store().spill().is_ok_and(|spill| spill.check_up().is_ok()) {
            let queue = self.clone();
            self.store().spawn(async move { drop(queue.page_in().await) });
        }
    }

    async fn page_in_next(&self) -> Result<()> {
        let [entries, held] =
            self.run(script!("lua/next_pages.lua"), Vec::new()).await?.fields()?;
        let mut entries: Vec<PageEntry> = entries.rows(|[entry]| entry.unpack())?;
        // The object of a page that is all cancelled may be gone. It is dropped when it is first.
        entries.truncate(entries.iter().take_while(|entry| entry.count > 0).count());
        let messages: u64 = entries.iter().map(|entry| u64::from(entry.count)).sum();
        let _room = match held.int::<u64>()? {
            ..FEW_HELD => None,
            _ => {
                Some(self.tenant().reserve_to_page_in(messages * u64::from(OVERHEAD_BYTES)).await?)
            }
        };

        let reads =
            entries.iter().map(|entry| self.read_page(entry.location(), Some(entry.first_entry)));
        let mut pages = stream::iter(Vec::from_iter(reads)).buffered(entries.len().max(1));
        let mut added = 0;
        for entry in &entries {
            let page = match pages.next().await.transpose() {
                Ok(Some(Some(page))) => page,
                Err(error) if added == 0 => return Err(error),
                _ => break,
            };
            added += u32::from(entry.entries);
            let args = page_in_arguments(&page, entry, added * 3 / 4);
            if !self.run(script!("lua/page_in.lua"), args).await?.flag()? {
                break;
            }
            self.store().spill()?.forget_page(page.location);
        }
        Ok(())
    }

    pub(crate) async fn cancel_in_page(&self, id: Uuid, entry: &PageEntry) -> Result<Cancellation> {
        let Some(page) = with_patience(self.read_page(entry.location(), None)).await? else {
            return Ok(Cancellation::NotInThePage);
        };
        let (chunk, index) = split_address(id);
        let Some((_, mut records)) =
            uncancelled(&page, entry).find(|(slot, _)| slot.entry.chunk == chunk)
        else {
            return Ok(Cancellation::NotInThePage);
        };
        let Some((position, (_, size))) = records.find(|(_, record)| record.0 == index) else {
            return Ok(Cancellation::AlreadyGone);
        };
        let first_entry = entry.first_entry.to_string();
        let args =
            vec![binary(&entry.object), first_entry.into(), (position as u32).into(), size.into()];
        Ok(match self.run(script!("lua/cancel_paged.lua"), args).await?.int::<u8>()? {
            0 => Cancellation::AlreadyGone,
            1 => Cancellation::Done,
            _ => Cancellation::Overtaken,
        })
    }

    pub(crate) async fn find_in_page(
        &self,
        id: Uuid,
        entry: &PageEntry,
        expired_by: u64,
    ) -> Result<Option<Message>> {
        let page = with_patience(self.read_page(entry.location(), None)).await?;
        let (chunk, index) = split_address(id);
        let mut slots = page.iter().flat_map(|page| uncancelled(page, entry));
        let found =
            slots.find(|(slot, _)| slot.entry.chunk == chunk).and_then(|(slot, mut records)| {
                let is_kept =
                    records.any(|(_, record)| record.0 == index) && slot.entry.due_at > expired_by;
                is_kept.then_some((slot, index))
            });
        Ok(self.show_paged(found.as_slice()).await?.pop())
    }

    /// Takes the slot and index of each.
    async fn show_paged(&self, places: &[(&Slot, u8)]) -> Result<Vec<Message>> {
        let records =
            Vec::from_iter(places.iter().map(|(slot, index)| slot.to_chunk().record(*index)));
        let mut decryptor = self.tenant().decryptor_for(&records, &[]).await?;
        let show = |((slot, index), record): (&(&Slot, u8), _)| {
            record::show(&Envelope::listed(&slot.entry, *index), record, false, &mut decryptor)
        };
        Ok(places.iter().zip(records).map(show).collect())
    }

    /// Up to `limit` of a page's messages that are due after `expired_by`, from a spot in the ready
    /// list on, and the spot after them.
    pub(crate) async fn peek_in_page(
        &self,
        entry: &PageEntry,
        from: u64,
        expired_by: u64,
        limit: usize,
    ) -> Result<(Vec<Message>, u64)> {
        let (mut places, end) = (Vec::new(), entry.first_entry + u64::from(entry.entries));
        let mut next_spot = end * SPOTS_PER_ENTRY;
        let page = match entry.count {
            0 => None,
            _ => with_patience(self.read_page(entry.location(), None)).await?,
        };
        let slots = page.iter().flat_map(|page| uncancelled(page, entry));
        'page: for (number, (slot, records)) in (entry.first_entry..).zip(slots) {
            for (_, (index, _)) in records.filter(|_| slot.entry.due_at > expired_by) {
                let spot = number * SPOTS_PER_ENTRY + u64::from(index);
                if spot >= from && places.len() == limit {
                    next_spot = spot;
                    break 'page;
                } else if spot >= from {
                    places.push((slot, index));
                }
            }
        }
        Ok((self.show_paged(&places).await?, next_spot))
    }
}

fn page_in_arguments(page: &Page, entry: &PageEntry, low_water: u32) -> Vec<Value> {
    let entries = uncancelled(page, entry)
        .map(|(slot, records)| slot.entry.with_records(records.map(|(_, record)| record)));
    let entries: Vec<_> = entries.collect();
    let maps = entries.iter().flat_map(|entry| {
        [entry.chunk.to_vec(), ChunkMap::paged_in(entry, page.location).packed()]
    });
    let words =
        entries.iter().map(Layout::packed).chain(maps).map(|word| Value::Bytes(word.into()));
    [binary(&entry.packed()), low_water.into()].into_iter().chain(words).collect()
}
