//! Looking at messages, and cancelling one, without receiving them.

use usher_domain::{
    Error, ErrorKind, Result,
    limits::MaxMessages,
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
    },
    redis::{reply::Reply, script::script},
};

/// Two of the replies of `lua/cancel.lua`.
const CANCELLED: u8 = 1;
const NEEDS_MANIFEST: u8 = 2;

pub struct Page {
    pub messages: Vec<Message>,
    pub next_cursor: Option<String>,
}

fn parse_cursor(cursor: &str) -> Option<(Uuid, [u64; 3])> {
    let (id, numbers) = cursor.split_once('.')?;
    let numbers: Option<Vec<u64>> =
        numbers.split('.').map(|number| number.parse().ok().filter(|n| *n < 1 << 50)).collect();
    Some((id.parse().ok()?, numbers?.try_into().ok()?))
}

impl QueueStore {
    pub async fn peek(
        &self,
        state: MessageState,
        limit: MaxMessages,
        cursor: Option<&str>,
    ) -> Result<Page> {
        let (last_id, positions) = cursor
            .map_or(Some((Uuid::nil(), [0; 3])), parse_cursor)
            .ok_or_else(|| Error::invalid("cursor: must be the nextCursor of an earlier page"))?;
        let state = match state {
            MessageState::Ready => "ready",
            MessageState::Delayed => "delayed",
            MessageState::InFlight => "inFlight",
            MessageState::Dead => "dead",
        };
        let mut args = vec![state.into(), limit.get().into(), binary(last_id.as_bytes())];
        args.extend(positions.map(|position| position.to_string().into()));
        let [envelopes, next] = self.run(script!("lua/peek.lua"), args).await?.fields()?;
        let envelopes: Vec<Envelope> = envelopes.rows(|[envelope]| envelope.unpack())?;
        let next_cursor = next.present().map(|next| -> Result<_> {
            let [a, b, c] = next.fields()?.map(Reply::int::<u64>);
            Ok(format!(
                "{}.{}.{}.{}",
                envelopes.last().map_or(last_id, |last| last.id).simple(),
                a?,
                b?,
                c?
            ))
        });
        Ok(Page { messages: self.show(&envelopes).await?, next_cursor: next_cursor.transpose()? })
    }

    /// Leaves out those that have been removed since their envelopes were read.
    async fn show(&self, envelopes: &[Envelope]) -> Result<Vec<Message>> {
        let addresses: Vec<_> = envelopes.iter().map(|envelope| envelope.address).collect();
        let records = self.read_records(&addresses, &mut Chunks::default()).await?;
        let (is_fifo, pairs) = (self.name.is_fifo(), envelopes.iter().zip(records));
        let present = pairs.filter(|(_, record)| *record != Err(Unreadable::Absent));
        let messages = present.map(|(envelope, record)| {
            let message = record.ok().and_then(|record| record::decode(envelope, &record, is_fifo));
            message.unwrap_or_else(|| record::damaged(envelope, is_fifo))
        });
        Ok(messages.collect())
    }

    pub async fn cancel(&self, id: Uuid) -> Result<()> {
        let cancel = async |manifest: &[u8]| {
            let args = vec![binary(id.as_bytes()), binary(manifest)];
            self.run(script!("lua/cancel.lua"), args).await?.int::<u8>()
        };
        let mut outcome = cancel(b"").await?;
        if outcome == NEEDS_MANIFEST {
            let chunk = self.read_chunk(split_address(id).0).await?;
            outcome = cancel(&pack_all(&chunk.as_ref().and_then(Chunk::manifest))).await?;
        }
        match outcome {
            CANCELLED => Ok(()),
            NEEDS_MANIFEST => Err(Error::internal(format!(
                "message {id} is in a damaged chunk, and cannot be cancelled before a receive reaches that"
            ))),
            _ => Err(ErrorKind::MessageNotFound.because(format!("this queue has no message {id}"))),
        }
    }
}
