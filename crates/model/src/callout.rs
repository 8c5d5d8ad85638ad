//! Calls that a policy has the proxy make, and where they may go.

use std::net::{IpAddr, Ipv6Addr};

use serde::{Deserialize, Serialize};

use crate::{Str, UpstreamId};

/// EC2's metadata service, which is as much a part of the host as a link-local address.
const METADATA_SERVICE: Ipv6Addr = Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254);

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Callout {
    pub url: Str,
    /// Set where the URL's host is a Service, which is then called through its endpoints.
    pub service: Option<UpstreamId>,
}

/// The hosts that the operator lets policies call. In each, `*` stands for any text.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AllowedCallouts(pub Vec<Str>);

impl AllowedCallouts {
    pub fn has_host(&self, host: &str) -> bool {
        let host = host
            .trim_matches(['[', ']'])
            .trim_end_matches('.')
            .to_ascii_lowercase();
        self.0
            .iter()
            .any(|pattern| matches(&pattern.to_ascii_lowercase(), &host))
    }

    /// Whether an allowed host may lead to this address. The error completes a sentence about it.
    pub fn check_address(&self, address: IpAddr) -> Result<(), &'static str> {
        let address = address.to_canonical();
        let is_link_local = match address {
            IpAddr::V4(it) => it.is_link_local(),
            IpAddr::V6(it) => it.is_unicast_link_local() || it == METADATA_SERVICE,
        };
        if is_link_local {
            return Err("is link-local, and never called");
        }
        let is_listed = || self.0.iter().any(|it| it.parse() == Ok(address));
        if (address.is_loopback() || address.is_unspecified()) && !is_listed() {
            return Err(
                "is this host's own, and is called only if --allow-callout names that very address",
            );
        }
        Ok(())
    }
}

fn matches(pattern: &str, text: &str) -> bool {
    let mut pieces = pattern.split('*');
    let Some(mut rest) = text.strip_prefix(pieces.next().unwrap_or_default()) else {
        return false;
    };
    let Some(last) = pieces.next_back() else {
        return rest.is_empty();
    };
    for piece in pieces {
        let Some((_, after)) = rest.split_once(piece) else {
            return false;
        };
        rest = after;
    }
    rest.ends_with(last)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allowing(patterns: &[&str]) -> AllowedCallouts {
        AllowedCallouts(patterns.iter().copied().map(Str::from).collect())
    }

    #[test]
    fn a_star_stands_for_any_text_and_the_rest_is_whole() {
        let allowed = allowing(&["id.test", "*.Corp.test", "a*b*b"]);
        for host in ["id.test", "ID.test.", "x.y.corp.test", "abb", "a-b-b"] {
            assert!(allowed.has_host(host), "{host}");
        }
        for host in ["id.test.evil", "xid.test", "corp.test", "ab", ""] {
            assert!(!allowed.has_host(host), "{host}");
        }
    }

    #[test]
    fn loopback_must_be_listed_and_link_local_is_never_called() {
        let passes = |patterns, address: &str| {
            allowing(patterns)
                .check_address(address.parse().unwrap())
                .is_ok()
        };
        assert!(passes(&["*"], "192.0.2.1"));
        assert!(passes(&["127.0.0.1"], "::ffff:127.0.0.1"));
        for address in ["127.0.0.1", "::1", "0.0.0.0", "::ffff:127.0.0.1"] {
            assert!(!passes(&["*", "127.*", "localhost"], address), "{address}");
        }
        for address in [
            "169.254.169.254",
            "::ffff:169.254.0.1",
            "fe80::1",
            "fd00:ec2::254",
        ] {
            assert!(
                AllowedCallouts(vec![address.into()])
                    .check_address(address.parse().unwrap())
                    .is_err()
            );
        }
    }
}
