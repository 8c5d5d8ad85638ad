//! What reading the heads of requests and of responses has in common.

use std::mem::MaybeUninit;

use httparse::Header;

/// The most fields in a head.
const MAX_FIELDS: usize = 1000;
/// Room for all would take a parser through eight pages of the stack.
const USUAL_FIELDS: usize = 64;

/// Keeps a head that trickles in from being parsed anew for each byte.
#[derive(Default)]
pub(super) struct Search {
    /// How many bytes are known to hold no complete head.
    searched: usize,
}

impl Search {
    pub fn may_be_whole(&self, unread: &[u8]) -> bool {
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

/// Runs `parse` with room for the fields of a usual head, and if that is too little, with all that we allow.
#[inline(always)]
pub(super) fn with_room_for_fields<'b, T>(
    parse: impl Fn(&mut [MaybeUninit<Header<'b>>]) -> Result<T, httparse::Error>,
) -> Result<T, httparse::Error> {
    match parse(&mut [const { MaybeUninit::uninit() }; USUAL_FIELDS]) {
        Err(httparse::Error::TooManyHeaders) => parse(&mut Box::new_uninit_slice(MAX_FIELDS)),
        parsed => parsed,
    }
}
