//! HTTP/1 on the wire, by RFC 9112, for clients and backends alike. Only `inbound` does I/O.

mod encoder;
mod framing;
mod inbound;
mod parsing;
mod request;
mod response;
mod target;

pub use super::head::Head;
pub use super::headers::has_ambiguous_framing;
pub use encoder::{BodyEncoder, BodySize, write_response_head};
pub use framing::{Framing, Malformed, Step};
pub use inbound::{BodyProgress, Inbound, InboundBody};
pub use parsing::skip_empty_lines;
pub use request::{ArrivedRequest, Refusal, RequestReader, Terms};
pub use response::{ArrivedResponse, ResponseReader};
