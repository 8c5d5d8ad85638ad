//! Reading the head of a client's request from the bytes that have come so far.

use bytes::{Buf, BytesMut};
use http::header::{CONTENT_LENGTH, EXPECT, TE, TRANSFER_ENCODING};
use http::{HeaderValue, Method, StatusCode, Uri, Version};
use httparse::ParserConfig;

use super::framing::Framing;
use super::parsing::{MAX_FIELDS, Search, allows_another, first_line};
use super::target::escape_target;
use crate::message::field_line::FieldError;
use crate::message::head::{Head, RequestHead, RequestLine};
use crate::message::headers::parse_length;
use crate::message::reason::{ProxyError, Reason};

/// What a [`Uri`] can hold.
const MAX_TARGET_BYTES: usize = u16::MAX as usize - 1;

/// Finds one request's head.
pub struct RequestReader {
    max_bytes: usize,
    search: Search,
}

/// A request whose head has been read.
pub struct ArrivedRequest {
    pub head: RequestHead,
    pub framing: Framing,
    /// Whether the client waits for a `100 Continue` before it sends the body.
    pub expects_continue: bool,
    pub terms: Terms,
}

/// What a request settles about the form of its response.
#[derive(Clone, Copy, Default)]
pub struct Terms {
    pub is_http10: bool,
    pub is_head: bool,
    pub keep_alive: bool,
    pub takes_trailers: bool,
}

/// Why some bytes are no request. Nothing that follows them can be trusted either.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Refusal {
    BadLine(httparse::Error),
    BadField(FieldError),
    BadTarget,
    BadFraming(&'static str),
    TargetTooLong,
    TooLarge,
}

impl RequestReader {
    pub fn new(max_bytes: usize) -> Self {
        Self {
            max_bytes,
            search: Search::default(),
        }
    }

    /// Takes the head from `unread` once it is complete.
    pub fn read(&mut self, unread: &mut BytesMut) -> Result<Option<ArrivedRequest>, Refusal> {
        let parsed = if self.search.may_be_whole(unread) {
            parse_head(unread)?
        } else {
            None
        };
        match parsed {
            Some((head, length)) if length <= self.max_bytes => {
                unread.advance(length);
                ArrivedRequest::new(head).map(Some)
            }
            None if unread.len() <= self.max_bytes => {
                self.search.go_on_after(unread);
                Ok(None)
            }
            _ => Err(Refusal::TooLarge),
        }
    }
}

/// Returns the head and its length.
fn parse_head(bytes: &mut [u8]) -> Result<Option<(RequestHead, usize)>, Refusal> {
    let first = first_line(bytes);
    let start = first.len();
    let parsed = match parse_line(first) {
        Err(Refusal::BadTarget) if first.ends_with(b"\n") => parse_line(&escape_target(first))?,
        // How it is to be escaped depends on all of it.
        Err(Refusal::BadTarget) => None,
        parsed => parsed?,
    };
    let Some(line) = parsed else {
        return Ok(None);
    };
    let fields = Head::parse(&mut bytes[start..], MAX_FIELDS).map_err(Refusal::BadField)?;
    Ok(fields.map(|(fields, length)| (fields.under(line), start + length)))
}

/// Returns nothing for a line that is good as far as it has come.
fn parse_line(bytes: &[u8]) -> Result<Option<RequestLine>, Refusal> {
    let mut parser = ParserConfig::default();
    parser.allow_multiple_spaces_in_request_line_delimiters(true);
    let mut parsed = httparse::Request::new(&mut []);
    match parser.parse_request(&mut parsed, bytes) {
        Ok(_) if bytes.ends_with(b"\n") => {}
        Ok(_) => return Ok(None),
        Err(httparse::Error::Token) if parsed.method.is_some() => return Err(Refusal::BadTarget),
        Err(error) => return Err(Refusal::BadLine(error)),
    }
    let invalid = Refusal::BadLine(httparse::Error::Token);
    let (Some(method), Some(target), Some(minor)) = (parsed.method, parsed.path, parsed.version)
    else {
        return Err(invalid);
    };
    if target.len() > MAX_TARGET_BYTES {
        return Err(Refusal::TargetTooLong);
    }
    Ok(Some(RequestLine {
        method: Method::from_bytes(method.as_bytes()).map_err(|_| invalid)?,
        target: Uri::try_from(target).map_err(|_| Refusal::BadTarget)?,
        version: match minor {
            0 => Version::HTTP_10,
            _ => Version::HTTP_11,
        },
    }))
}

impl ArrivedRequest {
    fn new(mut head: RequestHead) -> Result<Self, Refusal> {
        let is_http10 = head.line.version == Version::HTTP_10;
        let mut keep_alive = allows_another(&head, is_http10);
        let framing = if head.contains(TRANSFER_ENCODING) {
            // Routing refuses a request that also has a length, with a reason of its own.
            keep_alive &= !head.contains(CONTENT_LENGTH);
            encoded_framing(&head)?
        } else if head.contains(CONTENT_LENGTH) {
            sized_framing(&mut head)?
        } else {
            Framing::Done
        };
        Ok(Self {
            framing,
            expects_continue: !is_http10 && head.has_token(EXPECT, "100-continue"),
            terms: Terms {
                is_http10,
                is_head: head.line.method == Method::HEAD,
                keep_alive,
                takes_trailers: head.has_token(TE, "trailers"),
            },
            head,
        })
    }
}

fn encoded_framing(head: &RequestHead) -> Result<Framing, Refusal> {
    if head.line.version == Version::HTTP_10 {
        return Err(Refusal::BadFraming(
            "an HTTP/1.0 request has a Transfer-Encoding",
        ));
    }
    match head.tokens(TRANSFER_ENCODING).next_back() {
        Some(last) if last.eq_ignore_ascii_case(b"chunked") => Ok(Framing::ChunkSize),
        _ => Err(Refusal::BadFraming(
            "the last transfer coding is not chunked",
        )),
    }
}

/// A length that is repeated is left standing once.
fn sized_framing(head: &mut RequestHead) -> Result<Framing, Refusal> {
    let invalid = Refusal::BadFraming("Content-Length is invalid");
    let first = head.get(CONTENT_LENGTH);
    let length = first.and_then(parse_length).ok_or(invalid)?;
    let mut is_repeated = false;
    for other in head.get_all(CONTENT_LENGTH).skip(1) {
        if parse_length(other) != Some(length) {
            return Err(invalid);
        }
        is_repeated = true;
    }
    if is_repeated {
        head.set(CONTENT_LENGTH, HeaderValue::from(length));
    }
    Ok(Framing::of_length(length))
}

impl Refusal {
    pub fn status(self) -> StatusCode {
        match self {
            Self::TargetTooLong => StatusCode::URI_TOO_LONG,
            _ => ProxyError::from(self).reason.status(),
        }
    }
}

impl From<Refusal> for ProxyError {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::BadLine(error) => Reason::BadRequest.because(&error),
            Refusal::BadField(error @ FieldError::TooLarge) => Reason::HeadTooLarge.because(&error),
            Refusal::BadField(error) => Reason::BadRequest.because(&error),
            Refusal::BadTarget => Reason::BadRequest.with("the target is no URI"),
            Refusal::BadFraming(why) => Reason::BadRequest.with(why),
            Refusal::TargetTooLong => Reason::HeadTooLarge.with("the target is too long"),
            Refusal::TooLarge => Reason::HeadTooLarge.with("the head is too large"),
        }
    }
}
