//! A request's spans: its own, one for its guards, and one for each try.

use std::time::{Instant, SystemTime};

use tombolo_model::Str;
use tombolo_model::nginx::Tracing;

use super::count::method_label;
use super::line::{Line, Sent};
use super::{Details, Exchange};
use crate::message::{Reason, Reply};
use crate::trace::otlp::{Kind, Span};
use crate::trace::{Context, Decision, TRACEPARENT, TRACESTATE};
use crate::upstream::Try;

pub(super) struct Trace {
    /// That of the request's own span.
    pub context: Context,
    parent: Option<Context>,
    /// These two are set where ingress-nginx's settings name them.
    name: Option<Line>,
    service: Option<Str>,
    /// A rewrite can lead a request past the guards of several rules.
    guards: Vec<Guards>,
}

struct Guards {
    context: Context,
    started: Instant,
    ended: Option<Instant>,
    refusal: Option<Reason>,
}

impl Exchange {
    /// Decides whether the request is recorded, and tells whatever it goes on to. Called once it has
    /// been routed, or admitted from a peer.
    #[cold]
    pub(in crate::exchange) fn begin_trace(&mut self) {
        let Some(tracer) = &self.client.worker.shared.tracer else {
            return;
        };
        if self.log.trace_decision == Decision::Untraced {
            return;
        }
        let rule = self.log.declared_rule();
        let of_ingress = match rule.and_then(|it| it.policy().nginx.as_ref()) {
            Some(location) if !location.settings.is_traced() => return,
            Some(location) => location.settings.tracing.clone(),
            None => Tracing::default(),
        };
        let is_trusted = self.log.trace_decision == Decision::Made
            || of_ingress
                .trusts_incoming
                .unwrap_or(tracer.settings.trusts_clients);
        let head = &mut self.request.head;
        let parent = match head.get_only(TRACEPARENT) {
            Ok(Some(header)) if is_trusted => Context::parse(header),
            _ => None,
        };
        let is_drawn = rand::random::<f64>() < of_ingress.ratio.unwrap_or(tracer.settings.ratio);
        let context = match parent {
            Some(parent) if of_ingress.overrules_parent => Context {
                is_sampled: is_drawn,
                ..parent.child()
            },
            Some(parent) => parent.child(),
            None => {
                head.remove(TRACESTATE);
                Context::root(is_drawn)
            }
        };
        head.set(TRACEPARENT, context.to_header());
        self.log.trace_decision = Decision::Made;
        if !context.is_sampled {
            return;
        }
        let name = of_ingress.operation_name.as_ref();
        let trace = Trace {
            context,
            parent,
            name: name.map(|it| Line::new(it, &Sent::routed(&self.request), &self.client.worker)),
            service: of_ingress.service_name,
            guards: Vec::new(),
        };
        let details = self.details();
        details.tries.parent.set(Some(context));
        details.trace = Some(trace);
    }

    /// What an auth server does then lies within the guards' span.
    pub(in crate::exchange) fn begin_guards_span(&mut self) {
        let Some(trace) = self.log.details.as_mut().and_then(|it| it.trace.as_mut()) else {
            return;
        };
        let context = trace.context.child();
        self.request.head.set(TRACEPARENT, context.to_header());
        trace.guards.push(Guards {
            context,
            started: Instant::now(),
            ended: None,
            refusal: None,
        });
    }

    pub(in crate::exchange) fn end_guards_span(&mut self, outcome: &Result<(), Reply>) {
        let Some(trace) = self.log.details.as_mut().and_then(|it| it.trace.as_mut()) else {
            return;
        };
        let header = trace.context.to_header();
        self.request.head.set(TRACEPARENT, header);
        if let Some(guards) = trace.guards.last_mut() {
            let error = outcome.as_ref().err().and_then(|it| it.error.as_ref());
            guards.refusal = error.map(|it| it.reason);
            guards.ended = Some(Instant::now());
        }
    }

    pub(super) fn record_spans(&self, trace: &Trace, details: &Details, ended: Instant) {
        let Some(tracer) = &self.client.worker.shared.tracer else {
            return;
        };
        let clock = Clock {
            ended,
            now: SystemTime::now(),
        };
        let mut spans = vec![self.own_span(trace, details, clock)];
        for guards in &trace.guards {
            let times = clock.between(guards.started, guards.ended);
            let parent = Some(trace.context);
            let mut span = Span::new("guards", Kind::Internal, guards.context, parent, times);
            note_outcome(&mut span, None, guards.refusal);
            spans.push(span);
        }
        for (earlier, it) in (0..).zip(details.tries.all().iter()) {
            spans.extend(self.span_of_try(it, earlier, trace, clock));
        }
        let service = trace.service.as_ref();
        tracer.record(service.unwrap_or(&tracer.settings.service_name), &spans);
    }

    /// The query is left out, since it often holds secrets.
    fn own_span(&self, trace: &Trace, details: &Details, clock: Clock) -> Span {
        let Self { request, log, .. } = self;
        let method = method_label(&request.head.line.method);
        let path = log.declared_rule().map_or("", |it| it.declared_path());
        let name = match &trace.name {
            Some(line) => line.render(self, details, clock.ended),
            None => format!("{method} {path}"),
        };
        let times = clock.between(log.started, None);
        let mut span = Span::new(
            name.trim(),
            Kind::Server,
            trace.context,
            trace.parent,
            times,
        );
        let target = log.sent_target.as_deref();
        let id = log.id.as_ref().and_then(|it| it.to_str().ok());
        for (key, value) in [
            ("http.request.method", method),
            ("http.route", path),
            ("url.scheme", request.scheme()),
            (
                "url.path",
                target.unwrap_or(&request.head.line.target).path(),
            ),
            ("server.address", request.host()),
            ("client.address", &request.facts.sender.to_string()),
            ("tombolo.route", &or_empty(log.route())),
            ("tombolo.upstream", &or_empty(log.upstream())),
            ("tombolo.from_peer", &or_empty(log.from_peer.as_ref())),
            ("tombolo.request_id", id.unwrap_or_default()),
        ] {
            span.set_text(key, value);
        }
        note_outcome(&mut span, Some(log.status), log.reason);
        span
    }

    fn span_of_try(&self, it: &Try, earlier: u8, trace: &Trace, clock: Clock) -> Option<Span> {
        let name = match &it.peer {
            Some(peer) => format!("hop to {peer}"),
            None => format!("try {}", or_empty(self.log.upstream())),
        };
        let times = clock.between(it.started, it.ended);
        let mut span = Span::new(&name, Kind::Client, it.span?, Some(trace.context), times);
        let method = method_label(&self.request.head.line.method);
        span.set_text("http.request.method", method);
        span.set_text("server.address", &it.endpoint.ip().to_string());
        span.set_number("server.port", it.endpoint.port());
        span.set_text("tombolo.peer", &or_empty(it.peer.as_ref()));
        if earlier > 0 {
            span.set_number("http.request.resend_count", earlier);
        }
        note_outcome(&mut span, it.answered.map(|(_, status)| status), it.error);
        Some(span)
    }
}

/// Turns instants into times of day.
#[derive(Clone, Copy)]
struct Clock {
    ended: Instant,
    now: SystemTime,
}

impl Clock {
    /// What has no end of its own lasts as long as the request.
    fn between(self, start: Instant, end: Option<Instant>) -> [SystemTime; 2] {
        [start, end.unwrap_or(self.ended)].map(|it| self.now - (self.ended - it))
    }
}

/// A span fails for what is answered with 5xx, and not for a client's own mistake.
fn note_outcome(span: &mut Span, status: Option<u16>, reason: Option<Reason>) {
    if let Some(status) = status {
        span.set_number("http.response.status_code", status);
    }
    span.set_text("tombolo.reason", reason.map_or("", Reason::code));
    match (reason, status) {
        (Some(reason), _) if reason.status().is_server_error() => span.fail(reason.code()),
        (_, Some(status @ 500..)) => span.fail(&status.to_string()),
        _ => {}
    }
}

fn or_empty(value: Option<impl ToString>) -> String {
    value.map(|it| it.to_string()).unwrap_or_default()
}
