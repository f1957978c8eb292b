//! Move tasks. They live in the store and the reaper runs them, so they survive a restart.

use std::collections::BTreeMap;

use usher_domain::{
    Error, ErrorKind, Result,
    queues::{MoveTask, QueueName},
};
use uuid::Uuid;

use super::QueueStore;
use crate::redis::{reply::to_json, script::script};

/// They are stored with the task.
const MOST_SOURCES: usize = 100;

impl QueueStore {
    /// `rate` is in messages a second.
    pub async fn start_move_task(
        &self,
        destination: Option<&QueueName>,
        rate: Option<u32>,
    ) -> Result<Uuid> {
        let id = Uuid::new_v4();
        let args = vec![
            id.to_string().into(),
            destination.map_or("", QueueName::as_str).into(),
            rate.map(|rate| rate.to_string()).unwrap_or_default().into(),
            if destination.is_none() { self.sources_in_reach().await? } else { String::new() }
                .into(),
        ];
        if self.run(script!("lua/start_move_task.lua"), args).await?.flag()? {
            Ok(id)
        } else {
            Err(Error::invalid("a move task is already running on this queue"))
        }
    }

    /// The queues to which a limited key may send this one's dead letters back, as a JSON set.
    /// Empty text if the key is not limited.
    async fn sources_in_reach(&self) -> Result<String> {
        if self.tenant.queues.is_everything() {
            return Ok(String::new());
        }
        let mut sources = self.tenant.queue_catalog().await?;
        sources.retain(|entry| entry.dead_letter_target.as_ref() == Some(&self.name));
        if sources.len() > MOST_SOURCES {
            return Err(Error::invalid(format!(
                "a key that is limited to some queues must name a destination when over {MOST_SOURCES} are sources"
            )));
        }
        to_json(&BTreeMap::from_iter(sources.into_iter().map(|entry| (entry.name, true))))
    }

    /// Returns how many messages it has moved.
    pub async fn cancel_move_task(&self, id: Uuid) -> Result<u64> {
        let args = vec![id.to_string().into()];
        let moved: i64 = self.run(script!("lua/cancel_move_task.lua"), args).await?.int()?;
        moved.try_into().map_err(|_| ErrorKind::MoveTaskNotFound.because("no such task is running"))
    }

    /// Newest first.
    pub async fn move_tasks(&self) -> Result<Vec<MoveTask>> {
        self.run(script!("lua/list_move_tasks.lua"), Vec::new()).await?.json()
    }
}
