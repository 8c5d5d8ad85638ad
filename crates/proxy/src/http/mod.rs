//! HTTP in all its versions, from a client's connection to a backend's response.
//!
//! `connection` feeds requests to `handler`, which routes each and applies its `filters`. A `call`
//! then tries endpoints until one answers. The `record` of a request lives until the last byte of
//! its response.

mod call;
mod connection;
mod cors;
mod filters;
mod handler;
mod headers;
mod mirror;
mod record;
mod request_body;
mod response_body;
mod rewrite;

pub use connection::serve;
pub use filters::Filters;
pub use headers::{has_token, is_hop_by_hop, tokens};
pub use mirror::MirrorBudget;
pub use request_body::RequestBody;

/// How many bytes an HTTP/2 peer may send ahead of what we have passed on.
pub const STREAM_WINDOW: u32 = 512 * 1024;
pub const CONNECTION_WINDOW: u32 = 4 * 1024 * 1024;

pub type BoxError = Box<dyn std::error::Error + Send + Sync>;
