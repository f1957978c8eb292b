//! A command, with all that it starts, that must not outlive this process.

use std::{
    ffi::OsString,
    fs::File,
    io,
    process::{ExitStatus, Stdio},
    time::Duration,
};

use futures_util::{Stream, StreamExt, stream};
use rustix::{
    process::{Pid, Signal, getpgrp, kill_process_group, test_kill_process_group},
    termios::{tcgetpgrp, tcsetpgrp},
};
use tokio::{
    io::AsyncWriteExt,
    process::{Child, ChildStderr, ChildStdin, Command},
    signal::unix::{SignalKind, signal},
};

/// Reads a process group, and kills it when its input closes, however this process ends.
const WATCHDOG: &str = r#"read -r group || exit; read -r _; kill -s KILL -- "-$group""#;
/// The exit statuses that a shell has for these.
const CANNOT_RUN: u8 = 126;
const NOT_FOUND: u8 = 127;
const POLL: Duration = Duration::from_millis(20);

/// Returns whether the signal was ignored already, as `nohup` leaves SIGHUP. Commands inherit this.
#[expect(unsafe_code, reason = "no safe call sets or reads a signal's disposition")]
fn ignore(signal: Signal) -> bool {
    // SAFETY: SIG_IGN installs no handler, so no code runs in a signal's context.
    unsafe { libc::signal(signal.as_raw(), libc::SIG_IGN) == libc::SIG_IGN }
}

/// Whatever the caller has set to be ignored, as `nohup` does, stays so.
pub fn incoming_signals(
    kinds: &[Signal],
) -> io::Result<impl Stream<Item = Signal> + Unpin + use<>> {
    let streams = kinds.iter().copied().filter(|kind| !ignore(*kind)).map(|kind| {
        let mut listener = signal(SignalKind::from_raw(kind.as_raw()))?;
        Ok(stream::poll_fn(move |context| listener.poll_recv(context)).map(move |()| kind))
    });
    Ok(stream::select_all(streams.collect::<io::Result<Vec<_>>>()?))
}

/// `words` are a program and its arguments.
pub fn command_of(words: &[OsString]) -> Command {
    let mut command = Command::new(words.first().cloned().unwrap_or_default());
    command.args(words.iter().skip(1));
    command
}

/// Says why, and gives the exit status for that.
pub fn cannot_run(words: &[OsString], error: &io::Error) -> u8 {
    eprintln!(
        "usher: cannot run {}: {error}",
        words.first().cloned().unwrap_or_default().display()
    );
    if error.kind() == io::ErrorKind::NotFound { NOT_FOUND } else { CANNOT_RUN }
}

pub struct Guarded {
    child: Child,
    group: Pid,
    /// Set while the command has the terminal.
    terminal: Option<File>,
    watchdog: Child,
}

impl Guarded {
    /// It has a process group of its own, so a terminal's Ctrl-C does not reach it.
    pub async fn spawn(command: &mut Command) -> io::Result<Self> {
        // A stopped runner cannot renew, and a stopped command would wake without its lease.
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
        let child = command.process_group(0).spawn()?;
        let id = child.id().unwrap_or_default();
        let group = Pid::from_raw(id as i32).ok_or(io::ErrorKind::NotFound)?;
        if let Some(input) = &mut watchdog.stdin {
            input.write_all(format!("{id}\n").as_bytes()).await?;
        }
        Ok(Self { child, group, terminal: None, watchdog })
    }

    /// Only the foreground group may read from a terminal, and it is what gets Ctrl-C.
    pub async fn spawn_in_foreground(command: &mut Command) -> io::Result<Self> {
        let mut command = Self::spawn(command).await?;
        let hand_over = |terminal: &File| {
            tcgetpgrp(terminal) == Ok(getpgrp()) && tcsetpgrp(terminal, command.group).is_ok()
        };
        command.terminal = File::open("/dev/tty").ok().filter(hand_over);
        if command.terminal.is_some() {
            let _ = kill_process_group(command.group, Signal::CONT);
        }
        Ok(command)
    }

    /// Its standard input and standard error, if both are piped.
    pub fn take_pipes(&mut self) -> Option<(ChildStdin, ChildStderr)> {
        self.child.stdin.take().zip(self.child.stderr.take())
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
