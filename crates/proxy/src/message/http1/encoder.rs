//! Writing a response's head, and framing a body. The framing fields are made from what is really sent.

use std::io::Write;
use std::time::SystemTime;

use http::header::{CONNECTION, CONTENT_LENGTH, DATE, TRAILER, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderName, StatusCode};
use httpdate::HttpDate;

use super::framing::Malformed;
use super::request::Terms;
use crate::message::head::{ResponseHead, write_field};
use crate::message::headers::{announced_trailers, content_length};

#[derive(Clone, Copy)]
pub enum BodySize {
    Exact(u64),
    Unknown,
}

/// Frames the body of one message.
pub enum BodyEncoder {
    /// This many bytes are left.
    Length(u64),
    /// With the trailers that may follow.
    Chunked(Vec<HeaderName>),
    UntilClose,
}

/// Returns how the body is to be sent, if the response has one. Unsets `terms.keep_alive` if no
/// request may follow.
pub fn write_response_head(
    mut head: ResponseHead,
    size: BodySize,
    terms: &mut Terms,
    bytes: &mut Vec<u8>,
) -> Option<BodyEncoder> {
    let status = head.line.status;
    write_status_line(&head, terms, bytes);
    let may_have_body = !status.is_informational()
        && !matches!(status, StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED);
    let has_body = may_have_body && !terms.is_head;
    let may_have_trailers = has_body && !terms.is_http10;
    if !may_have_trailers {
        head.remove(TRAILER);
    }
    head.write_fields(bytes, &[CONTENT_LENGTH, TRANSFER_ENCODING]);

    let declared = || Some(content_length(&head)?.bytes);
    let length = match size {
        _ if !may_have_body => None,
        // It tells of the body that a GET would have had.
        BodySize::Exact(0) if terms.is_head => declared(),
        BodySize::Exact(length) => Some(length),
        BodySize::Unknown => declared(),
    };
    if let Some(length) = length {
        let mut digits = itoa::Buffer::new();
        write_field(bytes, CONTENT_LENGTH, digits.format(length).as_bytes());
    }
    let encoder = has_body.then(|| match length {
        Some(length) => BodyEncoder::Length(length),
        None if terms.is_http10 => BodyEncoder::UntilClose,
        None => {
            write_field(bytes, TRANSFER_ENCODING, b"chunked");
            let takes_trailers = terms.takes_trailers && head.contains(TRAILER);
            let trailers = takes_trailers.then(|| announced_trailers(&head, belongs_in_head));
            BodyEncoder::Chunked(trailers.unwrap_or_default())
        }
    });

    let says_close = head.has_token(CONNECTION, "close");
    terms.keep_alive &= !says_close
        && !status.is_informational()
        && !matches!(encoder, Some(BodyEncoder::UntilClose));
    match (terms.is_http10, terms.keep_alive) {
        (true, true) => write_field(bytes, CONNECTION, b"keep-alive"),
        (false, false) if !says_close && status != StatusCode::SWITCHING_PROTOCOLS => {
            write_field(bytes, CONNECTION, b"close");
        }
        _ => {}
    }
    if !head.contains(DATE) {
        let _ = write!(bytes, "date: {}\r\n", HttpDate::from(SystemTime::now()));
    }
    bytes.extend_from_slice(b"\r\n");
    encoder
}

fn write_status_line(head: &ResponseHead, terms: &Terms, bytes: &mut Vec<u8>) {
    let status = head.line.status;
    let phrase = head.line.phrase.as_deref();
    if status == StatusCode::OK && phrase.is_none() && !terms.is_http10 {
        return bytes.extend_from_slice(b"HTTP/1.1 200 OK\r\n");
    }
    let version = if terms.is_http10 {
        "HTTP/1.0 "
    } else {
        "HTTP/1.1 "
    };
    let phrase = phrase.or(status.canonical_reason()).unwrap_or("<none>");
    for part in [version, status.as_str(), " ", phrase, "\r\n"] {
        bytes.extend_from_slice(part.as_bytes());
    }
}

/// A client needs these before the body, or could mistake them for part of the head.
fn belongs_in_head(name: &HeaderName) -> bool {
    matches!(
        name.as_str(),
        "authorization"
            | "cache-control"
            | "content-encoding"
            | "content-length"
            | "content-range"
            | "content-type"
            | "host"
            | "max-forwards"
            | "set-cookie"
            | "te"
            | "trailer"
            | "transfer-encoding"
    )
}

impl BodyEncoder {
    /// Whether the body has a length, of which this many bytes or more are left.
    pub fn has_left(&self, bytes: u64) -> bool {
        matches!(self, Self::Length(left) if *left >= bytes)
    }

    /// Writes what goes before this many bytes of data, at least one, and returns what goes after them.
    pub fn frame(
        &mut self,
        length: usize,
        bytes: &mut Vec<u8>,
    ) -> Result<&'static [u8], Malformed> {
        match self {
            Self::Length(left) => {
                *left = left.checked_sub(length as u64).ok_or(MISFIT)?;
                Ok(b"")
            }
            Self::Chunked(_) => {
                let _ = write!(bytes, "{length:x}\r\n");
                Ok(b"\r\n")
            }
            Self::UntilClose => Ok(b""),
        }
    }

    /// Writes what ends the body.
    pub fn finish(
        &self,
        trailers: Option<&HeaderMap>,
        bytes: &mut Vec<u8>,
    ) -> Result<(), Malformed> {
        match self {
            Self::Length(0) | Self::UntilClose => {}
            Self::Length(_) => return Err(MISFIT),
            Self::Chunked(announced) => {
                bytes.extend_from_slice(b"0\r\n");
                for (name, value) in trailers.into_iter().flatten() {
                    if announced.contains(name) {
                        write_field(bytes, name, value.as_bytes());
                    }
                }
                bytes.extend_from_slice(b"\r\n");
            }
        }
        Ok(())
    }
}

const MISFIT: Malformed = Malformed("the body does not have the length that was announced");
