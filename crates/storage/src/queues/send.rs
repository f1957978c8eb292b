//! Sending. Messages are checked here against remembered settings, and the script stores them
//! only if those are still the queue's, so a send needs one round trip and no stale rule applies.

use std::sync::Arc;

use quick_cache::sync::Cache;
use usher_domain::{
    Error, ErrorKind, Result,
    limits::DelaySeconds,
    policy::{Denials, SQS},
    queues::{BatchNumber, NewMessage, QueueSettings, Sent, Timing},
};

use super::{
    QueueStore, Token,
    acknowledge::merge_outcomes,
    intake::{Handling, Intake, Outgoing, SendCall},
    lifecycle::{RACE_ATTEMPTS, contended},
    numbering::Numbered,
};
use crate::{
    format::{bookkeeping::Counts, record::Writer},
    redis::reply::{Reply, millis},
    tenants::{Reservation, Tier},
};

const REMEMBERED_QUEUES: usize = 20_000;

pub struct Known {
    pub settings: QueueSettings,
    pub denials: Denials,
    pub revision: Token,
}

pub struct KnownSettings(Cache<String, Arc<Known>>);

impl Default for KnownSettings {
    fn default() -> Self {
        Self(Cache::new(REMEMBERED_QUEUES))
    }
}

impl QueueStore {
    /// Gives an outcome for each message, in order.
    pub async fn send(&self, messages: &[NewMessage]) -> Result<Vec<Result<Sent>>> {
        self.send_if(messages, None, |_| Ok(())).await
    }

    /// Sends nothing unless the queue's settings pass `precondition`.
    pub async fn send_if<E: From<Error>>(
        &self,
        messages: &[NewMessage],
        number: Option<&BatchNumber>,
        precondition: impl Fn(&QueueSettings) -> Result<(), E>,
    ) -> Result<Vec<Result<Sent>>, E> {
        // Only the script can vouch for remembered settings, so they may not end the call before it.
        let remembered = self.remembered_settings();
        let mut remembered = remembered.filter(|known| precondition(&known.settings).is_ok());
        let (mut give_up_at, mut queue_full) = (None, None);

        for _ in 0..RACE_ATTEMPTS {
            let known = match remembered.take() {
                Some(known) => known,
                None => Box::pin(self.learn_settings()).await?,
            };
            precondition(&known.settings)?;
            let checks: Vec<_> =
                messages.iter().map(|message| message.check(&self.name, &known.settings)).collect();
            let cipher = self.tenant.cipher_if(known.settings.attributes.encrypted).await?;
            let number =
                number.map(|number| Numbered::new(number, messages.iter(), cipher.as_ref()));
            let mut writer = Writer::new(messages, cipher)?;
            let mut outgoing = Vec::with_capacity(messages.len());
            for (message, _) in messages.iter().zip(&checks).filter(|(_, check)| check.is_ok()) {
                outgoing.push(self.prepare(message, &known.settings, &mut writer)?);
            }
            let mut handlings = outgoing.iter().filter_map(|message| message.handling.as_ref());
            let may_be_repeats =
                number.is_some() || handlings.any(|handling| !handling.deduplication_id.is_empty());
            let footprint = outgoing.iter().map(Outgoing::footprint).sum::<u64>()
                + number.as_ref().map_or(0, |number| number.footprint(outgoing.len()));
            let mut call =
                SendCall { revision: known.revision, footprint, messages: outgoing, number };
            let room = match queue_full.take() {
                Some(refusal) => Err(refusal),
                None => self.reserve(Tier::Usual, footprint).await?,
            };
            let (_reservation, refusal) = match room {
                Ok(reservation) => (Some(reservation), None),
                Err(refusal) if may_be_repeats => (None, Some(refusal)),
                Err(refusal) => return Err(refusal.into()),
            };
            if refusal.is_some() {
                call.footprint = 0;
                for message in &mut call.messages {
                    message.handling.get_or_insert_default().repeats_only = true;
                }
            }
            let intake = match self.shared().sends.submit(self.store(), self, call).await {
                Ok(intake) => intake,
                Err(error) => {
                    Box::pin(self.tenant.outwait(error, &mut give_up_at)).await?;
                    remembered = Some(known);
                    continue;
                }
            };
            match (intake, refusal) {
                (Intake::Stored(sent), _) => {
                    sent.iter().for_each(|sent| self.log(sent.message_id, "sent"));
                    return Ok(merge_outcomes(checks, sent.into_iter().map(Ok)));
                }
                (Intake::Refused, Some(refusal)) => return Err(refusal.into()),
                (Intake::QueueFull, _) => {
                    (queue_full, remembered) = (Some(self.full(&known.settings)), Some(known))
                }
                (Intake::OutOfSequence, _) => return Err(out_of_sequence().into()),
                (Intake::Refused | Intake::SettingsChanged, _) => {}
            }
        }
        Err(contended().into())
    }

    fn full(&self, settings: &QueueSettings) -> Error {
        let limit = settings.attributes.max_stored_bytes.unwrap_or_default();
        ErrorKind::QuotaExceeded.because(format!(
            "the queue '{}' is at its own maxStoredBytes of {limit}; drain it, or raise that attribute",
            self.name
        ))
    }

    /// Room in the tenant's limits for messages that count as this much.
    pub(crate) async fn reserve(
        &self,
        if_little: Tier,
        footprint: u64,
    ) -> Result<Result<Reservation>> {
        self.tenant
            .reserve_to_send(if_little, footprint, async { Box::pin(self.holdings()).await })
            .await
    }

    /// Its stored bytes, and its bytes in memory.
    async fn holdings(&self) -> Result<[u64; 2]> {
        let counts = self.store().redis().call("HGET", &[&self.key("meta"), "counts"]).await?;
        let counts = counts.present().map_or(Ok(Counts::default()), Reply::unpack)?;
        Ok([counts.stored_bytes(), counts.stored_bytes() - counts.spilled_bytes()])
    }

    fn remembered_settings(&self) -> Option<Arc<Known>> {
        self.shared().known_settings.0.get(&self.address())
    }

    /// They may be out of date, which a script that is given their revision will say.
    pub(crate) async fn known_settings(&self) -> Result<Arc<Known>> {
        match self.remembered_settings() {
            Some(known) => Ok(known),
            None => self.learn_settings().await,
        }
    }

    pub(crate) async fn current_settings(&self) -> Result<Arc<Known>> {
        match self.remembered_settings() {
            Some(known) if self.has_revision(known.revision).await? => Ok(known),
            _ => self.learn_settings().await,
        }
    }

    pub(crate) async fn has_revision(&self, revision: Token) -> Result<bool> {
        let stored = self.store().redis().call("HGET", &[&self.key("meta"), "revision"]).await?;
        Ok(stored.0.as_bytes() == Some(&revision))
    }

    pub(crate) async fn learn_settings(&self) -> Result<Arc<Known>> {
        let (queue, revision) = self.describe_revision().await?;
        let mut settings = queue.settings;
        let denials = Denials::of(&settings.sqs.inert, &SQS);
        // Sending needs none of these, and they can be large.
        settings.sqs.inert.clear();
        settings.sqs.tags.clear();
        let known = Arc::new(Known { settings, denials, revision });
        self.shared().known_settings.0.insert(self.address(), known.clone());
        Ok(known)
    }

    pub(super) fn prepare(
        &self,
        message: &NewMessage,
        settings: &QueueSettings,
        writer: &mut Writer,
    ) -> Result<Outgoing> {
        let attributes = &settings.attributes;
        let (deduplication_id, note) =
            writer.deduplication(message, attributes.content_based_deduplication)?.unzip();
        let (delay, deliver_at) = match message.timing {
            Timing::QueueDefault => (attributes.delay_seconds, 0),
            Timing::After(_) if self.name.is_fifo() => (attributes.delay_seconds, 0),
            Timing::After(delay) => (delay, 0),
            Timing::At(time) => (DelaySeconds::MIN, time.timestamp_millis().max(0) as u64),
        };

        let handling = Handling {
            delay: millis(delay.get()),
            deliver_at,
            group: message.group_id.as_ref().map(ToString::to_string).unwrap_or_default(),
            deduplication_id: note.unwrap_or_default(),
            ..Handling::default()
        };
        Ok(Outgoing {
            record: writer.encode(message, deduplication_id)?,
            handling: (handling != Handling::default()).then(|| Box::new(handling)),
        })
    }
}

fn out_of_sequence() -> Error {
    Error::invalid(
        "producer.sequence: must be above that of the producer's last batch, unless this repeats it",
    )
}
