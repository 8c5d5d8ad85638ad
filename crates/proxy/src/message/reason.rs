//! Why the proxy answered a request itself, or ended a connection.

use std::error::Error;

use http::StatusCode;

use crate::net::Stalled;
use crate::net::proxy_protocol::BadHeader;
use crate::tls::HandshakeError;

macro_rules! reasons {
    ($($name:ident = $code:literal, $status:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Reason {
            $($name,)*
        }

        impl Reason {
            pub const ALL: &[Self] = &[$(Self::$name,)*];

            /// The name in metrics, logs and error responses.
            pub fn code(self) -> &'static str {
                match self {
                    $(Self::$name => $code,)*
                }
            }

            /// The status of the response, where there is one.
            pub fn status(self) -> StatusCode {
                let status = match self {
                    $(Self::$name => $status,)*
                };
                StatusCode::from_u16(status).expect("the table holds valid statuses")
            }
        }
    };
}

reasons! {
    BadRequest = "bad_request", 400;
    BadHost = "bad_host", 400;
    BadPath = "bad_path", 400;
    AmbiguousFraming = "ambiguous_framing", 400;
    BadProxyHeader = "bad_proxy_header", 400;
    TlsHandshake = "tls_handshake", 400;
    BadCertificate = "client_certificate", 400;
    LoginFailed = "login_failed", 400;
    Unauthenticated = "unauthenticated", 401;
    Forbidden = "forbidden", 403;
    SourceDenied = "source_denied", 403;
    UnknownPeer = "unknown_peer", 403;
    NotShared = "not_shared", 403;
    NoListener = "no_listener", 404;
    NoRoute = "no_route", 404;
    NoCertificate = "no_certificate", 404;
    MethodNotAllowed = "method_not_allowed", 405;
    ClientTimeout = "client_timeout", 408;
    BodyTooLarge = "body_too_large", 413;
    Misdirected = "misdirected", 421;
    TlsRequired = "tls_required", 426;
    RateLimited = "rate_limited", 429;
    HeadTooLarge = "head_too_large", 431;
    FailedClosed = "failed_closed", 500;
    InvalidBackend = "invalid_backend", 500;
    ScriptFailed = "script_failed", 500;
    ConnectFailed = "connect_failed", 502;
    BackendTls = "backend_tls", 502;
    BackendReset = "backend_reset", 502;
    BadResponse = "bad_response", 502;
    NoEndpoints = "no_endpoints", 503;
    Unhealthy = "unhealthy", 503;
    NoCluster = "no_cluster", 503;
    ConnectionLimit = "connection_limit", 503;
    AcceptFailed = "accept_failed", 503;
    NoSocket = "no_socket", 503;
    UpstreamLimit = "upstream_limit", 503;
    MemoryLimit = "memory_limit", 503;
    RetryBudget = "retry_budget", 503;
    AuthUnavailable = "auth_unavailable", 503;
    ConnectTimeout = "connect_timeout", 504;
    BackendTimeout = "backend_timeout", 504;
    RequestTimeout = "request_timeout", 504;
}

impl Reason {
    /// The status that a gRPC client gets in place of the HTTP one.
    pub fn grpc_status(self) -> u16 {
        match self {
            Self::BackendTimeout | Self::RequestTimeout => 4,
            Self::SourceDenied | Self::Forbidden => 7,
            Self::BodyTooLarge | Self::RateLimited => 8,
            Self::Unauthenticated => 16,
            Self::NoListener | Self::NoRoute => 12,
            _ if self.status() == StatusCode::BAD_REQUEST => 13,
            _ => 14,
        }
    }

    /// Whether a guard has turned the request away.
    pub fn is_refusal(self) -> bool {
        matches!(
            self,
            Self::BadCertificate
                | Self::LoginFailed
                | Self::Unauthenticated
                | Self::Forbidden
                | Self::SourceDenied
                | Self::BodyTooLarge
                | Self::TlsRequired
                | Self::RateLimited
        )
    }

    /// Whether an attempt that ends so has sent nothing to any backend.
    pub fn is_unsent(self) -> bool {
        matches!(
            self,
            Self::NoEndpoints
                | Self::Unhealthy
                | Self::NoCluster
                | Self::NoSocket
                | Self::ConnectFailed
                | Self::ConnectTimeout
                | Self::BackendTls
        )
    }

    pub fn because(self, cause: &dyn Error) -> ProxyError {
        let chain: Vec<_> = std::iter::successors(Some(cause), |&e| e.source())
            .map(|e| e.to_string())
            .collect();
        self.with(&chain.join(": "))
    }

    pub fn with(self, detail: &str) -> ProxyError {
        ProxyError {
            reason: self,
            detail: Some(detail.into()),
        }
    }
}

/// A reason, with what only the log may tell.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}", reason.code())]
pub struct ProxyError {
    pub reason: Reason,
    pub detail: Option<Box<str>>,
}

impl From<Reason> for ProxyError {
    fn from(reason: Reason) -> Self {
        Self {
            reason,
            detail: None,
        }
    }
}

impl From<BadHeader> for ProxyError {
    fn from(BadHeader: BadHeader) -> Self {
        Reason::BadProxyHeader.into()
    }
}

impl From<HandshakeError> for ProxyError {
    fn from(error: HandshakeError) -> Self {
        match error {
            HandshakeError::NoCertificate(name) => Reason::NoCertificate.with(&name),
            HandshakeError::Failed(cause) => Reason::TlsHandshake.because(&*cause),
        }
    }
}

impl From<Stalled> for ProxyError {
    fn from(Stalled(why): Stalled) -> Self {
        Reason::ClientTimeout.with(why)
    }
}
