//! Takes in messages that a mover brings and that are to be as if newly sent: a topic's, and the
//! results of completed messages. They were acknowledged long ago, so no rule of the queue refuses them.

use usher_domain::{Result, queues::NewMessage, topics::Publication};
use uuid::Uuid;

use super::{
    QueueStore,
    intake::{Handling, Outgoing, handlings, pack},
    send::Known,
};
use crate::{
    format::{chunk::Chunk, layout::Layout, record::Writer},
    keys::ALL_KEYS,
    outbox::{Admission, Arrival},
    redis::{reply::Reply, script::script},
    tenants::{Reservation, Tier},
};

impl QueueStore {
    /// Also gives what they count as. The topic has deduplicated them, so the queue does not.
    pub(crate) async fn accept_published(
        &self,
        arrival: Arrival,
        messages: &[NewMessage],
        were_encrypted: bool,
    ) -> Result<(Admission, u64)> {
        let known = self.known_settings().await?;
        let mut outgoing = self.prepare_all(&known, messages.iter(), were_encrypted).await?;
        for Outgoing { handling, .. } in &mut outgoing {
            handling.iter_mut().for_each(|handling| handling.deduplication_id.clear());
            handling.take_if(|handling| **handling == Handling::default());
        }
        let footprint = outgoing.iter().map(Outgoing::footprint).sum();
        let Ok(_room) = self.reserve_for_published(footprint, messages.len()).await? else {
            return Ok((Admission::Full, footprint));
        };
        let mut outgoing = Vec::from_iter(&mut outgoing);
        let (chunks, ids) = pack(&outgoing);
        let own_args = [handlings(&mut outgoing, &ids), Arrival { footprint, ..arrival }.packed()];
        let script = (script!("lua/accept_published.lua"), ALL_KEYS);
        let reply = self.store_chunks(script, known.revision, &chunks, own_args).await?;
        Ok((self.read_admission(reply, &ids).await?, footprint))
    }

    /// A message is in its topic and its queue at once, and one that the topic took must be able to arrive.
    pub(crate) async fn reserve_for_published(
        &self,
        footprint: u64,
        count: usize,
    ) -> Result<Result<Reservation>> {
        let bytes =
            if count > 1 { footprint } else { self.tenant.at_most_a_step(footprint).await? };
        self.reserve(Tier::Delivering, bytes).await
    }

    pub(crate) async fn accept_results(
        &self,
        arrival: Arrival,
        ids: &[Uuid],
        results: &[Publication],
        were_encrypted: bool,
    ) -> Result<Admission> {
        let known = self.known_settings().await?;
        let messages = Vec::from_iter(results.iter().map(|one| &one.message));
        let mut outgoing = self.prepare_all(&known, messages.into_iter(), were_encrypted).await?;
        let chunks = Chunk::pack_at(ids.iter().zip(&outgoing).map(|(id, one)| (*id, &*one.record)));
        let own_args = [handlings(&mut Vec::from_iter(&mut outgoing), ids), arrival.packed()];
        let script = (script!("lua/accept_results.lua"), ALL_KEYS);
        let reply = self.store_chunks(script, known.revision, &chunks, own_args).await?;
        self.read_admission(reply, ids).await
    }

    /// If the settings have changed, it learns them for the mover's next try.
    async fn read_admission(&self, reply: Reply, ids: &[Uuid]) -> Result<Admission> {
        let admission = Admission::read(reply)?;
        if admission == Admission::SettingsChanged {
            self.learn_settings().await?;
        } else if admission == Admission::Taken {
            ids.iter().for_each(|id| self.log(*id, "arrived"));
        }
        Ok(admission)
    }

    /// A message is never stored less protected than it was.
    async fn prepare_all<'a>(
        &self,
        Known { settings, .. }: &Known,
        messages: impl Iterator<Item = &'a NewMessage> + Clone,
        were_encrypted: bool,
    ) -> Result<Vec<Outgoing>> {
        let cipher = self.tenant.cipher_if(were_encrypted || settings.attributes.encrypted).await?;
        let mut writer = Writer::new(messages.clone(), cipher)?;
        messages.map(|message| self.prepare(message, settings, &mut writer)).collect()
    }
}
