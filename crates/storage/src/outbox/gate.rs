//! How a target takes each part of a lane once, be that an outbox's lane or a subscription. See
//! `lua/lib/gate.lua`.

use bytes::Bytes;
use usher_domain::Result;

use crate::{
    format::layout::layout,
    queues::QueueStore,
    redis::{
        Value,
        reply::{Reply, binary, if_found, unexpected},
        script::script,
    },
};

layout! {
    /// What a mover says of the messages that it brings.
    pub struct Arrival {
        pub lane: Vec<u8>,
        /// The numbers of the first and the last of the lane's parts that it covers.
        pub first: u64,
        pub last: u64,
        /// What must fit within the target's own limit.
        pub footprint: u64,
        /// As the mover got it before it last read the lane.
        pub pass: Vec<u8>,
    }
}

#[derive(Debug, PartialEq)]
pub enum Admission {
    Taken,
    /// Nothing was taken, because the target has had the lane's parts up to this one.
    Had(u64),
    /// The target does not know the lane. The mover is to read it again, and then show this.
    NeedsPass(Bytes),
    Full,
    SettingsChanged,
}

impl Admission {
    pub fn read(reply: Reply) -> Result<Self> {
        match reply.0 {
            Value::Integer(_) => Ok(Self::SettingsChanged),
            Value::Array(_) => {
                let [word, detail] = reply.fields_or_nil()?;
                Self::refusal(&word.bytes()?, detail)
            }
            _ => Ok(Self::Taken),
        }
    }

    pub fn refusal(word: &[u8], detail: Reply) -> Result<Self> {
        match word {
            b"had" => detail.int().map(Self::Had),
            b"pass" => detail.bytes().map(Self::NeedsPass),
            b"full" => Ok(Self::Full),
            _ => Err(unexpected("a refusal")),
        }
    }
}

impl QueueStore {
    /// Its pass, or `None` if its own limit leaves no room for that many bytes.
    pub(crate) async fn probe(&self, bytes: u64) -> Result<Option<Bytes>> {
        let pass = self.run(script!("lua/probe.lua"), vec![bytes.to_string().into()]).await?;
        Ok(Some(pass.bytes()?).filter(|pass| !pass.is_empty()))
    }

    /// Unless it has had a part after `last`.
    pub(crate) async fn forget_lane(&self, lane: &[u8], last: u64) -> Result<()> {
        let args = vec![binary(lane), last.to_string().into()];
        if_found(self.run(script!("lua/forget.lua"), args).await).map(drop)
    }
}
