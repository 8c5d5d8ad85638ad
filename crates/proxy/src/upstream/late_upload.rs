//! The rest of a request that was answered before it had been sent.

use std::time::Duration;

use super::Task;

/// How long a request's body may go on after the whole response has come.
const PATIENCE: Duration = Duration::from_secs(30);

/// Waits for `upload`, and ends it if that takes too long.
pub(super) async fn finish<T>(upload: Task<T>) {
    let _ = tokio::time::timeout(PATIENCE, upload).await;
}
