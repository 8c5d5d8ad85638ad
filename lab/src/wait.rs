//! Waiting for a condition.

use std::time::{Duration, Instant};

use anyhow::Result;

/// Generous, because a loaded machine must not fail a test.
const TIMEOUT: Duration = Duration::from_secs(90);

/// Tries `attempt` until it succeeds, for up to 90 seconds. The error says `what` was awaited and
/// the last failure.
pub fn eventually<T>(what: &str, attempt: impl FnMut() -> Result<T>) -> Result<T> {
    eventually_within(TIMEOUT, what, attempt)
}

/// Is [`eventually`] with a deadline of the caller's choice.
pub fn eventually_within<T>(
    timeout: Duration,
    what: &str,
    mut attempt: impl FnMut() -> Result<T>,
) -> Result<T> {
    let started = Instant::now();
    loop {
        match attempt() {
            Ok(value) => return Ok(value),
            Err(error) if started.elapsed() > timeout => {
                return Err(error.context(format!("waited {timeout:?} for {what}")));
            }
            Err(_) => {
                let pause = started.elapsed() / 4;
                std::thread::sleep(
                    pause.clamp(Duration::from_millis(20), Duration::from_millis(250)),
                );
            }
        }
    }
}
