//! Requests and responses in any version of HTTP: their heads, their bodies, and the replies that
//! the proxy makes itself.

mod client_body;
mod head;
pub mod headers;
pub mod path;
mod reason;
mod reply;
mod request;
mod tee;
mod upload;

pub use client_body::ClientBody;
pub use head::{Head, RequestHead, ResponseHead, StatusLine, write_field};
pub use reason::{ProxyError, Reason};
pub use reply::Reply;
pub use request::{Facts, Request};
pub use tee::{TeeBudget, tee};
pub use upload::{Progress, RequestBody, Upload};

/// How many bytes an HTTP/2 peer may send ahead of what we have passed on.
pub const STREAM_WINDOW: u32 = 512 * 1024;
pub const CONNECTION_WINDOW: u32 = 4 * 1024 * 1024;

/// The most header fields in a backend's HTTP/1 head. A client's has hyper's limit of 100: with a
/// higher one, hyper allocates room for them all on every request.
pub const MAX_FIELDS: usize = 1000;

pub type BoxError = Box<dyn std::error::Error + Send + Sync>;
