//! The spelling of every key.
//!
//! The first braces in a key are its Cluster hash tag. A name comes only after the tenant and the
//! tag, and before a last part with no colon, so no name can reach another's key or slot.

use std::{fmt, iter, time::Duration};

use bytes::{BufMut, BytesMut};
use sha2::{Digest, Sha256};
use tokio::time::sleep;
use usher_domain::{Result, tenants::TenantId};

use crate::redis::{Key, reply::unexpected};

/// Where scripts publish; see `lua/hints.lua`.
pub const HINTS_CHANNEL: &str = "usher:hints";

/// The layout version, the secret's fingerprint, the id of the spill store, and the edition of
/// tenants and keys.
pub const STORE: &str = "usher:{admin}:store";
pub const TENANTS: &str = "usher:{admin}:tenants";
pub const API_KEYS: &str = "usher:{admin}:api-keys";
pub const DEPARTED: &str = "usher:{admin}:departed";
/// Each tenant's key for its encrypted messages, itself encrypted under the secret.
pub const DATA_KEYS: &str = "usher:{admin}:data-keys";
const TENANT_NAMES: &str = "usher:{admin}:tenant-names";

const LONGEST_PART: usize = "completed_expiry".len();

/// How many of a queue's keys, from the first, `send_listed.lua` and a plain publish may touch.
pub const LISTED_SEND_KEYS: usize = 8;

/// The same for `consume.lua`, which needs none of the outbox's.
pub const CONSUME_KEYS: usize = 33;

pub const ALL_KEYS: usize = usize::MAX;

const QUEUE_PARTS: [&str; 34] = [
    "meta",
    "chunks",
    "ready",
    "maps",
    "runs",
    "run_ends",
    "sparse",
    "kept_chunks",
    "kept_maps",
    "front",
    "pages",
    "spillable",
    "objects",
    "object_times",
    "envelopes",
    "returned",
    "delayed",
    "in_flight",
    "grouped",
    "lines",
    "ring",
    "busy",
    "foreign_dead",
    "memos",
    "memo_expiry",
    "dead",
    "dead_envelopes",
    "forwarding",
    "lanes",
    "lane_times",
    "batches",
    "arrivals",
    "completed",
    "completed_expiry",
];

/// A topic's log has these after all of a queue's.
const TOPIC_PARTS: [&str; 4] = ["subscriptions", "endpoints", "positions", "idle"];

const ROOM_PARTS: [&str; 8] =
    ["meta", "waiting", "stepped_over", "seen", "admitted", "sessions", "admissions", "joins"];

const LOCK_PARTS: [&str; 9] = [
    "meta",
    "claims",
    "holders",
    "uncollected",
    "waiters",
    "deadlines",
    "servers",
    "memos",
    "memo_expiry",
];

/// One of 256 groups of keys that always share a Cluster slot.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Partition(u8);

impl Partition {
    pub fn all() -> impl Iterator<Item = Self> {
        (0..=u8::MAX).map(Self)
    }

    /// Part of the storage format: changing this strands every stored thing.
    pub(crate) fn of(address: &str) -> Self {
        Self(Sha256::digest(address)[0])
    }

    /// For a look at all partitions that is in no hurry. It goes in waves, a millisecond apart, so that
    /// other calls do not find all of it ahead of them at the store.
    pub(crate) async fn wait_for_wave(self) {
        const PARTITIONS_PER_WAVE: u8 = 16;
        sleep(Duration::from_millis((self.0 / PARTITIONS_PER_WAVE).into())).await;
    }

    pub(crate) fn index(self) -> usize {
        self.0.into()
    }
}

impl fmt::Display for Partition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{{p{:02x}}}", self.0)
    }
}

/// The kinds of thing that a tenant keeps in partitions.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    Queue,
    Room,
    Lock,
    /// Its keys are named after its log's id, and only its catalog has its own name.
    Topic,
}

impl Kind {
    pub const ALL: [Self; 4] = [Self::Queue, Self::Room, Self::Lock, Self::Topic];

    pub fn word(self) -> &'static str {
        match self {
            Self::Queue => "queue",
            Self::Room => "room",
            Self::Lock => "lock",
            Self::Topic => "topic",
        }
    }

    /// Each is in the order of the kind's `lua/lib/keys.lua`, which says what the keys hold.
    fn parts(self) -> &'static [&'static str] {
        match self {
            Self::Queue | Self::Topic => &QUEUE_PARTS,
            Self::Room => &ROOM_PARTS,
            Self::Lock => &LOCK_PARTS,
        }
    }

    /// How a thing is named in hints and in the index of due work.
    pub fn address(self, tenant: &TenantId, name: &str) -> String {
        [self.word(), tenant.as_str(), name].join(":")
    }

    pub fn catalog(self, tenant: &TenantId, partition: Partition) -> String {
        format!("tenant:{tenant}:{partition}:{}s", self.word())
    }

    /// Every tenant's things of this kind in one partition, by size.
    pub fn ranking(self, partition: Partition) -> String {
        format!("usher:{partition}:{}s-by-size", self.word())
    }

    /// All that a script on the thing may touch.
    pub fn keys(self, tenant: &TenantId, name: &str) -> impl Iterator<Item = Key> {
        let (partition, prefix) = self.place(tenant, name);
        let shared =
            [guard(partition), due(partition), usage(tenant, partition), self.ranking(partition)];
        // They share one allocation, since this is done for every script.
        let mut text = BytesMut::with_capacity(self.parts().len() * (prefix.len() + LONGEST_PART));
        let of_topic = (self == Self::Topic).then(|| prefix.clone()).into_iter();
        let of_topic = of_topic.flat_map(|prefix| TOPIC_PARTS.map(|part| prefix.clone() + part));
        let own = self.parts().iter().map(move |part| {
            [&prefix, *part].iter().for_each(|piece| text.put_slice(piece.as_bytes()));
            Key::from(text.split().freeze())
        });
        let catalog = iter::once_with(move || self.catalog(tenant, partition));
        let memory = matches!(self, Self::Queue | Self::Topic).then(|| memory_ranking(partition));
        let last = iter::once(self).filter_map(move |kind| match kind {
            Self::Queue | Self::Topic => Some(spill_total(partition)),
            Self::Room => None,
            Self::Lock => Some(format!("usher:{partition}:fence")),
        });
        let (before, after) =
            (shared.into_iter().chain(memory), catalog.chain(last).chain(of_topic));
        before.map(Key::from).chain(own).chain(after.map(Key::from))
    }

    /// One of the thing's own keys.
    pub fn key(self, tenant: &TenantId, name: &str, part: &str) -> String {
        self.place(tenant, name).1 + part
    }

    /// The thing's partition, and how its own keys begin.
    fn place(self, tenant: &TenantId, name: &str) -> (Partition, String) {
        let partition = Partition::of(&self.address(tenant, name));
        (partition, format!("tenant:{tenant}:{partition}:{}:{name}:", self.word()))
    }
}

/// The keys of `topics/lua/register.lua`. The second is the tenant's register of its subscriptions.
pub fn subscriptions(tenant: &TenantId) -> [String; 3] {
    let partition = Partition::of(&format!("subscriptions:{tenant}"));
    [
        guard(partition),
        format!("tenant:{tenant}:{partition}:subscriptions"),
        usage(tenant, partition),
    ]
}

/// The opposite of [`Kind::address`].
pub fn split_address(address: &str) -> Result<(Kind, TenantId, &str)> {
    let [word, tenant, name] = address.splitn(3, ':').collect::<Vec<_>>()[..] else {
        return Err(unexpected("an address"));
    };
    let kind = Kind::ALL.into_iter().find(|kind| kind.word() == word);
    Ok((kind.ok_or_else(|| unexpected("an address"))?, tenant.parse()?, name))
}

/// Whose key it is, and what it belongs to: a queue, topic, room or lock, or the tenant's own records.
pub fn owner_of(key: &str) -> Option<(TenantId, String)> {
    let (tenant, rest) = key.strip_prefix("tenant:")?.split_once(':')?;
    let (tag, rest) = rest.split_once(':')?;
    let thing = match tag {
        "{admin}" => "its profile or keys".to_owned(),
        _ => rest.rsplit_once(':')?.0.replacen(':', " ", 1),
    };
    Some((tenant.parse().ok()?, thing))
}

/// The id in a tenant's key.
pub fn tenant_digits(key: &Key) -> Option<[u8; 12]> {
    key.as_bytes().strip_prefix(b"tenant:")?.first_chunk().copied()
}

pub fn due(partition: Partition) -> String {
    format!("usher:{partition}:due")
}

/// The partition's queues that hold enough memory to be worth spilling.
pub fn memory_ranking(partition: Partition) -> String {
    format!("usher:{partition}:queues-by-memory")
}

pub fn spill_total(partition: Partition) -> String {
    format!("usher:{partition}:spill-total")
}

/// Never written. A slot that is migrating refuses a script that declares a missing key before
/// it starts; otherwise the script could fail halfway, and scripts do not roll back.
fn guard(tag: impl fmt::Display) -> String {
    format!("usher:{tag}:never")
}

/// See `redis/lua/barrier.lua`.
pub fn barrier(tag: impl fmt::Display) -> String {
    format!("usher:{tag}:marked:barrier")
}

/// The barrier in the same slot as `neighbour`.
pub fn barrier_beside(neighbour: &Key) -> String {
    let name = neighbour.as_str_lossy();
    barrier(format_args!("{{{}}}", name.split(['{', '}']).nth(1).unwrap_or_default()))
}

/// What the tenant uses in one partition; see `lua/usage.lua`.
pub fn usage(tenant: &TenantId, partition: Partition) -> String {
    format!("tenant:{tenant}:{partition}:usage")
}

pub fn tenant_profile(tenant: &TenantId) -> String {
    format!("tenant:{tenant}:{{admin}}:profile")
}

/// In the order of `tenants/lua/keys.lua`.
pub fn tenant(tenant: &TenantId) -> Vec<Key> {
    vec![
        tenant_profile(tenant).into(),
        format!("tenant:{tenant}:{{admin}}:key-ids").into(),
        TENANTS.into(),
        TENANT_NAMES.into(),
        API_KEYS.into(),
        DEPARTED.into(),
        STORE.into(),
        DATA_KEYS.into(),
        guard("{admin}").into(),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn orders() -> Vec<Key> {
        Kind::Queue.keys(&"123456789012".parse().unwrap(), "orders").collect()
    }

    #[test]
    fn lua_names_each_key_at_its_position() {
        let files = [
            include_str!("queues/lua/lib/keys.lua"),
            include_str!("rooms/lua/lib/keys.lua"),
            include_str!("locks/lua/lib/keys.lua"),
        ];
        for (kind, lua) in Kind::ALL.into_iter().zip(files) {
            let shared = ["due", "usage", "ranking", "memory_ranking"];
            let shared = &shared[..if kind == Kind::Queue { 4 } else { 3 }];
            let parts = [shared, kind.parts(), &["catalog"]].concat();
            for (part, position) in parts.iter().zip(2..) {
                assert!(lua.contains(&format!("  {part} = KEYS[{position}],")), "{part}");
            }
        }
        for (part, position) in TOPIC_PARTS.iter().zip(orders().len() + 1..) {
            let lua = include_str!("topics/lua/lib/keys.lua");
            assert!(lua.contains(&format!("  {part} = KEYS[{position}],")), "{part}");
        }
    }

    #[test]
    fn a_scripts_keys_share_a_slot() {
        for keys in [orders(), tenant(&"123456789012".parse().unwrap())] {
            assert!(keys.iter().all(|key| key.cluster_hash() == keys[0].cluster_hash()));
        }
    }

    #[test]
    fn the_partition_hash_is_stable() {
        assert_eq!(orders()[5].as_str(), Some("tenant:123456789012:{p16}:queue:orders:meta"));
    }
}
