//! A cache with a budget in bytes.

use std::hash::Hash;

use quick_cache::{
    DefaultHashBuilder, OptionsBuilder, Weighter,
    sync::{Cache, DefaultLifecycle},
};

/// It has one shard, so that it can hold entries that are a large part of the budget.
#[expect(clippy::unwrap_used, reason = "every option that it needs is set")]
pub fn weighed_cache<K: Eq + Hash, V: Clone, W: Weighter<K, V> + Clone>(
    bytes: usize,
    expected_entries: usize,
    weighter: W,
) -> Cache<K, V, W> {
    let mut options = OptionsBuilder::new();
    options.weight_capacity(bytes as u64).estimated_items_capacity(expected_entries).shards(1);
    let (options, hasher) = (options.build().unwrap(), DefaultHashBuilder::default());
    Cache::with_options(options, weighter, hasher, DefaultLifecycle::default())
}
