//! CORS as the annotations ask for it. Unlike the filter, it answers every `OPTIONS`, and leaves the
//! responses to other origins alone.

use http::header::{ACCESS_CONTROL_ALLOW_ORIGIN, CONTENT_TYPE, ORIGIN, VARY};
use http::{HeaderValue, Method, StatusCode};
use tombolo_model::nginx::Cors;

use super::Location;
use crate::message::{Reply, Request, RequestHead, ResponseHead};

/// The headers come later, as for any response.
pub(super) fn preflight(location: &Location, request: &Request) -> Result<(), Reply> {
    let cors = location.settings().cors.as_deref();
    if request.head.line.method != Method::OPTIONS
        || cors
            .and_then(|it| allowed_origin(it, &request.head))
            .is_none()
    {
        return Ok(());
    }
    let content_type = HeaderValue::from_static("text/plain charset=UTF-8");
    Err(Reply::new(StatusCode::NO_CONTENT).with_header(CONTENT_TYPE, content_type))
}

pub(super) fn apply(cors: &Cors, request: &RequestHead, response: &mut ResponseHead) {
    // Or a cache would give one origin the answer for another.
    if cors.origins.is_some() && !response.has_token(VARY, "origin") {
        response.append(VARY, HeaderValue::from_static("Origin"));
    }
    let Some(origin) = allowed_origin(cors, request) else {
        return;
    };
    response.set(ACCESS_CONTROL_ALLOW_ORIGIN, origin);
    for (name, value) in &cors.headers {
        if let Ok(value) = HeaderValue::from_str(value) {
            response.set(&name.0, value);
        }
    }
}

fn allowed_origin(cors: &Cors, request: &RequestHead) -> Option<HeaderValue> {
    let Some(allowed) = &cors.origins else {
        return Some(HeaderValue::from_static("*"));
    };
    let value = request.get_owned(ORIGIN)?;
    let origin = value.to_str().ok()?.to_ascii_lowercase();
    allowed
        .iter()
        .any(|it| covers(it, &origin))
        .then_some(value)
}

fn covers(allowed: &str, origin: &str) -> bool {
    let Some((start, end)) = allowed.split_once('*') else {
        return allowed == origin;
    };
    let label = origin
        .strip_prefix(start)
        .and_then(|rest| rest.strip_suffix(end));
    label.is_some_and(|it| {
        !it.is_empty()
            && it
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    })
}
