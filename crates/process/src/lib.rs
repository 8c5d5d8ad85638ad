//! What every tombolo binary needs to be a good process: logs, signals, readiness, probes and
//! metrics.
//!
//! This crate knows nothing of Kubernetes or of the Model.

mod log;
mod log_queue;
mod readiness;
mod scrape;
mod server;
mod signal;
mod tasks;

pub use log::{LogArgs, LogFormat};
pub use log_queue::LogQueue;
pub use readiness::{Gate, Readiness};
pub use server::{BindError, Request, Response, Server, text_response};
pub use signal::shutdown_signal;
pub use tasks::count_tasks;
