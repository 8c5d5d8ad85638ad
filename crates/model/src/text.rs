//! The keys of the Model as text: in messages, as metrics' labels, and when serialised.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::{ListenerId, Origin, OriginKind, Socket, Transport, UpstreamId};

const LISTENER: &str = " listener ";
const UDP: &str = "/UDP";
const WITHOUT_BALANCING: &str = " without policy";

macro_rules! serde_as_text {
    ($($key:ty: $parse:ident,)*) => {$(
        impl Serialize for $key {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $key {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let text = String::deserialize(deserializer)?;
                $parse(&text).ok_or_else(|| {
                    de::Error::invalid_value(de::Unexpected::Str(&text), &stringify!($key))
                })
            }
        }
    )*};
}

serde_as_text! {
    Origin: parse_origin,
    ListenerId: parse_listener,
    UpstreamId: parse_upstream,
    Socket: parse_socket,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.namespace.is_empty() {
            write!(f, "{} {}", self.kind.as_str(), self.name)
        } else {
            write!(f, "{} {}/{}", self.kind.as_str(), self.namespace, self.name)
        }
    }
}

fn parse_origin(text: &str) -> Option<Origin> {
    let (kind, rest) = text.split_once(' ')?;
    let kind = OriginKind::named(kind)?;
    let (namespace, name) = match kind {
        OriginKind::IngressClass
        | OriginKind::KongClusterPlugin
        | OriginKind::Host
        | OriginKind::Peer => ("", rest),
        _ => rest.split_once('/')?,
    };
    Some(Origin::new(kind, namespace, name))
}

impl fmt::Display for ListenerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{LISTENER}{}", self.owner, self.name)
    }
}

fn parse_listener(text: &str) -> Option<ListenerId> {
    let (owner, name) = text.rsplit_once(LISTENER)?;
    Some(ListenerId {
        owner: parse_origin(owner)?,
        name: name.into(),
    })
}

impl fmt::Display for UpstreamId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.service, self.port)?;
        if self.transport == Transport::Udp {
            f.write_str(UDP)?;
        }
        if self.without_balancing {
            f.write_str(WITHOUT_BALANCING)?;
        }
        Ok(())
    }
}

fn parse_upstream(text: &str) -> Option<UpstreamId> {
    let (service, rest) = text.rsplit_once(':')?;
    let unbalanced = rest.strip_suffix(WITHOUT_BALANCING);
    let rest = unbalanced.unwrap_or(rest);
    let (port, transport) = match rest.strip_suffix(UDP) {
        Some(port) => (port, Transport::Udp),
        None => (rest, Transport::Tcp),
    };
    Some(UpstreamId {
        service: parse_origin(service)?,
        port: port.parse().ok()?,
        transport,
        without_balancing: unbalanced.is_some(),
    })
}

impl fmt::Display for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Tcp => "TCP",
            Self::Udp => "UDP",
        })
    }
}

impl fmt::Display for Socket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.address, self.transport)
    }
}

fn parse_socket(text: &str) -> Option<Socket> {
    let (address, transport) = text.split_once('/')?;
    let transport = match transport {
        "TCP" => Transport::Tcp,
        "UDP" => Transport::Udp,
        _ => return None,
    };
    Some(Socket {
        transport,
        address: address.parse().ok()?,
    })
}
