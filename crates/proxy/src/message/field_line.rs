//! Checking one field line of HTTP/1, sixteen bytes at a time.
//!
//! httparse reads names a byte at a time, and leaves their case to a second pass. Together that was a quarter
//! of a small request's work. This takes exactly the lines that httparse does, which the fuzz target `fields` checks.

use wide::u8x16;

const LANES: usize = 16;
/// Counted from 1.
const PLACES: u8x16 = u8x16::new([1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16]);
/// What a `HeaderName` can hold.
const MAX_NAME_BYTES: usize = u16::MAX as usize;

/// What some bytes start with.
pub(super) enum Scanned {
    Field {
        colon: usize,
        length: usize,
        /// Whether it is spelt `name: value\r\n`, with no other white space round the value.
        is_tidy: bool,
    },
    /// The line that ends a head.
    Empty {
        length: usize,
    },
    Incomplete,
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum FieldError {
    #[error("a header's name is invalid")]
    BadName,
    #[error("a header has a control character")]
    BadValue,
    #[error("there are too many headers, or a name is too long")]
    TooLarge,
}

/// Puts the field's name in lower case.
#[inline(always)]
pub(super) fn scan(bytes: &mut [u8]) -> Result<Scanned, FieldError> {
    let mut end = 0;
    let (length, ends_in_crlf) = loop {
        end += find_control(&bytes[end..]);
        match bytes[end..] {
            [b'\r', b'\n', ..] => break (end + 2, true),
            [b'\n', ..] => break (end + 1, false),
            [b'\t', ..] => end += 1,
            [] | [b'\r'] => return Ok(Scanned::Incomplete),
            _ => return Err(FieldError::BadValue),
        }
    };
    if end == 0 {
        return Ok(Scanned::Empty { length });
    }
    let colon = match lower_usual_name(bytes) {
        Some(colon) => colon,
        None => lower_any_name(bytes)?,
    };
    // No byte of a line is below a space, but for a tab.
    let is_tidy = ends_in_crlf
        && bytes[colon + 1] == b' '
        && bytes[colon + 2] > b' '
        && bytes[end - 1] > b' ';
    Ok(Scanned::Field {
        colon,
        length,
        is_tidy,
    })
}

/// The position of the first control character, or else the length.
#[inline(always)]
fn find_control(bytes: &[u8]) -> usize {
    let (chunks, rest) = bytes.as_chunks::<LANES>();
    for (index, &chunk) in chunks.iter().enumerate() {
        let chunk = u8x16::new(chunk);
        let controls = is_within(chunk, 0, 0x1f) | chunk.cmp_eq(u8x16::splat(0x7f));
        if let found @ 1.. = controls.move_mask() {
            return index * LANES + found.trailing_zeros() as usize;
        }
    }
    let in_rest = rest.iter().position(u8::is_ascii_control);
    bytes.len() - rest.len() + in_rest.unwrap_or(rest.len())
}

/// For a name of letters, digits and dashes. Returns the position of its colon.
#[inline(always)]
fn lower_usual_name(bytes: &mut [u8]) -> Option<usize> {
    for start in [0, LANES] {
        let piece = bytes[start..].first_chunk_mut::<LANES>()?;
        let chunk = u8x16::new(*piece);
        let letters = is_within(chunk | u8x16::splat(0x20), b'a', b'z');
        let usual = letters | is_within(chunk, b'0', b'9') | chunk.cmp_eq(u8x16::splat(b'-'));
        let length = usual.move_mask().trailing_ones() as usize;
        let in_name = is_within(PLACES, 0, length as u8);
        *piece = (chunk | (letters & in_name & u8x16::splat(0x20))).to_array();
        if let Some(&next) = piece.get(length) {
            return (next == b':' && start + length > 0).then_some(start + length);
        }
    }
    None
}

#[inline(never)]
fn lower_any_name(bytes: &mut [u8]) -> Result<usize, FieldError> {
    for (at, byte) in bytes.iter_mut().enumerate() {
        match *byte {
            b':' if at > MAX_NAME_BYTES => return Err(FieldError::TooLarge),
            b':' if at > 0 => return Ok(at),
            b'A'..=b'Z' => byte.make_ascii_lowercase(),
            b'a'..=b'z' | b'0'..=b'9' | b'!' | b'#'..=b'\'' | b'*' | b'+' | b'-' | b'.' => {}
            b'^' | b'_' | b'`' | b'|' | b'~' => {}
            _ => break,
        }
    }
    Err(FieldError::BadName)
}

#[inline(always)]
fn is_within(chunk: u8x16, first: u8, last: u8) -> u8x16 {
    let offsets = chunk - u8x16::splat(first);
    offsets.min(u8x16::splat(last - first)).cmp_eq(offsets)
}
