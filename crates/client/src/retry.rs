//! Repeats calls that are safe to repeat.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::{Error, Result};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// After this many failures in a row. It is partly random, so that many clients do not return together.
pub fn pause_after(failures: u32) -> Duration {
    let pause = FIRST_PAUSE.saturating_mul(2_u32.saturating_pow(failures.saturating_sub(1)));
    pause.min(LONGEST_PAUSE).mul_f64(rand::random_range(0.5..=1.0))
}

/// Makes at least one attempt, and begins none after `deadline`.
pub async fn until<T, F>(deadline: Instant, attempt: impl Fn() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    let mut failures = 0;
    loop {
        let (outcome, pause) = (attempt().await, pause_after(failures + 1));
        match outcome {
            Err(Error::Unsure(_)) if Instant::now() + pause < deadline => sleep(pause).await,
            outcome => return outcome,
        }
        failures += 1;
    }
}
