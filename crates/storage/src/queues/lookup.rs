//! Reading or cancelling one message by its id.

use usher_domain::{
    Error, ErrorKind, Result,
    queues::{Message, MessageState},
};
use uuid::Uuid;

use super::{QueueStore, binary};
use crate::{
    format::{
        chunk::{Chunk, split_address},
        envelope::Envelope,
        layout::pack_all,
        spill::PageEntry,
    },
    redis::{
        Value,
        reply::Reply,
        script::{Script, script},
    },
    spill::Cancellation,
    tenants::ReplyRoom,
};

/// Three of the verdicts of `lua/lib/locate.lua`.
const FOUND: u8 = 1;
const NEEDS_MANIFEST: u8 = 2;
const MAY_BE_PAGED_OUT: u8 = 3;

pub struct Found {
    pub message: Message,
    pub state: MessageState,
    /// To be held until the reply is sent.
    pub room: ReplyRoom,
}

/// Runs a script that begins with `lua/lib/locate.lua`, as often as that needs.
struct Lookup<'a> {
    queue: &'a QueueStore,
    script: &'static Script,
    id: Uuid,
    manifest: Option<Vec<u8>>,
    from_entry: u64,
}

enum Place {
    /// With what the script says of the message.
    InMemory(Reply),
    MaybeIn(PageEntry),
}

impl<'a> Lookup<'a> {
    fn new(queue: &'a QueueStore, script: &'static Script, id: Uuid) -> Self {
        Self { queue, script, id, manifest: None, from_entry: 0 }
    }

    /// Also gives the third field of the script's reply.
    async fn next_place(&mut self) -> Result<(Place, Reply)> {
        loop {
            let manifest = binary(self.manifest.as_deref().unwrap_or_default());
            let args =
                vec![binary(self.id.as_bytes()), manifest, self.from_entry.to_string().into()];
            let [verdict, lead, rest] = self.queue.run(self.script, args).await?.fields_or_nil()?;
            match (verdict.int::<u8>()?, &lead.0) {
                (FOUND, _) => return Ok((Place::InMemory(lead), rest)),
                (NEEDS_MANIFEST, _) if self.manifest.is_none() => {
                    let chunk = self.queue.read_chunk(split_address(self.id).0).await?;
                    self.manifest = Some(pack_all(&chunk.as_ref().and_then(Chunk::manifest)));
                }
                (NEEDS_MANIFEST, _) => {
                    return Err(Error::internal(format!(
                        "message {} is in a damaged chunk, and cannot be read or cancelled before a receive reaches that",
                        self.id
                    )));
                }
                (MAY_BE_PAGED_OUT, Value::Integer(_)) => self.from_entry = lead.int()?,
                (MAY_BE_PAGED_OUT, _) => return Ok((Place::MaybeIn(lead.unpack()?), rest)),
                _ => return Err(self.not_found()),
            }
        }
    }

    fn pass_over(&mut self, page: &PageEntry) {
        self.from_entry = page.first_entry + 1;
    }

    fn not_found(&self) -> Error {
        ErrorKind::MessageNotFound.because(format!("this queue has no message {}", self.id))
    }
}

impl QueueStore {
    pub async fn look_up(&self, id: Uuid) -> Result<Found> {
        let mut lookup = Lookup::new(self, script!("lua/look_up.lua"), id);
        loop {
            let (place, expired_by) = lookup.next_place().await?;
            let expired_by: u64 = expired_by.int()?;
            match place {
                Place::InMemory(envelope) => {
                    let envelope: Envelope = envelope.unpack()?;
                    let state = envelope.state();
                    let room = self.room_to_show(envelope.reply_bytes()).await?;
                    let is_kept = state == MessageState::Dead || envelope.due_at > expired_by;
                    let message = self.show(&[envelope]).await?.pop().filter(|_| is_kept);
                    return Ok(Found {
                        message: message.ok_or_else(|| lookup.not_found())?,
                        state,
                        room,
                    });
                }
                Place::MaybeIn(page) => {
                    let room = self.room_to_show(page.length as usize).await?;
                    match self.find_in_page(id, &page, expired_by).await? {
                        Some(message) => {
                            return Ok(Found { message, state: MessageState::Ready, room });
                        }
                        None => lookup.pass_over(&page),
                    }
                }
            }
        }
    }

    pub async fn cancel(&self, id: Uuid) -> Result<()> {
        let mut lookup = Lookup::new(self, script!("lua/cancel.lua"), id);
        while let (Place::MaybeIn(page), _) = lookup.next_place().await? {
            match self.cancel_in_page(id, &page).await? {
                Cancellation::Done => break,
                Cancellation::NotInThePage => lookup.pass_over(&page),
                Cancellation::AlreadyGone => return Err(lookup.not_found()),
                Cancellation::Overtaken => {}
            }
        }
        Ok(())
    }
}
