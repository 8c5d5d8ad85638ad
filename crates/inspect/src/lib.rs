//! Seeing what is served and why: `tombolo explain`, `tombolo status`, `tombolo check` and the status
//! page.
//!
//! All of them read a [`Translation`](tombolo_translate::Translation), so they cannot disagree with
//! what `run` does, and cannot hold it up. Nothing here does I/O.

#![forbid(unsafe_code)]

use std::net::SocketAddr;

use tombolo_model::UpstreamId;

mod clusters;
pub mod diagnostic;
pub mod explain;
mod fleet;
pub mod guards;
mod health;
pub mod overview;
pub mod reach;
mod text;

pub use clusters::{Cluster, clusters};
pub use health::Health;
pub use text::printable;

/// The endpoints of an upstream that a running proxy finds unhealthy. A command has no proxy, and
/// gets none.
pub type Unhealthy<'a> = &'a dyn Fn(&UpstreamId) -> Vec<SocketAddr>;
