//! Looking at messages, and cancelling one, without receiving them.

use tokio::task::yield_now;
use usher_domain::{
    Error, ErrorKind, Result,
    limits::{KIB, MaxMessages},
    queues::{Message, MessageState},
};
use uuid::Uuid;

use super::{QueueStore, binary};
use crate::{
    chunks::Chunks,
    format::{
        chunk::{Chunk, Unreadable, split_address},
        envelope::Envelope,
        layout::pack_all,
        record,
        spill::PageEntry,
    },
    redis::{Value, reply::Reply, script::script},
    spill::Cancellation,
    tenants::ReplyRoom,
};

/// Three of the replies of `lua/cancel.lua`.
const CANCELLED: u8 = 1;
const NEEDS_MANIFEST: u8 = 2;
const MAY_BE_PAGED_OUT: u8 = 3;
/// How many empty pages a peek goes past, before it leaves the rest to its caller.
const MOST_EMPTY_PAGES: usize = 8;
/// What counts as one more request toward the tenant's rate.
const BYTES_PER_REQUEST: usize = 8192;
/// Copying a body this large takes long enough to delay the thread's other requests.
const WORTH_A_YIELD: usize = 32 * KIB;

pub struct Page {
    pub messages: Vec<Message>,
    pub next_cursor: Option<String>,
    /// To be held until the reply is sent.
    pub room: ReplyRoom,
}

/// As `lua/peek.lua` takes it.
#[derive(Default, Clone, Copy)]
struct Cursor {
    last_id: Uuid,
    numbers: [u64; 3],
}

impl Cursor {
    fn parse(text: &str) -> Option<Self> {
        let (id, numbers) = text.split_once('.')?;
        let numbers: Option<Vec<u64>> =
            numbers.split('.').map(|number| number.parse().ok().filter(|n| *n < 1 << 50)).collect();
        Some(Self { last_id: id.parse().ok()?, numbers: numbers?.try_into().ok()? })
    }

    fn text(self) -> String {
        let [a, b, c] = self.numbers;
        format!("{}.{a}.{b}.{c}", self.last_id.simple())
    }
}

impl QueueStore {
    pub async fn peek(
        &self,
        state: MessageState,
        limit: MaxMessages,
        cursor: Option<&str>,
    ) -> Result<Page> {
        let mut cursor = cursor
            .map_or(Some(Cursor::default()), Cursor::parse)
            .ok_or_else(|| Error::invalid("cursor: must be the nextCursor of an earlier page"))?;
        let state = match state {
            MessageState::Ready => "ready",
            MessageState::Delayed => "delayed",
            MessageState::InFlight => "inFlight",
            MessageState::Dead => "dead",
        };
        let mut room = ReplyRoom::default();
        for _ in 0..MOST_EMPTY_PAGES {
            match self.peek_from(state, limit, cursor, &mut room).await? {
                (messages, Some(next)) if messages.is_empty() => cursor = next,
                (messages, next) => {
                    return Ok(Page { messages, next_cursor: next.map(Cursor::text), room });
                }
            }
        }
        Ok(Page { messages: Vec::new(), next_cursor: Some(cursor.text()), room })
    }

    async fn peek_from(
        &self,
        state: &str,
        limit: MaxMessages,
        Cursor { last_id, numbers }: Cursor,
        room: &mut ReplyRoom,
    ) -> Result<(Vec<Message>, Option<Cursor>)> {
        let mut args = vec![state.into(), limit.get().into(), binary(last_id.as_bytes())];
        args.extend(numbers.map(|number| number.to_string().into()));
        let turn = self.tenant.take_turn().await?;
        let [envelopes, next, page, expired_by] =
            self.run(script!("lua/peek.lua"), args).await?.fields_or_nil()?;
        drop(turn);
        let envelopes: Vec<Envelope> = envelopes.rows(|[envelope]| envelope.unpack())?;
        let page = page.present().map(Reply::unpack::<PageEntry>).transpose()?;
        let sizes = envelopes.iter().map(Envelope::reply_bytes);
        let bytes: usize = sizes.chain(page.as_ref().map(|page| page.length as usize)).sum();
        self.tenant.begin_work(bytes / BYTES_PER_REQUEST).await?;
        *room = self.tenant.room_for(bytes).await?;
        let next = next.present().map(|next| -> Result<_> {
            let [a, b, c] = next.fields()?.map(Reply::int::<u64>);
            let last_id = envelopes.last().map_or(last_id, |last| last.id);
            Ok(Cursor { last_id, numbers: [a?, b?, c?] })
        });
        match (next.transpose()?, page) {
            (Some(mut next), Some(page)) => {
                let (spot, limit) = (&mut next.numbers[1], limit.get() as usize);
                let (messages, after) =
                    self.peek_in_page(&page, *spot, expired_by.int()?, limit).await?;
                *spot = after;
                Ok((messages, Some(next)))
            }
            (next, _) => Ok((self.show(&envelopes).await?, next)),
        }
    }

    /// Leaves out those that have been removed since their envelopes were read.
    async fn show(&self, envelopes: &[Envelope]) -> Result<Vec<Message>> {
        let addresses: Vec<_> = envelopes.iter().map(|envelope| envelope.address).collect();
        let (mut chunks, turn) = (Chunks::default(), self.tenant.take_turn().await?);
        self.read_unspilled(&addresses, &mut chunks).await?;
        drop(turn);
        let records = self.read_records(&addresses, &mut chunks).await?;
        let mut messages = Vec::new();
        for (envelope, record) in envelopes.iter().zip(records) {
            if record != Err(Unreadable::Absent) {
                messages.push(record::show(envelope, record, self.name.is_fifo()));
            }
            if envelope.size as usize >= WORTH_A_YIELD {
                yield_now().await;
            }
        }
        Ok(messages)
    }

    pub async fn cancel(&self, id: Uuid) -> Result<()> {
        let (mut manifest, mut from_entry) = (None, 0_u64);
        loop {
            let packed = binary(manifest.as_deref().unwrap_or_default());
            let args = vec![binary(id.as_bytes()), packed, from_entry.to_string().into()];
            let [verdict, lead] =
                self.run(script!("lua/cancel.lua"), args).await?.fields_or_nil()?;
            match (verdict.int::<u8>()?, &lead.0) {
                (CANCELLED, _) => return Ok(()),
                (NEEDS_MANIFEST, _) if manifest.is_none() => {
                    let chunk = self.read_chunk(split_address(id).0).await?;
                    manifest = Some(pack_all(&chunk.as_ref().and_then(Chunk::manifest)));
                }
                (NEEDS_MANIFEST, _) => {
                    return Err(Error::internal(format!(
                        "message {id} is in a damaged chunk, and cannot be cancelled before a receive reaches that"
                    )));
                }
                (MAY_BE_PAGED_OUT, Value::Integer(_)) => from_entry = lead.int()?,
                (MAY_BE_PAGED_OUT, _) => {
                    let page: PageEntry = lead.unpack()?;
                    match self.cancel_in_page(id, &page).await? {
                        Cancellation::Done => return Ok(()),
                        Cancellation::NotInThePage => from_entry = page.first_entry + 1,
                        Cancellation::AlreadyGone => break,
                        Cancellation::Overtaken => {}
                    }
                }
                _ => break,
            }
        }
        Err(ErrorKind::MessageNotFound.because(format!("this queue has no message {id}")))
    }
}
