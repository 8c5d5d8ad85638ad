//! The variables that a log's format may name.

use super::{FormatError, is_credential};
use crate::Str;

/// Names of headers are in lower case, with `-` for `_`.
#[derive(Clone, Debug, PartialEq)]
pub enum Field {
    /// It stands for one that cannot be logged.
    Empty,

    RemoteAddress,
    RemotePort,
    /// The other end of the connection, whoever it speaks for.
    ConnectionAddress,
    ForwardedFor,
    RemoteUser,
    ServerName,
    ServerPort,
    TlsVersion,
    TlsCipher,
    ClientSubject,

    RequestLine,
    Method,
    Scheme,
    Host,
    RequestUri,
    Uri,
    Args,
    Protocol,
    Header(Str),
    Argument(Str),
    RequestLength,
    RequestId,

    Status,
    SentHeader(Str),
    BytesSent,
    BodyBytesSent,
    RequestTime,
    Reason,

    LocalTime,
    IsoTime,
    Seconds,

    Gateway,
    Route,
    Namespace,
    RouteName,
    RulePath,
    Upstream,
    ServiceName,
    ServicePort,
    UpstreamName,
    CanaryName,
    Peer,
    FromPeer,

    UpstreamAddress,
    UpstreamStatus,
    UpstreamConnectTime,
    UpstreamHeaderTime,
    UpstreamResponseTime,
    UpstreamResponseLength,
    UpstreamHeader(Str),

    TraceId,
    SpanId,
}

impl Field {
    pub(super) fn named(name: &str) -> Result<Self, FormatError> {
        let name = name.to_ascii_lowercase();
        let public = |rest: &str| {
            if is_credential(rest) {
                return Err(FormatError::Credential(name.clone()));
            }
            Ok(Str::from(rest))
        };
        let header = |rest: &str| public(&rest.replace('_', "-"));
        Ok(match name.as_str() {
            "remote_addr" | "the_real_ip" => Self::RemoteAddress,
            "remote_port" => Self::RemotePort,
            "realip_remote_addr" | "proxy_protocol_addr" => Self::ConnectionAddress,
            "proxy_add_x_forwarded_for" | "full_x_forwarded_for" => Self::ForwardedFor,
            "remote_user" => Self::RemoteUser,
            "ssl_server_name" => Self::ServerName,
            "server_port" => Self::ServerPort,
            "ssl_protocol" => Self::TlsVersion,
            "ssl_cipher" => Self::TlsCipher,
            "ssl_client_s_dn" => Self::ClientSubject,
            "request" => Self::RequestLine,
            "request_method" => Self::Method,
            "scheme" | "pass_access_scheme" => Self::Scheme,
            "host" | "server_name" | "best_http_host" => Self::Host,
            "request_uri" => Self::RequestUri,
            "uri" | "document_uri" => Self::Uri,
            "args" | "query_string" => Self::Args,
            "server_protocol" => Self::Protocol,
            "content_type" | "content_length" => Self::Header(header(&name)?),
            "request_length" => Self::RequestLength,
            "req_id" | "request_id" => Self::RequestId,
            "status" => Self::Status,
            "bytes_sent" => Self::BytesSent,
            "body_bytes_sent" => Self::BodyBytesSent,
            "request_time" => Self::RequestTime,
            "reason" => Self::Reason,
            "time_local" => Self::LocalTime,
            "time_iso8601" => Self::IsoTime,
            "msec" => Self::Seconds,
            "gateway" => Self::Gateway,
            "route" => Self::Route,
            "namespace" => Self::Namespace,
            "ingress_name" | "route_name" => Self::RouteName,
            "location_path" => Self::RulePath,
            "upstream" => Self::Upstream,
            "service_name" => Self::ServiceName,
            "service_port" => Self::ServicePort,
            "proxy_upstream_name" | "proxy_host" => Self::UpstreamName,
            "proxy_alternative_upstream_name" => Self::CanaryName,
            "peer" => Self::Peer,
            "from_peer" => Self::FromPeer,
            "upstream_addr" => Self::UpstreamAddress,
            "upstream_status" => Self::UpstreamStatus,
            "upstream_connect_time" => Self::UpstreamConnectTime,
            "upstream_header_time" => Self::UpstreamHeaderTime,
            "upstream_response_time" => Self::UpstreamResponseTime,
            "upstream_response_length" => Self::UpstreamResponseLength,
            "opentelemetry_trace_id" | "otel_trace_id" => Self::TraceId,
            "opentelemetry_span_id" | "otel_span_id" => Self::SpanId,
            _ if let Some(rest) = name.strip_prefix("http_") => Self::Header(header(rest)?),
            _ if let Some(rest) = name.strip_prefix("arg_") => Self::Argument(public(rest)?),
            _ if let Some(rest) = name.strip_prefix("sent_http_") => {
                Self::SentHeader(header(rest)?)
            }
            _ if let Some(rest) = name.strip_prefix("upstream_http_") => {
                Self::UpstreamHeader(header(rest)?)
            }
            _ if name.contains("cookie_") || name == "request_body" => {
                return Err(FormatError::Credential(name));
            }
            _ => return Err(FormatError::Unknown(name)),
        })
    }

    pub(super) fn is_always_a_number(&self) -> bool {
        matches!(
            self,
            Self::RemotePort
                | Self::ServerPort
                | Self::RequestLength
                | Self::Status
                | Self::BytesSent
                | Self::BodyBytesSent
                | Self::RequestTime
                | Self::Seconds
        )
    }
}
