//! `sub_filter`: replacements in a body as it passes.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::StatusCode;
use http::header::{ACCEPT_RANGES, CONTENT_ENCODING, CONTENT_LENGTH, ETAG, LAST_MODIFIED};
use http_body::{Body, Frame};

use super::response_headers::media_type;
use super::variables::Scope;
use super::{Location, State};
use crate::message::{BoxError, EditedBody, Request, ResponseHead};

/// A short text with a long replacement must not make one frame huge.
const FRAME_BYTES: usize = 64 * 1024;

pub struct Substitutions {
    pairs: Vec<(Vec<u8>, Vec<u8>)>,
    are_repeated: bool,
}

struct Substituted {
    body: EditedBody,
    substitutions: Substitutions,
    /// What has not been looked at yet, or may be the start of a text that is sought.
    unsent: Vec<u8>,
    has_ended: bool,
    trailers: Option<Frame<Bytes>>,
}

impl Location {
    /// Those for a backend's response, if any, whose head then says nothing that they would make untrue.
    pub fn substitutions(
        &self,
        head: &mut ResponseHead,
        request: &Request,
        state: &State,
    ) -> Option<Substitutions> {
        let declared = state.blocks(self).rev().map(|it| &it.substitutions);
        let pairs = declared
            .clone()
            .map(|it| &it.pairs)
            .find(|it| !it.is_empty())?;
        let types = declared
            .clone()
            .map(|it| &it.types[..])
            .find(|it| !it.is_empty())
            .unwrap_or_default();
        let own = media_type(head);
        let is_listed = own == "text/html"
            || types
                .iter()
                .any(|it| it == "*" || it.eq_ignore_ascii_case(&own));
        if !is_listed
            || head.contains(CONTENT_ENCODING)
            || head.line.status == StatusCode::PARTIAL_CONTENT
        {
            return None;
        }
        let scope = Scope::new(self, request, state);
        let pairs = pairs
            .iter()
            .filter_map(|(from, to)| Some((scope.expand(from).ok()?, scope.expand(to).ok()?)));
        for name in [CONTENT_LENGTH, ACCEPT_RANGES, ETAG, LAST_MODIFIED] {
            head.remove(name);
        }
        Some(Substitutions {
            pairs: pairs.filter(|(from, _)| !from.is_empty()).collect(),
            are_repeated: declared
                .clone()
                .find_map(|it| it.are_repeated)
                .unwrap_or(false),
        })
    }
}

impl Substitutions {
    pub fn apply(self, body: EditedBody) -> EditedBody {
        Box::pin(Substituted {
            body,
            substitutions: self,
            unsent: Vec::new(),
            has_ended: false,
            trailers: None,
        })
    }

    /// Takes from `input` as much as can be settled, up to about a frame.
    fn take(&mut self, input: &mut Vec<u8>, is_last: bool) -> Vec<u8> {
        let mut output = Vec::with_capacity(input.len().min(FRAME_BYTES));
        let mut rest = &input[..];
        while let Some(&byte) = rest.first().filter(|_| output.len() < FRAME_BYTES) {
            let agrees = |(from, _): &(Vec<u8>, _)| {
                let shared = from.len().min(rest.len());
                (shared == from.len() || !is_last)
                    && from[..shared].eq_ignore_ascii_case(&rest[..shared])
            };
            let Some(at) = self.pairs.iter().position(agrees) else {
                output.push(byte);
                rest = &rest[1..];
                continue;
            };
            let (from, to) = &self.pairs[at];
            let Some(after) = rest.get(from.len()..) else {
                break;
            };
            output.extend(to);
            rest = after;
            if !self.are_repeated {
                self.pairs.remove(at);
            }
        }
        let taken = input.len() - rest.len();
        input.drain(..taken);
        output
    }
}

impl Body for Substituted {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let this = self.get_mut();
        loop {
            let output = this.substitutions.take(&mut this.unsent, this.has_ended);
            if !output.is_empty() {
                return Poll::Ready(Some(Ok(Frame::data(output.into()))));
            }
            if this.has_ended {
                return Poll::Ready(this.trailers.take().map(Ok));
            }
            match ready!(this.body.as_mut().poll_frame(cx)?).map(Frame::into_data) {
                Some(Ok(data)) => this.unsent.extend(data),
                end => {
                    this.trailers = end.and_then(Result::err);
                    this.has_ended = true;
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Substitutions;

    #[test]
    fn the_result_is_the_same_wherever_the_body_is_cut() {
        let body = b"<a>abab aba<A>ab";
        for cut in 0..=body.len() {
            let mut substitutions = Substitutions {
                pairs: vec![
                    (b"<a>".to_vec(), b"[]".to_vec()),
                    (b"aba".to_vec(), Vec::new()),
                ],
                are_repeated: true,
            };
            let mut unsent = body[..cut].to_vec();
            let mut output = substitutions.take(&mut unsent, false);
            unsent.extend(&body[cut..]);
            output.extend(substitutions.take(&mut unsent, true));
            assert_eq!(output, b"[]b []ab", "cut at {cut}");
        }
    }
}
