//! The value of each variable of a log's format, once the request has ended.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use tombolo_model::log_format::Field;

use super::redact::Redactor;
use super::{Details, Exchange};
use crate::config::Chosen;
use crate::upstream::{Try, unix_millis};

pub(super) struct Values<'a> {
    pub exchange: &'a Exchange,
    pub details: &'a Details,
    pub ended: Instant,
    /// The path and the query as they were sent.
    pub target: &'a str,
    pub redactor: Redactor<'a>,
}

impl Values<'_> {
    /// `kept` is what was copied for this field from a head.
    pub fn of(&self, field: &Field, kept: &[u8]) -> Option<Vec<u8>> {
        let Exchange {
            client,
            request,
            log,
            ..
        } = self.exchange;
        let line = &request.head.line;
        let (path, query) = self.target.split_once('?').unwrap_or((self.target, ""));
        let target = || self.redactor.url(self.target.as_bytes());
        let cipher = || client.tls.as_ref()?.cipher;
        let trace = || Some(self.details.trace.as_ref()?.context);
        Some(match field {
            Field::Empty => return None,

            Field::RemoteAddress => text(request.facts.sender),
            Field::RemotePort => text(client.peer.port()),
            Field::ConnectionAddress => text(client.peer.ip()),
            Field::ForwardedFor if kept.is_empty() => text(client.peer.ip()),
            Field::ForwardedFor => [kept, b", ", &text(client.peer.ip())].concat(),
            Field::RemoteUser => kept.into(),
            Field::ServerName => text(client.server_name()?),
            Field::ServerPort => {
                let of_scheme = if request.facts.is_secure { 443 } else { 80 };
                text(request.facts.port.unwrap_or(of_scheme))
            }
            Field::TlsVersion => text(cipher()?.tls13().map_or("TLSv1.2", |_| "TLSv1.3")),
            Field::TlsCipher => text(cipher()?.suite().as_str()?.replace("TLS13_", "TLS_")),
            Field::ClientSubject => text(&client.tls.as_ref()?.shown()?.subject),

            Field::RequestLine => {
                let version = text(format_args!("{:?}", line.version));
                [text(&line.method), target(), version].join(&b' ')
            }
            Field::Method => text(&line.method),
            Field::Scheme => text(request.scheme()),
            Field::Host => request.host().to_ascii_lowercase().into(),
            Field::RequestUri => target(),
            Field::Uri => text(path),
            Field::Args => self.redactor.query(query.as_bytes()),
            Field::Protocol => text(format_args!("{:?}", line.version)),
            Field::Header(name) | Field::SentHeader(name) | Field::UpstreamHeader(name) => {
                self.redactor.value(name, kept)
            }
            Field::Argument(name) => {
                let mut pairs = query.split('&').filter_map(|it| it.split_once('='));
                let (_, value) = pairs.find(|(key, _)| key.eq_ignore_ascii_case(name))?;
                self.redactor.argument(name, value.as_bytes())
            }
            Field::RequestLength => {
                text(self.details.request_head_bytes + log.body_bytes_received())
            }
            Field::RequestId => log.id.as_ref()?.as_bytes().into(),

            Field::Status => text(log.status),
            Field::BytesSent => text(self.details.response_head_bytes + log.bytes),
            Field::BodyBytesSent => text(log.bytes),
            Field::RequestTime => seconds(self.ended - log.started).into(),
            Field::Reason => text(log.reason?.code()),

            Field::LocalTime => text(Timestamp::now().strftime("%d/%b/%Y:%H:%M:%S +0000")),
            Field::IsoTime => text(Timestamp::now().strftime("%Y-%m-%dT%H:%M:%S+00:00")),
            Field::Seconds => seconds(Duration::from_millis(unix_millis())).into(),

            Field::Gateway => text(&log.traffic.as_ref()?.gateway),
            Field::Route => text(log.route()?),
            Field::Namespace => text(&log.route()?.namespace),
            Field::RouteName => text(&log.route()?.name),
            Field::RulePath => text(log.declared_rule()?.declared_path()),
            Field::Upstream => text(log.upstream()?),
            Field::ServiceName => text(log.service()?.0),
            Field::ServicePort => text(log.service()?.1),
            Field::UpstreamName => {
                let (name, port) = log.service()?;
                let namespace = log.route().or(log.upstream().map(|it| &it.service))?;
                text(format_args!("{}-{name}-{port}", namespace.namespace))
            }
            Field::CanaryName if log.chosen == Chosen::Canary => {
                log.upstream()?.nginx_name().into()
            }
            Field::CanaryName => return None,
            Field::Peer => text(log.history.peer.as_ref()?),
            Field::FromPeer => text(log.from_peer.as_ref()?),

            Field::UpstreamAddress => self.each_try(|it| Some(it.endpoint.to_string())),
            Field::UpstreamStatus => self.each_try(|it| {
                let failed = || Some(it.error?.status().as_u16());
                let status = it.answered.map(|(_, status)| status).or_else(failed)?;
                Some(status.to_string())
            }),
            Field::UpstreamConnectTime => {
                self.each_try(|it| Some(seconds(it.connected? - it.started)))
            }
            Field::UpstreamHeaderTime => {
                self.each_try(|it| Some(seconds(it.answered?.0 - it.started)))
            }
            Field::UpstreamResponseTime => {
                self.each_try(|it| Some(seconds(it.ended.unwrap_or(self.ended) - it.started)))
            }
            Field::UpstreamResponseLength => self.each_try(|it| {
                let bytes = if it.ended.is_none() { log.bytes } else { 0 };
                Some(bytes.to_string())
            }),

            Field::TraceId => text(format_args!("{:032x}", trace()?.trace)),
            Field::SpanId => text(format_args!("{:016x}", trace()?.span)),
        })
    }

    fn each_try(&self, value: impl Fn(&Try) -> Option<String>) -> Vec<u8> {
        let tries = self.details.tries.all();
        let values = tries.iter().map(|it| value(it).unwrap_or("-".into()));
        values.collect::<Vec<_>>().join(", ").into()
    }
}

fn text(value: impl ToString) -> Vec<u8> {
    value.to_string().into()
}

fn seconds(duration: Duration) -> String {
    format!("{}.{:03}", duration.as_secs(), duration.subsec_millis())
}
