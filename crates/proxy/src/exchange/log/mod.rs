//! What the metrics and the logs learn of a request. Nothing here shapes a response.

use std::sync::Arc;
use std::time::Instant;

use http::{HeaderValue, Uri};
use tombolo_model::matching::Entry;
use tombolo_model::{Origin, Rule, Str, UpstreamId};

use super::state::Exchange;
use crate::config::{Chosen, RoutePlan};
use crate::message::headers::{X_REQUEST_ID, new_request_id};
use crate::message::{ProxyError, Reason, RequestHead, Tally};
use crate::metrics::Traffic;
use crate::trace::Decision;
use crate::upstream::{History, UpstreamState};

mod count;
mod details;
mod line;
mod redact;
mod spans;
mod values;

use details::Details;

/// The status that is logged when the client leaves before there is one, as nginx numbers it.
const CLIENT_LEFT: u16 = 499;
const MAX_ID_BYTES: usize = 128;

pub(super) struct Log {
    pub started: Instant,
    /// The client's `X-Request-Id`, or one that is made up once a log needs it.
    pub id: Option<HeaderValue>,
    /// Whether it had an id from the start. One that is made up later is not for every backend.
    pub passes_id_on: bool,
    pub traffic: Option<Arc<Traffic>>,
    /// The route, and the position of the rule in it.
    pub rule: Option<(Arc<Entry<RoutePlan>>, usize)>,
    pub chosen: Chosen,
    /// Set, in place of a rule, for a peer's request.
    pub shared_upstream: Option<Arc<UpstreamState>>,
    /// What the client asked for, once the head asks for something else.
    pub sent_target: Option<Box<Uri>>,
    pub history: History,
    /// The cluster whose gateway has passed it on.
    pub from_peer: Option<Str>,
    pub trace_decision: Decision,
    pub status: u16,
    pub reason: Option<Reason>,
    /// Of the response's body.
    pub bytes: u64,
    /// Of the request's body, if it has one.
    pub received: Option<Tally>,
    /// Unset where the rule keeps it out of the access log.
    pub is_wanted: bool,
    pub details: Option<Box<Details>>,
}

/// Logs a request. The query is left out, since it often holds secrets; other text from the client
/// is quoted.
macro_rules! log {
    ($level:ident, $target:expr, $exchange:expr, $($more:tt)*) => {{
        let Exchange { request, log, .. } = &$exchange;
        let target = log.sent_target.as_deref().unwrap_or(&request.head.line.target);
        tracing::$level!(
            target: $target,
            request_id = log.id.as_ref().and_then(|id| id.to_str().ok()),
            client = %request.facts.sender,
            method = %request.head.line.method,
            host = request.facts.authority.as_ref().and_then(|host| host.to_str().ok()),
            path = target.path(),
            status = log.status,
            reason = log.reason.map(Reason::code),
            route = log.rule.as_ref().map(|(entry, _)| entry.route.origin.to_string()),
            rule = log.rule.as_ref().map(|(entry, at)| entry.route.rules[*at].index),
            endpoint = log.history.endpoint.map(tracing::field::display),
            peer = log.history.peer.as_deref(),
            from_peer = log.from_peer.as_deref(),
            attempts = log.history.attempts,
            trace_id = log.trace_id(),
            $($more)*
        )
    }};
}

impl Log {
    pub fn new(head: &RequestHead, received: Option<Tally>, is_access_logged: bool) -> Self {
        let id = head
            .get_owned(X_REQUEST_ID)
            .filter(|id| id.len() <= MAX_ID_BYTES);
        let id = id.or_else(|| is_access_logged.then(new_request_id));
        Self {
            started: Instant::now(),
            passes_id_on: id.is_some(),
            id,
            traffic: None,
            rule: None,
            chosen: Chosen::Nothing,
            shared_upstream: None,
            sent_target: None,
            history: History::default(),
            from_peer: None,
            trace_decision: Decision::Open,
            status: CLIENT_LEFT,
            reason: None,
            bytes: 0,
            received,
            is_wanted: true,
            details: None,
        }
    }

    fn route(&self) -> Option<&Origin> {
        Some(&self.rule.as_ref()?.0.route.origin)
    }

    fn declared_rule(&self) -> Option<&Rule> {
        let (entry, at) = self.rule.as_ref()?;
        Some(&entry.route.rules[*at])
    }

    fn upstream(&self) -> Option<&UpstreamId> {
        match &self.rule {
            Some((entry, at)) => entry.data.rule(*at).upstream(self.chosen),
            None => Some(&self.shared_upstream.as_ref()?.id),
        }
    }

    /// A name and a port. An Ingress's path has its own, wherever the request has gone.
    fn service(&self) -> Option<(Str, Str)> {
        let rule = self.declared_rule();
        if let Some(location) = rule.and_then(|it| it.policy().nginx.as_ref()) {
            return location.service.clone();
        }
        let first = || rule?.backends.first()?.upstream.as_ref();
        let upstream = self.upstream().or_else(first)?;
        let port = upstream.port.to_string();
        Some((upstream.service.name.clone(), port.into()))
    }

    fn body_bytes_received(&self) -> u64 {
        self.received.as_ref().map_or(0, |tally| tally.get())
    }

    /// Unset unless the trace is recorded.
    fn trace_id(&self) -> Option<String> {
        let trace = self.details.as_ref()?.trace.as_ref()?;
        Some(format!("{:032x}", trace.context.trace))
    }
}

impl Exchange {
    /// Counts and logs an error, which may come after the response has begun.
    pub fn log_error(&mut self, error: &ProxyError) {
        self.log.reason = Some(error.reason);
        self.log.id.get_or_insert_with(new_request_id);
        if !self.client.worker.count_error(error.reason) {
            return;
        }
        let detail = error.detail.as_deref();
        if error.reason.status().is_server_error() {
            log!(warn, "tombolo_proxy", self, detail, "request failed");
        } else {
            log!(info, "tombolo_proxy", self, detail, "request refused");
        }
    }
}

/// However a request ends, even by its client's leaving, it ends here.
impl Drop for Exchange {
    fn drop(&mut self) {
        let worker = &self.client.worker;
        let ended = Instant::now();
        let duration = ended - self.log.started;
        self.count(duration);
        if let Some(details) = &self.log.details {
            self.finish_details(details, ended);
        }
        if let Some(tally) = self.log.received.take() {
            worker.tallies.give_back(tally);
        }
        // Only the flag's format takes the place of this line. That of ingress-nginx comes beside it.
        let is_formatted = worker.options().access_log_format.is_some();
        if worker.options().access_log && self.log.is_wanted && !is_formatted {
            let bytes = self.log.bytes;
            let duration_ms = duration.as_micros() as f64 / 1e3;
            let protocol = self.request.head.line.version;
            log!(
                info,
                "access",
                self,
                ?protocol,
                bytes,
                duration_ms,
                "request"
            );
        }
    }
}
