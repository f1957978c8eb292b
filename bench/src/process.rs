//! A server that was started for the benchmark, with all that it starts in turn.

use std::{
    collections::HashMap,
    fs::{self, File},
    net::TcpListener,
    ops::Range,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::atomic::{AtomicU16, Ordering::Relaxed},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use procfs_core::{
    FromRead,
    process::{Stat, Status},
};
use rustix::{
    param::{clock_ticks_per_second, page_size},
    process::{Pid, Signal, kill_process_group},
    time::{ClockId, clock_gettime},
};
use tempfile::TempDir;
use tokio::{net::TcpStream, time::sleep};

const PORTS: Range<u16> = 14_000..20_000;
pub const POLL: Duration = Duration::from_millis(2);
pub const START_TIMEOUT: Duration = Duration::from_secs(90);
const GLANCE: Duration = Duration::from_millis(100);
const LONGEST_SETTLING: Duration = Duration::from_secs(10);
pub const SLOW_FSYNC: Duration = Duration::from_millis(2);

#[derive(Clone, Copy, PartialEq)]
pub enum Disk {
    AsItIs,
    /// Each fsync takes `SLOW_FSYNC` longer.
    Slow,
}

/// A fresh folder and a free port on loopback, for a server that is yet to start.
pub struct Site {
    folder: TempDir,
    pub port: u16,
}

pub struct Process {
    command: Command,
    child: Child,
    pub site: Site,
}

pub fn beside_this_program(name: &str) -> Result<PathBuf> {
    Ok(std::env::current_exe()?.with_file_name(name))
}

/// A file in `bench/peers`.
pub fn peer_file(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("peers").join(name)
}

/// A different one each time, and below those that the system gives to outgoing connections.
pub fn free_port() -> Result<u16> {
    static NEXT: AtomicU16 = AtomicU16::new(PORTS.start);
    std::iter::repeat_with(|| NEXT.fetch_add(1, Relaxed))
        .take_while(|port| PORTS.contains(port))
        .find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .context("no port is free")
}

impl Disk {
    pub fn command(self, program: impl AsRef<Path>) -> Result<Command> {
        let mut command = Command::new(program.as_ref());
        if self == Self::Slow {
            command.env("LD_PRELOAD", beside_this_program("libslow_fsync.so")?);
            command.env("SLOW_FSYNC_MICROS", SLOW_FSYNC.as_micros().to_string());
        }
        Ok(command)
    }
}

impl Site {
    pub fn new() -> Result<Self> {
        // Not in /tmp, which is often in memory, where an fsync costs nothing.
        Ok(Self { folder: TempDir::new_in(beside_this_program("")?)?, port: free_port()? })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    /// Returns once the server listens. It sees only PATH and what `command` sets, so that it
    /// has its defaults.
    pub async fn start(self, mut command: Command) -> Result<Process> {
        let settings: Vec<_> = (command.get_envs())
            .filter_map(|(name, value)| Some((name.to_owned(), value?.to_owned())))
            .collect();
        let (program, log) = (command.get_program().to_owned(), File::create(self.path("log"))?);
        let child = command
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap_or_default())
            .env("HOME", self.folder.path())
            .envs(settings)
            .current_dir(self.folder.path())
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log)
            .process_group(0)
            .spawn()
            .with_context(|| format!("cannot start {program:?}; `just bench` installs it"))?;

        let mut process = Process { command, child, site: self };
        process.wait_until_listening().await.map(|()| process)
    }
}

impl Process {
    pub async fn restart(&mut self) -> Result<()> {
        self.kill();
        self.child = self.command.spawn()?;
        self.wait_until_listening().await
    }

    async fn wait_until_listening(&mut self) -> Result<()> {
        let began = Instant::now();
        while TcpStream::connect(self.site.address()).await.is_err() {
            if self.child.try_wait()?.is_some() || began.elapsed() > START_TIMEOUT {
                let log = fs::read_to_string(self.site.path("log"))?;
                bail!("{:?} did not start:\n{log}", self.command.get_program());
            }
            sleep(POLL).await;
        }
        Ok(())
    }

    fn kill(&mut self) {
        let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
        let _ = self.child.wait();
    }

    /// With that of its descendants, living or not, such as Usher's embedded store and its rewrites.
    pub fn cpu_time(&self) -> Result<Duration> {
        let folders = fs::read_dir("/proc").context("measuring a server needs Linux")?;
        let pids = folders.filter_map(|folder| folder.ok()?.file_name().to_str()?.parse().ok());
        let all: HashMap<_, _> = pids.filter_map(|pid| Some((pid, stat(pid).ok()?))).collect();
        let is_family = |stat: &&Stat| {
            let mut line = std::iter::successors(Some(*stat), |stat| all.get(&stat.ppid));
            line.any(|stat| stat.pid == self.pid())
        };
        let ticks = |stat: &Stat| stat.utime + stat.stime + (stat.cutime + stat.cstime) as u64;
        let ticks: u64 = all.values().filter(is_family).map(ticks).sum();
        Ok(Duration::from_secs(ticks) / clock_ticks_per_second() as u32)
    }

    /// Waits out the work that it has put off, so that the next entrant does not pay for it.
    /// Returns its CPU time then.
    pub async fn settle(&self) -> Result<Duration> {
        let (began, mut last) = (Instant::now(), self.cpu_time()?);
        loop {
            sleep(GLANCE).await;
            let now = self.cpu_time()?;
            if now.saturating_sub(last) < GLANCE / 4 || began.elapsed() > LONGEST_SETTLING {
                return Ok(now);
            }
            last = now;
        }
    }

    /// Resident bytes, without its descendants'.
    pub fn memory(&self) -> Result<u64> {
        Ok(stat(self.pid())?.rss * page_size() as u64)
    }

    /// The most that it has had resident.
    pub fn peak_memory(&self) -> Result<u64> {
        let status = Status::from_file(format!("/proc/{}/status", self.pid()))?;
        Ok(status.vmhwm.unwrap_or_default() * 1024)
    }

    fn pid(&self) -> i32 {
        self.child.id() as i32
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

pub fn own_cpu_time() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap_or_default()
}

fn stat(pid: i32) -> Result<Stat> {
    Ok(Stat::from_file(format!("/proc/{pid}/stat"))?)
}
