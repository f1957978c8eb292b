//! A Redis or Valkey server that runs as this process's child.

use std::{
    fs::{DirBuilder, File, TryLockError},
    io,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    process::Stdio,
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    net::UnixStream,
    process::{Child, Command},
    task::JoinHandle,
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use crate::{Endpoint, OpenError};

pub const SOCKET_FILE: &str = "redis.sock";
const PROGRAMS: [&str; 2] = ["valkey-server", "redis-server"];
const POLL: Duration = Duration::from_millis(10);
const START_TIMEOUT: Duration = Duration::from_secs(15);
const STOP_TIMEOUT: Duration = Duration::from_secs(20);
const RESTART_DELAY: Duration = Duration::from_millis(250);
/// The shortest limit on a socket's path among the systems that Usher runs on.
const SOCKET_PATH_BYTES: usize = 100;

pub struct EmbeddedServer {
    endpoint: Endpoint,
    stop: CancellationToken,
    supervisor: JoinHandle<()>,
}

struct Launcher {
    dir: PathBuf,
    socket: PathBuf,
    _socket_dir: Option<TempDir>,
    memory_bytes: u64,
    /// The child inherits this, so the files stay locked for as long as anything may write them.
    lock: File,
}

struct Running {
    server: Child,
    /// Leads the server's process group, and kills it when its input closes, which happens
    /// however this process ends. The group also keeps Ctrl-C from stopping the store first.
    _watchdog: Child,
    last_log_line: Arc<Mutex<String>>,
    log: JoinHandle<()>,
}

impl EmbeddedServer {
    /// Returns once the server listens. It may still be loading its data.
    pub async fn start(dir: &Path, memory_bytes: u64) -> Result<Self, OpenError> {
        let started = async {
            let launcher = Launcher::prepare(dir, memory_bytes).await?;
            let running = launcher.launch().await?;
            io::Result::Ok((launcher, running))
        };
        let (launcher, running) =
            started.await.map_err(|error| OpenError::Embedded(error.to_string()))?;
        let endpoint = Endpoint::unix(&launcher.socket);
        let stop = CancellationToken::new();
        let supervisor = tokio::spawn(launcher.supervise(running, stop.clone()));
        Ok(Self { endpoint, stop, supervisor })
    }

    pub fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    pub async fn stop(self) {
        self.stop.cancel();
        let _ = self.supervisor.await;
    }
}

impl Launcher {
    async fn prepare(dir: &Path, memory_bytes: u64) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
        let dir = dir.canonicalize()?;
        let lock = File::create(dir.join("lock"))?;
        // After a `kill -9`, the last server's child may take a moment to go.
        let deadline = Instant::now() + START_TIMEOUT;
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
        Ok(Self { dir, socket, _socket_dir: socket_dir, memory_bytes, lock })
    }

    async fn supervise(self, mut running: Running, stop: CancellationToken) {
        while let Some(status) = stop.run_until_cancelled(running.server.wait()).await {
            let status = status.map_or_else(|error| error.to_string(), |status| status.to_string());
            let last_words = running.last_words().await;
            tracing::error!(status, last_words, "the embedded store stopped; starting it again");
            match stop.run_until_cancelled(self.relaunch()).await {
                Some(restarted) => running = restarted,
                None => return,
            }
        }
        if let Some(pid) = running.server.id().and_then(|id| Pid::from_raw(id as i32)) {
            let _ = kill_process(pid, Signal::TERM);
            let _ = timeout(STOP_TIMEOUT, running.server.wait()).await;
        }
    }

    async fn relaunch(&self) -> Running {
        loop {
            sleep(RESTART_DELAY).await;
            match self.launch().await {
                Ok(running) => return running,
                Err(error) => tracing::error!(%error, "cannot start the embedded store"),
            }
        }
    }

    async fn launch(&self) -> io::Result<Running> {
        let watchdog = Command::new("/bin/sh")
            .args(["-c", "read -r _; kill -s KILL 0"])
            .env_clear()
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        let mut server = self.spawn_server(watchdog.id().unwrap_or_default() as i32)?;

        let last_log_line = Arc::<Mutex<String>>::default();
        let output = server.stdout.take().ok_or_else(|| io::Error::other("it has no output"))?;
        let log = tokio::spawn(relay_log(output, last_log_line.clone()));
        let mut running = Running { server, _watchdog: watchdog, last_log_line, log };

        let deadline = Instant::now() + START_TIMEOUT;
        while UnixStream::connect(&self.socket).await.is_err() {
            if running.server.try_wait()?.is_some() || Instant::now() > deadline {
                return Err(io::Error::other(running.last_words().await));
            }
            sleep(POLL).await;
        }
        Ok(running)
    }

    fn spawn_server(&self, process_group: i32) -> io::Result<Child> {
        for program in PROGRAMS {
            let spawned = Command::new(program)
                .args(["--port", "0", "--unixsocketperm", "600", "--unixsocket"])
                .arg(&self.socket)
                .args(["--appendonly", "yes", "--appendfsync", "always", "--save", ""])
                .args(["--maxmemory-policy", "noeviction", "--maxmemory"])
                .arg(self.memory_bytes.to_string())
                // A crash report would quote commands, which hold message bodies.
                .args(["--loglevel", "warning", "--crash-log-enabled", "no"])
                .current_dir(&self.dir)
                .stdin(self.lock.try_clone()?)
                .stdout(Stdio::piped())
                .process_group(process_group)
                .spawn();
            match spawned {
                // A search that finds nothing is "denied" if it passed a folder that this user cannot read.
                Err(error)
                    if matches!(
                        error.kind(),
                        io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied
                    ) => {}
                spawned => return spawned,
            }
        }
        Err(io::Error::other(
            "neither valkey-server nor redis-server is on PATH; install one, or set USHER_REDIS_URL",
        ))
    }
}

impl Running {
    /// Also ends the whole process group, since dropping the watchdog closes its input.
    async fn last_words(self) -> String {
        let Self { _watchdog: watchdog, last_log_line, log, .. } = self;
        drop(watchdog);
        let _ = timeout(Duration::from_secs(1), log).await;
        last_log_line.lock().clone()
    }
}

async fn relay_log(output: tokio::process::ChildStdout, last_line: Arc<Mutex<String>>) {
    let mut lines = BufReader::new(output).split(b'\n');
    while let Ok(Some(line)) = lines.next_segment().await {
        let line = String::from_utf8_lossy(&line).into_owned();
        tracing::debug!(line, "embedded store");
        *last_line.lock() = line;
    }
}
