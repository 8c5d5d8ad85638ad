//! What is known of a request so far. It shapes the response, and ends up in the metrics and logs.

use std::net::IpAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use http::header::{ALLOW, CONNECTION, CONTENT_TYPE, SERVER, UPGRADE};
use http::request::Parts;
use http::{HeaderValue, Method, Response, StatusCode, Uri, Version};
use tombolo_model::matching::Entry;

use super::call::Trail;
use super::connection::Client;
use super::filters::Filters;
use super::headers::{self, X_REQUEST_ID};
use super::response_body::{Content, ResponseBody};
use crate::metrics::Traffic;
use crate::net::Busy;
use crate::reason::{Failure, Reason};
use crate::routing::RoutePlan;

/// The status that is logged when the client leaves before there is one, as nginx numbers it.
const CLIENT_LEFT: u16 = 499;

pub(super) struct Record {
    pub client: Rc<Client>,
    pub started: Instant,
    pub sender: IpAddr,
    /// The client's `X-Request-Id`, or one that is made up once a log needs it.
    pub id: Option<HeaderValue>,
    pub authority: Option<HeaderValue>,
    pub grpc: bool,
    pub traffic: Option<Arc<Traffic>>,
    /// The route, and the index of its rule.
    pub route: Option<(Arc<Entry<RoutePlan>>, u32)>,
    /// The rule's filters and then the backend's, each with the request's origin if its CORS filter
    /// allows that.
    pub filters: Vec<(Arc<Filters>, Option<HeaderValue>)>,
    pub trail: Trail,
    pub bytes: u64,
    method: Method,
    uri: Uri,
    version: Version,
    status: u16,
    reason: Option<Reason>,
    _busy: Busy,
}

/// Logs a request. The query is left out, since it often holds secrets; other text from the client
/// is quoted.
macro_rules! log {
    ($level:ident, $target:expr, $record:expr, $($more:tt)*) => {{
        let record = &$record;
        tracing::$level!(
            target: $target,
            request_id = record.id.as_ref().and_then(|id| id.to_str().ok()),
            client = %record.sender,
            method = %record.method,
            host = record.authority.as_ref().and_then(|host| host.to_str().ok()),
            path = record.uri.path(),
            status = record.status,
            reason = record.reason.map(Reason::code),
            route = record.route.as_ref().map(|(entry, _)| entry.route.origin.to_string()),
            rule = record.route.as_ref().map(|(_, rule)| rule),
            endpoint = record.trail.endpoint.map(tracing::field::display),
            attempts = record.trail.attempts,
            $($more)*
        )
    }};
}

impl Record {
    pub fn new(client: &Rc<Client>, head: &Parts) -> Box<Self> {
        let id = head
            .headers
            .get(X_REQUEST_ID)
            .filter(|id| id.len() <= 128)
            .cloned();
        Box::new(Self {
            client: client.clone(),
            started: Instant::now(),
            sender: client.peer.ip(),
            id: id.or_else(|| {
                client
                    .worker
                    .shared
                    .options
                    .access_log
                    .then(headers::new_request_id)
            }),
            authority: None,
            grpc: headers::is_grpc(&head.headers),
            traffic: None,
            route: None,
            filters: Vec::new(),
            trail: Trail::default(),
            bytes: 0,
            method: head.method.clone(),
            uri: head.uri.clone(),
            version: head.version,
            status: CLIENT_LEFT,
            reason: None,
            _busy: Busy::new(&client.activity),
        })
    }

    /// Finishes a response, whoever made it.
    pub fn respond(
        mut self: Box<Self>,
        outcome: Result<Response<Content>, Failure>,
    ) -> Response<ResponseBody> {
        let mut response = outcome.unwrap_or_else(|failure| self.refuse(&failure));
        if self.reason.is_none() {
            self.status = response.status().as_u16();
        }
        *response.version_mut() = Version::HTTP_11;
        let headers = response.headers_mut();
        headers
            .entry(SERVER)
            .or_insert(const { HeaderValue::from_static("tombolo") });
        for (filters, origin) in self.filters.drain(..) {
            filters.response.apply(headers);
            if let Some(cors) = &filters.cors {
                cors.apply(origin, headers);
            }
        }
        let spoilt = matches!(
            self.reason,
            Some(Reason::AmbiguousFraming | Reason::Misdirected)
        );
        let upgraded = self.status == StatusCode::SWITCHING_PROTOCOLS;
        if self.version != Version::HTTP_2
            && !upgraded
            && (spoilt || self.client.binding.is_closing())
        {
            headers.insert(CONNECTION, HeaderValue::from_static("close"));
        }
        response.map(|content| ResponseBody {
            content,
            record: self,
        })
    }

    /// Counts and logs a failure, which may come after the response has begun.
    pub fn fail(&mut self, failure: &Failure) {
        self.reason = Some(failure.reason);
        self.id.get_or_insert_with(headers::new_request_id);
        if !self.client.worker.count_error(failure.reason) {
            return;
        }
        let detail = failure.detail.as_deref();
        if failure.reason.status().is_server_error() {
            log!(warn, "tombolo_proxy", self, detail, "request failed");
        } else {
            log!(info, "tombolo_proxy", self, detail, "request refused");
        }
    }

    /// A gRPC client gets its error in a 200, but metrics and logs keep the status that it stands
    /// for.
    fn refuse(&mut self, failure: &Failure) -> Response<Content> {
        let reason = failure.reason;
        let status = failure.reason.status();
        self.status = status.as_u16();
        self.fail(failure);
        let mut response = Response::new(Content::Local(None));
        let headers = response.headers_mut();
        headers.extend(self.id.clone().map(|id| (X_REQUEST_ID, id)));
        if self.grpc {
            headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
            headers.insert("grpc-status", reason.grpc_status().into());
            headers.insert("grpc-message", HeaderValue::from_static(reason.code()));
            return response;
        }
        headers.insert(
            CONTENT_TYPE,
            HeaderValue::from_static("text/plain; charset=utf-8"),
        );
        if reason == Reason::MethodNotAllowed {
            headers.insert(
                ALLOW,
                HeaderValue::from_static("GET, HEAD, POST, PUT, PATCH, DELETE, OPTIONS"),
            );
        } else if reason == Reason::TlsRequired && self.version != Version::HTTP_2 {
            headers.insert(CONNECTION, HeaderValue::from_static("upgrade"));
            headers.insert(UPGRADE, HeaderValue::from_static("TLS/1.2, HTTP/1.1"));
        }
        *response.status_mut() = status;
        if self.method != Method::HEAD {
            *response.body_mut() =
                Content::Local(Some(format!("{status}: {}\n", reason.code()).into()));
        }
        response
    }
}

impl Drop for Record {
    fn drop(&mut self) {
        let worker = &self.client.worker;
        let duration = self.started.elapsed();
        if let Some(traffic) = &self.traffic {
            traffic
                .share(worker.index)
                .count_request(self.status, self.bytes, duration);
        }
        if worker.shared.options.access_log {
            let duration_ms = duration.as_micros() as f64 / 1e3;
            log!(info, "access", self, protocol = ?self.version, bytes = self.bytes, duration_ms, "request");
        }
    }
}
