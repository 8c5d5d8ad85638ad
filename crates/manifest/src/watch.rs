//! Says when files may have changed.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::Duration;

use notify::{RecommendedWatcher, RecursiveMode, Watcher as _};
use tracing::warn;

/// How often to look anyway. Notifications miss network file systems, replaced folders and the
/// targets of links.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// Wakes its owner on any change under some paths. Which file changed is for [`crate::Files`] to
/// find out.
pub struct Watcher {
    wakeups: Receiver<()>,
    /// Keeps the channel open where there are no notifications.
    _sender: SyncSender<()>,
    _notifier: Option<RecommendedWatcher>,
}

impl Watcher {
    pub fn new(roots: &[PathBuf]) -> Self {
        let (sender, wakeups) = sync_channel(1);
        let notifier = subscribe(roots, sender.clone())
            .inspect_err(
                |error| warn!(%error, "cannot watch the files; looking for changes once a second"),
            )
            .ok();
        Self {
            wakeups,
            _sender: sender,
            _notifier: notifier,
        }
    }

    /// Blocks until it is worth looking again.
    pub fn wait(&self) {
        self.wakeups.recv_timeout(POLL_INTERVAL).ok();
    }
}

fn subscribe(roots: &[PathBuf], sender: SyncSender<()>) -> notify::Result<RecommendedWatcher> {
    let mut notifier = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
        if !event.is_ok_and(|event| event.kind.is_access()) {
            sender.try_send(()).ok();
        }
    })?;
    for root in roots {
        if root.is_dir() {
            notifier.watch(root, RecursiveMode::Recursive)?;
        } else {
            // Editors save by renaming over a file, which only its folder sees.
            let folder = root
                .parent()
                .filter(|parent| !parent.as_os_str().is_empty())
                .unwrap_or(Path::new("."));
            notifier.watch(folder, RecursiveMode::NonRecursive)?;
        }
    }
    Ok(notifier)
}
