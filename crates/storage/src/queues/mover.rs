//! The steps that the reaper takes on a queue: what is due, and moves to other queues.
//! `lua/lib/move.lua` explains why a crash at any point loses and repeats nothing.

use usher_domain::Result;
use uuid::Uuid;

use super::{QueueStore, Token, binary, if_found, record::Stored};
use crate::redis::{
    Value,
    reply::{Reply, unexpected},
    script::script,
};

/// `MOVED` in `lua/lib/envelope.lua`.
const BY_MOVE_TASK: &[u8] = b"M";

impl QueueStore {
    /// Does one bounded step of whatever is due. Returns whether its outbox has messages to move.
    pub async fn tend(&self) -> Result<bool> {
        self.run(script!("lua/tend.lua"), vec![self.address().into()]).await?.flag()
    }

    /// Stops sooner if the outbox runs out.
    pub async fn move_batches(&self, most: usize) -> Result<()> {
        for _ in 0..most {
            let id = binary(&rand::random::<Token>());
            let claim = self.run(script!("lua/claim_move.lua"), vec![id]).await?.list()?;
            match claim.try_into() {
                Ok(claim) => self.carry(claim).await?,
                Err(_nothing_to_carry) => break,
            }
        }
        Ok(())
    }

    async fn carry(&self, claim: [Reply; 6]) -> Result<()> {
        let [generation, id, reason, target, claimed_until, messages] = claim;
        let renames = reason.0.as_bytes() == Some(BY_MOVE_TASK);
        let source = self.name.as_str().into();
        let mut args = vec![source, generation.0, id.0.clone(), reason.0, claimed_until.0.clone()];
        for Stored { id, envelope, record, .. } in Stored::list(messages)? {
            let id = if renames { Uuid::now_v7() } else { id };
            let record = record.ok_or_else(|| unexpected("a record"))?;
            args.extend([binary(id.as_bytes()), Value::Bytes(envelope), Value::Bytes(record)]);
        }

        let target = self.tenant.queue(target.parse()?);
        let answer = if_found(target.run(script!("lua/accept_move.lua"), args).await)?;
        let accepted = match answer.map(Reply::flag).transpose()? {
            Some(true) => 1,
            None => 0,
            // The claim ended on the way, so the move is another mover's now.
            Some(false) => return Ok(()),
        };
        let args = vec![id.0, claimed_until.0, accepted.into()];
        self.run(script!("lua/settle_move.lua"), args).await.map(drop)
    }
}
