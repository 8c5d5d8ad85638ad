//! Bodies for errors, from a Service of their own. It gets the headers that ingress-nginx sends one.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, ACCEPT_LANGUAGE, CONTENT_LANGUAGE, CONTENT_LENGTH, CONTENT_TYPE, HOST};
use http::{HeaderName, HeaderValue, Method, StatusCode, Uri};

use crate::message::{Request, RequestHead};
use crate::upstream::{Caller, Subrequest, UpstreamState, Upstreams};

const TIMEOUT: Duration = Duration::from_secs(2);
const MAX_BYTES: usize = 256 * 1024;

pub struct ErrorPages {
    statuses: Vec<u16>,
    upstream: Arc<UpstreamState>,
}

impl ErrorPages {
    pub(super) fn new(declared: &tombolo_model::ErrorPages, upstreams: &mut Upstreams) -> Self {
        Self {
            statuses: declared.statuses.clone(),
            upstream: upstreams.state(&declared.upstream),
        }
    }

    /// The headers that describe a page, and the page. With none, the error keeps its own body.
    pub async fn page(
        &self,
        status: StatusCode,
        request: &Request,
        sent_target: &Uri,
        caller: &Caller,
    ) -> Option<(Vec<(HeaderName, HeaderValue)>, Bytes)> {
        if !self.statuses.contains(&status.as_u16()) {
            return None;
        }
        let mut head = RequestHead::new(Method::GET, Uri::from_static("/"));
        let headers = [
            (HOST, request.facts.authority.clone()),
            (ACCEPT, request.head.get_owned(ACCEPT)),
            (ACCEPT_LANGUAGE, request.head.get_owned(ACCEPT_LANGUAGE)),
            (
                HeaderName::from_static("x-code"),
                Some(status.as_u16().into()),
            ),
            (
                HeaderName::from_static("x-format"),
                request.head.get_owned(ACCEPT),
            ),
            (
                HeaderName::from_static("x-original-uri"),
                sent_target.path().parse().ok(),
            ),
        ];
        for (name, value) in headers {
            if let Some(value) = value {
                head.set(name, value);
            }
        }
        let call = Subrequest::new(&self.upstream, head, Bytes::new());
        let (head, body) = tokio::time::timeout(TIMEOUT, call.fetch(caller, MAX_BYTES))
            .await
            .ok()?
            .ok()?;
        if !head.line.status.is_success() && head.line.status != status {
            return None;
        }
        let body = body.to_bytes();
        let describing = [CONTENT_TYPE, CONTENT_LANGUAGE].into_iter();
        let mut headers: Vec<_> = describing
            .filter_map(|name| Some((name.clone(), head.get_owned(name)?)))
            .collect();
        headers.push((CONTENT_LENGTH, body.len().into()));
        Some((headers, body))
    }
}
