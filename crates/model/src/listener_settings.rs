//! How one listener treats its clients, where that differs from the rest of the process.

use std::time::Duration;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use crate::{Str, TlsChoices};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ListenerSettings {
    /// Connections start with a PROXY protocol header.
    pub accepts_proxy_protocol: bool,
    /// Those to a TCP backend start with one.
    pub sends_proxy_protocol: bool,
    /// The peers whose word on a client's address is believed. Unset believes any PROXY header.
    pub trusted_proxies: Option<Vec<IpNet>>,
    /// The header, in lower case, in which they name the client.
    pub client_address_header: Option<Str>,
    /// Their `X-Forwarded-Proto`, `-Host` and `-Port` are believed too.
    pub believes_forwarded: bool,
    /// How long an HTTP connection may go without a request.
    pub idle_timeout: Option<Duration>,
    /// It only ever raises the process's limit.
    pub max_header_bytes: Option<usize>,
    pub drops_underscores: bool,
    pub is_http2_off: bool,
    /// A name with no certificate gets a self-signed one.
    pub has_last_resort_certificate: bool,
    pub tls: TlsChoices,
}

impl ListenerSettings {
    pub fn trusts(&self, peer: std::net::IpAddr) -> bool {
        self.trusted_proxies
            .as_ref()
            .is_none_or(|ranges| ranges.iter().any(|range| range.contains(&peer)))
    }
}
