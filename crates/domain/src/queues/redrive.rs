use serde::Serialize;
use utoipa::ToSchema;

/// The messages that a redrive passed over, by the reason. They stay where they are.
#[derive(Debug, Default, Clone, Copy, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Skipped {
    /// Sent straight to a dead-letter queue, or named by an id that is no dead letter's here.
    pub not_dead_letters: u64,
    /// The queue that they came from no longer exists.
    pub source_missing: u64,
    /// The key is limited to some queues, and the one that they came from is not among them.
    pub source_out_of_reach: u64,
}

impl Skipped {
    pub fn total(self) -> u64 {
        self.not_dead_letters + self.source_missing + self.source_out_of_reach
    }
}
