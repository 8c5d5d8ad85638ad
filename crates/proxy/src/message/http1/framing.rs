//! Reading a body from the bytes that have come so far.

use bytes::{Buf, Bytes, BytesMut};
use http_body::Frame;
use memchr::{memchr, memchr_iter};

use crate::message::head::Head;

const MAX_TRAILERS: usize = 100;
/// For the line before a chunk, and for the trailers.
const MAX_FRAMING_BYTES: usize = 16 * 1024;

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

/// Says what is wrong with a body.
#[derive(Debug)]
pub struct Malformed(pub &'static str);

impl Framing {
    pub fn of_length(bytes: u64) -> Self {
        if bytes == 0 {
            Self::Done
        } else {
            Self::Length(bytes)
        }
    }

    /// Takes the next piece of the body from `unread`.
    pub fn next(&mut self, unread: &mut BytesMut) -> Result<Step, Malformed> {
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
                    *self = Self::of_length(left - data.len() as u64);
                    return Ok(Step::Frame(Frame::data(data)));
                }
                Self::ChunkSize => match chunk_size(unread)? {
                    None => return Ok(Step::More),
                    Some(0) => *self = Self::Trailers,
                    Some(size) => *self = Self::Chunk(size),
                },
                Self::Chunk(0) => match unread[..] {
                    [b'\r'] => return Ok(Step::More),
                    [b'\r', b'\n', ..] => {
                        unread.advance(2);
                        *self = Self::ChunkSize;
                    }
                    _ => return Err(Malformed("a chunk is longer than its size")),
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

    #[inline(never)]
    fn trailers(&mut self, unread: &mut BytesMut) -> Result<Step, Malformed> {
        let limit = within_limit(unread).len();
        let parsed = Head::parse(&mut unread[..limit], MAX_TRAILERS);
        let Some((trailers, length)) = parsed.map_err(|_| Malformed("a trailer is invalid"))?
        else {
            return incomplete(unread).map(|()| Step::More);
        };
        let block = &unread[..length];
        // A proxy before us may not take a bare line feed for the end, and would then see another request here.
        if memchr_iter(b'\n', block).any(|at| !block[..at].ends_with(b"\r")) {
            return Err(Malformed("a line of the trailers does not end in CRLF"));
        }
        let step = if trailers.names().next().is_none() {
            Step::End
        } else {
            Step::Frame(Frame::trailers(trailers.into_map().1))
        };
        unread.advance(length);
        *self = Self::Done;
        Ok(step)
    }

    /// Notes that the sender has closed the connection. Returns whether that is the body's proper end.
    pub fn close(&mut self) -> bool {
        let is_whole = *self == Self::UntilClose;
        if is_whole {
            *self = Self::Done;
        }
        is_whole
    }

    pub fn remaining(self) -> Option<u64> {
        match self {
            Self::Length(left) => Some(left),
            Self::Done => Some(0),
            _ => None,
        }
    }
}

/// Takes the line before a chunk from `unread`, once it is whole.
fn chunk_size(unread: &mut BytesMut) -> Result<Option<u64>, Malformed> {
    let invalid = Malformed("a chunk's size is invalid");
    if !unread[0].is_ascii_hexdigit() {
        return Err(invalid);
    }
    let Some(end) = memchr(b'\n', within_limit(unread)) else {
        return incomplete(unread).map(|()| None);
    };
    let size = parse_chunk_line(&unread[..end]).ok_or(invalid)?;
    unread.advance(end + 1);
    Ok(Some(size))
}

/// Takes a line without its line feed. httparse would pass over one within an extension, where other readers stop.
fn parse_chunk_line(line: &[u8]) -> Option<u64> {
    let line = line.strip_suffix(b"\r")?;
    let digits = line.iter().take_while(|it| it.is_ascii_hexdigit()).count();
    let (size, rest) = line.split_at(digits);
    let next = rest.iter().find(|byte| !matches!(byte, b' ' | b'\t'));
    if !matches!(next, None | Some(b';')) || rest.contains(&b'\r') {
        return None;
    }
    u64::from_str_radix(str::from_utf8(size).ok()?, 16).ok()
}

fn within_limit(unread: &[u8]) -> &[u8] {
    &unread[..unread.len().min(MAX_FRAMING_BYTES)]
}

/// Fails if too much has been read for a line or trailers that have yet to end.
fn incomplete(unread: &[u8]) -> Result<(), Malformed> {
    if unread.len() >= MAX_FRAMING_BYTES {
        return Err(Malformed("a chunk's line or the trailers pass 16 KiB"));
    }
    Ok(())
}
