//! What ties a request to an endpoint: a hash of some part of it, or a session cookie.

use std::net::{IpAddr, SocketAddr};

use http::HeaderValue;

use tombolo_model::balancing::{Algorithm, Cookie, HashOn};
use tombolo_model::matching::PathMatcher;

use super::hash::{hash, hash_address, mix};
use super::state::UpstreamState;
use crate::message::{Request, cookies};

#[derive(Clone, Default)]
pub struct Affinity {
    /// The hash of the policy's input, if the request has that input.
    pub key: Option<u64>,
    /// The token of the endpoint that the request's session cookie names.
    pub session: Option<u64>,
    /// A cookie that was made up to be hashed, which the client is yet to get.
    made_up: Option<HeaderValue>,
    pub(super) steering: Option<Box<Steering>>,
}

/// What a rule lays over its Service's balancing.
#[derive(Clone, Default)]
pub struct Steering {
    pub algorithm: Option<Algorithm>,
    /// How many endpoints take turns with one key.
    pub subset: Option<u16>,
    /// Set where the caller itself goes on from one endpoint to the next, so that a call tries only one.
    pub(super) tried: Option<Vec<SocketAddr>>,
}

/// What a hash can be taken of.
pub struct HashInput<'a> {
    pub client: IpAddr,
    /// Unset for a connection that does not carry HTTP.
    pub request: Option<(&'a Request, PathMatcher<'a>)>,
    /// The token of the endpoint that the rule's own session names.
    pub session: Option<u64>,
}

impl Affinity {
    pub fn of(upstream: &UpstreamState, input: &HashInput) -> Self {
        let mut affinity = Self {
            session: input.session,
            ..Self::default()
        };
        let Some(balancer) = upstream.configured_balancer() else {
            return affinity;
        };
        let Some(balancing) = &balancer.upstream.balancing else {
            return affinity;
        };
        if balancing.algorithm == Some(Algorithm::ConsistentHashing) {
            let mut parts = balancing.hash_on.iter().chain(&balancing.hash_fallback);
            affinity.key = parts.find_map(|part| affinity.read(part, input));
        }
        if let (None, Some(wanted), Some((request, _))) =
            (input.session, balancer.sticky_cookie(), input.request)
        {
            affinity.session = cookies::get(&request.head, &wanted.name)
                .and_then(|value| str::from_utf8(value).ok())
                .and_then(|value| u64::from_str_radix(value, 16).ok());
        }
        affinity
    }

    pub fn steering(&mut self) -> &mut Steering {
        self.steering.get_or_insert_default()
    }

    pub(super) fn tried(&self) -> Option<&[SocketAddr]> {
        self.steering.as_ref()?.tried.as_deref()
    }

    pub(super) fn algorithm(&self) -> Option<Algorithm> {
        self.steering.as_ref()?.algorithm
    }

    /// The `Set-Cookie` value, if any, that brings the client back to the endpoint that has this token.
    pub fn cookie_for(&mut self, sticky: Option<&Cookie>, token: u64) -> Option<HeaderValue> {
        match sticky {
            Some(cookie) if self.session != Some(token) => {
                set_cookie(cookie, &format!("{token:016x}"))
            }
            _ => self.made_up.take(),
        }
    }

    fn read(&mut self, part: &HashOn, input: &HashInput) -> Option<u64> {
        let present = |value: &[u8]| (!value.is_empty()).then(|| hash(value));
        match (part, input.request) {
            (HashOn::Ip, _) => Some(hash_address(input.client)),
            (HashOn::Consumer, _) | (_, None) => None,
            (HashOn::Path, Some((request, _))) => present(request.path().as_bytes()),
            (HashOn::Header(name), Some((request, _))) => request
                .head
                .get_all(name.as_str())
                .filter_map(present)
                .reduce(|all, value| mix(all) ^ value),
            // A sum, so that the order of repeated arguments does not matter.
            (HashOn::QueryArg(name), Some((request, _))) => {
                form_urlencoded::parse(request.query()?.as_bytes())
                    .filter(|(key, _)| **key == **name)
                    .filter_map(|(_, value)| present(value.as_bytes()))
                    .reduce(u64::wrapping_add)
            }
            (HashOn::UriCapture(name), Some((request, matcher))) => {
                let groups = matcher.captures(request.path())?;
                let group = groups
                    .named(name)
                    .or_else(|| groups.numbered(name.parse().ok()?))?;
                present(group.as_bytes())
            }
            (HashOn::Cookie(wanted), Some((request, _))) => {
                cookies::get(&request.head, &wanted.name)
                    .and_then(present)
                    .or_else(|| {
                        let value = format!("{:032x}", rand::random::<u128>());
                        self.made_up = set_cookie(wanted, &value);
                        present(value.as_bytes())
                    })
            }
        }
    }
}

fn set_cookie(cookie: &Cookie, value: &str) -> Option<HeaderValue> {
    let name = &cookie.name;
    let path = cookie.path.as_deref().unwrap_or("/");
    if name.contains([';', '=']) || path.contains(';') {
        return None;
    }
    format!("{name}={value}; Path={path}; HttpOnly; SameSite=Lax")
        .try_into()
        .ok()
}
