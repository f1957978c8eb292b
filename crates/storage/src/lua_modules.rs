//! The Lua files that scripts share.

macro_rules! modules {
    ($($prefix:literal in $folder:literal: $($name:literal),+;)+) => {
        &[$($((concat!($prefix, $name), include_str!(concat!($folder, $name, ".lua"))),)+)+]
    };
}

/// What a script may `require`.
pub const MODULES: &[(&str, &str)] = modules! {
    "" in "lua/": "bulk", "clock", "hints", "memos", "sorted", "usage";
    "locks." in "locks/lua/lib/": "attempts", "claims", "holders", "keys", "lock", "waiters";
    "rooms." in "rooms/lua/lib/": "admission", "keys", "line", "pace", "report", "room", "sessions";
    "tenants." in "tenants/lua/": "keys";
    "queues." in "queues/lua/lib/": "dead", "delete", "envelope", "groups", "intake", "keys", "lease",
        "memos", "move", "places", "plain", "queue", "ready", "receipts", "take", "task_runner", "tasks",
        "upkeep";
};
