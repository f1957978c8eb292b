//! What a tenant may use, and what it does.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    limits::{Allowance, MIB, RequestRate},
    nullable,
};

const MEMORY_WITH_NO_CAP: u64 = 256 * MIB as u64;

/// What a tenant's calls add to the store.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Resource {
    Bytes,
    Queues,
    Topics,
    Rooms,
    Locks,
    /// The part of `Bytes` that is not spilled.
    Memory,
}

/// What all tenants share, in bytes.
#[derive(Debug, Clone, Copy)]
pub struct Capacity {
    /// `None` if the store has no cap.
    pub memory: Option<u64>,
    pub spill: u64,
}

impl Resource {
    pub const ALL: [Self; 6] =
        [Self::Bytes, Self::Queues, Self::Topics, Self::Rooms, Self::Locks, Self::Memory];

    pub fn limit_name(self) -> &'static str {
        match self {
            Self::Bytes => "maxStoredBytes",
            Self::Queues => "maxQueues",
            Self::Topics => "maxTopics",
            Self::Rooms => "maxRooms",
            Self::Locks => "maxLocks",
            Self::Memory => "maxMemoryBytes",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Limits {
    pub max_queues: Allowance,
    pub max_topics: Allowance,
    pub max_rooms: Allowance,
    /// Held or awaited at once.
    pub max_locks: Allowance,
    /// In memory and spilled together. `null` is a quarter of the store's memory cap (256 MiB where
    /// it has none) and a quarter of `USHER_SPILL_MB`.
    pub max_stored_bytes: Option<u64>,
    /// In memory. `null` is a quarter of the store's memory cap (256 MiB where it has none); or, if
    /// nothing is spilled, the same as `maxStoredBytes`.
    pub max_memory_bytes: Option<u64>,
    /// Long polls and lock waits, on each server.
    pub max_waits: Allowance,
    /// On each server.
    pub requests_per_second: RequestRate,
}

impl Limits {
    pub fn of(&self, resource: Resource, capacity: Capacity) -> u64 {
        let share_of_memory = capacity.memory.map_or(MEMORY_WITH_NO_CAP, |cap| cap / 4);
        let stored = self.max_stored_bytes.unwrap_or(share_of_memory + capacity.spill / 4);
        match resource {
            Resource::Bytes => stored,
            Resource::Memory => self.max_memory_bytes.unwrap_or(if capacity.spill > 0 {
                share_of_memory
            } else {
                stored
            }),
            Resource::Queues => self.max_queues.get().into(),
            Resource::Topics => self.max_topics.get().into(),
            Resource::Rooms => self.max_rooms.get().into(),
            Resource::Locks => self.max_locks.get().into(),
        }
    }
}

/// The most that a tenant may hold of something that all share, given what it holds and what is free.
///
/// That is eight times what would then be free, so as room runs short, those who hold the most are
/// refused first. The last twentieth is left out of that, and is a floor for forty who hold little.
pub fn fair_share(held: u64, free: u64, capacity: u64) -> u64 {
    let (floors, floor) = (capacity / 20, capacity / 20 / 40);
    floor.max((free.saturating_sub(floors) + held) / 9 * 8)
}

/// A limit that is left out keeps its value, and one that is `null` returns to its default.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct LimitChanges {
    #[serde(default, deserialize_with = "nullable", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Allowance>)]
    pub max_queues: Option<Option<Allowance>>,
    #[serde(default, deserialize_with = "nullable", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Allowance>)]
    pub max_topics: Option<Option<Allowance>>,
    #[serde(default, deserialize_with = "nullable", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Allowance>)]
    pub max_rooms: Option<Option<Allowance>>,
    #[serde(default, deserialize_with = "nullable", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Allowance>)]
    pub max_locks: Option<Option<Allowance>>,
    #[serde(default, deserialize_with = "nullable", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<u64>)]
    pub max_stored_bytes: Option<Option<u64>>,
    #[serde(default, deserialize_with = "nullable", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<u64>)]
    pub max_memory_bytes: Option<Option<u64>>,
    #[serde(default, deserialize_with = "nullable", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Allowance>)]
    pub max_waits: Option<Option<Allowance>>,
    #[serde(default, deserialize_with = "nullable", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<RequestRate>)]
    pub requests_per_second: Option<Option<RequestRate>>,
}

impl LimitChanges {
    /// These on top of the defaults.
    pub fn over_defaults(self) -> Limits {
        Limits {
            max_queues: self.max_queues.flatten().unwrap_or(Allowance::of::<20_000>()),
            max_topics: self.max_topics.flatten().unwrap_or(Allowance::of::<10_000>()),
            max_rooms: self.max_rooms.flatten().unwrap_or(Allowance::of::<1000>()),
            max_locks: self.max_locks.flatten().unwrap_or(Allowance::of::<100_000>()),
            max_stored_bytes: self.max_stored_bytes.flatten(),
            max_memory_bytes: self.max_memory_bytes.flatten(),
            max_waits: self.max_waits.flatten().unwrap_or(Allowance::of::<20_000>()),
            requests_per_second: self
                .requests_per_second
                .flatten()
                .unwrap_or(RequestRate::of::<100_000>()),
        }
    }
}

#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    pub queues: u64,
    pub topics: u64,
    pub rooms: u64,
    /// Those that are held or awaited.
    pub locks: u64,
    /// Messages, dead letters, visitors, locks, settings and remembered ids, with the store's own overhead.
    pub stored_bytes: u64,
    /// The limit on `storedBytes` that applies now.
    pub max_stored_bytes: u64,
    /// The part of `storedBytes` that is not spilled.
    pub memory_bytes: u64,
    /// The limit on `memoryBytes` that applies now.
    pub max_memory_bytes: u64,
    /// Parked on the server that answers.
    pub waits: u32,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn however_many_tenants_take_all_that_they_may_forty_more_get_their_floor() {
        const CAPACITY: u64 = 1 << 30;
        for greedy in [1, 4, 40] {
            let (mut held, mut free) = (vec![0; greedy], CAPACITY);
            for _ in 0..2000 {
                for held in &mut held {
                    let more =
                        fair_share(*held, free, CAPACITY).saturating_sub(*held).min(free / 100);
                    (*held, free) = (*held + more, free - more);
                }
            }
            assert!(free >= 39 * fair_share(0, 0, CAPACITY), "{greedy}");
        }
        assert!(fair_share(0, CAPACITY, CAPACITY) > CAPACITY / 5 * 4);
    }
}
