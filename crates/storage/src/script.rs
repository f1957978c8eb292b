//! Turns a Lua file, and the modules that it requires, into one script for Redis.

use std::{fmt::Write, sync::OnceLock};

use fred::bytes_utils::Str;

macro_rules! modules {
    ($($prefix:literal in $folder:literal: $($name:literal),+;)+) => {
        &[$($((concat!($prefix, $name), include_str!(concat!($folder, $name, ".lua"))),)+)+]
    };
}

/// What a script may `require`.
const MODULES: &[(&str, &str)] = modules! {
    "" in "lua/": "bulk", "clock", "hints", "memos", "sorted", "usage";
    "locks." in "locks/lua/lib/": "attempts", "claims", "holders", "keys", "lock", "waiters";
    "rooms." in "rooms/lua/lib/": "admission", "keys", "line", "pace", "report", "room", "sessions";
    "tenants." in "tenants/lua/": "keys";
    "queues." in "queues/lua/lib/": "dead", "envelope", "groups", "keys", "memos", "move", "places",
        "queue", "ready", "receipts", "take", "task_runner", "tasks", "upkeep";
};

/// The script in a file, whose path is relative to the caller's.
macro_rules! script {
    ($path:literal) => {{
        static SCRIPT: $crate::script::Script =
            $crate::script::Script::new($path, include_str!($path));
        &SCRIPT
    }};
}

pub(crate) use script;

pub struct Script {
    pub name: &'static str,
    file: &'static str,
    bundle: OnceLock<Bundle>,
}

pub struct Bundle {
    pub source: Str,
    pub sha1: Str,
}

impl Script {
    pub const fn new(name: &'static str, file: &'static str) -> Self {
        Self { name, file, bundle: OnceLock::new() }
    }

    pub fn may_write(&self) -> bool {
        !self.file.starts_with("#!lua flags=no-writes")
    }

    pub fn bundle(&self) -> &Bundle {
        self.bundle.get_or_init(|| {
            // The `#!lua` line, with its flags, has to stay first.
            let (shebang, body) = self.file.split_once('\n').unwrap_or_default();
            let mut source = format!("{shebang}\nlocal modules = {{}}\n");
            let body = link(body, &mut source, &mut Vec::new());
            source.push_str(&body);
            Bundle { sha1: fred::util::sha1_hash(&source).into(), source: source.into() }
        })
    }
}

/// Appends to `output` each module that `code` needs, after those that it needs in turn, and
/// returns `code` with its `require` calls resolved.
fn link(code: &str, output: &mut String, linked: &mut Vec<&'static str>) -> String {
    let mut code = code.to_owned();
    for (name, module) in MODULES {
        let call = format!("require '{name}'");
        if code.contains(&call) && !linked.contains(name) {
            linked.push(name);
            let module = link(module, output, linked);
            let _ = writeln!(output, "modules['{name}'] = (function()\n{module}end)()");
        }
        code = code.replace(&call, &format!("modules['{name}']"));
    }
    code
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn modules_appear_once_and_before_their_users() {
        let script = Script::new("test", "#!lua\nlocal a, b = require 'hints', require 'clock'\n");
        let source = &script.bundle().source;
        assert!(source.starts_with("#!lua\n"));
        assert_eq!(source.matches("modules['clock'] = ").count(), 1);
        assert!(source.find("modules['clock'] = ") < source.find("modules['hints'] = "));
        assert!(!source.contains("require '"));
    }
}
