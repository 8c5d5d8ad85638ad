//! What ties a request to an endpoint: a hash of some part of it, or a session cookie.

use std::net::IpAddr;

use http::header::COOKIE;
use http::{HeaderMap, HeaderValue};
use tombolo_model::balancing::{Algorithm, Cookie, HashOn};
use tombolo_model::matching::{Candidate, Request};

use super::{Balancer, Target};
use crate::routing::RoutePlan;

#[derive(Default)]
pub struct Affinity {
    /// The hash of the policy's input, if the request has that input.
    pub key: Option<u64>,
    /// The token of the endpoint that the request's session cookie names.
    pub session: Option<u64>,
    /// A cookie that was made up to be hashed, which the client is yet to get.
    made_up: Option<HeaderValue>,
}

/// What a hash can be taken of.
pub struct Subject<'a> {
    pub client: IpAddr,
    pub request: Option<(&'a Request<'a>, &'a Candidate<RoutePlan>)>,
    pub headers: &'a HeaderMap,
}

impl Affinity {
    pub fn of(balancer: &Balancer, subject: &Subject) -> Self {
        let mut affinity = Self::default();
        let Some(balancing) = &balancer.upstream.balancing else {
            return affinity;
        };
        if balancing.algorithm == Some(Algorithm::ConsistentHashing) {
            let mut inputs = balancing.hash_on.iter().chain(&balancing.hash_fallback);
            affinity.key = inputs.find_map(|input| affinity.read(input, subject));
        }
        if let (Some(wanted), Some(_)) = (balancer.sticky_cookie(), subject.request) {
            let value =
                cookie(subject.headers, &wanted.name).and_then(|value| str::from_utf8(value).ok());
            affinity.session = value.and_then(|value| u64::from_str_radix(value, 16).ok());
        }
        affinity
    }

    /// The `Set-Cookie` value, if any, that brings the client back to `target`.
    pub fn cookie_for(&mut self, balancer: &Balancer, target: &Target) -> Option<HeaderValue> {
        match balancer.sticky_cookie() {
            Some(cookie) if self.session != Some(target.token) => {
                set_cookie(cookie, &format!("{:016x}", target.token))
            }
            _ => self.made_up.take(),
        }
    }

    fn read(&mut self, input: &HashOn, subject: &Subject) -> Option<u64> {
        let present = |value: &[u8]| (!value.is_empty()).then(|| hash(value));
        match (input, subject.request) {
            (HashOn::Ip, _) => Some(hash_address(subject.client)),
            (HashOn::Consumer, _) | (_, None) => None,
            (HashOn::Path, Some((request, _))) => present(request.path.as_bytes()),
            (HashOn::Header(name), Some(_)) => {
                let values = subject
                    .headers
                    .get_all(name.as_str())
                    .iter()
                    .filter_map(|v| present(v.as_bytes()));
                values.reduce(|all, value| mix(all) ^ value)
            }
            (HashOn::QueryArg(name), Some((request, _))) => {
                let arguments = form_urlencoded::parse(request.query.as_bytes())
                    .filter(|(key, _)| **key == **name);
                // A sum, so that the order of repeated arguments does not matter.
                arguments
                    .filter_map(|(_, value)| present(value.as_bytes()))
                    .reduce(u64::wrapping_add)
            }
            (HashOn::UriCapture(name), Some((request, candidate))) => {
                let groups = candidate.path().captures(request.path)?;
                present(
                    groups
                        .named(name)
                        .or_else(|| groups.numbered(name.parse().ok()?))?
                        .as_bytes(),
                )
            }
            (HashOn::Cookie(wanted), Some(_)) => cookie(subject.headers, &wanted.name)
                .and_then(present)
                .or_else(|| {
                    let value = format!("{:032x}", rand::random::<u128>());
                    self.made_up = set_cookie(wanted, &value);
                    present(value.as_bytes())
                }),
        }
    }
}

fn cookie<'h>(headers: &'h HeaderMap, name: &str) -> Option<&'h [u8]> {
    let mut pairs = headers
        .get_all(COOKIE)
        .iter()
        .flat_map(|field| field.as_bytes().split(|&byte| byte == b';'));
    pairs.find_map(|pair| {
        pair.trim_ascii()
            .strip_prefix(name.as_bytes())?
            .strip_prefix(b"=")
    })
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

/// FNV-1a with a finishing mix. It has no key, since every replica and every release must agree on
/// it.
pub fn hash(bytes: &[u8]) -> u64 {
    mix(bytes.iter().fold(0xcbf2_9ce4_8422_2325, |hash, &byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
    }))
}

pub fn hash_address(address: IpAddr) -> u64 {
    match address {
        IpAddr::V4(address) => hash(&address.octets()),
        IpAddr::V6(address) => hash(&address.octets()),
    }
}

/// SplitMix64's finaliser: each bit of the input flips each bit of the output half of the time.
pub fn mix(value: u64) -> u64 {
    let value = (value ^ (value >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let value = (value ^ (value >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    value ^ (value >> 31)
}
