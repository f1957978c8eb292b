//! A Redis or Valkey server that runs as this process's child, and its files.

mod backup;
mod command_log;
mod damage;
mod disk;
mod engine;
mod files;
mod process;
mod repair;
mod reserve;
mod snapshot;

use std::{
    fs::{DirBuilder, File, TryLockError},
    io,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use tempfile::TempDir;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

pub(crate) use self::disk::{free_bytes, room_needed};
pub use self::{
    backup::{Backup, back_up_embedded, rewrite_embedded_log},
    damage::{Damage, START_AFRESH},
    files::{LOG_DIR, write_durably},
    repair::Repair,
};
use self::{
    engine::Engine,
    files::LogDir,
    process::{Process, Setup},
};
use crate::{
    Endpoint, OpenError,
    redis::connection::{Address, Headroom, Link},
};

const SOCKET_FILE: &str = "redis.sock";
const POLL: Duration = Duration::from_millis(10);
const LOCK_TIMEOUT: Duration = Duration::from_secs(15);
/// The delay doubles, up to the longest, with each run that is shorter than `STEADY_RUN`.
const RESTART_DELAY: Duration = Duration::from_millis(250);
const LONGEST_RESTART_DELAY: Duration = Duration::from_secs(2);
const STEADY_RUN: Duration = Duration::from_secs(10);
/// The shortest limit on a socket's path among the systems that Usher runs on.
const SOCKET_PATH_BYTES: usize = 100;
/// In what a store says as it gives up loading.
const SIGNS_OF_DAMAGE: [&str; 4] =
    ["RDB", "reading the append only file", "loading", "nknown command"];

pub struct EmbeddedStore {
    dir: PathBuf,
    socket: PathBuf,
    _socket_dir: Option<TempDir>,
    memory_bytes: u64,
    lock: File,
    headroom: Arc<Headroom>,
}

/// A store that has loaded its data. Dropping it kills it.
pub struct Running(Process);

enum LaunchError {
    Damaged(Damage),
    Other(io::Error),
}

impl From<io::Error> for LaunchError {
    fn from(error: io::Error) -> Self {
        Self::Other(error)
    }
}

impl From<LaunchError> for OpenError {
    fn from(error: LaunchError) -> Self {
        Self::Embedded(match error {
            LaunchError::Damaged(damage @ Damage { remedy: Some(_), .. }) => {
                format!(
                    "{damage}. Run `usher repair`, which says what would be lost and keeps a copy"
                )
            }
            LaunchError::Damaged(damage) if damage.unknown_command().is_some() => {
                format!("{damage}. Run `usher repair`")
            }
            LaunchError::Damaged(damage) => {
                format!("{damage}. `usher repair` cannot mend that. {START_AFRESH}")
            }
            LaunchError::Other(error) => error.to_string(),
        })
    }
}

/// For a file's name.
fn timestamp() -> String {
    chrono::Utc::now().to_rfc3339_opts(chrono::SecondsFormat::Millis, true).replace(':', "")
}

impl EmbeddedStore {
    /// Takes the folder for this process, and starts nothing.
    pub async fn lock(dir: &Path, memory_bytes: u64) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
        let dir = dir.canonicalize()?;
        let lock = File::create(dir.join("lock"))?;
        // After a `kill -9`, the last server's child may take a moment to go.
        let deadline = Instant::now() + LOCK_TIMEOUT;
        while let Err(error) = lock.try_lock() {
            if !matches!(error, TryLockError::WouldBlock) || Instant::now() > deadline {
                return Err(io::Error::other(format!("cannot lock {}: {error}", dir.display())));
            }
            sleep(POLL).await;
        }
        let is_too_deep = dir.join(SOCKET_FILE).as_os_str().len() > SOCKET_PATH_BYTES;
        let socket_dir = is_too_deep.then(TempDir::new).transpose()?;
        let socket = socket_dir.as_ref().map_or(dir.as_path(), TempDir::path).join(SOCKET_FILE);
        if is_too_deep {
            // So that `usher backup` can find it.
            let _ = std::fs::remove_file(dir.join(SOCKET_FILE));
            std::os::unix::fs::symlink(&socket, dir.join(SOCKET_FILE))?;
        }
        Ok(Self {
            dir,
            socket,
            _socket_dir: socket_dir,
            memory_bytes,
            lock,
            headroom: Arc::default(),
        })
    }

    pub fn endpoint(&self) -> Endpoint {
        Endpoint::unix(&self.socket).with_headroom(self.headroom.clone())
    }

    /// Returns once it has loaded its data. Only a store that `is_new` may have no files.
    pub async fn start(&self, is_new: bool) -> Result<Running, OpenError> {
        Ok(self.launch(is_new, None).await?)
    }

    /// Looks after the disk, and starts the store again whenever it dies, until `stop` is cancelled.
    /// Fails if its files turn out to be damaged.
    pub async fn supervise(
        &self,
        running: Running,
        stop: &CancellationToken,
    ) -> Result<(), OpenError> {
        let (Running(mut process), mut delay) = (running, RESTART_DELAY);
        loop {
            let started = Instant::now();
            let status = tokio::select! {
                status = process.exit() => status,
                () = stop.cancelled() => break,
                never = disk::Guard::new(&self.dir, self.endpoint(), &self.headroom).run() => never,
            };
            let status = status.map_or_else(|error| error.to_string(), |status| status.to_string());
            let last_words = process.last_words().await;
            tracing::error!(status, last_words, "the embedded store stopped; starting it again");
            if started.elapsed() >= STEADY_RUN {
                delay = RESTART_DELAY;
            }
            match stop.run_until_cancelled(self.relaunch(&mut delay)).await {
                Some(restarted) => Running(process) = restarted?,
                None => return Ok(()),
            }
        }
        process.stop().await;
        Ok(())
    }

    /// The first damage that keeps the store from loading, and its repair if it has one.
    pub async fn diagnose(&self) -> io::Result<Option<(Damage, Option<Repair>)>> {
        let mut outcome = self.launch(false, None).await;
        if let Err(LaunchError::Damaged(damage)) = &outcome
            && let Some(name) = damage.unknown_command()
        {
            outcome = self.launch(false, Some(name.to_owned())).await;
        }
        match outcome {
            Ok(Running(process)) => {
                process.stop().await;
                Ok(None)
            }
            Err(LaunchError::Damaged(mut damage)) => {
                let (dir, file) = (self.dir.clone(), damage.file.clone());
                let repair = damage.remedy.take().map(|remedy| Repair { dir, file, remedy });
                Ok(Some((damage, repair)))
            }
            Err(LaunchError::Other(error)) => Err(error),
        }
    }

    async fn relaunch(&self, delay: &mut Duration) -> Result<Running, LaunchError> {
        loop {
            sleep(*delay).await;
            *delay = LONGEST_RESTART_DELAY.min(2 * *delay);
            match self.launch(false, None).await {
                Err(LaunchError::Other(error)) => {
                    tracing::error!(%error, "cannot start the embedded store");
                }
                outcome => return outcome,
            }
        }
    }

    async fn launch(&self, is_new: bool, unknown: Option<String>) -> Result<Running, LaunchError> {
        let dir = self.dir.clone();
        let prepared =
            tokio::task::spawn_blocking(move || prepare(&dir, is_new, unknown.as_deref()));
        let (engine, program) = prepared.await.map_err(io::Error::other)??;
        let Self { dir, socket, memory_bytes, lock, .. } = self;
        let setup = Setup { program: &program, dir, socket, memory_bytes: *memory_bytes, lock };
        let mut process = Process::spawn(&setup)?;

        // It listens before it loads, but refuses the PING that opens a link until it has.
        let config = self.endpoint().node(&Address::Only);
        let loaded = async {
            while Link::open(config.clone()).await.is_err() {
                sleep(POLL).await;
            }
        };
        let status = tokio::select! {
            status = process.exit() => status?,
            () = loaded => {
                engine.record(dir)?;
                return Ok(Running(process));
            }
        };
        let (words, program) = (process.last_words().await, program.display());
        let failed = |reason| Err(io::Error::other(reason).into());
        if words.contains("Can't handle RDB format version") {
            failed(format!(
                "{program} is too old for the files in {}, which are not damaged; install the version \
                 that wrote them, or a later one",
                dir.display()
            ))
        } else if SIGNS_OF_DAMAGE.iter().any(|sign| words.contains(sign)) {
            Err(LaunchError::Damaged(Damage::from_last_words(&LogDir::of_store(dir), &words)?))
        } else {
            failed(format!("{program} ended ({status}): {words}"))
        }
    }
}

fn prepare(
    dir: &Path,
    is_new: bool,
    unknown: Option<&str>,
) -> Result<(Engine, PathBuf), LaunchError> {
    disk::make_room(dir)?;
    let log = LogDir::of_store(dir);
    if !(is_new && log.present_parts()?.is_empty())
        && let Some(damage) = damage::inspect(dir, unknown)?
    {
        return Err(LaunchError::Damaged(damage));
    }
    Ok(engine::choose(dir, log.snapshot_header()?)?)
}
