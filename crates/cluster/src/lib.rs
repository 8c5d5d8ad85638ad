//! Watches, status writing, events and leader election.
//!
//! ```text
//! API ──> watch ──> source ──> (translation) ──> writer ──> API
//!                                       lease ────┘
//! ```
//!
//! Nothing here decides anything, and nothing here gives up: with the API server gone, every part
//! keeps retrying.

#![forbid(unsafe_code)]

mod backoff;
mod connect;
mod events;
pub mod lease;
pub mod progress;
pub mod source;
mod tolerant;
mod transport;
pub mod watch;
pub mod writer;

pub use backoff::Backoff;
pub use connect::{ClusterArgs, ConnectError};
pub use events::Events;
pub use transport::client_builder;

/// The name that our writes carry.
pub const FIELD_MANAGER: &str = "tombolo";

/// The HTTP status with which the API server refused a call.
pub fn status_code(error: &kube::Error) -> Option<u16> {
    if let kube::Error::Api(status) = error {
        Some(status.code)
    } else {
        None
    }
}

/// Turns 404 into `None`. Unlike `get_opt`, this also covers a kind that the cluster does not
/// serve.
pub fn absent_is_none<T>(result: kube::Result<T>) -> kube::Result<Option<T>> {
    match result {
        Err(error) if status_code(&error) == Some(404) => Ok(None),
        result => result.map(Some),
    }
}

/// A failed call in one line: the server's own message, or else the innermost cause.
pub fn describe(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) if status.message.trim().is_empty() => {
            format!("status {} with no message", status.code)
        }
        kube::Error::Api(status) => status.message.trim().to_owned(),
        _ => {
            let causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| {
                error.source()
            });
            causes.last().map(ToString::to_string).unwrap_or_default()
        }
    }
}
