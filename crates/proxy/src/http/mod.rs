//! HTTP in all its versions, from a client's connection to a backend's response.
//!
//! `connection` feeds requests to `handler`, which routes each and applies its `filters`. A `call`
//! then tries endpoints until one answers. The `record` of a request lives until the last byte of
//! its response.

#[path = "../upstream/call.rs"]
mod call;
#[path = "../serve/http.rs"]
mod connection;
#[path = "../policy/cors.rs"]
mod cors;
#[path = "../policy/filters.rs"]
mod filters;
#[path = "../exchange/route.rs"]
mod handler;
#[path = "../message/headers.rs"]
mod headers;
#[path = "../policy/mirror.rs"]
mod mirror;
#[path = "../exchange/log.rs"]
mod record;
#[path = "../message/upload.rs"]
mod request_body;
#[path = "../exchange/response_body.rs"]
mod response_body;
#[path = "../policy/rewrite.rs"]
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
