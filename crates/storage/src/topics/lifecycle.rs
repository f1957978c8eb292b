//! Making, reading, changing, listing and deleting topics.

use std::collections::BTreeMap;

use serde::Serialize;
use usher_domain::{
    Error, Result,
    policy::{Denials, SNS},
    tenants::{Resource, TenantId},
    topics::{Topic, TopicName, TopicSettings},
};

use super::{Log, TopicStore};
use crate::{
    Listing, Partition, TenantStore,
    format::{bookkeeping::Counts, layout::Layout, settings},
    keys::Kind,
    queues::{Creation, RACE_ATTEMPTS, contended},
    redis::{
        Value,
        reply::{Token, binary, if_found, millis, to_json},
        script::script,
    },
};

/// A topic's settings as scripts read them.
#[derive(Serialize)]
struct Rules<'a> {
    address: String,
    name: &'a TopicName,
    owner: &'a TenantId,
    /// A set, with the owner in it.
    invited: BTreeMap<&'a TenantId, bool>,
    retention: u64,
    signature_version: u8,
}

impl TopicStore {
    pub async fn create(&self, settings: &TopicSettings) -> Result<Creation<Topic>> {
        for _ in 0..RACE_ATTEMPTS {
            if let Some(topic) = if_found(self.describe().await)? {
                return Ok(Creation::Existed(topic));
            }
            let _room = self.tenant.reserve(Resource::Topics, 1).await?;
            let _bytes =
                self.tenant.reserve_for_settings(None, settings::encode(settings)?.len()).await?;
            self.tenant.note_denials(&Denials::of(&settings.sns.inert, &SNS)).await?;
            let log = self.new_log()?;
            let mut args = vec![self.name.as_str().into(), log.0.name().as_str().into()];
            args.extend(self.encode(&log, settings)?);
            args.push(binary(&Counts::default().packed()));
            let create = log.0.run(script!("lua/create.lua"), args);
            if self.tenant.adding(Kind::Topic, self.name.as_str(), create).await?.flag()?
                && let Some(topic) = if_found(log.describe().await)?
            {
                return Ok(Creation::Created(topic));
            }
        }
        Err(contended())
    }

    /// Its id is random, but falls in the name's partition, so that one script can make the log and list it.
    fn new_log(&self) -> Result<Log> {
        let partition = Partition::of(&self.address());
        loop {
            let log = self.tenant.log(hex::encode(rand::random::<[u8; 10]>()).parse()?);
            if Partition::of(&log.0.address()) == partition {
                return Ok(log);
            }
        }
    }

    pub async fn describe(&self) -> Result<Topic> {
        self.on_log(async |log| log.describe().await).await
    }

    /// With the log that they are from, and their revision.
    pub(super) async fn read_settings(&self) -> Result<(Log, Token, TopicSettings)> {
        self.on_log(async |log| {
            let (topic, revision) = log.describe_revision().await?;
            Ok((log, revision, topic.settings))
        })
        .await
    }

    /// Applies `change` to the latest settings, so concurrent changes do not undo each other.
    pub async fn configure<E: From<Error>>(
        &self,
        change: impl Fn(&mut TopicSettings) -> Result<(), E>,
    ) -> Result<Topic, E> {
        for _ in 0..RACE_ATTEMPTS {
            let (log, revision, old) = self.read_settings().await?;
            let mut new = old.clone();
            change(&mut new)?;
            let (old_length, length) =
                (settings::encode(&old)?.len(), settings::encode(&new)?.len());
            let _bytes = self.tenant.reserve_for_settings(Some(old_length), length).await?;
            // An earlier call may have withdrawn an invitation and got no further, and a new one
            // must not bring those subscriptions back.
            if !new.attributes.subscribers.is_subset(&old.attributes.subscribers) {
                log.end_uninvited().await?;
            }
            self.tenant.note_denials(&Denials::of(&new.sns.inert, &SNS)).await?;
            let args = self.encode(&log, &new)?.into_iter().chain([binary(&revision)]).collect();
            if log.0.run(script!("lua/configure.lua"), args).await?.flag()? {
                if !old.attributes.subscribers.is_subset(&new.attributes.subscribers) {
                    log.end_uninvited().await?;
                }
                return Ok(log.describe().await?);
            }
        }
        Err(contended().into())
    }

    /// What was published is still delivered.
    pub async fn delete(&self) -> Result<()> {
        let delete =
            async |log: Log| log.0.run(script!("lua/drop.lua"), Vec::new()).await.map(drop);
        match self.on_log(delete).await {
            Err(error) if error == self.not_found() => {
                // The catalog may show a deletion that a failover could still undo. A script's reply
                // from the same partition is not given until all before it is safe.
                if_found(self.new_log()?.describe().await)?;
                Err(error)
            }
            outcome => outcome,
        }
    }

    /// From now on, whatever cannot be read of what is spilled so far is passed over.
    pub async fn skip_unreadable(&self) -> Result<()> {
        self.on_log(async |log| log.0.skip_unreadable().await).await
    }

    /// The settings, the rules and a new revision.
    fn encode(&self, log: &Log, settings: &TopicSettings) -> Result<[Value; 3]> {
        let (owner, attributes) = (&self.tenant.id, &settings.attributes);
        let rules = Rules {
            address: log.0.address(),
            name: &self.name,
            owner,
            invited: attributes.subscribers.iter().chain([owner]).map(|id| (id, true)).collect(),
            retention: millis(attributes.retention_seconds.get()),
            signature_version: settings.sns.signature_version.unwrap_or(1),
        };
        let revision = binary(&rand::random::<Token>());
        Ok([settings::encode(settings)?.into(), to_json(&rules)?.into(), revision])
    }
}

impl TenantStore {
    /// Of every topic, in order.
    pub async fn topic_names(&self) -> Result<Vec<TopicName>> {
        self.catalog(Kind::Topic).await?.into_iter().map(|(name, _)| name.parse()).collect()
    }

    pub async fn all_topics(&self) -> Result<Vec<Topic>> {
        let entries = self.catalog(Kind::Topic).await?;
        self.describe_each(&entries, async |name| self.topic(name.parse()?).describe().await).await
    }

    /// A page of the topics that match, and how many match.
    pub async fn topics(&self, listing: &Listing) -> Result<(Vec<Topic>, u64)> {
        self.list(Kind::Topic, listing, async |name| self.topic(name.parse()?).describe().await)
            .await
    }
}
