//! Gateways and their listeners.

use std::net::SocketAddr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Certificate, ClientValidation, ListenerSettings, Origin, Str};

/// A set of listeners. No two Gateways of a Model have a [`Socket`] in common.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Gateway {
    /// Its own valid listeners.
    pub listeners: Vec<Listener>,
    /// What we present to backends that we reach over TLS.
    #[serde(with = "crate::shared")]
    pub backend_certificate: Option<Arc<Certificate>>,
}

/// More listeners for a Gateway of the Model. They may share its sockets.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ListenerSet {
    pub gateway: Origin,
    /// The valid ones.
    pub listeners: Vec<Listener>,
}

/// Listeners that share a socket are all HTTP, or all HTTPS and TLS, and differ in `hostname`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Listener {
    pub id: ListenerId,
    /// The port that clients dial, which redirects and `X-Forwarded-Port` use. It need not be the
    /// one we bind.
    pub port: u16,
    /// Where to listen. Empty while no port or address is assigned, and on Kong.
    pub sockets: Vec<Socket>,
    pub protocol: Protocol,
    /// An exact name, or `*.suffix` for one or more labels. Unset matches every name.
    pub hostname: Option<Str>,
    /// For terminating protocols. An Ingress class has its default certificate here, if any, and
    /// its routes bring the rest.
    #[serde(with = "crate::shared")]
    pub certificates: Vec<Arc<Certificate>>,
    pub client_validation: Option<ClientValidation>,
    /// Unset where the process's own settings hold.
    pub settings: Option<Arc<ListenerSettings>>,
}

/// Names a listener across the whole Model.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ListenerId {
    /// The Gateway, ListenerSet or Ingress class that declares it.
    pub owner: Origin,
    pub name: Str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Protocol {
    Http,
    Https,
    TlsPassthrough,
    TlsTerminate,
    Tcp,
    Udp,
}

/// A local address to listen on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Socket {
    pub transport: Transport,
    pub address: SocketAddr,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Transport {
    Tcp,
    Udp,
}

impl Protocol {
    pub fn transport(self) -> Transport {
        if self == Self::Udp {
            Transport::Udp
        } else {
            Transport::Tcp
        }
    }
}
