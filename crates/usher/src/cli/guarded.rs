//! A command that must not outlive this process.

use std::{
    ffi::OsString,
    io::{self, IsTerminal},
    process::{ExitStatus, Stdio},
};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tokio::{
    io::AsyncWriteExt,
    process::{Child, Command},
};

/// Reads a process or group, and kills it when its input closes, however this process ends.
const WATCHDOG: &str = r#"read -r target; read -r _; kill -s KILL -- "$target""#;

pub struct Guarded {
    child: Child,
    pid: Pid,
    /// A group of its own lets signals reach all that the command starts. But only the
    /// foreground group may read from a terminal, so there it has to share this process's.
    has_own_group: bool,
    watchdog: Child,
}

impl Guarded {
    pub async fn spawn(words: &[OsString], env: &[(&str, String)]) -> io::Result<Self> {
        let mut watchdog = Command::new("/bin/sh")
            .args(["-c", WATCHDOG])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;

        let (program, arguments) = words.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        let has_own_group = !io::stdin().is_terminal();
        let mut command = Command::new(program);
        command.args(arguments).envs(env.iter().cloned());
        if has_own_group {
            command.process_group(0);
        }
        let child = command.spawn()?;
        let id = child.id().unwrap_or_default();
        let pid = Pid::from_raw(id as i32).ok_or(io::ErrorKind::NotFound)?;
        if let Some(input) = &mut watchdog.stdin {
            input
                .write_all(format!("{}{id}\n", if has_own_group { "-" } else { "" }).as_bytes())
                .await?;
        }
        Ok(Self { child, pid, has_own_group, watchdog })
    }

    pub fn signal(&self, signal: Signal) {
        let _ = if self.has_own_group {
            kill_process_group(self.pid, signal)
        } else {
            kill_process(self.pid, signal)
        };
    }

    /// Passes on a signal that this process got, unless the terminal sent it to both.
    pub fn forward(&self, signal: Signal) {
        if self.has_own_group || ![Signal::INT, Signal::QUIT].contains(&signal) {
            self.signal(signal);
        }
    }

    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.child.wait().await
    }

    /// Leaves alone whatever the command has put in the background.
    pub async fn let_go(mut self) {
        // Waiting for a child would close its input, which is what sets the watchdog off.
        let _input = self.watchdog.stdin.take();
        let _ = self.watchdog.kill().await;
    }
}
