//! Sessions: a cookie or a header that names an endpoint, and when the session began.

use http::HeaderValue;
use http::header::SET_COOKIE;
use tombolo_model::{Session, SessionCarrier};

use crate::message::{Request, ResponseHead, cookies};
use crate::upstream::unix_seconds;

/// The token of the endpoint that the request's session is on, unless that has ended.
pub fn presented(session: &Session, request: &Request) -> Option<u64> {
    let value = match session.carrier {
        SessionCarrier::Cookie { .. } => cookies::get(&request.head, &session.name)?,
        SessionCarrier::Header => request.head.get(session.name.as_str())?,
    };
    let (token, began) = str::from_utf8(value).ok()?.split_once('.')?;
    let age = unix_seconds().saturating_sub(began.parse().ok()?);
    let has_ended = session
        .timeout
        .is_some_and(|timeout| age as f64 >= timeout.as_secs_f64());
    u64::from_str_radix(token, 16).ok().filter(|_| !has_ended)
}

/// Begins a session on the endpoint that has this token.
pub fn begin(session: &Session, token: u64, request: &Request, response: &mut ResponseHead) {
    let name = &session.name;
    let value = format!("{token:016x}.{}", unix_seconds());
    match &session.carrier {
        SessionCarrier::Cookie { path, is_permanent } => {
            let max_age = session
                .timeout
                .filter(|_| *is_permanent)
                .map(|it| it.as_secs().max(1));
            if let Some(cookie) =
                cookies::to_set(name, &value, path, max_age, request.facts.is_secure)
            {
                response.append(SET_COOKIE, cookie);
            }
        }
        SessionCarrier::Header => {
            if let (Ok(name), Ok(value)) = (
                name.parse::<http::HeaderName>(),
                HeaderValue::try_from(value),
            ) {
                response.set(name, value);
            }
        }
    }
}
