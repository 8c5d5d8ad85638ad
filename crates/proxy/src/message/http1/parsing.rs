//! What reading the heads of requests and of responses has in common.

use bytes::{Buf, BytesMut};
use http::header::CONNECTION;
use memchr::memchr;

use crate::message::head::Head;

/// The most fields in a head.
pub(super) const MAX_FIELDS: usize = 1000;

/// Keeps a head that trickles in from being parsed anew for each byte.
#[derive(Default)]
pub(super) struct Search {
    /// How many bytes are known to hold no complete head.
    searched: usize,
}

impl Search {
    /// Drops any empty lines before the head too.
    #[inline]
    pub fn may_be_whole(&mut self, unread: &mut BytesMut) -> bool {
        if matches!(unread.first(), Some(b'\r' | b'\n')) {
            skip_empty_lines(unread);
            self.searched = 0;
        }
        let ends = |bytes: &[u8]| matches!(bytes, [_, b'\n', b'\n'] | [b'\n', b'\r', b'\n']);
        self.searched == 0
            || unread[self.searched.saturating_sub(2)..]
                .windows(3)
                .any(ends)
    }

    pub fn go_on_after(&mut self, unread: &[u8]) {
        self.searched = unread.len();
    }
}

#[inline]
pub fn skip_empty_lines(unread: &mut BytesMut) {
    loop {
        match unread[..] {
            [b'\n', ..] => unread.advance(1),
            [b'\r', b'\n', ..] => unread.advance(2),
            _ => return,
        }
    }
}

/// With its line feed, or as much of it as has come.
pub(super) fn first_line(bytes: &[u8]) -> &[u8] {
    memchr(b'\n', bytes).map_or(bytes, |end| &bytes[..=end])
}

/// Whether the sender of this head lets another message follow on its connection.
#[inline]
pub(super) fn allows_another<Line>(head: &Head<Line>, is_http10: bool) -> bool {
    match head.get_only(CONNECTION) {
        Ok(None) => !is_http10,
        Ok(Some(b"keep-alive")) => true,
        _ => {
            !head.has_token(CONNECTION, "close")
                && (!is_http10 || head.has_token(CONNECTION, "keep-alive"))
        }
    }
}
