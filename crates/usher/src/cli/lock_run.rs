//! `usher lock run`: runs a command while holding a lock.

use std::{ffi::OsString, io, os::unix::process::ExitStatusExt, process::ExitCode, time::Duration};

use anyhow::Result;
use clap::Args;
use futures_util::{Stream, StreamExt};
use rustix::process::Signal;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};
use usher_client::{Client, Error, Method};
use usher_domain::{
    limits::{LeaseSeconds, Permits, WaitSeconds},
    locks::{Hold, LockName},
};
use uuid::Uuid;

use super::guarded::{Guarded, cannot_run, command_of, incoming_signals};

const BUSY: u8 = 75;
const LEASE_LOST: u8 = 76;
const KILLED_BY: u8 = 128;

/// Shorter than the idle timeout of common proxies.
const LONGEST_POLL: Duration = Duration::from_secs(WaitSeconds::MAX.get() as u64 / 2);
const CALL_TIMEOUT: Duration = Duration::from_secs(5);
/// How long the lock is kept for what a signalled command leaves running.
const WIND_DOWN: Duration = Duration::from_secs(30);
const RETRY_DELAY: Duration = Duration::from_millis(200);
const FORWARDED: [Signal; 6] =
    [Signal::TERM, Signal::INT, Signal::HUP, Signal::QUIT, Signal::USR1, Signal::USR2];

#[derive(Args)]
#[command(
    after_help = "The command gets USHER_FENCING_TOKEN, USHER_LEASE_TOKEN and USHER_LOCK_NAME.\n\
                        The exit status is the command's, or 75 if the wait ended, or 76 if the lease was lost."
)]
pub struct LockRun {
    name: LockName,
    /// Give up after this long [default: never]
    #[arg(long, value_name = "SECONDS")]
    wait: Option<u32>,
    /// How long the lock outlives this process if it dies
    #[arg(long, value_name = "SECONDS", default_value_t = 30,
          value_parser = clap::value_parser!(u32).range(1..=i64::from(LeaseSeconds::MAX.get())))]
    lease: u32,
    /// Share the lock with other readers
    #[arg(long)]
    shared: bool,
    /// Share the lock among this many holders
    #[arg(long, value_name = "COUNT", conflicts_with = "shared",
          value_parser = clap::value_parser!(u32).range(1..=i64::from(Permits::MAX.get())))]
    permits: Option<u32>,
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

impl LockRun {
    pub async fn run(self, client: &Client) -> Result<ExitCode> {
        let mut signals = incoming_signals(&FORWARDED)?;
        let hold = tokio::select! {
            hold = self.acquire(client) => hold?,
            Some(signal) = signals.next() => return Ok((KILLED_BY + signal.as_raw() as u8).into()),
        };
        let Some(hold) = hold else {
            eprintln!("usher: the lock '{}' is busy", self.name);
            return Ok(BUSY.into());
        };
        let lease =
            Lease { run: &self, client, hold, length: Duration::from_secs(self.lease.into()) };
        let status = lease.supervise(signals).await?;
        Ok(match lease.release().await {
            Err(reason) if reason.is("lease_lost") && status != LEASE_LOST => lease.report(&reason),
            Err(Error::Unsure(reason)) => {
                eprintln!("usher: the lock stays held until its lease ends: {reason}");
                status
            }
            _ => status,
        }
        .into())
    }

    /// Repeats one request id, which keeps its place in line across polls and outages.
    async fn acquire(&self, client: &Client) -> Result<Option<Hold>> {
        let (request_id, started) = (Uuid::new_v4(), Instant::now());
        let left = || {
            self.wait.map_or(Duration::MAX, |wait| {
                Duration::from_secs(wait.into()).saturating_sub(started.elapsed())
            })
        };
        // The first call does not wait, so that a wrong address is reported at once.
        let mut poll = None;
        loop {
            let request = json!({
                "requestId": request_id,
                "waitSeconds": poll.unwrap_or(Duration::ZERO).as_secs_f64().ceil(),
                "leaseSeconds": self.lease,
                "mode": self.shared.then_some("shared"),
                "permits": self.permits,
            });
            let timeout = poll.unwrap_or_default() + CALL_TIMEOUT;
            let url = client.url("api/v1/locks/{}/acquire", &[self.name.as_str()]);
            match client.call_within(timeout, Method::POST, url, Some(&request)).await {
                Ok(hold) => return Ok(Some(hold)),
                Err(failure) if failure.is("lock_busy") && left().is_zero() => return Ok(None),
                Err(failure) if failure.is("lock_busy") => {}
                Err(Error::Unsure(_)) if poll.is_some() && !left().is_zero() => {
                    sleep(RETRY_DELAY).await
                }
                Err(failure) => return Err(failure.into()),
            }
            poll = Some(left().min(LONGEST_POLL));
        }
    }
}

/// Forwards signals until the command ends, and returns its exit status.
async fn see_out(
    command: &mut Guarded,
    mut signals: impl Stream<Item = Signal> + Unpin,
) -> io::Result<u8> {
    let mut was_told_to_stop = false;
    let status = loop {
        tokio::select! {
            status = command.wait() => break status?,
            Some(signal) = signals.next() => {
                was_told_to_stop |= ![Signal::USR1, Signal::USR2].contains(&signal);
                command.signal(signal);
            }
        }
    };
    // A shell dies of a signal at once, while what it started may still be finishing its work.
    if (was_told_to_stop || status.signal().is_some())
        && timeout(WIND_DOWN, command.wait_for_all()).await.is_err()
    {
        command.signal(Signal::KILL);
    }
    Ok(status.code().or(status.signal().map(|signal| i32::from(KILLED_BY) + signal)).unwrap_or(1)
        as u8)
}

struct Lease<'a> {
    run: &'a LockRun,
    client: &'a Client,
    hold: Hold,
    length: Duration,
}

/// Why the lease cannot be counted on, and until when it surely lasts.
struct Loss {
    reason: Error,
    safe_until: Instant,
}

impl Lease<'_> {
    async fn supervise(&self, signals: impl Stream<Item = Signal> + Unpin) -> Result<u8> {
        // The grant came at some unknown point of the wait. A renewal dates it on this clock.
        let renewed_at = match self.renew(Instant::now()).await {
            Ok(renewed_at) => renewed_at,
            Err(loss) => return Ok(self.report(&loss.reason)),
        };
        let env = [
            ("USHER_FENCING_TOKEN", self.hold.fencing_token.to_string()),
            ("USHER_LEASE_TOKEN", self.hold.lease_token.clone()),
            ("USHER_LOCK_NAME", self.run.name.to_string()),
        ];
        let mut command =
            match Guarded::spawn_in_foreground(command_of(&self.run.command).envs(env)).await {
                Ok(command) => command,
                Err(error) => return Ok(cannot_run(&self.run.command, &error)),
            };

        let outcome = tokio::select! {
            status = see_out(&mut command, signals) => Ok(status?),
            loss = self.keep_alive(renewed_at) => Err(loss),
        };
        if let Err(loss) = &outcome {
            command.signal(Signal::TERM);
            let _ = timeout_at(loss.safe_until, command.wait_for_all()).await;
            command.signal(Signal::KILL);
            command.wait().await?;
        }
        command.let_go().await;
        Ok(outcome.unwrap_or_else(|loss| self.report(&loss.reason)))
    }

    async fn keep_alive(&self, mut renewed_at: Instant) -> Loss {
        loop {
            sleep_until(renewed_at + self.length / 4).await;
            match self.renew(renewed_at).await {
                Ok(at) => renewed_at = at,
                Err(loss) => return loss,
            }
        }
    }

    /// Returns when the successful request left, which is no later than the store's own time for
    /// it. Gives up early enough that the command still has time to stop.
    async fn renew(&self, renewed_at: Instant) -> Result<Instant, Loss> {
        let give_up_at = renewed_at + self.length * 7 / 10;
        let outcome =
            self.call("renew", json!({"leaseToken": self.hold.lease_token}), give_up_at).await;
        outcome.map_err(|reason| {
            // After a forced release another holder may be running already.
            let grace =
                if reason.is("lease_lost") { Duration::from_secs(1) } else { Duration::MAX };
            let last_moment = (renewed_at + self.length * 9 / 10).duration_since(Instant::now());
            Loss { reason, safe_until: Instant::now() + grace.min(last_moment) }
        })
    }

    async fn release(&self) -> Result<(), Error> {
        let request = json!({"leaseToken": self.hold.lease_token, "requestId": Uuid::new_v4()});
        self.call("release", request, Instant::now() + CALL_TIMEOUT.min(self.length))
            .await
            .map(drop)
    }

    async fn call(
        &self,
        action: &str,
        request: Value,
        give_up_at: Instant,
    ) -> Result<Instant, Error> {
        let url = self.client.url("api/v1/locks/{}/{}", &[self.run.name.as_str(), action]);
        loop {
            let sent_at = Instant::now();
            let timeout = give_up_at.duration_since(sent_at).min(CALL_TIMEOUT);
            match self
                .client
                .call_within::<IgnoredAny>(timeout, Method::POST, url.clone(), Some(&request))
                .await
            {
                Err(Error::Unsure(_)) if Instant::now() + RETRY_DELAY < give_up_at => {
                    sleep(RETRY_DELAY).await
                }
                outcome => return outcome.map(|_| sent_at),
            }
        }
    }

    fn report(&self, reason: &Error) -> u8 {
        eprintln!("usher: lost the lock '{}': {}", self.run.name, reason);
        LEASE_LOST
    }
}
