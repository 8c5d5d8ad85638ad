//! An HTTP/1 request head as it arrives, before hyper has parsed it.
//!
//! hyper refuses two things that other servers take: some bytes in the target, and more than 100
//! fields unless it allocates room for more on every request. Such a head is noticed here and held
//! back, so that the connection can start over with the target escaped and the limit raised.

use memchr::memchr;
use percent_encoding::percent_encode_byte;

/// hyper's own limit, and the request line.
const USUAL_LINES: usize = 101;

#[derive(Default)]
pub(super) struct ArrivingHead {
    pub bytes: Vec<u8>,
    lines: usize,
    /// Set for the head that a connection started over for.
    pub is_prepared: bool,
}

impl ArrivingHead {
    pub fn new(is_prepared: bool) -> Self {
        Self {
            is_prepared,
            ..Self::default()
        }
    }

    /// Adds `fresh`, unless that makes a head that hyper might refuse.
    pub fn try_extend(&mut self, fresh: &[u8]) -> bool {
        let lines = self.lines + count_lines(fresh);
        if !self.is_prepared {
            let passes_limit = self.lines <= USUAL_LINES && lines > USUAL_LINES;
            if self.lines == 0 && has_odd_byte(first_line(fresh))
                || passes_limit && has_many_fields(&[&self.bytes, fresh].concat())
            {
                return false;
            }
        }
        self.lines = lines;
        self.bytes.extend_from_slice(fresh);
        true
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.lines = 0;
        self.is_prepared = false;
    }
}

fn count_lines(bytes: &[u8]) -> usize {
    // A sum that fits a byte becomes vector instructions. On a short head, `memchr` costs far more.
    let count = |chunk: &[u8]| {
        chunk
            .iter()
            .map(|&byte| u8::from(byte == b'\n'))
            .sum::<u8>()
    };
    bytes.chunks(128).map(count).map(usize::from).sum()
}

fn first_line(bytes: &[u8]) -> &[u8] {
    let bytes = bytes.trim_ascii_start();
    &bytes[..memchr(b'\n', bytes).unwrap_or(bytes.len())]
}

fn has_odd_byte(line: &[u8]) -> bool {
    // With no early exit, the compiler makes vector instructions of this.
    line.iter().fold(false, |found, byte| {
        found | matches!(byte, b'"' | b'<' | b'>' | b'`' | 0x80..)
    })
}

/// The lines may also be those of a body.
fn has_many_fields(bytes: &[u8]) -> bool {
    let mut lines = bytes
        .trim_ascii_start()
        .split(|&byte| byte == b'\n')
        .take(USUAL_LINES + 1);
    lines.all(|line| line != b"\r" && !line.is_empty())
}

/// Percent-encodes those bytes of the request line at the start of `received` that hyper refuses.
pub fn escape_target(received: &[u8]) -> Vec<u8> {
    let received = received.trim_ascii_start();
    let (line, rest) = received.split_at(first_line(received).len());
    let is_utf8 = str::from_utf8(line).is_ok();
    let mut escaped = Vec::with_capacity(received.len());
    let mut is_in_target = false;
    let mut is_in_query = false;
    for &byte in line {
        is_in_target |= byte == b' ';
        is_in_query |= byte == b'?';
        let is_refused = match byte {
            b'<' | b'>' => true,
            b'"' => is_in_query,
            b'`' => !is_in_query,
            0x80.. => !is_utf8,
            _ => false,
        };
        if is_in_target && is_refused {
            escaped.extend_from_slice(percent_encode_byte(byte).as_bytes());
        } else {
            escaped.push(byte);
        }
    }
    escaped.extend_from_slice(rest);
    escaped
}
