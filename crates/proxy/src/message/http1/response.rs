//! Reading the head of a backend's response from the bytes that have come so far.

use bytes::{Buf, BytesMut};
use http::header::{CONTENT_LENGTH, TRANSFER_ENCODING};
use http::{HeaderValue, Method, StatusCode};
use httparse::ParserConfig;

use super::framing::Framing;
use super::parsing::{MAX_FIELDS, Search, allows_another, first_line};
use crate::message::head::{Head, ResponseHead, StatusLine};
use crate::message::headers::{ContentLength, content_length};
use crate::message::reason::{ProxyError, Reason};

const MAX_HEAD_BYTES: usize = 512 * 1024;

/// Finds the final response to one request, passing over interim ones.
pub struct ResponseReader {
    wants_body: bool,
    search: Search,
}

/// A response whose head has been read.
pub struct ArrivedResponse {
    pub head: ResponseHead,
    pub framing: Framing,
    pub keep_alive: bool,
}

impl ResponseReader {
    pub fn new(method: &Method) -> Self {
        Self {
            wants_body: method != Method::HEAD,
            search: Search::default(),
        }
    }

    /// Takes the head from `unread` once it is complete.
    pub fn read(&mut self, unread: &mut BytesMut) -> Result<Option<ArrivedResponse>, ProxyError> {
        loop {
            let parsed = if self.search.may_be_whole(unread) {
                parse_head(unread)?
            } else {
                None
            };
            let Some((head, is_http10, length)) = parsed else {
                if unread.len() > MAX_HEAD_BYTES {
                    return Err(malformed("the head is too large"));
                }
                self.search.go_on_after(unread);
                return Ok(None);
            };
            unread.advance(length);
            self.search = Search::default();
            let status = head.line.status;
            if !status.is_informational() || status == StatusCode::SWITCHING_PROTOCOLS {
                return self.frame(head, is_http10).map(Some);
            }
        }
    }

    fn frame(
        &self,
        mut head: ResponseHead,
        is_http10: bool,
    ) -> Result<ArrivedResponse, ProxyError> {
        let status = head.line.status.as_u16();
        let mut keep_alive = status != 101 && allows_another(&head, is_http10);
        if status == 204 {
            // An HTTP/2 client would wait for the bytes that it announces.
            head.remove(CONTENT_LENGTH);
        }
        let framing = if !self.wants_body || matches!(status, 101 | 204 | 304) {
            Framing::Done
        } else if let Some(framing) = encoded_framing(&head)? {
            if is_http10 {
                return Err(malformed("an HTTP/1.0 response has a Transfer-Encoding"));
            }
            // The encoding wins, but a backend that sends both may have meant the other.
            keep_alive &= !head.remove(CONTENT_LENGTH);
            framing
        } else {
            sized_framing(&mut head)?
        };
        Ok(ArrivedResponse {
            head,
            framing,
            keep_alive: keep_alive && framing != Framing::UntilClose,
        })
    }
}

/// What `Transfer-Encoding` says, if it is there. That header goes no further, so a body in any coding
/// that we do not undo would reach the client as garbage.
fn encoded_framing(head: &ResponseHead) -> Result<Option<Framing>, ProxyError> {
    if !head.contains(TRANSFER_ENCODING) {
        return Ok(None);
    }
    let mut framing = None;
    for coding in head.tokens(TRANSFER_ENCODING) {
        framing = Some(match framing {
            Some(Framing::ChunkSize) => return Err(malformed("a transfer coding follows chunked")),
            _ if coding.eq_ignore_ascii_case(b"chunked") => Framing::ChunkSize,
            _ if coding.eq_ignore_ascii_case(b"identity") => Framing::UntilClose,
            _ => return Err(malformed("a transfer coding is not chunked")),
        });
    }
    Ok(framing)
}

/// What `Content-Length` says. One that is repeated is left standing once, as HTTP/2 demands.
fn sized_framing(head: &mut ResponseHead) -> Result<Framing, ProxyError> {
    let Some(ContentLength { bytes, is_repeated }) = content_length(head) else {
        if head.contains(CONTENT_LENGTH) {
            return Err(malformed("Content-Length is invalid"));
        }
        return Ok(Framing::UntilClose);
    };
    if is_repeated {
        head.set(CONTENT_LENGTH, HeaderValue::from(bytes));
    }
    Ok(Framing::of_length(bytes))
}

/// Returns the head, whether it is HTTP/1.0, and its length.
fn parse_head(bytes: &mut [u8]) -> Result<Option<(ResponseHead, bool, usize)>, ProxyError> {
    const USUAL: &[u8] = b"HTTP/1.1 200 OK\r\n";
    let (line, is_http10, start) = if bytes.starts_with(USUAL) {
        (StatusCode::OK.into(), false, USUAL.len())
    } else {
        let first = first_line(bytes);
        let Some((line, is_http10)) = parse_line(first)? else {
            return Ok(None);
        };
        (line, is_http10, first.len())
    };
    let fields = Head::parse(&mut bytes[start..], MAX_FIELDS);
    let fields = fields.map_err(|error| Reason::BadResponse.because(&error))?;
    Ok(fields.map(|(fields, length)| (fields.under(line), is_http10, start + length)))
}

/// Returns nothing for a line that is good as far as it has come.
fn parse_line(bytes: &[u8]) -> Result<Option<(StatusLine, bool)>, ProxyError> {
    let mut parser = ParserConfig::default();
    parser.allow_multiple_spaces_in_response_status_delimiters(true);
    let mut parsed = httparse::Response::new(&mut []);
    parser
        .parse_response(&mut parsed, bytes)
        .map_err(|error| Reason::BadResponse.because(&error))?;
    if !bytes.ends_with(b"\n") {
        return Ok(None);
    }
    let status = StatusCode::from_u16(parsed.code.unwrap_or_default())
        .map_err(|_| malformed("no such status"))?;
    let phrase = parsed
        .reason
        .filter(|phrase| Some(*phrase) != status.canonical_reason())
        .map(Box::from);
    Ok(Some((
        StatusLine { status, phrase },
        parsed.version == Some(0),
    )))
}

fn malformed(why: &str) -> ProxyError {
    Reason::BadResponse.with(why)
}
