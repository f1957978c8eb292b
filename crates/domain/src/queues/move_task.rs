//! A background move of a dead-letter queue's messages, which SQS calls a message move task.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::QueueName;

#[derive(Debug, Clone, Deserialize)]
pub struct MoveTask {
    pub id: Uuid,
    pub status: MoveStatus,
    /// With none, each message returns to the queue that it came from.
    pub destination: Option<QueueName>,
    /// Messages a second.
    pub rate: Option<u32>,
    /// Milliseconds since the epoch.
    pub started_at: i64,
    pub to_move: u64,
    pub moved: u64,
    pub failure: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum MoveStatus {
    Running,
    Completed,
    Cancelling,
    Cancelled,
    Failed,
}
