//! A snapshot of a running embedded store, laid out as a store's own folder.

use std::{
    fs::{self, DirBuilder, File},
    io::{self, Write},
    os::unix::fs::DirBuilderExt,
    path::Path,
    time::Duration,
};

use tokio::time::sleep;

use crate::{
    Endpoint, OpenError,
    connection::{Address, Info, Link, Outage},
    embedded::SOCKET_FILE,
};

const POLL: Duration = Duration::from_millis(50);
const SNAPSHOT_FILE: &str = "appendonly.aof.1.base.rdb";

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
    // The store runs one background job at a time, and one that is under way began too early.
    while let Err(error) = link.ask("BGSAVE", &[]).await {
        if !["in progress", "child process"].iter().any(|busy| error.details().contains(busy)) {
            return Err(Outage::from(error).into());
        }
        sleep(POLL).await;
    }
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
    lay_out(&store_dir.join("dump.rdb"), destination)
        .map_err(|error| OpenError::Backup(error.to_string()))
}

/// With append-only files on, a store ignores `dump.rdb`, but takes a snapshot as their base.
fn lay_out(snapshot: &Path, destination: &Path) -> io::Result<()> {
    let dir = destination.join("appendonlydir");
    DirBuilder::new().recursive(true).mode(0o700).create(&dir)?;
    fs::copy(snapshot, dir.join(SNAPSHOT_FILE))?;
    File::open(dir.join(SNAPSHOT_FILE))?.sync_all()?;
    let mut manifest = File::create(dir.join("appendonly.aof.manifest"))?;
    writeln!(manifest, "file {SNAPSHOT_FILE} seq 1 type b")?;
    manifest.sync_all()?;
    File::open(&dir)?.sync_all()?;
    fs::remove_file(snapshot)
}
