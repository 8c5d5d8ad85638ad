//! Redirects. The query always passes through as it was sent.

use http::header::LOCATION;
use http::{HeaderValue, StatusCode};
use tombolo_model::Redirect;
use tombolo_model::matching::PathMatcher;

use super::rewrite;
use crate::message::{Reason, Reply, Request};

pub(super) fn reply(redirect: &Redirect, request: &Request, matcher: PathMatcher<'_>) -> Reply {
    let edit = redirect.path.as_ref().map(|edit| (edit, matcher));
    answer(redirect, request, edit)
}

pub(super) fn to_https(status: u16, request: &Request) -> Reply {
    let redirect = Redirect {
        scheme: Some("https".into()),
        hostname: None,
        port: None,
        path: None,
        status,
    };
    answer(&redirect, request, None)
}

fn answer(redirect: &Redirect, request: &Request, edit: Option<rewrite::Edit<'_>>) -> Reply {
    let status = StatusCode::from_u16(redirect.status).unwrap_or(StatusCode::FOUND);
    match location(redirect, request, edit) {
        Ok(location) => Reply::new(status).with_header(LOCATION, location),
        Err(reason) => reason.into(),
    }
}

fn location(
    redirect: &Redirect,
    request: &Request,
    edit: Option<rewrite::Edit<'_>>,
) -> Result<HeaderValue, Reason> {
    let (scheme, port) = match &redirect.scheme {
        // A new scheme means its own port, unless the filter names one.
        Some(scheme) => (scheme.as_str(), redirect.port),
        None if request.facts.is_secure => ("https", redirect.port.or(request.facts.port)),
        None => ("http", redirect.port.or(request.facts.port)),
    };
    let host = redirect.hostname.as_deref().unwrap_or(request.host());
    if host.is_empty() {
        return Err(Reason::BadHost);
    }
    let port = match (scheme, port) {
        (_, None) | ("http", Some(80)) | ("https", Some(443)) => String::new(),
        (_, Some(port)) => format!(":{port}"),
    };
    let target = rewrite::target(request, edit, None)?;
    format!("{scheme}://{host}{port}{target}")
        .try_into()
        .map_err(|_| Reason::BadPath)
}
