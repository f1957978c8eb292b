//! A command, with all that it starts, that must not outlive this process.

use std::{
    ffi::OsString,
    fs::File,
    io,
    process::{ExitStatus, Stdio},
    time::Duration,
};

use rustix::{
    process::{Pid, Signal, getpgrp, kill_process_group, test_kill_process_group},
    termios::{tcgetpgrp, tcsetpgrp},
};
use tokio::{
    io::AsyncWriteExt,
    process::{Child, Command},
    signal::unix::{SignalKind, signal},
};

/// Reads a process group, and kills it when its input closes, however this process ends.
const WATCHDOG: &str = r#"read -r group; read -r _; kill -s KILL -- "-$group""#;
const POLL: Duration = Duration::from_millis(20);

/// Returns whether the signal was ignored already, as `nohup` leaves SIGHUP. Commands inherit this.
#[expect(unsafe_code, reason = "no safe call sets or reads a signal's disposition")]
pub fn ignore(signal: Signal) -> bool {
    // SAFETY: SIG_IGN installs no handler, so no code runs in a signal's context.
    unsafe { libc::signal(signal.as_raw(), libc::SIG_IGN) == libc::SIG_IGN }
}

pub struct Guarded {
    child: Child,
    group: Pid,
    /// Set while the command has the terminal.
    terminal: Option<File>,
    watchdog: Child,
}

impl Guarded {
    pub async fn spawn(words: &[OsString], env: &[(&str, String)]) -> io::Result<Self> {
        // A stopped runner cannot renew, and a stopped command would wake without its lock.
        ignore(Signal::TSTP);
        ignore(Signal::TTOU);
        drop(signal(SignalKind::from_raw(Signal::TTIN.as_raw()))?);

        let mut watchdog = Command::new("/bin/sh")
            .args(["-c", WATCHDOG])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        let (program, arguments) = words.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        let child = Command::new(program)
            .args(arguments)
            .envs(env.iter().cloned())
            .process_group(0)
            .spawn()?;
        let id = child.id().unwrap_or_default();
        let group = Pid::from_raw(id as i32).ok_or(io::ErrorKind::NotFound)?;
        if let Some(input) = &mut watchdog.stdin {
            input.write_all(format!("{id}\n").as_bytes()).await?;
        }

        // Only the foreground group may read from a terminal, and it is what gets Ctrl-C.
        let hand_over = |terminal: &File| {
            tcgetpgrp(terminal) == Ok(getpgrp()) && tcsetpgrp(terminal, group).is_ok()
        };
        let command = Self {
            child,
            group,
            terminal: File::open("/dev/tty").ok().filter(hand_over),
            watchdog,
        };
        if command.terminal.is_some() {
            let _ = kill_process_group(group, Signal::CONT);
        }
        Ok(command)
    }

    pub fn signal(&self, signal: Signal) {
        // A stopped process would otherwise never act on it.
        for each in [signal, Signal::CONT] {
            let _ = kill_process_group(self.group, each);
        }
    }

    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.child.wait().await
    }

    /// Returns once the command and all that it started have ended.
    pub async fn wait_for_all(&mut self) {
        let _ = self.child.wait().await;
        while test_kill_process_group(self.group).is_ok() {
            tokio::time::sleep(POLL).await;
        }
    }

    /// Leaves alone whatever the command has put in the background.
    pub async fn let_go(mut self) {
        if let Some(terminal) = &self.terminal {
            let _ = tcsetpgrp(terminal, getpgrp());
            let _ = kill_process_group(getpgrp(), Signal::CONT);
        }
        // Waiting for a child would close its input, which is what sets the watchdog off.
        let _input = self.watchdog.stdin.take();
        let _ = self.watchdog.kill().await;
    }
}
