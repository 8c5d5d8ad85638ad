//! Shutdown signals.

use std::io;

use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;

/// Catches SIGTERM and SIGINT from now on, and returns a future that resolves on the first of them.
///
/// A second signal ends the process at once, with the shell's status for that signal. This must be
/// called within a Tokio runtime.
pub fn shutdown_signal() -> io::Result<impl Future<Output = ()> + Send + 'static> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let (notify, notified) = oneshot::channel();
    tokio::spawn(async move {
        let mut notify = Some(notify);
        loop {
            let (name, kind) = tokio::select! {
                _ = terminate.recv() => ("SIGTERM", SignalKind::terminate()),
                _ = interrupt.recv() => ("SIGINT", SignalKind::interrupt()),
            };
            let Some(notify) = notify.take() else {
                tracing::warn!(signal = %name, "exiting without draining");
                std::process::exit(128 + kind.as_raw_value());
            };
            tracing::info!(signal = %name, "shutting down; a second signal exits at once");
            let _ = notify.send(());
        }
    });
    Ok(async move {
        let _ = notified.await;
    })
}
