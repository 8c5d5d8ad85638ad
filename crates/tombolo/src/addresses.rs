//! This host's own addresses.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

pub fn all() -> Vec<IpAddr> {
    let mut addresses = Vec::new();
    for interface in nix::ifaddrs::getifaddrs().into_iter().flatten() {
        let Some(address) = interface.address else {
            continue;
        };
        addresses.extend(address.as_sockaddr_in().map(|it| IpAddr::from(it.ip())));
        addresses.extend(address.as_sockaddr_in6().map(|it| IpAddr::from(it.ip())));
    }
    addresses
}

/// The first at which others can reach it, of IPv4 if it has one.
pub fn first() -> IpAddr {
    let reachable = all().into_iter().filter(is_reachable);
    reachable
        .min_by_key(IpAddr::is_ipv6)
        .unwrap_or(Ipv4Addr::LOCALHOST.into())
}

/// What to bind to listen on them all. `::` takes IPv4 too, but fails where the kernel has no IPv6.
pub fn wildcard() -> IpAddr {
    if all().iter().any(|it| it.is_ipv6() && is_reachable(it)) {
        Ipv6Addr::UNSPECIFIED.into()
    } else {
        Ipv4Addr::UNSPECIFIED.into()
    }
}

/// Parses `IP:PORT`, or `:PORT` for all addresses.
pub fn listen(text: &str) -> Result<SocketAddr, &'static str> {
    let parsed = match text.strip_prefix(':') {
        Some(port) => port
            .parse()
            .ok()
            .map(|port| SocketAddr::new(wildcard(), port)),
        None => text.parse().ok(),
    };
    parsed.ok_or("expected IP:PORT, or :PORT for all addresses")
}

fn is_reachable(address: &IpAddr) -> bool {
    match address {
        IpAddr::V4(it) => !it.is_loopback() && !it.is_link_local(),
        IpAddr::V6(it) => !it.is_loopback() && !it.is_unicast_link_local(),
    }
}
