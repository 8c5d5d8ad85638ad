//! Redirects, in the form that ingress-nginx gives them.

use http::header::LOCATION;
use http::{HeaderValue, StatusCode};

use super::variables::Scope;
use super::{Location, State};
use crate::message::{Reason, Reply, Request, headers};

/// A mere path gets the request's scheme and host in front, unless the Ingress says otherwise.
pub(super) fn to(scope: Scope<'_>, status: u16, url: Vec<u8>) -> Result<Reply, Reason> {
    let Scope {
        location, request, ..
    } = scope;
    let mut whole = Vec::new();
    // A browser would read `//host` or `/\host` as another site, so these are never left relative.
    let is_relative =
        location.settings().redirects.are_relative && !matches!(url.get(1), Some(b'/' | b'\\'));
    if url.starts_with(b"/") && !is_relative && !request.host().is_empty() {
        whole.extend(request.origin().into_bytes());
    }
    whole.extend(url);
    reply(status, whole)
}

impl Location {
    /// Restyles the proxy's own redirect to HTTPS.
    pub(in crate::policy) fn to_https(
        &self,
        ours: Reply,
        request: &Request,
        state: &State,
    ) -> Reply {
        let settings = self.settings();
        if !settings.is_nginx_like || ours.status != StatusCode::PERMANENT_REDIRECT {
            return ours;
        }
        // A rewrite may have changed the request's own by now, and would do so again.
        let sent = state
            .sent_target
            .path_and_query()
            .map_or("/", |it| it.as_str());
        let target = match sent.strip_suffix('/') {
            Some(bare) if !settings.redirects.keep_trailing_slash => bare,
            _ => sent,
        };
        let port = if settings.redirects.name_the_port {
            ":443"
        } else {
            ""
        };
        let root = if target.starts_with('?') { "/" } else { "" };
        let forwarded = self.forwarded_host(&request.head);
        let host = forwarded.as_ref().and_then(headers::host);
        let host = host.unwrap_or(request.host());
        let url = format!("https://{host}{port}{root}{target}");
        let status = self.global().map_or(308, |it| it.https_redirect_status);
        reply(status, url.into_bytes()).unwrap_or(ours)
    }
}

fn reply(status: u16, url: Vec<u8>) -> Result<Reply, Reason> {
    let status = StatusCode::from_u16(status).map_err(|_| Reason::ScriptFailed)?;
    let url = HeaderValue::try_from(url).map_err(|_| Reason::ScriptFailed)?;
    Ok(Reply::new(status).with_header(LOCATION, url))
}
