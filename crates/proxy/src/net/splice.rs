//! Copying bytes between a client and a backend.

use std::pin::pin;
use std::time::Duration;

use tokio::io::copy_bidirectional_with_sizes;
use tokio::time::timeout;

use super::activity::{Busy, State, Watchdog, Watched};
use super::io::Io;
use super::memory::Pressure;
use crate::options::Limits;

/// One TLS record.
const BUFFER_BYTES: usize = 16 * 1024;

/// The connection has outlasted one of its limits, which this names.
pub struct Stalled(pub &'static str);

/// Copies both ways, passing on half-closes. Returns the bytes from and to the client, unless a
/// side broke off.
pub async fn splice(
    mut client: Watched,
    mut backend: Io,
    limits: &Limits,
) -> Result<Option<(u64, u64)>, Stalled> {
    let activity = client.activity.clone();
    let _busy = Busy::new(&activity);
    let mut watchdog = Watchdog::start();
    let mut copy = pin!(copy_bidirectional_with_sizes(
        &mut client,
        &mut backend,
        BUFFER_BYTES,
        BUFFER_BYTES
    ));
    let period = (limits.idle_timeout.min(limits.stall_timeout) / 4).max(Duration::from_millis(10));
    loop {
        if let Ok(copied) = timeout(period, &mut copy).await {
            return Ok(copied.ok());
        }
        // A tunnel's buffers are small and never grow, so closing it would free little.
        if let State::TimedOut(why) = watchdog.look(&activity, limits, Pressure::None) {
            return Err(Stalled(why));
        }
    }
}
