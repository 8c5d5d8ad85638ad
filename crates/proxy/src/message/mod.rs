//! Requests and responses in any version of HTTP: their heads, their bodies, and the replies that
//! the proxy makes itself.

mod client_body;
pub mod cookies;
mod field_line;
mod head;
pub mod headers;
pub mod http1;
pub mod http2;
pub mod path;
mod reason;
mod reply;
mod request;
mod tally;
mod tee;
mod upload;

pub use client_body::{BodySource, ClientBody};
pub use head::{Head, RequestHead, RequestLine, ResponseHead, write_field};
pub use reason::{ProxyError, Reason};
pub use reply::Reply;
pub use request::{Facts, Request};
pub use tally::{Tallies, Tally};
pub use tee::{TeeBudget, tee};
pub use upload::{Progress, RequestBody, Upload};

pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// A response's body on its way through whatever edits it.
pub type EditedBody =
    std::pin::Pin<Box<dyn http_body::Body<Data = bytes::Bytes, Error = BoxError>>>;
