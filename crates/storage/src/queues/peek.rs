//! Looking at messages, and cancelling one, without receiving them.

use usher_domain::{
    Error, ErrorKind, Result,
    limits::{MaxMessages, PEEK_READY_DEPTH},
    queues::{Message, MessageState},
};
use uuid::Uuid;

use super::{QueueStore, binary, record::Stored};
use crate::script::script;

pub struct Page {
    pub messages: Vec<Message>,
    pub next_cursor: Option<String>,
}

fn parse_cursor(cursor: &str) -> Option<(u64, Uuid)> {
    let (position, id) = cursor.split_once('.')?;
    Some((position.parse().ok()?, id.parse().ok()?))
}

impl QueueStore {
    pub async fn peek(
        &self,
        state: MessageState,
        limit: MaxMessages,
        cursor: Option<&str>,
    ) -> Result<Page> {
        let (position, last_id) = cursor
            .map_or(Some((0, Uuid::nil())), parse_cursor)
            .ok_or_else(|| Error::invalid("cursor: must be the nextCursor of an earlier page"))?;
        let state = match state {
            MessageState::Ready => "ready",
            MessageState::Delayed => "delayed",
            MessageState::InFlight => "inFlight",
            MessageState::Dead => "dead",
        };
        let args = vec![
            state.into(),
            limit.get().into(),
            PEEK_READY_DEPTH.into(),
            position.to_string().into(),
            binary(last_id.as_bytes()),
        ];
        let [messages, next] = self.run(script!("lua/peek.lua"), args).await?.fields()?;
        let stored = Stored::list(messages)?;
        let next_cursor = match (next.present(), stored.last()) {
            (Some(next), Some(last)) => {
                Some(format!("{}.{}", next.int::<u64>()?, last.id.simple()))
            }
            _ => None,
        };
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
