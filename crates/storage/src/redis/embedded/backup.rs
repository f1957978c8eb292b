//! A snapshot of a running embedded store, laid out as a store's own folder.

use std::{
    fs::{self, DirBuilder, File},
    io,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    time::Duration,
};

use chrono::{DateTime, Utc};
use tokio::time::sleep;

use super::{
    SOCKET_FILE, disk,
    engine::recorded,
    files::{Kind, LogDir, Part, write_durably},
    snapshot::{Header, passes_checksum},
};
use crate::{
    Endpoint, OpenError,
    redis::connection::{Address, Info, Link, Outage},
};

const POLL: Duration = Duration::from_millis(50);
const SNAPSHOT: Part = Part { kind: Kind::Snapshot, number: 1 };

/// The store's folder in a backup.
pub struct Backup {
    dir: PathBuf,
    header: Header,
}

impl Endpoint {
    /// The embedded store that another process is running in `dir`.
    pub fn embedded_in(dir: &Path) -> Result<Self, OpenError> {
        let socket = dir.join(SOCKET_FILE).canonicalize();
        socket.map(|path| Self::unix(&path)).map_err(|_| {
            OpenError::Unreachable(format!("no store is running in {}", dir.display()))
        })
    }
}

/// The snapshot has everything that was acknowledged before this was called.
pub async fn back_up_embedded(store_dir: &Path, destination: &Path) -> Result<(), OpenError> {
    let config = Endpoint::embedded_in(store_dir)?.node(&Address::Only);
    let link = Link::open(config).await.map_err(Outage::from)?;
    let failed = |error: io::Error| OpenError::Backup(error.to_string());
    if !disk::has_room_for_snapshot(store_dir, Info::read(&link).await?.memory_used())
        .map_err(failed)?
    {
        return Err(OpenError::Backup("its disk has no room for a snapshot".into()));
    }
    start_job(&link, "BGSAVE").await?;
    loop {
        let info = Info::read(&link).await?;
        match (info.get("rdb_bgsave_in_progress"), info.get("rdb_last_bgsave_status")) {
            ("0", "ok") => break,
            ("0", _) => {
                return Err(OpenError::Backup(
                    "the store could not write a snapshot; is its disk full?".into(),
                ));
            }
            _ => sleep(POLL).await,
        }
    }
    lay_out(&store_dir.join("dump.rdb"), destination).map_err(failed)
}

/// Leaves nothing in the store's files but what it holds now.
pub async fn rewrite_embedded_log(store_dir: &Path) -> Result<(), OpenError> {
    let config = Endpoint::embedded_in(store_dir)?.node(&Address::Only);
    let link = Link::open(config).await.map_err(Outage::from)?;
    start_job(&link, "BGREWRITEAOF").await?;
    loop {
        let info = Info::read(&link).await?;
        if !info.is_rewriting() {
            return (info.get("aof_last_bgrewrite_status") == "ok")
                .then_some(())
                .ok_or(OpenError::Rewrite);
        }
        sleep(POLL).await;
    }
}

/// The store runs one background job at a time, and one that is under way began too early.
async fn start_job(link: &Link, command: &'static str) -> Result<(), Outage> {
    while let Err(error) = link.ask(command, &[]).await {
        if !["in progress", "child process"].iter().any(|busy| error.details().contains(busy)) {
            return Err(error.into());
        }
        sleep(POLL).await;
    }
    Ok(())
}

/// With append-only files on, a store ignores `dump.rdb`, but takes a snapshot as their base.
fn lay_out(snapshot: &Path, destination: &Path) -> io::Result<()> {
    let log = LogDir::of_store(destination);
    DirBuilder::new().recursive(true).mode(0o700).create(&log.0)?;
    let copied = write_durably(&log.path_of(SNAPSHOT), File::open(snapshot)?);
    copied.and(fs::remove_file(snapshot))?;
    log.write_manifest(&[SNAPSHOT])?;
    Backup::open(destination)?.header.engine.record(destination)
}

impl Backup {
    pub fn open(dir: &Path) -> io::Result<Self> {
        let log = LogDir::of_store(dir);
        let flaw = |path: PathBuf, flaw| io::Error::other(format!("{} {flaw}", path.display()));
        let parts = log
            .listed_parts()?
            .ok_or_else(|| flaw(log.manifest_path(), "is missing or garbled"))?;
        let snapshot = log.path_of(parts.first().copied().unwrap_or(SNAPSHOT));
        let header = match Header::read(&snapshot) {
            Some(header) if passes_checksum(&snapshot)? => header,
            _ => return Err(flaw(snapshot, "is missing, cut short or damaged")),
        };
        Ok(Self { dir: dir.to_owned(), header })
    }

    pub fn taken_at(&self) -> Option<DateTime<Utc>> {
        self.header.written_at
    }

    pub fn restore(&self, store_dir: &Path) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(store_dir)?;
        LogDir::of_store(&self.dir).copy_to(&LogDir::of_store(store_dir))?;
        recorded(&self.dir)?.map_or(Ok(()), |engine| engine.record(store_dir))
    }
}
