//! Which of Redis and Valkey runs a store. Neither reads all that the other writes, so a store
//! keeps to the one that it began with.

use std::{
    fs, io,
    path::{Path, PathBuf},
    process::Command,
};

use super::{files::write_durably, snapshot::Header};

const ENGINE_FILE: &str = "engine";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Engine {
    Valkey,
    Redis,
}

impl Engine {
    fn name(self) -> &'static str {
        match self {
            Self::Valkey => "valkey",
            Self::Redis => "redis",
        }
    }

    fn other(self) -> Self {
        if self == Self::Redis { Self::Valkey } else { Self::Redis }
    }

    pub fn record(self, dir: &Path) -> io::Result<()> {
        if recorded(dir)? == Some(self) {
            return Ok(());
        }
        write_durably(&dir.join(ENGINE_FILE), format!("{}\n", self.name()).as_bytes())
    }

    /// Some packages install Valkey as `redis-server`, so each program is asked what it is.
    fn program(self) -> Option<PathBuf> {
        let path = std::env::var_os("PATH")?;
        let named = |engine: Self| {
            std::env::split_paths(&path)
                .map(move |dir| dir.join(format!("{}-server", engine.name())))
        };
        let is_this_engine = |program: &PathBuf| {
            Command::new(program).arg("--version").output().is_ok_and(|output| {
                output.status.success()
                    && output.stdout.starts_with(b"Redis") == (self == Self::Redis)
            })
        };
        let found = named(self).chain(named(self.other())).find(is_this_engine)?;
        std::path::absolute(found).ok()
    }
}

pub fn recorded(dir: &Path) -> io::Result<Option<Engine>> {
    let path = dir.join(ENGINE_FILE);
    let text = match fs::read_to_string(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        text => text?,
    };
    let is_named = |engine: &Engine| text.trim().eq_ignore_ascii_case(engine.name());
    let engine = [Engine::Valkey, Engine::Redis].into_iter().find(is_named);
    let unknown = || io::Error::other(format!("{} must say redis or valkey", path.display()));
    engine.map(Some).ok_or_else(unknown)
}

/// `snapshot` is that of the store in `dir`, if it has one. Its writer counts where no engine is
/// recorded.
pub fn choose(dir: &Path, snapshot: Option<Header>) -> io::Result<(Engine, PathBuf)> {
    let recorded = recorded(dir)?;
    let wanted =
        recorded.or(snapshot.as_ref().map(|header| header.engine)).unwrap_or(Engine::Valkey);
    let is_portable = snapshot.as_ref().is_none_or(|header| header.is_portable);
    if !is_portable && snapshot.is_some_and(|header| header.engine != wanted) {
        return Err(io::Error::other(format!(
            "{}-server cannot read this store's files; write `{}` in {} again",
            wanted.name(),
            wanted.other().name(),
            dir.join(ENGINE_FILE).display()
        )));
    }
    let is_free = recorded.is_none() && is_portable;
    let mut allowed = [wanted].into_iter().chain(is_free.then(|| wanted.other()));
    allowed.find_map(|engine| Some((engine, engine.program()?))).ok_or_else(|| {
        let (name, other, record) = (wanted.name(), wanted.other().name(), dir.join(ENGINE_FILE));
        let missing = format!("{} belongs to {name}-server, which is not on PATH", dir.display());
        io::Error::other(match (is_free, is_portable) {
            (true, _) => "neither valkey-server nor redis-server is on PATH; install one, or set \
                          USHER_REDIS_URL"
                .to_owned(),
            (_, true) => format!(
                "{missing}. Install it or, to move to {other}-server for good, write `{other}` in {}",
                record.display()
            ),
            _ => format!("{missing}. Install it, since {other}-server cannot read these files"),
        })
    })
}
