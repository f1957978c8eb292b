//! One run of the store, as this process's child.

use std::{
    collections::VecDeque,
    fs::File,
    io,
    path::Path,
    process::{ExitStatus, Stdio},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, ChildStdout, Command},
    task::JoinHandle,
    time::timeout,
};

const STOP_TIMEOUT: Duration = Duration::from_secs(20);
const LINES_KEPT: usize = 64;
const LINES_QUOTED: usize = 3;

pub struct Setup<'a> {
    pub program: &'a Path,
    pub dir: &'a Path,
    pub socket: &'a Path,
    pub memory_bytes: u64,
    /// The child inherits this, so the files stay locked for as long as anything may write them.
    pub lock: &'a File,
}

pub struct Process {
    server: Child,
    /// Leads the server's process group, and kills it when its input closes, which happens
    /// however this process ends. The group also keeps Ctrl-C from stopping the store first.
    watchdog: Child,
    lines: Arc<Mutex<VecDeque<String>>>,
    relay: JoinHandle<()>,
}

impl Process {
    pub fn spawn(setup: &Setup) -> io::Result<Self> {
        let watchdog = Command::new("/bin/sh")
            .args(["-c", "read -r _; kill -s KILL 0"])
            .env_clear()
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        let mut server = Command::new(setup.program)
            .args(["--port", "0", "--unixsocketperm", "600", "--unixsocket"])
            .arg(setup.socket)
            .args(["--appendonly", "yes", "--appendfsync", "always", "--save", ""])
            // Usher cuts a torn tail, and starts each rewrite, itself. A repair quotes the times.
            .args(["--aof-load-truncated", "no", "--auto-aof-rewrite-percentage", "0"])
            .args(["--aof-timestamp-enabled", "yes"])
            .args(["--maxmemory-policy", "noeviction", "--maxmemory"])
            .arg(setup.memory_bytes.to_string())
            // A crash report would quote commands, which hold message bodies.
            .args(["--loglevel", "warning", "--crash-log-enabled", "no"])
            // Redis exits if the locale is not installed, and Lua compares strings by it.
            .env("LC_ALL", "C")
            .current_dir(setup.dir)
            .stdin(setup.lock.try_clone()?)
            .stdout(Stdio::piped())
            .process_group(watchdog.id().unwrap_or_default() as i32)
            .spawn()?;
        let lines = Arc::<Mutex<VecDeque<String>>>::default();
        let output = server.stdout.take().ok_or_else(|| io::Error::other("it has no output"))?;
        let relay = tokio::spawn(relay_log(output, lines.clone()));
        Ok(Self { server, watchdog, lines, relay })
    }

    pub async fn exit(&mut self) -> io::Result<ExitStatus> {
        self.server.wait().await
    }

    pub async fn stop(mut self) {
        if let Some(pid) = self.server.id().and_then(|id| Pid::from_raw(id as i32)) {
            let _ = kill_process(pid, Signal::TERM);
            let _ = timeout(STOP_TIMEOUT, self.server.wait()).await;
        }
    }

    /// The last that it logged, less its advice on tuning. Also ends the whole process group, since
    /// dropping the watchdog closes its input.
    pub async fn last_words(self) -> String {
        drop(self.watchdog);
        let _ = timeout(Duration::from_secs(1), self.relay).await;
        let lines = self.lines.lock();
        let logged = lines.iter().filter_map(|line| Some(line.split_once(" # ")?.1));
        // Valkey quotes the arguments of a command that it does not know, and they hold bodies.
        let logged = logged.filter_map(|line| line.split(", with args").next());
        let words: Vec<_> =
            logged.filter(|line| !line.to_lowercase().starts_with("warning")).collect();
        words[words.len().saturating_sub(LINES_QUOTED)..].join(" | ")
    }
}

async fn relay_log(output: ChildStdout, kept: Arc<Mutex<VecDeque<String>>>) {
    let mut lines = BufReader::new(output).split(b'\n');
    while let Ok(Some(line)) = lines.next_segment().await {
        let line = String::from_utf8_lossy(&line).into_owned();
        tracing::debug!(line, "embedded store");
        let mut kept = kept.lock();
        if kept.len() == LINES_KEPT {
            kept.pop_front();
        }
        kept.push_back(line);
    }
}
