//! Reading the head of a backend's response from the bytes that have come so far.

use bytes::{Buf, BytesMut};
use http::header::{CONNECTION, CONTENT_LENGTH, TRANSFER_ENCODING};
use http::{HeaderValue, Method, StatusCode};
use httparse::{ParserConfig, Status};

use super::framing::Framing;
use super::parsing::{Search, with_room_for_fields};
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
            let Some((head, is_current, length)) = parsed else {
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
                return self.frame(head, is_current).map(Some);
            }
        }
    }

    fn frame(
        &self,
        mut head: ResponseHead,
        is_current: bool,
    ) -> Result<ArrivedResponse, ProxyError> {
        let status = head.line.status.as_u16();
        let says = |token| head.has_token(CONNECTION, token);
        let mut keep_alive = status != 101 && !says("close") && (is_current || says("keep-alive"));
        if status == 204 {
            // An HTTP/2 client would wait for the bytes that it announces.
            head.remove(CONTENT_LENGTH);
        }
        let framing = if !self.wants_body || matches!(status, 101 | 204 | 304) {
            Framing::Done
        } else if let Some(framing) = encoded_framing(&head)? {
            if !is_current {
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

/// Returns the head, whether it is HTTP/1.1, and its length.
fn parse_head(bytes: &[u8]) -> Result<Option<(ResponseHead, bool, usize)>, ProxyError> {
    let mut parser = ParserConfig::default();
    parser.allow_multiple_spaces_in_response_status_delimiters(true);
    let parsed = with_room_for_fields(|fields| {
        let mut response = httparse::Response::new(&mut []);
        let Status::Complete(length) =
            parser.parse_response_with_uninit_headers(&mut response, bytes, fields)?
        else {
            return Ok(None);
        };
        let head = own_head(&response, &bytes[..length])?;
        Ok(Some((head, response.version == Some(1), length)))
    });
    parsed.map_err(|error| Reason::BadResponse.because(&error))
}

fn own_head(
    response: &httparse::Response<'_, '_>,
    block: &[u8],
) -> Result<ResponseHead, httparse::Error> {
    let status = StatusCode::from_u16(response.code.unwrap_or_default())
        .map_err(|_| httparse::Error::Status)?;
    let phrase = response
        .reason
        .filter(|phrase| Some(*phrase) != status.canonical_reason())
        .map(Box::from);
    Head::parsed(StatusLine { status, phrase }, block, response.headers)
        .ok_or(httparse::Error::HeaderName)
}

fn malformed(why: &str) -> ProxyError {
    Reason::BadResponse.with(why)
}
