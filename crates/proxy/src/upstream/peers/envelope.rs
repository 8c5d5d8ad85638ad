//! The headers in which two gateways speak of a request. They cross between releases.

use std::net::IpAddr;

use http::{HeaderName, HeaderValue};
use smallvec::SmallVec;
use tombolo_model::BackendProtocol;
use tombolo_model::balancing::Algorithm;

use crate::message::{Head, ProxyError, Reason, RequestHead, ResponseHead, headers};
use crate::metrics::Outcomes;
use crate::trace::Decision;
use crate::upstream::Affinity;

const SERVICE: HeaderName = HeaderName::from_static("tombolo-peer-service");
const CLIENT: HeaderName = HeaderName::from_static("tombolo-peer-client");
const GATEWAY: HeaderName = HeaderName::from_static("tombolo-peer-gateway");
const OPTIONS: HeaderName = HeaderName::from_static("tombolo-peer-options");
const KEY: HeaderName = HeaderName::from_static("tombolo-peer-key");
const SUBSET: HeaderName = HeaderName::from_static("tombolo-peer-subset");
/// It is no word of [`OPTIONS`], since a release that lacks it must still take the request.
const TRACE: HeaderName = HeaderName::from_static("tombolo-peer-trace");
/// In a request, the session that the client presents. In a response, that of the endpoint.
const SESSION: HeaderName = HeaderName::from_static("tombolo-peer-session");
const UNTRIED: HeaderName = HeaderName::from_static("tombolo-peer-untried");
const FAILED: HeaderName = HeaderName::from_static("tombolo-peer-failed");

/// The protocol that a tunnel's connection is upgraded to.
pub(super) const TUNNEL: HeaderValue = HeaderValue::from_static("tombolo-tunnel");

/// Where a request entered the fleet.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub client: IpAddr,
    pub gateway: &'a HeaderValue,
    pub trace: Decision,
}

/// What the first gateway has decided, and the second needs to call a backend in its place.
pub struct Envelope {
    pub service: HeaderValue,
    /// These two are unset for a call that a policy makes.
    pub client: Option<IpAddr>,
    pub gateway: Option<HeaderValue>,
    pub trace: Decision,
    pub(super) affinity: Affinity,
    pub(super) options: Options,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Options {
    /// The rule's, which counts before the upstream's.
    pub protocol: Option<BackendProtocol>,
    /// Where neither names a protocol.
    pub defaults_to_http2: bool,
    /// The sender would have verified the backend's certificate.
    pub is_verified: bool,
    /// The backend is to get its own address as `Host`.
    pub is_hostless: bool,
    /// Only the sender may repeat what a backend has seen.
    pub is_sent_once: bool,
    pub is_tunnel: bool,
    /// The tunnel carries the client's own TLS.
    pub is_passthrough: bool,
    pub algorithm: Option<Algorithm>,
}

/// Why a peer's request has no response from a backend.
pub enum Unserved {
    /// No backend has acted on it, so the sender may go on whatever the method.
    Untried(ProxyError),
    Failed(ProxyError),
}

impl Envelope {
    pub(super) fn new(
        service: &HeaderValue,
        source: Option<Source<'_>>,
        affinity: &Affinity,
        options: Options,
    ) -> Self {
        Self {
            service: service.clone(),
            client: source.map(|it| it.client),
            gateway: source.map(|it| it.gateway.clone()),
            trace: source.map_or(Decision::Open, |it| it.trace),
            affinity: affinity.clone(),
            options: Options {
                algorithm: affinity.algorithm(),
                ..options
            },
        }
    }

    /// Replaces any that a filter has put there.
    pub(super) fn write(self, head: &mut RequestHead) {
        headers::remove_peers(head);
        let subset = self.affinity.steering.and_then(|it| it.subset);
        let trace = match self.trace {
            Decision::Open => None,
            Decision::Made => Some("decided"),
            Decision::Untraced => Some("off"),
        };
        let fields = [
            (SERVICE, Some(self.service)),
            (CLIENT, self.client.map(headers::address)),
            (GATEWAY, self.gateway),
            (TRACE, trace.map(HeaderValue::from_static)),
            (OPTIONS, self.options.to_value()),
            (SESSION, self.affinity.session.map(HeaderValue::from)),
            (KEY, self.affinity.key.map(HeaderValue::from)),
            (SUBSET, subset.map(HeaderValue::from)),
        ];
        for (name, value) in fields {
            if let Some(value) = value {
                head.set(name, value);
            }
        }
    }

    /// Returns nothing for a request that is meant for the gateway itself.
    pub fn read(head: &RequestHead) -> Result<Option<Self>, ProxyError> {
        let Some(service) = head.get_owned(SERVICE) else {
            return Ok(None);
        };
        let options = Options::parse(head.tokens(OPTIONS))?;
        let mut affinity = Affinity::default();
        affinity.session = parsed(head, SESSION);
        affinity.key = parsed(head, KEY);
        if options.algorithm.is_some() {
            affinity.steering().algorithm = options.algorithm;
            affinity.steering().subset = parsed(head, SUBSET);
        }
        Ok(Some(Self {
            service,
            client: parsed(head, CLIENT),
            gateway: head.get_owned(GATEWAY),
            trace: match head.get(TRACE) {
                Some(b"decided") => Decision::Made,
                Some(b"off") => Decision::Untraced,
                _ => Decision::Open,
            },
            affinity,
            options,
        }))
    }

    pub fn is_tunnel(&self) -> bool {
        self.options.is_tunnel
    }
}

impl Options {
    fn to_value(self) -> Option<HeaderValue> {
        let protocol = self.protocol.map(|protocol| match protocol {
            BackendProtocol::Http1 => "http1",
            BackendProtocol::Http2 => "http2",
            BackendProtocol::Http1Tls => "http1-tls",
            BackendProtocol::Http2Tls => "http2-tls",
        });
        let words = [
            protocol,
            self.defaults_to_http2.then_some("default-http2"),
            self.is_verified.then_some("verified"),
            self.is_hostless.then_some("hostless"),
            self.is_sent_once.then_some("once"),
            self.is_tunnel.then_some("tunnel"),
            self.is_passthrough.then_some("passthrough"),
            (self.algorithm == Some(Algorithm::ConsistentHashing)).then_some("by-key"),
            (self.algorithm == Some(Algorithm::Latency)).then_some("by-latency"),
        ];
        let words: SmallVec<[_; 8]> = words.into_iter().flatten().collect();
        if words.is_empty() {
            return None;
        }
        words.join(",").try_into().ok()
    }

    /// A word of a later release may protect something, so it is never passed over.
    fn parse<'a>(words: impl Iterator<Item = &'a [u8]>) -> Result<Self, ProxyError> {
        let mut options = Self::default();
        for word in words {
            match word {
                b"http1" => options.protocol = Some(BackendProtocol::Http1),
                b"http2" => options.protocol = Some(BackendProtocol::Http2),
                b"http1-tls" => options.protocol = Some(BackendProtocol::Http1Tls),
                b"http2-tls" => options.protocol = Some(BackendProtocol::Http2Tls),
                b"default-http2" => options.defaults_to_http2 = true,
                b"verified" => options.is_verified = true,
                b"hostless" => options.is_hostless = true,
                b"once" => options.is_sent_once = true,
                b"tunnel" => options.is_tunnel = true,
                b"passthrough" => options.is_passthrough = true,
                b"by-key" => options.algorithm = Some(Algorithm::ConsistentHashing),
                b"by-latency" => options.algorithm = Some(Algorithm::Latency),
                _ => {
                    let why = "the peer asks for an option that this release lacks";
                    return Err(Reason::BadRequest.with(why));
                }
            }
        }
        Ok(options)
    }
}

impl Unserved {
    pub fn error(&self) -> &ProxyError {
        let (Self::Untried(error) | Self::Failed(error)) = self;
        error
    }

    pub fn count(&self, outcomes: &Outcomes) {
        match self {
            Self::Untried(_) => outcomes.untried.add(1),
            Self::Failed(_) => outcomes.failed.add(1),
        }
    }

    /// The detail stays in this cluster's log.
    pub fn to_head(&self) -> ResponseHead {
        let reason = self.error().reason;
        let name = match self {
            Self::Untried(_) => UNTRIED,
            Self::Failed(_) => FAILED,
        };
        let mut head = ResponseHead::new(reason.status());
        head.set(name, HeaderValue::from_static(reason.code()));
        head
    }

    /// Returns nothing for a backend's response, from which the peer has removed all such headers.
    pub(super) fn read(head: &ResponseHead) -> Option<Self> {
        if head.line.status.is_success() {
            return None;
        }
        let reason = |code: &[u8]| {
            let mut known = Reason::ALL.iter().copied();
            let reason = known.find(|reason| reason.code().as_bytes() == code);
            reason.unwrap_or(Reason::BadResponse)
        };
        match head.get(UNTRIED) {
            Some(code) => Some(Self::Untried(reason(code).into())),
            None => Some(Self::Failed(
                reason(head.get(FAILED)?).with("as the peer reports"),
            )),
        }
    }
}

pub(super) fn write_session(head: &mut ResponseHead, token: u64) {
    head.set(SESSION, HeaderValue::from(token));
}

pub(super) fn take_session(head: &mut ResponseHead) -> Option<u64> {
    let token = parsed(head, SESSION);
    head.remove(SESSION);
    token
}

fn parsed<T: std::str::FromStr, Line>(head: &Head<Line>, name: HeaderName) -> Option<T> {
    str::from_utf8(head.get(name)?).ok()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &[u8]) -> Result<Options, ProxyError> {
        Options::parse(text.split(|byte| *byte == b','))
    }

    #[test]
    fn options_survive_the_trip_and_an_unknown_one_is_refused() {
        let all = Options {
            protocol: Some(BackendProtocol::Http2Tls),
            defaults_to_http2: true,
            is_verified: true,
            is_hostless: true,
            is_sent_once: true,
            is_tunnel: true,
            is_passthrough: true,
            algorithm: Some(Algorithm::ConsistentHashing),
        };
        assert_eq!(parse(all.to_value().unwrap().as_bytes()).unwrap(), all);
        assert_eq!(Options::default().to_value(), None);
        assert!(parse(b"once,sealed").is_err());
    }
}
