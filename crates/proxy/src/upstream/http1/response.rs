//! Reading a response from the bytes that have come so far, by RFC 9112. No I/O.

use std::mem::MaybeUninit;

use bytes::{Buf, Bytes, BytesMut};
use http::header::{CONNECTION, CONTENT_LENGTH, TRANSFER_ENCODING};
use http::{Method, StatusCode};
use http_body::Frame;
use httparse::{ParserConfig, Status};
use hyper::ext::ReasonPhrase;

use crate::message::headers::{ContentLength, content_length};
use crate::message::{Head, MAX_FIELDS, ProxyError, Reason, ResponseHead, StatusLine};

const MAX_HEAD_BYTES: usize = 512 * 1024;
const MAX_TRAILERS: usize = 100;
/// For the line before a chunk, and for the trailers.
const MAX_FRAMING_BYTES: usize = 16 * 1024;

/// Finds the final response to one request, passing over interim ones.
pub struct HeadReader {
    wants_body: bool,
    /// How many bytes are known to hold no complete head.
    searched: usize,
}

/// A response whose head has been read.
pub struct Response {
    pub head: ResponseHead,
    pub framing: Framing,
    pub keep_alive: bool,
}

/// Where in a body the next byte stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framing {
    /// This many bytes are left, at least one.
    Length(u64),
    UntilClose,
    ChunkSize,
    /// This many bytes are left, and then a line break.
    Chunk(u64),
    Trailers,
    Done,
}

pub enum Step {
    Frame(Frame<Bytes>),
    /// More bytes are needed.
    More,
    End,
}

impl HeadReader {
    pub fn new(method: &Method) -> Self {
        Self {
            wants_body: method != Method::HEAD,
            searched: 0,
        }
    }

    /// Takes the head from `unread` once it is complete.
    pub fn read(&mut self, unread: &mut BytesMut) -> Result<Option<Response>, ProxyError> {
        loop {
            let parsed = if self.may_be_whole(unread) {
                parse_head(unread)?
            } else {
                None
            };
            let Some((head, is_current)) = parsed else {
                self.searched = unread.len();
                return incomplete(unread, MAX_HEAD_BYTES, None);
            };
            self.searched = 0;
            let status = head.line.status;
            if !status.is_informational() || status == StatusCode::SWITCHING_PROTOCOLS {
                return self.frame(head, is_current).map(Some);
            }
        }
    }

    /// A head that trickles in is not parsed anew for each byte.
    fn may_be_whole(&self, unread: &[u8]) -> bool {
        let ends = |bytes: &[u8]| matches!(bytes, [_, b'\n', b'\n'] | [b'\n', b'\r', b'\n']);
        self.searched == 0
            || unread[self.searched.saturating_sub(2)..]
                .windows(3)
                .any(ends)
    }

    fn frame(&self, mut head: ResponseHead, is_current: bool) -> Result<Response, ProxyError> {
        let status = head.line.status.as_u16();
        let says = |token| head.has(&CONNECTION) && head.has_token(CONNECTION, token);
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
        Ok(Response {
            head,
            framing,
            keep_alive: keep_alive && framing != Framing::UntilClose,
        })
    }
}

/// What `Transfer-Encoding` says, if it is there. That header goes no further, so a body in any coding
/// that we do not undo would reach the client as garbage.
fn encoded_framing(head: &ResponseHead) -> Result<Option<Framing>, ProxyError> {
    if !head.has(&TRANSFER_ENCODING) {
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
        head.set(CONTENT_LENGTH, bytes.into());
    }
    Ok(if bytes == 0 {
        Framing::Done
    } else {
        Framing::Length(bytes)
    })
}

/// The head, and whether it is HTTP/1.1.
fn parse_head(unread: &mut BytesMut) -> Result<Option<(ResponseHead, bool)>, ProxyError> {
    let mut parsed = httparse::Response::new(&mut []);
    let mut fields = [const { MaybeUninit::uninit() }; MAX_FIELDS];
    let mut parser = ParserConfig::default();
    parser.allow_multiple_spaces_in_response_status_delimiters(true);
    let length = match parser.parse_response_with_uninit_headers(&mut parsed, unread, &mut fields) {
        Ok(Status::Complete(length)) => length,
        Ok(Status::Partial) => return Ok(None),
        Err(error) => return Err(Reason::BadResponse.because(&error)),
    };
    let status = StatusCode::from_u16(parsed.code.unwrap_or_default())
        .map_err(|_| malformed("no such status"))?;
    let phrase = parsed
        .reason
        .filter(|phrase| Some(*phrase) != status.canonical_reason())
        .and_then(|phrase| ReasonPhrase::try_from(phrase.as_bytes()).ok())
        .map(Box::new);
    let is_current = parsed.version == Some(1);
    // Many servers state the default, which would be stored only to be removed.
    let matters = |field: &httparse::Header| {
        !(is_current
            && field.value == b"keep-alive"
            && field.name.eq_ignore_ascii_case("connection"))
    };
    let line = StatusLine { status, phrase };
    let head =
        Head::parsed(line, &unread[..length], parsed.headers, matters).ok_or_else(invalid_field)?;
    unread.advance(length);
    Ok(Some((head, is_current)))
}

impl Framing {
    /// Takes the next piece of the body from `unread`.
    pub fn next(&mut self, unread: &mut BytesMut) -> Result<Step, ProxyError> {
        let data = |unread: &mut BytesMut, left: u64| {
            unread
                .split_to(left.min(unread.len() as u64) as usize)
                .freeze()
        };
        loop {
            match *self {
                Self::Done => return Ok(Step::End),
                _ if unread.is_empty() => return Ok(Step::More),
                Self::UntilClose => return Ok(Step::Frame(Frame::data(unread.split().freeze()))),
                Self::Length(left) => {
                    let data = data(unread, left);
                    *self = if data.len() as u64 == left {
                        Self::Done
                    } else {
                        Self::Length(left - data.len() as u64)
                    };
                    return Ok(Step::Frame(Frame::data(data)));
                }
                Self::ChunkSize => match httparse::parse_chunk_size(unread) {
                    Ok(Status::Complete((length, size))) if unread[0].is_ascii_hexdigit() => {
                        unread.advance(length);
                        *self = if size == 0 {
                            Self::Trailers
                        } else {
                            Self::Chunk(size)
                        };
                    }
                    Ok(Status::Partial) => {
                        return incomplete(unread, MAX_FRAMING_BYTES, Step::More);
                    }
                    _ => return Err(malformed("a chunk's size is invalid")),
                },
                Self::Chunk(0) => match unread[..] {
                    [b'\r'] => return Ok(Step::More),
                    [b'\r', b'\n', ..] => {
                        unread.advance(2);
                        *self = Self::ChunkSize;
                    }
                    _ => return Err(malformed("a chunk is longer than its size")),
                },
                Self::Chunk(left) => {
                    let data = data(unread, left);
                    *self = Self::Chunk(left - data.len() as u64);
                    return Ok(Step::Frame(Frame::data(data)));
                }
                Self::Trailers => return self.trailers(unread),
            }
        }
    }

    fn trailers(&mut self, unread: &mut BytesMut) -> Result<Step, ProxyError> {
        let mut fields = [httparse::EMPTY_HEADER; MAX_TRAILERS];
        let (length, step) = match httparse::parse_headers(unread, &mut fields) {
            Ok(Status::Complete((length, []))) => (length, Step::End),
            Ok(Status::Complete((length, fields))) => {
                let trailers = Head::parsed((), &unread[..length], fields, |_| true)
                    .ok_or_else(invalid_field)?;
                (
                    length,
                    Step::Frame(Frame::trailers(trailers.into_trailers())),
                )
            }
            Ok(Status::Partial) => return incomplete(unread, MAX_FRAMING_BYTES, Step::More),
            Err(error) => return Err(Reason::BadResponse.because(&error)),
        };
        unread.advance(length);
        *self = Self::Done;
        Ok(step)
    }

    /// Notes that the backend has closed the connection, which ends one kind of body and cuts all
    /// others short.
    pub fn close(&mut self) -> Result<(), ProxyError> {
        if *self != Self::UntilClose {
            return Err(
                Reason::BackendReset.with("the connection closed before the end of the body")
            );
        }
        *self = Self::Done;
        Ok(())
    }

    pub fn remaining(self) -> Option<u64> {
        match self {
            Self::Length(left) => Some(left),
            Self::Done => Some(0),
            _ => None,
        }
    }
}

/// Returns `more`, unless too much has been read already.
fn incomplete<T>(unread: &[u8], limit: usize, more: T) -> Result<T, ProxyError> {
    if unread.len() > limit {
        Err(malformed(
            "a head, a chunk's line or the trailers are too large",
        ))
    } else {
        Ok(more)
    }
}

fn invalid_field() -> ProxyError {
    malformed("a header is invalid")
}

fn malformed(why: &str) -> ProxyError {
    Reason::BadResponse.with(why)
}
