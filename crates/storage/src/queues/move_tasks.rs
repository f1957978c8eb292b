//! Move tasks. They live in the store and the reaper runs them, so they survive a restart.

use usher_domain::{
    Error, ErrorKind, Result,
    queues::{MoveTask, QueueName},
};
use uuid::Uuid;

use super::QueueStore;
use crate::redis::script::script;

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
        ];
        if self.run(script!("lua/start_move_task.lua"), args).await?.flag()? {
            Ok(id)
        } else {
            Err(Error::invalid("a move task is already running on this queue"))
        }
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
