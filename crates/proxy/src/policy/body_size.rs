//! The limit on a request's body.

use http_body::Body;

use crate::message::{Reason, Reply, Request};

/// A declared length is refused at once. Any other body fails when it passes the limit.
pub(super) fn check(limit: u64, request: &mut Request) -> Result<(), Reply> {
    let Some(body) = &mut request.body else {
        return Ok(());
    };
    if body.size_hint().lower() > limit {
        return Err(Reason::BodyTooLarge.into());
    }
    body.limit(limit);
    Ok(())
}
