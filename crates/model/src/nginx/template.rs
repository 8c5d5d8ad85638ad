//! Text with variables in it. A variable's value is only ever text: nothing expands it again.

use serde::{Deserialize, Serialize};

use crate::Str;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Template(pub Vec<Part>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Part {
    Text(Str),
    Variable(Variable),
}

/// In the names of headers, `-` stands for `_` too.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Variable {
    /// One that a snippet sets, or that is a named group of its pattern.
    Own(Str),
    /// Of the last pattern that matched.
    Group(u8),
    Header(Str),
    Cookie(Str),
    Argument(Str),
    /// Of the backend's response, or in `auth_request_set` of the auth server's.
    UpstreamHeader(Str),
    UpstreamCookie(Str),
    UpstreamStatus,
    SentHeader(Str),
    Status,

    /// In lower case, without its port.
    Host,
    /// The authority that a trusted proxy names, or else the client's.
    ForwardedHost,
    ForwardedPort,
    ForwardedScheme,
    /// What the client sent in `X-Forwarded-For`, and then the peer.
    ForwardedFor,
    /// That of the connection.
    Scheme,
    Https,
    ServerPort,
    Protocol,
    Method,
    RequestLine,
    /// The path and the query as they were sent.
    RequestUri,
    RequestUriWithoutSlash,
    EscapedRequestUri,
    /// The path as the rewrites so far have left it, decoded.
    Uri,
    Args,
    IsArgs,
    RemoteAddress,
    RemotePort,
    PeerAddress,
    RemoteUser,
    RequestId,
    /// One that no client can choose.
    RandomId,
    Seconds,
    Time,

    Namespace,
    IngressName,
    ServiceName,
    ServicePort,
    LocationPath,
    UpstreamName,

    ServerName,
    ClientVerify,
    ClientSubject,
    ClientIssuer,
    ClientSerial,
    ClientFingerprint,
    ClientCertificate,
}

impl Template {
    pub fn text(text: impl Into<Str>) -> Self {
        Self(vec![Part::Text(text.into())])
    }

    pub fn push(&mut self, part: Part) {
        self.0.push(part);
    }

    pub fn variables(&self) -> impl Iterator<Item = &Variable> {
        self.0.iter().filter_map(|part| match part {
            Part::Variable(variable) => Some(variable),
            Part::Text(_) => None,
        })
    }
}
