//! Requests and responses in any version of HTTP: their heads, their bodies, and the replies that
//! the proxy makes itself.

mod client_body;
pub mod cookies;
mod field_line;
mod head;
pub mod headers;
pub mod http1;
pub mod path;
mod reason;
mod reply;
mod request;
mod stream_body;
mod tally;
mod tee;
mod upload;

pub use client_body::{BodySource, ClientBody};
pub use head::{Head, RequestHead, RequestLine, ResponseHead, write_field};
pub use reason::{ProxyError, Reason};
pub use reply::Reply;
pub use request::{Facts, Request};
pub use stream_body::StreamBody;
pub use tally::{Tallies, Tally};
pub use tee::{TeeBudget, tee};
pub use upload::{Progress, RequestBody, Upload};

/// How many bytes an HTTP/2 peer may send on one stream ahead of what we have passed on.
pub const STREAM_WINDOW: u32 = 512 * 1024;

/// The window of an HTTP/2 connection, which stalled streams cannot use up and so starve the rest.
pub fn connection_window(max_streams: u32) -> u32 {
    const LARGEST: u32 = (1 << 31) - 1;
    STREAM_WINDOW
        .saturating_mul(max_streams.max(1))
        .min(LARGEST)
}

pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// A response's body on its way through whatever edits it.
pub type EditedBody =
    std::pin::Pin<Box<dyn http_body::Body<Data = bytes::Bytes, Error = BoxError>>>;
