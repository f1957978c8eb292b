//! Writes a queue's cold chunks to an object, and rewrites an object that is mostly waste.

use std::{
    collections::HashMap,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use bytes::Bytes;
use usher_domain::{
    Result,
    limits::{KIB, MIB},
};

use super::{ObjectId, Spill, bucket};
use crate::{
    chunks::Chunks,
    format::{
        bookkeeping::{OVERHEAD_BYTES, ReadyEntry},
        chunk::{Chunk, ChunkId, Manifest, address, time_of},
        layout::Layout,
        page::{Page, Slot},
        spill::{Location, PageEntry},
    },
    queues::QueueStore,
    redis::{
        Value,
        reply::{Reply, binary, if_found},
        script::script,
    },
};

/// Bounds the scripts that take a page out and bring it in.
const CHUNKS_PER_PAGE: u32 = 512;
const PAGES_PER_OBJECT: usize = 64;
/// Bounds a plan whose start receives keep overtaking.
const MOST_STEPS: usize = 4 * PAGES_PER_OBJECT;
/// A page is offered again if its chunks have lost records meanwhile. If they keep losing them, it
/// stays in memory until the next object.
const MOST_OFFERS: usize = 64;
/// After this, an object that nothing refers to counts as abandoned.
const WRITE_PATIENCE: Duration = bucket::TIMEOUT.saturating_add(Duration::from_secs(5));

/// Two of the verdicts of `lua/survey.lua`.
const NOT_YET: u8 = 1;
const NOW: u8 = 2;

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct Spilled {
    /// Counted bytes.
    pub freed: u64,
    /// Whether the queue may have enough for another whole object.
    pub has_more: bool,
    /// Whether it was passed over for now: its consumers keep up, or another spiller has it.
    pub is_put_off: bool,
}

/// In counted bytes. They shrink with a tenant's memory, so that a few of each always fit in it.
#[derive(Clone, Copy)]
struct Sizes {
    page: u64,
}

impl Sizes {
    fn fitted_to(allowance: u64) -> Self {
        Self { page: (allowance / 32).clamp(16 * KIB as u64, MIB as u64) }
    }

    fn object(self) -> u64 {
        8 * self.page
    }

    /// Less is not worth an object. It is also the size of a page whose messages have envelopes,
    /// since a reader of one of those may want no other.
    fn least(self) -> u64 {
        self.page / 4
    }

    /// What stays in memory at the head of the ready list.
    fn head(self) -> u64 {
        self.page / 16
    }
}

/// The pages of an object that is still to be written.
#[derive(Default)]
struct Plan {
    pages: Vec<Vec<ReadyEntry>>,
    bytes: u64,
}

impl Plan {
    fn add(&mut self, entries: Vec<ReadyEntry>) {
        self.bytes += entries.iter().map(ReadyEntry::counted_bytes).sum::<u64>();
        self.pages.extend(Some(entries).filter(|entries| !entries.is_empty()));
    }

    fn is_full(&self, sizes: Sizes) -> bool {
        self.bytes >= sizes.object() || self.pages.len() >= PAGES_PER_OBJECT
    }

    fn is_worthwhile(&self, sizes: Sizes) -> bool {
        self.bytes >= sizes.least() || self.is_full(sizes)
    }
}

/// An object that is being put together.
struct Draft {
    id: ObjectId,
    locations: Vec<Location>,
    pages: Vec<Bytes>,
    size: u32,
}

impl Draft {
    fn new() -> Self {
        Self { id: rand::random(), locations: Vec::new(), pages: Vec::new(), size: 0 }
    }

    fn add(&mut self, slots: &[Slot]) {
        let (location, bytes) = Page::encode(self.id, self.size, slots);
        self.size += location.length;
        self.locations.push(location);
        self.pages.push(bytes);
    }
}

/// One server's turn at spilling one queue.
struct Spiller {
    queue: QueueStore,
    spill: Arc<Spill>,
    sizes: Sizes,
}

impl Drop for Spiller {
    fn drop(&mut self) {
        self.spill.busy_queues.lock().remove(&self.queue.address());
    }
}

impl QueueStore {
    /// Writes up to an object of listed messages, and one of others. See `Survey::queues`.
    pub async fn spill(&self, allowance: u64) -> Result<Spilled> {
        let spill = self.store().spill()?;
        spill.check_up()?;
        if !spill.busy_queues.lock().insert(self.address()) {
            return Ok(Spilled { is_put_off: true, ..Spilled::default() });
        }
        let sizes = Sizes::fitted_to(allowance);
        let spiller = Spiller { queue: self.clone(), spill: spill.clone(), sizes };
        Ok(if_found(spill.on_own_threads(spiller.run()).await)?.unwrap_or_default())
    }

    /// Moves what is still wanted of an object to a new one, which leaves the old one to be removed.
    pub async fn rewrite_object(&self, id: ObjectId) -> Result<()> {
        let (queue, spill) = (self.clone(), self.store().spill()?);
        spill.check_up()?;
        if_found(spill.on_own_threads(async move { queue.rewrite(id).await }).await).map(drop)
    }

    async fn rewrite(&self, old: ObjectId) -> Result<()> {
        let (mut draft, mut chunks) = (Draft::new(), Vec::new());
        for page in self.read_object(old).await? {
            let ids = page.slots.iter().map(|slot| binary(&slot.entry.chunk));
            let args = [binary(&old)].into_iter().chain(ids).collect();
            let wanted: Vec<Manifest> =
                self.run(script!("lua/list_wanted.lua"), args).await?.unpack_all()?;
            let slots = wanted.into_iter().filter_map(|Manifest { chunk, indexes, ends }| {
                let whole = page.slot(chunk)?.to_chunk();
                let entry = ReadyEntry { chunk, indexes, ends, ..ReadyEntry::default() };
                Some(slot_for(entry, Some(&whole)))
            });
            let slots: Vec<_> = slots.collect();
            if !slots.is_empty() {
                draft.add(&slots);
                chunks.push(slots.iter().map(|slot| slot.entry.chunk).collect::<Vec<_>>());
            }
        }
        if !chunks.is_empty() {
            // It may pass the spill store's capacity, since it frees more than it takes.
            self.store().spill()?.check_disk(draft.size.into())?;
            self.write(&mut draft, b"").await?;
            for (location, ids) in draft.locations.iter().zip(chunks) {
                self.relocate(*location, &old, ids).await?;
            }
        }
        Ok(())
    }

    /// `spiller` claims the queue for a server, unless it is empty.
    async fn write(&self, draft: &mut Draft, spiller: &[u8]) -> Result<()> {
        let (spill, patience) = (self.store().spill()?, WRITE_PATIENCE.as_millis() as u32);
        let args = vec![binary(&draft.id), draft.size.into(), patience.into(), binary(spiller)];
        self.run(script!("lua/begin_object.lua"), args).await?;
        spill.used.fetch_add(draft.size.into(), Relaxed);
        let (name, contents) = (self.object_name(draft.id), draft.pages.drain(..).collect());
        spill.bucket.put(&name, contents).await.map_err(|error| spill.note_failure(&error))?;
        spill.written_bytes.fetch_add(draft.size.into(), Relaxed);
        spill.confirm_in_place().await
    }

    async fn relocate(
        &self,
        location: Location,
        source: &[u8],
        ids: impl IntoIterator<Item = ChunkId>,
    ) -> Result<()> {
        let mut args = vec![binary(&location.packed()), binary(source)];
        args.extend(ids.into_iter().map(|id| binary(&id)));
        self.run(script!("lua/relocate.lua"), args).await.map(drop)
    }
}

impl Spiller {
    async fn run(self) -> Result<Spilled> {
        let survey = self.queue.run(script!("lua/survey.lua"), vec![binary(&self.spill.server)]);
        let [listed, enveloped, first_entry, is_paged] = survey.await?.fields()?;
        let [listed, enveloped] = [listed.int::<u8>()?, enveloped.int()?];
        let mut outcome =
            Spilled { is_put_off: [listed, enveloped].contains(&NOT_YET), ..Spilled::default() };
        if listed == NOW {
            let (plan, first_entry) =
                self.plan_listed(first_entry.int()?, is_paged.flag()?).await?;
            if plan.is_worthwhile(self.sizes) {
                outcome.freed += self.page_out(&plan, first_entry).await?;
                // Receives may have got there first.
                outcome.is_put_off |= outcome.freed == 0;
                outcome.has_more = plan.is_full(self.sizes);
            }
        }
        if enveloped == NOW {
            let plan = self.plan_enveloped().await?;
            if plan.is_worthwhile(self.sizes) {
                for (location, entries) in self.write(&plan).await?.into_iter().zip(&plan.pages) {
                    self.queue.relocate(location, b"", entries.iter().map(|one| one.chunk)).await?;
                    self.uncache(entries);
                }
                outcome.freed += plan.bytes;
                outcome.has_more |= plan.is_full(self.sizes);
            }
        }
        Ok(outcome)
    }

    /// Also returns the number of its first entry.
    async fn plan_listed(&self, start: u64, is_paged: bool) -> Result<(Plan, u64)> {
        let (mut plan, mut first, mut next) = (Plan::default(), start, start);
        for step in 0..MOST_STEPS {
            let is_head = step == 0 && !is_paged;
            let bytes = if is_head { self.sizes.head() } else { self.sizes.page };
            let args = vec![next.to_string().into(), CHUNKS_PER_PAGE.into(), (bytes as u32).into()];
            let [from, entries, may_page_out, has_more] =
                self.queue.run(script!("lua/list_entries.lua"), args).await?.fields()?;
            let (from, entries) = (from.int::<u64>()?, entries.unpack_all()?);
            let follows_on = from == next;
            next = from + entries.len() as u64;
            if follows_on && may_page_out.flag()? && !is_head {
                plan.add(entries);
            } else if is_paged {
                // A new page must follow the last with nothing between.
                break;
            } else {
                (plan, first) = (Plan::default(), next);
            }
            if plan.is_full(self.sizes) || !has_more.flag()? {
                break;
            }
        }
        Ok((plan, first))
    }

    async fn plan_enveloped(&self) -> Result<Plan> {
        let (mut plan, bytes) = (Plan::default(), self.sizes.least() as u32);
        loop {
            let planned = plan.pages.iter().map(Vec::len).sum::<usize>() as u32;
            let args = vec![planned.into(), CHUNKS_PER_PAGE.into(), bytes.into()];
            let [entries, has_more] =
                self.queue.run(script!("lua/list_chunks.lua"), args).await?.fields()?;
            plan.add(entries.unpack_all()?);
            if plan.is_full(self.sizes) || !has_more.flag()? {
                return Ok(plan);
            }
        }
    }

    /// Returns where each page is.
    async fn write(&self, plan: &Plan) -> Result<Vec<Location>> {
        let write = async {
            self.spill.check_room(self.queue.tenant().spilled_bytes(), plan.bytes)?;
            let mut draft = Draft::new();
            for entries in &plan.pages {
                draft.add(&self.read_slots(entries).await?);
            }
            self.queue.write(&mut draft, &self.spill.server).await.map(|()| draft.locations)
        };
        let outcome = write.await;
        self.spill.note_attempt(self.queue.tenant().id(), outcome.as_ref().map(drop));
        outcome
    }

    async fn read_slots(&self, entries: &[ReadyEntry]) -> Result<Vec<Slot>> {
        let addresses = entries
            .iter()
            .flat_map(|entry| entry.indexes.iter().map(|index| address(entry.chunk, *index)));
        let mut chunks = Chunks::default();
        self.queue.read_records(&addresses.collect::<Vec<_>>(), &mut chunks).await?;
        Ok(entries.iter().map(|entry| slot_for(entry.clone(), chunks.get(entry.chunk))).collect())
    }

    /// Returns the counted bytes that it freed.
    async fn page_out(&self, plan: &Plan, mut first_entry: u64) -> Result<u64> {
        let mut freed = 0;
        for (location, entries) in self.write(plan).await?.into_iter().zip(&plan.pages) {
            let mut manifests = Bytes::new();
            for _ in 0..MOST_OFFERS {
                let wanted = Reply(manifests.clone().into()).unpack_all()?;
                let page = page_entry(location, first_entry, entries, wanted);
                let mut args = vec![binary(&page.packed()), manifests.into()];
                args.extend(entries.iter().map(|entry| binary(&entry.chunk)));
                match self.queue.run(script!("lua/page_out.lua"), args).await? {
                    Reply(Value::Integer(is_out)) => {
                        if is_out == 1 {
                            freed += u64::from(page.bytes);
                            self.uncache(entries);
                        }
                        break;
                    }
                    reply => manifests = reply.bytes()?,
                }
            }
            first_entry += entries.len() as u64;
        }
        Ok(freed)
    }

    /// They will not be wanted soon.
    fn uncache(&self, entries: &[ReadyEntry]) {
        entries.iter().for_each(|entry| self.queue.chunk_cache().remove(entry.chunk));
    }
}

/// A chunk that is damaged goes as it is, for a receive to find.
fn slot_for(entry: ReadyEntry, chunk: Option<&Chunk>) -> Slot {
    let bytes = chunk.map(|chunk| {
        let has_waste = chunk.manifest().is_none_or(|manifest| manifest.indexes != entry.indexes);
        has_waste.then(|| chunk.subset(&entry.indexes)).flatten().unwrap_or(chunk.clone()).bytes
    });
    Slot { entry, bytes: bytes.unwrap_or_default() }
}

/// `wanted` has what is left of the chunks that may have lost records since the page was planned.
fn page_entry(
    Location { object, offset, length }: Location,
    first_entry: u64,
    entries: &[ReadyEntry],
    wanted: Vec<Manifest>,
) -> PageEntry {
    let wanted: HashMap<_, _> = wanted.into_iter().map(|one| (one.chunk, one.indexes)).collect();
    let due_times = || entries.iter().map(|entry| entry.due_at);
    let id_times = || entries.iter().map(|entry| time_of(entry.chunk));
    let mut page = PageEntry {
        object,
        offset,
        length,
        first_entry,
        entries: entries.len() as u16,
        due_at: due_times().min().unwrap_or_default(),
        last_due_at: due_times().max().unwrap_or_default(),
        earliest: id_times().min().unwrap_or_default(),
        latest: id_times().max().unwrap_or_default(),
        ..PageEntry::default()
    };
    let records = entries.iter().flat_map(|entry| {
        let left = wanted.get(&entry.chunk);
        entry
            .records()
            .map(move |(index, size)| (left.is_none_or(|left| left.contains(&index)), size))
    });
    for (position, (is_wanted, size)) in records.enumerate() {
        if is_wanted {
            (page.count, page.bytes) = (page.count + 1, page.bytes + size + OVERHEAD_BYTES);
        } else {
            page.set_cancelled(position);
        }
    }
    page
}
