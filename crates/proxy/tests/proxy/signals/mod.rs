//! What the proxy tells of its traffic.

mod access_log;
mod metrics;
mod traces;
