//! A request as a connection of either version takes it.

use crate::message::{ProxyError, RequestBody, RequestHead};

pub(super) struct Outgoing<'a> {
    pub head: &'a RequestHead,
    /// It counts, and not the one in `head`.
    pub host: &'a [u8],
    pub body: Option<RequestBody>,
}

pub(super) struct SendError {
    pub error: ProxyError,
    /// The request was never sent, or the backend has said that it did not act on it.
    pub is_untouched: bool,
}

impl From<ProxyError> for SendError {
    fn from(error: ProxyError) -> Self {
        Self {
            error,
            is_untouched: false,
        }
    }
}
