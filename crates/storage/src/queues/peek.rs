//! Looking through messages without receiving them.

use tokio::task::yield_now;
use usher_domain::{
    Error, Result,
    limits::{KIB, MIB, MaxMessages},
    queues::{Message, MessageState, SearchText},
};
use uuid::Uuid;

use super::{QueueStore, binary};
use crate::{
    chunks::Chunks,
    format::{chunk::Unreadable, envelope::Envelope, record, spill::PageEntry},
    redis::{reply::Reply, script::script},
    tenants::ReplyRoom,
};

/// A call reads on until it has something to show, but leaves the rest to its caller after this many
/// scripts or bytes.
const MOST_STEPS: usize = 20;
const MOST_BYTES: usize = 16 * MIB;
/// The messages that one script reads for a search.
const SEARCH_STEP: usize = 250;
/// What counts as one more request toward the tenant's rate.
const BYTES_PER_REQUEST: usize = 8192;
/// Copying a body this large takes long enough to delay the thread's other requests.
const WORTH_A_YIELD: usize = 32 * KIB;

pub struct Peek<'a> {
    pub state: MessageState,
    pub limit: MaxMessages,
    pub cursor: Option<&'a str>,
    pub contains: Option<&'a SearchText>,
}

pub struct Page {
    pub messages: Vec<Message>,
    pub next_cursor: Option<String>,
    /// How many messages lie between the cursors.
    pub scanned: usize,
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

/// What one script led to.
struct Step {
    messages: Vec<Message>,
    next: Option<Cursor>,
    bytes: usize,
    room: ReplyRoom,
}

impl QueueStore {
    pub async fn peek(&self, Peek { state, limit, cursor, contains }: Peek<'_>) -> Result<Page> {
        let mut cursor = cursor
            .map_or(Some(Cursor::default()), Cursor::parse)
            .ok_or_else(|| Error::invalid("cursor: must be the nextCursor of an earlier page"))?;
        let is_wanted = |message: &Message| contains.is_none_or(|text| text.is_in(message));
        let limit = limit.get() as usize;
        let (mut count, mut scanned, mut bytes_read) =
            (contains.map_or(limit, |_| SEARCH_STEP), 0, 0);
        for _ in 0..MOST_STEPS {
            let Step { mut messages, next, bytes, room } =
                self.peek_from(state, count, cursor).await?;
            // Only a script can say where to go on from, so one that found too many is run again.
            let mut wanted = (0..messages.len()).filter(|at| is_wanted(&messages[*at]));
            if let Some(first_too_many) = wanted.nth(limit) {
                count = first_too_many;
                continue;
            }
            (scanned, bytes_read) = (scanned + messages.len(), bytes_read + bytes);
            messages.retain(is_wanted);
            match next {
                Some(next) if messages.is_empty() && bytes_read < MOST_BYTES => cursor = next,
                next => {
                    return Ok(Page {
                        messages,
                        next_cursor: next.map(Cursor::text),
                        scanned,
                        room,
                    });
                }
            }
        }
        Ok(Page {
            messages: Vec::new(),
            next_cursor: Some(cursor.text()),
            scanned,
            room: ReplyRoom::default(),
        })
    }

    async fn peek_from(
        &self,
        state: MessageState,
        count: usize,
        Cursor { last_id, numbers }: Cursor,
    ) -> Result<Step> {
        let state = match state {
            MessageState::Ready => "ready",
            MessageState::Delayed => "delayed",
            MessageState::InFlight => "inFlight",
            MessageState::Dead => "dead",
        };
        let mut args = vec![state.into(), (count as u32).into(), binary(last_id.as_bytes())];
        args.extend(numbers.map(|number| number.to_string().into()));
        let turn = self.tenant.take_turn().await?;
        let [envelopes, next, page, expired_by] =
            self.run(script!("lua/peek.lua"), args).await?.fields_or_nil()?;
        drop(turn);
        let envelopes: Vec<Envelope> = envelopes.rows(|[envelope]| envelope.unpack())?;
        let page = page.present().map(Reply::unpack::<PageEntry>).transpose()?;
        let sizes = envelopes.iter().map(Envelope::reply_bytes);
        let bytes: usize = sizes.chain(page.as_ref().map(|page| page.length as usize)).sum();
        let room = self.room_to_show(bytes).await?;
        let next = next.present().map(|next| -> Result<_> {
            let [a, b, c] = next.fields()?.map(Reply::int::<u64>);
            let last_id = envelopes.last().map_or(last_id, |last| last.id);
            Ok(Cursor { last_id, numbers: [a?, b?, c?] })
        });
        let mut next = next.transpose()?;
        let messages = match (&mut next, page) {
            (Some(Cursor { numbers: [_, spot, _], .. }), Some(page)) => {
                let messages;
                (messages, *spot) =
                    self.peek_in_page(&page, *spot, expired_by.int()?, count).await?;
                messages
            }
            _ => self.show(&envelopes).await?,
        };
        Ok(Step { messages, next, bytes, room })
    }

    pub(super) async fn room_to_show(&self, bytes: usize) -> Result<ReplyRoom> {
        self.tenant.begin_work(bytes / BYTES_PER_REQUEST).await?;
        self.tenant.room_for(bytes).await
    }

    /// Leaves out those that have been removed since their envelopes were read.
    pub(super) async fn show(&self, envelopes: &[Envelope]) -> Result<Vec<Message>> {
        let addresses: Vec<_> = envelopes.iter().map(|envelope| envelope.address).collect();
        let (mut chunks, turn) = (Chunks::default(), self.tenant.take_turn().await?);
        self.read_unspilled(&addresses, &mut chunks).await?;
        drop(turn);
        let records = self.read_records(&addresses, &mut chunks).await?;
        let (mut messages, mut decryptor) =
            (Vec::new(), self.tenant.decryptor_for(&records, envelopes).await?);
        for (envelope, record) in envelopes.iter().zip(records) {
            if record != Err(Unreadable::Absent) {
                messages.push(record::show(envelope, record, self.name.is_fifo(), &mut decryptor));
            }
            if envelope.size as usize >= WORTH_A_YIELD {
                yield_now().await;
            }
        }
        Ok(messages)
    }
}
