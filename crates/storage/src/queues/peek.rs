//! Looking at messages, and cancelling one, without receiving them.

use usher_domain::{
    Error, ErrorKind, Result,
    limits::MaxMessages,
    queues::{Message, MessageState},
};
use uuid::Uuid;

use super::{QueueStore, binary, record::Stored};
use crate::redis::{reply::Reply, script::script};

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
        let [messages, next] = self.run(script!("lua/peek.lua"), args).await?.fields()?;
        let stored = Stored::list(messages)?;
        let next_cursor = next.present().map(|next| -> Result<_> {
            let [a, b, c] = next.fields()?.map(Reply::int::<u64>);
            Ok(format!(
                "{}.{}.{}.{}",
                stored.last().map_or(last_id, |last| last.id).simple(),
                a?,
                b?,
                c?
            ))
        });
        let next_cursor = next_cursor.transpose()?;
        let messages = stored.iter().map(|stored| stored.decode(self.name.is_fifo()));
        Ok(Page { messages: messages.collect::<Result<_>>()?, next_cursor })
    }

    pub async fn cancel(&self, id: Uuid) -> Result<()> {
        if self.run(script!("lua/cancel.lua"), vec![binary(id.as_bytes())]).await?.flag()? {
            Ok(())
        } else {
            Err(ErrorKind::MessageNotFound.because(format!("this queue has no message {id}")))
        }
    }
}
